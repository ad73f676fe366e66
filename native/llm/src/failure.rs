//! Why a call gave no reply, and whether another try can succeed.

use std::time::Duration;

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
}
