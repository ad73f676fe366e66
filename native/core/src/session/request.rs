//! What is asked of a session.

use std::num::NonZeroU32;
use std::sync::Arc;

use emqx_agent_llm::{Message, Options, Reply, ToolChoice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::amendment::Amendment;
use super::{Ids, Toolbox};
use crate::clock::Millis;
use crate::data::{self, images};
use crate::definition::Invalid;
use crate::engine::Admission;
use crate::model::{Payer, Target};
use crate::tool::Outcome;

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// A run's request has one, and repeats it after a crash or for a retry.
    pub id: Option<String>,
    /// What is `None` stays as the session's last request had it.
    pub iid: Option<Arc<str>>,
    pub trace_id: Option<Arc<str>>,
    pub persistent: Option<bool>,
    pub input: Message,
    /// Shown to the model just before the input, for this request only.
    pub context: Option<Message>,
    pub setup: SetupChange,
    /// When the asker gives up.
    pub deadline: Option<Millis>,
    /// Replies that the model gave to this request before. They stand in for its first calls.
    pub replay: Vec<Arc<Reply>>,
    /// Whether the asker wants the answer in chunks as well.
    pub streams: bool,
    /// Counts a client's request against the node's bounds until its turn begins.
    #[serde(skip)]
    pub room: Option<Arc<Admission>>,
}

impl Request {
    /// A request that changes nothing but `setup`.
    pub fn following(input: Message, setup: SetupChange) -> Self {
        let (id, iid, trace_id, persistent, deadline) = Default::default();
        Self {
            id,
            iid,
            trace_id,
            persistent,
            input,
            context: None,
            setup,
            deadline,
            replay: Vec::new(),
            streams: true,
            room: None,
        }
    }

    pub fn ids(&self) -> Ids {
        Ids { iid: self.iid.clone(), trace_id: self.trace_id.clone() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum SetupChange {
    Whole(Arc<Setup>),
    Amend(Box<Amendment>),
}

/// Everything about a model call but the conversation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    /// The provider and model, then the fallbacks.
    pub targets: Vec<Target>,
    pub instructions: Arc<str>,
    pub toolbox: Arc<Toolbox>,
    pub options: Options,
    pub limits: Limits,
    pub payer: Payer,
    /// What a persistent step's key expression gave, for people to find the session by.
    pub key: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub max_total_tokens: u32,
    pub max_iterations: u32,
    /// The longest silence of a provider.
    pub recv_timeout_ms: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let (max_total_tokens, max_iterations) =
            (default_max_total_tokens().get(), default_max_iterations().get());
        Self { max_total_tokens, max_iterations, recv_timeout_ms: 180_000 }
    }
}

pub fn default_max_tokens() -> NonZeroU32 {
    const { NonZeroU32::new(2048).expect("not zero") }
}

pub fn default_max_total_tokens() -> NonZeroU32 {
    const { NonZeroU32::new(50_000).expect("not zero") }
}

pub fn default_max_iterations() -> NonZeroU32 {
    const { NonZeroU32::new(20).expect("not zero") }
}

/// `auto`, `none`, `required`, or one tool by its name. A forced call holds for the first model
/// call of a request only.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["string", "object"]))]
pub struct ToolChoiceSource(Value);

impl ToolChoiceSource {
    /// `function_named` gives the function that a name means, if there is one.
    pub fn read(
        &self,
        function_named: impl Fn(&str) -> Option<String>,
    ) -> Result<ToolChoice, Invalid> {
        let forms = [&self.0, &self.0["function"]["name"], &self.0["name"], &self.0["type"]];
        match forms.into_iter().find_map(Value::as_str) {
            Some("auto") => Ok(ToolChoice::Auto),
            Some("none") => Ok(ToolChoice::None),
            Some("required" | "any") => Ok(ToolChoice::Required),
            name => name.and_then(function_named).map(ToolChoice::Named).ok_or_else(|| {
                Invalid::field(
                    "tool_choice",
                    "must be auto, none, required, or name one of the tools",
                )
            }),
        }
    }
}

pub fn user_message(mut input: Value) -> Message {
    let images = images::discover(&mut input);
    Message::User { text: data::text(&input).into(), images }
}

/// A model is shown a result by itself, and a failure with its status, reason and code.
pub fn tool_message(call_id: String, outcome: &Outcome) -> Message {
    match outcome {
        Ok(output) => {
            let text = data::to_string(&output.result).into();
            Message::ToolResult {
                call_id,
                text,
                is_error: false,
                images: output.attachments.clone(),
            }
        }
        Err(fault) => Message::ToolResult {
            call_id,
            text: fault.to_json().to_string().into(),
            is_error: true,
            images: Vec::new(),
        },
    }
}
