//! The host's handle on a running core.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;

use crate::access::{self, Action, Client};
use crate::catalog::Entry;
use crate::device;
use crate::engine::Engine;
use crate::fault::excerpt;
use crate::host::{Host, Message, Provenance, Standing};
use crate::metrics::summary::Summary;
use crate::metrics::{self, Family};
use crate::pipeline::Pipeline;
use crate::run::flow::{self, Time};
use crate::run::watch::Delivery;
use crate::settings::Settings;
use crate::{clock, cluster, data, rest, session, tool, topic};

/// Its plain methods take microseconds, never block, and may be called on any thread.
pub struct Agent {
    engine: Arc<Engine>,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    None,
    /// It has been counted. Go on as for [`Verdict::Taken`].
    TurnedDown,
    /// Hand it to [`Agent::accept`].
    Wanted,
}

/// Called once, on a thread of the agent, with whether the message was kept. A later message's
/// receipt can be called first.
pub type Receipt = Box<dyn FnOnce(bool) + Send>;

/// Takes a message that is costly to read, on a thread that nothing else needs.
pub struct Reader {
    agent: Agent,
    /// A pipeline has one such message read at a time.
    pipeline: Arc<Entry<Pipeline>>,
}

impl Reader {
    /// As [`Agent::accept`]. The publisher's next message must wait for this one's verdict.
    pub async fn accept(
        self,
        message: Message,
        receipt: impl FnOnce() -> Receipt + Send + 'static,
    ) -> Verdict {
        let Self { agent, pipeline } = self;
        let _turn = pipeline.reader.lock().await;
        let read = move || agent.accept_in(Time::Ample, message, receipt);
        tokio::task::spawn_blocking(read).await.unwrap_or(Verdict::Refused)
    }
}

impl Agent {
    /// Loads the stored definitions. The journal opens in the background, and no run starts before
    /// [`Agent::resume`].
    pub async fn start(start: Start) -> Result<Self, String> {
        Ok(Self { engine: Engine::start(start).await? })
    }

    /// Tells the agent that providers and streams are ready.
    pub fn resume(&self) {
        let engine = self.engine.clone();
        self.engine.spawn(async move { engine.runs.open(&engine) });
    }

    /// Lets runs finish for a few seconds, journals the rest and ends the agent's own threads.
    /// The host keeps serving until this returns, and then drops the runtime.
    pub async fn stop(&self) {
        let engine = &self.engine;
        let _ = tokio::join!(engine.runs.stop(), async {
            let _ = tokio::time::timeout(Duration::from_secs(3), engine.await_no_requests()).await;
            engine.devices.stop().await;
        });
        engine.history.flush().await;
        let farewells = async {
            engine.sessions.shut_down().await;
            engine.models.ledger.write(engine).await;
            engine.outbox.drain().await;
            metrics::activity::save(engine).await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), farewells).await;
    }

    pub fn health(&self) -> Result<(), String> {
        self.engine.runs.health()
    }

    /// Takes time in proportion to the number of definitions.
    pub fn metrics(&self) -> Vec<Family> {
        metrics::gather(&self.engine)
    }

    /// How the agent is doing on every node, for a terminal.
    pub async fn summary(&self) -> Result<String, String> {
        let summary = Summary::of_cluster(&self.engine).await.map_err(|fault| fault.reason)?;
        Ok(summary.to_text(&self.engine.definitions.snapshot()))
    }

    pub fn configure(&self, settings: Settings) {
        self.engine.configure(settings);
        let engine = self.engine.clone();
        self.engine.spawn(async move {
            engine.runs.start_waiting(&engine);
            engine.history.flush().await;
        });
    }

    /// Whether [`Agent::accept`] needs to see messages on this topic.
    pub fn wants(&self, topic: &str) -> bool {
        self.screen(topic, None) == Interest::Wanted
    }

    /// Like [`Agent::wants`], but also settles a message that the triggers' conditions turn down.
    pub fn screen(&self, topic: &str, payload: Option<&[u8]>) -> Interest {
        let catalog = self.engine.definitions.current();
        let is_awaited = topic::is_agents(topic)
            || self.engine.watches.wants(topic)
            || device::wants(&catalog, topic);
        // On the other topics that start with `$`, the sender matters too.
        let is_open = !topic.starts_with('$') || topic.starts_with("$evt/");
        match payload.filter(|_| is_open) {
            _ if is_awaited => Interest::Wanted,
            Some(payload) => flow::screen(&self.engine, &catalog, topic, payload),
            None if catalog.triggers.has_match(topic) => Interest::Wanted,
            None => Interest::None,
        }
    }

    /// What to use in place of [`Agent::accept`], if the message's conditions and keys could take
    /// long.
    pub fn reader_for(&self, message: &Message) -> Option<Reader> {
        let pipeline = flow::costliest(&self.engine, message)?;
        Some(Reader { agent: Self { engine: self.engine.clone() }, pipeline })
    }

    /// `receipt` is called to make a [`Receipt`] only if the verdict is `Pending`.
    pub fn accept(&self, message: Message, receipt: impl FnOnce() -> Receipt) -> Verdict {
        self.accept_in(Time::Short, message, receipt)
    }

    fn accept_in(
        &self,
        time: Time,
        message: Message,
        receipt: impl FnOnce() -> Receipt,
    ) -> Verdict {
        let engine = &self.engine;
        if !self.permits(
            &message.client_id,
            message.provenance.standing,
            Action::Publish,
            &message.topic,
        ) {
            return Verdict::Forbidden;
        }
        match topic::root(&message.topic) {
            "$cap" => tool::cap::accept(engine, message),
            "$sess" => session::wire::accept(engine, message),
            topic::EVENTS_ROOT => Verdict::Ignored,
            _ => self.offer(time, message, receipt),
        }
    }

    /// Tells the agent that a client has connected or disconnected, if it [`Agent::wants`] `topic`.
    /// `fields` are those of the event in EMQX's rules.
    pub fn client_event(&self, topic: &str, fields: &Value, standing: Standing) {
        let text = |name: &str| fields[name].as_str().map(str::to_owned);
        let message = Message {
            topic: topic.to_owned(),
            payload: data::to_bytes(fields),
            qos: 1,
            timestamp: clock::now(),
            id: uuid::Uuid::now_v7().into_bytes(),
            client_id: text("clientid").unwrap_or_default(),
            username: text("username"),
            provenance: Provenance::from(standing),
            ..Message::default()
        };
        self.offer(Time::Short, message, || Box::new(|_| {}));
    }

    fn offer(&self, time: Time, message: Message, receipt: impl FnOnce() -> Receipt) -> Verdict {
        let engine = &self.engine;
        let Ok(is_for_agent) = device::accept(engine, &message) else {
            return Verdict::Refused;
        };
        let verdict = match engine.watches.offer(engine, &message) {
            None => flow::accept(engine, time, message, receipt),
            Some(delivery) => self.offer_awaited(time, message, delivery, receipt),
        };
        if is_for_agent && verdict == Verdict::Ignored { Verdict::Taken } else { verdict }
    }

    /// A message that runs wait for is kept once they have it, and so have the runs that it starts.
    fn offer_awaited(
        &self,
        time: Time,
        message: Message,
        delivery: Delivery,
        receipt: impl FnOnce() -> Receipt,
    ) -> Verdict {
        let ((journaled, was_journaled), qos) = (oneshot::channel(), message.qos);
        let own_receipt = || -> Receipt { Box::new(|kept| _ = journaled.send(kept)) };
        match flow::accept(&self.engine, time, message, own_receipt) {
            Verdict::Refused => Verdict::Refused,
            _ if qos == 0 => Verdict::Taken,
            verdict => {
                let receipt = receipt();
                self.engine.spawn(async move {
                    let has_runs = verdict != Verdict::Pending || was_journaled.await == Ok(true);
                    receipt(has_runs && delivery.await == Ok(true));
                });
                Verdict::Pending
            }
        }
    }

    pub fn standing(&self, client: Client<'_>) -> Standing {
        access::standing(&self.engine.settings().operators, client)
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
        let is_permitted = access::permits(standing, action, topic)
            && (standing == Standing::Operator
                || !device::trespasses(&self.engine.definitions.current(), client_id, topic));
        if !is_permitted {
            self.engine.reporter.warn("access_denied", || {
                let what = [("client_id", excerpt(client_id, 200)), ("topic", excerpt(topic, 200))];
                what.into_iter()
                    .chain([
                        ("action", format!("{action:?}").to_lowercase()),
                        ("remedy", access::REMEDY.into()),
                    ])
                    .collect()
            });
        }
        is_permitted
    }

    /// Replaces the filters of everything that could see `$cap`, `$sess` or `$pipe` messages:
    /// subscriptions on any node, rules, streams, queues and traces. Other filters are ignored.
    pub fn set_listeners(&self, filters: &[String]) {
        self.engine.outbox.set_listeners(filters);
    }

    /// Adds one such filter, before its subscription is acknowledged.
    pub fn add_listener(&self, filter: &str) {
        self.engine.outbox.add_listener(filter);
    }

    /// Answers within 4.5 seconds.
    pub async fn rest(&self, request: rest::Request) -> rest::Response {
        rest::handle(&self.engine, request).await
    }

    /// Tells the agent that [`crate::host::Table::Definitions`] may have changed.
    pub fn definitions_changed(&self) {
        let engine = self.engine.clone();
        self.engine.spawn(async move {
            if let Err(fault) = engine.definitions.refresh().await {
                engine
                    .reporter
                    .warn("definitions_not_refreshed", || vec![("reason", fault.reason)]);
            }
            engine.devices.definitions_changed(&engine.definitions.current());
        });
    }

    /// Imports the definitions in a plugin configuration of 1.0.0, unless that was done before.
    /// Returns the configuration without them, or `None` if it holds none.
    pub async fn import_legacy(&self, config: &Value) -> Result<Option<Value>, String> {
        crate::upgrade::import(&self.engine, config).await
    }

    /// Names the other nodes on which the agent runs.
    pub fn set_peers(&self, peers: Vec<String>) {
        self.engine.cluster.set_peers(peers);
        flow::look(&self.engine);
        self.engine.watches.peers_changed(&self.engine);
        self.engine.sessions.peers_changed(&self.engine);
        self.engine.devices.peers_changed();
    }

    /// Takes time in proportion to the message's size.
    pub fn peer_message(&self, peer: &str, message: &[u8]) {
        cluster::receive(&self.engine, peer, message);
    }
}
