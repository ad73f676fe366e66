//! One run's request to a session, and the tool calls that it makes on the model's behalf.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::Plan;
use crate::clock::{self, Millis};
use crate::fault::{Code, Fault};
use crate::model::Payer;
use crate::outbox::Tree;
use crate::pipeline::step::{Brief, ModelBrief, Performed, Work};
use crate::run::live::Pen;
use crate::run::{ModelCall, Record, Site};
use crate::session::{
    self, Answer, Frame, Request, Setup, SetupChange, Ticket, ToolRequest, Usage,
};
use crate::tool::{Outcome, outcome_to_json};

/// How often a request moves to another node because its session's node went down.
const MAX_MOVES: u32 = 3;

pub struct Exchange {
    pub plan: Arc<Plan>,
    pub input: Value,
    pub payer: Payer,
    /// The sid and the key of a persistent conversation.
    pub shared_sid: Option<Arc<str>>,
    pub key: Option<String>,
}

#[async_trait]
impl Work for Exchange {
    async fn perform(self: Box<Self>, site: &Site<'_>) -> Performed {
        let timeout_ms = site.timeout_ms.unwrap_or(u64::MAX);
        let (mut usage, counted) = (Usage::default(), site.log.counted(site.address));
        let outcome = {
            let mut work = pin!(self.converse(site, timeout_ms, &mut usage));
            loop {
                let since = clock::now();
                match tokio::time::timeout(Duration::from_millis(timeout_ms), &mut work).await {
                    Ok(outcome) => break outcome,
                    // Time that a call spends waiting for a person is not the step's.
                    Err(_) if site.log.has_waited(site.address, since) => {}
                    Err(_) => {
                        let reason = format!(
                            "llm_reply_timeout: no result within the step's timeout_ms ({timeout_ms})"
                        );
                        break Err(Code::Timeout.because(reason));
                    }
                }
            }
        };
        Performed { outcome, usage: Some(usage.less(counted)) }
    }

    fn brief(&self) -> Brief {
        let model = self.plan.targets.first().map(|target| ModelBrief {
            target: target.clone(),
            instructions: self.plan.instructions.clone(),
            tools: self.plan.functions.by_name().collect(),
        });
        Brief { input: self.input.clone(), tool: None, model }
    }

    fn converses(&self) -> bool {
        self.shared_sid.is_some()
    }
}

impl Exchange {
    async fn converse(mut self, site: &Site<'_>, timeout_ms: u64, usage: &mut Usage) -> Outcome {
        if site.caller.pins().is_some() {
            (self.shared_sid, self.key) = (None, None);
        }
        let (id, mut place) = (site.idempotency_key(None), site.log.take_place());
        let sid = self.shared_sid.clone().unwrap_or_else(|| format!("pipe-{id}").into());
        let setup = Arc::new(Setup {
            targets: self.plan.targets.clone(),
            instructions: self.plan.instructions.clone(),
            toolbox: Arc::new(
                self.plan.functions.toolbox(site.engine, |tool| site.tool(tool)).await?,
            ),
            options: self.plan.options.clone(),
            limits: self.plan.limits,
            payer: self.payer.clone(),
            key: self.key.take(),
        });
        self.mirror(site, &sid, || {
            session::request_frame(&setup, &self.input, self.shared_sid.is_some())
        })
        .await;
        let deadline = || clock::after(clock::now(), timeout_ms);
        let pen = site.engine.live_texts.pen(site);
        let mut request = Request {
            id: Some(id),
            iid: Some(site.caller.iid.clone()),
            trace_id: Some(site.caller.trace_id.clone()),
            input: session::user_message(self.input.take()),
            context: None,
            persistent: Some(self.shared_sid.is_some()),
            setup: SetupChange::Whole(setup),
            deadline: Some(deadline()),
            replay: Vec::new(),
            streams: pen.is_some(),
            room: None,
        };
        if let Some(place) = &place {
            place.await_turn().await;
        }
        let mut moves = 0;
        loop {
            request.replay = site.log.replies(site.address);
            let ticket = session::ask(site.engine, &sid, request.clone());
            drop(place.take());
            match self.follow(site, &sid, ticket, request.replay.len(), pen.as_ref(), usage).await {
                Err(fault) if fault.code == Code::NodeUnreachable && moves < MAX_MOVES => {
                    moves += 1
                }
                Err(fault) => return Err(fault),
                Ok(None) => request.deadline = Some(deadline()),
                Ok(Some(answer)) => return Ok(Arc::new(self.result(answer).into())),
            }
        }
    }

    /// `None` if a call waited for a person, so that the request needs a new deadline.
    async fn follow(
        &self,
        site: &Site<'_>,
        sid: &str,
        mut ticket: Ticket,
        replayed: usize,
        pen: Option<&Pen<'_>>,
        usage: &mut Usage,
    ) -> Result<Option<Answer>, Fault> {
        loop {
            match ticket.next().await {
                Frame::Chunk(chunk) => _ = pen.inspect(|pen| pen.write(&chunk)),
                Frame::Discard => _ = pen.inspect(|pen| pen.erase()),
                Frame::Round { turn, reply, calls, spent } => {
                    *usage = spent;
                    if turn as usize >= replayed {
                        site.record(Record::Replied { address: site.address.clone(), reply });
                    }
                    pen.inspect(|pen| pen.begin_turn(turn + 1));
                    let began_at = clock::now();
                    let calls = calls
                        .into_iter()
                        .map(|call| self.call(site, sid, &ticket, (turn, began_at), call));
                    let calls: Vec<_> = calls.map(|call| site.log.as_work(call)).collect();
                    site.log
                        .as_idle(join_all(calls))
                        .await
                        .into_iter()
                        .collect::<Result<(), _>>()?;
                    // Wakes the watchers, for whom the calls now have results.
                    pen.inspect(|pen| pen.write(""));
                    if site.log.has_waited(site.address, began_at) {
                        return Ok(None);
                    }
                }
                Frame::End { outcome, spent } => {
                    *usage = spent;
                    return outcome.map(Some);
                }
            }
        }
    }

    async fn call(
        &self,
        site: &Site<'_>,
        sid: &str,
        ticket: &Ticket,
        (turn, began_at): (u32, Millis),
        call: ToolRequest,
    ) -> Result<(), Fault> {
        let place = ModelCall { turn, position: call.position };
        let outcome = match (
            site.log.outcome_of(site.address, place),
            self.plan.functions.reference_of(&call.tool),
        ) {
            (Some(outcome), _) => outcome,
            (None, Some(reference)) => {
                let outcome = site.call_tool(reference, call.args, Some((sid, place))).await;
                // Told of these, a model would make the call again under a new key.
                if let Err(fault @ Fault { code: Code::OutcomeUnknown | Code::StorageFailed, .. }) =
                    outcome
                {
                    return Err(fault);
                }
                site.record(Record::Called {
                    address: site.address.clone(),
                    call: place,
                    outcome: outcome.clone(),
                });
                outcome
            }
            (None, None) => Err(Code::ToolNotFound.because(format!("unknown_tool: {}", call.tool))),
        };
        let frame = || json!({"type": "tool_result", "call_id": call.call_id, "response": outcome_to_json(&outcome)});
        self.mirror(site, sid, frame).await;
        if !site.log.has_waited(site.address, began_at) {
            ticket.answer(session::tool_message(call.call_id, &outcome));
        }
        Ok(())
    }

    async fn mirror(&self, site: &Site<'_>, sid: &str, frame: impl FnOnce() -> Value) {
        if let Some(topic) = site.engine.outbox.heard(Tree::Sess, &["in", sid]) {
            let mut frame = frame();
            for (field, id) in
                [("sid", sid), ("iid", &site.caller.iid), ("trace_id", &site.caller.trace_id)]
            {
                frame[field] = id.into();
            }
            site.engine.outbox.report(topic, site.caller.lane, &frame).await;
        }
    }

    fn result(&self, answer: Answer) -> Value {
        match answer.value() {
            Some(arguments) if answer.is_result => self.plan.functions.result(arguments),
            Some(json) => json,
            None => answer.text.into(),
        }
    }
}
