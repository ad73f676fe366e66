//! The answers that `message__request` calls wait for. A Response Topic ends in a token: a tag of
//! the node that waits, so that any other can pass the answer on, and 128 random bits.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64;

use super::{REPLY_PREFIX, too_large};
use crate::cluster::Envelope;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::{Message, Properties};

#[derive(Default)]
pub struct Replies(Mutex<HashMap<String, Waiter>>);

struct Waiter {
    correlation_data: Bytes,
    sender: oneshot::Sender<Reply>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    token: String,
    correlation_data: Bytes,
    pub(super) content_type: Option<String>,
    pub(super) payload: Result<Bytes, Fault>,
}

/// A Response Topic, which is good until this is dropped.
pub struct Awaited<'a> {
    replies: &'a Replies,
    token: String,
    receiver: oneshot::Receiver<Reply>,
}

impl Replies {
    /// Gives a request its Response Topic and Correlation Data.
    pub(super) fn expect(&self, node: &str, request: &mut Properties) -> Awaited<'_> {
        let unguessable = || format!("{:032x}", rand::random::<u128>());
        let (token, correlation_data) = (tag(node) + &unguessable(), Bytes::from(unguessable()));
        request.response_topic = Some([REPLY_PREFIX, &token].concat());
        request.correlation_data = Some(correlation_data.clone());
        let (sender, receiver) = oneshot::channel();
        self.0.lock().insert(token.clone(), Waiter { correlation_data, sender });
        Awaited { replies: self, token, receiver }
    }

    /// The first answer counts, unless it has the Correlation Data of some other request.
    pub fn deliver(&self, reply: Reply) {
        let mut waiters = self.0.lock();
        let is_answered = |waiter: &Waiter| {
            reply.correlation_data.is_empty() || reply.correlation_data == waiter.correlation_data
        };
        if waiters.get(&reply.token).is_some_and(is_answered)
            && let Some(waiter) = waiters.remove(&reply.token)
        {
            let _ = waiter.sender.send(reply);
        }
    }
}

impl Awaited<'_> {
    pub async fn reply(mut self) -> Result<Reply, Fault> {
        (&mut self.receiver).await.map_err(|_| Code::Stopped.because("the agent is stopping"))
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.replies.0.lock().remove(&self.token);
    }
}

/// Takes a message on the Response Topic that ends in `token`.
pub(super) fn accept(engine: &Engine, token: &str, message: &Message) {
    let max_bytes = engine.settings().limits.max_result_bytes;
    let fits = message.payload.len() as u64 <= max_bytes;
    let reply = Reply {
        token: token.to_owned(),
        correlation_data: message.properties.correlation_data.clone().unwrap_or_default(),
        content_type: message.properties.content_type.clone(),
        payload: if fits { Ok(message.payload.clone()) } else { Err(too_large(max_bytes)) },
    };
    match engine.cluster.peers().iter().find(|peer| token.starts_with(&tag(peer))) {
        Some(peer) => engine.cluster.send(peer, &Envelope::Reply(reply)),
        None => engine.replies.deliver(reply),
    }
}

fn tag(node: &str) -> String {
    format!("{:016x}", xxh3_64(node.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_gives_up_leaves_nothing_behind() {
        let replies = Replies::default();
        let awaited = replies.expect("a@host", &mut Properties::default());
        assert_eq!(replies.0.lock().len(), 1);
        drop(awaited);
        assert!(replies.0.lock().is_empty());
    }
}
