//! What is asked of a provider.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

use crate::Message;

/// One of EMQX's AI providers. It has no `Debug`, so that its key reaches no log.
#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub kind: ProviderKind,
    pub base_url: String,
    pub api_key: String,
    pub anthropic_version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderKind {
    #[default]
    Openai,
    OpenaiResponse,
    Anthropic,
}

/// The operator's corrections for a server that is not quite compatible.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {}

pub struct Request<'a> {
    pub model: &'a str,
    /// The system prompt; left out when empty.
    pub instructions: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    pub options: &'a Options,
    /// The longest silence of the provider. The caller bounds the whole call by dropping it.
    pub idle_timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema, serialised once.
    pub parameters: Box<RawValue>,
}

/// What is `None` is not sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    pub max_tokens: Option<u32>,
    pub temperature: Option<Number>,
    pub tool_choice: Option<ToolChoice>,
    pub reasoning_effort: Option<String>,
    /// Further top-level fields of the request. They cannot replace the model, the conversation,
    /// the tools or `stream`.
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
}
