//! Agents that devices talk to, over EMQX's client-to-agent protocol.
//!
//! A client's messages go to its [`desk`], on the node where it is connected. Each [`turn`] is a
//! request to the client's session, and [`live`] voice is the desk's own. A device's [`reports`]
//! and its [`mcp`] tools are with the node that owns its id, which [`remote`] reaches.

pub mod chat;
mod definition;
mod desk;
mod draft;
mod live;
mod mcp;
mod party;
mod remote;
mod reports;
mod roster;
mod rpc;
mod talk;
mod topics;
mod turn;
mod voice;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use definition::{DataTopic, DeviceAgent};
pub use party::Party;
pub use remote::{News, Query};
pub use topics::trespasses;

use self::desk::{Desk, Letter, Mail};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::host::Message;
use crate::{clock, topic};

const DISCONNECTED: &str = "$events/client/disconnected";
/// Enough for one call that stops a voice chat.
const FAREWELL: Duration = Duration::from_secs(3);

/// A client's desks, each with its agent's id.
type Desks = Vec<(Arc<str>, mpsc::UnboundedSender<Mail>)>;

#[derive(Default)]
pub struct Devices {
    pub chats: chat::Chats,
    /// By client id. [`Engine::admit_request`] bounds their mail.
    desks: Mutex<HashMap<Arc<str>, Desks>>,
    reports: reports::Reports,
    servers: mcp::Servers,
    voice_chats: live::Tended,
    stopping: CancellationToken,
    /// Those that have something to say or to do before the agent stops.
    tasks: TaskTracker,
}

/// Whether [`accept`] needs to see messages on this topic.
pub fn wants(catalog: &Catalog, topic: &str) -> bool {
    let is_protocol = || {
        topic == DISCONNECTED
            || matches!(topic::root(topic), topics::TO_AGENT | mcp::SERVER | mcp::RPC)
    };
    !catalog.agents.is_empty()
        && ((topic.starts_with('$') && is_protocol()) || catalog.data_topics.has_match(topic))
}

/// Returns whether the message was for an agent, or why there is no room for it.
pub fn accept(engine: &Arc<Engine>, message: &Message) -> Result<bool, Fault> {
    if engine.definitions.current().agents.is_empty() {
        return Ok(false);
    }
    match topic::root(&message.topic) {
        topics::TO_AGENT => engine.devices.take_letter(engine, message),
        mcp::SERVER | mcp::RPC => Ok(mcp::accept(engine, message)),
        _ if message.topic == DISCONNECTED => {
            let desks = engine.devices.desks.lock();
            for (_, desk) in desks.get(&*message.client_id).into_iter().flatten() {
                let _ = desk.send(Mail::Disconnected);
            }
            Ok(false)
        }
        _ => Ok(reports::accept(engine, message)),
    }
}

/// Sees to what nobody else will, for as long as the agent runs.
pub fn tend(engine: &Arc<Engine>) {
    engine.spawn(live::sweep(engine.clone()));
}

impl Devices {
    fn take_letter(&self, engine: &Arc<Engine>, message: &Message) -> Result<bool, Fault> {
        let catalog = engine.definitions.current();
        let addressee = topics::addressee(&message.topic).filter(|_| !message.retain);
        let hosted =
            addressee.and_then(|(id, client_id)| Some((catalog.agents.get(id)?, client_id)));
        let Some((agent, client_id)) = hosted else { return Ok(false) };
        let party = Party {
            engine: engine.clone(),
            agent: agent.clone(),
            client_id: client_id.into(),
            user: None,
        };
        let admission = engine.admit_request(message);
        let admission =
            admission.inspect_err(|fault| party.warn("device_message_refused", &fault.reason))?;
        let letter =
            Letter { payload: message.payload.clone(), link: message.provenance.link, admission };

        let mut desks = self.desks.lock();
        let desks = desks.entry(party.client_id.clone()).or_default();
        // Only a panic ends a desk that is still listed.
        desks.retain(|(_, desk)| !desk.is_closed());
        let place = desks.iter().position(|(id, _)| *id == agent.id).unwrap_or_else(|| {
            let (desk, inbox) = mpsc::unbounded_channel();
            engine.spawn(self.tasks.track_future(Desk::new(party).serve(inbox)));
            desks.push((agent.id.clone(), desk));
            desks.len() - 1
        });
        Ok(desks[place].1.send(Mail::Message(Box::new(letter))).is_ok())
    }

    /// Takes a desk that has no work off the list, unless mail has just come.
    fn close_desk(&self, party: &Party, has_no_mail: impl FnOnce() -> bool) -> bool {
        let mut desks = self.desks.lock();
        let closes = has_no_mail();
        if closes && let Some(own) = desks.get_mut(&party.client_id) {
            own.retain(|(id, _)| *id != party.agent.id);
            if own.is_empty() {
                desks.remove(&party.client_id);
            }
        }
        closes
    }

    /// Ends the sessions of agents that are gone.
    pub fn definitions_changed(&self, catalog: &Catalog) {
        self.review(|agent_id| !catalog.agents.contains_key(agent_id));
    }

    /// A node that has gone may have left voice chats running.
    pub fn peers_changed(&self) {
        self.voice_chats.may_have_orphans.notify_one();
    }

    /// Leaves the MCP servers of devices whose clients have gone quiet.
    pub fn sweep(&self, engine: &Engine) {
        let idle_ms = engine.settings().sessions.idle_timeout_ms;
        self.servers.forget_unused(clock::now().saturating_sub_unsigned(idle_ms));
    }

    /// Closes every turn, voice chat and MCP session. Conversations are kept.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.review(|_| true);
        self.servers.forget_unused(clock::Millis::MAX);
        self.tasks.close();
        let _ = tokio::time::timeout(FAREWELL, self.tasks.wait()).await;
    }

    fn review(&self, is_affected: impl Fn(&str) -> bool) {
        for (_, desk) in self.desks.lock().values().flatten().filter(|(id, _)| is_affected(id)) {
            let _ = desk.send(Mail::Review);
        }
    }
}
