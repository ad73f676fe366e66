//! What agents say to each other. It is sent with postcard, which knows variants by position: add
//! new ones last, and raise [`VERSION`] for any other change.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::data;
use crate::device;
use crate::engine::Engine;
use crate::fault::{self, Code, Fault};
use crate::host::Message;
use crate::metrics::activity::{self, Charts};
use crate::model::budget::Hold;
use crate::run::{Inquiry, Watch, flow, watch};
use crate::session::{Frame, Input};
use crate::status::{self, Subject};
use crate::tool::replies::Reply;

const VERSION: u8 = 2;

#[derive(Serialize, Deserialize)]
pub enum Envelope {
    Question {
        id: u64,
        question: Question,
    },
    /// As JSON text.
    Answer {
        id: u64,
        answer: Result<String, Fault>,
    },
    Hold {
        key: Arc<str>,
    },
    Release {
        key: Arc<str>,
    },
    ToSession {
        sid: Arc<str>,
        input: Input,
    },
    ToTicket {
        number: u64,
        frame: Frame,
    },
    Watch(Watch),
    Unwatch(Arc<str>),
    Reply(Reply),
    Device(device::News),
    Flow(flow::Dispatch),
    /// A request that was relayed has had its last frame.
    Ended {
        number: u64,
    },
    /// A request has been passed on to the node that holds its session.
    Passed {
        number: u64,
        holder: Arc<str>,
    },
}

/// Something that one node does, for itself or for a peer.
#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Reserve(Hold),
    Settle(Hold, u64),
    WriteUsage,
    RunCounts,
    ListSessions { after: String, limit: usize },
    ShowSession(String),
    StopSession(String),
    PollInvocation(uuid::Uuid),
    Runs(Inquiry),
    Statuses(Subject),
    Device(device::Query),
    RefreshDefinitions,
    Activity(activity::Query),
    Watched { iid: Uuid, name: Arc<str>, message: Box<Message> },
}

impl Envelope {
    pub(super) fn encode(&self) -> Bytes {
        postcard::to_stdvec(&(VERSION, self)).expect("every field has a binary form").into()
    }
}

impl Question {
    pub(super) fn answer(self, engine: &Arc<Engine>) -> BoxFuture<'_, Result<Value, Fault>> {
        let answer = async move {
            Ok(match self {
                Self::Reserve(hold) => engine.models.budgets.reserve(engine, hold).await?.into(),
                Self::Settle(hold, spent) => {
                    engine.models.budgets.settle(engine, hold, spent).await?.into()
                }
                Self::Device(query) => query.answer(engine).await?,
                Self::RefreshDefinitions => engine.definitions.refresh().await.map(drop)?.into(),
                Self::WriteUsage => {
                    engine.models.ledger.write(engine).await;
                    Value::Null
                }
                Self::RunCounts => json!({
                    "node": engine.cluster.node,
                    "problem": engine.runs.health().err(),
                    "pipelines": engine.runs.counts(engine),
                }),
                Self::Activity(query) => json!(Charts::of_node(engine, query)),
                Self::ListSessions { after, limit } => {
                    engine.sessions.list(&after, limit).await.into()
                }
                Self::PollInvocation(id) => engine.invocations.poll(id).await,
                Self::ShowSession(sid) => engine.sessions.inspect(&sid, true).await.into(),
                Self::StopSession(sid) => engine.sessions.stop(&sid).await.into(),
                Self::Watched { iid, name, message } => {
                    watch::deliver(engine, iid, &name, &message).await?.into()
                }
                Self::Runs(inquiry) => inquiry.answer(engine).await?,
                Self::Statuses(subject) => status::of_node(engine, subject).await?,
            })
        };
        answer.boxed()
    }
}

/// Handles a peer's messages in the order in which they were sent.
pub fn receive(engine: &Arc<Engine>, peer: &str, message: &[u8]) {
    let cluster = &engine.cluster;
    let Ok((VERSION, envelope)) = postcard::from_bytes::<(u8, Envelope)>(message) else {
        let remedy = "run the same version of the plugin on every node".to_owned();
        return engine
            .reporter
            .warn("peer_not_understood", || vec![("peer", peer.to_owned()), ("remedy", remedy)]);
    };
    match envelope {
        Envelope::Question { id, question } => {
            let (owner, peer) = (engine.clone(), peer.to_owned());
            engine.spawn(async move {
                let answer = fault::contain(question.answer(&owner))
                    .await
                    .map(|answer| data::to_string(&answer));
                owner.cluster.send(&peer, &Envelope::Answer { id, answer });
            });
        }
        Envelope::Answer { id, answer } => {
            let unreadable =
                |error| Code::NestingTooDeep.because(format!("the answer of node {peer}: {error}"));
            let answer =
                answer.and_then(|text| emqx_agent_json::parse(text.as_bytes()).map_err(unreadable));
            cluster.questions.lock().remove(&id).map(|(_, reply)| reply.send(answer));
        }
        Envelope::Hold { key } => drop(cluster.held_elsewhere.lock().insert(key, peer.into())),
        Envelope::Release { key } => {
            // Another peer's hold can overtake this release.
            if cluster.holder(&key).is_some_and(|holder| *holder == *peer) {
                cluster.held_elsewhere.lock().remove(&key);
            }
        }
        Envelope::ToSession { sid, input } => {
            match cluster
                .holder(&sid)
                .filter(|holder| **holder != *peer && !engine.sessions.is_live(&sid))
            {
                Some(holder) => engine.sessions.pass_on(engine, holder, sid, input),
                None => engine.sessions.deliver(engine, &sid, input),
            }
        }
        Envelope::Ended { number } => engine.sessions.forget(number),
        Envelope::Passed { number, holder } => engine.sessions.passed(engine, number, holder),
        Envelope::Flow(dispatch) => flow::receive(engine, peer, dispatch),
        Envelope::Watch(watch) => engine.watches.insert(engine, watch),
        Envelope::Unwatch(name) => engine.watches.remove(&name),
        Envelope::Reply(reply) => engine.replies.deliver(reply),
        Envelope::Device(news) => news.deliver(engine),
        Envelope::ToTicket { number, frame } => engine.sessions.to_ticket(number, frame),
    }
}
