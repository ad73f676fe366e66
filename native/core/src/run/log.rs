//! A run's log, shared by its driver, the journal's thread, and whoever signals the run.
//!
//! A log is *durable* once the journal is to hold it. While its run waits for a turn or a signal,
//! a durable log *sheds* the records that are on disk, and loads them again later.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use emqx_agent_llm::Reply;
use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::Notify;
use uuid::Uuid;

use super::line::Place;
use super::machine::Failure;
use super::record::{Address, Logged, ModelCall, Record, Seed, Spot};
use crate::catalog::Entry;
use crate::clock::{self, Millis};
use crate::fault::Code;
use crate::pipeline::Pipeline;
use crate::session::Usage;
use crate::tool::{Caller, Outcome, approval};

pub struct Log {
    pub iid: Uuid,
    pub pipeline: Arc<Entry<Pipeline>>,
    /// The size of its event.
    pub weight: u64,
    /// Wakes the driver: there is a record from outside, or the agent is stopping.
    pub(super) attention: Notify,
    /// Known once the run's event has been read.
    pub(super) caller: OnceLock<Arc<Caller>>,
    /// There is a signal, or the run has ended.
    signalled: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub records: Vec<Logged>,
    /// How many of `records` the journal has taken.
    pub flushed: usize,
    /// How many values the journal holds for this log.
    pub chunks: u32,
    pub is_durable: bool,
    pub is_shed: bool,
    /// A write failed, so the journal's copy has a gap.
    pub is_broken: bool,
    /// Its run has ended, so nothing more is written.
    pub is_closed: bool,
    /// Steps and calls that are under way, not counting those that only wait.
    pub working: i32,
    /// When each of the present waits runs out.
    pub deadlines: Vec<Millis>,
    pub ended_at: Option<Millis>,
    pub failure: Option<Box<Failure>>,
    place: Option<Box<Place>>,
    /// The calls that were begun, and whose outcome has not been learnt.
    acting: Vec<Spot>,
    /// Is there only while the run needs it, since most logs are waiting or short-lived.
    memory: Option<Box<Memory>>,
}

/// What the records say about steps that have not finished, for a resumed or retried attempt.
#[derive(Default)]
struct Memory {
    steps: HashMap<Address, Progress>,
    signals: HashMap<String, Value>,
}

#[derive(Default)]
struct Progress {
    replies: Vec<Arc<Reply>>,
    outcomes: HashMap<ModelCall, Outcome>,
    requests: HashMap<Option<ModelCall>, Arc<approval::Request>>,
    /// What failed attempts have counted of `replies` and `outcomes`.
    counted: Usage,
    waits: u32,
    last_waited: Option<Millis>,
}

impl Progress {
    fn usage(&self) -> Usage {
        let mut usage = Usage { tool_calls: self.outcomes.len() as u64, ..Usage::default() };
        for tokens in self.replies.iter().map(|reply| reply.usage.unwrap_or_default()) {
            usage += Usage {
                iterations: 1,
                tool_calls: 0,
                tokens_in: tokens.input,
                tokens_out: tokens.output,
            };
        }
        usage
    }
}

impl State {
    /// Puts the records from the journal before any that it has yet to take.
    pub fn restore(&mut self, mut records: Vec<Logged>) {
        let unflushed = self.records.split_off(self.flushed);
        self.flushed = records.len();
        records.extend(unflushed);
        (self.is_shed, self.acting, self.memory) = (false, Vec::new(), None);
        records.iter().for_each(|logged| self.remember(&logged.record));
        self.records = records;
    }

    /// Lets go of what the journal has taken.
    pub fn shed(&mut self) {
        self.records = self.records.split_off(self.flushed);
        (self.flushed, self.is_shed, self.acting, self.memory) = (0, true, Vec::new(), None);
    }

    fn remember(&mut self, record: &Record) {
        match record {
            Record::Acting(spot) => self.acting.push(spot.clone()),
            Record::Replied { address, reply } => {
                self.progress(address).replies.push(reply.clone())
            }
            Record::Called { address, call, outcome } => {
                self.progress(address).outcomes.insert(*call, outcome.clone());
            }
            Record::Performed { address, outcome: Ok(_), .. } => {
                self.acting.retain(|spot| spot.address != *address);
                self.memory.as_mut().map(|memory| memory.steps.remove(address));
            }
            Record::Performed { address, outcome: Err(fault), .. } => {
                let progress = self.progress(address);
                progress.counted = progress.usage();
                if fault.code != Code::OutcomeUnknown {
                    self.acting.retain(|spot| spot.address != *address || spot.call.is_some());
                }
            }
            Record::Asked(request) => {
                let Spot { address, call } = &request.spot;
                self.progress(address).requests.insert(*call, request.clone());
            }
            // A person may repeat a call that was cut off, and is asked for approval anew.
            Record::Retried { .. } => {
                self.acting.clear();
                for progress in self.memory.iter_mut().flat_map(|memory| memory.steps.values_mut())
                {
                    progress.requests.clear();
                }
            }
            Record::Signalled { name, value } => {
                self.memory
                    .get_or_insert_default()
                    .signals
                    .entry(name.clone())
                    .or_insert_with(|| value.clone());
            }
            _ => {}
        }
    }

    fn progress(&mut self, address: &Address) -> &mut Progress {
        self.memory.get_or_insert_default().steps.entry(address.clone()).or_default()
    }

    fn known(&self, address: &Address) -> Option<&Progress> {
        self.memory.as_ref()?.steps.get(address)
    }
}

impl Log {
    pub(super) fn new(iid: Uuid, pipeline: Arc<Entry<Pipeline>>, weight: u64) -> Arc<Self> {
        let (attention, caller, signalled, state) = Default::default();
        Arc::new(Self { iid, pipeline, weight, attention, caller, signalled, state })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Returns whether the log is durable, and so is to be flushed.
    pub(super) fn push(&self, record: Record) -> bool {
        self.push_logged(Logged { at: clock::now(), record })
    }

    pub(super) fn push_logged(&self, logged: Logged) -> bool {
        let is_signal = matches!(logged.record, Record::Signalled { .. });
        let mut state = self.state();
        if !state.is_shed {
            state.remember(&logged.record);
        }
        state.records.push(logged);
        if is_signal {
            self.signalled.notify_waiters();
        }
        state.is_durable
    }

    pub(super) fn record_at(&self, index: usize) -> Option<Logged> {
        self.state().records.get(index).cloned()
    }

    /// On whose behalf the run's calls are made. The log must not be shed.
    pub(super) fn identify(&self, seed: &Seed, event: &Value) -> &Caller {
        self.caller.get_or_init(|| {
            let order = match self.state().records.get(1).map(|logged| &logged.record) {
                Some(Record::Ordered(order)) => Some(order.clone()),
                _ => None,
            };
            Arc::new(Caller::of_run(self.iid, &seed.message, event, order))
        })
    }

    pub(super) fn join_line(&self) {
        self.pipeline.line.iter().for_each(|line| self.state().place = Some(line.join()));
    }

    /// Its place in the pipeline's line, for the first who asks.
    pub fn take_place(&self) -> Option<Box<Place>> {
        self.pipeline.line.as_ref().and_then(|_| self.state().place.take())
    }

    pub(super) fn announce_end(&self) {
        self.signalled.notify_waiters();
    }

    pub async fn ended(&self) {
        self.until(|| self.state().ended_at).await;
    }

    /// Of a run that has ended: its failure, or else what its last work gave.
    pub fn last_outcome(&self) -> Outcome {
        let state = self.state();
        let last = state.records.iter().rev().find_map(|logged| match &logged.record {
            Record::Performed { outcome, .. } => Some(outcome.clone()),
            _ => None,
        });
        let failure = state.failure.as_ref().map(|failure| Err(failure.fault.clone()));
        failure.or(last).unwrap_or_else(|| Ok(Arc::default()))
    }

    /// The approval that was asked for here, whether or not it has been decided.
    pub fn request_at(&self, spot: &Spot) -> Option<Arc<approval::Request>> {
        self.state().known(&spot.address)?.requests.get(&spot.call).cloned()
    }

    /// What earlier attempts have counted of the replies that a further one is given again.
    pub fn counted(&self, address: &Address) -> Usage {
        self.state().known(address).map(|progress| progress.counted).unwrap_or_default()
    }

    /// Whether a call was begun here and its outcome never learnt.
    pub fn was_cut_off(&self, spot: &Spot) -> bool {
        self.state().acting.contains(spot)
    }

    /// The replies that the step's model has already given.
    pub fn replies(&self, address: &Address) -> Vec<Arc<Reply>> {
        self.state().known(address).map(|progress| progress.replies.clone()).unwrap_or_default()
    }

    pub fn outcome_of(&self, address: &Address, call: ModelCall) -> Option<Outcome> {
        self.state().known(address)?.outcomes.get(&call).cloned()
    }

    /// Whether the step has been waiting for a signal at any time from `since` on.
    pub fn has_waited(&self, address: &Address, since: Millis) -> bool {
        self.state()
            .known(address)
            .is_some_and(|progress| progress.waits > 0 || progress.last_waited >= Some(since))
    }

    /// The value of the first signal of this name, if there has been one.
    pub fn signal(&self, name: &str) -> Option<Value> {
        self.state().memory.as_ref()?.signals.get(name).cloned()
    }

    /// Waits until `deadline` for a signal, on behalf of the step at `address`. If the whole run is
    /// waiting, it is dropped and later replayed, so the caller must come to the same name and
    /// deadline again.
    pub async fn await_signal(
        &self,
        address: &Address,
        name: &str,
        deadline: Millis,
    ) -> Option<Value> {
        self.state().progress(address).waits += 1;
        let _waiting = Undo(|| {
            let mut state = self.state();
            let progress = state.progress(address);
            (progress.waits, progress.last_waited) =
                (progress.waits.saturating_sub(1), Some(clock::now()));
        });
        self.as_wait(deadline, self.until(|| self.signal(name))).await
    }

    async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        loop {
            let mut signalled = pin!(self.signalled.notified());
            signalled.as_mut().enable();
            match look() {
                Some(found) => return found,
                None => signalled.await,
            }
        }
    }

    /// Waits for `event` until `deadline`, without counting as work.
    pub(super) async fn as_wait<T>(
        &self,
        deadline: Millis,
        event: impl Future<Output = T>,
    ) -> Option<T> {
        self.state().deadlines.push(deadline);
        let _waiting = Undo(|| {
            let deadlines = &mut self.state().deadlines;
            deadlines
                .iter()
                .position(|other| *other == deadline)
                .map(|index| deadlines.swap_remove(index));
        });
        self.as_idle(tokio::time::timeout(clock::until(deadline), event)).await.ok()
    }

    /// Counts `work` as under way, from now until it ends or is dropped.
    pub fn as_work<'a, T>(
        &'a self,
        work: impl Future<Output = T> + 'a,
    ) -> impl Future<Output = T> + 'a {
        self.state().working += 1;
        let working = Undo(|| self.state().working -= 1);
        work.inspect(move |_| drop(working))
    }

    /// Stops counting the caller's own work while it awaits `others`.
    pub async fn as_idle<T>(&self, others: impl Future<Output = T>) -> T {
        self.state().working -= 1;
        let _idle = Undo(|| self.state().working += 1);
        others.await
    }
}

/// Runs its closure when dropped, so that a count stays right when a future is cancelled.
struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
