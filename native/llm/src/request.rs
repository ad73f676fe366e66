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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
pub struct Dialect {
    /// Send the output limit as `max_tokens` instead of `max_completion_tokens`, which some servers
    /// silently ignore. For providers of type `openai`.
    pub use_max_tokens: bool,
    /// Top-level request fields that are never sent, such as `stream_options`, `temperature` or
    /// `cache_control`.
    pub omit_fields: Vec<String>,
    /// JSON Schema keywords that are left out of the tools shown to the model, such as `minLength`.
    /// Arguments are still checked against the whole schema.
    pub omit_schema_keywords: Vec<String>,
    /// Do not send the model's earlier reasoning text back to it. For providers of type `openai`.
    pub omit_reasoning: bool,
    /// Send every tool call id as nine letters or digits, unique in its conversation.
    pub short_call_ids: bool,
    /// Never send a user message directly after another, or after a tool result. For providers of
    /// type `openai`.
    pub alternate_roles: bool,
}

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
    /// the tools or `stream`. An object is merged into a field of ours, and `null` removes one.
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
