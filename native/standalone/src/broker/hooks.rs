//! What rmqtt asks and reports about its clients.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use emqx_agent_core::Action;
use emqx_agent_core::topic::check_filter;
use parking_lot::Mutex;
use rmqtt::codec::types::MQTT_LEVEL_5;
use rmqtt::codec::v5::{PublishAckReason, SubscribeAckReason};
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType, Type};
use rmqtt::session::Session;
use rmqtt::types::{
    FromType, Id, Publish, PublishAclResult, PublishResult, QoS, Reason, SubscribeAclResult,
    TopicFilter,
};

use super::publish::Outcome;
use super::{Broker, MAX_QUEUED, topic};

/// Subscriptions that mean something in EMQX and would silently receive nothing here.
const UNSUPPORTED: [&str; 5] = ["$queue/", "$q/", "$stream/", "$s/", "$exclusive/"];

pub async fn install(broker: &Arc<Broker>) {
    let register = broker.context.extends.hook_mgr().register();
    for hook in [
        Type::MessagePublish,
        Type::MessagePublishCheckAcl,
        Type::MessageExpiryCheck,
        Type::MessageDelivered,
        Type::MessageDropped,
        Type::ClientConnected,
        Type::ClientDisconnected,
        Type::ClientSubscribe,
        Type::ClientSubscribeCheckAcl,
        Type::ClientUnsubscribe,
        Type::SessionSubscribed,
        Type::SessionUnsubscribed,
        Type::SessionTerminated,
    ] {
        register.add(hook, Box::new(Hooks(broker.clone()))).await;
    }
    register.start().await;
}

struct Hooks(Arc<Broker>);

#[async_trait]
impl Handler for Hooks {
    async fn hook(&self, event: &Parameter, _: Option<HookResult>) -> ReturnType {
        self.note(event).await;
        (true, self.answer(event).await)
    }
}

impl Hooks {
    async fn note(&self, event: &Parameter<'_>) {
        let Broker { listeners, drops, .. } = &*self.0;
        match event {
            Parameter::ClientConnected(client) => {
                listeners.connected(&client.id, client.session_present().await.unwrap_or(true));
                self.0.tell_connected(client).await;
            }
            Parameter::ClientDisconnected(client, reason) => {
                self.0.tell_disconnected(client, reason).await;
            }
            Parameter::SessionSubscribed(client, it) => {
                listeners.subscribed(&client.id, &topic::unescape(&it.topic_filter));
            }
            Parameter::SessionUnsubscribed(client, it) => {
                listeners.unsubscribed(&client.id, &topic::unescape(&it.topic_filter));
            }
            Parameter::SessionTerminated(client, _) => listeners.session_ended(&client.id),
            Parameter::MessageDropped(Some(client), _, _, Reason::MessageQueueFull) => {
                drops.add(client);
            }
            _ => {}
        }
    }

    async fn answer(&self, event: &Parameter<'_>) -> Option<HookResult> {
        match event {
            // rmqtt checks no will, and cannot be told here to drop a message. So each one is
            // published by us, and marked as delayed for `extensions::Discard` to swallow.
            Parameter::MessagePublish(Some(client), from, publish) => {
                if matches!(from.typ(), FromType::LastWill) {
                    self.0.publish_for(client, publish).await;
                }
                Some(HookResult::Publish((*publish).clone().delay_interval(0)))
            }
            // The only hook that chooses the acknowledgement, which waits for it.
            Parameter::MessagePublishCheckAcl(client, publish) => {
                Some(HookResult::PublishAclResult(self.publish(client, publish).await))
            }
            // A subscription may be older than the settings, or than the session's connection.
            Parameter::MessageExpiryCheck(client, _, publish) => (!self
                .may_subscribe(&client.id, &topic::unescape(&publish.topic)))
            .then_some(HookResult::MessageExpiry),
            Parameter::MessageDelivered(_, _, publish) => {
                let Cow::Owned(name) = topic::unescape(&publish.topic) else { return None };
                let mut publish = (*publish).clone();
                publish.topic = name.into();
                Some(HookResult::Publish(publish))
            }
            Parameter::ClientSubscribe(_, it) => Some(escaped(&it.topic_filter)),
            Parameter::ClientUnsubscribe(_, it) => Some(escaped(&it.topic_filter)),
            Parameter::ClientSubscribeCheckAcl(client, it) => {
                let reason = self.refusal(&client.id, &topic::unescape(&it.topic_filter))?;
                Some(HookResult::SubscribeAclResult(SubscribeAclResult::new_failure(reason)))
            }
            _ => None,
        }
    }

    async fn publish(&self, client: &Session, publish: &Publish) -> PublishAclResult {
        let (code, disconnect) = match self.0.publish_for(client, publish).await {
            // At QoS 2 rmqtt would take this code for a failure, and forget the packet id.
            Outcome::NoReceiver if publish.qos == QoS::AtLeastOnce => {
                (PublishAckReason::NoMatchingSubscribers, false)
            }
            Outcome::Received | Outcome::NoReceiver => (PublishAckReason::Success, false),
            Outcome::Forbidden => (PublishAckReason::NotAuthorized, false),
            Outcome::InvalidTopic => (PublishAckReason::TopicNameInvalid, true),
            Outcome::Refused => {
                let has_codes = client.protocol().await.is_ok_and(|level| level == MQTT_LEVEL_5);
                (PublishAckReason::QuotaExceeded, !has_codes && publish.qos != QoS::AtMostOnce)
            }
        };
        PublishAclResult(PublishResult::reason_code(code, None, disconnect))
    }

    fn refusal(&self, client: &Id, filter: &str) -> Option<SubscribeAckReason> {
        if check_filter(filter).is_err() {
            return Some(SubscribeAckReason::TopicFilterInvalid);
        }
        let is_supported = !UNSUPPORTED.iter().any(|prefix| filter.starts_with(prefix));
        (!is_supported || !self.may_subscribe(client, filter))
            .then_some(SubscribeAckReason::NotAuthorized)
    }

    fn may_subscribe(&self, client: &Id, filter: &str) -> bool {
        let standing = self.0.standing(client);
        self.0.agent.permits(&client.client_id, standing, Action::Subscribe, filter)
    }
}

fn escaped(filter: &TopicFilter) -> HookResult {
    HookResult::TopicFilter(Some(topic::escape(filter).as_ref().into()))
}

/// Counts the messages that full queues lose, and warns of them at most once a second.
#[derive(Default)]
pub struct Drops(Mutex<(u64, Option<Instant>)>);

impl Drops {
    fn add(&self, client: &Id) {
        let (total, warned_at) = &mut *self.0.lock();
        *total += 1;
        if warned_at.is_none_or(|at| at.elapsed() >= Duration::from_secs(1)) {
            *warned_at = Some(Instant::now());
            let id = &client.client_id;
            log::warn!("message_dropped client_id={id:?} queued={MAX_QUEUED} total={total}");
        }
    }
}
