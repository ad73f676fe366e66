//! Anthropic's Messages API.

mod reply;
mod request;

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};

use crate::adapter::{Adapter, Source};
use crate::corrections::Quirks;
use crate::draft::Draft;
use crate::transcript::Turn;
use crate::{Failure, Provider, Request, ToolCall, http};

const DEFAULT_VERSION: &str = "2023-06-01";

#[derive(Default)]
pub struct Messages {
    blocks: Vec<Block>,
    /// Where in `blocks` the latest block with each index is.
    positions: BTreeMap<u64, usize>,
}

/// A content block. The echo is a list of these, because thinking must go back in its place.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Block {
    Text(String),
    Thinking {
        thinking: String,
        signature: String,
    },
    RedactedThinking(String),
    /// In the echo it has no content, and stands for the next of the reply's calls.
    ToolUse(#[serde(skip)] reply::ToolUse),
    Other,
}

impl Adapter for Messages {
    const DEFAULT_BASE_URL: &str = "https://api.anthropic.com/v1";
    const PATH: &str = "/messages";
    const ALLOWS_REPEATED_IDS: bool = false;
    const ENDS_WITH_DONE: bool = false;

    type Event<'a> = reply::Event<'a>;

    fn authorize(post: RequestBuilder, provider: &Provider) -> Result<RequestBuilder, Failure> {
        let version = provider
            .anthropic_version
            .as_deref()
            .map(str::trim)
            .filter(|version| !version.is_empty());
        http::with_key(
            post.header("anthropic-version", version.unwrap_or(DEFAULT_VERSION)),
            "x-api-key",
            "",
            provider,
        )
    }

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
        let has_thought = self
            .blocks
            .iter()
            .any(|block| matches!(block, Block::Thinking { .. } | Block::RedactedThinking(_)));
        let echo = has_thought.then(|| serde_json::to_string(&self.blocks).ok()).flatten();
        let calls = self.blocks.into_iter().filter_map(|block| match block {
            Block::ToolUse(tool_use) => Some(tool_use.into_call()),
            _ => None,
        });
        (calls.collect(), echo)
    }
}
