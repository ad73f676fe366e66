//! Calls from outside a run. To the history each is a run of one step, and one that needs approval
//! is made as such a run, so that it waits on disk like any other.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use super::invoke::{self, DEFAULT_TIMEOUT_MS};
use super::{Call, Instance, Outcome, cap};
use crate::catalog::Entry;
use crate::definition::{self, Invalid};
use crate::fault::{self, Code, Fault};
use crate::host::Message;
use crate::pipeline::Pipeline;
use crate::run::history::{Status, Subject, Summary};
use crate::run::{Address, Failure, Log, Logged, Order, Purpose, Record, Seed};
use crate::session::Usage;
use crate::{clock, data};

const STEP: &str = "call";

/// The pipeline that calls `tool` with its event as the arguments.
pub fn pipeline(tool: &str, timeout_ms: Option<u64>) -> Result<Arc<Entry<Pipeline>>, Invalid> {
    let step = json!({"id": STEP, "type": "call_tool", "tool": tool, "args": "$.event", "timeout_ms": timeout_ms});
    let pipeline = json!({"pipeline_id": "$cap", "trigger": {"topic": "$evt"}, "steps": [step]});
    Entry::implied(definition::object(pipeline)?)
}

pub(super) async fn call(instance: &Instance, call: &Call<'_>, args: Value) -> Outcome {
    if instance.approval_within_ms(&args).is_none() {
        return call_now(instance, call, args).await;
    }
    let log = defer(instance, call, &args, None).await?;
    log.ended().await;
    log.last_outcome()
}

/// For a call that needs no approval.
pub(super) async fn call_now(instance: &Instance, call: &Call<'_>, args: Value) -> Outcome {
    let history = &call.engine.history;
    let begun = history.is_enabled().then(|| (iid(call), clock::now(), seed(call, &args)));
    let outcome = fault::contain(async {
        invoke::check_arguments(instance, &args)?;
        invoke::execute(instance, call, args).await
    })
    .await;
    invoke::account(instance, call, &outcome);
    let Some((iid, began_at, seed)) = begun else { return outcome };

    let (address, now) = (Address { branches: Vec::new(), step: STEP.into() }, clock::now());
    let step = Some(address.step.clone());
    let failure = outcome.clone().err().map(|fault| Failure { step, fault });
    let records = [
        Logged { at: began_at, record: Record::Received(seed) },
        Logged { at: began_at, record: Record::Started },
        Logged {
            at: now,
            record: Record::Performed { address, outcome: outcome.clone(), usage: None },
        },
    ];
    let summary = Summary {
        iid,
        subject: Subject::Tool(instance.reference.clone()),
        status: Status::after(failure.as_ref()),
        is_dry_run: false,
        trace_id: Some(call.caller.trace_id.clone()),
        origin: Some(call.caller.origin.clone()),
        ended_at: Some(now),
        usage: Usage::default(),
        failure,
    };
    history.add_call(call.engine, summary, &records);
    outcome
}

/// Starts the run that makes the call once it is approved.
pub(super) async fn defer(
    instance: &Instance,
    call: &Call<'_>,
    args: &Value,
    answer_to: Option<cap::Sender>,
) -> Result<Arc<Log>, Fault> {
    let (Call { engine, caller, .. }, tool) = (call, instance.reference.clone());
    let timeout_ms = call.timeout_ms.or(instance.common.timeout_ms.map(u64::from));
    let pipeline = pipeline(&tool, timeout_ms.or(Some(DEFAULT_TIMEOUT_MS)))
        .map_err(|invalid| Code::InvalidRequest.because(invalid.problem))?;
    let purpose = Purpose::Call { tool, trace_id: caller.trace_id.clone(), answer_to };
    let order = Order { by: caller.origin.clone(), purpose };
    engine.runs.start(engine, iid(call), pipeline, seed(call, args), order).await
}

/// A caller whose idempotency key is a new iid can look the call up under it.
fn iid(call: &Call) -> Uuid {
    let given = Uuid::try_parse(&call.idempotency_key).ok();
    given.filter(|iid| iid.get_version_num() == 7).unwrap_or_else(Uuid::now_v7)
}

fn seed(call: &Call, args: &Value) -> Arc<Seed> {
    Seed::new(Message {
        payload: data::to_bytes(args),
        timestamp: clock::now(),
        provenance: call.caller.provenance,
        ..Message::default()
    })
}
