//! Takes events in, starts their runs when there is room, and sees each run to its end.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::control::Retries;
use super::driver::{self, Exit};
use super::journal::Journal;
use super::log::Log;
use super::machine::Failure;
use super::queue::{Counts, Queue};
use super::record::{Record, Seed, Spot};
use super::restart::Stage;
use crate::Receipt;
use crate::catalog::Entry;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{self, Fault, excerpt};
use crate::host::Message;
use crate::metrics::activity;
use crate::pipeline::Pipeline;
use crate::settings::Limits;

pub struct Runs {
    pub(super) journal: Journal,
    pub(super) queue: Mutex<Queue>,
    pub(super) retries: Retries,
    /// Fires once the runs from the journal are back where they were.
    pub(super) recovery: CancellationToken,
    /// The timer of each parked run.
    alarms: Mutex<HashMap<Uuid, AbortHandle>>,
    pub(super) stage: AtomicU8,
}

impl Runs {
    pub fn new(journal: Journal) -> Self {
        Self {
            journal,
            queue: Mutex::default(),
            retries: Retries::default(),
            recovery: CancellationToken::new(),
            alarms: Mutex::default(),
            stage: AtomicU8::new(Stage::Serving as u8),
        }
    }

    /// Starts or queues one run, or reports its refusal. A durable log is yet to be admitted to the
    /// journal.
    pub(super) fn submit(
        &self,
        engine: &Arc<Engine>,
        pipeline: &Arc<Entry<Pipeline>>,
        seed: Arc<Seed>,
    ) -> Option<Arc<Log>> {
        let message = seed.message.clone();
        let log = Log::new(Uuid::now_v7(), pipeline.clone(), seed.weight());
        log.push(Record::Received(seed));
        self.enlist(engine, &log, &message, message.qos > 0).ok().map(|()| log)
    }

    /// Starts or queues the run of a new log, or reports what keeps it out and returns that.
    pub(super) fn enlist(
        &self,
        engine: &Arc<Engine>,
        log: &Arc<Log>,
        message: &Message,
        is_durable: bool,
    ) -> Result<(), &'static str> {
        let (limits, pipeline) = (&engine.settings().limits, &log.pipeline);
        let mut queue = self.queue.lock();
        let admission = match self.obstacle(message, is_durable, limits) {
            Some(obstacle) => Err(obstacle),
            None => queue.admit(log, is_durable, limits),
        };
        if let Ok(starts_now) = admission {
            let mut state = log.state();
            (state.is_durable, state.is_shed) = (is_durable, is_durable && !starts_now);
        }
        drop(queue);

        match admission {
            Ok(true) => spawn(engine, log.clone()),
            Ok(false) => {}
            Err(cause) => {
                self.refuse(engine, &pipeline.id, message, cause);
            }
        }
        admission.map(drop)
    }

    /// Why no pipeline can take this message now.
    pub(super) fn obstacle(
        &self,
        message: &Message,
        is_durable: bool,
        limits: &Limits,
    ) -> Option<&'static str> {
        if message.payload.len() as u64 > limits.max_payload_bytes {
            Some("limits.max_payload_bytes")
        } else if self.is_suspending() {
            Some("the agent is stopping")
        } else {
            is_durable.then(|| self.journal.obstacle(limits)).flatten()
        }
    }

    /// Counts and reports an event that does not fit.
    pub(super) fn refuse(
        &self,
        engine: &Arc<Engine>,
        pipeline_id: &Arc<str>,
        message: &Message,
        cause: &str,
    ) {
        self.queue.lock().refuse(pipeline_id);
        engine
            .overload
            .raise(engine, format!("events for pipeline {pipeline_id} are refused: {cause}"));
        engine.reporter.warn("event_refused", || {
            vec![
                ("pipeline_id", pipeline_id.to_string()),
                ("topic", excerpt(&message.topic, 200)),
                ("cause", cause.to_owned()),
            ]
        });
    }

    /// Starts a waiting run ahead of every limit, for it is about to end.
    pub(super) fn expedite(&self, engine: &Arc<Engine>, iid: Uuid) {
        let log = self.queue.lock().expedite(iid);
        log.into_iter().for_each(|log| spawn(engine, log));
    }

    pub fn open(&self, engine: &Arc<Engine>) {
        self.queue.lock().is_open = !self.has_reached(Stage::Draining);
        self.start_waiting(engine);
        engine.spawn(super::flow::cron::serve(engine.clone()));
    }

    pub fn start_waiting(&self, engine: &Arc<Engine>) {
        let settings = engine.settings();
        std::iter::from_fn(|| self.queue.lock().next(&settings.limits))
            .for_each(|log| spawn(engine, log));
    }

    /// Adds a record that the run's own driver or work made.
    pub fn record(&self, log: &Arc<Log>, record: Record) {
        if log.push(record) {
            self.journal.flush(log);
        }
    }

    /// Like [`Self::record`], and returns once the whole log is on disk, whatever its event's QoS.
    pub async fn record_safely(&self, log: &Arc<Log>, record: Record) -> Result<(), Fault> {
        log.push(record);
        self.journal.keep(log).await
    }

    /// Adds a record from outside to a run of this node, and returns once it is safe. `Ok(false)`
    /// means that there is no such run, or that it has ended.
    pub async fn interrupt(
        &self,
        engine: &Arc<Engine>,
        iid: Uuid,
        record: Record,
    ) -> Result<bool, Fault> {
        let Some(log) = self.queue.lock().get(iid).cloned() else { return Ok(false) };
        log.push(record);
        log.attention.notify_one();
        self.wake(engine, iid);
        self.journal.sync(&log).await.map(|()| true)
    }

    /// Returns once a crash could no longer hide that the call at `spot` may have been made.
    pub async fn begin_effect(&self, log: &Arc<Log>, spot: &Spot) -> Result<(), Fault> {
        if self.has_reached(Stage::Settling) {
            return pending().await;
        }
        log.push(Record::Acting(spot.clone()));
        self.journal.sync(log).await
    }

    pub fn after_receipts(&self, receipt: Receipt) {
        self.journal.admit(Vec::new(), receipt);
    }

    pub fn health(&self) -> Result<(), String> {
        self.journal.health()
    }

    pub fn take_news(&self) -> Vec<(Arc<str>, Counts)> {
        self.queue.lock().take_news()
    }

    pub fn forget_deleted(&self, engine: &Engine) {
        let mut queue = self.queue.lock();
        // Under the lock, so that it holds every new pipeline that the queue has counted for.
        let catalog = engine.definitions.current();
        queue.forget(|pipeline_id| !catalog.pipelines.contains_key(pipeline_id));
    }

    /// A deleted pipeline is among them until its last run has ended.
    pub fn counts(&self, engine: &Engine) -> HashMap<Arc<str>, Counts> {
        self.forget_deleted(engine);
        self.queue
            .lock()
            .counts()
            .map(|(pipeline_id, counts)| (pipeline_id.clone(), counts))
            .collect()
    }

    fn conclude(&self, engine: &Arc<Engine>, log: &Arc<Log>, exit: Exit) {
        match exit {
            Exit::Ended(ending) => {
                // In this order, so that a run that has left the queue can be found and retried.
                engine.history.add_run(engine, log, &ending);
                self.journal.close(log);
                self.queue.lock().end(log.iid, ending.is_ok());
            }
            Exit::Parked { until, records_seen } => self.park(engine, log, until, records_seen),
            Exit::Suspended => self.queue.lock().park(log.iid),
        }
        self.start_waiting(engine);
        activity::stir(engine);
    }

    fn park(&self, engine: &Arc<Engine>, log: &Log, until: Millis, records_seen: usize) {
        let (iid, owner) = (log.iid, engine.clone());
        // Under the queue's lock, so that a signal either is seen here or finds the run parked.
        let mut queue = self.queue.lock();
        let mut state = log.state();
        let has_news = state.records.iter().skip(records_seen).any(|logged| {
            matches!(
                logged.record,
                Record::Signalled { .. } | Record::Aborted(_) | Record::Cancelled { .. }
            )
        });
        state.shed();
        drop(state);
        queue.park(iid);
        if has_news {
            return queue.wake(iid);
        }
        let mut alarms = self.alarms.lock();
        let alarm = engine.spawn(async move {
            tokio::time::sleep(clock::until(until)).await;
            owner.runs.wake(&owner, iid);
        });
        alarms.insert(iid, alarm);
    }

    fn wake(&self, engine: &Arc<Engine>, iid: Uuid) {
        let mut queue = self.queue.lock();
        self.alarms.lock().remove(&iid).inspect(|alarm| alarm.abort());
        queue.wake(iid);
        drop(queue);
        self.start_waiting(engine);
    }
}

pub(super) fn spawn(engine: &Arc<Engine>, log: Arc<Log>) {
    let owner = engine.clone();
    engine.spawn(async move {
        activity::stir(&owner);
        // Boxed, so that the worker that uses this memory allocates it, not the spawning thread.
        let exit = fault::contain(Box::pin(driver::drive(&owner, &log)).map(Ok)).await;
        owner.runs.conclude(
            &owner,
            &log,
            exit.unwrap_or_else(|fault| Exit::Ended(Err(Failure { step: None, fault }))),
        );
    });
}
