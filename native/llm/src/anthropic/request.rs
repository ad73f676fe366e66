//! Writes a Messages request.

use serde_json::json;

use super::Block;
use crate::body::{Body, Settings, media_type};
use crate::corrections::Quirks;
use crate::transcript::{Answer, Call, Content, Turn};
use crate::{Image, ImageSource, Request, ToolChoice};

/// The API requires a limit, and every model accepts this one.
const DEFAULT_MAX_TOKENS: u32 = 4096;

pub fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8> {
    let mut body = Body::new(request, turns);
    // The first breakpoint ends what all runs of a step share: the tools, then the system prompt.
    let breakpoint = if quirks.omits_field("cache_control") {
        ""
    } else {
        r#","cache_control":{"type":"ephemeral"}"#
    };
    body.tools(request.tools, quirks, ["{", "input_schema", "}"]);
    if !request.instructions.trim().is_empty() {
        body.next(r#""system":[{"type":"text""#)
            .field("text", request.instructions)
            .raw(breakpoint)
            .raw("}]");
    } else if !request.tools.is_empty() {
        body.reopen("}]").raw(breakpoint).raw("}]");
    }
    body.next(r#""messages":["#);
    let mut role = None;
    for turn in turns {
        match turn {
            Turn::User(content) => {
                speak_as(&mut body, &mut role, "user").parts(
                    never_blank(*content),
                    "text",
                    write_image,
                );
            }
            Turn::Assistant(answer) => {
                write_answer(speak_as(&mut body, &mut role, "assistant"), answer);
                answer
                    .calls
                    .iter()
                    .for_each(|call| write_result(speak_as(&mut body, &mut role, "user"), call));
            }
        }
    }
    body.raw(if role.is_some() { "]}]" } else { "]" });
    body.finish(settings(request), request, quirks)
}

fn settings(request: &Request) -> Settings {
    let options = request.options;
    let mut settings = Settings::default();
    settings.set("max_tokens", Some(options.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS)));
    settings.set("temperature", options.temperature.clone());
    let effort = options.reasoning_effort.as_deref().map(|effort| match effort {
        "none" | "minimal" => "low",
        effort => effort,
    });
    settings.set("output_config", effort.map(|effort| json!({"effort": effort})));
    let tool_choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Named(name) => json!({"type": "tool", "name": name}),
        ToolChoice::Required => json!({"type": "any"}),
        mode => json!({"type": mode}),
    });
    settings.set("tool_choice", tool_choice);
    // The second breakpoint follows the end of the conversation. Set here rather than on the last
    // block, it leaves earlier messages as they were. A lone question would only pay for the write.
    let may_continue = !request.tools.is_empty() || request.messages.len() > 1;
    settings.set("cache_control", may_continue.then(|| json!({"type": "ephemeral"})));
    settings
}

/// Leaves a message of `role` open for more blocks. Neighbours with one role become one message.
fn speak_as<'a>(
    body: &'a mut Body,
    current: &mut Option<&'static str>,
    role: &'static str,
) -> &'a mut Body {
    match current.replace(role) {
        Some(previous) if previous == role => return body,
        Some(_) => body.raw("]}"),
        None => body,
    }
    .next("{")
    .field("role", role)
    .next(r#""content":["#)
}

/// The API refuses a message, or an error result, with nothing in it.
fn never_blank(content: Content) -> Content {
    if content.text.trim().is_empty() && content.images.is_empty() {
        Content { text: "(empty)", ..content }
    } else {
        content
    }
}

fn write_image(body: &mut Body, image: &Image) {
    body.next(r#"{"type":"image","source":{"#);
    match &image.source {
        ImageSource::Inline { mime_type, base64 } => {
            body.field("type", "base64").field("media_type", media_type(mime_type));
            body.next(r#""data":""#).raw(base64).raw("\"")
        }
        ImageSource::Url(url) => body.field("type", "url").field("url", url),
    };
    body.raw("}}");
}

fn write_answer(body: &mut Body, answer: &Answer) {
    let write_text = |body: &mut Body, text: &str| {
        _ = body.parts(Content { text, images: &[] }, "text", write_image)
    };
    let mut calls = answer.calls.iter();
    let echo: Option<Vec<Block>> = answer.echo();
    if echo.is_none() {
        write_text(body, answer.text);
    }
    for block in echo.into_iter().flatten() {
        match block {
            Block::Text(text) => write_text(body, &text),
            Block::Thinking { thinking, signature } => {
                body.next(r#"{"type":"thinking""#)
                    .field("thinking", &thinking)
                    .field("signature", &signature)
                    .raw("}");
            }
            Block::RedactedThinking(data) => {
                _ = body.next(r#"{"type":"redacted_thinking""#).field("data", &data).raw("}")
            }
            Block::ToolUse(_) => calls.next().into_iter().for_each(|call| write_call(body, call)),
            Block::Other => {}
        }
    }
    calls.for_each(|call| write_call(body, call));
}

fn write_call(body: &mut Body, call: &Call) {
    body.next(r#"{"type":"tool_use""#).field("id", &call.id).field("name", &call.name);
    body.next(r#""input":"#).raw(call.arguments).raw("}");
}

fn write_result(body: &mut Body, call: &Call) {
    // The API refuses an image in a result that is flagged as an error.
    let is_flagged = call.is_error && call.result.images.is_empty();
    let text = if is_flagged { call.result.text.into() } else { call.result_in_words() };
    let content = never_blank(Content { text: &text, ..call.result });
    body.next(r#"{"type":"tool_result""#)
        .field("tool_use_id", &call.id)
        .optional("is_error", is_flagged.then_some(true));
    body.next(r#""content":"#).content(content, "text", write_image).raw("}");
}
