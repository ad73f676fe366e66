//! Chat Completions.

use crate::support::*;

#[tokio::test]
async fn a_request_has_what_was_set() {
    let mut talk = Talk::chat().await;
    talk.instructions = "Be \"brief\".";
    talk.tools = vec![tool(json!({}))];
    talk.options = Options {
        max_tokens: Some(2048),
        temperature: "0.1".parse().ok(),
        tool_choice: Some(ToolChoice::Required),
        reasoning_effort: Some("low".into()),
        ..Options::default()
    };
    talk.turn(chunks([a_call()])).await;
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "max_completion_tokens": 2048, "temperature": 0.1, "tool_choice": "required", "reasoning_effort": "low",
        "tools": [{"type": "function", "function": {"name": "open", "description": "Opens a valve", "parameters": {"type": "object"}}}],
        "messages": [
            {"role": "system", "content": "Be \"brief\"."},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "open", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "c1", "content": "done"},
        ],
    });
    assert_eq!(talk.request().await, expected);
}

#[tokio::test]
async fn extra_amends_settings_but_not_the_conversation() {
    let mut talk = Talk::chat().await;
    let extra = json!({"model": "x", "messages": [], "tools": [], "max_tokens": 9, "stream_options": null, "parallel_tool_calls": false});
    talk.options = Options {
        max_tokens: Some(50),
        tool_choice: Some(ToolChoice::Auto),
        extra: serde_json::from_value(extra).unwrap(),
        ..Options::default()
    };
    assert_eq!(
        talk.request().await,
        json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "hi"}], "max_tokens": 9})
    );
}

#[tokio::test]
async fn calls_are_neither_doubled_nor_merged() {
    const ONE: &str = r#"{"n":1}"#;
    let with_id = |id: &str, name: &str, arguments: &str| {
        fragment(json!({"index": 0, "id": id}), name, arguments)
    };
    let summary = json!({"choices": [{"message": {"tool_calls": [{"id": "z", "function": {"name": "open", "arguments": ONE}}]}}]});
    let single_calls = [
        vec![with_id("a", "open", ONE), with_id("a", "open", ONE)],
        vec![with_id("a", "open", "{}"), with_id("", "", r#"{"n""#), with_id("", "", ":1}")],
        vec![with_id("a", "op", ""), with_id("", "en", ONE)],
        vec![with_id("a", "open", r#"{"n""#), with_id("b", "", ":1}")],
        vec![with_id("a", "", r#"{"n""#), with_id("", "open", ":1}")],
        vec![with_id("functions.open:0", "", ONE)],
        vec![with_id("a", "open", ONE), summary],
        vec![with_id("a", "open", ONE), fragment(json!({"index": 1}), "", "")],
        vec![
            delta(json!({"function_call": {"name": "open"}})),
            delta(json!({"function_call": {"arguments": ONE}})),
        ],
    ];
    for stream in single_calls {
        assert_eq!(
            calls_of(&reply_to(chunks(stream.clone())).await),
            [format!("open{ONE}")],
            "{stream:?}"
        );
    }
    let reply =
        reply_to(chunks([with_id("a", "open", ONE), with_id("a", "open", r#"{"n":2}"#)])).await;
    assert_eq!(calls_of(&reply), [r#"open{"n":1}"#, r#"open{"n":2}"#]);
    assert_ne!(reply.calls[0].id, reply.calls[1].id);
}

#[tokio::test]
async fn noise_is_skipped_but_a_damaged_event_is_not() {
    assert_eq!(
        reply_to(chunks([json!("ping"), json!("{not json"), json!(""), json!(7), text("hi")]))
            .await
            .text,
        "hi"
    );
    let failure =
        failure_of(chunks([text("hi"), json!(r#"{"choices":[{"delta":{"content":"the"#)])).await;
    assert!(failure.message.contains("damaged JSON"), "{failure}");
}

#[tokio::test]
async fn events_may_lack_their_blank_lines_or_their_field_names() {
    for prefix in ["data: ", ""] {
        let body = format!("{prefix}{}\n{prefix}{}\n{prefix}[DONE]\n", text("a"), text("b"));
        assert_eq!(reply_to(status(200, body)).await.text, "ab");
    }
}

#[tokio::test]
async fn text_may_be_a_number_or_hold_half_a_surrogate_pair() {
    let half = json!(r#"{"choices":[{"delta":{"content":"\u00b0\ud83d"}}]}"#);
    assert!(
        reply_to(chunks([delta(json!({"content": 21})), half]))
            .await
            .text
            .starts_with("21°\u{fffd}")
    );
}

#[tokio::test]
async fn an_empty_reply_is_a_failure_unless_it_says_why() {
    assert_eq!(failure_of(chunks([text(" \n")])).await.kind, FailureKind::Unavailable);
    assert_eq!(reply_to(chunks([finish("length")])).await.stop, Stop::OutputLimit);
    assert_eq!(reply_to(chunks([finish("content_filter")])).await.stop, Stop::Refused);
    let refusal = reply_to(chunks([delta(json!({"refusal": "I can't"}))])).await;
    assert_eq!((refusal.stop, &*refusal.text), (Stop::Refused, "I can't"));
}

#[tokio::test]
async fn usage_is_found_under_other_names_and_completed() {
    let usage_of = async |chunk| reply_to(chunks([text("hi"), chunk])).await.usage;
    let usage =
        json!({"prompt_tokens": "9", "completion_tokens": 2.0, "prompt_cache_hit_tokens": 4});
    for chunk in [json!({"x_groq": {"usage": usage}}), json!({"choices": [{"usage": usage}]})] {
        assert_eq!(usage_of(chunk).await, Some(Usage { input: 9, cached: 4, output: 2 }));
    }
    assert_eq!(
        usage_of(json!({"usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}))
            .await,
        None
    );
    assert!(usage_of(json!({"usage": {"prompt_tokens": 9}})).await.unwrap().output > 0);
    assert!(
        usage_of(json!({"usage": {"prompt_tokens": -1, "completion_tokens": 9}}))
            .await
            .unwrap()
            .input
            > 0
    );
}

#[tokio::test]
async fn roles_alternate_for_a_server_that_insists() {
    let mut talk = Talk::chat().await;
    talk.messages.extend([
        user("there"),
        calling("c1", "open", "{}"),
        result("c1", "done"),
        user("next"),
    ]);
    let messages = talk.corrected_by(error(400, "Unexpected role 'user' after role 'tool'")).await
        ["messages"]
        .take();
    let roles: Vec<_> =
        messages.as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(messages[0]["content"], "hi\n\nthere");
}

#[tokio::test]
async fn the_calls_of_another_model_get_the_placeholders_that_a_server_demands() {
    let mut talk = Talk::chat().await;
    talk.messages.extend([calling("c1", "open", "{}"), result("c1", "done")]);
    talk.corrected_by(error(400, "Missing `reasoning_content` field in the assistant message"))
        .await;
    let message = &talk
        .corrected_by(error(400, "Function call is missing a thought_signature"))
        .await["messages"][1];
    assert!(message["reasoning_content"].is_string());
    assert!(message["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string());
}

#[tokio::test]
async fn a_correction_is_tried_once_and_kept_only_if_it_works() {
    let mut talk = Talk::chat().await;
    talk.options.max_tokens = Some(50);
    talk.options.temperature = Some(1.into());
    let refusal = error(400, "Unknown field max_completion_tokens or max_tokens");
    assert_eq!(
        talk.attempt([refusal.clone(), refusal]).await.unwrap_err().kind,
        FailureKind::Rejected
    );
    assert_eq!(talk.request().await["max_completion_tokens"], 50);

    for message in [
        "max_completion_tokens is too large",
        "Unsupported parameter: 'temperature'",
        "'minLength' is unsupported",
    ] {
        assert_eq!(
            talk.attempt([error(400, message)]).await.unwrap_err().kind,
            FailureKind::Rejected
        );
    }
    let late = json!({"error": {"message": "Unknown field stream_options"}});
    assert!(talk.attempt([chunks([text("Open"), late])]).await.is_err());
}
