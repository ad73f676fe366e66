//! Makes a history shorter. The request that is being worked on keeps its input and its latest
//! round of tool calls whole; the rest first loses its images, and then becomes a summary.

use std::sync::Arc;

use emqx_agent_llm::{Message, Reply};

pub const INSTRUCTIONS: &str = "Summarise the conversation that follows, for an assistant who will continue it \
    with nothing else to go on. Keep facts, figures, names, decisions, the tool calls that were made with what \
    came of them, and whatever is still to do. Answer with the summary alone.";

const LABEL: &str = "Summary of the conversation so far:";

/// The parts of a history, given where the present request begins.
#[derive(Clone, Copy)]
pub struct Split {
    input: usize,
    /// Where the latest round begins, or without one, what follows the input.
    tail: usize,
}

impl Split {
    pub fn of(messages: &[Message], input: usize) -> Self {
        let latest_reply =
            messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        Self { input, tail: latest_reply.filter(|reply| *reply > input).unwrap_or(input + 1) }
    }

    fn is_old(self, index: usize) -> bool {
        index < self.tail && index != self.input
    }

    fn old(self, messages: &[Message]) -> impl Iterator<Item = &Message> {
        messages
            .iter()
            .enumerate()
            .filter(move |(index, _)| self.is_old(*index))
            .map(|(_, message)| message)
    }

    /// Whether there is anything to summarise besides an earlier summary.
    pub fn can_summarise(self, messages: &[Message]) -> bool {
        self.old(messages).any(
            |message| !matches!(message, Message::User { text, .. } if text.starts_with(LABEL)),
        )
    }

    /// Returns whether there were any.
    pub fn drop_old_images(self, messages: &mut [Message]) -> bool {
        let mut dropped = false;
        for (_, message) in messages.iter_mut().enumerate().filter(|(index, _)| self.is_old(*index))
        {
            if let Message::User { images, .. } | Message::ToolResult { images, .. } = message {
                dropped |= !std::mem::take(images).is_empty();
            }
        }
        dropped
    }

    /// What is to be summarised, as plain text that any provider takes without tools. Each of
    /// `halvings` leaves out more of its middle.
    pub fn transcript(self, messages: &[Message], halvings: u32) -> Message {
        let is_mid_request = self.tail > self.input + 1;
        let mut text = String::new();
        for message in &messages[..if is_mid_request { self.tail } else { self.input }] {
            match message {
                Message::User { text: said, .. } => text.extend(["User: ", said, "\n"]),
                Message::ToolResult { text: result, .. } => {
                    text.extend(["Tool result: ", result, "\n"])
                }
                Message::Assistant(reply) => {
                    text.extend(["Assistant: ", &reply.text, "\n"]);
                    reply.calls.iter().for_each(|call| {
                        text.extend(["Tool call: ", &call.name, " ", &call.arguments, "\n"])
                    });
                }
            }
        }
        if halvings > 0 {
            let kept = text.len() >> (halvings + 1);
            text.replace_range(
                text.floor_char_boundary(kept)..text.floor_char_boundary(text.len() - kept),
                "\n[…]\n",
            );
        }
        Message::User { text: text.into(), images: Vec::new() }
    }

    /// Replaces the old messages by their summary, and returns where the input is then.
    pub fn apply(self, messages: &mut Vec<Message>, summary: &Reply) -> usize {
        let text: Arc<str> = format!("{LABEL}\n{}", summary.text).into();
        let input = messages[self.input].clone();
        messages.splice(..self.tail, [Message::User { text, images: Vec::new() }, input]);
        1
    }
}
