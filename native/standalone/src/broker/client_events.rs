//! Tells the agent of connects and disconnects, with the fields that they have in EMQX's rules.

use rmqtt::codec::v5::UserProperties;
use rmqtt::session::Session;
use rmqtt::types::{ConnectInfo, Disconnect, Reason};
use rmqtt::utils::timestamp_millis;
use serde_json::{Map, Value, json};

use super::{Broker, MAX_IN_FLIGHT};
use crate::NODE;

/// EMQX's `mqtt.session_expiry_interval`, in seconds.
const V3_SESSION_EXPIRY: u32 = 7200;

impl Broker {
    pub(super) async fn tell_connected(&self, client: &Session) {
        self.tell("$events/client/connected", client, |connect| {
            let (receive_maximum, expiry, user) = match connect {
                ConnectInfo::V3(_, it) => {
                    (None, if it.clean_session { 0 } else { V3_SESSION_EXPIRY }, None)
                }
                ConnectInfo::V5(_, it) => {
                    (it.receive_max, it.session_expiry_interval_secs, Some(&it.user_properties))
                }
            };
            json!({
                "event": "client.connected",
                "mountpoint": null,
                "is_bridge": false,
                "keepalive": connect.keep_alive(),
                "clean_start": connect.clean_start(),
                "receive_maximum": receive_maximum.unwrap_or(MAX_IN_FLIGHT),
                "expiry_interval": expiry,
                "conn_props": properties(user),
            })
        })
        .await;
    }

    pub(super) async fn tell_disconnected(&self, client: &Session, reason: &Reason) {
        self.tell("$events/client/disconnected", client, |_| {
            let user = match reason {
                Reason::ConnectDisconnect(Some(Disconnect::V5(it))) => Some(&it.user_properties),
                _ => None,
            };
            json!({
                "event": "client.disconnected",
                "reason": name(reason),
                "disconnected_at": timestamp_millis(),
                "disconn_props": properties(user),
            })
        })
        .await;
    }

    async fn tell(&self, topic: &str, client: &Session, own: impl FnOnce(&ConnectInfo) -> Value) {
        if !self.agent.wants(topic) {
            return;
        }
        let Ok(connect) = client.connect_info().await else { return };
        let (id, mut fields) = (&client.id, own(&connect));
        let common = [
            ("clientid", json!(&*id.client_id)),
            ("username", json!(id.username.as_deref())),
            ("client_attrs", json!({})),
            ("peername", json!(id.remote_addr)),
            ("sockname", json!(id.local_addr)),
            ("proto_name", json!(if connect.proto_ver() == 3 { "MQIsdp" } else { "MQTT" })),
            ("proto_ver", json!(connect.proto_ver())),
            ("connected_at", json!(client.connected_at().await.ok())),
            ("timestamp", json!(timestamp_millis())),
            ("node", json!(NODE)),
        ];
        common.into_iter().for_each(|(name, value)| fields[name] = value);
        self.agent.client_event(topic, &fields, self.standing(id));
    }
}

fn properties(user: Option<&UserProperties>) -> Value {
    let Some(user) = user.filter(|user| !user.is_empty()) else { return json!({}) };
    let pairs = || user.iter().map(|(key, value)| (key.to_string(), json!(&**value)));
    let list: Vec<_> = pairs().map(|(key, value)| json!({"key": key, "value": value})).collect();
    json!({"User-Property": pairs().collect::<Map<_, _>>(), "User-Property-Pairs": list})
}

fn name(reason: &Reason) -> &'static str {
    match reason {
        Reason::Reasons(reasons) => reasons.first().map_or("internal_error", name),
        Reason::ConnectDisconnect(_) => "normal",
        Reason::ConnectRemoteClose | Reason::ConnectReadWriteError => "tcp_closed",
        Reason::ConnectKeepaliveTimeout | Reason::ConnectReadWriteTimeout => "keepalive_timeout",
        Reason::ConnectKicked(true) => "kicked",
        Reason::ConnectKicked(false) => "takenover",
        Reason::ProtocolError(_) | Reason::MqttError(_) => "protocol_error",
        _ => "internal_error",
    }
}
