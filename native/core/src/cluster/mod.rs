//! The other nodes: who owns a key, and messages between agents. Membership is the host's.
//!
//! A key belongs to the running node that hashes highest with it, so a change of members moves few
//! keys. A node that is at work on a key when it moves *holds* it until that work is done.

mod protocol;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use protocol::{Envelope, Question, receive};

use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Host;

/// Within what a REST request may take.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
const SPREAD_TIMEOUT: Duration = Duration::from_secs(2);

/// The peer that was asked, and who waits for its answer.
type OpenQuestion = (Arc<str>, oneshot::Sender<Result<Value, Fault>>);

pub struct Cluster {
    pub node: Arc<str>,
    host: Arc<dyn Host>,
    peers: ArcSwap<Vec<Arc<str>>>,
    /// Keys that a peer holds.
    held_elsewhere: Mutex<HashMap<Arc<str>, Arc<str>>>,
    /// Keys that peers have been told this node holds.
    held_here: Mutex<HashSet<Arc<str>>>,
    questions: Mutex<HashMap<u64, OpenQuestion>>,
}

impl Cluster {
    pub fn new(node: Arc<str>, host: Arc<dyn Host>) -> Self {
        let (peers, held_elsewhere, held_here, questions) = Default::default();
        Self { node, host, peers, held_elsewhere, held_here, questions }
    }

    pub fn set_peers(&self, peers: Vec<String>) {
        self.peers.store(Arc::new(peers.into_iter().map(Arc::from).collect()));
        self.held_elsewhere.lock().retain(|_, peer| self.is_up(peer));
        self.questions.lock().retain(|_, (peer, _)| self.is_up(peer));
    }

    pub fn peers(&self) -> Arc<Vec<Arc<str>>> {
        self.peers.load_full()
    }

    pub fn is_up(&self, node: &str) -> bool {
        *self.node == *node || self.peers.load().iter().any(|peer| **peer == *node)
    }

    /// The peer that has the key, or `None` if this node has.
    pub fn owner(&self, key: &str) -> Option<Arc<str>> {
        self.holder(key).or_else(|| self.highest_peer(key))
    }

    fn holder(&self, key: &str) -> Option<Arc<str>> {
        self.held_elsewhere.lock().get(key).cloned()
    }

    fn highest_peer(&self, key: &str) -> Option<Arc<str>> {
        let score = |node: &str| xxh3_64_with_seed(key.as_bytes(), xxh3_64(node.as_bytes()));
        let peers = self.peers.load();
        peers
            .iter()
            .max_by_key(|peer| score(peer))
            .filter(|peer| score(peer) > score(&self.node))
            .cloned()
    }

    /// Says that this node is at work on the key, if the key's owner is another.
    pub fn hold(&self, key: &Arc<str>) {
        if self.highest_peer(key).is_some() {
            self.held_here.lock().insert(key.clone());
            self.broadcast(&Envelope::Hold { key: key.clone() });
        }
    }

    pub fn release(&self, key: &Arc<str>) {
        if self.held_here.lock().remove(key) {
            self.broadcast(&Envelope::Release { key: key.clone() });
        }
    }

    pub fn send(&self, peer: &str, envelope: &Envelope) {
        self.host.send_to_peer(peer, envelope.encode());
    }

    pub fn broadcast(&self, envelope: &Envelope) {
        self.peers.load().iter().for_each(|peer| self.send(peer, envelope));
    }

    /// Asks the key's owner, and the next owner if that one goes down meanwhile.
    pub async fn ask_owner(
        &self,
        engine: &Arc<Engine>,
        key: &str,
        question: Question,
    ) -> Result<Value, Fault> {
        while let Some(peer) = self.owner(key) {
            match self.ask(&peer, question.clone()).await {
                Err(_) if !self.is_up(&peer) => {}
                answer => return answer,
            }
        }
        question.answer(engine).await
    }

    /// Asks every node, this one first. A node that goes down meanwhile is left out.
    pub async fn ask_all(
        &self,
        engine: &Arc<Engine>,
        question: Question,
    ) -> Result<Vec<Value>, Fault> {
        let peers = self.peers();
        let others = join_all(peers.iter().map(|peer| self.ask(peer, question.clone())));
        let (own, others) = tokio::join!(question.clone().answer(engine), others);
        let others =
            peers.iter().zip(others).filter(|(peer, answer)| answer.is_ok() || self.is_up(peer));
        [own].into_iter().chain(others.map(|(_, answer)| answer)).collect()
    }

    /// Like [`Self::ask_all`], for answers of one type.
    pub async fn survey<T: serde::de::DeserializeOwned>(
        &self,
        engine: &Arc<Engine>,
        question: Question,
    ) -> Result<Vec<T>, Fault> {
        let answers = self.ask_all(engine, question).await?.into_iter().map(serde_json::from_value);
        let answers: Result<_, _> = answers.collect();
        answers.map_err(|error| Code::InternalError.because(error.to_string()))
    }

    /// Returns once the peers use the stored definitions. One that is slow catches up by itself.
    pub async fn spread_definitions(&self) {
        let peers = self.peers();
        let refreshes = peers.iter().map(|peer| self.ask(peer, Question::RefreshDefinitions));
        let _ = tokio::time::timeout(SPREAD_TIMEOUT, join_all(refreshes)).await;
    }

    pub async fn ask(&self, peer: &Arc<str>, question: Question) -> Result<Value, Fault> {
        let ((reply, answer), id) = (oneshot::channel(), rand::random());
        let extra_ms = if let Question::Device(query) = &question { query.extra_ms() } else { 0 };
        let patience = ANSWER_TIMEOUT + Duration::from_millis(extra_ms);
        {
            let mut questions = self.questions.lock();
            // Under the lock, so that `set_peers` either finds the question or came before it.
            if self.is_up(peer) {
                questions.insert(id, (peer.clone(), reply));
            } else {
                drop(reply);
            }
        }
        let _asking = Asking { cluster: self, id };
        self.send(peer, &Envelope::Question { id, question });
        let answer = tokio::time::timeout(patience, answer).await.ok().and_then(Result::ok);
        answer.unwrap_or_else(|| {
            Err(Code::NodeUnreachable.because(format!("node {peer} did not answer")))
        })
    }
}

/// Forgets a question when its asker stops waiting, for whatever reason.
struct Asking<'a> {
    cluster: &'a Cluster,
    id: u64,
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.cluster.questions.lock().remove(&self.id);
    }
}
