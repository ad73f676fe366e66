//! The meta-tools that only read. Each answers `{item}` for one thing, and `{items}` otherwise.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Operation, Query};
use crate::catalog::{Definition, Refusal};
use crate::connection::Connection;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::pipeline::Pipeline;
use crate::tool::Instance;

/// Lists the tools, or gets one by its type and id. Secrets are masked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tools {
    /// Only tools of this type.
    r#type: Option<String>,
    id: Option<String>,
}

impl Operation for Tools {
    const TYPE: &'static str = "agent__query_tools";
}

#[async_trait]
impl Query for Tools {
    async fn answer(self, engine: &Engine) -> Result<Value, Refusal> {
        select(shown::<Instance>(engine).await?, &[("type", self.r#type), ("id", self.id)])
    }
}

/// Lists the pipelines, or gets one by its id.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pipelines {
    #[serde(alias = "pipeline_id")]
    id: Option<String>,
}

impl Operation for Pipelines {
    const TYPE: &'static str = "agent__query_pipelines";
}

#[async_trait]
impl Query for Pipelines {
    async fn answer(self, engine: &Engine) -> Result<Value, Refusal> {
        select(shown::<Pipeline>(engine).await?, &[("pipeline_id", self.id)])
    }
}

/// Lists the database connections, or gets one by its id. Passwords are masked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {
    id: Option<String>,
}

impl Operation for Connections {
    const TYPE: &'static str = "agent__query_connections";
}

#[async_trait]
impl Query for Connections {
    async fn answer(self, engine: &Engine) -> Result<Value, Refusal> {
        select(shown::<Connection>(engine).await?, &[("id", self.id)])
    }
}

/// Lists the AI providers that an `llm_loop` can name, or gets one by its name. Keys are masked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Providers {
    name: Option<String>,
}

impl Operation for Providers {
    const TYPE: &'static str = "agent__query_providers";
}

#[async_trait]
impl Query for Providers {
    async fn answer(self, engine: &Engine) -> Result<Value, Refusal> {
        select(engine.host.providers().await.map_err(Fault::from)?, &[("name", self.name)])
    }
}

async fn shown<T: Definition>(engine: &Engine) -> Result<Vec<Value>, Fault> {
    // Only another node can have saved something that this one does not know yet.
    let catalog = match engine.cluster.peers().is_empty() {
        true => engine.definitions.snapshot(),
        false => engine.definitions.refresh().await?,
    };
    Ok(catalog.list::<T>().into_iter().map(|entry| entry.versioned().into()).collect())
}

/// Models write `""` for an argument that they mean to leave out.
fn select(mut items: Vec<Value>, key: &[(&str, Option<String>)]) -> Result<Value, Refusal> {
    let given: Vec<_> = key
        .iter()
        .filter_map(|(field, value)| Some((*field, value.as_deref().filter(|v| !v.is_empty())?)))
        .collect();
    items.retain(|item| given.iter().all(|(field, value)| item[*field] == *value));
    if given.len() < key.len() {
        return Ok(json!({"items": items}));
    }
    items.pop().map(|item| json!({"item": item})).ok_or(Refusal::NotFound("not found".into()))
}
