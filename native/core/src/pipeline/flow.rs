//! The rules by which the events of one key become runs.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{KeyExpression, Trigger};
use crate::definition::Invalid;

const MAX_BATCH: u32 = 10_000;
/// The longest wait of a debounced event, in times `debounce_ms`, unless it is given.
const DEBOUNCE_PATIENCE: u64 = 10;

/// Rules that hold for each key. They apply in the order dedupe, debounce, batch, throttle,
/// concurrency.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FlowConfig {
    /// A key expression, such as `params.id`; the topic if it is left out. `trigger.for_ms` and
    /// `trigger.silent_for_ms` use it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// For this long after an event, drop those with the same `key`. Without a `key`, drop those
    /// with the same topic and payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    dedupe_ms: Option<NonZeroU64>,
    /// Wait until the key has been quiet for this long, and run its last event.
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce_ms: Option<NonZeroU64>,
    /// The longest wait for that quiet; ten times `debounce_ms` if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce_max_ms: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<Batch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    throttle: Option<Throttle>,
    /// Runs at a time for a key. Further events wait, and 1 keeps their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<NonZeroU32>,
}

/// One run for several events. Its `$.event` is the list of them, in order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// The run starts at this many events, at most 10,000.
    pub max: NonZeroU32,
    /// Or this long after the first.
    pub wait_ms: NonZeroU64,
}

/// A bound on the runs of a key. Events over it are dropped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Throttle {
    /// Runs in any one period.
    pub limit: NonZeroU32,
    pub period_ms: NonZeroU64,
}

pub struct Flow {
    pub key: Option<KeyExpression>,
    pub rules: Rules,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub watch: Option<Watch>,
    /// Changes with whatever decides which readings a watched key gets.
    pub basis: u64,
    pub dedupe: Option<Dedupe>,
    pub debounce: Option<Debounce>,
    pub batch: Option<Batch>,
    pub throttle: Option<Throttle>,
    pub concurrency: Option<u32>,
}

/// A trigger that fires on the passing of a period, in milliseconds.
#[derive(Clone, Copy, Debug)]
pub enum Watch {
    Holds(u64),
    Silent(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Dedupe {
    pub period_ms: u64,
    pub compares_payloads: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Debounce {
    pub quiet_ms: u64,
    pub longest_ms: u64,
}

impl Rules {
    /// Whether each event simply starts a run.
    pub fn are_none(&self) -> bool {
        self.watch.is_none()
            && self.dedupe.is_none()
            && self.debounce.is_none()
            && self.batch.is_none()
            && self.throttle.is_none()
            && self.concurrency.is_none()
    }

    /// For an inactive pipeline, which hears no readings and keeps what waits.
    pub fn paused(self) -> Self {
        Self { watch: None, concurrency: Some(0), ..self }
    }
}

impl FlowConfig {
    pub(super) fn compile(&self, trigger: &Trigger) -> Result<Flow, Invalid> {
        if self.batch.is_some_and(|batch| batch.max.get() > MAX_BATCH) {
            return Err(Invalid::field("flow.batch.max", "must be at most 10,000"));
        }
        let is_silence = matches!(trigger.watch, Some(Watch::Silent(_)));
        let rules = Rules {
            watch: trigger.watch,
            basis: xxh3_64(&crate::data::to_bytes(&(is_silence, &trigger.filter, &self.key))),
            dedupe: self.dedupe_ms.map(|period| Dedupe {
                period_ms: period.get(),
                compares_payloads: self.key.is_none(),
            }),
            debounce: self.debounce()?,
            batch: self.batch,
            throttle: self.throttle,
            concurrency: self.concurrency.map(NonZeroU32::get),
        };
        let key = self.key.as_deref().map(|key| KeyExpression::compile("flow.key", key));
        Ok(Flow { key: key.transpose()?, rules })
    }

    fn debounce(&self) -> Result<Option<Debounce>, Invalid> {
        let invalid = |problem| Err(Invalid::field("flow.debounce_max_ms", problem));
        match (self.debounce_ms.map(u64::from), self.debounce_max_ms.map(u64::from)) {
            (None, None) => Ok(None),
            (None, Some(_)) => invalid("needs debounce_ms"),
            (Some(quiet), Some(longest)) if longest < quiet => {
                invalid("must be at least debounce_ms")
            }
            (Some(quiet_ms), longest) => {
                let longest_ms = longest.unwrap_or(quiet_ms.saturating_mul(DEBOUNCE_PATIENCE));
                Ok(Some(Debounce { quiet_ms, longest_ms }))
            }
        }
    }
}
