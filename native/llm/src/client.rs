//! Asks a provider for one reply, correcting the request where the server's error says how.

use crate::adapter::Adapter;
use crate::anthropic::Messages;
use crate::corrections::{self, Fix, Memory, Quirks};
use crate::openai::Chat;
use crate::openai_response::Responses;
use crate::{Dialect, Failure, Provider, ProviderKind, Reply, Request, http, transcript};

pub struct Client {
    pub(crate) http: reqwest::Client,
    memory: Memory,
}

impl Client {
    /// `http` must not follow redirects.
    pub fn new(http: reqwest::Client) -> Self {
        Self { http, memory: Memory::default() }
    }

    /// Makes one attempt. `on_text` gets each piece of the answer's text as it arrives.
    ///
    /// A request that the server refuses for a reason we can correct is sent again, once for each
    /// such reason, and never after `on_text` has been called.
    pub async fn complete(
        &self,
        provider: &Provider,
        dialect: &Dialect,
        request: &Request<'_>,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        let outcome = match provider.kind {
            ProviderKind::Openai => self.attempt::<Chat>(provider, dialect, request, on_text).await,
            ProviderKind::OpenaiResponse => {
                self.attempt::<Responses>(provider, dialect, request, on_text).await
            }
            ProviderKind::Anthropic => {
                self.attempt::<Messages>(provider, dialect, request, on_text).await
            }
        };
        outcome.map_err(|failure| failure.redacted(provider))
    }

    async fn attempt<A: Adapter>(
        &self,
        provider: &Provider,
        dialect: &Dialect,
        request: &Request<'_>,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        let write = |fixes: &[Fix]| {
            let quirks = Quirks { dialect, fixes };
            A::write(request, &transcript::turns::<A>(provider, request, quirks), quirks)
        };
        let mut fixes = self.memory.recall(provider, request.model);
        let mut tried = Vec::new();
        loop {
            let mut has_spoken = false;
            let mut on_text = |piece: &str| {
                has_spoken = true;
                on_text(piece);
            };
            let failure = match http::exchange::<A>(
                &self.http,
                provider,
                request,
                write(&fixes),
                &mut on_text,
            )
            .await
            {
                Err(failure) if !has_spoken => failure,
                outcome => {
                    if !tried.is_empty() {
                        self.memory.remember(provider, request.model, fixes);
                    }
                    return outcome;
                }
            };
            let tried_before = tried.len();
            for fix in corrections::suggested_by(&failure) {
                let corrected = fix.applied_to(&fixes);
                // An error may name something that this request does not contain.
                if !tried.contains(&fix) && write(&corrected) != write(&fixes) {
                    tried.push(fix);
                    fixes = corrected;
                }
            }
            if tried.len() == tried_before {
                return Err(failure);
            }
        }
    }
}
