//! Why a call gave no reply, and whether another try can succeed.

use std::time::Duration;

use crate::{Provider, redact};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The status and the provider's own words, bounded, and never the key.
    pub message: String,
    /// The wait that the provider asked for.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A network fault, a time-out, a 5xx, a cut stream or an empty reply. Worth another try.
    Unavailable,
    /// Too many requests or tokens for the moment. Worth another try.
    RateLimited,
    /// The key was rejected, or lacks a permission.
    Unauthorized,
    /// The account's credit or quota is spent.
    QuotaSpent,
    /// The conversation does not fit the model's context.
    ContextOverflow,
    /// The request itself was refused, and would be again.
    Rejected,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    /// As it may leave this crate.
    pub(crate) fn redacted(self, provider: &Provider) -> Self {
        Self { message: redact::publishable(&self.message, &provider.api_key), ..self }
    }
}
