use emqx_agent_llm::{Image, Stop, ToolCall};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::data::Schema;
use crate::model::Target;
use crate::session::{Limits, Toolbox, tool_message, user_message};

/// A session on a fake clock, with what it has asked for so far.
struct Bench {
    session: Session,
    call: Option<ModelCall>,
    frames: Vec<Frame>,
    stored: Option<Box<Conversation>>,
}

impl Bench {
    fn new() -> Self {
        let settings =
            settings::Sessions { max_queued: 2, tool_timeout_ms: 100, ..Default::default() };
        Self {
            session: Session::new(Conversation::default(), settings),
            call: None,
            frames: Vec::new(),
            stored: None,
        }
    }

    fn act(&mut self, action: impl FnOnce(&mut Session)) {
        action(&mut self.session);
        for effect in self.session.effects.drain(..) {
            match effect {
                Effect::CallModel(call) => assert!(self.call.replace(call).is_none()),
                Effect::CancelModel => self.call = None,
                Effect::Emit { frame, .. } => self.frames.push(frame),
                Effect::Store(stored) => self.stored = stored,
            }
        }
    }

    fn ask(&mut self, request: Request) {
        self.act(|session| session.handle(Input::Request(Box::new(request), Asker::Topic), 0));
    }

    /// Answers the pending model call, and returns it.
    fn reply(&mut self, reply: Result<Reply, Fault>) -> ModelCall {
        let call = self.call.take().unwrap();
        self.act(|session| session.replied(reply, 0));
        call
    }

    fn result(&mut self, call_id: &str) {
        let result = tool_message(call_id.into(), &Ok(Arc::new(json!("done").into())));
        self.act(|session| session.handle(Input::ToolResult(result, Asker::Topic), 0));
    }

    fn endings(&self) -> Vec<Result<&str, Code>> {
        let outcomes = self.frames.iter().filter_map(|frame| match frame {
            Frame::End { outcome, .. } => Some(outcome),
            _ => None,
        });
        outcomes
            .map(|outcome| {
                outcome.as_ref().map(|answer| answer.text.as_str()).map_err(|fault| fault.code)
            })
            .collect()
    }

    fn requested_calls(&self) -> usize {
        self.frames
            .iter()
            .map(|frame| if let Frame::Round { calls, .. } = frame { calls.len() } else { 0 })
            .sum()
    }
}

fn request(input: Value, needs_result: bool) -> Request {
    let schema = Arc::new(Schema::compile(&json!({"type": "object", "required": ["n"]})).unwrap());
    let mut toolbox = Toolbox::default();
    toolbox.add("valve".into(), String::new(), schema.text().to_owned(), schema.clone());
    if needs_result {
        toolbox.require_result(schema);
    }
    let setup = Setup {
        targets: vec![Target { provider_name: "p".into(), model: "m".into() }],
        instructions: "".into(),
        toolbox: Arc::new(toolbox),
        options: Default::default(),
        limits: Limits { max_total_tokens: 1000, max_iterations: 6, ..Limits::default() },
        payer: Default::default(),
        key: None,
    };
    Request {
        persistent: Some(true),
        ..Request::following(user_message(input), SetupChange::Whole(Arc::new(setup)))
    }
}

fn says(text: &str) -> Result<Reply, Fault> {
    Ok(Reply { text: text.into(), ..Reply::default() })
}

fn calls(id: &str, name: &str, arguments: &str) -> Result<Reply, Fault> {
    Ok(Reply {
        calls: vec![ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }],
        ..Reply::default()
    })
}

fn costing(input: u64, reply: Result<Reply, Fault>) -> Result<Reply, Fault> {
    reply.map(|reply| Reply {
        usage: Some(emqx_agent_llm::Usage { input, cached: 0, output: 1 }),
        ..reply
    })
}

fn roles(messages: &[Message]) -> String {
    let role = |message: &Message| match message {
        Message::User { .. } => 'u',
        Message::Assistant(_) => 'a',
        Message::ToolResult { .. } => 't',
    };
    messages.iter().map(role).collect()
}

#[test]
fn a_valid_result_ends_the_request_with_no_further_call() {
    let mut bench = Bench::new();
    bench.ask(request(json!(1), true));
    bench.reply(says("thinking aloud"));
    bench.reply(calls("1", "set_result", "{}"));
    bench.reply(calls("2", "set_result", r#"{"n":1}"#));
    assert_eq!(bench.endings(), [Ok(r#"{"n":1}"#)]);
    assert!(bench.call.is_none());
}

#[test]
fn bad_calls_are_corrected_a_bounded_number_of_times_and_never_made() {
    let mut bench = Bench::new();
    bench.ask(request(json!(1), false));
    for (name, arguments) in [("valve", "{"), ("valve", "{}"), ("pump", "{}"), ("valve", "[]")] {
        bench.reply(calls("1", name, arguments));
    }
    assert_eq!((bench.endings(), bench.requested_calls()), (vec![Err(Code::InvalidToolCall)], 0));
}

#[test]
fn a_cut_reply_is_a_failure() {
    let mut bench = Bench::new();
    bench.ask(request(json!(1), false));
    bench.reply(
        calls("1", "valve", r#"{"n":1}"#).map(|reply| Reply { stop: Stop::OutputLimit, ..reply }),
    );
    assert_eq!((bench.endings(), bench.requested_calls()), (vec![Err(Code::OutputLimit)], 0));
}

#[test]
fn a_wait_for_a_tool_times_out_and_leaves_a_whole_history() {
    let mut bench = Bench::new();
    bench.ask(request(json!(1), false));
    bench.reply(calls("1", "valve", r#"{"n":1}"#));
    bench.act(|session| session.tick(99));
    assert_eq!(bench.endings(), []);
    bench.act(|session| session.tick(100));
    assert_eq!(bench.endings(), [Err(Code::Timeout)]);
    assert_eq!(roles(&bench.stored.unwrap().messages), "uat");
}

#[test]
fn requests_queue_in_order_within_a_bound() {
    let mut bench = Bench::new();
    (0..4).for_each(|number| bench.ask(request(json!(number), false)));
    for number in 0..3 {
        assert_eq!(bench.reply(says("ok")).messages.last(), Some(&user_message(json!(number))));
    }
    assert_eq!(bench.endings(), [Err(Code::QueueFull), Ok("ok"), Ok("ok"), Ok("ok")]);
}

#[test]
fn compaction_in_mid_request_keeps_the_input_and_the_latest_round() {
    let mut bench = Bench::new();
    bench.ask(request(json!(1), false));
    for (id, tokens) in [("1", 10), ("2", 950)] {
        bench.reply(costing(tokens, calls(id, "valve", r#"{"n":1}"#)));
        bench.result(id);
    }
    assert!(bench.reply(says("summary")).is_summary);
    let messages = bench.reply(says("ok")).messages;
    assert_eq!((roles(&messages).as_str(), &messages[1]), ("uuat", &user_message(json!(1))));
}

#[test]
fn an_overflow_drops_old_images_before_anything_else() {
    let mut bench = Bench::new();
    let image = Image::inline(".", "image/png", "AAAA".into());
    bench.ask(Request {
        input: Message::User { text: "look".into(), images: vec![image] },
        ..request(json!(1), false)
    });
    bench.reply(costing(10, says("seen")));
    bench.ask(request(json!(2), false));
    bench.reply(Err(Code::ContextOverflow.because("long")));
    assert_eq!(
        bench.reply(Err(Code::ContextOverflow.because("long"))).messages[0],
        user_message(json!("look"))
    );
    assert!(bench.reply(says("summary")).is_summary);
    bench.reply(Err(Code::ContextOverflow.because("long")));
    assert_eq!(bench.endings(), [Ok("seen"), Err(Code::ContextOverflow)]);
}

#[test]
fn a_repeated_request_replays_its_replies_and_is_remembered_once() {
    let mut bench = Bench::new();
    let first = Request { id: Some("r".into()), ..request(json!(1), false) };
    bench.ask(first.clone());
    let reply = calls("1", "valve", r#"{"n":1}"#);
    bench.reply(reply.clone());
    bench.result("1");
    bench.reply(Err(Code::ProviderUnavailable.because("down")));

    bench.ask(Request { replay: vec![Arc::new(reply.unwrap())], ..first.clone() });
    bench.result("1");
    assert_eq!(roles(&bench.reply(says("ok")).messages), "uat");
    bench.ask(first);
    assert_eq!(bench.endings(), [Err(Code::ProviderUnavailable), Ok("ok"), Ok("ok")]);
}

proptest! {
    #![proptest_config(crate::data::seeded())]

    #[test]
    fn every_request_ends_once_and_no_call_is_parted_from_its_result(moves in prop::collection::vec(0..9, 0..40)) {
        let (mut bench, mut asked) = (Bench::new(), 0);
        for kind in moves {
            let is_thinking = bench.call.is_some();
            match kind {
                0 | 1 => {
                    asked += 1;
                    bench.ask(request(json!(asked), kind == 1));
                }
                2 if is_thinking => drop(bench.reply(says("ok"))),
                3 if is_thinking => drop(bench.reply(costing(950, calls("1", "valve", r#"{"n":1}"#)))),
                4 if is_thinking => drop(bench.reply(calls("1", "set_result", r#"{"n":1}"#))),
                5 if is_thinking => drop(bench.reply(Err(Code::ContextOverflow.because("long")))),
                6 | 7 if bench.session.deadline().is_some() => bench.result("1"),
                8 => bench.act(|session| session.tick(100)),
                _ => {}
            }
            if let Some(call) = &bench.call {
                let made = call.messages.iter().filter(|it| matches!(it, Message::Assistant(reply) if !reply.calls.is_empty()));
                let roles = roles(&call.messages);
                prop_assert_eq!((made.count(), roles.matches("at").count()), (roles.matches('t').count(), roles.matches('t').count()));
            }
        }
        bench.act(|session| session.handle(Input::Stop, 0));
        prop_assert_eq!(bench.endings().len(), asked);
        prop_assert!(bench.stored.is_none() && bench.session.is_idle());
    }
}
