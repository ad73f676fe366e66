//! The Responses API.

use crate::support::*;

async fn talk() -> Talk {
    Talk::with(ProviderKind::OpenaiResponse).await
}

fn item(stage: &str, index: u64, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item})
}

fn piece(of: &str, index: u64, delta: &str) -> Value {
    json!({"type": format!("response.{of}.delta"), "output_index": index, "delta": delta})
}

fn ending(status: &str, response: Value) -> Value {
    json!({"type": format!("response.{status}"), "response": response})
}

fn call(call_id: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{call_id}"), "call_id": call_id, "name": "open", "arguments": arguments})
}

#[tokio::test]
async fn a_tool_loop_replays_its_items_in_order() {
    let reasoning =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole"});
    let content = json!([{"type": "output_text", "annotations": [], "text": "Opening"}]);
    let message = json!({"type": "message", "role": "assistant", "phase": "commentary", "id": "msg_1", "status": "completed", "content": content});
    let call = call("c1", r#"{"n":1}"#);
    let usage = json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 3});
    let mut talk = talk().await;
    talk.instructions = "Be brief.";
    talk.tools = vec![tool(json!({"type": "object"}))];
    talk.options = Options {
        max_tokens: Some(50),
        tool_choice: Some(ToolChoice::Named("open".into())),
        reasoning_effort: Some("low".into()),
        extra: serde_json::from_value(json!({"reasoning": {"summary": "auto"}})).unwrap(),
        ..Options::default()
    };
    let stream = events([
        json!({"type": "response.created", "response": {"status": "in_progress", "output": [], "error": null}}),
        item("added", 0, &json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "wh"})),
        piece("reasoning_summary_text", 0, "secret"),
        item("done", 0, &reasoning),
        item("added", 1, &json!({"type": "message", "id": "msg_1"})),
        piece("output_text", 1, "Open"),
        piece("output_text", 1, "ing"),
        item("done", 1, &message),
        item("added", 2, &self::call("c1", "")),
        piece("function_call_arguments", 2, r#"{"n":"#),
        item("done", 2, &call),
        ending(
            "completed",
            json!({"status": "completed", "output": [reasoning, message, call], "usage": usage}),
        ),
    ]);
    let reply = talk.turn(stream).await;
    assert_eq!(talk.streamed, ["Open", "ing"]);
    assert_eq!(reply.usage, Some(Usage { input: 9, cached: 4, output: 3 }));
    let expected = json!({
        "model": "m", "stream": true, "store": false, "instructions": "Be brief.", "max_output_tokens": 50,
        "reasoning": {"effort": "low", "summary": "auto"}, "include": ["reasoning.encrypted_content"],
        "tool_choice": {"type": "function", "name": "open"},
        "tools": [{"type": "function", "name": "open", "description": "Opens a valve", "parameters": {"type": "object"}, "strict": false}],
        "input": [{"role": "user", "content": "hi"}, reasoning, message, call, {"type": "function_call_output", "call_id": "c1", "output": "done"}],
    });
    assert_eq!(talk.request().await, expected);
}

#[tokio::test]
async fn any_one_description_of_the_calls_is_enough() {
    let (a, b) = (call("a", r#"{"n":1}"#), call("b", r#"{"n":2}"#));
    let completed = |output: Value| ending("completed", json!({"output": output}));
    let whole_arguments = json!({"type": "response.function_call_arguments.done", "output_index": 1, "arguments": r#"{"n":2}"#});
    let responses = [
        status(
            200,
            json!({"object": "response", "status": "completed", "error": null, "output": [a, b]}),
        ),
        events([completed(json!([a, b]))]),
        events([item("done", 0, &a), item("done", 0, &b), completed(json!([]))]),
        events([item("done", 1, &b), completed(json!([a, b]))]),
        events([
            item("done", 0, &a),
            item("done", 1, &b),
            completed(json!([call("x", r#"{"n":1}"#), call("y", r#"{"n":2}"#)])),
        ]),
        events([
            item("added", 0, &call("a", "{}")),
            item("added", 1, &call("b", "")),
            piece("function_call_arguments", 0, r#"{"n":1}"#),
            whole_arguments,
            completed(json!(null)),
        ]),
    ];
    for response in responses {
        let mut calls = calls_of(&talk().await.turn(response).await);
        calls.sort();
        assert_eq!(calls, [r#"open{"n":1}"#, r#"open{"n":2}"#]);
    }
}

#[tokio::test]
async fn reasoning_that_cannot_be_replayed_is_dropped_with_the_ids_that_need_it() {
    let mut talk = talk().await;
    let trailing = json!({"type": "reasoning", "id": "rs_2", "encrypted_content": "e"});
    talk.turn(status(200, json!({"output": [{"type": "reasoning", "id": "rs_1", "summary": []}, call("c1", "{}"), trailing]}))).await;
    let input = &talk.request().await["input"];
    assert_eq!(
        input[1],
        json!({"type": "function_call", "call_id": "c1", "name": "open", "arguments": "{}"})
    );
    assert_eq!(input[2]["type"], "function_call_output");
}

#[tokio::test]
async fn the_status_of_the_response_decides() {
    let incomplete =
        |reason: Value| ending("incomplete", json!({"incomplete_details": {"reason": reason}}));
    let refusal = ending(
        "completed",
        json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}]}),
    );
    let error = json!({"code": "rate_limit_exceeded", "message": "Slow down"});
    let cases = [
        (incomplete(json!("max_output_tokens")), Ok(Stop::OutputLimit)),
        (incomplete(json!(null)), Ok(Stop::OutputLimit)),
        (ending("completed", json!({"status": "incomplete"})), Ok(Stop::OutputLimit)),
        (incomplete(json!("content_filter")), Ok(Stop::Refused)),
        (refusal, Ok(Stop::Refused)),
        (ending("failed", json!({})), Err(FailureKind::Unavailable)),
        (
            ending(
                "failed",
                json!({"error": {"code": "context_length_exceeded", "message": "No"}}),
            ),
            Err(FailureKind::ContextOverflow),
        ),
        (json!({"type": "error", "error": error}), Err(FailureKind::RateLimited)),
        (
            json!({"type": "error", "code": "insufficient_quota", "message": "No"}),
            Err(FailureKind::QuotaSpent),
        ),
        (json!("[DONE]"), Err(FailureKind::Unavailable)),
    ];
    for (last, expected) in cases {
        let outcome = talk()
            .await
            .attempt([events([item("done", 0, &call("c1", "{}")), last.clone()])])
            .await;
        assert_eq!(
            outcome.map(|reply| reply.stop).map_err(|failure| failure.kind),
            expected,
            "{last}"
        );
    }
}

#[tokio::test]
async fn text_that_is_called_completed_at_the_limit_was_cut() {
    for (output_tokens, expected) in [(2, Stop::Finished), (3, Stop::OutputLimit)] {
        let mut talk = talk().await;
        talk.options.max_tokens = Some(3);
        let response = json!({"status": "completed", "usage": {"output_tokens": output_tokens}});
        let stream = [piece("output_text", 0, "Once upon a"), ending("completed", response)];
        assert_eq!(talk.turn(events(stream)).await.stop, expected);
    }
}
