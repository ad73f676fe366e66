//! Why a call, a request or a run failed.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::HostError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub code: Code,
    /// For a person or a model: the cause, and where possible what to change.
    pub reason: String,
}

/// The stable names that programs match on. Logs store a code by position: add new ones last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InternalError,
    StorageFailed,
    NodeUnreachable,
    Overloaded,
    Timeout,
    Forbidden,
    InvalidRequest,
    PayloadTooLarge,
    NestingTooDeep,
    ToolNotFound,
    InvalidArguments,
    ToolUnavailable,
    ToolFailed,
    ResultTooLarge,
    PublishRefused,
    OutcomeUnknown,
    InvalidFrame,
    QueueFull,
    Stopped,
    ProviderNotFound,
    ProviderUnavailable,
    ProviderRateLimited,
    ProviderUnauthorized,
    ProviderQuotaSpent,
    ProviderRejected,
    ContextOverflow,
    MaxIterations,
    OutputLimit,
    ModelRefused,
    InvalidToolCall,
    MissingSetResult,
    BudgetExceeded,
    InvalidKey,
    InvalidResultPath,
    ContextTooLarge,
    ChainTooDeep,
    InvalidExpression,
    NotFound,
    Conflict,
    Cancelled,
    ApprovalRefused,
    ApprovalExpired,
}

impl Code {
    pub fn because(self, reason: impl Into<String>) -> Fault {
        Fault { code: self, reason: reason.into() }
    }

    pub fn name(self) -> String {
        crate::data::text(&json!(self)).into_owned()
    }
}

impl Fault {
    /// The form in which callers, contexts and models see a failure.
    pub fn to_json(&self) -> Value {
        json!({"status": "error", "reason": self.reason, "code": self.code})
    }
}

impl From<HostError> for Fault {
    fn from(error: HostError) -> Self {
        Code::StorageFailed.because(error.0)
    }
}

/// Turns a panic of `work` into its failure.
///
/// Not an `async fn`, whose future would have room for `work` twice.
pub fn contain<T>(
    work: impl Future<Output = Result<T, Fault>>,
) -> impl Future<Output = Result<T, Fault>> {
    const BUG: &str = "the agent hit a bug; the broker's standard error has the place";
    let caught = AssertUnwindSafe(work).catch_unwind();
    caught.map(|outcome| outcome.unwrap_or_else(|_| Err(Code::InternalError.because(BUG))))
}

/// The start of `text`, for quoting in a message.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(max_bytes)) {
        (all, "") => all.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_fault() {
        let outcome: Result<(), _> = contain(async { panic!("boom") }).await;
        assert_eq!(outcome.unwrap_err().code, Code::InternalError);
    }
}
