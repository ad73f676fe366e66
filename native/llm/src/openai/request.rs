//! Writes a Chat Completions request.

use serde_json::json;

use super::Parts;
use crate::body::{Body, Settings};
use crate::corrections::{Fix, Quirks};
use crate::transcript::{Answer, Content, Turn};
use crate::{Image, Options, Request, ToolChoice};

/// The signature that Gemini accepts for a call which it did not make.
const FOREIGN_SIGNATURE: &str =
    r#""extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8> {
    let mut body = Body::new(request, turns);
    body.tools(request.tools, quirks, [r#"{"type":"function","function":{"#, "parameters", "}}"]);
    body.next(r#""messages":["#);
    if !request.instructions.is_empty() {
        body.next(r#"{"role":"system""#).field("content", request.instructions).raw("}");
    }
    // What the user says between two answers. A tool message cannot hold images, so they lead it.
    let mut said = Vec::new();
    let mut follows_results = false;
    for turn in turns {
        match turn {
            Turn::User(content) => said.push(*content),
            Turn::Assistant(answer) => {
                write_user(&mut body, &said, follows_results, quirks);
                write_answer(&mut body, answer, quirks);
                let with_images = answer.calls.iter().filter(|call| !call.result.images.is_empty());
                said.clear();
                said.extend(with_images.map(|call| Content { text: "", ..call.result }));
                follows_results = !answer.calls.is_empty();
            }
        }
    }
    write_user(&mut body, &said, follows_results, quirks);
    body.raw("]");
    body.finish(settings(request.options, quirks), request, quirks)
}

fn settings(options: &Options, quirks: Quirks) -> Settings {
    let mut settings = Settings::default();
    settings.set("stream_options", Some(json!({"include_usage": true})));
    let limit_name =
        if quirks.has(Fix::SwapLimitName) { "max_tokens" } else { "max_completion_tokens" };
    // OpenAI refuses a request that has both names.
    let is_in_extra = |name| options.extra.get(name).is_some_and(|limit| !limit.is_null());
    settings.set(
        limit_name,
        options
            .max_tokens
            .filter(|_| !is_in_extra("max_tokens") && !is_in_extra("max_completion_tokens")),
    );
    settings.set("temperature", options.temperature.clone());
    settings.set("reasoning_effort", options.reasoning_effort.as_deref());
    let tool_choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        mode => json!(mode),
    });
    settings.set("tool_choice", tool_choice);
    settings
}

fn write_user(body: &mut Body, said: &[Content], follows_results: bool, quirks: Quirks) {
    const OPENING: &str = r#"{"role":"user","content":"#;
    if said.is_empty() || !quirks.has(Fix::AlternateRoles) {
        for content in said {
            body.next(OPENING).content(*content, "text", write_image).raw("}");
        }
        return;
    }
    if follows_results {
        body.next(r#"{"role":"assistant","content":"I have the results."}"#);
    }
    body.next(OPENING);
    if said.iter().all(|content| content.images.is_empty()) {
        body.value(&said.iter().map(|content| content.text).collect::<Vec<_>>().join("\n\n"));
    } else {
        said.iter()
            .fold(body.raw("["), |body, content| body.parts(*content, "text", write_image))
            .raw("]");
    }
    body.raw("}");
}

fn write_image(body: &mut Body, image: &Image) {
    body.next(r#"{"type":"image_url","image_url":{"url":"#).image_url(image).raw("}}");
}

fn write_answer(body: &mut Body, answer: &Answer, quirks: Quirks) {
    let echo: Parts = answer.echo().unwrap_or_default();
    body.next(r#"{"role":"assistant""#).field("content", answer.text);
    if !quirks.has(Fix::OmitReasoning) {
        let padding = quirks.has(Fix::PadReasoning).then_some(" ");
        body.optional("reasoning_content", echo.reasoning_content.as_deref().or(padding));
        body.optional("reasoning", echo.reasoning);
        body.optional(
            "reasoning_details",
            Some(echo.reasoning_details).filter(|details| !details.is_empty()),
        );
    }
    if !answer.calls.is_empty() {
        body.next(r#""tool_calls":["#);
        for (position, call) in answer.calls.iter().enumerate() {
            body.next("{").field("id", &call.id).next(r#""type":"function","function":{"#);
            body.field("name", &call.name).field("arguments", call.arguments).raw("}");
            body.optional("extra_content", echo.call_extras.get(position).and_then(Option::as_ref));
            if echo.call_extras.is_empty() && quirks.has(Fix::PadSignatures) {
                body.next(FOREIGN_SIGNATURE);
            }
            body.raw("}");
        }
        body.raw("]");
    }
    body.raw("}");
    for call in &answer.calls {
        body.next(r#"{"role":"tool""#)
            .field("tool_call_id", &call.id)
            .field("content", &call.result_in_words())
            .raw("}");
    }
}
