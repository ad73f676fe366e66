//! What this node's agent has done since it started, for Prometheus, the charts and the CLI.
//!
//! A pipeline or a tool holds its own [`meter`]s, so counting is an atomic add, and a deleted
//! definition takes its series with it. Every label value is a definition's name or a constant.

pub mod activity;
mod family;
mod gather;
mod meter;
mod models;
pub mod summary;

use std::sync::Arc;

pub use family::{BOUNDS, Family, Sample, Value, to_text};
pub use gather::gather;
pub use meter::{Calls, Handle, PipelineMeters, Steps};

use crate::engine::Engine;

/// What belongs to no one definition.
#[derive(Default)]
pub struct Metrics {
    pub activity: activity::Activity,
    pub models: models::Models,
    /// All tools that devices bring, whose names are theirs to choose.
    pub device_tools: Arc<Calls>,
    pub refused_requests: meter::Faults,
}

/// Drops the counts that are kept by a definition's name when it is deleted, so that a new one of
/// that name starts at zero.
pub async fn forget_deleted(engine: Arc<Engine>) {
    let mut changes = engine.definitions.changes();
    while changes.changed().await.is_ok() {
        engine.runs.forget_deleted(&engine);
        engine.metrics.models.forget_deleted(&engine.definitions);
    }
}
