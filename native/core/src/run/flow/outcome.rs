//! What a turn of the keeper leads to, once it is on disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Input;
use super::post::Dispatch;
use super::store::KeyId;
use super::tally::Tally;
use crate::cluster::Envelope;
use crate::engine::Engine;
use crate::host::Message;
use crate::run::intake;
use crate::run::log::Log;

#[derive(Default)]
pub struct Outcome {
    /// New runs, for the commit to write.
    pub logs: Vec<Arc<Log>>,
    pub(super) tallies: HashMap<Arc<str>, Tally>,
    pub(super) dispatches: Vec<(Arc<str>, Dispatch)>,
    /// Keys that are no longer busy.
    pub(super) released: Vec<KeyId>,
    /// Events of this node, each with its pipeline's id.
    pub(super) taken: Vec<(Arc<str>, Arc<Message>)>,
    pub(super) refused: Vec<(Arc<str>, Arc<Message>, &'static str)>,
    pub(super) kept: Vec<Arc<AtomicBool>>,
    /// The tallies count all held events anew.
    is_first: bool,
}

impl Outcome {
    pub(super) fn first() -> Self {
        Self { is_first: true, ..Self::default() }
    }

    /// For inputs that find no keeper.
    pub(in crate::run) fn unheard(inputs: Vec<Input>) -> Self {
        let mut outcome = Self::default();
        for input in inputs {
            if let Input::Offer(offer) = input {
                let takers = offer.takers.iter();
                outcome.taken.extend(takers.map(|(it, _)| (it.id.clone(), offer.message.clone())));
            }
        }
        outcome
    }

    pub fn settle(mut self, engine: &Arc<Engine>, was_written: bool) {
        if was_written {
            self.carry_out(engine);
        } else {
            let cause = "the journal cannot be written";
            self.refused.extend(self.taken.into_iter().map(|(id, message)| (id, message, cause)));
        }
        for (pipeline_id, message, cause) in self.refused {
            engine.runs.refuse(engine, &pipeline_id, &message, cause);
        }
    }

    fn carry_out(&mut self, engine: &Arc<Engine>) {
        if self.is_first || !self.tallies.is_empty() {
            let limits = &engine.settings().limits;
            // Under one lock, so that no event is seen twice or not at all in the counts.
            let mut queue = engine.runs.queue.lock();
            if self.is_first {
                let held: Vec<_> = queue.counts().map(|(id, it)| (id.clone(), it.held)).collect();
                for (pipeline_id, held) in held {
                    self.tallies.entry(pipeline_id).or_default().held -= held.cast_signed();
                }
            }
            self.tallies.iter().for_each(|(id, tally)| tally.apply(queue.counts_mut(id)));
            self.logs.retain(|log| {
                let starts_now = queue.release(log, limits);
                if !starts_now {
                    log.state().shed();
                }
                starts_now
            });
        }
        self.logs.drain(..).for_each(|log| intake::spawn(engine, log));
        self.kept.iter().for_each(|is_kept| is_kept.store(true, Ordering::Relaxed));
        for (peer, dispatch) in self.dispatches.drain(..) {
            engine.cluster.send(&peer, &Envelope::Flow(dispatch));
        }
        for name in self.released.iter().filter_map(KeyId::name) {
            engine.cluster.release(&name.into());
        }
    }
}
