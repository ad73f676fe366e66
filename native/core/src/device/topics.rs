//! The protocol's topics, and who may use them.

use super::mcp;
use crate::catalog::Catalog;

pub const TO_AGENT: &str = "$agent";
pub const TO_CLIENT: &str = "$agent-client";

/// The agent and the client that a topic of messages to an agent names.
pub fn addressee(topic: &str) -> Option<(&str, &str)> {
    let (agent_id, client_id) = topic.strip_prefix("$agent/")?.split_once('/')?;
    is_level(client_id).then_some((agent_id, client_id))
}

pub fn is_level(id: &str) -> bool {
    !id.is_empty() && !id.contains(['/', '+', '#', '\0'])
}

/// Whether this topic, or any that this filter matches, is another client's with a hosted agent.
pub fn trespasses(catalog: &Catalog, client_id: &str, filter: &str) -> bool {
    let mut levels = filter.split('/');
    let (root, first) = (levels.next(), levels.next());
    let second = if first == Some("#") { first } else { levels.next() };
    let (agent, client) = match (root, first.zip(second)) {
        (Some(TO_AGENT), Some((agent, client))) | (Some(TO_CLIENT), Some((client, agent))) => {
            (agent, client)
        }
        (Some(mcp::RPC), Some((link, server))) => {
            return link.starts_with(mcp::LINK_PREFIX) && server != client_id;
        }
        _ => return false,
    };
    let is_hosted = match agent {
        "+" | "#" => !catalog.agents.is_empty(),
        id => catalog.agents.contains_key(id),
    };
    is_hosted && !(client == client_id && is_level(client))
}
