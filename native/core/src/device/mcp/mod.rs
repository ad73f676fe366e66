//! MCP over MQTT, as the client: the tools that devices announce.

mod link;
mod servers;
mod tool;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

pub use self::servers::{Selection, Servers};
pub use self::tool::ToolCall;
use super::definition::{Device, Directory};
use super::party::Party;
use super::remote::{self, News, Query};
use crate::catalog::Entry;
use crate::engine::Engine;
use crate::fault::excerpt;
use crate::host::{Message, Standing};
use crate::tool::Instance;

pub const SERVER: &str = "$mcp-server";
pub const RPC: &str = "$mcp-rpc";
/// The start of our own MCP client ids. Short, since some devices cut topics at 127 bytes.
pub const LINK_PREFIX: &str = "emqx_agent-";

const MAX_TOOLS: usize = 96;
/// What providers take, the agent's own tools included.
const MAX_FUNCTIONS: usize = 128;
const MAX_TOPIC_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// One of a device's MCP servers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    device_id: Arc<str>,
    name: Arc<str>,
}

/// A message from a server.
#[derive(Serialize, Deserialize)]
pub struct Heard {
    from: Address,
    channel: Channel,
    payload: Bytes,
}

#[derive(Serialize, Deserialize)]
enum Channel {
    Presence,
    Capability,
    /// With the id of the link.
    Rpc(String),
}

/// Returns whether the message is from a server, and for the agent.
pub fn accept(engine: &Arc<Engine>, message: &Message) -> bool {
    let mut levels = message.topic.splitn(4, '/');
    let channel = match (levels.next(), levels.next()) {
        (Some(SERVER), Some("presence")) => Channel::Presence,
        (Some(SERVER), Some("capability")) => Channel::Capability,
        (Some(RPC), Some(link)) if link.starts_with(LINK_PREFIX) => Channel::Rpc(link.to_owned()),
        _ => return false,
    };
    let Some((device_id, name)) = levels.next().zip(levels.next()) else { return false };
    let objection = if message.client_id != device_id
        && message.provenance.standing != Standing::Operator
    {
        "a server's id must be its MQTT client id"
    } else if message.topic.len() > MAX_TOPIC_BYTES || message.payload.len() > MAX_MESSAGE_BYTES {
        "the topic can have 1 KiB, and the payload 1 MiB"
    } else {
        let from = Address { device_id: device_id.into(), name: name.into() };
        let heard = Heard { from, channel, payload: message.payload.clone() };
        remote::tell(engine, device_id, News::Mcp(heard));
        return true;
    };
    engine.reporter.warn("mcp_message_ignored", || {
        vec![("topic", excerpt(&message.topic, 200)), ("reason", objection.to_owned())]
    });
    false
}

/// The tools of the client and of its devices. Each has the name from which its function's is made.
pub async fn tools(party: &Party, devices: &[Device]) -> Vec<(Arc<str>, Arc<Entry<Instance>>)> {
    let Some(mcp) = &party.agent.mcp else { return Vec::new() };
    let is_listed =
        party.client_id.is_empty() || devices.iter().any(|it| *it.id == *party.client_id);
    let itself = (!is_listed).then(|| Device { id: party.client_id.to_string(), tool_type: None });
    let is_single = matches!(party.agent.directory, Directory::Single);
    let devices: Vec<_> = devices.iter().chain(&itself).collect();
    let asked = devices.iter().map(|device| {
        let selection = Selection {
            device_id: device.id.as_str().into(),
            agent_id: party.agent.id.clone(),
            server_name: device.tool_type.clone().or_else(|| mcp.server_name.clone()),
        };
        remote::ask_or_warn(party, &device.id, Query::Tools(selection))
    });
    let answers = join_all(asked.collect::<Vec<_>>()).await;
    let room = MAX_TOOLS.min(MAX_FUNCTIONS.saturating_sub(party.agent.tools.len()));
    let mut tools: Vec<(Arc<str>, _)> = Vec::new();
    for (device, announced) in devices.iter().zip(answers) {
        for announced in announced {
            if tools.len() == room {
                let reason = format!("this agent's conversations can have {room} tools of devices");
                party.warn("mcp_tool_left_out", &reason);
                return tools;
            }
            let own_name = announced["name"].as_str().unwrap_or_default();
            let mut name =
                if is_single { own_name.into() } else { format!("{}@{own_name}", device.id) };
            if tools.iter().any(|(taken, _)| **taken == *name) {
                name = format!("{}@{name}", announced["server"].as_str().unwrap_or_default());
            }
            match tool::instance(mcp, &device.id, &announced) {
                Ok(instance) => tools.push((name.into(), instance)),
                Err(invalid) => party.warn("mcp_tool_left_out", &invalid.within(&name).to_string()),
            }
        }
    }
    tools
}
