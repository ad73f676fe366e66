//! Reads Chat Completions chunks. An unstreamed reply is one chunk with a `message`.

use super::Chat;
use super::calls::Fragment;
use crate::adapter::Source;
use crate::draft::Draft;
use crate::loose::{Json, objects};
use crate::{Failure, classify};

objects! {
    pub struct Chunk { choices: Choice, usage: Json, x_groq: Groq, error: Json, object: Json }

    pub struct Groq { usage: Json, error: Json }

    pub struct Choice { delta: Delta, message: Json, finish_reason: Json, usage: Json, error: Json }

    pub struct Delta {
        content: Json,
        refusal: Json,
        tool_calls: Json,
        function_call: Json,
        reasoning_content: Json,
        reasoning: Json,
        reasoning_details: Json,
        extra_content: Json,
    }

    struct Part { r#type: Json, text: Json, refusal: Json }
}

impl<'a> Chunk<'a> {
    pub(super) fn mere_text(&self) -> Option<Json<'a>> {
        let Choice { delta, message, .. } = &self.choices;
        let Delta {
            content,
            refusal,
            tool_calls,
            function_call,
            reasoning_content,
            reasoning,
            reasoning_details,
            extra_content,
        } = *delta;
        let words = [refusal, reasoning_content, reasoning, reasoning_details, *message];
        let calls = [tool_calls, function_call, extra_content];
        let usage = [self.usage, self.choices.usage, self.x_groq.usage];
        let has_more = words.iter().chain(&calls).chain(&usage).any(|field| field.is_filled());
        (content.is_string() && content.is_filled() && !has_more).then_some(content)
    }
}

impl Chat {
    pub(super) fn read_chunk(
        &mut self,
        chunk: &Chunk,
        source: Source,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        let choice = &chunk.choices;
        if chunk.error.is_filled() || chunk.object.text() == "error" {
            return Err(classify::in_reply(source.data));
        }
        let error = choice.error.or(chunk.x_groq.error);
        if error.is_filled() {
            return Err(classify::in_reply(error.source()));
        }
        draft.tally.update(chunk.usage.or(choice.usage).or(chunk.x_groq.usage));

        let delta = &choice.delta;
        self.has_text_deltas |=
            delta.content.or(delta.reasoning_content).or(delta.reasoning).is_filled();
        self.has_call_deltas |= delta.tool_calls.or(delta.function_call).is_filled();
        self.read_words(delta, draft)?;
        self.read_calls(delta, false, draft)?;
        if choice.message.is_filled() {
            let message = choice.message.object();
            if !self.has_text_deltas {
                self.read_words(&message, draft)?;
            }
            if !self.has_call_deltas {
                self.read_calls(&message, true, draft)?;
            }
            if source.name.is_none() {
                draft.close();
            }
        }
        draft.stop_for(&choice.finish_reason.text())
    }

    fn read_words(&mut self, delta: &Delta, draft: &mut Draft) -> Result<(), Failure> {
        read_content(delta.content, draft)?;
        draft.add_refusal(&delta.refusal.text())?;

        let echo = &mut self.echo;
        // Some servers send the same reasoning under both names.
        let (kept, piece) = if delta.reasoning.is_filled() && !delta.reasoning_content.is_filled() {
            (&mut echo.reasoning, delta.reasoning)
        } else {
            (&mut echo.reasoning_content, delta.reasoning_content)
        };
        if piece.is_string() {
            kept.get_or_insert_default().push_str(draft.keep(&piece.text())?);
        }
        for detail in
            delta.reasoning_details.items().filter(|detail| detail.source().starts_with('{'))
        {
            draft.keep(detail.source())?;
            echo.reasoning_details.extend(detail.to_raw());
        }
        Ok(())
    }

    /// In a whole message, each entry is a call of its own.
    fn read_calls(
        &mut self,
        delta: &Delta,
        is_whole: bool,
        draft: &mut Draft,
    ) -> Result<(), Failure> {
        for (position, entry) in (0..).zip(delta.tool_calls.items()) {
            let fragment: Fragment = entry.object();
            let index = if is_whole { Some(position) } else { fragment.index.count() };
            self.calls.add(index, &fragment, draft)?;
        }
        if !delta.tool_calls.is_filled() && delta.function_call.or(delta.extra_content).is_filled()
        {
            let function = delta.function_call.object();
            self.calls.add(
                None,
                &Fragment { function, extra_content: delta.extra_content, ..Fragment::default() },
                draft,
            )?;
        }
        Ok(())
    }
}

/// Content is a string, or a list in which reasoning has parts of its own.
fn read_content(content: Json, draft: &mut Draft) -> Result<(), Failure> {
    if !content.source().starts_with(['[', '{']) {
        // Workers AI sends a token that is all digits as a number.
        return if content.source() == "false" {
            Ok(())
        } else {
            draft.add_text(&content.text_or_source())
        };
    }
    for item in content.items() {
        let part: Part = item.object();
        match &*part.r#type.text() {
            "" | "text" | "output_text" => draft.add_text(&part.text.or(item).text())?,
            "refusal" => draft.add_refusal(&part.refusal.text())?,
            _ => {}
        }
    }
    Ok(())
}
