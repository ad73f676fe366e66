//! One pipeline's part in a turn of the keeper: brings inputs to its keys, here or on their owners.

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use super::event::Event;
use super::lane::Lane;
use super::matching::may_start;
use super::outcome::Outcome;
use super::post::{Content, Dispatch, Letter};
use super::rules::{self, Input, Key, Moment, Slot};
use super::store::{KeyId, Place, Store};
use super::tally::{Fate, Tally};
use crate::clock::Millis;
use crate::engine::Engine;
use crate::run::log::Log;
use crate::run::record::Record;

/// How many keys a lane wakes in one turn, so that acknowledgements do not wait for a crowd.
const MAX_CHORES: usize = 256;

pub struct Clerk<'a> {
    pub engine: &'a Engine,
    pub lineage: Uuid,
    pub lane: &'a mut Lane,
    pub store: &'a mut Store,
    /// The runs that take a place at a key.
    pub placed: &'a mut HashMap<Uuid, KeyId>,
    pub outcome: &'a mut Outcome,
    pub now: Millis,
    pub awake_since: Millis,
}

struct Desk<'a, 'b> {
    clerk: &'a mut Clerk<'b>,
    key: KeyId,
}

impl Clerk<'_> {
    /// A key that is busy stays on this node until its runs have ended. Any other goes to its
    /// owner, with the input after it.
    pub fn deliver(&mut self, Letter { key: id, input }: Letter) {
        let stored = self.lane.has(&id.digest).then(|| self.store.get(&Place::Key(id))).flatten();
        let old = stored.map_or_else(Key::default, |(_, key): (Arc<str>, Key)| key);
        let (cluster, rules, mut key) = (&self.engine.cluster, self.lane.rules(), old.clone());
        let moment = Moment { rules: &rules, now: self.now, awake_since: self.awake_since };
        let has_peers = self.lane.pipeline.is_some() && !cluster.peers().is_empty();
        let name: Option<Arc<str>> = has_peers.then(|| id.name()).flatten().map(Arc::from);
        let owner = name.as_ref().and_then(|name| cluster.owner(name));

        let is_review = matches!(input, Input::Wake);
        let mut onward = Some(input);
        if let Some(input) = onward.take_if(|_| owner.is_none() || old.is_busy()) {
            key.handle(input, moment, &mut Desk { clerk: self, key: id });
        }
        if let Some(owner) = owner.filter(|_| !key.is_busy()) {
            if key != Key::default() {
                let handover = key.hand_over(&mut Desk { clerk: self, key: id });
                self.post(&owner, Letter { key: id, input: Input::Handover(Box::new(handover)) });
            }
            if let Some(input) = onward.filter(|it| !matches!(it, Input::Wake | Input::Ended)) {
                self.post(&owner, Letter { key: id, input });
            }
        }
        match name {
            Some(name) if key.is_busy() && is_review => cluster.hold(&name),
            _ if old.is_busy() && !key.is_busy() => self.outcome.released.push(id),
            _ => {}
        }

        self.tally().held += self.lane.update(id.digest, &old, &key, key.due(moment));
        match key {
            _ if key == old => {}
            _ if key == Key::default() => self.store.remove(&Place::Key(id)),
            _ => self.store.put(&Place::Key(id), &(&self.lane.pipeline_id, key)),
        }
    }

    pub fn wake_keys(&mut self) {
        for _ in 0..MAX_CHORES {
            let Some(digest) = self.lane.next_due(self.now) else { return };
            self.deliver(Letter {
                key: KeyId { lineage: self.lineage, digest },
                input: Input::Wake,
            });
        }
    }

    /// Finds another owner for the letters of a peer that has gone.
    pub fn readdress(&mut self) {
        let is_deleted = self.lane.pipeline.is_none();
        let mut letters = Vec::new();
        for (peer, outbox) in &mut self.lane.outboxes {
            if is_deleted || !self.engine.cluster.is_up(peer) {
                letters.extend((0..MAX_CHORES).filter_map(|_| outbox.withdraw(self.store)));
            }
        }
        letters.into_iter().for_each(|letter| self.deliver(letter));
    }

    pub fn send_parcels(&mut self) {
        self.lane.outboxes.retain(|_, outbox| outbox.load().0 > 0);
        let Some(pipeline) = &self.lane.pipeline else { return };
        for (peer, outbox) in &mut self.lane.outboxes {
            if self.engine.cluster.is_up(peer)
                && let Some(letters) = outbox.parcel(self.now, self.store)
            {
                let (pipeline_id, version) = (pipeline.id.clone(), pipeline.stamp.version);
                let content = Content::Parcel { pipeline_id, version, letters };
                let dispatch = Dispatch { lineage: self.lineage, content };
                self.outcome.dispatches.push((peer.clone(), dispatch));
            }
        }
    }

    fn post(&mut self, peer: &Arc<str>, letter: Letter) {
        let id = Uuid::now_v7();
        self.lane.outboxes.entry(peer.clone()).or_default().push(id, &letter);
        self.store.put(&Place::Letter(id), &(&self.lane.pipeline_id, peer, letter));
    }

    fn tally(&mut self) -> &mut Tally {
        self.outcome.tallies.entry(self.lane.pipeline_id.clone()).or_default()
    }
}

impl rules::Desk for Desk<'_, '_> {
    fn put(&mut self, slot: Slot, event: Event) {
        self.clerk.store.put(&Place::Event(self.key, slot), &event);
    }

    fn take(&mut self, slot: Slot) -> Option<Event> {
        self.clerk.store.take(&Place::Event(self.key, slot))
    }

    fn count(&mut self, fate: Fate) {
        let Clerk { engine, lane, .. } = &self.clerk;
        if fate == Fate::Dropped {
            engine.reporter.warn("waiting_event_dropped", || {
                vec![("pipeline_id", lane.pipeline_id.to_string())]
            });
        }
        self.clerk.tally().fates.push(fate);
    }

    /// The pipeline may have been deleted or given a meta-tool while the event waited.
    fn start(&mut self, Event { seed, bytes }: Event, takes_a_place: bool) -> bool {
        let Clerk { engine, lane, store, placed, outcome, .. } = self.clerk;
        let Some(pipeline) =
            lane.pipeline.clone().filter(|it| may_start(engine, it, &seed.message))
        else {
            self.count(Fate::Dropped);
            return false;
        };
        let log = Log::new(Uuid::now_v7(), pipeline, bytes);
        log.push(Record::Received(seed));
        log.state().is_durable = true;
        if takes_a_place {
            placed.insert(log.iid, self.key);
            store.put(&Place::Run(log.iid), &self.key);
        }
        outcome.logs.push(log);
        true
    }
}
