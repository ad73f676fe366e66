//! Makes the events of schedules.
//!
//! Every node tries to claim each time of a schedule with a conditional write to the shared state,
//! so exactly one fires it, whichever nodes are up. Only the latest time that has passed is claimed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::matching::on_condition;
use super::{Input, Offer};
use crate::catalog::Entry;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::{Condition, Message, Provenance, Standing, Table, WriteError};
use crate::pipeline::{Pipeline, Schedule};
use crate::{data, state};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Claim {
    due: Millis,
    node: Arc<str>,
}

/// Keeps a task for each active schedule, and tells the keeper of changed definitions.
pub async fn serve(engine: Arc<Engine>) {
    let mut changes = engine.definitions.changes();
    let mut tasks: HashMap<Uuid, AbortOnDropHandle<()>> = HashMap::new();
    loop {
        super::look(&engine);
        let catalog = engine.definitions.snapshot();
        let scheduled =
            catalog.pipelines.values().filter(|it| it.active && it.trigger.schedule.is_some());
        tasks = scheduled
            .map(|pipeline| {
                let revision = pipeline.stamp.revision;
                let task = || tokio::spawn(follow(engine.clone(), pipeline.clone()));
                let known = tasks.remove(&revision);
                (revision, known.unwrap_or_else(|| AbortOnDropHandle::new(task())))
            })
            .collect();
        if changes.changed().await.is_err() {
            return;
        }
    }
}

async fn follow(engine: Arc<Engine>, pipeline: Arc<Entry<Pipeline>>) {
    let Some(schedule) = &pipeline.trigger.schedule else { return };
    while engine.runs.queue.lock().is_open {
        // In a task of its own, so that an edit does not come between a claim and its event.
        let attempt = tokio::spawn(fire_if_due(engine.clone(), pipeline.clone()));
        match attempt.await {
            Ok(Ok(settled)) => {
                let Some(next) = schedule.next_after(settled) else { return };
                while clock::now() < next {
                    tokio::time::sleep(clock::nap(next)).await;
                }
            }
            Ok(Err(fault)) => {
                engine.reporter.warn("schedule_delayed", || {
                    vec![("pipeline_id", pipeline.id.to_string()), ("reason", fault.reason)]
                });
                tokio::time::sleep(RETRY).await;
            }
            Err(_) => return,
        }
    }
}

/// Returns the time up to which the schedule has been seen to.
async fn fire_if_due(engine: Arc<Engine>, pipeline: Arc<Entry<Pipeline>>) -> Result<Millis, Fault> {
    let (key, now, node) = (format!("cron/{}", pipeline.id), clock::now(), &engine.cluster.node);
    let Some(schedule) = &pipeline.trigger.schedule else { return Ok(now) };
    let Some(due) = schedule.last_until(now).filter(|due| *due > pipeline.stamp.saved_at) else {
        return Ok(now);
    };
    let stored = engine.host.read(Table::State, &key).await?;
    let claim = stored.as_ref().and_then(|bytes| state::decode::<Claim>(&key, bytes).ok());
    let is_ours = match claim.filter(|claim| claim.due >= due) {
        // This node may have been killed between its claim and its journal.
        Some(claim) => claim.due == due && claim.node == *node,
        None => {
            let change = state::put(key.clone(), &Claim { due, node: node.clone() });
            let condition = Condition { key, value: stored };
            match engine.host.write(Table::State, Some(condition), vec![change]).await {
                Ok(()) => true,
                // Another node came first, or what this one read is out of date.
                Err(WriteError::ConditionFailed) => {
                    tokio::time::sleep(RETRY / 10).await;
                    return Ok(due - 1);
                }
                Err(WriteError::Host(error)) => return Err(error.into()),
            }
        }
    };
    if is_ours && !offer(&engine, &pipeline, schedule, due).await {
        return Err(Code::Overloaded.because("its event was refused"));
    }
    Ok(now)
}

async fn offer(
    engine: &Engine,
    pipeline: &Arc<Entry<Pipeline>>,
    schedule: &Schedule,
    due: Millis,
) -> bool {
    let message = Arc::new(Message {
        topic: pipeline.trigger.sample_topic(&pipeline.id),
        payload: data::to_bytes(&schedule.event(due)),
        qos: 1,
        timestamp: clock::now(),
        id: Uuid::now_v7().into_bytes(),
        client_id: "emqx_agent".into(),
        provenance: Provenance::from(Standing::Operator),
        ..Message::default()
    });
    let (is_kept, (receipt, kept)) = (Arc::<AtomicBool>::default(), oneshot::channel());
    let takers = vec![(pipeline.clone(), None)];
    let offer = Offer { message, takers, tick: Some(due), is_kept: is_kept.clone() };
    engine.runs.journal.tell(Input::Offer(offer));
    engine.runs.after_receipts(on_condition(Some(is_kept), Box::new(|it| _ = receipt.send(it))));
    kept.await == Ok(true)
}
