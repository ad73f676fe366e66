//! Token counts guessed from lengths, for when no provider has counted them.

use crate::{Message, Reply, Request};

/// Prose takes about four bytes a token and JSON about three. Guessing high is the safe side for
/// a budget and for a context window.
const BYTES_PER_TOKEN: u64 = 3;
/// Providers scale an image down, so its cost has little to do with its size in bytes.
const IMAGE_TOKENS: u64 = 1000;
/// The role and delimiters around a message, a call or a tool.
const FRAMING_TOKENS: u64 = 4;

/// The input tokens of a request: instructions, tools and conversation.
pub fn estimate_tokens(request: &Request) -> u64 {
    let tools = request.tools.iter();
    let tools = tools
        .map(|tool| framed(tool.name.len() + tool.description.len() + tool.parameters.get().len()));
    let messages = request.messages.iter().map(Message::estimated_tokens);
    framed(request.instructions.len()) + tools.chain(messages).sum::<u64>()
}

impl Message {
    /// The input tokens that this message adds to a request.
    pub fn estimated_tokens(&self) -> u64 {
        match self {
            Self::User { text, images } | Self::ToolResult { text, images, .. } => {
                framed(text.len()) + IMAGE_TOKENS * images.len() as u64
            }
            Self::Assistant(reply) => reply.estimated_tokens(),
        }
    }
}

impl Reply {
    /// The tokens of the text and the calls, whatever `usage` says. Reasoning is not counted.
    pub fn estimated_tokens(&self) -> u64 {
        let calls = self.calls.iter().map(|call| framed(call.name.len() + call.arguments.len()));
        framed(self.text.len()) + calls.sum::<u64>()
    }
}

fn framed(bytes: usize) -> u64 {
    FRAMING_TOKENS + (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}
