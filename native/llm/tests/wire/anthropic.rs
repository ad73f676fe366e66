//! The Messages API.

use crate::support::*;

async fn talk() -> Talk {
    Talk::with(ProviderKind::Anthropic).await
}

fn start(index: u64, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn piece(index: u64, kind: &str, field: &str, piece: &str) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}})
}

fn stop(reason: &str) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"input_tokens": null, "output_tokens": 30}})
}

fn thoughtful_call() -> Response {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1});
    events([
        json!({"type": "message_start", "message": {"content": [], "stop_reason": null, "usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        piece(0, "thinking_delta", "thinking", "secret"),
        piece(0, "signature_delta", "signature", "c2ln"),
        json!({"type": "ping"}),
        start(1, json!({"type": "text", "text": ""})),
        piece(1, "text_delta", "text", "Opening"),
        start(2, json!({"type": "tool_use", "id": "t1", "name": "open", "input": {}})),
        piece(2, "input_json_delta", "partial_json", r#"{"n":"#),
        piece(2, "input_json_delta", "partial_json", "1}"),
        start(3, json!({"type": "redacted_thinking", "data": "b3Bh"})),
        start(4, json!({"type": "tool_use", "id": "t2", "name": "open", "input": {"n": 2}})),
        piece(4, "input_json_delta", "partial_json", ""),
        start(5, json!({"type": "server_tool_use", "id": "s1", "name": "web_search"})),
        piece(5, "input_json_delta", "partial_json", "{}"),
        stop("tool_use"),
        json!({"type": "message_stop"}),
    ])
}

#[tokio::test]
async fn a_tool_loop_replays_its_blocks_in_order() {
    let mut talk = talk().await;
    talk.instructions = "Be brief.";
    talk.tools = vec![tool(json!({"type": "object"}))];
    talk.options.tool_choice = Some(ToolChoice::Required);
    talk.options.reasoning_effort = Some("high".into());
    let reply = talk.turn(thoughtful_call()).await;
    assert_eq!(talk.streamed, ["Opening"]);
    assert_eq!(reply.usage, Some(Usage { input: 125, cached: 100, output: 30 }));
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 4096, "tool_choice": {"type": "any"},
        "output_config": {"effort": "high"}, "cache_control": {"type": "ephemeral"},
        "tools": [{"name": "open", "description": "Opens a valve", "input_schema": {"type": "object"}}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "hi"}]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "secret", "signature": "c2ln"},
                {"type": "text", "text": "Opening"},
                {"type": "tool_use", "id": "t1", "name": "open", "input": {"n": 1}},
                {"type": "redacted_thinking", "data": "b3Bh"},
                {"type": "tool_use", "id": "t2", "name": "open", "input": {"n": 2}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "t1", "content": "done"},
                {"type": "tool_result", "tool_use_id": "t2", "content": "done"},
            ]},
        ],
    });
    assert_eq!(talk.request().await, expected);
}

#[tokio::test]
async fn a_history_from_elsewhere_is_made_acceptable() {
    let mut talk = talk().await;
    let failed = Message::ToolResult {
        call_id: "call_0".into(),
        text: "".into(),
        is_error: true,
        images: Vec::new(),
    };
    talk.messages.extend([user(""), calling("call_0", "open", "{\"n\":"), failed]);
    talk.messages.extend([calling("call_0", "open", "{}"), result("call_0", "done"), user("next")]);
    let messages = &talk.request().await["messages"];
    let new_id = &messages[3]["content"][0]["id"];
    assert_ne!(new_id, "call_0");
    let expected = json!([
        {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "text", "text": "(empty)"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "open", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0", "is_error": true, "content": "(empty)"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": new_id, "name": "open", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": new_id, "content": "done"}, {"type": "text", "text": "next"}]},
    ]);
    assert_eq!(messages, &expected);
}

#[tokio::test]
async fn a_failure_with_an_image_is_told_in_words() {
    let mut talk = talk().await;
    let failed = Message::ToolResult {
        call_id: "t1".into(),
        text: "jammed".into(),
        is_error: true,
        images: vec![Image::inline(".photo", "image/png", "AAAA".into())],
    };
    talk.messages.extend([calling("t1", "open", "{}"), failed]);
    let result = &talk.request().await["messages"][2]["content"][0];
    assert_eq!(result.get("is_error"), None);
    assert_eq!(result["content"][0]["text"], "Error: jammed");
    assert_eq!(result["content"][2]["type"], "image");
}

#[tokio::test]
async fn breakpoints_mark_what_can_be_reused_unless_they_are_refused() {
    let mut talk = talk().await;
    assert!(!talk.request().await.to_string().contains("cache_control"));
    talk.tools = vec![tool(json!({"type": "object"}))];
    assert_eq!(talk.request().await["tools"][0]["cache_control"], json!({"type": "ephemeral"}));
    let request =
        talk.corrected_by(error(400, "cache_control: Extra inputs are not permitted")).await;
    assert!(!request.to_string().contains("cache_control"));
}

#[tokio::test]
async fn thinking_that_no_longer_fits_the_history_is_left_out() {
    let mut talk = talk().await;
    talk.turn(thoughtful_call()).await;
    talk.attempt([error(400, "This block is bound to a different conversation"), ok()])
        .await
        .unwrap();
    assert!(!talk.last_request().to_string().contains("thinking"));
    assert!(talk.request().await.to_string().contains("thinking"));
}

#[tokio::test]
async fn the_last_events_decide() {
    let error = |kind: &str| json!({"type": "error", "error": {"type": kind, "message": "No"}});
    let cases = [
        (stop("end_turn"), Ok(Stop::Finished)),
        (json!({"type": "message_stop"}), Ok(Stop::Finished)),
        (stop("max_tokens"), Ok(Stop::OutputLimit)),
        (stop("refusal"), Ok(Stop::Refused)),
        (stop("pause_turn"), Err(FailureKind::Unavailable)),
        (stop("model_context_window_exceeded"), Err(FailureKind::ContextOverflow)),
        (error("overloaded_error"), Err(FailureKind::Unavailable)),
        (error("rate_limit_error"), Err(FailureKind::RateLimited)),
        (error("authentication_error"), Err(FailureKind::Unauthorized)),
        (error("invalid_request_error"), Err(FailureKind::Rejected)),
        (json!({"type": "content_block_stop", "index": 0}), Err(FailureKind::Unavailable)),
    ];
    for (last, expected) in cases {
        let outcome = talk()
            .await
            .attempt([events([piece(0, "text_delta", "text", "Open"), last.clone()])])
            .await;
        assert_eq!(
            outcome.map(|reply| reply.stop).map_err(|failure| failure.kind),
            expected,
            "{last}"
        );
    }
}

#[tokio::test]
async fn an_unstreamed_reply_is_read() {
    let content = json!([{"type": "thinking", "thinking": "secret"}, {"type": "tool_use", "id": "t1", "name": "open", "input": {"n": 1}}]);
    let whole = json!({"type": "message", "content": content, "stop_reason": "tool_use", "usage": {"input_tokens": 5, "output_tokens": 2}});
    let reply = talk().await.turn(status(200, whole)).await;
    assert_eq!((&*reply.text, calls_of(&reply)), ("", vec![r#"open{"n":1}"#.to_owned()]));
    assert_eq!(reply.usage, Some(Usage { input: 5, cached: 0, output: 2 }));
}
