//! Carries out a session's effects, for as long as it has work.

use std::sync::Arc;

use emqx_agent_llm::Reply;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::machine::{Asker, Conversation, Effect, Ids, ModelCall, Session};
use super::{Frame, Input, Usage, store, wire};
use crate::cluster::Envelope;
use crate::engine::Engine;
use crate::fault::{self, Code, Fault};
use crate::outbox::{self, Tree};
use crate::{clock, model};

/// A mailbox takes room for 32 of these at a time, so what is large is boxed.
pub enum Mail {
    Input(Box<Input>),
    /// From the model call with this number.
    Streamed(u64, Option<String>),
    Replied(u64, Box<Result<Reply, Fault>>),
    Inspect {
        with_history: bool,
        reply: oneshot::Sender<Value>,
    },
    PeersChanged,
    ShutDown,
}

struct Actor {
    engine: Arc<Engine>,
    sid: Arc<str>,
    mailbox: mpsc::UnboundedSender<Mail>,
    session: Session,
    is_stored: bool,
    /// The number of the latest model call. Mail from an earlier one is stale.
    calls: u64,
    call: Option<AbortHandle>,
}

pub fn spawn(engine: &Arc<Engine>, sid: Arc<str>, is_private: bool) -> mpsc::UnboundedSender<Mail> {
    let (mailbox, mut inbox) = mpsc::unbounded_channel();
    let session = Session::new(Conversation::default(), engine.settings().sessions.clone());
    let mut actor = Actor {
        engine: engine.clone(),
        sid,
        mailbox: mailbox.clone(),
        session,
        is_stored: false,
        calls: 0,
        call: None,
    };
    engine.spawn(async move {
        let served = fault::contain(async {
            if !is_private
                && let Some(conversation) = store::load(&actor.engine, &actor.sid).await?
            {
                (actor.session.conversation, actor.is_stored) = (conversation, true);
            }
            actor.serve(&mut inbox).await
        });
        if let Err(fault) = served.await {
            actor.fail_everyone(inbox, fault).await;
        }
    });
    mailbox
}

impl Actor {
    async fn serve(&mut self, inbox: &mut mpsc::UnboundedReceiver<Mail>) -> Result<(), Fault> {
        loop {
            let mail = match self.session.deadline() {
                Some(deadline) => {
                    tokio::time::timeout(clock::until(deadline), inbox.recv()).await.ok().flatten()
                }
                None => inbox.recv().await,
            };
            let now = clock::now();
            match mail {
                None => self.session.tick(now),
                Some(Mail::Input(input)) => self.session.handle(*input, now),
                Some(Mail::Streamed(call, chunk)) if call == self.calls => {
                    self.session.streamed(chunk)
                }
                Some(Mail::Replied(call, reply)) if call == self.calls => {
                    self.session.replied(*reply, now)
                }
                Some(Mail::Streamed(..) | Mail::Replied(..)) => {}
                Some(Mail::Inspect { with_history, reply }) if !self.session.is_idle() => {
                    let _ = reply.send(store::describe(
                        &self.sid,
                        &self.session.conversation,
                        "busy",
                        now,
                        with_history,
                    ));
                }
                Some(Mail::Inspect { .. }) => {}
                Some(Mail::PeersChanged) => {
                    for (asker, _) in self.session.waiting().into_iter().rev() {
                        if matches!(&asker, Asker::Ticket { node, .. } if !self.engine.cluster.is_up(node))
                        {
                            self.session.handle(Input::Abandon(asker), now);
                        }
                    }
                }
                Some(Mail::ShutDown) => {
                    return Err(Code::NodeUnreachable.because("the agent is stopping; ask again"));
                }
            }
            self.carry_out().await;
            if self.session.is_idle()
                && self.engine.sessions.retire(&self.engine, &self.sid, || !inbox.is_empty())
            {
                return Ok(());
            }
        }
    }

    async fn carry_out(&mut self) {
        let mut unsaved = None;
        for effect in std::mem::take(&mut self.session.effects) {
            match effect {
                Effect::CallModel(call) => self.call_model(call),
                Effect::CancelModel => self.cancel_model(),
                Effect::Store(conversation) => unsaved = self.store(conversation).await.err(),
                Effect::Emit { to, mut frame, ids, usage } => {
                    // An answer promises that its turn is remembered.
                    if let Frame::End { outcome: outcome @ Ok(_), .. } = &mut frame
                        && let Some(fault) = unsaved.take()
                    {
                        *outcome = Err(fault);
                    }
                    self.emit(to, frame, &ids, usage).await;
                }
            }
        }
    }

    async fn store(&mut self, conversation: Option<Box<Conversation>>) -> Result<(), Fault> {
        match (std::mem::replace(&mut self.is_stored, conversation.is_some()), conversation) {
            (_, Some(conversation)) => store::save(&self.engine, &self.sid, &conversation).await,
            (true, None) => store::delete(&self.engine, &self.sid).await,
            (false, None) => Ok(()),
        }
    }

    fn call_model(&mut self, call: ModelCall) {
        self.calls += 1;
        let (engine, sid, mailbox, number) =
            (self.engine.clone(), self.sid.clone(), self.mailbox.clone(), self.calls);
        let (streams, ids) = (self.session.streams(), self.session.conversation.ids.clone());
        self.call = Some(self.engine.spawn(async move {
            let mut on_stream = |chunk: Option<&str>| {
                if !call.is_summary && (streams || heard(&engine, &sid).is_some()) {
                    let _ = mailbox.send(Mail::Streamed(number, chunk.map(str::to_owned)));
                }
            };
            let reply = model::complete(
                &engine,
                &call.setup,
                &ids,
                &call.messages,
                call.deadline,
                &mut on_stream,
            );
            let _ = mailbox.send(Mail::Replied(number, fault::contain(reply).await.into()));
        }));
    }

    fn cancel_model(&mut self) {
        self.calls += 1;
        self.call.take().inspect(|call| call.abort());
    }

    async fn emit(&self, to: Asker, frame: Frame, ids: &Ids, usage: Usage) {
        let Self { engine, sid, .. } = self;
        let is_client = *to.audience() == Asker::Topic;
        let topic = if is_client { Some(format!("$sess/out/{sid}")) } else { heard(engine, sid) };
        if let Some(topic) = topic {
            // A run's lane, so that the mirror of its frames keeps its place among the run's own.
            let run = ids
                .iid
                .as_deref()
                .filter(|_| !is_client)
                .and_then(|iid| uuid::Uuid::try_parse(iid).ok());
            let lane = run
                .map_or_else(|| outbox::lane(sid.as_bytes()), |iid| outbox::lane(iid.as_bytes()));
            for json in wire::write_frames(&frame, sid, ids, usage) {
                engine.outbox.report(topic.clone(), lane, &json).await;
            }
        }
        match to {
            Asker::Relay { node, number } if matches!(frame, Frame::End { .. }) => {
                engine.cluster.send(&node, &Envelope::Ended { number })
            }
            Asker::Topic | Asker::Relay { .. } => {}
            Asker::Ticket { node, number } if node == engine.cluster.node => {
                engine.sessions.to_ticket(number, frame)
            }
            Asker::Ticket { node, number } => {
                engine.cluster.send(&node, &Envelope::ToTicket { number, frame })
            }
        }
    }

    /// Ends the session without touching what is stored, and every request with `fault`.
    async fn fail_everyone(&mut self, mut inbox: mpsc::UnboundedReceiver<Mail>, fault: Fault) {
        self.cancel_model();
        self.engine.sessions.retire(&self.engine, &self.sid, || false);
        let mut waiting = self.session.waiting();
        while let Ok(mail) = inbox.try_recv() {
            if let Mail::Input(input) = mail
                && let Input::Request(request, asker) = *input
            {
                waiting.push((asker, request.ids()));
            }
        }
        for (asker, ids) in waiting {
            let frame = Frame::failure(fault.clone());
            self.emit(asker, frame, &ids, self.session.conversation.usage).await;
        }
    }
}

fn heard(engine: &Engine, sid: &str) -> Option<String> {
    engine.outbox.heard(Tree::Sess, &["out", sid])
}
