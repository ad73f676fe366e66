//! The one interface through which the core reaches its surroundings: EMQX, or the standalone
//! binary. Calls in the other direction are the methods of [`crate::Agent`].

mod message;
mod store;
mod stream;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

pub use emqx_agent_llm::{Provider, ProviderKind};
pub use message::{
    Confirmation, Link, Message, Origin, Properties, Provenance, Publication, Standing,
};
pub use store::{Change, Condition, Table, WriteError};
pub use stream::{StreamError, StreamKind, StreamQuery, StreamRecord};

/// No method may block its thread.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// Publishes a message, then settles `confirmation`. Messages of one lane keep their order.
    /// The core bounds the number and size of messages that are not yet settled.
    fn publish(&self, publication: Publication, confirmation: Confirmation);

    /// From its return on, the host may keep from the agent any message whose topic does not start
    /// with one of these bytes.
    async fn hear_only(&self, _initials: &[u8]) -> Result<(), HostError> {
        Ok(())
    }

    /// The provider as it is configured now, with any `file://` key read.
    async fn provider(&self, name: &str) -> Result<Option<Provider>, HostError>;

    /// All providers in the shape of EMQX's `GET /ai/providers`, with their keys masked.
    async fn providers(&self) -> Result<Vec<Value>, HostError>;

    /// The listeners of this node that take MQTT over WebSocket.
    async fn websockets(&self) -> Result<Vec<WebSocket>, HostError>;

    async fn read(&self, table: Table, key: &str) -> Result<Option<Bytes>, HostError>;

    /// Up to `limit` records whose key starts with `prefix` and is above `after`, in key order.
    async fn scan(
        &self,
        table: Table,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, Bytes)>, HostError>;

    /// Applies all changes or none, for the whole cluster, provided that `condition` holds. After
    /// `Ok` this node reads them, and they survive a `kill -9`.
    async fn write(
        &self,
        table: Table,
        condition: Option<Condition>,
        changes: Vec<Change>,
    ) -> Result<(), WriteError>;

    /// The topic and the publisher's client id of up to `limit` retained messages that match.
    async fn retained(
        &self,
        filter: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>, HostError>;

    async fn stream_kind(&self, stream: &str) -> Result<StreamKind, StreamError>;

    /// Stores `payload` under `key` without publishing it. A later read sees it.
    async fn stream_write(
        &self,
        stream: &str,
        key: &str,
        payload: Bytes,
    ) -> Result<(), StreamError>;

    /// The oldest records that match, oldest first.
    async fn stream_read(
        &self,
        stream: &str,
        query: StreamQuery,
    ) -> Result<Vec<StreamRecord>, StreamError>;

    /// Deletes the records of one key, or with `None` all records.
    async fn stream_delete(&self, stream: &str, key: Option<&str>) -> Result<(), StreamError>;

    /// Hands `message` to [`crate::Agent::peer_message`] on another node. Messages to one peer
    /// keep their order, and are lost only if it goes down.
    fn send_to_peer(&self, peer: &str, message: Bytes);

    fn log(&self, level: Level, event: &'static str, fields: Vec<(&'static str, String)>);

    /// Raises the alarm with this message, or with `None` clears it.
    fn alarm(&self, name: &'static str, message: Option<String>);
}

#[derive(Clone, Serialize)]
pub struct WebSocket {
    pub port: u16,
    pub path: String,
    pub tls: bool,
}

/// The host could not do what was asked. The text is fit for an operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HostError(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Info,
    Warning,
    Error,
}
