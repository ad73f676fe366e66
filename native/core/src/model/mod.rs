//! Gets one reply from a model, whatever its providers are going through: retries, fallbacks, rate
//! limits, budgets and the count of what was spent.

mod breaker;
pub mod budget;
mod call;
mod gate;
pub mod ledger;
pub mod retry;

use std::sync::Arc;

use emqx_agent_llm::{Client, Provider};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use budget::Allowance;
pub use call::complete;

use crate::definition::Invalid;
use crate::engine::Engine;
use crate::fault::{Code, Fault};

const MAX_FALLBACKS: usize = 8;

/// A model at one of EMQX's AI providers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub provider_name: String,
    pub model: String,
}

impl Target {
    pub fn chain(first: Self, fallbacks: &[Self]) -> Result<Vec<Self>, Invalid> {
        if fallbacks.len() > MAX_FALLBACKS {
            return Err(Invalid::field(
                "fallbacks",
                format!("there can be at most {MAX_FALLBACKS}"),
            ));
        }
        first.check()?;
        for (index, fallback) in fallbacks.iter().enumerate() {
            fallback.check().map_err(|invalid| invalid.at(index).within("fallbacks"))?;
        }
        Ok([first].into_iter().chain(fallbacks.iter().cloned()).collect())
    }

    fn check(&self) -> Result<(), Invalid> {
        let fields = [("provider_name", &self.provider_name), ("model", &self.model)];
        let empty = fields.into_iter().find(|(_, name)| name.trim().is_empty());
        empty.map_or(Ok(()), |(field, _)| Err(Invalid::field(field, "must not be empty")))
    }
}

/// Whose calls they are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Payer {
    /// A pipeline's id; empty for a client's own session.
    pub id: Arc<str>,
    pub allowance: Option<Allowance>,
}

pub struct Models {
    pub client: Client,
    breakers: breaker::Breakers,
    gates: Arc<gate::Gates>,
    pub budgets: budget::Budgets,
    pub ledger: ledger::Ledger,
}

impl Models {
    pub fn new(http: reqwest::Client) -> Self {
        let (breakers, gates, budgets, ledger) = Default::default();
        Self { client: Client::new(http), breakers, gates, budgets, ledger }
    }
}

/// Read for each attempt, since EMQX does not say when a provider changes.
pub async fn provider(engine: &Engine, name: &str) -> Result<Provider, Fault> {
    let provider = engine.host.provider(name).await;
    provider
        .map_err(|error| Code::ProviderUnavailable.because(format!("provider {name}: {error}")))?
        .ok_or_else(|| {
            Code::ProviderNotFound
                .because(format!("provider_not_found: EMQX has no AI provider {name}"))
        })
}
