//! What a run adds to its pipeline's meters, and to the log when it fails.

use std::sync::Arc;
use std::time::Duration;

use super::history::started_at;
use super::log::{Log, State};
use super::machine::Failure;
use super::record::Record;
use crate::engine::Engine;
use crate::metrics::PipelineMeters;

/// `None` for a dry run. A version that was read from the disk shares the present one's.
pub fn meters<'a>(engine: &Engine, log: &'a Log) -> Option<&'a Arc<PipelineMeters>> {
    let present = || {
        let catalog = engine.definitions.current();
        catalog.pipelines.get(&log.pipeline.id).map(|present| present.meters.get().clone())
    };
    let is_dry_run = log.caller.get().is_some_and(|caller| caller.pins().is_some());
    (!is_dry_run).then(|| log.pipeline.meters.or_share(present))
}

/// A run that was retried is timed from its retry.
pub fn ended(engine: &Engine, log: &Log, state: &State) {
    let Some(meters) = meters(engine, log) else { return };
    let retry = state.records.iter().rfind(|it| matches!(it.record, Record::Retried { .. }));
    let began_at = retry.map_or_else(|| started_at(log.iid), |retry| retry.at);
    let milliseconds = state.ended_at.unwrap_or(began_at) - began_at;
    meters.duration.observe(Duration::from_millis(milliseconds.try_into().unwrap_or(0)));

    let Some(Failure { step, fault }) = state.failure.as_deref() else { return };
    meters.failures.add(fault.code);
    let trace_id = log.caller.get().map(|caller| &*caller.trace_id);
    engine.reporter.failure("run_failed", fault, || {
        vec![
            ("pipeline_id", log.pipeline.id.to_string()),
            ("iid", log.iid.to_string()),
            ("trace_id", trace_id.map_or_else(|| log.iid.to_string(), str::to_owned)),
            ("step", step.as_deref().unwrap_or_default().to_owned()),
        ]
    });
}
