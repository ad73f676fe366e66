//! The host's handle on a running core. (Signatures only, until the core lands.)
#![allow(unused_variables, dead_code)]

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use crate::host::{Host, Message, Standing};
use crate::settings::Settings;

/// Its plain methods take microseconds, never block, and may be called on any thread.
pub struct Agent {}

pub struct Start {
    pub host: Arc<dyn Host>,
    /// This node's name in the cluster.
    pub node: String,
    /// A folder of this node's own, for the journal and the history.
    pub data_dir: PathBuf,
    pub settings: Settings,
    /// Needs the I/O and time drivers.
    pub runtime: tokio::runtime::Handle,
}

/// What the agent made of a message. In every case but `Refused` and `Forbidden`, the broker goes
/// on to deliver it to its subscribers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is not for the agent.
    Ignored,
    /// The agent has it. Acknowledge it as a success, even if it has no subscriber.
    Taken,
    /// It is being journaled. Acknowledge it when the receipt is called.
    Pending,
    /// It does not fit: at QoS 1 or 2, answer 0x97, or disconnect an MQTT 3 client.
    Refused,
    /// Its sender may not publish on this topic. Do not deliver it.
    Forbidden,
}

/// Called once, on a thread of the agent, with whether the message was kept. Receipts are called
/// in the order in which they were handed in.
pub type Receipt = Box<dyn FnOnce(bool) + Send>;

/// What the broker knows about a connected client.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    pub id: &'a str,
    pub username: Option<&'a str>,
    pub is_superuser: bool,
    /// Whether an authenticator checked its credentials.
    pub is_authenticated: bool,
    /// The address of a plain TCP or TLS connection. `None` where the client could have chosen
    /// it: WebSocket headers, the PROXY protocol.
    pub tcp_address: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Publish,
    Subscribe,
}

pub mod rest {
    use bytes::Bytes;
    use serde_json::Value;

    pub struct Request {
        /// In upper case.
        pub method: String,
        /// The decoded, non-empty segments after `/api/v5/plugin_api/emqx_agent`.
        pub path: Vec<String>,
        pub query: Vec<(String, String)>,
        /// With lower-case names.
        pub headers: Vec<(String, String)>,
        pub body: Body,
        pub user: User,
    }

    pub enum Body {
        /// As it was sent; empty if there was none.
        Bytes(Bytes),
        /// Already decoded by the host.
        Json(Value),
    }

    /// Who the host authenticated.
    pub struct User {
        /// A dashboard user or an API key.
        pub name: String,
        pub is_administrator: bool,
        pub namespace: Option<String>,
    }

    pub struct Response {
        pub status: u16,
        pub headers: Vec<(&'static str, String)>,
        pub body: Bytes,
    }
}

impl Settings {
    /// Reads the plugin's configuration, less any definitions that 1.0.0 left in it. The error
    /// names the field.
    pub fn from_json(config: &Value) -> Result<Self, String> {
        unimplemented!()
    }

    /// The number of worker threads to give the runtime.
    pub fn threads(&self) -> usize {
        unimplemented!()
    }
}

impl Agent {
    /// Loads the stored definitions. The journal opens in the background, and runs that it holds
    /// resume after [`Agent::resume`].
    pub async fn start(start: Start) -> Result<Self, String> {
        unimplemented!()
    }

    /// Tells the agent that providers and streams are ready.
    pub fn resume(&self) {}

    /// Lets runs finish for a few seconds, journals the rest and ends the agent's own threads.
    /// The host keeps serving until this returns, and then drops the runtime.
    pub async fn stop(&self) {}

    pub fn health(&self) -> Result<(), String> {
        Ok(())
    }

    pub fn configure(&self, settings: Settings) {}

    /// Whether [`Agent::accept`] needs to see messages on this topic.
    pub fn wants(&self, topic: &str) -> bool {
        false
    }

    /// `receipt` is called to make a [`Receipt`] only if the verdict is `Pending`.
    pub fn accept(&self, message: Message, receipt: impl FnOnce() -> Receipt) -> Verdict {
        Verdict::Ignored
    }

    /// Calls `receipt` with `true` after every earlier one, to keep acknowledgements in order.
    pub fn after_receipts(&self, receipt: Receipt) {}

    pub fn standing(&self, client: Client<'_>) -> Standing {
        Standing::Device
    }

    /// Whether the agent leaves this action to the broker's own authorization; if not, it is
    /// denied. `topic` has lost any `$share/…`, `$delayed/…`, stream or queue prefix. Topics that
    /// do not start with `$` are always permitted. A subscriber is entitled to a message if it may
    /// subscribe to that message's topic.
    pub fn permits(
        &self,
        client_id: &str,
        standing: Standing,
        action: Action,
        topic: &str,
    ) -> bool {
        true
    }

    /// Replaces the filters of everything that could see `$cap`, `$sess` or `$pipe` messages:
    /// subscriptions on any node, rules, streams, queues and traces. Other filters are ignored.
    pub fn set_listeners(&self, filters: &[String]) {}

    /// Adds one such filter, before its subscription is acknowledged.
    pub fn add_listener(&self, filter: &str) {}

    /// Answers within 4.5 seconds.
    pub async fn rest(&self, request: rest::Request) -> rest::Response {
        unimplemented!()
    }

    /// Tells the agent that [`crate::host::Table::Definitions`] may have changed.
    pub fn definitions_changed(&self) {}

    /// Imports the definitions in a plugin configuration of 1.0.0, unless that was done before.
    /// Returns the configuration without them, or `None` if it holds none.
    pub async fn import_legacy(&self, config: &Value) -> Result<Option<Value>, String> {
        Ok(None)
    }

    /// Names the other nodes on which the agent runs.
    pub fn set_peers(&self, peers: Vec<String>) {}

    pub fn peer_message(&self, peer: &str, message: Bytes) {}
}
