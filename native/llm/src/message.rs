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
    pub source: ImageSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    Inline {
        mime_type: String,
        /// Needs no escaping in JSON. It is a `String` so that sharing it takes no copy.
        base64: Arc<String>,
    },
    /// The provider downloads it.
    Url(String),
}

impl Image {
    pub fn inline(id: &str, mime_type: &str, base64: String) -> Self {
        let source = ImageSource::Inline { mime_type: mime_type.into(), base64: base64.into() };
        Self { id: id.into(), source }
    }

    pub fn at_url(id: &str, url: &str) -> Self {
        Self { id: id.into(), source: ImageSource::Url(url.into()) }
    }

    /// The length of its data or its URL.
    pub fn bytes(&self) -> usize {
        match &self.source {
            ImageSource::Inline { base64, .. } => base64.len(),
            ImageSource::Url(url) => url.len(),
        }
    }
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
