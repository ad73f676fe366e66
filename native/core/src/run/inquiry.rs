//! What REST asks of a node about its runs and approvals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::control::MAX_WAIT;
use super::history::{self, Filter, Mask, Recorded};
use super::log::Log;
use super::record::{Record, Seed};
use crate::catalog::Refusal;
use crate::cluster::Question;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::tool::approval::Decision;

/// How long a request for live text waits while no model of the run is at work.
const LULL: Duration = Duration::from_millis(250);

/// One about a single run is answered with `null` by every node but the run's own.
#[derive(Clone, Serialize, Deserialize)]
pub enum Inquiry {
    List { filter: Filter, limit: usize },
    Show { iid: Uuid, patience: Duration },
    Seed(Uuid),
    Cancel { iid: Uuid, by: String },
    Retry { iid: Uuid, by: String },
    RetryAll { filter: Filter, by: String, pause: Duration },
    Approvals { pipeline_id: Option<String>, after: String, limit: usize },
    Decide { iid: Uuid, id: String, decision: Decision },
    Live { iid: Uuid, cursor: u64 },
}

impl Inquiry {
    pub async fn ask_all(self, engine: &Arc<Engine>) -> Result<Vec<Value>, Fault> {
        engine.cluster.ask_all(engine, Question::Runs(self)).await
    }

    /// The answer of the node that has the run. A run of this node needs no other to be reachable.
    pub async fn ask_holder(self, engine: &Arc<Engine>) -> Result<Option<Value>, Refusal> {
        let mut answer = self.clone().answer(engine).await?;
        if answer.is_null() && !engine.cluster.peers().is_empty() {
            let answers = self.ask_all(engine).await?;
            answer = answers.into_iter().find(|answer| !answer.is_null()).unwrap_or_default();
        }
        match answer["conflict"].as_str() {
            Some(conflict) => Err(Refusal::Conflict(conflict.into())),
            None => Ok(Some(answer).filter(|answer| !answer.is_null())),
        }
    }

    pub async fn answer(mut self, engine: &Arc<Engine>) -> Result<Value, Fault> {
        let began = Instant::now();
        engine.runs.await_recovery().await;
        if let Self::Show { patience, .. } = &mut self {
            *patience = MAX_WAIT.min(*patience).saturating_sub(began.elapsed());
        }
        match self.carry_out(engine).await {
            Ok(answer) => Ok(answer),
            Err(Refusal::Failed(fault)) => Err(fault),
            Err(refusal) => Ok(json!({"conflict": refusal.to_string()})),
        }
    }

    async fn carry_out(self, engine: &Arc<Engine>) -> Result<Value, Refusal> {
        let runs = &engine.runs;
        Ok(match self {
            Self::List { filter, limit } => {
                let page = runs.list(engine, filter, limit).await?;
                let mut page = page.iter().map(|run| run.to_json(&engine.cluster.node)).collect();
                Mask::new(engine).apply(&mut page);
                page
            }
            Self::Show { iid, patience } => {
                tell(engine, runs.look_up(engine, iid, patience).await?).await?
            }
            Self::Live { iid, cursor } => {
                let live = engine.live_texts.after(iid, cursor).await;
                let patience = if live.is_some() { Duration::ZERO } else { LULL };
                let mut story = tell(engine, runs.look_up(engine, iid, patience).await?).await?;
                if story.is_object() {
                    story["live"] = json!(live);
                    Mask::new(engine).apply(&mut story["live"]);
                }
                story
            }
            Self::Seed(iid) => match runs.look_up(engine, iid, Duration::ZERO).await? {
                Some(run) => {
                    let bytes = postcard::to_stdvec(&Seed::of(&run.records)?);
                    BASE64_STANDARD.encode(bytes.unwrap_or_default()).into()
                }
                None => Value::Null,
            },
            Self::Cancel { iid, by } => tell(engine, runs.cancel(engine, iid, by).await?).await?,
            Self::Retry { iid, by } => match runs.retry(engine, iid, by).await? {
                Some(log) => story(engine, &log, Duration::ZERO).await?,
                None => Value::Null,
            },
            Self::RetryAll { filter, by, pause } => {
                runs.retry_all(engine, filter, by.into(), pause).await?.into()
            }
            Self::Approvals { pipeline_id, after, limit } => {
                let mut page = engine.approvals.list(pipeline_id.as_deref(), &after, limit).into();
                Mask::new(engine).apply(&mut page);
                page
            }
            Self::Decide { iid, id, decision } => decide(engine, iid, id, decision).await?,
        })
    }
}

/// The seed of a run on any node.
pub async fn seed_of(engine: &Arc<Engine>, iid: Uuid) -> Result<Option<Arc<Seed>>, Refusal> {
    let answer = Inquiry::Seed(iid).ask_holder(engine).await?;
    let read =
        |text: Value| postcard::from_bytes(&BASE64_STANDARD.decode(text.as_str()?).ok()?).ok();
    Ok(answer.and_then(read))
}

/// A run of this node as REST shows it, when it has ended or after `patience`.
pub async fn story(
    engine: &Arc<Engine>,
    log: &Arc<Log>,
    patience: Duration,
) -> Result<Value, Fault> {
    tell(engine, Some(engine.runs.observe(log, patience).await?)).await
}

async fn tell(engine: &Arc<Engine>, run: Option<Recorded>) -> Result<Value, Fault> {
    let Some(run) = run else { return Ok(Value::Null) };
    let engine = engine.clone();
    // A replay takes as long as the run's own steps did.
    let story = tokio::task::spawn_blocking(move || {
        let max_context_bytes = engine.settings().limits.max_context_bytes;
        let mut story = history::explain(run, &engine.cluster.node, max_context_bytes);
        Mask::new(&engine).apply(&mut story);
        story
    });
    story.await.map_err(|_| Code::InternalError.because("the run could not be replayed"))
}

async fn decide(
    engine: &Arc<Engine>,
    iid: Uuid,
    id: String,
    decision: Decision,
) -> Result<Value, Refusal> {
    if engine.approvals.claim(&id, &decision) {
        let mut answer = json!(decision);
        let signal = Record::Signalled { name: id.clone(), value: answer.clone() };
        engine.runs.interrupt(engine, iid, signal).await?;
        answer["id"] = id.into();
        return Ok(answer);
    }
    let run = engine.runs.look_up(engine, iid, Duration::ZERO).await?;
    let mut refusal = None;
    for logged in run.iter().flat_map(|run| &run.records) {
        match &logged.record {
            Record::Asked(request) if request.id == id => {
                refusal = Some("The request no longer waits for a decision".to_owned());
            }
            Record::Signalled { name, value } if *name == id => {
                refusal = Some(format!("The request was decided by {}", value["decided_by"]));
            }
            _ => {}
        }
    }
    refusal.map_or(Ok(Value::Null), |refusal| Err(Refusal::Conflict(refusal)))
}
