//! A message's path, in EMQX's order: access, streams, the agent, the retainer, subscribers.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use emqx_agent_core::host::{HostError, Message, Provenance, Standing};
use emqx_agent_core::topic::check_name;
use emqx_agent_core::{Action, Client, Verdict};
use rmqtt::session::Session;
use rmqtt::types::{Id, Publish, Retain};
use tokio::sync::oneshot;

use super::convert::Envelope;
use super::{Broker, Lane, TCP, topic};

/// What a delayed message is taken to hold besides its topic and payload.
const DELAYED_OVERHEAD: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The agent or a subscriber has it, or it waits for its time.
    Received,
    NoReceiver,
    /// It does not fit.
    Refused,
    Forbidden,
    InvalidTopic,
}

impl Broker {
    pub(super) fn standing(&self, client: &Id) -> Standing {
        let address = client.remote_addr.filter(|_| client.lid == TCP);
        self.agent.standing(Client {
            id: &client.client_id,
            username: client.username.as_deref(),
            is_superuser: false,
            is_authenticated: false,
            tcp_address: address.map(|address| address.ip().to_canonical()),
        })
    }

    /// Publishes a client's message or its will.
    pub(super) async fn publish_for(self: &Arc<Self>, client: &Session, sent: &Publish) -> Outcome {
        let target = topic::split_delay(&sent.topic).filter(|(_, name)| check_name(name).is_ok());
        let Some((delay, name)) = target else { return Outcome::InvalidTopic };
        let standing = self.standing(&client.id);
        if !self.agent.permits(&client.id.client_id, standing, Action::Publish, name) {
            return Outcome::Forbidden;
        }
        let mut publish = Publish { delay_interval: None, ..sent.clone() };
        publish.topic = sent.topic.slice_ref(name);
        let envelope = Envelope {
            from: rmqtt::types::From::from_custom(client.id.clone()),
            publish,
            protocol_version: client.protocol().await.ok(),
            provenance: Some(Provenance::from(standing)),
        };
        match delay {
            Some(delay) => self.publish_after(delay, envelope),
            None => self.publish(envelope).await,
        }
    }

    pub(super) async fn serve_lane(self: Arc<Self>, mut lane: Lane) {
        while let Some((publication, confirmation)) = lane.recv().await {
            let outcome = match self.publish(publication.into()).await {
                Outcome::Received | Outcome::NoReceiver => Ok(()),
                Outcome::Refused => Err("the message was refused: there is no room for it"),
                Outcome::Forbidden => Err("the message was refused: its topic is not allowed"),
                Outcome::InvalidTopic => Err("the message was refused: its topic is not valid"),
            };
            confirmation.settle(outcome.map_err(|cause| HostError(cause.to_owned())));
        }
    }

    fn publish_after(self: &Arc<Self>, delay: Duration, envelope: Envelope) -> Outcome {
        let size = DELAYED_OVERHEAD + envelope.publish.topic.len() + envelope.publish.payload.len();
        let Ok(room) = self.delayed_bytes.clone().try_acquire_many_owned(size as u32) else {
            return Outcome::Refused;
        };
        let broker = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            broker.publish(envelope).await;
            drop(room);
        });
        Outcome::Received
    }

    async fn publish(&self, envelope: Envelope) -> Outcome {
        if self.stopped.load(Ordering::Relaxed) {
            return Outcome::Refused;
        }
        let name = &envelope.publish.topic;
        let recorders = self.streams.recorders_of(name);
        let is_wanted = envelope.provenance.is_some() && self.agent.wants(name);
        let mut outcome = Outcome::NoReceiver;
        if is_wanted || !recorders.is_empty() {
            let message = envelope.to_message();
            self.streams.record(&recorders, &message).await;
            if is_wanted {
                outcome = self.offer(message).await;
            }
        }
        if matches!(outcome, Outcome::Received | Outcome::NoReceiver)
            && self.deliver(envelope).await
        {
            return Outcome::Received;
        }
        outcome
    }

    /// Hands the message to the agent, and waits until it is journaled if it has to be.
    async fn offer(&self, message: Message) -> Outcome {
        let (receipt, kept) = oneshot::channel();
        let receipt = move |kept| _ = receipt.send(kept);
        let verdict = match self.agent.reader_for(&message) {
            Some(reader) => reader.accept(message, || Box::new(receipt)).await,
            None => self.agent.accept(message, || Box::new(receipt)),
        };
        match verdict {
            Verdict::Ignored => Outcome::NoReceiver,
            Verdict::Taken => Outcome::Received,
            Verdict::Pending if kept.await == Ok(true) => Outcome::Received,
            Verdict::Pending | Verdict::Refused => Outcome::Refused,
            Verdict::Forbidden => Outcome::Forbidden,
        }
    }

    /// The topics of retained messages, each with its publisher's client id.
    pub async fn retained(
        &self,
        filter: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, HostError> {
        let filter = topic::escape(filter).as_ref().into();
        let found = self.context.extends.retain().await.get(&filter).await;
        let found = found.map_err(|error| HostError(error.to_string()))?.into_iter().take(limit);
        Ok(found
            .map(|(name, it)| (topic::unescape(&name).into(), it.from.client_id.to_string()))
            .collect())
    }

    /// Returns whether the message has a subscriber.
    async fn deliver(&self, Envelope { from, mut publish, .. }: Envelope) -> bool {
        if let Cow::Owned(escaped) = topic::escape(&publish.topic) {
            publish.topic = escaped.into();
        }
        let extends = &self.context.extends;
        if publish.retain {
            let seconds = publish.properties.as_ref().and_then(|it| it.message_expiry_interval);
            let expiry = seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
            let retained = Retain { msg_id: None, from: from.clone(), publish: publish.clone() };
            if let Err(error) = extends.retain().await.set(&publish.topic, retained, expiry).await {
                log::warn!("message_not_retained topic={:?} cause={error}", publish.topic);
            }
        }
        // It fails only for subscribers whose session has just ended.
        let (Ok(count) | Err((count, _))) =
            extends.shared().await.forwards(None, from, publish).await;
        count > 0
    }
}
