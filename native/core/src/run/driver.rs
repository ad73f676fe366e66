//! Performs a run's effects and feeds the results back, until the run ends or has only to wait.

use std::collections::HashMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable, Fuse};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::lifecycle::Lifecycle;
use super::log::Log;
use super::machine::{Effect, Failure, Run};
use super::measure;
use super::record::{Address, Record, Seed};
use super::site::Site;
use crate::catalog::Catalog;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault;
use crate::pipeline::step::Performed;
use crate::tool::Caller;

/// A shorter wait is not worth a trip to the disk.
const SHORTEST_PARK: Duration = Duration::from_secs(1);
/// How long a run waits for a journal that cannot be read.
const RELOAD_MS: u64 = 5000;

pub enum Exit {
    Ended(Result<(), Failure>),
    /// The run is on disk, and goes on at this time or at its next signal.
    Parked {
        until: Millis,
        records_seen: usize,
    },
    /// The agent is stopping. The run goes on after the next start.
    Suspended,
}

/// What few runs await is boxed, here and below: every run pays for the size of this future.
pub async fn drive(engine: &Arc<Engine>, log: &Arc<Log>) -> Exit {
    let is_shed = log.state().is_shed;
    if is_shed && engine.runs.journal.load(log).await.is_err() {
        return Exit::Parked {
            until: clock::after(clock::now(), RELOAD_MS),
            records_seen: usize::MAX,
        };
    }
    let seed = match Seed::of(&log.state().records) {
        Ok(seed) => seed,
        Err(fault) => return Exit::Ended(Err(Failure { step: None, fault })),
    };
    let mut run = Run::new(log.pipeline.clone(), &seed, engine.settings().limits.max_context_bytes);
    let caller = log.identify(&seed, run.context.event());
    let catalog = engine.definitions.snapshot();
    Driver { engine, log, caller, catalog: &catalog }.drive(&mut run, &seed).await
}

#[derive(Clone, Copy)]
struct Driver<'a> {
    engine: &'a Arc<Engine>,
    log: &'a Arc<Log>,
    caller: &'a Caller,
    catalog: &'a Catalog,
}

enum Event {
    /// `None` if it was cancelled.
    Finished(Option<Record>),
    Attention,
    Idle {
        until: Millis,
    },
}

impl Driver<'_> {
    async fn drive(self, run: &mut Run, seed: &Seed) -> Exit {
        let lifecycle = Lifecycle {
            engine: self.engine,
            pipeline_id: &self.log.pipeline.id,
            caller: self.caller,
        };
        let is_resumed =
            self.log.state().records.iter().any(|logged| matches!(logged.record, Record::Started));
        if !is_resumed {
            self.log.state().records.reserve(1 + 2 * self.log.pipeline.steps.len());
            if let Some(topic) = lifecycle.topic() {
                Box::pin(lifecycle.started(topic, run)).await;
            }
            let (link, limits) = (seed.message.provenance.link, &self.engine.settings().limits);
            let extended = self.engine.chains.extend(link, limits);
            // Neither needs a write of its own: after a crash the run is judged again.
            self.log.push(extended.map_or_else(Record::Aborted, |()| Record::Started));
        }
        if let Some(exit) = self.work(run, is_resumed).await {
            return exit;
        }
        drop(self.log.take_place());
        let ending = run.ending.clone().unwrap_or(Ok(()));
        let (topic, sender) = (lifecycle.topic(), self.caller.sender());
        if topic.is_some() || self.caller.order.is_some() {
            // The end is announced only once a crash would lead to the same end.
            let _ = self.engine.runs.journal.sync(self.log).await;
        }
        if ending.is_err() {
            self.engine.approvals.withdraw(&self.caller.iid, None);
        }
        self.engine.history.add_run(self.engine, self.log, &ending);
        if let Some(topic) = topic {
            Box::pin(lifecycle.ended(topic, run)).await;
        }
        if let Some(sender) = sender {
            Box::pin(sender.answer(self.engine, &self.log.last_outcome())).await;
        }
        Exit::Ended(ending)
    }

    /// Returns `None` when the run has ended.
    async fn work(self, run: &mut Run, mut is_replaying: bool) -> Option<Exit> {
        // Most runs have only steps that follow each other, and need no set of tasks.
        let (mut outermost, mut nested) = (pin!(Fuse::terminated()), None::<FuturesUnordered<_>>);
        let mut cancellable: HashMap<Address, AbortHandle> = HashMap::new();
        let (mut records_seen, mut may_park) = (0, true);
        loop {
            for effect in self.feed(run, &mut records_seen) {
                match effect {
                    Effect::Cancel(address) => {
                        self.engine.approvals.withdraw(&self.caller.iid, Some(&address));
                        cancellable
                            .extract_if(|open, _| address.encloses(open))
                            .for_each(|(_, task)| task.abort());
                    }
                    _ if !effect.can_be_cancelled() => {
                        outermost.set(self.log.as_work(self.perform(effect)).fuse());
                    }
                    Effect::Perform { ref address, .. } | Effect::SetTimer { ref address, .. } => {
                        let (handle, registration) = AbortHandle::new_pair();
                        cancellable.insert(address.clone(), handle);
                        let task = self.log.as_work(self.perform(effect));
                        nested.get_or_insert_default().push(Abortable::new(task, registration));
                    }
                }
            }
            let steps = std::mem::take(&mut run.steps);
            if !std::mem::take(&mut is_replaying) {
                measure::meters(self.engine, self.log).inspect(|meters| meters.count_steps(steps));
            }
            if run.ending.is_some() {
                return None;
            }
            let mut attention = pin!(self.log.attention.notified());
            let event = poll_fn(|waker| {
                if let Poll::Ready(record) = outermost.as_mut().poll(waker) {
                    return Poll::Ready(Event::Finished(Some(record)));
                }
                match nested.as_mut().map(|tasks| tasks.poll_next_unpin(waker)) {
                    Some(Poll::Ready(Some(record))) => Poll::Ready(Event::Finished(record.ok())),
                    _ if attention.as_mut().poll(waker).is_ready() => Poll::Ready(Event::Attention),
                    _ => self
                        .long_wait()
                        .filter(|_| may_park)
                        .map_or(Poll::Pending, |until| Poll::Ready(Event::Idle { until })),
                }
            });
            match event.await {
                Event::Finished(None) => {}
                Event::Finished(Some(record)) => {
                    if let Some(address) = answered(&record).filter(|_| !cancellable.is_empty()) {
                        cancellable.remove(address);
                    }
                    self.engine.runs.record(self.log, record);
                }
                Event::Attention if self.engine.runs.is_suspending() => {
                    return Some(Exit::Suspended);
                }
                Event::Attention => {}
                Event::Idle { until } => match self.engine.runs.journal.keep(self.log).await {
                    Ok(()) => return Some(Exit::Parked { until, records_seen }),
                    Err(_) => may_park = false,
                },
            }
        }
    }

    /// Hands the machine the records that it has not seen, and returns the effects that are still
    /// to be carried out: on a replay, most were answered by a later record.
    fn feed(&self, run: &mut Run, records_seen: &mut usize) -> Vec<Effect> {
        let (mut open, mut effects) = (Vec::<Effect>::new(), Vec::new());
        while let Some(logged) = self.log.record_at(*records_seen) {
            *records_seen += 1;
            if let Some(answered) = answered(&logged.record) {
                open.retain(|effect| effect.address() != Some(answered));
            }
            run.handle(&logged, &mut effects);
            for effect in effects.drain(..) {
                if let Effect::Cancel(cancelled) = &effect {
                    open.retain(|effect| {
                        effect.address().is_none_or(|address| !cancelled.encloses(address))
                    });
                }
                open.push(effect);
            }
        }
        open
    }

    async fn perform(self, effect: Effect) -> Record {
        if !matches!(&effect, Effect::Perform { work, .. } if work.converses()) {
            drop(self.log.take_place());
        }
        match effect {
            Effect::Perform { address, timeout_ms, began_at, work } => {
                let Self { engine, log, caller, catalog } = self;
                let site =
                    Site { engine, log, caller, catalog, address: &address, timeout_ms, began_at };
                let performed =
                    match caller.pins().and_then(|pins| pins.of_step(&address.step, &*work)) {
                        Some(pinned) => Ok(pinned.into()),
                        None => fault::contain(async { Ok(work.perform(&site).await) }).await,
                    };
                let Performed { outcome, usage } =
                    performed.unwrap_or_else(|fault| Err(fault).into());
                Record::Performed { address, outcome, usage }
            }
            Effect::SetTimer { address, until } => {
                if self.caller.pins().is_none_or(|pins| !pins.has(&address.step)) {
                    Box::pin(self.log.as_wait(until, pending::<()>())).await;
                }
                Record::Elapsed(address)
            }
            Effect::Cancel(_) => pending().await,
        }
    }

    /// The earliest deadline, if the run does nothing but wait, and for long.
    fn long_wait(&self) -> Option<Millis> {
        let state = self.log.state();
        let earliest = (state.working == 0).then(|| state.deadlines.iter().copied().min())??;
        (clock::until(earliest) > SHORTEST_PARK).then_some(earliest)
    }
}

fn answered(record: &Record) -> Option<&Address> {
    match record {
        Record::Performed { address, .. } | Record::Elapsed(address) => Some(address),
        _ => None,
    }
}
