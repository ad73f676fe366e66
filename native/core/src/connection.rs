//! Connections: the databases that tools share.

use std::sync::Arc;

use emqx_agent_postgres::Pool;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::{Catalog, Definition, Shelf};
use crate::definition::{
    Config, Document, Invalid, Variant, check_id, describe, parse_variant, variant_schemas,
};

pub const TYPES: &[Variant<Pool>] = &[Variant::of::<Postgresql>()];

/// The fields that every connection has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Common {
    /// The connection's name. Tools give it as their `resource`.
    pub id: String,
    /// Whether tools may use it.
    #[serde(default)]
    pub enable: bool,
}

impl Common {
    const FIELDS: &[&str] = &["id", "enable"];
}

/// A pool of connections to a PostgreSQL database.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Postgresql {
    config: emqx_agent_postgres::Config,
}

impl Config<Pool> for Postgresql {
    const TYPE: &'static str = "postgresql";

    fn build(&mut self) -> Result<Pool, Invalid> {
        self.config
            .validate()
            .map_err(|(field, problem)| Invalid::field(field, problem).within("config"))?;
        Ok(Pool::new(self.config.clone()))
    }
}

/// Each saved version has a pool of its own, which closes when the last call on it has ended.
pub struct Connection {
    pub id: Arc<str>,
    /// `None` while it is stopped.
    pub pool: Option<Pool>,
}

impl Definition for Connection {
    const FOLDER: &'static str = "connections";
    const NOUN: &'static str = "Connection";
    const KEY_FIELDS: &[&str] = &["id"];

    fn compile(document: Document) -> Result<(Self, Document), Invalid> {
        let parsed = parse_variant::<Common, _>(document, Common::FIELDS, TYPES)?;
        let Common { id, enable } = parsed.common;
        check_id("id", &id)?;
        Ok((Self { id: id.into(), pool: enable.then_some(parsed.built) }, parsed.document))
    }

    fn schema() -> Value {
        describe::any_of(variant_schemas::<Common, _>(TYPES))
    }

    fn key(&self) -> Arc<str> {
        self.id.clone()
    }

    fn shelf(catalog: &Catalog) -> &Shelf<Self> {
        &catalog.connections
    }

    fn shelf_mut(catalog: &mut Catalog) -> &mut Shelf<Self> {
        &mut catalog.connections
    }

    fn obstacle(&self, catalog: &Catalog) -> Option<String> {
        let users = catalog.tools.values().filter(|user| user.tool.connection() == Some(&*self.id));
        let mut users: Vec<&str> = users.map(|user| &*user.common.id).collect();
        users.sort_unstable();
        (!users.is_empty()).then(|| format!("Connection is used by tool(s): {}", users.join(", ")))
    }
}
