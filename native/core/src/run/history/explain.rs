//! A run's story. Its machine is deterministic, so replaying the log gives each step the very input
//! that it had, and nothing but the log needs storing.

use std::collections::HashMap;
use std::sync::Arc;

use emqx_agent_llm::Message;
use serde_json::{Value, json};

use super::Recorded;
use super::summary::{Status, usage};
use crate::data;
use crate::fault::Fault;
use crate::pipeline::step::ModelBrief;
use crate::run::machine::{Footprint, Run, Trail};
use crate::run::record::{ModelCall, Record, Seed};
use crate::session::{self, store::describe_message};
use crate::tool::{Output, outcome_to_json};

pub fn explain(recorded: Recorded, node: &str, max_context_bytes: u64) -> Value {
    let Recorded { mut summary, pipeline, records } = recorded;
    let Ok(seed) = Seed::of(&records) else {
        let mut story = summary.to_json(node);
        story["steps"] = json!([]);
        return story;
    };
    let mut run = Run::new(pipeline, &seed, max_context_bytes);
    let event = run.context.event().clone();
    run.trail = Some(Box::default());
    let (mut signals, mut retries, mut cancelled_by) = (HashMap::new(), Vec::new(), None);
    for logged in &records {
        match &logged.record {
            Record::Signalled { name, value } => _ = signals.entry(name.as_str()).or_insert(value),
            Record::Retried { by } => retries.push(json!({"by": by, "at": logged.at})),
            Record::Cancelled { by } if run.ending.is_none() => cancelled_by = Some(by),
            _ => {}
        }
        run.handle(logged, &mut Vec::new());
    }
    let mut trail = run.trail.take().unwrap_or_default();
    summary.ended_at.inspect(|ended_at| trail.cut_off(None, *ended_at));
    summary.usage = run.usage;

    let teller = Teller { signals, run_is_waiting: summary.status == Status::Waiting };
    let steps = std::mem::take(&mut trail.steps);
    let mut story = summary.to_json(node);
    story["topic"] = seed.message.topic.as_str().into();
    story["event"] = event;
    story["retries"] = retries.into();
    story["cancelled_by"] = json!(cancelled_by);
    story["steps"] = steps.into_iter().map(|step| teller.step(step, &mut trail)).collect();
    story["context"] = trail.afford(run.context.values().clone().into());
    story["truncated"] = trail.is_truncated.into();
    story
}

struct Teller<'a> {
    signals: HashMap<&'a str, &'a Value>,
    run_is_waiting: bool,
}

impl Teller<'_> {
    fn step(&self, step: Footprint, trail: &mut Trail) -> Value {
        let (approvals, last) = (self.approvals(&step), step.failures.last());
        let awaits_approval = approvals.iter().any(|approval| approval["status"] == "waiting");
        let status = match step.status {
            _ if step.is_skipped => "skipped".to_owned(),
            Status::Running if self.run_is_waiting || awaits_approval => Status::Waiting.name(),
            status => status.name(),
        };
        let cause = |fault: &Fault| json!({"code": fault.code, "reason": fault.reason});
        let failures = step.failures.iter().map(|(at, fault)| {
            let mut failure = cause(fault);
            failure["at"] = (*at).into();
            failure
        });
        let mut told = json!({
            "id": step.address.step,
            "type": step.type_name,
            "branches": step.address.branches,
            "status": status,
            "error": last.filter(|_| step.status == Status::Failed).map(|(_, fault)| cause(fault)),
            "attempts": if step.is_skipped { 0 } else { step.attempts },
            "failures": failures.collect::<Value>(),
            "started_at": step.started_at,
            "ended_at": step.ended_at,
            "duration_ms": step.ended_at.map(|ended_at| (ended_at - step.started_at).max(0)),
        });
        told["approvals"] = trail.afford(approvals.into());
        if let Some(tool) = &step.brief.tool {
            told["tool"] = (**tool).into();
        }
        if let Some(model) = &step.brief.model {
            let (conversation, tool_calls) = converse(&step, model);
            told["provider_name"] = model.target.provider_name.as_str().into();
            told["model"] = model.target.model.as_str().into();
            told["usage"] = usage(&step.records).to_json();
            told["conversation"] = trail.afford(conversation.into());
            told["tool_calls"] = trail.afford(tool_calls.into());
        }
        // A step without a `result_path` stores nothing, but its work still had an answer.
        told["output"] = match answer(&step).filter(|_| step.output.is_null()) {
            Some(output) if step.brief.tool.is_some() => trail.afford(output.to_json()),
            Some(output) => trail.afford(output.result.clone()),
            None => step.output,
        };
        told["input"] = step.brief.input;
        told
    }

    fn approvals(&self, step: &Footprint) -> Vec<Value> {
        let requests = step.records.iter().filter_map(|record| match record {
            Record::Asked(request) => Some(request),
            _ => None,
        });
        let signal = |id: &str| self.signals.get(id).copied();
        requests.map(|request| request.explain(signal(&request.id), step.ended_at)).collect()
    }
}

fn answer(step: &Footprint) -> Option<&Arc<Output>> {
    match step.records.last()? {
        Record::Performed { outcome, .. } => outcome.as_ref().ok(),
        _ => None,
    }
}

/// The messages of a model step, and its tool calls.
fn converse(step: &Footprint, model: &ModelBrief) -> (Vec<Value>, Vec<Value>) {
    let (mut replies, mut outcomes) = (Vec::new(), HashMap::new());
    for record in &step.records {
        match record {
            Record::Replied { reply, .. } => replies.push(reply),
            Record::Called { call, outcome, .. } => _ = outcomes.insert(*call, outcome),
            _ => {}
        }
    }
    let mut messages = vec![
        json!({"role": "system", "content": model.instructions}),
        describe_message(&session::user_message(step.brief.input.clone())),
    ];
    let mut calls = Vec::new();
    for (turn, reply) in (0..).zip(replies) {
        messages.push(describe_message(&Message::Assistant(reply.clone())));
        for (position, call) in (0..).zip(&reply.calls) {
            let outcome = outcomes.get(&ModelCall { turn, position });
            let result = outcome.map(|outcome| session::tool_message(call.id.clone(), outcome));
            messages.extend(result.as_ref().map(describe_message));
            let args = emqx_agent_json::parse(call.arguments.as_bytes());
            calls.push(json!({
                "id": call.id,
                "name": call.name,
                "tool": model.tools.get(&call.name),
                "args": args.unwrap_or_else(|_| call.arguments.as_str().into()),
                "output": outcome.map(|outcome| outcome_to_json(outcome)),
            }));
        }
    }
    let last_word = answer(step).map(|output| data::text(&output.result));
    messages.extend(last_word.map(|text| json!({"role": "assistant", "content": text})));
    (messages, calls)
}
