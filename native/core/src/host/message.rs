//! MQTT messages on their way in and out.

use std::net::SocketAddr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::HostError;

/// A message that was published on this node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
    pub qos: u8,
    pub retain: bool,
    pub dup: bool,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The broker's id for the message.
    pub id: [u8; 16],
    /// The client id, or the name of the part of the broker that published.
    pub client_id: String,
    pub username: Option<String>,
    pub origin: Origin,
    pub properties: Properties,
    pub provenance: Provenance,
}

/// The connection that a message arrived on. Empty for a message of the broker itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub peer: Option<SocketAddr>,
    pub protocol: Option<String>,
    pub protocol_version: Option<u8>,
    pub client_attrs: Vec<(String, String)>,
}

/// The MQTT 5 properties that the agent reads or sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties {
    pub response_topic: Option<String>,
    pub correlation_data: Option<Bytes>,
    pub content_type: Option<String>,
    pub user: Vec<(String, String)>,
}

/// On whose authority a message is published. Clients cannot set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub standing: Standing,
    pub link: Link,
}

/// Where a message stands among runs that trigger each other. Hosts carry it, and logs store it, as
/// one number whose low 16 bits are the depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Link {
    /// How many runs lie between the message and the event that began its chain.
    pub depth: u16,
    /// Tells the chain from others.
    pub chain: u32,
}

impl Link {
    /// For what a run publishes. The first run of a chain gives it its own `name`.
    pub fn next(self, name: u32) -> Self {
        let chain = if self.depth == 0 { name } else { self.chain };
        Self { depth: self.depth.saturating_add(1), chain }
    }
}

impl From<u64> for Link {
    fn from(number: u64) -> Self {
        Self { depth: number as u16, chain: (number >> 16) as u32 }
    }
}

impl From<Link> for u64 {
    fn from(Link { depth, chain }: Link) -> Self {
        Self::from(chain) << 16 | Self::from(depth)
    }
}

/// For a message that no run has caused.
impl From<Standing> for Provenance {
    fn from(standing: Standing) -> Self {
        Self { standing, link: Link::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Device,
    Operator,
}

/// A message for the host to publish: never retained, and from the sender `emqx_agent`.
#[derive(Clone, Debug, Default)]
pub struct Publication {
    pub topic: String,
    pub payload: Bytes,
    pub qos: u8,
    pub properties: Properties,
    /// With `Some`, the host treats the message like any other and hands it to
    /// [`crate::Agent::accept`] with this provenance. With `None` it is a report (a response, a
    /// frame, a mirrored call), which only subscribers get.
    pub provenance: Option<Provenance>,
    /// The messages of one lane are published in order. Lanes are evenly spread.
    pub lane: u32,
}

/// Tells the core what became of a [`Publication`]. Dropping it reports a failure.
pub struct Confirmation {
    pub(crate) waiter: Option<oneshot::Sender<Result<(), HostError>>>,
    pub(crate) _credit: OwnedSemaphorePermit,
}

impl Confirmation {
    /// Whether settling it gives the core work.
    pub fn is_awaited(&self) -> bool {
        self.waiter.is_some()
    }

    /// A message that nobody receives is a success; one that the broker refuses is not.
    pub fn settle(self, outcome: Result<(), HostError>) {
        if let Some(waiter) = self.waiter {
            let _ = waiter.send(outcome);
        }
    }
}
