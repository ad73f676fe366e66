//! What a session tells the one who asked.

use std::ops::AddAssign;
use std::sync::Arc;

use emqx_agent_llm::Reply;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data::{as_json, value_as_text};
use crate::fault::Fault;

/// `spent` counts the request so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Chunk(String),
    /// The chunks of the present model call are void, since it is being repeated.
    Discard,
    /// A reply that did not end the request, with those of its calls that are fit to be made.
    Round {
        turn: u32,
        #[serde(with = "as_json")]
        reply: Arc<Reply>,
        calls: Vec<ToolRequest>,
        spent: Usage,
    },
    /// Every request gets exactly one.
    End {
        outcome: Result<Answer, Fault>,
        spent: Usage,
    },
}

impl Frame {
    /// Ends a request that has no turn to count its spending.
    pub(super) fn failure(fault: Fault) -> Self {
        Self::End { outcome: Err(fault), spent: Usage::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    /// Among all calls of its reply.
    pub position: u32,
    pub call_id: String,
    pub tool: String,
    #[serde(with = "value_as_text")]
    pub args: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    /// Whether `text` is the arguments of `set_result`.
    pub is_result: bool,
}

impl Answer {
    /// The answer's value, if it is JSON.
    pub fn value(&self) -> Option<Value> {
        emqx_agent_json::parse(self.text.as_bytes()).ok()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub iterations: u64,
    pub tool_calls: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

impl Usage {
    pub fn to_json(self) -> Value {
        let Self { iterations, tool_calls, tokens_in, tokens_out } = self;
        json!({
            "iterations": iterations,
            "tool_calls": tool_calls,
            "tokens_in": tokens_in,
            "tokens_out": tokens_out,
            "total_tokens": tokens_in.saturating_add(tokens_out),
        })
    }

    pub fn less(self, other: Self) -> Self {
        Self {
            iterations: self.iterations.saturating_sub(other.iterations),
            tool_calls: self.tool_calls.saturating_sub(other.tool_calls),
            tokens_in: self.tokens_in.saturating_sub(other.tokens_in),
            tokens_out: self.tokens_out.saturating_sub(other.tokens_out),
        }
    }

    pub fn from_json(usage: &Value) -> Self {
        Self::deserialize(usage).unwrap_or_default()
    }
}

impl AddAssign for Usage {
    /// Providers report the counts, so they can be anything.
    fn add_assign(&mut self, more: Self) {
        self.iterations = self.iterations.saturating_add(more.iterations);
        self.tool_calls = self.tool_calls.saturating_add(more.tool_calls);
        self.tokens_in = self.tokens_in.saturating_add(more.tokens_in);
        self.tokens_out = self.tokens_out.saturating_add(more.tokens_out);
    }
}
