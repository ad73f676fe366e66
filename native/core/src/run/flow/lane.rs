//! What the keeper has in memory of one pipeline: a deadline for each key, and sums. All else is on
//! disk.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::event::OVERHEAD_BYTES;
use super::post::Outbox;
use super::rules::Key;
use super::store::Digest;
use crate::catalog::Entry;
use crate::clock::Millis;
use crate::pipeline::{Pipeline, Rules};
use crate::settings::Limits;

const NEVER: Millis = Millis::MAX;

#[derive(Default)]
pub struct Lane {
    pub pipeline_id: Arc<str>,
    /// `None` once it has been deleted.
    pub pipeline: Option<Arc<Entry<Pipeline>>>,
    /// By peer.
    pub outboxes: HashMap<Arc<str>, Outbox>,
    deadlines: HashMap<Digest, Millis>,
    timers: BTreeSet<(Millis, Digest)>,
    /// Keys whose rules or owner may have changed.
    unreviewed: Vec<Digest>,
    held: u64,
    held_bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    keys: u64,
    events: u64,
    bytes: u64,
}

impl Lane {
    pub fn new(pipeline_id: Arc<str>) -> Self {
        Self { pipeline_id, ..Self::default() }
    }

    pub fn rules(&self) -> Rules {
        match &self.pipeline {
            Some(pipeline) if pipeline.active => pipeline.flow.rules,
            Some(pipeline) => pipeline.flow.rules.paused(),
            None => Rules::default(),
        }
    }

    pub fn has(&self, key: &Digest) -> bool {
        self.deadlines.contains_key(key)
    }

    pub fn has_letters(&self) -> bool {
        !self.outboxes.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.deadlines.is_empty() && self.outboxes.is_empty()
    }

    /// Notes a key's new state, and returns how many more events it holds.
    pub fn update(&mut self, key: Digest, old: &Key, new: &Key, due: Option<Millis>) -> i64 {
        let due = due.unwrap_or(NEVER);
        let former = if *new == Key::default() {
            self.deadlines.remove(&key)
        } else {
            self.deadlines.insert(key, due)
        };
        former.map(|former| self.timers.remove(&(former, key)));
        if due != NEVER {
            self.timers.insert((due, key));
        }
        let ((old_events, old_bytes), (events, bytes)) = (old.held(), new.held());
        self.held = (self.held + events).saturating_sub(old_events);
        self.held_bytes = (self.held_bytes + bytes).saturating_sub(old_bytes);
        events.cast_signed() - old_events.cast_signed()
    }

    pub fn review_all(&mut self) {
        self.unreviewed = self.deadlines.keys().copied().collect();
    }

    /// A key to wake now.
    pub fn next_due(&mut self, now: Millis) -> Option<Digest> {
        match self.timers.first() {
            Some((due, key)) if *due <= now => Some(*key),
            _ if self.unreviewed.len() == 1 => std::mem::take(&mut self.unreviewed).pop(),
            _ => self.unreviewed.pop(),
        }
    }

    pub fn due(&self) -> Option<Millis> {
        let review = self.unreviewed.first().map(|_| 0);
        let timer = self.timers.first().map(|(due, _)| *due);
        self.outboxes.values().map(Outbox::due).chain(review).chain(timer).min()
    }

    pub fn load(&self) -> Load {
        let own = (self.held, self.held_bytes);
        let (events, bytes) = self
            .outboxes
            .values()
            .map(Outbox::load)
            .fold(own, |sum, part| (sum.0 + part.0, sum.1 + part.1));
        Load { keys: self.deadlines.len() as u64, events, bytes: bytes + events * OVERHEAD_BYTES }
    }

    /// The limit that one more event for this key would exceed. `total` is the load of all lanes.
    pub fn obstacle(&self, key: &Digest, total: Load, limits: &Limits) -> Option<&'static str> {
        let (rules, own) = (self.rules(), self.load());
        let is_new = !self.has(key);
        // Under the other rules a key holds a bounded number of events.
        let piles_up = self.has_letters()
            || (rules.watch.is_none() && (rules.concurrency.is_some() || rules.batch.is_some()));
        let reaches = |load: Load, most: u32| {
            (is_new && load.keys >= most.into()) || (piles_up && load.events >= most.into())
        };
        if reaches(own, limits.max_waiting_per_pipeline) {
            Some("limits.max_waiting_per_pipeline")
        } else if reaches(total, limits.max_waiting) {
            Some("limits.max_waiting")
        } else {
            (own.bytes >= limits.max_journal_bytes / 2 || total.bytes >= limits.max_journal_bytes)
                .then_some("limits.max_journal_bytes")
        }
    }
}

impl std::iter::Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), |sum, part| Self {
            keys: sum.keys + part.keys,
            events: sum.events + part.events,
            bytes: sum.bytes + part.bytes,
        })
    }
}
