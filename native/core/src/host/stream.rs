//! EMQX Streams, as the stream and key-value tools see them.

use bytes::Bytes;

use super::HostError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// Keeps every record.
    Regular,
    /// Keeps the latest record of each key.
    LastValue,
}

#[derive(Clone, Debug)]
pub struct StreamQuery {
    /// `None` matches every key.
    pub key: Option<String>,
    /// The earliest time that matches, in microseconds since the Unix epoch.
    pub from_us: i64,
    pub limit: usize,
    /// The read ends with the record that takes the payloads past this size.
    pub max_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamRecord {
    pub key: String,
    pub time_us: i64,
    pub payload: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("streams are not running")]
    Disabled,
    #[error("stream not found")]
    NotFound,
    #[error(transparent)]
    Host(#[from] HostError),
}
