//! OpenAI's Chat Completions API, and the many servers that imitate it.

mod calls;
mod reply;
mod request;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::adapter::{Adapter, Source};
use crate::corrections::Quirks;
use crate::draft::Draft;
use crate::loose::Json;
use crate::transcript::Turn;
use crate::{Failure, Request, ToolCall};

pub const BASE_URL: &str = "https://api.openai.com/v1";

#[derive(Default)]
pub struct Chat {
    calls: calls::Calls,
    echo: Parts,
    /// What has come as deltas is not read again from a `message` that sums them up.
    has_text_deltas: bool,
    has_call_deltas: bool,
}

/// What servers want back on an assistant message, under the names by which it came.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parts {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasoning_details: Vec<Box<RawValue>>,
    /// The `extra_content` of each call, by position.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    call_extras: Vec<Option<Box<RawValue>>>,
}

impl Adapter for Chat {
    const DEFAULT_BASE_URL: &str = BASE_URL;
    const PATH: &str = "/chat/completions";
    const ALLOWS_REPEATED_IDS: bool = true;
    const ENDS_WITH_DONE: bool = true;

    type Event<'a> = reply::Chunk<'a>;

    fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8> {
        request::write(request, turns, quirks)
    }

    fn read(
        &mut self,
        chunk: reply::Chunk,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        self.read_chunk(&chunk, source, draft)
    }

    fn mere_text<'a>(chunk: &Self::Event<'a>) -> Option<Json<'a>> {
        chunk.mere_text()
    }

    fn finish(self) -> (Vec<ToolCall>, Option<String>) {
        let mut echo = self.echo;
        let (calls, extras) = self.calls.finish();
        if extras.iter().any(Option::is_some) {
            echo.call_extras = extras;
        }
        // DeepSeek wants even empty reasoning back, but only with calls.
        echo.reasoning_content
            .take_if(|text| text.is_empty() && (calls.is_empty() || echo.reasoning.is_some()));
        (calls, serde_json::to_string(&echo).ok().filter(|parts| parts != "{}"))
    }
}
