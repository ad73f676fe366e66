//! The model client: one neutral message model, and an adapter for each of EMQX's provider types.

mod client;
mod failure;
mod message;
mod request;

pub use client::Client;
pub use failure::{Failure, FailureKind};
pub use message::{Image, Message, Reply, Stop, ToolCall, Usage};
pub use request::{Dialect, Options, Provider, ProviderKind, Request, ToolChoice, ToolSpec};
