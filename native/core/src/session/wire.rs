//! Frames as JSON, on `$sess/in/<sid>` and `$sess/out/<sid>`.

use std::sync::Arc;

use emqx_agent_llm::Message;
use serde_json::{Value, json};

use super::amendment::Amendment;
use super::machine::{Asker, Ids};
use super::{Frame, Input, Request, Setup, SetupChange, Usage, user_message};
use crate::data::{self, images};
use crate::definition::{self, Document, Invalid};
use crate::engine::Engine;
use crate::fault::Code;
use crate::{Verdict, host};

/// Takes an operator's message under `$sess`.
pub fn accept(engine: &Arc<Engine>, message: host::Message) -> Verdict {
    let Some(sid) =
        message.topic.strip_prefix("$sess/in/").filter(|sid| !sid.is_empty() && !sid.contains('/'))
    else {
        return Verdict::Ignored;
    };
    engine.sessions.take_frame(
        engine,
        sid.into(),
        engine.admit_request(&message),
        message.payload.clone(),
    );
    Verdict::Taken
}

pub(super) fn read_frame(payload: &[u8]) -> Input {
    let frame = emqx_agent_json::parse(payload)
        .map_err(|error| Invalid::new(format!("the frame is not JSON: {error}")));
    let id = |field| {
        Some(data::text(frame.as_ref().ok()?.get(field).filter(|id| !id.is_null())?).into())
    };
    let ids = Ids { iid: id("iid"), trace_id: id("trace_id") };
    frame
        .and_then(|frame| definition::object(frame).map_err(|invalid| invalid.within("frame")))
        .and_then(|frame| read_input(frame, &ids))
        .unwrap_or_else(|invalid| {
            Input::Malformed(Code::InvalidFrame.because(invalid.to_string()), ids)
        })
}

fn read_input(mut frame: Document, ids: &Ids) -> Result<Input, Invalid> {
    match frame.get("type").and_then(Value::as_str).map(definition::type_name).as_deref() {
        Some("request") => {
            let input =
                frame.shift_remove("input").ok_or_else(|| Invalid::field("input", "is missing"))?;
            let amendment: Box<Amendment> = definition::parse(frame)?;
            let (Ids { iid, trace_id }, persistent) = (ids.clone(), amendment.persistent);
            let request = Request::following(user_message(input), SetupChange::Amend(amendment));
            Ok(Input::Request(
                Box::new(Request { iid, trace_id, persistent, ..request }),
                Asker::Topic,
            ))
        }
        Some("tool_result") => {
            let call_id = frame.get("call_id").and_then(Value::as_str).map(str::to_owned);
            let call_id = call_id.ok_or_else(|| {
                Invalid::field("call_id", "must be the text that the tool_request gave")
            })?;
            let response = frame.shift_remove("response").filter(|response| !response.is_null());
            Ok(Input::ToolResult(
                read_response(call_id, response.unwrap_or_else(|| json!({})))?,
                Asker::Topic,
            ))
        }
        Some("event") => Ok(Input::Event(
            user_message(frame.shift_remove("event").unwrap_or_else(|| frame.into())),
            None,
        )),
        Some("stop") => Ok(Input::Stop),
        _ => Err(Invalid::field("type", "must be request, tool_result, event or stop")),
    }
}

fn read_response(call_id: String, mut response: Value) -> Result<Message, Invalid> {
    let attachments =
        response.as_object_mut().and_then(|response| response.shift_remove("attachments"));
    let images =
        attachments.iter().filter_map(Value::as_array).flatten().map(images::from_attachment);
    let images = images.collect::<Option<_>>().ok_or_else(|| {
        Invalid::field(
            "response.attachments",
            "each must be an image, with its mime_type and base64 data, or an http or https url",
        )
    })?;
    let shown = response.get("result").filter(|_| response["status"] == "ok").unwrap_or(&response);
    Ok(Message::ToolResult {
        call_id,
        text: data::to_string(shown).into(),
        is_error: response["status"] == "error",
        images,
    })
}

/// The JSON frames for one of ours: a round has one for each call.
pub(super) fn write_frames(frame: &Frame, sid: &str, ids: &Ids, usage: Usage) -> Vec<Value> {
    let mut frames = match frame {
        Frame::Chunk(chunk) => {
            vec![json!({"type": "intermediate", "chunk_type": "content", "chunk": chunk})]
        }
        Frame::Discard => {
            vec![json!({"type": "intermediate", "chunk_type": "discard", "chunk": ""})]
        }
        Frame::Round { calls, .. } => {
            let request = |call: &super::ToolRequest| {
                let mut frame =
                    json!({"type": "tool_request", "call_id": call.call_id, "tool": call.tool});
                frame["args"] = call.args.clone();
                frame
            };
            calls.iter().map(request).collect()
        }
        Frame::End { outcome: Ok(answer), .. } => {
            let mut frame = json!({"type": "final", "text": answer.text, "finish_reason": "stop"});
            frame["result"] = answer.value().unwrap_or_else(|| json!({"summary": answer.text}));
            vec![frame]
        }
        Frame::End { outcome: Err(fault), .. } => {
            vec![json!({"type": "error", "reason": fault.reason, "code": fault.code})]
        }
    };
    for frame in &mut frames {
        frame["sid"] = sid.into();
        frame["iid"] = ids.iid.as_deref().into();
        frame["trace_id"] = ids.trace_id.as_deref().into();
        frame["usage"] = usage.to_json();
    }
    frames
}

/// A run's request, as a client would have written it.
pub fn request_frame(setup: &Setup, input: &Value, persistent: bool) -> Value {
    let mut frame = json!({
        "type": "request",
        "provider_name": setup.targets[0].provider_name,
        "model": setup.targets[0].model,
        "instructions": setup.instructions,
        "tools": setup.toolbox.specs,
        "persistent": persistent,
        "max_tokens": setup.options.max_tokens,
        "max_total_tokens": setup.limits.max_total_tokens,
    });
    frame["input"] = input.clone();
    frame
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn problem(frame: Value) -> String {
        match read_frame(frame.to_string().as_bytes()) {
            Input::Malformed(fault, _) => fault.reason,
            _ => String::new(),
        }
    }

    #[test]
    fn a_malformed_frame_names_the_field() {
        assert!(problem(json!({"type": "hello"})).starts_with("type:"));
        assert!(problem(json!({"type": "request"})).starts_with("input:"));
        assert!(
            problem(json!({"type": "request", "input": 1, "max_tokens": 0}))
                .starts_with("max_tokens:")
        );
        assert!(
            problem(json!({"type": "request", "input": 1, "tools": [{}]}))
                .starts_with("tools[0]: missing field `name`")
        );
        assert!(problem(json!({"type": "tool_result"})).starts_with("call_id:"));
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn a_damaged_frame_is_read_or_called_invalid(
            frame in prop::sample::select(&[
                r#"{"type":"request","provider_name":"p","model":"m","input":{"a":"data:image/png;base64,AAAA"},"tool_choice":{"name":"f"},"tools":[{"name":"f","parameters":{"properties":{"a":{"$ref":"a","pattern":"é+"}}}}],"temperature":0.5,"max_tokens":9}"#,
                r#"{"type":"tool_result","call_id":"c","response":{"status":"ok","result":[1],"attachments":[{"mime_type":"image/png","data":"AAAA"},{"url":"http://a/b"}]}}"#,
                r#"{"type":"event","trace_id":7,"event":["data:image/jpeg;base64,/9j/",{"é":null}]}"#,
            ]),
            damage in prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, r#"[#é温"\[\]{}:,;/.0e-]{0,2}|null|9{20}"#), 1..4),
        ) {
            let mut bytes = frame.as_bytes().to_vec();
            for (position, length, text) in damage {
                let start = position.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + length), text.into_bytes());
            }
            match read_frame(&bytes) {
                Input::Malformed(fault, _) => prop_assert_eq!(fault.code, Code::InvalidFrame),
                Input::Request(request, _) => {
                    let SetupChange::Amend(amendment) = request.setup else { panic!("a frame amends") };
                    prop_assert!(amendment.apply(None).err().is_none_or(|invalid| !invalid.field.is_empty()));
                }
                _ => {}
            }
        }

        #[test]
        fn any_frame_is_read_or_refused_with_its_iid(
            kind in "request|tool_result|event|stop|x",
            fields in prop::collection::vec((
                "input|tools|model|call_id|response|tool_choice|fallbacks|temperature|instructions",
                r#"null|-1|0\.5|"a"|\[\]|\[\{\}\]|\{"attachments":(1|\[1\]|\[\])\}|\[\{"name":"f","parameters":(1|"\{")\}\]"#,
            ), 0..5),
        ) {
            let fields: String = fields.iter().map(|(name, value)| format!(r#","{name}":{value}"#)).collect();
            match read_frame(format!(r#"{{"type":"{kind}","iid":"i"{fields}}}"#).as_bytes()) {
                Input::Malformed(_, ids) => prop_assert_eq!(ids.iid.as_deref(), Some("i")),
                Input::Request(request, _) => {
                    let SetupChange::Amend(amendment) = request.setup else { panic!("a frame amends") };
                    prop_assert_eq!(amendment.apply(None).err().map(|invalid| invalid.field), Some("provider_name".into()));
                }
                _ => prop_assert!(kind != "x" && kind != "request"),
            }
        }
    }
}
