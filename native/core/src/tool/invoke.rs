//! The one path by which steps, models and `$cap` clients reach a tool.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Instance, Outcome, Output, Reach, cap};
use crate::data;
use crate::engine::Engine;
use crate::fault::{self, Code, Fault};
use crate::host::Provenance;
use crate::run::{Log, Spot};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
/// Leaves room to wrap a result and still read it back from the journal.
const MAX_RESULT_DEPTH: usize = 120;

/// On whose behalf calls are made: a run, or one request of a client.
pub struct Caller {
    /// What messages that the tool publishes will carry.
    pub provenance: Provenance,
    pub iid: Arc<str>,
    pub trace_id: Arc<str>,
    pub lane: u32,
}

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
    if call.place.is_some() {
        cap::mirror_request(instance, &call, &args).await;
    }
    let outcome = fault::contain(execute(instance, &call, args)).await.map(Arc::new);
    if call.place.is_some() {
        cap::mirror_response(instance, &call, &outcome).await;
    }
    outcome
}

async fn execute(instance: &Instance, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
    let Instance { reference, common, tool, .. } = instance;
    tool.arguments().check(&args).map_err(|problem| {
        Code::InvalidArguments.because(format!("invalid arguments for {reference}: {problem}"))
    })?;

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

    let limits = [common.timeout_ms.map(u64::from), call.timeout_ms];
    let timeout_ms = limits.into_iter().flatten().min().unwrap_or(DEFAULT_TIMEOUT_MS);
    let output = tokio::time::timeout(Duration::from_millis(timeout_ms), tool.call(call, args))
        .await
        .map_err(|_| {
            Code::Timeout
                .because(format!("timeout: {reference} did not answer within {timeout_ms} ms"))
        })??;
    check_size(&output, call.engine.settings().limits.max_result_bytes)?;
    Ok(output)
}

fn check_size(output: &Output, max_bytes: u64) -> Result<(), Fault> {
    let extent = data::measure(&output.result);
    let image_bytes: usize = output.attachments.iter().map(|image| image.base64.len()).sum();
    if extent.bytes + image_bytes as u64 > max_bytes {
        return Err(Code::ResultTooLarge
            .because(format!("the result is over limits.max_result_bytes ({max_bytes})")));
    }
    if extent.depth > MAX_RESULT_DEPTH {
        return Err(Code::NestingTooDeep
            .because(format!("the result is nested over {MAX_RESULT_DEPTH} levels deep")));
    }
    Ok(())
}
