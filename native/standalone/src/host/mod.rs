//! What the core asks of its host.

use std::fmt::Write;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use emqx_agent_core::Agent;
use emqx_agent_core::host::{
    Change, Condition, Confirmation, Host, HostError, Level, Provider, Publication, StreamError,
    StreamKind, StreamQuery, StreamRecord, Table, WebSocket, WriteError,
};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::alarms::Alarms;
use crate::broker::{Broker, Lane};
use crate::providers::Providers;
use crate::store::{self, Area, Store};
use crate::streams::Streams;

#[cfg(test)]
mod tests;

/// A lane waits while one of its messages is journaled, so there are more of them than threads.
const LANES: usize = 16;

pub struct StandaloneHost {
    pub store: Store,
    pub providers: Providers,
    pub streams: Arc<Streams>,
    pub alarms: Alarms,
    /// The core bounds what they hold.
    lanes: Vec<UnboundedSender<(Publication, Confirmation)>>,
    agent: OnceLock<Weak<Agent>>,
    pub broker: OnceLock<Weak<Broker>>,
    pub websocket_port: OnceLock<u16>,
}

impl StandaloneHost {
    /// Also returns the lanes, in which publications wait for the broker.
    pub fn new(store: Store, streams: Arc<Streams>) -> (Arc<Self>, Vec<Lane>) {
        let (lanes, receivers) = (0..LANES).map(|_| unbounded_channel()).unzip();
        let providers = Providers::new(store.clone());
        let (alarms, agent, broker, websocket_port) = Default::default();
        let host = Self { store, providers, streams, alarms, lanes, agent, broker, websocket_port };
        (Arc::new(host), receivers)
    }

    /// Names the agent to tell of changed definitions.
    pub fn attach(&self, agent: &Arc<Agent>) {
        self.agent.get_or_init(|| Arc::downgrade(agent));
    }
}

fn area(table: Table) -> Area {
    match table {
        Table::Definitions => Area::Definitions,
        Table::State => Area::State,
    }
}

#[async_trait]
impl Host for StandaloneHost {
    fn publish(&self, publication: Publication, confirmation: Confirmation) {
        // A closed lane drops the confirmation, which reports the failure.
        let _ = self.lanes[publication.lane as usize % LANES].send((publication, confirmation));
    }

    async fn provider(&self, name: &str) -> Result<Option<Provider>, HostError> {
        self.providers.resolve(name).await
    }

    async fn providers(&self) -> Result<Vec<Value>, HostError> {
        self.providers.masked().await
    }

    async fn websockets(&self) -> Result<Vec<WebSocket>, HostError> {
        let listener = |&port| WebSocket { port, path: "/mqtt".into(), tls: false };
        Ok(self.websocket_port.get().map(listener).into_iter().collect())
    }

    async fn read(&self, table: Table, key: &str) -> Result<Option<Bytes>, HostError> {
        let key = key.to_owned();
        self.store.read(move |view| view.get(area(table), key)).await
    }

    async fn scan(
        &self,
        table: Table,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, Bytes)>, HostError> {
        let (prefix, after) = (prefix.to_owned(), after.to_owned());
        let with_text_key = |record: Result<_, HostError>| {
            let (key, value) = record?;
            Ok((String::from_utf8(key).map_err(store::failed)?, value))
        };
        let scan = self.store.read(move |view| {
            let records = view.scan(area(table), prefix.as_bytes(), after.as_bytes())?;
            records.take(limit).map(with_text_key).collect()
        });
        scan.await
    }

    async fn write(
        &self,
        table: Table,
        condition: Option<Condition>,
        changes: Vec<Change>,
    ) -> Result<(), WriteError> {
        let store = self.store.clone();
        let watcher = self.agent.get().filter(|_| table == Table::Definitions).cloned();
        // In a task, so that the agent hears of the change even if its caller stops waiting.
        let write = tokio::spawn(async move {
            let commit = store.write(move |transaction| {
                if let Some(Condition { key, value }) = condition
                    && transaction.get(area(table), key)? != value
                {
                    return Err(WriteError::ConditionFailed);
                }
                for Change { key, value } in changes {
                    transaction.set(area(table), key.as_bytes(), value.as_deref())?;
                }
                Ok(())
            });
            commit.await?;
            if let Some(agent) = watcher.and_then(|agent| agent.upgrade()) {
                agent.definitions_changed();
            }
            Ok(())
        });
        write.await.map_err(store::failed)?
    }

    async fn retained(
        &self,
        filter: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, HostError> {
        let broker = self.broker.get().and_then(Weak::upgrade);
        broker
            .ok_or_else(|| HostError("the broker is not running".into()))?
            .retained(filter, limit)
            .await
    }

    async fn stream_kind(&self, stream: &str) -> Result<StreamKind, StreamError> {
        self.streams.kind(stream).await
    }

    async fn stream_write(
        &self,
        stream: &str,
        key: &str,
        payload: Bytes,
    ) -> Result<(), StreamError> {
        self.streams.write(stream, key, payload).await
    }

    async fn stream_read(
        &self,
        stream: &str,
        query: StreamQuery,
    ) -> Result<Vec<StreamRecord>, StreamError> {
        self.streams.read(stream, query).await
    }

    async fn stream_delete(&self, stream: &str, key: Option<&str>) -> Result<(), StreamError> {
        self.streams.clear(stream, key).await
    }

    /// The standalone binary has no peers.
    fn send_to_peer(&self, _peer: &str, _message: Bytes) {}

    fn log(&self, level: Level, event: &'static str, fields: Vec<(&'static str, String)>) {
        let level = match level {
            Level::Info => log::Level::Info,
            Level::Warning => log::Level::Warn,
            Level::Error => log::Level::Error,
        };
        let mut line = event.to_owned();
        for (name, value) in fields {
            let _ = write!(line, " {name}={value:?}");
        }
        log::log!(target: "emqx_agent", level, "{line}");
    }

    fn alarm(&self, name: &'static str, message: Option<String>) {
        self.alarms.set(name, message);
    }
}
