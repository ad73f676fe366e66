//! Model calls by who pays, provider and model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use emqx_agent_llm::Usage;
use parking_lot::Mutex;

use super::meter::{Calls, Counter};
use crate::catalog::{Catalog, Definitions};
use crate::fault::Code;
use crate::model::Target;

/// A payer's further models are counted together, under empty names.
const MAX_TARGETS: usize = 32;

type Targets = HashMap<Target, Arc<ModelMeters>>;

#[derive(Default)]
pub struct Models(Mutex<HashMap<Arc<str>, Targets>>);

#[derive(Default)]
pub(super) struct ModelMeters {
    pub calls: Calls,
    pub input_tokens: Counter,
    pub cached_tokens: Counter,
    pub output_tokens: Counter,
}

/// One request to a provider. Dropped before its end, it counts as cancelled.
pub struct Attempt {
    meters: Arc<ModelMeters>,
    began: Instant,
    failure: Option<Code>,
}

impl Models {
    /// The payer and the model are left empty where no definition names them.
    pub fn begin(&self, catalog: &Catalog, payer: &Arc<str>, target: &Target) -> Attempt {
        let (mut payer, mut target) = (payer.clone(), target.clone());
        if !is_defined(catalog, &payer) {
            (payer, target.model) = Default::default();
        }
        let mut payers = self.0.lock();
        let targets = payers.entry(payer).or_default();
        if targets.len() >= MAX_TARGETS && !targets.contains_key(&target) {
            (target.provider_name, target.model) = Default::default();
        }
        let meters = targets.entry(target).or_default().clone();
        Attempt { meters, began: Instant::now(), failure: Some(Code::Cancelled) }
    }

    pub(super) fn read(&self, definitions: &Definitions) -> HashMap<Arc<str>, Targets> {
        self.forget_deleted(definitions);
        self.0.lock().clone()
    }

    /// What a payer's models have read and written.
    pub(super) fn tokens(&self, payer: &str) -> u64 {
        let payers = self.0.lock();
        let models = payers.get(payer).into_iter().flat_map(HashMap::values);
        let tokens = models.flat_map(|model| [model.input_tokens.get(), model.output_tokens.get()]);
        tokens.fold(0, u64::saturating_add)
    }

    pub(super) fn forget_deleted(&self, definitions: &Definitions) {
        let mut payers = self.0.lock();
        // Under the lock, so that it holds every new payer.
        let catalog = definitions.current();
        payers.retain(|payer, _| payer.is_empty() || is_defined(&catalog, payer));
    }
}

fn is_defined(catalog: &Catalog, payer: &str) -> bool {
    match payer.strip_prefix("agent/") {
        Some(agent_id) => catalog.agents.contains_key(agent_id),
        None => catalog.pipelines.contains_key(payer),
    }
}

impl Attempt {
    pub fn end(mut self, failure: Option<Code>, usage: Usage) {
        self.failure = failure;
        self.meters.input_tokens.add(usage.input);
        self.meters.cached_tokens.add(usage.cached);
        self.meters.output_tokens.add(usage.output);
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.meters.calls.count(self.failure);
        self.meters.calls.duration.observe(self.began.elapsed());
    }
}
