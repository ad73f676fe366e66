//! Reported ways in which "OpenAI-compatible" servers differ from OpenAI.

use crate::support::*;

fn byte_by_byte(body: &str) -> Response {
    Response {
        status: 200,
        pieces: body.bytes().map(|byte| vec![byte]).collect(),
        ..Response::default()
    }
}

fn usage(prompt: u64, completion: u64) -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion}})
}

/// The assistant message that `response` becomes in the next request.
async fn echo_of(response: Response) -> Value {
    let mut talk = Talk::chat().await;
    talk.turn(response).await;
    assert_eq!(talk.streamed, [""; 0]);
    talk.request().await["messages"][1].take()
}

#[tokio::test]
async fn d01_comments_are_keep_alives() {
    let body =
        format!(": OPENROUTER PROCESSING\n\n:\n\ndata: {}\n\n:\n\ndata: [DONE]\n\n", text("hi"));
    assert_eq!(reply_to(status(200, body)).await.text, "hi");
}

#[tokio::test]
async fn d02_lines_end_in_crlf_and_data_has_no_space() {
    let body = format!("data:{}\r\n\r\ndata:[DONE]\r\n\r\n", text("hi"));
    assert_eq!(reply_to(byte_by_byte(&body)).await.text, "hi");
}

#[tokio::test]
async fn d03_a_character_is_split_between_reads() {
    let body = format!("data: {}\n\ndata: [DONE]\n\n", text("温度 🌡"));
    assert_eq!(reply_to(byte_by_byte(&body)).await.text, "温度 🌡");
}

#[tokio::test]
async fn d04_the_stream_closes_after_the_finish_reason() {
    let body = format!("data: {}\n\ndata: {}", text("hi"), finish("stop"));
    assert_eq!(reply_to(status(200, &body)).await.text, "hi");
    assert_eq!(reply_to(status(200, &body).ending(Ending::Disconnect)).await.text, "hi");
}

#[tokio::test]
async fn d05_done_comes_without_a_finish_reason() {
    assert_eq!(reply_to(events([text("hi"), json!("[DONE]")])).await.stop, Stop::Finished);
    assert_eq!(failure_of(events([text("Open the val")])).await.kind, FailureKind::Unavailable);
}

#[tokio::test]
async fn d06_the_body_decides_between_json_and_events() {
    let call = json!({"id": "c1", "function": {"name": "open", "arguments": "{}"}});
    let whole = json!({"choices": [{"message": {"content": "hi", "tool_calls": [call, call]}}]});
    let mut talk = Talk::chat().await;
    let reply = talk
        .turn(status(200, format!("\n\n{whole:#}")).header("content-type: text/event-stream"))
        .await;
    assert_eq!((talk.streamed.concat(), reply.calls.len()), ("hi".into(), 2));
    assert_eq!(talk.last_request()["stream"], true);
    assert_eq!(
        reply_to(chunks([text("hi")]).header("content-type: application/json")).await.text,
        "hi"
    );
}

#[tokio::test]
async fn d07_filter_chunks_have_no_choices_or_no_delta() {
    let filter = json!({"choices": [{"content_filter_results": {}, "finish_reason": null}]});
    let first = json!({"id": "", "model": "", "choices": []});
    let reply =
        reply_to(events([first, text("hi"), finish("length"), filter, json!("[DONE]")])).await;
    assert_eq!((&*reply.text, reply.stop), ("hi", Stop::OutputLimit));
}

#[tokio::test]
async fn d08_usage_comes_without_choices_or_empty() {
    let counted = json!({"choices": null, "usage": {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": null}});
    let reply = reply_to(events([text("hi"), finish("stop"), counted, json!({"usage": {}})])).await;
    assert_eq!(reply.usage, Some(Usage { input: 7, cached: 0, output: 2 }));
    assert_eq!(reply_to(chunks([text("hi"), json!({"usage": {}})])).await.usage, None);
}

#[tokio::test]
async fn d09_usage_is_repeated() {
    let reply = reply_to(chunks([text("hi"), usage(7, 1), usage(7, 2), usage(7, 3)])).await;
    assert_eq!(reply.usage, Some(Usage { input: 7, cached: 0, output: 3 }));
}

#[tokio::test]
async fn d10_completion_tokens_leave_out_reasoning() {
    for (total, output) in [(331, 319), (5, 2)] {
        let usage =
            json!({"usage": {"prompt_tokens": 12, "completion_tokens": 2, "total_tokens": total}});
        assert_eq!(reply_to(chunks([text("hi"), usage])).await.usage.unwrap().output, output);
    }
}

#[tokio::test]
async fn d11_an_empty_finish_reason_is_none() {
    assert_eq!(reply_to(chunks([text("a"), finish(""), text("b")])).await.text, "ab");
    assert_eq!(failure_of(events([text("a"), finish("")])).await.kind, FailureKind::Unavailable);
}

#[tokio::test]
async fn d12_fragments_have_no_index() {
    let reply = reply_to(chunks([
        fragment(json!({"id": "a"}), "open", r#"{"n":"#),
        fragment(json!({"id": "b"}), "shut", r#"{"n":"#),
        fragment(json!({}), (), "2}"),
        fragment(json!({"id": "a"}), (), "1}"),
    ]));
    assert_eq!(calls_of(&reply.await), [r#"open{"n":1}"#, r#"shut{"n":2}"#]);
}

#[tokio::test]
async fn d13_parallel_calls_share_an_index() {
    let reply = reply_to(chunks([
        fragment(json!({"index": 0, "id": "a"}), "open", r#"{"n":1}"#),
        fragment(json!({"index": 0, "id": "b"}), "open", ""),
        fragment(json!({"index": 0}), (), r#"{"n":2}"#),
    ]));
    assert_eq!(calls_of(&reply.await), [r#"open{"n":1}"#, r#"open{"n":2}"#]);
}

#[tokio::test]
async fn d14_an_index_is_a_key_and_not_a_position() {
    let reply = reply_to(chunks([
        fragment(json!({"index": 4_000_000_000_u64, "id": "a"}), "open", "{"),
        fragment(json!({"index": 1, "id": "b"}), "shut", "{}"),
        fragment(json!({"index": 4_000_000_000_u64}), (), "}"),
    ]));
    assert_eq!(calls_of(&reply.await), ["open{}", "shut{}"]);
}

#[tokio::test]
async fn d15_calls_have_empty_ids() {
    let mut talk = Talk::chat().await;
    let call = fragment(json!({"id": ""}), "open", "{}");
    let calls = talk.turn(chunks([call.clone(), call])).await.calls;
    assert_ne!(calls[0].id, calls[1].id);
    let messages = &talk.request().await["messages"];
    assert_eq!(messages[1]["tool_calls"][1]["id"], calls[1].id);
    assert_eq!(messages[3]["tool_call_id"], calls[1].id);
}

#[tokio::test]
async fn d16_later_fragments_restate_the_id_and_name() {
    let reply = reply_to(chunks([
        fragment(json!({"index": 0, "id": "a"}), "open", r#"{"n""#),
        fragment(json!({"index": 0, "id": ""}), "", ":"),
        fragment(json!({"index": 0, "id": null}), "open", "{}"),
        fragment(json!({"index": 0, "id": "a"}), "open", "}"),
        fragment(json!({"index": 0, "id": ""}), "open", ""),
    ]));
    assert_eq!(
        reply.await.calls,
        [ToolCall { id: "a".into(), name: "open".into(), arguments: r#"{"n":{}}"#.into() }]
    );
}

#[tokio::test]
async fn d17_arguments_are_an_object() {
    let arguments: Value = serde_json::from_str(r#"{"n":0.10}"#).unwrap();
    let echo = echo_of(chunks([fragment(json!({"id": "a"}), "open", arguments)])).await;
    assert_eq!(echo["tool_calls"][0]["function"]["arguments"], r#"{"n":0.10}"#);
}

#[tokio::test]
async fn d18_arguments_are_empty() {
    for arguments in [json!(""), json!(null), json!("null"), json!(" ")] {
        let response = chunks([fragment(json!({"id": "a"}), "open", arguments)]);
        assert_eq!(calls_of(&reply_to(response.clone()).await), ["open{}"]);
        assert_eq!(echo_of(response).await["tool_calls"][0]["function"]["arguments"], "{}");
    }
}

#[tokio::test]
async fn d19_a_turn_with_calls_ends_in_stop() {
    let reply = reply_to(events([a_call(), finish("stop")])).await;
    assert_eq!((reply.calls.len(), reply.stop), (1, Stop::Finished));
}

#[tokio::test]
async fn d20_a_call_cut_by_the_limit_ends_as_tool_calls() {
    let mut talk = Talk::chat().await;
    talk.options.max_tokens = Some(50);
    let cut = fragment(json!({"id": "a"}), "open", r#"{"n":"#);
    assert_eq!(
        talk.turn(events([cut, finish("tool_calls"), usage(9, 50)])).await.stop,
        Stop::OutputLimit
    );
    assert_eq!(talk.turn(chunks([a_call(), usage(9, 50)])).await.stop, Stop::OutputLimit);
    assert_eq!(talk.turn(chunks([a_call(), usage(9, 49)])).await.stop, Stop::Finished);
    assert_eq!(talk.last_request()["messages"][1]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn d21_a_malformed_call_becomes_a_400() {
    let error = json!({"message": "Failed to call a function", "code": "tool_use_failed", "failed_generation": "<function=open>"});
    assert_eq!(
        failure_of(status(400, json!({"error": error}))).await.kind,
        FailureKind::Unavailable
    );
}

#[tokio::test]
async fn d22_reasoning_content_must_go_back() {
    let thought = |piece| delta(json!({"content": null, "reasoning_content": piece}));
    assert_eq!(
        echo_of(chunks([thought("Let me "), thought("see"), a_call()])).await["reasoning_content"],
        "Let me see"
    );
}

#[tokio::test]
async fn d23_reasoning_must_not_go_back() {
    for field in ["reasoning_content", "reasoning"] {
        let mut talk = Talk::chat().await;
        talk.turn(chunks([delta(json!({field: "hm"})), a_call()])).await;
        let request = talk
            .corrected_by(error(400, &format!("'messages.1': property '{field}' is unsupported")))
            .await;
        assert_eq!(request["messages"][1].get(field), None);

        talk.provider.base_url.push('/');
        assert_eq!(talk.request().await["messages"][1][field], "hm");
        talk.dialect.omit_reasoning = true;
        assert_eq!(talk.request().await, request);
    }
}

#[tokio::test]
async fn d24_reasoning_has_either_name_or_both() {
    let echo =
        echo_of(chunks([delta(json!({"reasoning": "hm", "reasoning_content": null})), a_call()]))
            .await;
    assert_eq!((&echo["reasoning"], echo.get("reasoning_content")), (&json!("hm"), None));
    let echo =
        echo_of(chunks([delta(json!({"reasoning": "hm", "reasoning_content": "hm"})), a_call()]))
            .await;
    assert_eq!((&echo["reasoning_content"], echo.get("reasoning")), (&json!("hm"), None));
}

#[tokio::test]
async fn d25_a_call_has_a_thought_signature() {
    let extra = json!({"google": {"thought_signature": "c2ln"}});
    let alone = delta(json!({"tool_calls": [{"extra_content": extra}]}));
    let echo = echo_of(chunks([a_call(), alone, fragment(json!({"id": "b"}), "shut", "{}")])).await;
    assert_eq!(
        (&echo["tool_calls"][0]["extra_content"], echo["tool_calls"][1].get("extra_content")),
        (&extra, None)
    );
}

#[tokio::test]
async fn d26_signatures_travel_in_reasoning_details() {
    let details = [
        json!({"type": "reasoning.text", "text": "hm"}),
        json!({"type": "reasoning.encrypted", "data": "c2ln"}),
    ];
    let stream = details
        .iter()
        .map(|detail| delta(json!({"reasoning_details": [detail]})))
        .chain([a_call()]);
    assert_eq!(echo_of(chunks(stream)).await["reasoning_details"], json!(details));

    let refusal = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "no signature"}}});
    assert_eq!(
        failure_of(status(400, refusal)).await.message,
        "HTTP 400: Provider returned error: no signature"
    );
}

#[tokio::test]
async fn d27_reasoning_is_inside_the_content() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "secret"}]});
    let parts = [delta(json!({"content": [thinking, {"type": "text", "text": "4"}]})), text("2")];
    let tags = [" <thi", "nk>sec", "ret</th", "ink>\n", "\n4", "2"].map(text);
    for response in [chunks(parts), chunks(tags)] {
        let mut talk = Talk::chat().await;
        assert_eq!(talk.turn(response).await.text, "42");
        assert_eq!(talk.streamed, ["4", "2"]);
    }
    for answer in ["<thin", " <b>a</b>", "a <think>b</think>"] {
        assert_eq!(reply_to(chunks([text(answer)])).await.text, answer);
    }
    assert_eq!(failure_of(chunks([text("<think>only")])).await.kind, FailureKind::Unavailable);
}

#[tokio::test]
async fn d28_max_completion_tokens_is_refused_or_ignored() {
    let mut talk = Talk::chat().await;
    talk.options.max_tokens = Some(50);
    let detail = json!([{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"], "msg": "Extra inputs are not permitted"}]);
    let request = talk
        .corrected_by(status(422, json!({"object": "error", "message": {"detail": detail}})))
        .await;
    assert_eq!((&request["max_tokens"], request.get("max_completion_tokens")), (&json!(50), None));

    talk.model = "other";
    assert_eq!(talk.request().await["max_completion_tokens"], 50);
    talk.dialect.use_max_tokens = true;
    assert_eq!(talk.request().await["max_tokens"], 50);
    let refusal =
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.");
    assert_eq!(talk.corrected_by(refusal).await["max_completion_tokens"], 50);
}

#[tokio::test]
async fn d29_call_ids_must_be_nine_letters_or_digits() {
    let is_short = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
    let mut talk = Talk::chat().await;
    let calls =
        [fragment(json!({"id": "D681PevKs"}), "open", "{}"), fragment(json!({}), "shut", "{}")];
    assert!(is_short(&talk.turn(chunks(calls)).await.calls[1].id));

    talk.messages.extend([calling("toolu_01", "open", "{}"), result("toolu_01", "done")]);
    let refusal =
        error(400, "Tool call id was toolu_01 but must be a-z, A-Z, 0-9, with a length of 9.");
    let messages = &talk.corrected_by(refusal).await["messages"];
    assert_eq!(messages[2]["tool_call_id"], "D681PevKs");
    assert!(is_short(messages[5]["tool_call_id"].as_str().unwrap()));
    assert_eq!(messages[4]["tool_calls"][0]["id"], messages[5]["tool_call_id"]);
}

#[tokio::test]
async fn d30_unknown_fields_are_refused_in_a_list() {
    let mut talk = Talk::chat().await;
    let refusal = json!([{"error": {"code": 400, "message": "Unknown name \"store\"", "status": "INVALID_ARGUMENT"}}]);
    let failure = talk.attempt([status(400, refusal)]).await.unwrap_err();
    assert_eq!(failure.message, "HTTP 400: Unknown name \"store\" (400, INVALID_ARGUMENT)");
    let minimal = json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "hi"}], "stream_options": {"include_usage": true}});
    assert_eq!(talk.last_request(), minimal);
}

#[tokio::test]
async fn d31_schema_keywords_and_stream_options_are_refused() {
    let schema = |name: Value| json!({"type": "object", "properties": {"minLength": {"anyOf": [name]}}, "const": {"minLength": 1}});
    let stripped = schema(json!({"type": "string"}));
    let mut talk = Talk::chat().await;
    talk.tools = vec![tool(schema(json!({"type": "string", "minLength": 1, "maxLength": 9})))];
    let request = talk.corrected_by(error(502, "Unsupported keyword minLength")).await;
    assert_eq!(request["tools"][0]["function"]["parameters"], stripped);
    let request = talk.corrected_by(error(400, "Unknown name \"stream_options\"")).await;
    assert_eq!(request.get("stream_options"), None);

    talk.provider.name = "silent".into();
    talk.dialect.omit_fields = vec!["stream_options".into()];
    talk.dialect.omit_schema_keywords = vec!["minLength".into(), "maxLength".into()];
    assert_eq!(talk.request().await, request);
}

#[tokio::test]
async fn a_schema_that_is_valid_but_not_plain_enough_is_simplified() {
    let mut talk = Talk::chat().await;
    talk.tools = vec![
        tool(json!({"type": "object", "anyOf": [{"required": ["a"]}]})),
        tool(json!({"type": "object", "properties": {"a": {"type": ["array", "null"]}}})),
    ];
    let refusal =
        "Invalid schema for function 'a': In context=(), object schema missing properties.";
    let request = talk.corrected_by(error(400, refusal)).await;
    let sent = |index: usize| &request["tools"][index]["function"]["parameters"];
    assert_eq!(*sent(0), json!({"type": "object", "properties": {}}));
    assert_eq!(sent(1)["properties"]["a"]["items"], json!({}));
}

#[tokio::test]
async fn d32_a_result_needs_no_response_format() {
    let mut talk = Talk::chat().await;
    talk.tools = vec![ToolSpec {
        name: "set_result".into(),
        ..tool(json!({"type": "object", "required": ["ok"]}))
    }];
    let request = talk.request().await;
    assert_eq!(
        (&request["tools"][0]["function"]["name"], request.get("response_format")),
        (&json!("set_result"), None)
    );
}

#[tokio::test]
async fn d33_a_server_needs_a_field_of_its_own() {
    let mut talk = Talk::chat().await;
    talk.options.extra =
        serde_json::from_value(json!({"enable_thinking": false, "stream": false})).unwrap();
    let request = talk.request().await;
    assert_eq!((&request["enable_thinking"], &request["stream"]), (&json!(false), &json!(true)));
}

#[tokio::test]
async fn d34_an_error_follows_http_200() {
    let kinds = [
        (429, FailureKind::RateLimited),
        (402, FailureKind::QuotaSpent),
        (400, FailureKind::Rejected),
        (502, FailureKind::Unavailable),
    ];
    for (code, kind) in kinds {
        for choices in [json!([]), json!([{"delta": {}, "finish_reason": "error"}])] {
            let error = json!({"error": {"code": code, "message": "no"}, "choices": choices});
            assert_eq!(failure_of(chunks([text("Open"), error])).await.kind, kind);
        }
    }
    assert_eq!(
        failure_of(chunks([text("Open"), finish("error")])).await.kind,
        FailureKind::Unavailable
    );
}
