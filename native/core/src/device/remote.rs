//! What is known of a device lives on the node that owns its id, wherever the device and its
//! clients are connected. Variants travel by position: add new ones last.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::party::Party;
use super::{chat, mcp, reports};
use crate::cluster::{Envelope, Question};
use crate::engine::Engine;
use crate::fault::Fault;

#[derive(Serialize, Deserialize)]
pub enum News {
    Report(reports::Source, reports::Report),
    Mcp(mcp::Heard),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Query {
    Reports(reports::Source),
    Tools(mcp::Selection),
    Call(mcp::ToolCall),
    /// Asked of every node.
    Chat(chat::Poll),
}

fn key(device_id: &str) -> String {
    format!("device/{device_id}")
}

pub fn tell(engine: &Arc<Engine>, device_id: &str, news: News) {
    match engine.cluster.owner(&key(device_id)) {
        Some(peer) => engine.cluster.send(&peer, &Envelope::Device(news)),
        None => news.deliver(engine),
    }
}

/// Asks once, since a call must not be repeated when a node goes down.
pub async fn ask(engine: &Arc<Engine>, device_id: &str, query: Query) -> Result<Value, Fault> {
    match engine.cluster.owner(&key(device_id)) {
        Some(peer) => engine.cluster.ask(&peer, Question::Device(query)).await,
        None => query.answer(engine).await,
    }
}

/// For a list that a turn can do without.
pub async fn ask_or_warn(party: &Party, device_id: &str, query: Query) -> Vec<Value> {
    match ask(&party.engine, device_id, query).await {
        Ok(Value::Array(items)) => return items,
        Ok(_) => {}
        Err(fault) => party.warn("device_not_reached", &fault.reason),
    }
    Vec::new()
}

impl News {
    pub fn deliver(self, engine: &Arc<Engine>) {
        match self {
            Self::Report(source, report) => engine.devices.reports.keep(source, report),
            Self::Mcp(heard) => engine.devices.servers.hear(engine, heard),
        }
    }
}

impl Query {
    pub async fn answer(self, engine: &Arc<Engine>) -> Result<Value, Fault> {
        let devices = &engine.devices;
        match self {
            Self::Reports(source) => Ok(devices.reports.of(&source)),
            Self::Tools(selection) => Ok(devices.servers.tools(engine, selection).await),
            Self::Call(call) => devices.servers.call(call).await,
            Self::Chat(poll) => Ok(devices.chats.progress(poll).await.into()),
        }
    }

    /// How much longer than others its answer may take.
    pub fn extra_ms(&self) -> u64 {
        if let Self::Call(call) = self { call.timeout_ms } else { 0 }
    }
}
