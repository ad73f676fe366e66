//! What an operator sets for a whole broker. `priv/config_schema.avsc` has the same fields.

use emqx_agent_llm::Dialect;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition;

const MIB: u64 = 1 << 20;

/// Where 1.0.0 kept its definitions in the plugin's configuration.
pub(crate) const LEGACY_FIELDS: [&str; 3] = ["connections", "tools", "pipelines"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Threads that run pipelines; 0 means half the cores, at most 8. Applies at the next start.
    pub worker_threads: u16,
    pub operators: Operators,
    pub limits: Limits,
    pub sessions: Sessions,
    pub history: History,
    /// Rate limits and corrections for EMQX's AI providers, by name.
    pub provider_settings: Vec<ProviderSettings>,
}

/// The clients that are operators, besides superusers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Operators {
    /// Authenticated clients with one of these usernames.
    pub usernames: Vec<String>,
    /// Authenticated clients with one of these client ids.
    pub client_ids: Vec<String>,
    /// Unauthenticated TCP clients on 127.0.0.1 or ::1. Turn this off behind a local proxy.
    pub trust_loopback: bool,
}

/// Bounds for one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Runs in flight.
    pub max_runs: u32,
    /// Runs of one pipeline in flight.
    pub max_runs_per_pipeline: u32,
    /// Events that wait for a run.
    pub max_waiting: u32,
    /// Events that wait for a run of one pipeline.
    pub max_waiting_per_pipeline: u32,
    /// Memory that waiting events hold. One pipeline gets at most half of it.
    pub max_waiting_bytes: u64,
    /// Disk space that the unfinished runs of QoS 1 and 2 events hold. One pipeline gets at most
    /// half of it.
    pub max_journal_bytes: u64,
    /// The size of an event, a request or a frame.
    pub max_payload_bytes: u64,
    /// The size of a tool's result.
    pub max_result_bytes: u64,
    /// The size of a run's context.
    pub max_context_bytes: u64,
    /// Runs that trigger each other in a chain.
    pub max_chain_depth: u16,
    /// The runs of a chain that has fanned out at five depths. Each depth less allows ten times as
    /// many.
    pub max_chain_runs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    /// A persistent session ends after this long without a request or an event.
    pub idle_timeout_ms: u64,
    /// How long a session waits for a `tool_result` frame.
    pub tool_timeout_ms: u64,
    /// Requests and events that wait for one busy session.
    pub max_queued: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// Whether finished runs are kept.
    pub enable: bool,
    /// How long they are kept.
    pub max_age_ms: u64,
    /// The disk space that they may take on each node.
    pub max_bytes: u64,
}

/// Limits count for one node; 0 means no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    /// The provider's name in EMQX.
    pub name: String,
    /// Calls in flight.
    pub concurrency: u32,
    /// Calls started in a minute.
    pub requests_per_minute: u32,
    /// Input and output tokens in a minute.
    pub tokens_per_minute: u32,
    pub dialect: Dialect,
}

impl Settings {
    /// Reads the plugin's configuration, less any definitions that 1.0.0 left in it. The error
    /// names the field.
    pub fn from_json(config: &Value) -> Result<Self, String> {
        let mut fields =
            definition::object(config.clone()).map_err(|invalid| invalid.to_string())?;
        fields.retain(|field, _| !LEGACY_FIELDS.contains(&field.as_str()));
        let settings: Self = definition::parse(fields).map_err(|invalid| invalid.to_string())?;
        let Limits { max_runs, max_runs_per_pipeline, max_chain_depth, .. } = settings.limits;
        let counts = [
            ("max_runs", max_runs),
            ("max_runs_per_pipeline", max_runs_per_pipeline),
            ("max_chain_depth", max_chain_depth.into()),
            ("max_chain_runs", settings.limits.max_chain_runs),
        ];
        match counts.into_iter().find(|(_, count)| *count == 0) {
            Some((field, _)) => {
                Err(format!("limits.{field}: must be at least 1, or nothing would run"))
            }
            None => Ok(settings),
        }
    }

    /// The number of worker threads to give the runtime.
    pub fn threads(&self) -> usize {
        match self.worker_threads {
            0 => (std::thread::available_parallelism().map_or(1, usize::from) / 2).clamp(1, 8),
            threads => usize::from(threads).min(256),
        }
    }
}

impl Default for Operators {
    fn default() -> Self {
        Self { usernames: Vec::new(), client_ids: Vec::new(), trust_loopback: true }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_runs: 50_000,
            max_runs_per_pipeline: 10_000,
            max_waiting: 1_000_000,
            max_waiting_per_pipeline: 250_000,
            max_waiting_bytes: 128 * MIB,
            max_journal_bytes: 2048 * MIB,
            max_payload_bytes: 16 * MIB,
            max_result_bytes: 16 * MIB,
            max_context_bytes: 64 * MIB,
            max_chain_depth: 16,
            max_chain_runs: 1000,
        }
    }
}

impl Default for Sessions {
    fn default() -> Self {
        Self { idle_timeout_ms: 3_600_000, tool_timeout_ms: 60_000, max_queued: 1000 }
    }
}

impl Default for History {
    fn default() -> Self {
        Self { enable: true, max_age_ms: 7 * 86_400_000, max_bytes: 1024 * MIB }
    }
}
