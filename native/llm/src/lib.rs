//! The model client: one neutral message model, and an adapter for each of EMQX's provider types.

mod client;
mod estimate;
mod failure;
mod message;
mod request;

pub use client::Client;
pub use estimate::estimate_tokens;
pub use failure::{Failure, FailureKind};
pub use message::{Echo, Image, Message, Reply, Stop, ToolCall, Usage};
pub use request::{Dialect, Options, Provider, ProviderKind, Request, ToolChoice, ToolSpec};
