//! Reads every metric. This is the one list of their names and labels.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::family::Value::{Counter, Gauge};
use super::family::{Family, Sample, Value};
use super::meter::{Calls, Faults, Histogram};
use crate::catalog::Catalog;
use crate::engine::Engine;

/// A metric's name and help.
type Metric = (&'static str, &'static str);
type Labels<'a> = &'a [(&'static str, Arc<str>)];

const INFO: Metric = ("emqx_agent_info", "The plugin's version.");
const HEALTHY: Metric = ("emqx_agent_healthy", "1 if runs can be journaled.");
const DEFINITIONS: Metric = ("emqx_agent_definitions", "Stored definitions.");
const EVENTS: Metric = ("emqx_agent_events_total", "Events, by what became of them.");
const RUNS: Metric = ("emqx_agent_runs_total", "Runs that have ended.");
const UNFINISHED: Metric = ("emqx_agent_runs_unfinished", "Runs that have not ended.");
const RUN_FAILURES: Metric = ("emqx_agent_run_failures_total", "Failed runs, by error code.");
const RUN_DURATION: Metric = ("emqx_agent_run_duration_seconds", "From an event to its run's end.");
const STEPS: Metric = ("emqx_agent_steps_total", "Attempts of steps that have ended.");
const TOOL_CALLS: Metric = ("emqx_agent_tool_calls_total", "Tool calls, by ok or error code.");
const TOOL_DURATION: Metric = ("emqx_agent_tool_call_duration_seconds", "The time in a tool.");
const MODEL_CALLS: Metric = ("emqx_agent_model_calls_total", "Model calls, by ok or error code.");
const MODEL_DURATION: Metric =
    ("emqx_agent_model_call_duration_seconds", "The time in one request to a provider.");
const TOKENS: Metric = ("emqx_agent_tokens_total", "Tokens that models have read and written.");
const CACHED: Metric = ("emqx_agent_cached_tokens_total", "Input tokens from a provider's cache.");
const SESSIONS: Metric = ("emqx_agent_sessions_busy", "Sessions that have work.");
const APPROVALS: Metric = ("emqx_agent_approvals_waiting", "Calls that wait for a person.");
const REFUSED: Metric = ("emqx_agent_requests_refused_total", "Requests of clients over a limit.");
const WARNINGS: Metric = ("emqx_agent_warnings_total", "Warnings, whether logged or left out.");

#[derive(Default)]
struct Sheet(BTreeMap<Metric, Vec<Sample>>);

/// Takes time in proportion to the number of definitions.
pub fn gather(engine: &Engine) -> Vec<Family> {
    let (mut sheet, catalog) = (Sheet::default(), engine.definitions.snapshot());
    sheet.node(engine, &catalog);
    sheet.pipelines(engine, &catalog);
    sheet.tools(engine, &catalog);
    sheet.models(engine);
    sheet.0.into_iter().map(|((name, help), samples)| Family { name, help, samples }).collect()
}

impl Sheet {
    fn node(&mut self, engine: &Engine, catalog: &Catalog) {
        self.add_by(INFO, &[], "version", [(env!("CARGO_PKG_VERSION"), Gauge(1))]);
        self.add(HEALTHY, &[], Gauge(engine.runs.health().is_ok().into()));
        self.add(SESSIONS, &[], Gauge(engine.sessions.busy() as u64));
        self.add(APPROVALS, &[], Gauge(engine.approvals.waiting() as u64));
        let kinds = [
            ("pipeline", catalog.pipelines.len()),
            ("tool", catalog.tools.len()),
            ("connection", catalog.connections.len()),
            ("agent", catalog.agents.len()),
        ];
        self.add_by(DEFINITIONS, &[], "kind", kinds.map(|(kind, n)| (kind, Gauge(n as u64))));
        self.add_faults(REFUSED, &[], "code", &engine.metrics.refused_requests);
        let warnings = engine.reporter.totals().into_iter().map(|(event, n)| (event, Counter(n)));
        self.add_by(WARNINGS, &[], "event", warnings);
    }

    fn pipelines(&mut self, engine: &Engine, catalog: &Catalog) {
        let counts = engine.runs.counts(engine);
        for (id, pipeline) in &catalog.pipelines {
            let labels = &[("pipeline_id", id.clone())];
            let counts = counts.get(id).copied().unwrap_or_default();
            let events = [
                ("started", Counter(counts.started)),
                ("refused", Counter(counts.refused)),
                ("filtered", Counter(counts.filtered)),
                ("merged", Counter(counts.merged)),
                ("dropped", Counter(counts.dropped)),
            ];
            self.add_by(EVENTS, labels, "outcome", events);
            self.add_by(RUNS, labels, "status", ends(counts.completed, counts.failed));
            let unfinished = [
                ("waiting", Gauge(counts.waiting)),
                ("running", Gauge(counts.running)),
                ("parked", Gauge(counts.parked)),
            ];
            self.add_by(UNFINISHED, labels, "state", unfinished);

            let meters = pipeline.meters.get();
            let steps = ends(meters.steps_completed.get(), meters.steps_failed.get());
            self.add_by(STEPS, labels, "status", steps);
            self.add_faults(RUN_FAILURES, labels, "code", &meters.failures);
            self.add_histogram(RUN_DURATION, labels, &meters.duration);
        }
    }

    fn tools(&mut self, engine: &Engine, catalog: &Catalog) {
        let tools = catalog.tools.iter().map(|(name, tool)| (name.clone(), tool.meters.get()));
        for (tool, calls) in tools.chain([("device".into(), &engine.metrics.device_tools)]) {
            self.add_calls((TOOL_CALLS, TOOL_DURATION), &[("tool", tool)], calls);
        }
    }

    fn models(&mut self, engine: &Engine) {
        for (payer, targets) in engine.metrics.models.read(&engine.definitions) {
            for (target, meters) in targets {
                let labels = &[
                    ("pipeline_id", payer.clone()),
                    ("provider_name", target.provider_name.into()),
                    ("model", target.model.into()),
                ];
                self.add_calls((MODEL_CALLS, MODEL_DURATION), labels, &meters.calls);
                let tokens = [
                    ("input", Counter(meters.input_tokens.get())),
                    ("output", Counter(meters.output_tokens.get())),
                ];
                self.add_by(TOKENS, labels, "direction", tokens);
                self.add(CACHED, labels, Counter(meters.cached_tokens.get()));
            }
        }
    }

    fn add(&mut self, metric: Metric, labels: Labels, value: Value) {
        self.0.entry(metric).or_default().push(Sample { labels: labels.into(), value });
    }

    /// One sample for each value of a further label.
    fn add_by(
        &mut self,
        metric: Metric,
        labels: Labels,
        label: &'static str,
        values: impl IntoIterator<Item = (impl Into<Arc<str>>, Value)>,
    ) {
        for (text, value) in values {
            self.add(metric, &[labels, &[(label, text.into())]].concat(), value);
        }
    }

    fn add_faults(&mut self, metric: Metric, labels: Labels, label: &'static str, faults: &Faults) {
        let counts = faults.read().into_iter().map(|(code, n)| (code.name(), Counter(n)));
        self.add_by(metric, labels, label, counts);
    }

    fn add_histogram(&mut self, metric: Metric, labels: Labels, histogram: &Histogram) {
        histogram.read().into_iter().for_each(|value| self.add(metric, labels, value));
    }

    fn add_calls(&mut self, (total, duration): (Metric, Metric), labels: Labels, calls: &Calls) {
        self.add_by(total, labels, "outcome", [("ok", Counter(calls.succeeded.get()))]);
        self.add_faults(total, labels, "outcome", &calls.failed);
        self.add_histogram(duration, labels, &calls.duration);
    }
}

fn ends(completed: u64, failed: u64) -> [(&'static str, Value); 2] {
    [("completed", Counter(completed)), ("failed", Counter(failed))]
}
