use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::catalog::Definition;
use crate::definition;
use crate::fault::Code;
use crate::host::Message;
use crate::tool::Outcome;

/// A run on a fake clock, with the work and the timers that it is waiting for.
struct Bench {
    run: Run,
    now: Millis,
    open: Vec<(Address, Option<Millis>)>,
}

impl Bench {
    fn new(mut pipeline: Value, event: Value) -> Self {
        pipeline["pipeline_id"] = "p".into();
        pipeline["trigger"] = json!({"topic": "$evt/#"});
        let (pipeline, document) =
            Pipeline::compile(definition::object(pipeline).unwrap()).unwrap();
        let message = Message {
            topic: "$evt/a".into(),
            payload: event.to_string().into(),
            ..Message::default()
        };
        let seed = Seed { message: Arc::new(message), extra: Value::Null };
        let run = Run::new(Entry::unsaved(pipeline, document), &seed, 10_000);
        let mut bench = Self { run, now: 0, open: Vec::new() };
        bench.handle(Record::Started);
        bench
    }

    fn handle(&mut self, record: Record) {
        let mut effects = Vec::new();
        self.run.handle(&Logged { at: self.now, record }, &mut effects);
        for effect in effects {
            match effect {
                Effect::Perform { address, .. } => self.open.push((address, None)),
                Effect::SetTimer { address, until } => self.open.push((address, Some(until))),
                Effect::Cancel(address) => self.open.retain(|(open, _)| !address.encloses(open)),
            }
        }
    }

    fn waiting(&self) -> Vec<&str> {
        self.open.iter().map(|(address, _)| &*address.step).collect()
    }

    /// Ends the `nth` open work with this outcome, or lets the `nth` timer run out.
    fn finish(&mut self, nth: usize, outcome: Outcome) {
        match self.open.remove(nth) {
            (address, None) => self.handle(Record::Performed { address, outcome, usage: None }),
            (address, Some(until)) => {
                self.now = until;
                self.handle(Record::Elapsed(address));
            }
        }
    }

    fn failure(&self) -> (Option<&str>, Code) {
        let failure = self.run.ending.as_ref().unwrap().as_ref().unwrap_err();
        (failure.step.as_deref(), failure.fault.code)
    }

    fn value(&self, name: &str) -> &Value {
        crate::data::Scope::get(&self.run.context, name).unwrap()
    }
}

fn call(id: &str) -> Value {
    json!({"id": id, "type": "call_tool", "tool": "message__publish@t", "result_path": format!("$.{id}")})
}

fn with(mut step: Value, field: &str, value: Value) -> Value {
    step[field] = value;
    step
}

fn ok(result: Value) -> Outcome {
    Ok(Arc::new(result.into()))
}

fn failed() -> Outcome {
    Err(Code::ToolFailed.because("no"))
}

#[test]
fn steps_run_in_order_and_store_their_results() {
    let mut bench = Bench::new(json!({"steps": [call("a"), call("b")]}), json!(1));
    assert_eq!(bench.waiting(), ["a"]);
    bench.finish(0, ok(json!(7)));
    assert_eq!(bench.value("a"), &json!({"status": "ok", "result": 7}));
    assert_eq!(bench.waiting(), ["b"]);
    bench.finish(0, ok(json!(8)));
    assert_eq!(bench.run.ending, Some(Ok(())));
}

#[test]
fn break_compares_as_text() {
    let breaks = |eq: Value, not: bool, event: &str| {
        let step = json!({"id": "b", "type": "break", "path": "$.event", "eq": eq, "not": not});
        Bench::new(json!({"steps": [step, call("a")]}), event.parse().unwrap()).run.ending.is_some()
    };
    assert!(breaks(Value::Null, false, "true") && breaks(Value::Null, true, "false"));
    assert!(
        breaks(json!("20"), false, "20.0")
            && breaks(json!(200), false, "\"200\"")
            && breaks(json!(""), false, "[]")
    );
    assert!(
        !breaks(json!("2"), false, "20")
            && !breaks(json!("12345678901234567890"), false, "12345678901234567891")
    );
}

#[test]
fn a_failed_step_fails_the_run_unless_it_says_continue() {
    let mut bench = Bench::new(
        json!({"steps": [with(call("a"), "on_error", json!("continue")), call("b")]}),
        json!(1),
    );
    bench.finish(0, failed());
    assert_eq!(
        bench.value("a"),
        &json!({"status": "error", "reason": "no", "code": "tool_failed"})
    );
    bench.finish(0, failed());
    assert_eq!(bench.failure(), (Some("b"), Code::ToolFailed));
}

#[test]
fn retries_back_off_and_end() {
    let step = with(call("a"), "retry", json!({"attempts": 3, "backoff_ms": 100}));
    let mut bench = Bench::new(json!({"steps": [step]}), json!(1));
    for _ in 0..5 {
        bench.finish(0, failed());
    }
    assert_eq!((bench.now, bench.failure()), (300, (Some("a"), Code::ToolFailed)));
}

#[test]
fn an_unknown_outcome_is_not_retried() {
    let mut bench =
        Bench::new(json!({"steps": [with(call("a"), "retry", json!({"attempts": 3}))]}), json!(1));
    bench.finish(0, Err(Code::OutcomeUnknown.because("cut")));
    assert_eq!(bench.failure(), (Some("a"), Code::OutcomeUnknown));
}

#[test]
fn on_failure_sees_the_error_and_the_run_still_fails() {
    let mut bench =
        Bench::new(json!({"steps": [call("a")], "on_failure": [call("tell")]}), json!(1));
    bench.finish(0, failed());
    assert_eq!(bench.value("error"), &json!({"code": "tool_failed", "reason": "no", "step": "a"}));
    bench.finish(0, Err(Code::Timeout.because("late")));
    assert_eq!(bench.failure(), (Some("a"), Code::ToolFailed));
}

#[test]
fn a_failed_branch_lets_the_others_end_first() {
    let step = json!({"id": "both", "type": "parallel", "branches": [[call("a")], [call("b")]]});
    let mut bench = Bench::new(json!({"steps": [step, call("c")]}), json!(1));
    bench.finish(0, failed());
    assert_eq!((bench.waiting(), &bench.run.ending), (vec!["b"], &None));
    bench.finish(0, ok(json!(1)));
    assert_eq!(bench.failure(), (Some("a"), Code::ToolFailed));
}

#[test]
fn a_step_that_holds_steps_times_out() {
    let step =
        json!({"id": "both", "type": "parallel", "timeout_ms": 50, "branches": [[call("a")]]});
    let mut bench = Bench::new(json!({"steps": [step]}), json!(1));
    bench.finish(1, failed());
    assert_eq!((bench.waiting(), bench.failure()), (vec![], (Some("both"), Code::Timeout)));
}

#[test]
fn the_context_is_bounded() {
    let mut bench = Bench::new(json!({"steps": [call("a")]}), json!(1));
    bench.finish(0, ok(json!("x".repeat(10_000))));
    assert_eq!(bench.failure(), (Some("a"), Code::ContextTooLarge));
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn retries_finish_each_step_exactly_once(
        mut moves in prop::collection::vec((any::<prop::sample::Index>(), any::<bool>()), 0..40),
    ) {
        let both = json!({"id": "both", "type": "parallel", "branches": [[call("a"), call("b")], [call("c")]]});
        let each = json!({"id": "each", "type": "foreach", "items": "$.event", "steps": [both, call("d")],
                          "concurrency": 2, "result_path": "$.all"});
        let mut bench = Bench::new(json!({"steps": [call("first"), each, call("last")]}), json!([1, 2, 3]));
        let mut finished = std::collections::HashSet::new();
        while bench.run.ending != Some(Ok(())) {
            if bench.run.ending.is_some() {
                bench.handle(Record::Retried { by: "admin".into() });
            }
            let (nth, fails) = moves.pop().map_or((0, false), |(nth, fails)| (nth.index(bench.open.len()), fails));
            prop_assert!(!finished.contains(&bench.open[nth].0));
            finished.extend((!fails).then(|| bench.open[nth].0.clone()));
            bench.finish(nth, if fails { failed() } else { ok(json!(1)) });
        }
        prop_assert_eq!(finished.len(), 2 + 3 * 4);
        prop_assert!(bench.value("all").as_array().unwrap().iter().all(|item| item.as_object().unwrap().len() == 4));
    }

    #[test]
    fn foreach_keeps_item_order_and_its_concurrency(
        skipped in prop::collection::vec(any::<bool>(), 0..12),
        concurrency in 1..5usize,
        mut choices in prop::collection::vec(any::<prop::sample::Index>(), 12),
    ) {
        let steps = json!([{"id": "skip", "type": "break", "path": "$.item"}, call("a")]);
        let each = json!({"id": "each", "type": "foreach", "items": "$.event", "steps": steps,
                          "concurrency": concurrency, "result_path": "$.all"});
        let mut bench = Bench::new(json!({"steps": [each]}), json!(skipped));
        while bench.run.ending.is_none() {
            prop_assert!(bench.open.len() <= concurrency);
            let nth = choices.pop().unwrap().index(bench.open.len());
            bench.finish(nth, ok(json!(bench.open[nth].0.branches[0])));
        }
        let written = |(index, skipped): (usize, &bool)| {
            if *skipped { json!({}) } else { json!({"a": {"status": "ok", "result": index}}) }
        };
        prop_assert_eq!(bench.value("all"), &skipped.iter().enumerate().map(written).collect::<Value>());
    }
}
