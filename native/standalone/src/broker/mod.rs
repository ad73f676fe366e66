//! The embedded broker. rmqtt keeps connections, sessions and subscriptions; every message, from a
//! client or from the agent, takes the path in [`publish`].

mod client_events;
mod convert;
mod extensions;
mod hooks;
mod publish;
mod topic;

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use emqx_agent_core::Agent;
use emqx_agent_core::host::{Confirmation, Publication};
use rmqtt::context::ServerContext;
use rmqtt::net::{Builder, Listener};
use rmqtt::server::MqttServer;
use rmqtt::types::ListenerId;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::listeners::Listeners;
use crate::streams::Streams;

const TCP: ListenerId = 1;
const WEBSOCKET: ListenerId = 2;

/// Messages that wait for one subscriber. Past it some are dropped, with a warning.
const MAX_QUEUED: usize = 100_000;
/// Unacknowledged messages on one connection, in each direction.
const MAX_IN_FLIGHT: NonZeroU16 = NonZeroU16::new(1024).unwrap();
/// Memory that `$delayed/` messages hold.
const MAX_DELAYED_BYTES: usize = 64 << 20;

/// The agent's publications, to be published in this order.
pub type Lane = UnboundedReceiver<(Publication, Confirmation)>;

pub struct Broker {
    context: ServerContext,
    agent: Arc<Agent>,
    streams: Arc<Streams>,
    listeners: Arc<Listeners>,
    delayed_bytes: Arc<Semaphore>,
    drops: hooks::Drops,
    stopped: AtomicBool,
}

/// A listener with EMQX's defaults where they matter to a client.
pub fn bind(address: SocketAddr) -> anyhow::Result<Listener> {
    Builder::new()
        .laddr(address)
        .reuseaddr(Some(true))
        .nodelay(true)
        .max_packet_size(1 << 20)
        .max_inflight(MAX_IN_FLIGHT)
        .max_mqueue_len(MAX_QUEUED)
        .send_timeout(Duration::from_secs(15))
        // Zero means never: resend only after a reconnect, and expire only what asks for it.
        .message_retry_interval(Duration::ZERO)
        .message_expiry_interval(Duration::ZERO)
        .bind()
}

impl Broker {
    pub async fn start(
        agent: Arc<Agent>,
        streams: Arc<Streams>,
        listeners: Arc<Listeners>,
        lanes: Vec<Lane>,
    ) -> Arc<Self> {
        let broker = Arc::new(Self {
            // The check would turn clients away whenever the machine is under load.
            context: ServerContext::new().busy_check_enable(false).build().await,
            agent,
            streams,
            listeners,
            delayed_bytes: Arc::new(Semaphore::new(MAX_DELAYED_BYTES)),
            drops: hooks::Drops::default(),
            stopped: AtomicBool::new(false),
        });
        extensions::install(&broker.context).await;
        hooks::install(&broker).await;
        for lane in lanes {
            tokio::spawn(broker.clone().serve_lane(lane));
        }
        broker
    }

    pub fn listen(&self, tcp: Listener, websocket: Listener) {
        let server = MqttServer::new(self.context.clone());
        server.listener_by_id(tcp, TCP).listener_by_id(websocket, WEBSOCKET).build().start();
    }

    /// Refuses further messages, and gives connections a moment to send the agent's last ones.
    pub async fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
