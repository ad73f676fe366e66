//! The model client: one neutral message model, and an adapter for each of EMQX's provider types.
//!
//! On the way out, `transcript` puts the conversation in order and an adapter writes it into a
//! `body`. On the way back, `reader` cuts the response into events and the adapter adds each to a
//! `draft` of the reply. An error is read by `classify`, and may call for one of the `corrections`.

mod adapter;
mod anthropic;
mod body;
mod classify;
mod client;
mod corrections;
mod draft;
mod estimate;
mod failure;
mod http;
mod limits;
mod loose;
mod message;
mod openai;
mod openai_response;
mod reader;
mod redact;
mod request;
mod retry_after;
mod schema;
mod speech;
mod think;
mod transcript;
mod usage;

pub use client::Client;
pub use estimate::estimate_tokens;
pub use failure::{Failure, FailureKind};
pub use message::{Echo, Image, ImageSource, Message, Reply, Stop, ToolCall, Usage};
pub use request::{Dialect, Options, Provider, ProviderKind, Request, ToolChoice, ToolSpec};
