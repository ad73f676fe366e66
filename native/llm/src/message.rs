//! A conversation in a form that belongs to no vendor, so that any provider can continue it.
//!
//! These types are stored, as JSON, with persistent conversations and in the journal. They are
//! cheap to clone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User {
        text: Arc<str>,
        images: Vec<Image>,
    },
    Assistant(Arc<Reply>),
    /// Follows the assistant message that made the call, with no other kind of message between.
    ToolResult {
        call_id: String,
        text: Arc<str>,
        is_error: bool,
        images: Vec<Image>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The name by which the message's text refers to the image, such as `.photo`.
    pub id: String,
    pub mime_type: String,
    /// Only characters of the standard base64 alphabet, so it needs no escaping in JSON.
    pub base64: Arc<str>,
}

/// One complete answer of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The answer, without any reasoning.
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    /// `None` when the provider reported none.
    pub usage: Option<Usage>,
    /// Reasoning and signatures, which go back only to the provider and model that made them.
    pub echo: Option<Echo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub provider: String,
    pub model: String,
    /// JSON text in the adapter's own form.
    pub parts: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Never empty, and unique within its reply.
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always JSON. Absent, empty and `null` arguments are `{}`.
    pub arguments: String,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It ended its answer or its tool calls.
    #[default]
    Finished,
    /// The output limit cut it off. Its calls must not be run.
    OutputLimit,
    /// It declined, or a content filter ended it. Its calls must not be run.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes `cached`.
    pub input: u64,
    pub cached: u64,
    /// Includes reasoning.
    pub output: u64,
}
