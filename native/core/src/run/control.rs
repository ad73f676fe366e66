//! What people do with the runs of this node: start, look up, cancel and retry them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::history::{Filter, Recorded, Status, Subject, Summary};
use super::intake::Runs;
use super::log::Log;
use super::order::Order;
use super::record::{Logged, Record, Seed};
use crate::catalog::{Entry, Refusal};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::pipeline::Pipeline;
use crate::{clock, data};

/// Within what a REST request, and a question to a peer, may take.
pub const MAX_WAIT: Duration = Duration::from_millis(3500);
/// How long a bulk retry waits for room in the queue.
const FULL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Retries {
    /// Held from looking a run up until it is under way, so that it is retried once.
    turn: tokio::sync::Mutex<()>,
    /// Who asked for each run of a bulk retry, and the pause that follows it.
    backlog: Mutex<BTreeMap<Uuid, (Arc<str>, Duration)>>,
    is_at_work: tokio::sync::Mutex<()>,
}

impl Runs {
    /// Starts a run that no message triggered, and returns once it is journaled.
    pub async fn start(
        &self,
        engine: &Arc<Engine>,
        iid: Uuid,
        pipeline: Arc<Entry<Pipeline>>,
        seed: Arc<Seed>,
        order: Order,
    ) -> Result<Arc<Log>, Fault> {
        let records = [Record::Received(seed), Record::Ordered(Arc::new(order))];
        let records = records.map(|record| Logged { at: clock::now(), record });
        self.take_up(engine, iid, pipeline, records.into()).await
    }

    async fn take_up(
        &self,
        engine: &Arc<Engine>,
        iid: Uuid,
        pipeline: Arc<Entry<Pipeline>>,
        records: Vec<Logged>,
    ) -> Result<Arc<Log>, Fault> {
        let seed = Seed::of(&records)?;
        let log = Log::new(iid, pipeline, seed.weight());
        records.into_iter().for_each(|logged| _ = log.push_logged(logged));
        log.identify(&seed, &data::from_payload(&seed.message.payload).unwrap_or_default());
        self.enlist(engine, &log, &seed.message, true)
            .map_err(|cause| Code::Overloaded.because(format!("the run is refused: {cause}")))?;
        self.journal.sync(&log).await.map(|()| log)
    }

    /// The newest runs that match, whether finished or not.
    pub(super) async fn list(
        &self,
        engine: &Engine,
        filter: Filter,
        limit: usize,
    ) -> Result<Vec<Summary>, Fault> {
        // A run is recorded before it leaves the queue, so in this order none is missed.
        let mut runs = self.unfinished(&filter, limit);
        for summary in engine.history.search(move |view| view.page(&filter, limit)).await? {
            runs.entry(summary.iid).or_insert(summary);
        }
        Ok(runs.into_values().rev().take(limit).collect())
    }

    fn unfinished(&self, filter: &Filter, limit: usize) -> BTreeMap<Uuid, Summary> {
        let (mut runs, mut wanted) = (BTreeMap::new(), filter.iids.clone());
        if filter.status.is_some_and(Status::has_ended) {
            return runs;
        }
        for (iid, log, has_turn) in self.queue.lock().members() {
            if wanted.contains(&iid.as_u128())
                && filter.pipeline_id.as_deref().is_none_or(|id| *id == *log.pipeline.id)
                && let summary = Summary::of(log, &log.state(), has_turn)
                && filter.admits(&summary)
            {
                runs.insert(iid, summary);
                if runs.len() > limit {
                    wanted.start = runs.pop_first().map_or(0, |(oldest, _)| oldest.as_u128());
                }
            }
        }
        runs
    }

    /// The run as it is when it ends, or after `patience`.
    pub(super) async fn look_up(
        &self,
        engine: &Engine,
        iid: Uuid,
        patience: Duration,
    ) -> Result<Option<Recorded>, Fault> {
        match self.log(iid) {
            Some(log) => self.observe(&log, patience).await.map(Some),
            None => Ok(engine.history.search(move |view| view.find(iid)).await?.map(|run| run.0)),
        }
    }

    pub(super) async fn observe(
        &self,
        log: &Arc<Log>,
        patience: Duration,
    ) -> Result<Recorded, Fault> {
        if !patience.is_zero() {
            let _ = tokio::time::timeout(patience, log.ended()).await;
        }
        let mut stored = None;
        loop {
            let has_turn = self.queue.lock().has_turn(log.iid);
            {
                let state = log.state();
                let records = if state.is_shed { stored } else { Some(state.records.clone()) };
                if let Some(records) = records {
                    let summary = Summary::of(log, &state, has_turn);
                    return Ok(Recorded { summary, pipeline: log.pipeline.clone(), records });
                }
            }
            stored = Some(self.journal.read(log).await?);
        }
    }

    /// Returns the run once it has ended, or `None` if it is not on this node.
    pub(super) async fn cancel(
        &self,
        engine: &Arc<Engine>,
        iid: Uuid,
        by: String,
    ) -> Result<Option<Recorded>, Refusal> {
        let Some(log) = self.log(iid).filter(|log| log.state().ended_at.is_none()) else {
            let run = self.look_up(engine, iid, Duration::ZERO).await?;
            return run.map_or(Ok(None), |run| Err(has_ended(&run.summary)));
        };
        self.interrupt(engine, iid, Record::Cancelled { by }).await?;
        self.expedite(engine, iid);
        let run = self.observe(&log, MAX_WAIT).await?;
        match run.summary.status {
            Status::Completed | Status::Failed => Err(has_ended(&run.summary)),
            _ => Ok(Some(run)),
        }
    }

    /// Returns the run's new log, or `None` if it is not on this node.
    pub(super) async fn retry(
        &self,
        engine: &Arc<Engine>,
        iid: Uuid,
        by: String,
    ) -> Result<Option<Arc<Log>>, Refusal> {
        let conflict =
            |why: &str| Err(Refusal::Conflict(format!("Only a failed run can be retried; {why}")));
        let _turn = self.retries.turn.lock().await;
        // A run stays in the queue for a moment after its end is announced.
        while let Some(log) = self.log(iid) {
            if log.state().ended_at.is_none() {
                return conflict("this one has not ended");
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let Some((run, place)) = engine.history.search(move |view| view.find(iid)).await? else {
            return Ok(None);
        };
        let Recorded { summary, pipeline, mut records } = run;
        match (summary.status, summary.subject) {
            (Status::Failed, Subject::Pipeline { .. }) => {}
            (_, Subject::Tool(_)) => return conflict("this is a direct call, so make it again"),
            (status, _) => return conflict(&format!("this one is {}", status.name())),
        }
        // The journal must be rid of the old log before it takes the new one under the same keys.
        let (done, is_rid) = oneshot::channel();
        self.after_receipts(Box::new(|_| _ = done.send(())));
        let _ = is_rid.await;

        records.push(Logged { at: clock::now(), record: Record::Retried { by } });
        let log = self.take_up(engine, iid, pipeline, records).await?;
        // If this fails, the later of the run's two records still counts.
        let _ = tokio::task::spawn_blocking(move || place.strike_out()).await;
        Ok(Some(log))
    }

    /// Has the runs that match retried in the background, and returns their number.
    pub(super) async fn retry_all(
        &self,
        engine: &Arc<Engine>,
        filter: Filter,
        by: Arc<str>,
        pause: Duration,
    ) -> Result<usize, Fault> {
        let iids = engine.history.search(move |view| view.real_runs(&filter)).await?;
        self.retries.backlog.lock().extend(iids.iter().map(|iid| (*iid, (by.clone(), pause))));
        let owner = engine.clone();
        engine.spawn(async move { owner.runs.work_off_retries(&owner).await });
        Ok(iids.len())
    }

    async fn work_off_retries(&self, engine: &Arc<Engine>) {
        let _at_work = self.retries.is_at_work.lock().await;
        let next = || self.retries.backlog.lock().pop_first();
        while let Some((iid, (by, pause))) = next() {
            let next_at = tokio::time::Instant::now() + pause;
            while let Err(Refusal::Failed(fault)) = self.retry(engine, iid, by.to_string()).await {
                let fields = || vec![("iid", iid.to_string()), ("reason", fault.reason.clone())];
                engine.reporter.warn("retry_held_up", fields);
                if fault.code != Code::Overloaded {
                    break;
                }
                tokio::time::sleep(FULL_PAUSE).await;
            }
            tokio::time::sleep_until(next_at).await;
        }
    }

    fn log(&self, iid: Uuid) -> Option<Arc<Log>> {
        self.queue.lock().get(iid).cloned()
    }
}

fn has_ended(summary: &Summary) -> Refusal {
    Refusal::Conflict(format!("The run has ended: it is {}", summary.status.name()))
}
