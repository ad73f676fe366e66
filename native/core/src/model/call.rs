//! One call of a model: each target in turn, and the attempts at each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use emqx_agent_llm::{
    Failure, FailureKind, Message, Provider, Reply, Request, Usage, estimate_tokens,
};

use super::{Target, budget, provider, retry};
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{Code, Fault, excerpt};
use crate::session::{Ids, Setup};

/// For a call whose asker sets no deadline. Keep-alives could otherwise hold it for ever.
const LONGEST_CALL_MS: u64 = 600_000;
/// An `Instant` cannot hold every deadline.
const LONGEST_SHARE: Duration = Duration::from_secs(86_400);

/// Gets each piece of the answer, and `None` when the pieces so far are void.
type OnStream<'a> = &'a mut (dyn FnMut(Option<&str>) + Send + Sync);

/// The reply always has a usage, which is an estimate if the provider gave none.
pub async fn complete(
    engine: &Arc<Engine>,
    setup: &Setup,
    ids: &Ids,
    messages: &[Message],
    deadline: Option<Millis>,
    on_stream: OnStream<'_>,
) -> Result<Reply, Fault> {
    let deadline = deadline.unwrap_or_else(|| clock::after(clock::now(), LONGEST_CALL_MS));
    let mut call = Call { engine, setup, ids, messages, deadline, on_stream };
    let mut faults = Vec::new();
    let mut skipped = Vec::new();
    for (index, target) in setup.targets.iter().enumerate() {
        match call.with_retries(target, index + 1 < setup.targets.len()).await {
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) => skipped.push(target),
            Err(fault) if !is_providers(&fault) => return Err(fault),
            Err(fault) => faults.push(fault),
        }
    }
    // With everything else failing too, one that was failing before is worth a try.
    if let Some(target) = skipped.first() {
        match call.with_retries(target, false).await {
            Ok(reply) => {
                return reply
                    .ok_or_else(|| Code::ProviderUnavailable.because("every provider is failing"));
            }
            Err(fault) => faults.push(fault),
        }
    }
    let overflow = faults.iter().find(|fault| fault.code == Code::ContextOverflow);
    let code = overflow.or(faults.last()).map_or(Code::ProviderNotFound, |fault| fault.code);
    Err(code
        .because(faults.into_iter().map(|fault| fault.reason).collect::<Vec<_>>().join("; then ")))
}

/// Whether another provider could do better.
fn is_providers(fault: &Fault) -> bool {
    !matches!(
        fault.code,
        Code::BudgetExceeded | Code::StorageFailed | Code::NodeUnreachable | Code::Timeout
    )
}

struct Call<'a> {
    engine: &'a Arc<Engine>,
    setup: &'a Setup,
    ids: &'a Ids,
    messages: &'a [Message],
    deadline: Millis,
    on_stream: OnStream<'a>,
}

impl Call<'_> {
    /// `None` if the target is skipped for having kept failing, which needs a fallback.
    async fn with_retries(
        &mut self,
        target: &Target,
        has_fallback: bool,
    ) -> Result<Option<Reply>, Fault> {
        let breakers = &self.engine.models.breakers;
        // A provider that says nothing must leave its fallbacks some of the time.
        let share =
            clock::until(self.deadline).min(LONGEST_SHARE) / if has_fallback { 2 } else { 1 };
        let (give_up_at, mut retries) = (Instant::now() + share, 0);
        let silence = Duration::from_millis(self.setup.limits.recv_timeout_ms);
        let silence = if has_fallback { silence.min(share) } else { silence };
        loop {
            let provider = provider(self.engine, &target.provider_name).await?;
            if has_fallback && breakers.is_open(target, &provider, clock::now()) {
                return Ok(None);
            }
            let failure = match self.attempt(target, &provider, silence).await? {
                Ok(reply) => {
                    breakers.succeeded(target);
                    return Ok(Some(reply));
                }
                Err(failure) => failure,
            };
            match retry::pause(&failure, retries, has_fallback, rand::random()) {
                Some(pause) if Instant::now() + pause < give_up_at => {
                    tokio::time::sleep(pause).await
                }
                _ => {
                    if failure.kind != FailureKind::ContextOverflow {
                        breakers.failed(target, &provider, clock::now());
                    }
                    return Err(retry::fault(target, &failure));
                }
            }
            retries += 1;
        }
    }

    fn report(&self, target: &Target, fault: &Fault) {
        self.engine.reporter.failure("model_call_failed", fault, || {
            let fields = [
                ("pipeline_id", &*self.setup.payer.id),
                ("iid", self.ids.iid.as_deref().unwrap_or_default()),
                ("trace_id", self.ids.trace_id.as_deref().unwrap_or_default()),
                ("provider_name", &target.provider_name),
                ("model", &target.model),
            ];
            fields.map(|(name, text)| (name, excerpt(text, 256))).into()
        });
    }

    async fn attempt(
        &mut self,
        target: &Target,
        provider: &Provider,
        idle_timeout: Duration,
    ) -> Result<Result<Reply, Failure>, Fault> {
        let (Setup { options, payer, .. }, models) = (self.setup, &self.engine.models);
        let request = Request {
            model: &target.model,
            instructions: &self.setup.instructions,
            messages: self.messages,
            tools: &self.setup.toolbox.specs,
            options,
            idle_timeout,
        };
        let input = estimate_tokens(&request);
        let most = input + u64::from(options.max_tokens.unwrap_or(0));
        let settings = self
            .engine
            .settings()
            .provider_settings
            .iter()
            .find(|it| it.name == provider.name)
            .cloned();
        let settings = settings.unwrap_or_default();

        // Later than the asker's own time-out, which says more.
        let patience = clock::until(self.deadline) + Duration::from_millis(500);
        let call = async {
            let mut pass = models.gates.enter(&settings, &payer.id, most).await;
            let reservation =
                budget::reserve(self.engine, payer.allowance.as_ref(), most, input, self.deadline)
                    .await?;
            pass.iter_mut().for_each(|pass| pass.tokens = Some(most));
            let attempt = self.engine.metrics.models.begin(
                &self.engine.definitions.snapshot(),
                &payer.id,
                target,
            );
            let mut streamed_bytes = 0;
            let mut on_text = |text: &str| {
                streamed_bytes += text.len() as u64;
                (self.on_stream)(Some(text));
            };
            let mut outcome =
                models.client.complete(provider, &settings.dialect, &request, &mut on_text).await;
            let usage = match &mut outcome {
                Ok(reply) => *reply.usage.insert(reply.usage.unwrap_or(Usage {
                    input,
                    cached: 0,
                    output: reply.estimated_tokens(),
                })),
                // A cut stream is billed for what it got to.
                Err(_) if streamed_bytes > 0 => {
                    (self.on_stream)(None);
                    Usage { input, cached: 0, output: streamed_bytes.div_ceil(3) }
                }
                Err(_) => Usage::default(),
            };
            let fault = outcome.as_ref().err().map(|failure| retry::fault(target, failure));
            attempt.end(fault.as_ref().map(|fault| fault.code), usage);
            fault.iter().for_each(|fault| self.report(target, fault));
            let spent = usage.input.saturating_add(usage.output);
            pass.into_iter().for_each(|mut pass| pass.tokens = Some(spent));
            if spent > 0 {
                models.ledger.count(self.engine, &payer.id, target, usage);
            }
            reservation.settle(spent).await?;
            Ok(outcome)
        };
        tokio::time::timeout(patience, call).await.unwrap_or_else(|_| {
            Err(Code::Timeout.because(format!(
                "llm_reply_timeout: provider {} did not finish in time",
                provider.name
            )))
        })
    }
}
