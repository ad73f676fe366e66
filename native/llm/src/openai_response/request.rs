//! Writes a Responses request.

use serde_json::json;

use super::Part;
use crate::body::{Body, Settings};
use crate::corrections::Quirks;
use crate::transcript::{Answer, Call, Content, Turn};
use crate::{Image, Options, Request, ToolChoice};

pub fn write(request: &Request, turns: &[Turn], quirks: Quirks) -> Vec<u8> {
    let mut body = Body::new(request, turns);
    // Left to itself the server makes a schema strict, and the model then invents optional arguments.
    body.tools(
        request.tools,
        quirks,
        [r#"{"type":"function""#, "parameters", r#","strict":false}"#],
    );
    body.optional("instructions", Some(request.instructions).filter(|text| !text.is_empty()));
    body.next(r#""input":["#);
    for turn in turns {
        match turn {
            Turn::User(content) => {
                body.next(r#"{"role":"user","content":"#)
                    .content(*content, "input_text", write_image)
                    .raw("}");
            }
            Turn::Assistant(answer) => write_answer(&mut body, answer),
        }
    }
    body.raw("]");
    body.finish(settings(request.options), request, quirks)
}

fn settings(options: &Options) -> Settings {
    let mut settings = Settings::default();
    settings.set("store", Some(false));
    settings.set("max_output_tokens", options.max_tokens);
    settings.set("temperature", options.temperature.clone());
    if let Some(effort) = &options.reasoning_effort {
        settings.set("reasoning", Some(json!({"effort": effort})));
        settings.set("include", Some(["reasoning.encrypted_content"]));
    }
    let tool_choice = options.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Named(name) => json!({"type": "function", "name": name}),
        mode => json!(mode),
    });
    settings.set("tool_choice", tool_choice);
    settings
}

fn write_image(body: &mut Body, image: &Image) {
    body.next(r#"{"type":"input_image","detail":"auto","image_url":"#).image_url(image).raw("}");
}

fn write_answer(body: &mut Body, answer: &Answer) {
    let mut calls = answer.calls.iter();
    let echo: Option<Vec<Part>> = answer.echo();
    if echo.is_none() && !answer.text.is_empty() {
        write_message(body, None, None, answer.text);
    }
    for part in echo.into_iter().flatten() {
        match part {
            Part::Reasoning(item) => _ = body.next(item.get()),
            Part::Message { id, phase, text } => write_message(body, id, phase, &text),
            Part::FunctionCall { id } => {
                calls.next().into_iter().for_each(|call| write_call(body, id.as_deref(), call))
            }
        }
    }
    calls.for_each(|call| write_call(body, None, call));
    for call in &answer.calls {
        let output = Content { text: &call.result_in_words(), ..call.result };
        body.next(r#"{"type":"function_call_output""#).field("call_id", &call.id);
        body.next(r#""output":"#).content(output, "input_text", write_image).raw("}");
    }
}

fn write_message(body: &mut Body, id: Option<String>, phase: Option<String>, text: &str) {
    body.next(r#"{"type":"message","role":"assistant""#).optional("phase", phase);
    match id {
        None => body.field("content", text).raw("}"),
        Some(id) => {
            body.field("id", &id)
                .next(r#""status":"completed","content":[{"type":"output_text","annotations":[]"#);
            body.field("text", text).raw("}]}")
        }
    };
}

fn write_call(body: &mut Body, id: Option<&str>, call: &Call) {
    body.next(r#"{"type":"function_call""#).optional("id", id).field("call_id", &call.id);
    body.field("name", &call.name).field("arguments", call.arguments).raw("}");
}
