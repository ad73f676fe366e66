//! `postgresql__query`.

mod described;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use emqx_agent_postgres::{Error, ErrorKind, Pool, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::described::Described;
use super::{Call, Output, Reach, Tool};
use crate::catalog::Entry;
use crate::connection::Connection;
use crate::data::Schema;
use crate::definition::{Config, Invalid, check_id};
use crate::engine::Engine;
use crate::fault::{Code, Fault};

/// How long a status waits for its turn on a pool whose server is known to answer.
const BUSY_POOL_PATIENCE: Duration = Duration::from_secs(1);

/// Runs one fixed SQL statement on a PostgreSQL connection.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresqlQuery {
    /// The id of the connection.
    resource: String,
    /// One SQL statement. Each `${name}` is an argument, and stands for a value.
    query: String,
    /// Has the server refuse any write. Such a call is simply repeated after a crash.
    read_only: Option<bool>,
}

struct Statement {
    resource: String,
    query: Arc<Query>,
    read_only: bool,
    /// Any object: the pool checks each argument as it binds it to the server's type.
    arguments: Arc<Schema>,
    described: Described,
}

impl Config<Box<dyn Tool>> for PostgresqlQuery {
    const TYPE: &'static str = "postgresql__query";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        check_id("resource", &self.resource)?;
        let query = Query::compile(&self.query);
        Ok(Box::new(Statement {
            resource: self.resource.clone(),
            query: Arc::new(query.map_err(|error| Invalid::field("query", error.message))?),
            read_only: self.read_only == Some(true),
            arguments: Arc::new(Schema::compile(&json!({"type": "object"}))?),
            described: Described::default(),
        }))
    }
}

impl Statement {
    /// The connection as it is defined now, which must be enabled.
    fn connect(&self, engine: &Engine) -> Result<(Arc<Entry<Connection>>, Pool), String> {
        let id = &self.resource;
        let connection = engine.definitions.current().connections.get(id.as_str()).cloned();
        let connection = connection.ok_or_else(|| {
            format!("resource_not_found: there is no connection {id}; create it at /connections")
        })?;
        let pool = connection.pool.clone().ok_or_else(|| {
            format!("connection {id} is stopped; enable it with POST /connections/{id}/start")
        })?;
        Ok((connection, pool))
    }
}

#[async_trait]
impl Tool for Statement {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    async fn parameters(&self, engine: &Engine) -> Box<RawValue> {
        let typed = match self.connect(engine) {
            Ok((connection, pool)) => {
                self.described.schema(engine, connection.stamp.revision, pool, &self.query).await
            }
            Err(_) => None,
        };
        typed.unwrap_or_else(|| described::as_text(&self.query.untyped_schema()))
    }

    fn scope(&self) -> String {
        let kind = if self.read_only { "read-only SQL" } else { "SQL" };
        format!("Runs a fixed {kind} statement with these arguments, and returns its rows.")
    }

    fn reach(&self) -> Reach {
        if self.read_only { Reach::Reads } else { Reach::Acts }
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.resource)
    }

    async fn status(&self, engine: &Engine) -> Result<(), String> {
        let (connection, pool) = self.connect(engine)?;
        if let Some(cause) = connection.status().await.error {
            return Err(format!("connection {}: {cause}", self.resource));
        }
        match tokio::time::timeout(BUSY_POOL_PATIENCE, pool.describe(&self.query)).await {
            Ok(Err(error)) => Err(error.message),
            Ok(Ok(_)) | Err(_) => Ok(()),
        }
    }

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        let (_, pool) =
            self.connect(call.engine).map_err(|cause| Code::ToolUnavailable.because(cause))?;
        let max_bytes = call.engine.settings().limits.max_result_bytes as usize;
        Ok(pool.run(&self.query, &args, max_bytes, self.read_only).await.map_err(fault)?.into())
    }
}

fn fault(Error { kind, message }: Error) -> Fault {
    let code = match kind {
        ErrorKind::InvalidArguments => Code::InvalidArguments,
        ErrorKind::Unavailable => Code::ToolUnavailable,
        ErrorKind::OutcomeUnknown => Code::OutcomeUnknown,
        ErrorKind::Rejected => Code::ToolFailed,
        ErrorKind::TooLarge => Code::ResultTooLarge,
    };
    code.because(message)
}
