//! The keys of all pipelines on this node. The journal's thread gives the keeper a turn before each
//! commit; nothing that it decides is seen outside until that commit has succeeded. If one fails,
//! the keeper is dropped and read from the disk again.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fjall::{Database, OwnedWriteBatch};
use uuid::Uuid;

use super::clerk::Clerk;
use super::lane::{Lane, Load};
use super::matching;
use super::outcome::Outcome;
use super::post::{self, Content, Dispatch, Letter};
use super::reading::Reading;
use super::rules::{self, Key};
use super::store::{KeyId, Place, Store};
use super::{Input, Offer, lineage};
use crate::catalog::{Catalog, Entry};
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::pipeline::Pipeline;
use crate::run::log::Log;

/// How long a node that has started waits for its peers' news of its keys before it fires timers.
const HANDOVER_MS: Millis = 2000;

pub struct Keeper {
    store: Store,
    lanes: HashMap<Uuid, Lane>,
    /// The runs that take a place at a key.
    placed: HashMap<Uuid, KeyId>,
    /// Those of them that the journal has lost.
    lost: Vec<Uuid>,
    /// What the lanes have been reviewed against.
    catalog: Option<Arc<Catalog>>,
    peers: Arc<Vec<Arc<str>>>,
    load: Load,
    now: Millis,
    awake_since: Millis,
    /// When timers may fire, once runs may start.
    timers_from: Option<Millis>,
    outcome: Outcome,
}

impl Keeper {
    pub fn open(database: &Database) -> fjall::Result<Self> {
        let store = Store::open(database)?;
        let (mut lanes, mut placed) = (HashMap::new(), HashMap::new());
        let mut outcome = Outcome::first();
        store.scan(Place::KEYS, |place, (pipeline_id, key): (Arc<str>, Key)| {
            if let Place::Key(id) = place {
                let lane = lane(&mut lanes, id.lineage, &pipeline_id);
                outcome.tallies.entry(pipeline_id).or_default().held +=
                    lane.update(id.digest, &Key::default(), &key, None);
            }
        })?;
        store.scan(Place::LETTERS, |place, (pipeline_id, peer, letter): post::Stored| {
            if let Place::Letter(id) = place {
                let lane = lane(&mut lanes, letter.key.lineage, &pipeline_id);
                lane.outboxes.entry(peer).or_default().push(id, &letter);
            }
        })?;
        store.scan(Place::RUNS, |place, key| {
            if let Place::Run(iid) = place {
                placed.insert(iid, key);
            }
        })?;
        Ok(Self {
            lost: Vec::new(),
            store,
            lanes,
            placed,
            catalog: None,
            peers: Arc::default(),
            load: Load::default(),
            now: 0,
            awake_since: clock::now(),
            timers_from: None,
            outcome,
        })
    }

    /// Frees the places of all runs but these, which the journal held at the start.
    pub fn expect_only(&mut self, logs: &[Arc<Log>]) {
        let recovered: HashSet<_> = logs.iter().map(|log| log.iid).collect();
        self.lost = self.placed.keys().copied().filter(|iid| !recovered.contains(iid)).collect();
    }

    /// When it wants its next turn, even without an input.
    pub fn due(&self) -> Option<Millis> {
        Some(self.lanes.values().filter_map(Lane::due).min()?.max(self.timers_from?))
    }

    /// `closed` are the logs that the coming commit removes.
    pub fn turn(&mut self, engine: &Engine, inputs: Vec<Input>, closed: &[Arc<Log>]) -> Outcome {
        if self.lanes.is_empty() && inputs.is_empty() {
            return Outcome::default();
        }
        self.look(engine);
        let lost = std::mem::take(&mut self.lost);
        for iid in closed.iter().map(|log| log.iid).chain(lost) {
            if let Some(key) = self.placed.remove(&iid) {
                self.store.remove(&Place::Run(iid));
                self.deliver(engine, Letter { key, input: rules::Input::Ended });
            }
        }
        let now = self.now;
        let has_come = |time: Option<Millis>| time.is_some_and(|time| time <= now);
        if has_come(self.timers_from) {
            for lineage in self.lineages(|lane| has_come(lane.due()) || lane.has_letters()) {
                let mut clerk = self.clerk(engine, lineage);
                clerk.readdress();
                clerk.wake_keys();
            }
        }
        for input in inputs {
            match input {
                Input::Offer(offer) => self.consider(engine, offer),
                Input::Peer(peer, dispatch) => self.hear(engine, peer, dispatch),
                Input::Look => {}
            }
        }
        for lineage in self.lineages(Lane::has_letters) {
            self.clerk(engine, lineage).send_parcels();
        }
        self.lanes.retain(|_, lane| !lane.is_empty());
        std::mem::take(&mut self.outcome)
    }

    pub fn has_changes(&self) -> bool {
        self.store.has_changes()
    }

    pub fn write(&mut self, batch: &mut OwnedWriteBatch) -> fjall::Result<()> {
        self.store.write(batch)
    }

    /// Catches up with the time, the definitions and the peers.
    fn look(&mut self, engine: &Engine) {
        self.now = clock::now();
        self.load = self.lanes.values().map(Lane::load).sum();
        let (catalog, peers) = (engine.definitions.snapshot(), engine.cluster.peers());
        if !engine.runs.queue.lock().is_open {
            self.timers_from = None;
        } else if self.timers_from.is_none() {
            self.timers_from = Some(self.now + if peers.is_empty() { 0 } else { HANDOVER_MS });
            self.awake_since = self.now;
            self.lanes.values_mut().for_each(Lane::review_all);
        }
        let have_moved = !Arc::ptr_eq(&peers, &self.peers);
        if have_moved || !self.catalog.as_ref().is_some_and(|known| Arc::ptr_eq(known, &catalog)) {
            for (lineage, lane) in &mut self.lanes {
                let current = find(&catalog, *lineage, &lane.pipeline_id);
                let revision = |pipeline: &Arc<Entry<Pipeline>>| pipeline.stamp.revision;
                if have_moved || current.map(revision) != lane.pipeline.as_ref().map(revision) {
                    lane.pipeline = current.cloned();
                    lane.review_all();
                }
            }
        }
        (self.catalog, self.peers) = (Some(catalog), peers);
    }

    fn consider(&mut self, engine: &Engine, Offer { message, takers, tick, is_kept }: Offer) {
        let (reading, mut has_room) = (Reading::new(&message), true);
        for (pipeline, letter) in takers {
            let last_tick = Place::LastTick(lineage(&pipeline));
            if tick.is_some() && tick <= self.store.get(&last_tick) {
                continue;
            }
            tick.inspect(|tick| self.store.put(&last_tick, tick));
            // A bug that a payload sets off must not end the journal's thread.
            let sift = AssertUnwindSafe(|| matching::sift(engine, &pipeline, &message, &reading));
            let Some(letter) = letter.or_else(|| catch_unwind(sift).ok()?) else { continue };
            self.open_lane(lineage(&pipeline), &pipeline.id);
            if let Some(cause) = self.obstacle(engine, &letter) {
                self.outcome.refused.push((pipeline.id.clone(), message.clone(), cause));
                has_room = false;
                continue;
            }
            if matches!(letter.input, rules::Input::Event(_)) {
                self.outcome.taken.push((pipeline.id.clone(), message.clone()));
            }
            self.deliver(engine, letter);
        }
        self.outcome.kept.extend(has_room.then_some(is_kept));
    }

    /// What it cannot take yet stays with the peer, which sends it again.
    fn hear(&mut self, engine: &Engine, peer: Arc<str>, Dispatch { lineage, content }: Dispatch) {
        let (pipeline_id, version, mut letters) = match content {
            Content::Parcel { pipeline_id, version, letters } => (pipeline_id, version, letters),
            Content::Confirmed(last) => {
                let lane = self.lanes.get_mut(&lineage);
                if let Some(outbox) = lane.and_then(|lane| lane.outboxes.get_mut(&peer)) {
                    outbox.confirm(last, &mut self.store);
                }
                return;
            }
        };
        let known = self.open_lane(lineage, &pipeline_id).pipeline.as_ref();
        if known.is_none_or(|pipeline| pipeline.stamp.version < version) {
            return;
        }
        let place = Place::LastLetter(lineage, peer.to_string());
        let mark = self.store.get::<Uuid>(&place);
        let repeated = letters.iter().position(|(id, _)| Some(*id) == mark);
        let mut last = repeated.and(mark);
        for (id, letter) in letters.split_off(repeated.map_or(0, |position| position + 1)) {
            if self.obstacle(engine, &letter).is_some() {
                break;
            }
            self.deliver(engine, letter);
            last = Some(id);
        }
        if let Some(last) = last {
            self.store.put(&place, &last);
            let content = Content::Confirmed(last);
            self.outcome.dispatches.push((peer, Dispatch { lineage, content }));
        }
    }

    /// Runs that rules release are never refused, so the events that would lead to them are.
    fn obstacle(&self, engine: &Engine, Letter { key, input }: &Letter) -> Option<&'static str> {
        let lane =
            self.lanes.get(&key.lineage).filter(|_| matches!(input, rules::Input::Event(_)))?;
        let limits = &engine.settings().limits;
        let coming = self.outcome.logs.iter().filter(|log| log.pipeline.id == lane.pipeline_id);
        lane.obstacle(&key.digest, self.load, limits).or_else(|| {
            engine.runs.queue.lock().obstacle(&lane.pipeline_id, coming.count() as u64 + 1, limits)
        })
    }

    fn lineages(&self, is_wanted: impl Fn(&Lane) -> bool) -> Vec<Uuid> {
        self.lanes.iter().filter(|(_, lane)| is_wanted(lane)).map(|(id, _)| *id).collect()
    }

    fn open_lane(&mut self, lineage: Uuid, pipeline_id: &Arc<str>) -> &Lane {
        let lane = lane(&mut self.lanes, lineage, pipeline_id);
        if lane.pipeline.is_none() {
            let catalog = self.catalog.as_ref();
            lane.pipeline = catalog.and_then(|it| find(it, lineage, pipeline_id)).cloned();
        }
        lane
    }

    fn deliver(&mut self, engine: &Engine, letter: Letter) {
        self.clerk(engine, letter.key.lineage).deliver(letter);
    }

    fn clerk<'a>(&'a mut self, engine: &'a Engine, lineage: Uuid) -> Clerk<'a> {
        let Self { store, lanes, placed, outcome, now, awake_since, .. } = self;
        let lane = lanes.entry(lineage).or_default();
        Clerk {
            engine,
            lineage,
            lane,
            store,
            placed,
            outcome,
            now: *now,
            awake_since: *awake_since,
        }
    }
}

fn lane<'a>(lanes: &'a mut HashMap<Uuid, Lane>, lineage: Uuid, id: &Arc<str>) -> &'a mut Lane {
    lanes.entry(lineage).or_insert_with(|| Lane::new(id.clone()))
}

fn find<'a>(catalog: &'a Catalog, wanted: Uuid, id: &str) -> Option<&'a Arc<Entry<Pipeline>>> {
    catalog.pipelines.get(id).filter(|pipeline| lineage(pipeline) == wanted)
}
