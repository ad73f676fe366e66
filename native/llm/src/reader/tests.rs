//! Properties of reading that hold for every provider type.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::anthropic::Messages;
use crate::openai::Chat;
use crate::openai_response::Responses;
use crate::{FailureKind, Options, ProviderKind, redact};

const KINDS: [ProviderKind; 3] =
    [ProviderKind::Openai, ProviderKind::OpenaiResponse, ProviderKind::Anthropic];

/// Reads a body, and checks what holds for every reply.
fn read<'a>(
    kind: ProviderKind,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Reply, Failure> {
    fn read_as<'a, A: Adapter>(
        pieces: impl IntoIterator<Item = &'a [u8]>,
        streamed: &mut String,
    ) -> Result<Reply, Failure> {
        let provider = Provider {
            name: "p".into(),
            kind: ProviderKind::default(),
            base_url: String::new(),
            api_key: String::new(),
            anthropic_version: None,
        };
        let options = Options::default();
        let request = Request {
            model: "m",
            instructions: "",
            messages: &[],
            tools: &[],
            options: &options,
            idle_timeout: Duration::MAX,
        };
        let mut on_text = |piece: &str| streamed.push_str(piece);
        let mut reader = Reader::<A>::new(&mut on_text);
        pieces.into_iter().try_for_each(|piece| reader.push(piece))?;
        reader.finish(None, &provider, &request)
    }
    let mut streamed = String::new();
    let reply = match kind {
        ProviderKind::Openai => read_as::<Chat>(pieces, &mut streamed),
        ProviderKind::OpenaiResponse => read_as::<Responses>(pieces, &mut streamed),
        ProviderKind::Anthropic => read_as::<Messages>(pieces, &mut streamed),
    }?;
    assert!(reply.text.starts_with(&streamed));
    assert!(reply.calls.iter().all(|call| !call.id.is_empty() && !call.arguments.is_empty()));
    Ok(reply)
}

/// A reply with reasoning, `text` and one call, cut into deltas of `size` characters. Only the
/// events from the returned position on say that it is whole.
fn events(kind: ProviderKind, text: &str, arguments: &str, size: usize) -> (Vec<Value>, usize) {
    let deltas = |whole: &str, event: &dyn Fn(String) -> Value| -> Vec<Value> {
        whole
            .chars()
            .collect::<Vec<_>>()
            .chunks(size)
            .map(|piece| event(piece.iter().collect()))
            .collect()
    };
    let chat =
        |delta: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
    let call = |fragment: Value| chat(json!({"tool_calls": [fragment]}));
    let start = |index, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let block = |index, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let (content, ending) = match kind {
        ProviderKind::Openai => (
            [
                deltas(&format!("<think>a < b</think>\n{text}"), &|piece| {
                    chat(json!({"content": piece}))
                }),
                vec![call(json!({"index": 0, "id": "c1", "function": {"name": "f"}}))],
                deltas(arguments, &|piece| {
                    call(json!({"index": 0, "function": {"arguments": piece}}))
                }),
            ],
            vec![
                json!({"choices": [{"finish_reason": "tool_calls"}]}),
                json!({"usage": {"prompt_tokens": 5, "total_tokens": 9}}),
            ],
        ),
        ProviderKind::OpenaiResponse => (
            [
                deltas(
                    text,
                    &|piece| json!({"type": "response.output_text.delta", "output_index": 0, "delta": piece}),
                ),
                vec![
                    json!({"type": "response.output_item.done", "output_index": 1, "item": {"type": "reasoning", "encrypted_content": "e"}}),
                    json!({"type": "response.output_item.added", "output_index": 2, "item": {"type": "function_call", "call_id": "c1", "name": "f"}}),
                ],
                deltas(
                    arguments,
                    &|piece| json!({"type": "response.function_call_arguments.delta", "output_index": 2, "delta": piece}),
                ),
            ],
            vec![
                json!({"type": "response.completed", "response": {"output": [{"type": "message", "content": [{"text": text}]}], "usage": {"input_tokens": 5}}}),
            ],
        ),
        ProviderKind::Anthropic => (
            [
                [
                    vec![start(0, json!({"type": "text", "text": ""}))],
                    deltas(text, &|piece| block(0, json!({"text": piece}))),
                ]
                .concat(),
                vec![
                    start(1, json!({"type": "thinking", "thinking": "t", "signature": "s"})),
                    start(2, json!({"type": "tool_use", "id": "c1", "name": "f", "input": {}})),
                ],
                deltas(arguments, &|piece| block(2, json!({"partial_json": piece}))),
            ],
            vec![
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
                json!({"type": "message_stop"}),
            ],
        ),
    };
    let content = content.concat();
    let position = content.len();
    ([content, ending].concat(), position)
}

fn stream(events: &[Value], line_end: &str) -> Vec<u8> {
    events
        .iter()
        .flat_map(|event| format!("data: {event}{line_end}{line_end}").into_bytes())
        .collect()
}

fn pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| pointers(value, format!("{pointer}/{key}"), all))
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, value)| pointers(value, format!("{pointer}/{at}"), all))
        }
        _ => {}
    }
    all.push(pointer);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_split_of_deltas_and_bytes_gives_the_same_reply(
        kind in prop::sample::select(&KINDS),
        text in "[a-z温🌡][ -~\n温🌡]{0,30}",
        argument in "[{}\"\\\\a温]{0,12}",
        size in 1..9_usize,
        line_end in "\n|\r\n|\r",
        cuts in prop::collection::vec(any::<Index>(), 0..40),
    ) {
        let arguments = json!({"a": argument, "b": {}}).to_string();
        let bytes = ["\u{feff}".as_bytes(), &stream(&events(kind, &text, &arguments, size).0, &line_end)].concat();
        let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]).collect();
        cuts.sort_unstable();
        let reply = read(kind, cuts.windows(2).map(|cut| &bytes[cut[0]..cut[1]])).unwrap();
        prop_assert_eq!((&reply.text, &reply.calls[0].arguments, reply.calls.len()), (&text, &arguments, 1));
        prop_assert_eq!(reply, read(kind, [&bytes[..]]).unwrap());
    }

    #[test]
    fn arbitrary_bytes_give_no_reply_and_no_panic(
        kind in prop::sample::select(&KINDS),
        opening in "|data: |data: \\{\"|\\{\"error\":|event: error\ndata: ",
        bytes in prop::collection::vec(any::<u8>(), 0..200),
        key in ".{0,20}",
    ) {
        let failure = read(kind, [opening.as_bytes(), &bytes]).unwrap_err();
        prop_assert!(!redact::publishable(&failure.message, &key).contains('\n'));
    }

    #[test]
    fn a_damaged_stream_is_read_or_worth_another_try(
        kind in prop::sample::select(&KINDS),
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = stream(&events(kind, "温度 ok", r#"{"a":1}"#, 3).0, "\n");
        for (position, byte) in damage {
            *position.get_mut(&mut bytes) = byte;
        }
        if let Err(failure) = read(kind, [&bytes[..]]) {
            prop_assert_eq!(failure.kind, FailureKind::Unavailable);
        }
    }
}

#[test]
fn a_stream_cut_at_any_byte_before_its_end_is_a_failure() {
    for kind in KINDS {
        let (events, ending) = events(kind, "Open the valve", r#"{"a":1}"#, 8);
        let bytes = stream(&events[..=ending], "\n");
        for length in 0..bytes.len() - "\n\n".len() {
            assert_eq!(read(kind, [&bytes[..length]]).unwrap_err().kind, FailureKind::Unavailable);
        }
    }
}

#[test]
fn a_character_may_be_split_between_reads() {
    for kind in KINDS {
        let bytes = stream(&events(kind, "温度 🌡", "{}", 2).0, "\r\n");
        assert_eq!(read(kind, bytes.chunks(1)).unwrap().text, "温度 🌡");
    }
}

#[test]
fn no_field_of_any_type_makes_an_event_unreadable() {
    let others = [
        json!(null),
        json!(true),
        json!(-1),
        json!(1.5),
        json!("x"),
        json!([]),
        json!([[1]]),
        json!({}),
    ];
    for kind in KINDS {
        let events = Value::from(events(kind, "ok", "{}", 99).0);
        let mut all = Vec::new();
        pointers(&events, String::new(), &mut all);
        for (pointer, other) in all
            .iter()
            .filter(|at| !at.is_empty())
            .flat_map(|at| others.iter().map(move |other| (at, other)))
        {
            let mut changed = events.clone();
            *changed.pointer_mut(pointer).unwrap() = other.clone();
            if let Err(failure) = read(kind, [&stream(changed.as_array().unwrap(), "\n")[..]]) {
                let lacks_something = ["cut off", "belong to no tool call"]
                    .iter()
                    .any(|cause| failure.message.contains(cause));
                assert!(lacks_something, "{kind:?} {pointer} = {other}: {failure}");
            }
        }
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    for kind in KINDS {
        for field in ["choices", "delta", "usage", "error", "content", "output"] {
            assert!(read(kind, [format!(r#"data: {{"{field}":{deep}}}"#).as_bytes()]).is_err());
        }
    }
}

#[test]
fn lines_replies_calls_and_responses_are_bounded() {
    let refusal = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let failure = read(ProviderKind::Openai, pieces).unwrap_err();
        assert_eq!(failure.kind, FailureKind::Rejected);
        failure.message
    };
    let filler = "x".repeat(1 << 16);
    for (opening, bound) in
        [("data: ", "in one event"), ("{\"", "in one event"), (":", "in one response")]
    {
        let mut endless =
            [opening.as_bytes()].into_iter().chain(std::iter::repeat(filler.as_bytes()));
        assert!(refusal(&mut endless).contains(bound));
    }
    for field in ["content", "reasoning", "refusal"] {
        let event = stream(&[json!({"choices": [{"delta": {field: filler}}]})], "\n");
        assert!(refusal(&mut std::iter::repeat(&event[..])).contains("of text"));
    }
    let call = stream(
        &[
            json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}}]}),
        ],
        "\n",
    );
    assert!(refusal(&mut std::iter::repeat(&call[..])).contains("256 tool calls"));
}

#[test]
fn an_error_line_fails_the_reply_wherever_the_body_is_split() {
    let text = json!({"choices": [{"delta": {"content": "error: none"}}]});
    let said = format!("data: {text}\n\n");
    for ending in ["", "\n\ndata: [DONE]\n\n"] {
        let body = format!("{said}error: {}{ending}", json!({"message": "the slot is gone"}));
        for size in 1..body.len() {
            let failure = read(ProviderKind::Openai, body.as_bytes().chunks(size)).unwrap_err();
            assert!(failure.to_string().contains("the slot is gone"), "{failure}");
        }
    }
    let body = format!("{said}errors: 0\n\ndata: [DONE]\n\n");
    assert_eq!(read(ProviderKind::Openai, body.as_bytes().chunks(1)).unwrap().text, "error: none");
}

#[test]
fn a_chunk_that_resembles_the_last_keeps_all_that_it_says() {
    let chunk = |delta: Value| json!({"choices": [{"delta": delta}]});
    let call = json!([{"index": 0, "id": "c1", "function": {"name": "f", "arguments": "{}"}}]);
    let events = [
        chunk(json!({"content": "a"})),
        chunk(json!({"content": "b"})),
        chunk(json!({"content": "\"c\"\n"})),
        chunk(json!({"content": "d", "reasoning": "r"})),
        chunk(json!({"content": "e", "reasoning": "r"})),
        chunk(json!({"content": "f", "tool_calls": call, "role": "assistant"})),
        json!({"choices": [{"finish_reason": "tool_calls"}]}),
    ];
    let reply = read(ProviderKind::Openai, [&stream(&events, "\n")[..]]).unwrap();
    assert_eq!((&*reply.text, reply.calls.len()), ("ab\"c\"\ndef", 1));
    assert_eq!(reply.echo.unwrap().parts, r#"{"reasoning":"rr"}"#);
}
