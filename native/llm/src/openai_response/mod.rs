//! OpenAI's Responses API, used without state on the server.

mod reply;
mod request;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::adapter::{Adapter, Source};
use crate::corrections::Quirks;
use crate::draft::Draft;
use crate::transcript::Turn;
use crate::{Failure, Request, ToolCall, openai};
use reply::{Item, Kind};

#[derive(Default)]
pub struct Responses {
    items: Vec<Item>,
}

/// An output item as it is replayed. The echo is a list of these.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Reasoning(Box<RawValue>),
    Message {
        id: Option<String>,
        phase: Option<String>,
        text: String,
    },
    /// Stands for the next of the reply's calls.
    FunctionCall {
        id: Option<String>,
    },
}

impl Adapter for Responses {
    const DEFAULT_BASE_URL: &str = openai::BASE_URL;
    const PATH: &str = "/responses";
    const ALLOWS_REPEATED_IDS: bool = false;
    const ENDS_WITH_DONE: bool = false;

    type Event<'a> = reply::Event<'a>;

    fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8> {
        request::write(request, turns, quirks)
    }

    fn read(
        &mut self,
        event: reply::Event,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        self.read_event(&event, source, draft)
    }

    fn finish(self) -> (Vec<ToolCall>, Option<String>) {
        // An item's id ties it to the reasoning before it, and is refused without that reasoning.
        let mut follows_reasoning = false;
        let mut calls = Vec::new();
        let mut parts = Vec::new();
        for item in self.items {
            let id = Some(item.id).filter(|id| follows_reasoning && !id.is_empty());
            match item.kind {
                Kind::Reasoning => {
                    follows_reasoning = item.sealed.is_some();
                    parts.extend(item.sealed.map(Part::Reasoning));
                }
                Kind::Message if item.text.is_empty() && id.is_none() => {}
                Kind::Message => {
                    let phase = Some(item.phase).filter(|phase| !phase.is_empty());
                    parts.push(Part::Message { id, phase, text: item.text });
                }
                Kind::Call => {
                    parts.push(Part::FunctionCall { id });
                    calls.push(ToolCall {
                        id: item.call_id,
                        name: item.name,
                        arguments: item.text,
                    });
                }
            }
        }
        while parts.pop_if(|part| matches!(part, Part::Reasoning(_))).is_some() {}
        let is_needed = parts
            .iter()
            .any(|part| matches!(part, Part::Reasoning(_) | Part::Message { phase: Some(_), .. }));
        (calls, is_needed.then(|| serde_json::to_string(&parts).ok()).flatten())
    }
}
