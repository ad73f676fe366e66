//! The one path by which steps, models and `$cap` clients reach a tool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emqx_agent_llm::Image;
use serde_json::{Value, json};

use super::{Caller, Instance, Outcome, Output, Reach, approval, cap, direct};
use crate::data;
use crate::engine::Engine;
use crate::fault::{self, Code, Fault};
use crate::metrics::Calls;
use crate::run::{Log, Spot};

pub(super) const DEFAULT_TIMEOUT_MS: u64 = 30_000;
/// Leaves room to wrap a result and still read it back from the journal.
const MAX_RESULT_DEPTH: usize = 120;

pub struct Call<'a> {
    pub engine: &'a Arc<Engine>,
    pub caller: &'a Caller,
    /// The same for every repetition of this call. Safe in a header and in a topic level.
    pub idempotency_key: String,
    pub timeout_ms: Option<u64>,
    /// The session whose model asked for the call.
    pub sid: Option<&'a str>,
    /// The call's place in a run. Such a call is journaled, and mirrored on `$cap`.
    pub place: Option<(&'a Arc<Log>, Spot)>,
}

pub async fn invoke(instance: &Instance, call: Call<'_>, args: Value) -> Outcome {
    if let Some(outcome) = rehearse(instance, call.caller, &args) {
        return check_arguments(instance, &args).and(outcome);
    }
    let Some(place) = &call.place else {
        // A client's own call on `$cap` needs no mirror; a model's has nothing else there.
        if call.sid.is_some() {
            cap::mirror_request(instance, &call, &args).await;
        }
        let outcome = Box::pin(direct::call(instance, &call, args)).await;
        if call.sid.is_some() {
            cap::mirror_response(instance, &call, &outcome).await;
        }
        return outcome;
    };
    let mut cleared = check_arguments(instance, &args);
    if cleared.is_ok() {
        cleared = approval::obtain(instance, &call, place, &args).await;
    }
    // Only now, since a run that waits for approval comes here again. A direct call's own exchange
    // needs no mirror.
    let is_mirrored = call.caller.direct_tool().is_none();
    if is_mirrored {
        cap::mirror_request(instance, &call, &args).await;
    }
    let outcome = match cleared {
        Ok(()) => fault::contain(execute(instance, &call, args)).await,
        Err(fault) => Err(fault),
    };
    account(instance, &call, &outcome);
    if is_mirrored {
        cap::mirror_response(instance, &call, &outcome).await;
    }
    outcome
}

/// Counts a call, and logs it if it failed.
pub(super) fn account(instance: &Instance, call: &Call, outcome: &Outcome) {
    meters(instance, call).count(outcome.as_ref().err().map(|fault| fault.code));
    let Err(fault) = outcome else { return };
    call.engine.reporter.failure("tool_call_failed", fault, || {
        let Caller { iid, trace_id, .. } = call.caller;
        let fields = [("tool", &instance.reference), ("iid", iid), ("trace_id", trace_id)];
        fields.map(|(name, text)| (name, fault::excerpt(text, 256))).into()
    });
}

/// Only a device's tool has none of its own.
fn meters<'a>(instance: &'a Instance, call: &Call) -> &'a Calls {
    instance.meters.or_share(|| Some(call.engine.metrics.device_tools.clone()))
}

pub(super) fn check_arguments(instance: &Instance, args: &Value) -> Result<(), Fault> {
    instance.tool.arguments().check(args).map_err(|problem| {
        Code::InvalidArguments
            .because(format!("invalid arguments for {}: {problem}", instance.reference))
    })
}

/// What stands in for the call, if this is a dry run and the call is not to be made.
fn rehearse(instance: &Instance, caller: &Caller, args: &Value) -> Option<Outcome> {
    caller.pins()?.response(&instance.reference).or_else(|| {
        let needs_approval = instance.approval_within_ms(args).is_some();
        let result = json!({"dry_run": true, "executed": false, "needs_approval": needs_approval});
        (instance.tool.reach() != Reach::Reads).then(|| Ok(Arc::new(result.into())))
    })
}

pub(super) async fn execute(instance: &Instance, call: &Call<'_>, args: Value) -> Outcome {
    let Instance { reference, common, tool, .. } = instance;
    if tool.reach() != Reach::Reads
        && let Some((log, spot)) = &call.place
    {
        if log.was_cut_off(spot) && common.idempotent != Some(true) {
            return Err(Code::OutcomeUnknown.because(format!(
                "the broker stopped during a call of {reference}, which may have taken effect; \
                 set \"idempotent\": true on the tool if repeating a call is safe"
            )));
        }
        call.engine.runs.begin_effect(log, spot).await?;
    }

    let limits = [tool.timeout_ms(common.timeout_ms.map(u64::from), &args), call.timeout_ms];
    let timeout_ms = limits.into_iter().flatten().min().unwrap_or(DEFAULT_TIMEOUT_MS);
    let began = Instant::now();
    let output =
        tokio::time::timeout(Duration::from_millis(timeout_ms), tool.call(call, args)).await;
    meters(instance, call).duration.observe(began.elapsed());
    let output = output.map_err(|_| {
        Code::Timeout.because(format!("timeout: {reference} did not answer within {timeout_ms} ms"))
    })??;
    check_size(&output, call.engine.settings().limits.max_result_bytes)?;
    Ok(Arc::new(output))
}

fn check_size(output: &Output, max_bytes: u64) -> Result<(), Fault> {
    let extent = data::measure(&output.result);
    let image_bytes: usize = output.attachments.iter().map(Image::bytes).sum();
    if extent.bytes + image_bytes as u64 > max_bytes {
        return Err(too_large(max_bytes));
    }
    if extent.depth > MAX_RESULT_DEPTH {
        return Err(Code::NestingTooDeep
            .because(format!("the result is nested over {MAX_RESULT_DEPTH} levels deep")));
    }
    Ok(())
}

pub(super) fn too_large(max_bytes: u64) -> Fault {
    Code::ResultTooLarge
        .because(format!("the result is over limits.max_result_bytes ({max_bytes})"))
}
