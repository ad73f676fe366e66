//! A session as a plain state machine: an input and the time go in, effects come out.

#[cfg(test)]
mod tests;
mod turn;

use std::collections::VecDeque;
use std::sync::Arc;

use emqx_agent_llm::{Message, Reply};
use serde::{Deserialize, Serialize};

use self::turn::Turn;
use super::{Answer, Frame, Request, Setup, SetupChange, Usage};
use crate::clock::Millis;
use crate::data::as_json;
use crate::engine::Admission;
use crate::fault::{Code, Fault};
use crate::settings;

/// What a session remembers from one request to the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub usage: Usage,
    pub setup: Option<Arc<Setup>>,
    pub persistent: bool,
    pub ids: Ids,
    /// The latest request of a run, in case the run asks again.
    last: Option<LastRequest>,
}

#[derive(Clone, Serialize, Deserialize)]
struct LastRequest {
    id: String,
    input_index: usize,
    answered: Option<(Answer, Usage)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub iid: Option<Arc<str>>,
    pub trace_id: Option<Arc<str>>,
}

/// Who gets the frames of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Asker {
    /// The subscribers of `$sess/out/<sid>`.
    Topic,
    Ticket {
        node: Arc<str>,
        number: u64,
    },
    /// As `Topic`, by way of a node that ends the request itself if the session's node goes down.
    Relay {
        node: Arc<str>,
        number: u64,
    },
}

impl Asker {
    /// Who sees its frames, and answers its calls.
    pub fn audience(&self) -> &Self {
        if matches!(self, Self::Relay { .. }) { &Self::Topic } else { self }
    }
}

/// What reaches a session from outside, from any node.
#[derive(Serialize, Deserialize)]
pub enum Input {
    Request(#[serde(with = "as_json")] Box<Request>, Asker),
    ToolResult(#[serde(with = "as_json")] Message, Asker),
    /// With the room that it takes of this node's bounds until a turn has it.
    Event(#[serde(with = "as_json")] Message, #[serde(skip)] Option<Admission>),
    Stop,
    /// The asker no longer waits for its answer.
    Abandon(Asker),
    /// A frame for this session could not be read, or not be taken.
    Malformed(Fault, Ids),
}

/// To be carried out in order.
pub enum Effect {
    /// Answer with [`Session::replied`].
    CallModel(ModelCall),
    CancelModel,
    Emit {
        to: Asker,
        frame: Frame,
        ids: Ids,
        usage: Usage,
    },
    /// Store this conversation, or with `None` delete the stored one.
    Store(Option<Box<Conversation>>),
}

pub struct ModelCall {
    pub setup: Arc<Setup>,
    pub messages: Vec<Message>,
    pub deadline: Option<Millis>,
    /// A summary is the session's own business, so its chunks are not passed on.
    pub is_summary: bool,
}

pub struct Session {
    pub conversation: Conversation,
    settings: settings::Sessions,
    turn: Option<Turn>,
    requests: VecDeque<(Box<Request>, Asker)>,
    events: Vec<(Message, Option<Admission>)>,
    pub effects: Vec<Effect>,
}

impl Session {
    pub fn new(conversation: Conversation, settings: settings::Sessions) -> Self {
        Self {
            conversation,
            settings,
            turn: None,
            requests: VecDeque::new(),
            events: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.turn.is_none()
    }

    /// When to call [`Self::tick`].
    pub fn deadline(&self) -> Option<Millis> {
        self.turn.as_ref()?.tool_deadline()
    }

    /// Everyone who waits for an answer.
    pub fn waiting(&self) -> Vec<(Asker, Ids)> {
        let present =
            self.turn.iter().map(|turn| (turn.asker.clone(), self.conversation.ids.clone()));
        present
            .chain(self.requests.iter().map(|(request, asker)| (asker.clone(), request.ids())))
            .collect()
    }

    pub fn handle(&mut self, input: Input, now: Millis) {
        let is_full = self.requests.len() + self.events.len() >= self.settings.max_queued as usize
            && !self.is_idle();
        let full = || {
            Code::QueueFull.because("too much is waiting for this session (sessions.max_queued)")
        };
        match input {
            Input::Request(request, asker) if is_full => self.refuse(asker, request.ids(), full()),
            Input::Request(request, asker) => self.requests.push_back((request, asker)),
            Input::Event(..) if is_full => self.refuse(Asker::Topic, Ids::default(), full()),
            Input::Event(event, room) => self.events.push((event, room)),
            Input::ToolResult(result, asker) => self.take_result(result, asker, now),
            Input::Stop => {
                self.conversation.persistent = false;
                self.events.clear();
                self.give_up(|_| true, "the session was stopped");
                self.forget();
            }
            Input::Abandon(gone) => {
                self.give_up(|asker| *asker == gone, "the run no longer waits for this request")
            }
            Input::Malformed(fault, ids) => self.refuse(Asker::Topic, ids, fault),
        }
        self.begin_next(now);
    }

    pub fn replied(&mut self, reply: Result<Reply, Fault>, now: Millis) {
        self.advance(|turn, session| turn.replied(reply, session, now));
        self.begin_next(now);
    }

    /// A piece of the answer, or with `None` word that the pieces so far are void.
    pub fn streamed(&mut self, chunk: Option<String>) {
        if let Some(turn) = &self.turn {
            self.emit(turn.asker.clone(), chunk.map_or(Frame::Discard, Frame::Chunk));
        }
    }

    /// Whether the asker itself wants chunks.
    pub fn streams(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.streams)
    }

    pub fn tick(&mut self, now: Millis) {
        if self.deadline().is_some_and(|deadline| deadline <= now) {
            let reason = format!(
                "no tool_result came within sessions.tool_timeout_ms ({})",
                self.settings.tool_timeout_ms
            );
            self.advance(|_, _| Some(Err(Code::Timeout.because(reason))));
            self.begin_next(now);
        }
    }

    fn begin_next(&mut self, now: Millis) {
        while self.is_idle() {
            if let Some((request, asker)) = self.requests.pop_front() {
                self.begin(*request, asker, now);
            } else if self.events.is_empty() {
                return;
            } else if let Some(setup) = self.conversation.setup.clone() {
                let (input, _) = self.events.remove(0);
                let setup = SetupChange::Whole(setup);
                self.begin(Request::following(input, setup), Asker::Topic, now);
            } else {
                self.events.clear();
                let fault = Code::InvalidFrame
                    .because("type: an event needs a session, and only a request starts one");
                self.refuse(Asker::Topic, Ids::default(), fault);
            }
        }
    }

    fn begin(&mut self, request: Request, asker: Asker, now: Millis) {
        let (ids, conversation) = (request.ids(), &mut self.conversation);
        let setup = match &request.setup {
            SetupChange::Whole(setup) => setup.clone(),
            SetupChange::Amend(amendment) => match amendment.apply(conversation.setup.as_deref()) {
                Ok(setup) => Arc::new(setup),
                Err(invalid) => {
                    return self.refuse(
                        asker,
                        ids,
                        Code::InvalidFrame.because(invalid.to_string()),
                    );
                }
            },
        };
        conversation.setup = Some(setup.clone());
        conversation.persistent = request.persistent.unwrap_or(conversation.persistent);
        conversation.ids.iid = ids.iid.or(conversation.ids.iid.take());
        conversation.ids.trace_id = ids.trace_id.or(conversation.ids.trace_id.take());

        match conversation.last.take_if(|last| Some(&last.id) == request.id.as_ref()) {
            Some(LastRequest { answered: Some((answer, spent)), .. }) => {
                return self.emit(asker, Frame::End { outcome: Ok(answer), spent });
            }
            Some(unanswered) => conversation.messages.truncate(unanswered.input_index),
            None => request.take_back_from(&mut conversation.messages),
        }
        self.turn = Some(Turn::new(request, asker, setup, &mut conversation.messages));
        self.advance(|turn, session| turn.think(session, now));
    }

    fn take_result(&mut self, result: Message, asker: Asker, now: Millis) {
        let is_awaited = self
            .turn
            .as_mut()
            .is_some_and(|turn| *turn.asker.audience() == asker && turn.take_result(result));
        if is_awaited {
            self.advance(|turn, session| turn.close_round(session, now));
        } else if asker == Asker::Topic {
            let fault =
                Code::InvalidFrame.because("call_id: the session is not waiting for this call");
            self.refuse(asker, Ids::default(), fault);
        }
    }

    /// Lets the present turn take a step, and ends it if that gives an outcome.
    fn advance(
        &mut self,
        step: impl FnOnce(&mut Turn, &mut Self) -> Option<Result<Answer, Fault>>,
    ) {
        let Some(mut turn) = self.turn.take() else { return };
        let Some(outcome) = step(&mut turn, self) else { return self.turn = Some(turn) };

        turn.wind_up(&mut self.conversation.messages, &outcome);
        let answered = outcome.as_ref().ok().map(|answer| (answer.clone(), turn.spent));
        self.conversation.last =
            turn.id.map(|id| LastRequest { id, input_index: turn.input_index, answered });
        // Stored first, so that an answer that was heard is never lost to a crash.
        let stored = self.conversation.persistent.then(|| Box::new(self.conversation.clone()));
        self.effects.push(Effect::Store(stored));
        self.emit(turn.asker, Frame::End { outcome, spent: turn.spent });
        if !self.conversation.persistent {
            self.conversation = Conversation::default();
        }
    }

    /// Ends the requests of these askers.
    fn give_up(&mut self, is_affected: impl Fn(&Asker) -> bool, reason: &str) {
        if self.turn.as_ref().is_some_and(|turn| is_affected(&turn.asker)) {
            self.effects.push(Effect::CancelModel);
            self.advance(|_, _| Some(Err(Code::Stopped.because(reason))));
        }
        let (affected, others) = std::mem::take(&mut self.requests)
            .into_iter()
            .partition(|(_, asker)| is_affected(asker));
        self.requests = others;
        for (request, asker) in affected {
            self.refuse(asker, request.ids(), Code::Stopped.because(reason));
        }
    }

    fn forget(&mut self) {
        self.conversation = Conversation::default();
        self.effects.push(Effect::Store(None));
    }

    fn refuse(&mut self, to: Asker, ids: Ids, fault: Fault) {
        let frame = Frame::failure(fault);
        self.effects.push(Effect::Emit { to, frame, ids, usage: self.conversation.usage });
    }

    fn emit(&mut self, to: Asker, frame: Frame) {
        self.effects.push(Effect::Emit {
            to,
            frame,
            ids: self.conversation.ids.clone(),
            usage: self.conversation.usage,
        });
    }
}

impl Request {
    /// Removes what an unfinished attempt at this request left among later ones, as it does while
    /// its run waits for approval. Providers refuse a history that holds a call's id twice.
    fn take_back_from(&self, messages: &mut Vec<Message>) {
        let is_replayed = |message: &Message| matches!(message, Message::Assistant(reply) if !reply.calls.is_empty() && self.replay.contains(reply));
        let Some(first) = messages.iter().position(is_replayed) else { return };
        let mut is_in_round = false;
        messages.retain(|message| {
            is_in_round = is_replayed(message)
                || (is_in_round && matches!(message, Message::ToolResult { .. }));
            !is_in_round
        });
        if first > 0 && messages[first - 1] == self.input {
            messages.remove(first - 1);
        }
    }
}
