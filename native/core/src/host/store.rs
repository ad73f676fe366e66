//! Storage that every node of the cluster shares. Keys are text; values are opaque to the host.

use bytes::Bytes;

use super::HostError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    /// What users define. Small, part of the broker's backups, and watched: after any change, made
    /// on any node, the host calls [`crate::Agent::definitions_changed`].
    Definitions,
    /// Conversations, budgets and usage. Written often, and kept out of memory.
    State,
}

/// Sets a key, or with `None` deletes it.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: String,
    pub value: Option<Bytes>,
}

/// Holds when `key` has this value, or with `None` when it is absent.
#[derive(Clone, Debug)]
pub struct Condition {
    pub key: String,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("another change came first")]
    ConditionFailed,
    #[error(transparent)]
    Host(#[from] HostError),
}
