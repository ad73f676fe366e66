//! Bounds on what a provider can make us read and keep.

use crate::{Failure, FailureKind};

pub struct Limit {
    pub most: usize,
    of: &'static str,
}

/// Also bounds a line, and a reply that is not streamed.
pub const EVENT_BYTES: Limit = Limit { most: 8 << 20, of: "bytes in one event" };
/// A streamed token takes some 300 bytes, so this is room for 200,000 of them.
pub const RESPONSE_BYTES: Limit = Limit { most: 64 << 20, of: "bytes in one response" };
pub const REPLY_BYTES: Limit =
    Limit { most: 4 << 20, of: "bytes of text, arguments and reasoning" };
pub const CALLS: Limit = Limit { most: 256, of: "tool calls in one reply" };
pub const PARTS: Limit = Limit { most: 1024, of: "parts in one reply" };

/// How much of an error's body is read.
pub const ERROR_BYTES: usize = 64 << 10;

impl Limit {
    pub fn check(&self, amount: usize) -> Result<(), Failure> {
        if amount > self.most { Err(self.exceeded()) } else { Ok(()) }
    }

    /// Not worth another try: a model that ran away once would be paid to do it again.
    pub fn exceeded(&self) -> Failure {
        Failure::new(
            FailureKind::Rejected,
            format!("the provider sent more than {} {}", self.most, self.of),
        )
    }
}
