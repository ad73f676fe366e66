//! Reads Messages events.

use super::{Block, Messages};
use crate::adapter::Source;
use crate::draft::Draft;
use crate::loose::{Json, objects};
use crate::{Failure, ToolCall, classify, limits};

objects! {
    /// An event. A reply that was not streamed has the same fields as the `message` of one.
    pub struct Event {
        r#type: Json,
        index: Json,
        delta: Delta,
        content_block: Json,
        message: Json,
        content: Json,
        stop_reason: Json,
        usage: Json,
        error: Json,
    }

    pub struct Delta { text: Json, partial_json: Json, thinking: Json, signature: Json, stop_reason: Json }

    struct WireBlock {
        r#type: Json,
        text: Json,
        id: Json,
        name: Json,
        input: Json,
        thinking: Json,
        signature: Json,
        data: Json,
    }
}

#[derive(Default)]
pub struct ToolUse {
    id: String,
    name: String,
    /// The input at the block's start: a placeholder, unless no deltas follow.
    initial_input: String,
    streamed_input: String,
}

impl ToolUse {
    pub fn into_call(self) -> ToolCall {
        let arguments = if self.streamed_input.trim().is_empty() {
            self.initial_input
        } else {
            self.streamed_input
        };
        ToolCall { id: self.id, name: self.name, arguments }
    }
}

impl Messages {
    pub(super) fn read_event(
        &mut self,
        event: &Event,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let stated_type = event.r#type.text();
        let name =
            if stated_type.is_empty() { source.name.unwrap_or("message") } else { &stated_type };
        if name == "error" || event.error.is_filled() {
            return Err(classify::in_reply(source.data));
        }
        match name {
            "content_block_delta" => self.read_delta(event.index.count(), &event.delta, draft)?,
            "content_block_start" => {
                self.read_block(event.index.count(), event.content_block, draft)?
            }
            "message_start" if !self.blocks.is_empty() => {
                return Err(Failure::unavailable("the provider started its reply again"));
            }
            "message_start" => self.read_message(&event.message.object(), draft)?,
            "message_delta" => {
                draft.stop_for(&event.delta.stop_reason.or(event.stop_reason).text())?
            }
            "message_stop" => draft.close(),
            "message" if event.content.is_present() => {
                self.read_message(event, draft)?;
                draft.stop_for(&event.stop_reason.text())?;
                draft.close();
            }
            _ => {}
        }
        draft.tally.update(event.usage);
        Ok(())
    }

    fn read_message(&mut self, message: &Event, draft: &mut Draft) -> Result<(), Failure> {
        draft.tally.update(message.usage);
        let blocks = message.content.items().filter(|block| block.is_filled());
        (0..).zip(blocks).try_for_each(|(index, block)| self.read_block(Some(index), block, draft))
    }

    fn read_block(
        &mut self,
        index: Option<u64>,
        source: Json,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let wire: WireBlock = source.object();
        let mut keep = |value: Json| draft.keep(&value.text_or_source()).map(str::to_owned);
        let block = match &*wire.r#type.text() {
            "tool_use" => Block::ToolUse(ToolUse {
                id: keep(wire.id)?,
                name: keep(wire.name)?,
                initial_input: keep(wire.input)?,
                streamed_input: String::new(),
            }),
            "thinking" => {
                Block::Thinking { thinking: keep(wire.thinking)?, signature: keep(wire.signature)? }
            }
            "redacted_thinking" => Block::RedactedThinking(keep(wire.data)?),
            "text" | "" => {
                let text = wire.text.or(source).text();
                draft.add_text(&text)?;
                Block::Text(text.into_owned())
            }
            _ => Block::Other,
        };
        self.open(index, block)
    }

    fn open(&mut self, index: Option<u64>, block: Block) -> Result<(), Failure> {
        let position = self.blocks.len();
        limits::PARTS.check(position + 1)?;
        self.positions.extend(index.map(|index| (index, position)));
        self.blocks.push(block);
        Ok(())
    }

    fn read_delta(
        &mut self,
        index: Option<u64>,
        delta: &Delta,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let position = index
            .map_or(self.blocks.len().checked_sub(1), |index| self.positions.get(&index).copied());
        match position.map(|position| &mut self.blocks[position]) {
            Some(Block::Text(text)) if delta.text.is_present() => {
                let piece = delta.text.text();
                draft.add_text(&piece)?;
                text.push_str(&piece);
            }
            Some(Block::ToolUse(call)) if delta.partial_json.is_present() => {
                call.streamed_input.push_str(draft.keep(&delta.partial_json.text_or_source())?);
            }
            Some(Block::Thinking { thinking, signature }) => {
                thinking.push_str(draft.keep(&delta.thinking.text())?);
                if delta.signature.is_filled() {
                    draft.keep(&delta.signature.text())?.clone_into(signature);
                }
            }
            Some(Block::Other) => {}
            // Text needs nothing from the start of its block. Arguments do: they need their call.
            _ if delta.text.is_filled() => {
                self.open(index, Block::Text(delta.text.text().into_owned()))?;
                draft.add_text(&delta.text.text())?;
            }
            _ if delta.partial_json.is_filled() => {
                return Err(Failure::unavailable(
                    "the provider sent arguments that belong to no tool call",
                ));
            }
            _ => {}
        }
        Ok(())
    }
}
