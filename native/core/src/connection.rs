//! Connections: the databases that tools share.

use std::sync::Arc;
use std::time::Duration;

use emqx_agent_postgres::Pool;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::catalog::{Catalog, Definition, Shelf};
use crate::definition::{
    Config, Document, Invalid, Variant, check_id, describe, parse_variant, variant_schemas,
};
use crate::status::{State, Status};

/// Leaves a tool's status the time to check its statement too.
const CHECK_PATIENCE: Duration = Duration::from_millis(2400);

pub const TYPES: &[Variant<Pool>] = &[Variant::of::<Postgresql>()];

/// The fields that every connection has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Common {
    /// The connection's name. Tools give it as their `resource`.
    pub id: String,
    /// What the connection is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desc: Option<String>,
    /// Whether tools may use it.
    #[serde(default)]
    pub enable: bool,
}

impl Common {
    const FIELDS: &[&str] = &["id", "desc", "enable"];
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
    /// The latest check, and when it ended.
    checked: Mutex<Option<(Instant, Status)>>,
}

impl Connection {
    /// Asks the server. Those who ask meanwhile share the answer, so many tools cost one login.
    pub async fn status(&self) -> Status {
        let Some(pool) = &self.pool else { return State::Stopped.into() };
        let asked = Instant::now();
        let mut checked = self.checked.lock().await;
        if let Some((_, status)) = checked.as_ref().filter(|(ended, _)| *ended >= asked) {
            return status.clone();
        }
        let status = match timeout(CHECK_PATIENCE, pool.check()).await {
            Ok(Ok(())) => State::Connected.into(),
            Ok(Err(error)) => State::Disconnected.because(error.message),
            Err(_) => State::Connecting.because(format!(
                "the server did not answer within {CHECK_PATIENCE:?}; check config.server, and \
                 any firewall on the way"
            )),
        };
        *checked = Some((Instant::now(), status.clone()));
        status
    }
}

impl Definition for Connection {
    const FOLDER: &'static str = "connections";
    const NOUN: &'static str = "Connection";
    const KEY_FIELDS: &[&str] = &["id"];

    fn compile(document: Document) -> Result<(Self, Document), Invalid> {
        let parsed = parse_variant::<Common, _>(document, Common::FIELDS, TYPES)?;
        let Common { id, enable, .. } = parsed.common;
        check_id("id", &id)?;
        let pool = enable.then_some(parsed.built);
        Ok((Self { id: id.into(), pool, checked: Mutex::default() }, parsed.document))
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
