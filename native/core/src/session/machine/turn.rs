//! The work on one request: model calls and rounds of tool calls, until there is an answer.

use std::collections::VecDeque;
use std::sync::Arc;

use emqx_agent_llm::{Message, Options, Reply, Stop, ToolChoice};

use super::{Asker, Effect, ModelCall, Session};
use crate::clock::{self, Millis};
use crate::fault::{Code, Fault, excerpt};
use crate::session::compaction::{self, Split};
use crate::session::{Answer, Frame, Request, SET_RESULT, Setup, ToolRequest, Usage, tool_message};

/// Replies in a row that a model may get wrong, and be told so.
const MAX_CORRECTIONS: u32 = 3;
const MAX_HALVINGS: u32 = 4;

/// `None` while the request goes on.
type Progress = Option<Result<Answer, Fault>>;

pub struct Turn {
    pub id: Option<String>,
    pub asker: Asker,
    pub streams: bool,
    pub spent: Usage,
    /// Where the request's input is in the history.
    pub input_index: usize,
    context: Option<Message>,
    setup: Arc<Setup>,
    deadline: Option<Millis>,
    replay: VecDeque<Arc<Reply>>,
    replies: u32,
    corrections: u32,
    /// Whether the history was shortened for the next model call already.
    is_compacted: bool,
    phase: Phase,
}

enum Phase {
    Thinking,
    Summarising {
        halvings: u32,
    },
    /// Has a place for the result of each call of the latest reply.
    Calling {
        results: Vec<(String, Option<Message>)>,
        answer: Option<Answer>,
        deadline: Option<Millis>,
    },
}

impl Turn {
    pub fn new(
        request: Request,
        asker: Asker,
        setup: Arc<Setup>,
        messages: &mut Vec<Message>,
    ) -> Self {
        let Request { id, input, context, deadline, replay, streams, .. } = request;
        messages.push(input);
        Self {
            id,
            asker,
            streams,
            spent: Usage::default(),
            input_index: messages.len() - 1,
            context,
            setup,
            deadline,
            replay: replay.into(),
            replies: 0,
            corrections: 0,
            is_compacted: false,
            phase: Phase::Thinking,
        }
    }

    pub fn tool_deadline(&self) -> Option<Millis> {
        match self.phase {
            Phase::Calling { deadline, .. } => deadline,
            _ => None,
        }
    }

    /// Gets the model's next reply.
    pub fn think(&mut self, session: &mut Session, now: Millis) -> Progress {
        self.phase = Phase::Thinking;
        let max_iterations = self.setup.limits.max_iterations;
        if self.replies >= max_iterations {
            let reason = format!(
                "max_iterations_reached: no result after {max_iterations} model calls (max_iterations)"
            );
            return Some(Err(Code::MaxIterations.because(reason)));
        }
        session.conversation.messages.extend(session.events.drain(..).map(|(event, _)| event));
        if let Some(reply) = self.replay.pop_front() {
            self.count(&reply, 1, session);
            return self.read(reply, session, now);
        }
        if !self.is_compacted && self.is_near_limit(&session.conversation.messages) {
            self.shorten(session, false);
        }
        if matches!(self.phase, Phase::Thinking) {
            let (earlier, present) = session.conversation.messages.split_at(self.input_index);
            let messages = [earlier, self.context.as_slice(), present].concat();
            self.call(self.setup.clone(), messages, session);
        }
        None
    }

    pub fn replied(
        &mut self,
        reply: Result<Reply, Fault>,
        session: &mut Session,
        now: Millis,
    ) -> Progress {
        match (&self.phase, reply) {
            (Phase::Thinking, Ok(reply)) => {
                self.count(&reply, 1, session);
                self.is_compacted = false;
                self.read(Arc::new(reply), session, now)
            }
            (Phase::Thinking, Err(fault)) => {
                if fault.code != Code::ContextOverflow || !self.shorten(session, true) {
                    return Some(Err(fault));
                }
                matches!(self.phase, Phase::Thinking).then(|| self.think(session, now))?
            }
            (Phase::Summarising { .. }, Ok(summary)) => {
                self.count(&summary, 0, session);
                if summary.stop == Stop::Refused || summary.text.trim().is_empty() {
                    return Some(Err(Code::ModelRefused
                        .because("history compaction failed: the model gave no summary")));
                }
                let messages = &mut session.conversation.messages;
                self.input_index = Split::of(messages, self.input_index).apply(messages, &summary);
                self.is_compacted = true;
                self.think(session, now)
            }
            (&Phase::Summarising { halvings }, Err(fault)) => {
                if fault.code != Code::ContextOverflow || halvings == MAX_HALVINGS {
                    return Some(Err(fault
                        .code
                        .because(format!("history compaction failed: {fault}"))));
                }
                self.summarise(halvings + 1, session);
                None
            }
            (Phase::Calling { .. }, _) => None,
        }
    }

    /// Returns whether the result was awaited.
    pub fn take_result(&mut self, result: Message) -> bool {
        let (Phase::Calling { results, .. }, Message::ToolResult { call_id, .. }) =
            (&mut self.phase, &result)
        else {
            return false;
        };
        let place = results.iter_mut().find(|(id, known)| id == call_id && known.is_none());
        place.map(|(_, known)| *known = Some(result)).is_some()
    }

    /// Goes on if every call of the round has its result.
    pub fn close_round(&mut self, session: &mut Session, now: Millis) -> Progress {
        let Phase::Calling { results, answer, .. } = &mut self.phase else { return None };
        if results.iter().any(|(_, result)| result.is_none()) {
            return None;
        }
        session.conversation.messages.extend(results.drain(..).filter_map(|(_, result)| result));
        answer.take().map(Ok).or_else(|| self.think(session, now))
    }

    /// Leaves a history that any provider accepts: no call lacks its result, and an input that got
    /// no reply is taken back, so that asking again does not repeat it.
    pub fn wind_up(&mut self, messages: &mut Vec<Message>, outcome: &Result<Answer, Fault>) {
        let Err(fault) = outcome else { return };
        if let Phase::Calling { results, .. } = &mut self.phase {
            let unanswered = |call_id| tool_message(call_id, &Err(fault.clone()));
            messages.extend(
                results
                    .drain(..)
                    .map(|(call_id, result)| result.unwrap_or_else(|| unanswered(call_id))),
            );
        }
        if self.replies == 0 {
            messages.remove(self.input_index);
        }
    }

    fn read(&mut self, reply: Arc<Reply>, session: &mut Session, now: Millis) -> Progress {
        match reply.stop {
            Stop::Finished => {}
            Stop::OutputLimit => {
                return Some(Err(Code::OutputLimit.because("the reply was cut off at max_tokens")));
            }
            Stop::Refused => {
                return Some(Err(Code::ModelRefused
                    .because(format!("the model declined: {}", excerpt(&reply.text, 500)))));
            }
        }
        if reply.calls.is_empty() {
            self.read_text(reply, session, now)
        } else {
            self.read_calls(reply, session, now)
        }
    }

    fn read_text(&mut self, reply: Arc<Reply>, session: &mut Session, now: Millis) -> Progress {
        let needs_result = self.setup.toolbox.needs_result;
        if needs_result && self.corrections == MAX_CORRECTIONS {
            let reason =
                format!("missing_set_result: the model ended without calling {SET_RESULT}");
            return Some(Err(Code::MissingSetResult.because(reason)));
        }
        self.remember(&reply, session);
        if needs_result {
            self.corrections += 1;
            let text = format!("Call {SET_RESULT} now, with the result.").into();
            session.conversation.messages.push(Message::User { text, images: Vec::new() });
        } else if session.events.is_empty() || self.replies >= self.setup.limits.max_iterations {
            return Some(Ok(Answer { text: reply.text.clone(), is_result: false }));
        } else {
            // Events came while the model wrote, so its answer may be out of date.
            session.emit(self.asker.clone(), Frame::Discard);
        }
        self.announce(reply, Vec::new(), session);
        self.think(session, now)
    }

    fn read_calls(&mut self, reply: Arc<Reply>, session: &mut Session, now: Millis) -> Progress {
        let (mut results, mut requests, mut answer, mut mistake) =
            (Vec::new(), Vec::new(), None, None);
        for (position, call) in (0..).zip(&reply.calls) {
            let outcome = match self.setup.toolbox.check(call) {
                Ok(_) if self.setup.toolbox.is_result(call) => {
                    answer = Some(Answer { text: call.arguments.clone(), is_result: true });
                    Some(Ok(Arc::new(serde_json::json!({"status": "ok"}).into())))
                }
                Ok(args) => {
                    requests.push(ToolRequest {
                        position,
                        call_id: call.id.clone(),
                        tool: call.name.clone(),
                        args,
                    });
                    None
                }
                Err(fault) => Some(Err(mistake.insert(fault).clone())),
            };
            results.push((
                call.id.clone(),
                outcome.map(|outcome| tool_message(call.id.clone(), &outcome)),
            ));
        }
        match mistake.filter(|_| answer.is_none()) {
            Some(fault) if self.corrections == MAX_CORRECTIONS => {
                return Some(Err(Code::InvalidToolCall
                    .because(format!("the model kept making invalid calls: {fault}"))));
            }
            Some(_) => self.corrections += 1,
            None => self.corrections = 0,
        }
        self.remember(&reply, session);
        let made = Usage { tool_calls: requests.len() as u64, ..Usage::default() };
        self.spent += made;
        session.conversation.usage += made;
        if answer.is_none() || !requests.is_empty() {
            self.announce(reply, requests, session);
        }
        // A run bounds its own calls, which may wait for a person.
        let deadline = (*self.asker.audience() == Asker::Topic)
            .then(|| clock::after(now, session.settings.tool_timeout_ms));
        self.phase = Phase::Calling { results, answer, deadline };
        self.close_round(session, now)
    }

    fn remember(&mut self, reply: &Arc<Reply>, session: &mut Session) {
        session.conversation.messages.push(Message::Assistant(reply.clone()));
        self.replies += 1;
        if let Some(ToolChoice::Required | ToolChoice::Named(_)) = self.setup.options.tool_choice {
            Arc::make_mut(&mut self.setup).options.tool_choice = Some(ToolChoice::Auto);
        }
    }

    fn announce(&self, reply: Arc<Reply>, calls: Vec<ToolRequest>, session: &mut Session) {
        session.emit(
            self.asker.clone(),
            Frame::Round { turn: self.replies - 1, reply, calls, spent: self.spent },
        );
    }

    fn count(&mut self, reply: &Reply, iterations: u64, session: &mut Session) {
        let tokens = reply.usage.unwrap_or_default();
        let usage =
            Usage { iterations, tool_calls: 0, tokens_in: tokens.input, tokens_out: tokens.output };
        self.spent += usage;
        session.conversation.usage += usage;
    }

    /// Goes by the provider's count for the latest reply, and estimates what has come since.
    fn is_near_limit(&self, messages: &[Message]) -> bool {
        let mut tokens = 0u64;
        for message in messages.iter().rev() {
            if let Message::Assistant(reply) = message
                && let Some(usage) = reply.usage
            {
                tokens = tokens.saturating_add(usage.input).saturating_add(usage.output);
                break;
            }
            tokens += message.estimated_tokens();
        }
        tokens >= u64::from(self.setup.limits.max_total_tokens) * 9 / 10
    }

    /// Drops old images, or else asks for a summary. Returns whether it could do either.
    fn shorten(&mut self, session: &mut Session, has_overflowed: bool) -> bool {
        let messages = &mut session.conversation.messages;
        let split = Split::of(messages, self.input_index);
        if split.drop_old_images(messages) {
            let estimate: u64 = messages.iter().map(Message::estimated_tokens).sum();
            if has_overflowed || estimate < u64::from(self.setup.limits.max_total_tokens) * 3 / 4 {
                self.is_compacted = true;
                return true;
            }
        }
        let can_summarise = split.can_summarise(messages);
        if can_summarise {
            self.summarise(0, session);
        }
        can_summarise
    }

    fn summarise(&mut self, halvings: u32, session: &mut Session) {
        let messages = &session.conversation.messages;
        let transcript = Split::of(messages, self.input_index).transcript(messages, halvings);
        let setup = Setup {
            instructions: compaction::INSTRUCTIONS.into(),
            toolbox: Arc::default(),
            options: Options { tool_choice: None, ..self.setup.options.clone() },
            ..Setup::clone(&self.setup)
        };
        self.phase = Phase::Summarising { halvings };
        self.call(Arc::new(setup), vec![transcript], session);
    }

    fn call(&self, setup: Arc<Setup>, messages: Vec<Message>, session: &mut Session) {
        let is_summary = matches!(self.phase, Phase::Summarising { .. });
        session.effects.push(Effect::CallModel(ModelCall {
            setup,
            messages,
            deadline: self.deadline,
            is_summary,
        }));
    }
}
