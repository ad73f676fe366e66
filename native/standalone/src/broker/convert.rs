//! Messages between rmqtt's types and the core's.

use bytes::Bytes;
use emqx_agent_core::host::{Message, Origin, Properties, Provenance, Publication};
use rmqtt::codec::v5::PublishProperties;
use rmqtt::types::{self, CodecPublish, Id, Publish, QoS};
use rmqtt::utils::timestamp_millis;
use uuid::Uuid;

/// A message on its way through the broker.
pub struct Envelope {
    pub from: types::From,
    pub publish: Publish,
    /// `None` for the agent's own messages.
    pub protocol_version: Option<u8>,
    /// `None` for a report, which the agent is not shown.
    pub provenance: Option<Provenance>,
}

impl From<Publication> for Envelope {
    fn from(Publication { topic, payload, qos, properties, provenance, .. }: Publication) -> Self {
        let user = properties.user.into_iter().map(|(name, value)| (name.into(), value.into()));
        let publish = CodecPublish {
            dup: false,
            retain: false,
            qos: QoS::try_from(qos).unwrap_or(QoS::ExactlyOnce),
            topic: topic.into(),
            packet_id: None,
            payload,
            properties: Some(PublishProperties {
                response_topic: properties.response_topic.map(Into::into),
                correlation_data: properties.correlation_data,
                content_type: properties.content_type.map(Into::into),
                user_properties: user.collect(),
                ..PublishProperties::default()
            }),
        };
        Self {
            from: types::From::from_system(Id::from(0, "emqx_agent".into())),
            publish: Publish::from(publish).create_time(timestamp_millis()),
            protocol_version: None,
            provenance,
        }
    }
}

impl Envelope {
    /// Bytes are copied, because a slice would keep the connection's whole read buffer alive.
    pub fn to_message(&self) -> Message {
        let Self { from, publish, protocol_version, provenance } = self;
        Message {
            topic: publish.topic.to_string(),
            payload: Bytes::copy_from_slice(&publish.payload),
            qos: publish.qos.value(),
            retain: publish.retain,
            dup: publish.dup,
            timestamp: publish.create_time.unwrap_or_else(timestamp_millis),
            id: Uuid::now_v7().into_bytes(),
            client_id: from.client_id.to_string(),
            username: from.username.as_ref().map(ToString::to_string),
            origin: Origin {
                peer: from.remote_addr,
                protocol: protocol_version.map(|_| "mqtt".to_owned()),
                protocol_version: *protocol_version,
                client_attrs: Vec::new(),
            },
            properties: publish.properties.as_ref().map(properties).unwrap_or_default(),
            provenance: provenance.unwrap_or_default(),
        }
    }
}

fn properties(sent: &PublishProperties) -> Properties {
    let user = sent.user_properties.iter();
    Properties {
        response_topic: sent.response_topic.as_ref().map(ToString::to_string),
        correlation_data: sent.correlation_data.as_deref().map(Bytes::copy_from_slice),
        content_type: sent.content_type.as_ref().map(ToString::to_string),
        user: user.map(|(name, value)| (name.to_string(), value.to_string())).collect(),
    }
}
