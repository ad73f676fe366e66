//! The parts that rmqtt leaves to plugins.

use std::time::Duration;

use async_trait::async_trait;
use rmqtt::Result;
use rmqtt::context::ServerContext;
use rmqtt::delayed::DelayedSender;
use rmqtt::retain::{DefaultRetainStorage, RetainStorage};
use rmqtt::subscribe::SharedSubscription;
use rmqtt::types::{
    ClientId, From, Id, IsOnline, NodeId, Publish, Retain, SharedGroup, SubscriptionIdentifier,
    SubscriptionOptions, TopicFilter, TopicName,
};

pub async fn install(context: &ServerContext) {
    *context.extends.retain_mut().await = Box::<Retainer>::default();
    *context.extends.shared_subscription_mut().await = Box::new(RandomMember);
    *context.extends.delayed_sender_mut().await = Box::new(Discard);
}

/// Keeps retained messages in memory.
#[derive(Default)]
struct Retainer(DefaultRetainStorage);

#[async_trait]
impl RetainStorage for Retainer {
    fn enable(&self) -> bool {
        true
    }

    async fn set(&self, topic: &TopicName, retain: Retain, expiry: Option<Duration>) -> Result<()> {
        self.0.set_with_timeout(topic, retain, expiry).await
    }

    async fn get(&self, filter: &TopicFilter) -> Result<Vec<(TopicName, Retain)>> {
        self.0.get_message(filter).await
    }

    async fn count(&self) -> isize {
        self.0.count().await
    }

    async fn max(&self) -> isize {
        self.0.max().await
    }
}

/// Gives a shared subscription's message to a random member, an online one if there is any.
struct RandomMember;

type Member =
    (NodeId, ClientId, SubscriptionOptions, Option<Vec<SubscriptionIdentifier>>, Option<IsOnline>);

#[async_trait]
impl SharedSubscription for RandomMember {
    fn is_supported(&self) -> bool {
        true
    }

    async fn choice(
        &self,
        _: &ServerContext,
        _: &SharedGroup,
        _: &Id,
        _: &TopicName,
        members: &[Member],
    ) -> Option<(usize, IsOnline)> {
        let first = (rand::random::<u32>() as usize).checked_rem(members.len())?;
        let online = (first..members.len()).chain(0..first).find(|&at| members[at].4 == Some(true));
        Some((online.unwrap_or(first), online.is_some()))
    }
}

/// Ends rmqtt's own handling of a message that the hooks have published.
struct Discard;

#[async_trait]
impl DelayedSender for Discard {
    fn parse(&self, publish: Publish) -> Result<Publish> {
        Ok(publish)
    }

    async fn delay_publish(
        &self,
        _: From,
        _: Publish,
        _: bool,
        _: Option<Duration>,
    ) -> Result<Option<(From, Publish)>> {
        Ok(None)
    }

    async fn len(&self) -> usize {
        0
    }
}
