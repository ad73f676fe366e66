//! Who a run or a call is for, and what was asked where it was not an event that began it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data::{self, value_as_text};
use crate::fault::Code;
use crate::pipeline::step::Work;
use crate::tool::{Outcome, cap};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Requester {
    Event { client_id: String, username: Option<String> },
    Cap { client_id: String, username: Option<String> },
    Rest { user: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub by: Requester,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    Trigger,
    DryRun(Pins),
    /// The run is one direct call of a tool.
    Call {
        tool: Arc<str>,
        trace_id: Arc<str>,
        /// Where the run itself is to publish its outcome.
        answer_to: Option<cap::Sender>,
    },
}

/// The answers that a dry run is given, by step id or by tool.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pins(#[serde(with = "value_as_text")] pub Value);

impl Requester {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Event { client_id, username } => {
                json!({"type": "event", "client_id": client_id, "username": username})
            }
            Self::Cap { client_id, username } => {
                json!({"type": "cap", "client_id": client_id, "username": username})
            }
            Self::Rest { user } => json!({"type": "rest", "user": user}),
        }
    }
}

impl Pins {
    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some()
    }

    pub fn of_step(&self, id: &str, work: &dyn Work) -> Option<Outcome> {
        let pin = self.0.get(id)?;
        match work.brief().tool {
            Some(_) => self.response(id),
            None => Some(Ok(Arc::new(pin.clone().into()))),
        }
    }

    /// A tool's answer is pinned as its result, or as the response that a context would hold.
    pub fn response(&self, name: &str) -> Option<Outcome> {
        let pin = self.0.get(name)?;
        Some(match (pin["status"].as_str(), pin.get("result"), pin.get("reason")) {
            (Some("ok"), Some(result), _) => Ok(Arc::new(result.clone().into())),
            (Some("error"), _, Some(reason)) => {
                let code = Code::deserialize(&pin["code"]).unwrap_or(Code::ToolFailed);
                Err(code.because(data::text(reason)))
            }
            _ => Ok(Arc::new(pin.clone().into())),
        })
    }
}
