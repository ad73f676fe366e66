//! The topics on which runs wait for a message. Every node knows all of them, since the message
//! can arrive on any.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::context;
use super::record::Record;
use crate::clock::{self, Millis};
use crate::cluster::{Envelope, Question};
use crate::data;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::hearing::Initials;
use crate::host::{Message, Standing};
use crate::topic::FilterIndex;

/// As deep as a record in the journal can be.
const MAX_EVENT_DEPTH: usize = 120;
const MAX_EARLY_BYTES: usize = 16 << 20;
const EARLY_OVERHEAD_BYTES: usize = 1024;

/// Whether every run that waited for a message has it safe.
pub type Delivery = oneshot::Receiver<bool>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    /// Of the signal that the run awaits.
    pub name: Arc<str>,
    pub filter: String,
    pub node: Arc<str>,
    pub iid: Uuid,
    pub needs_operator: bool,
    pub deadline: Millis,
    /// When its step began. Only its own node knows.
    #[serde(skip)]
    pub since: Millis,
}

#[derive(Default)]
pub struct Watches {
    index: ArcSwap<FilterIndex<Arc<Watch>>>,
    /// Its lock orders the changes to `index`.
    by_name: Mutex<HashMap<Arc<str>, Arc<Watch>>>,
    early: Early,
}

/// After a start, the runs from the journal take a moment to say what they wait for. Until then any
/// message may be one of those.
#[derive(Default)]
struct Early {
    is_over: AtomicBool,
    /// With their size.
    messages: Mutex<(Vec<Arc<Message>>, usize)>,
}

impl Early {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn keep(&self, message: &Message) {
        let (messages, bytes) = &mut *self.messages.lock();
        *bytes += EARLY_OVERHEAD_BYTES + message.topic.len() + message.payload.len();
        self.is_over.fetch_or(*bytes > MAX_EARLY_BYTES, Ordering::Relaxed);
        messages.extend((!self.is_over()).then(|| Arc::new(message.clone())));
    }
}

impl Watches {
    pub fn begin(&self, engine: &Arc<Engine>, watch: Watch) {
        engine.cluster.broadcast(&Envelope::Watch(watch.clone()));
        self.insert(engine, watch);
    }

    pub fn end(&self, engine: &Engine, name: &Arc<str>) {
        engine.cluster.broadcast(&Envelope::Unwatch(name.clone()));
        self.remove(name);
    }

    pub fn insert(&self, engine: &Arc<Engine>, watch: Watch) {
        let (known, initials) =
            (engine.definitions.current().initials, Initials::of(&watch.filter));
        if known.with(initials) != known {
            // The run is of a version from before the agent started.
            let engine = engine.clone();
            engine
                .clone()
                .spawn(async move { drop(engine.definitions.hearing.widen(initials).await) });
        }
        let (mut by_name, watch) = (self.by_name.lock(), Arc::new(watch));
        if by_name.insert(watch.name.clone(), watch.clone()).is_none() {
            self.edit(|index| index.insert(&watch.filter, watch.clone()));
        }
    }

    pub fn remove(&self, name: &str) {
        let mut by_name = self.by_name.lock();
        if let Some(watch) = by_name.remove(name) {
            self.edit(|index| index.remove(&watch.filter, |other| other.name == watch.name));
        }
    }

    fn edit(&self, change: impl FnOnce(&mut FilterIndex<Arc<Watch>>)) {
        let mut index = FilterIndex::clone(&self.index.load());
        change(&mut index);
        self.index.store(Arc::new(index));
    }

    pub fn wants(&self, topic: &str) -> bool {
        !self.early.is_over() || self.index.load().has_match(topic)
    }

    /// Hands the message to each run that waits for it, and returns `None` if there is none.
    pub fn offer(&self, engine: &Arc<Engine>, message: &Message) -> Option<Delivery> {
        if !self.early.is_over() {
            self.early.keep(message);
        }
        self.offer_to(engine, message, |_| true)
    }

    /// Offers the messages since the start to the runs that were waiting before they came.
    pub(super) fn catch_up(&self, engine: &Arc<Engine>) {
        let messages = self.early.messages.lock().0.clone();
        for message in messages {
            self.offer_to(engine, &message, |watch| {
                watch.node == engine.cluster.node && watch.since < message.timestamp
            });
        }
    }

    /// The runs from the journal hear messages by themselves from now on.
    pub(super) fn end_catching_up(&self) {
        self.early.is_over.store(true, Ordering::Relaxed);
        self.early.messages.lock().0 = Vec::new();
    }

    fn offer_to(
        &self,
        engine: &Arc<Engine>,
        message: &Message,
        is_meant: impl Fn(&Watch) -> bool,
    ) -> Option<Delivery> {
        let mut watches = Vec::new();
        self.index.load().for_each_match(&message.topic, |watch| {
            let may_hear =
                !watch.needs_operator || message.provenance.standing == Standing::Operator;
            watches.extend((may_hear && is_meant(watch)).then(|| watch.clone()));
        });
        if watches.is_empty() {
            return None;
        }
        let (owner, message, (done, delivery)) =
            (engine.clone(), message.clone(), oneshot::channel());
        engine.spawn(async move {
            let handovers = watches.iter().map(|watch| hand_over(&owner, watch, &message));
            let _ = done.send(!join_all(handovers).await.contains(&false));
        });
        Some(delivery)
    }

    /// Tells the peers of this node's watches, since one of them may be new.
    pub fn peers_changed(&self, engine: &Engine) {
        for watch in self.by_name.lock().values().filter(|watch| watch.node == engine.cluster.node)
        {
            engine.cluster.broadcast(&Envelope::Watch(Watch::clone(watch)));
        }
    }

    /// Forgets the watches that a cancelled run or a lost node left behind.
    pub fn sweep(&self) {
        let now = clock::now();
        let lapsed: Vec<_> =
            self.by_name.lock().values().filter(|watch| watch.deadline < now).cloned().collect();
        lapsed.iter().for_each(|watch| self.remove(&watch.name));
    }
}

/// Signals a run of this node, and returns once that is safe. A payload that is nested too deep
/// counts as `null`.
pub async fn deliver(
    engine: &Arc<Engine>,
    iid: Uuid,
    name: &str,
    message: &Message,
) -> Result<(), Fault> {
    let event = data::from_payload(&message.payload)
        .ok()
        .filter(|event| data::measure(event).depth <= MAX_EVENT_DEPTH);
    let value: Value =
        [("event", event.unwrap_or_default()), ("message", context::describe(message))]
            .into_iter()
            .collect();
    engine.runs.await_recovery().await;
    let signal = Record::Signalled { name: name.to_owned(), value };
    engine.runs.interrupt(engine, iid, signal).await.map(drop)
}

/// Hands the message to the run that waits, on whichever node. Returns false if that node is up
/// and could not keep it.
async fn hand_over(engine: &Arc<Engine>, watch: &Watch, message: &Message) -> bool {
    let Watch { iid, name, node, .. } = watch;
    engine.watches.remove(name);
    let outcome = if *node == engine.cluster.node {
        deliver(engine, *iid, name, message).await
    } else {
        let (name, message) = (name.clone(), Box::new(message.clone()));
        engine.cluster.ask(node, Question::Watched { iid: *iid, name, message }).await.map(drop)
    };
    let report = |fault: Fault| {
        let fields = || vec![("iid", iid.to_string()), ("reason", fault.reason)];
        engine.reporter.warn("awaited_message_not_kept", fields);
    };
    outcome.map_err(report).is_ok() || !engine.cluster.is_up(node)
}
