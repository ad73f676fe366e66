//! Serves one client of one agent, on the node where it is connected. A desk keeps the client's
//! turns in order; the conversation itself is a session, which outlives it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::live::{Order, Switchboard};
use super::mcp;
use super::party::Party;
use super::roster::Roster;
use super::rpc::{self, Incoming};
use super::talk::{self, Talk, Utterance};
use crate::clock::{self, Millis};
use crate::engine::Admission;
use crate::fault::{Code, Fault, excerpt};
use crate::host::Link;
use crate::session::{self, Input};

type Job = BoxFuture<'static, Result<(), rpc::Error>>;

const MAX_WAITING_TURNS: usize = 64;

pub enum Mail {
    Message(Box<Letter>),
    Disconnected,
    /// The agent may be gone, or the plugin stopping.
    Review,
}

pub struct Letter {
    pub payload: Bytes,
    pub link: Link,
    pub admission: Admission,
}

pub struct Desk {
    party: Party,
    roster: Arc<Roster>,
    /// The turn at hand, by its `taskId`, or the look-up of the client's devices.
    job: Option<(Option<Value>, Job)>,
    waiting: VecDeque<Talk>,
    live: Switchboard,
    /// `None` while the client has no session, or is not there to be told of its end.
    active_at: Option<Millis>,
}

impl Desk {
    pub fn new(party: Party) -> Self {
        let (roster, job, waiting, live, active_at) = Default::default();
        Self { party, roster, job, waiting, live, active_at }
    }

    pub async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Mail>) {
        loop {
            let idle_ms = self.party.engine.settings().sessions.idle_timeout_ms;
            let idle_at = self.active_at.map(|at| clock::after(at, idle_ms));
            let patience = idle_at.map_or(Duration::MAX, clock::until);
            let job = async {
                match &mut self.job {
                    Some((_, work)) => work.await,
                    None => tokio::time::sleep(patience).map(Ok).await,
                }
            };
            // Boxed, so that a desk that waits is small.
            tokio::select! {
                Some(mail) = inbox.recv() => Box::pin(self.read(mail)).await,
                outcome = job => Box::pin(self.job_ended(outcome)).await,
            }
            if self.job.is_none()
                && let Some(talk) = self.waiting.pop_front()
            {
                if self.waiting.is_empty() {
                    self.waiting.shrink_to_fit();
                }
                let (party, roster) = (self.party.clone(), self.roster.clone());
                let task_id = Some(talk.task_id.clone());
                self.job =
                    Some((task_id, async move { talk.answer(&party, &roster).await }.boxed()));
            }
            let is_needed = self.job.is_some() || self.active_at.is_some();
            if !is_needed && self.party.engine.devices.close_desk(&self.party, || inbox.is_empty())
            {
                return;
            }
        }
    }

    async fn read(&mut self, mail: Mail) {
        match (mail, self.party.renewed()) {
            (_, Err(deleted)) => {
                self.destroy(deleted).await;
                self.party.notify("destroySession", json!({})).await;
            }
            (Mail::Message(letter), Ok(party)) => {
                self.party = party;
                self.read_letter(*letter).await;
            }
            (Mail::Disconnected, _) => (self.active_at, self.live) = Default::default(),
            (Mail::Review, _) if self.party.engine.devices.stopping.is_cancelled() => {
                self.end_turns(Code::Stopped.because("the agent is stopping; ask again")).await;
                self.active_at = None;
            }
            (Mail::Review, _) => {}
        }
    }

    async fn read_letter(&mut self, Letter { payload, link, admission }: Letter) {
        let (id, method, params) = match rpc::read(&payload) {
            Incoming::Call { id, method, params } => (id, method, params),
            Incoming::Invalid { id, error } => {
                return self.party.respond(Some(id), Err(error)).await;
            }
            Incoming::Response { .. } => return,
        };
        let outcome = match method.as_str() {
            "textTalk" | "voiceTalk" => {
                let read = if method == "textTalk" { Utterance::text } else { Utterance::voice };
                let task_id = Some(&params["taskId"]).filter(|id| id.is_string() || id.is_number());
                let unnamed = || rpc::Error::new(rpc::INVALID_PARAMS, "taskId: must be a string");
                let utterance = task_id.ok_or_else(unnamed).and_then(|_| read(&params));
                let task_id = task_id.cloned().unwrap_or_else(|| "".into());
                let outcome =
                    utterance.as_ref().map(|_| json!({"taskId": task_id})).map_err(Clone::clone);
                self.queue(Talk { task_id, utterance, link, _admission: admission }).await;
                outcome
            }
            "initializeSession" | "destroySession" | "startVoiceChat" | "stopVoiceChat"
                if !params.is_object() && params != json!([]) =>
            {
                Err(rpc::Error::new(rpc::INVALID_PARAMS, "params: must be a JSON object"))
            }
            "initializeSession" => {
                self.initialize();
                Ok(json!({"status": "sessionInitialized"}))
            }
            "destroySession" => {
                self.destroy(Code::Stopped.because("the session was destroyed")).await;
                Ok(json!({"status": "sessionDestroyed"}))
            }
            "startVoiceChat" | "stopVoiceChat" => {
                let order = if method == "startVoiceChat" { Order::Start } else { Order::Stop };
                self.active_at = self.active_at.or((order == Order::Start).then(clock::now));
                match self.live.order(&self.party, order, id.clone()) {
                    Ok(()) => return,
                    Err(fault) => Err(fault.into()),
                }
            }
            unknown => {
                let problem = format!("there is no method {}", excerpt(unknown, 100));
                Err(rpc::Error::new(rpc::METHOD_NOT_FOUND, problem))
            }
        };
        self.party.respond(id, outcome).await;
    }

    /// Looks the client's devices and their tools up, so that its first turn need not.
    fn initialize(&mut self) {
        (self.active_at, self.roster) = (Some(clock::now()), Arc::default());
        let (party, roster) = (self.party.clone(), self.roster.clone());
        let prepare = async move {
            mcp::tools(&party, &roster.devices(&party).await).await;
            Ok(())
        };
        self.job.get_or_insert_with(|| (None, prepare.boxed()));
    }

    async fn queue(&mut self, talk: Talk) {
        self.active_at = Some(clock::now());
        if self.waiting.len() < MAX_WAITING_TURNS {
            return self.waiting.push_back(talk);
        }
        let full =
            Code::QueueFull.because(format!("{MAX_WAITING_TURNS} turns are waiting already"));
        talk::finish(&self.party, talk.task_id, Err(full.into())).await;
    }

    async fn job_ended(&mut self, outcome: Result<(), rpc::Error>) {
        let Some((task_id, _)) = self.job.take() else { return self.expire().await };
        self.active_at = self.active_at.map(|_| clock::now());
        if let Some(task_id) = task_id {
            talk::finish(&self.party, task_id, outcome).await;
        }
    }

    async fn expire(&mut self) {
        if self.live.is_in_chat() {
            return self.active_at = Some(clock::now());
        }
        self.active_at = None;
        // A conversation that has not expired has gone on through another node.
        if let Ok(None) = session::store::show(&self.party.engine, &self.party.sid()).await {
            self.party.notify("destroySession", json!({})).await;
        }
    }

    async fn destroy(&mut self, cause: Fault) {
        self.end_turns(cause).await;
        self.live.hang_up();
        self.party.engine.sessions.route(&self.party.engine, &self.party.sid(), Input::Stop);
        (self.active_at, self.roster) = Default::default();
    }

    async fn end_turns(&mut self, cause: Fault) {
        let at_hand = self.job.take().and_then(|(task_id, _)| task_id);
        let waiting = std::mem::take(&mut self.waiting).into_iter().map(|talk| talk.task_id);
        for task_id in at_hand.into_iter().chain(waiting).collect::<Vec<_>>() {
            talk::finish(&self.party, task_id, Err(cause.clone().into())).await;
        }
    }
}
