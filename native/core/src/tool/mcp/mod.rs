//! `mcp`.

mod link;
pub mod result;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::link::Link;
use super::web::{HeaderSource, Server};
use super::{Call, Output, Reach, Tool};
use crate::data::Schema;
use crate::definition::{Config, Invalid};
use crate::engine::Engine;
use crate::fault::Fault;

/// How long a model's turn is held up for the server's schema.
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(10);

/// Calls one tool of a remote MCP server, over streamable HTTP. The server supplies its schema.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    /// The server's endpoint, such as `https://tools.example.com/mcp`.
    url: String,
    /// The name of the tool on the server.
    #[serde(alias = "tool_name", alias = "name")]
    tool: String,
    /// Sent with every request. The values are secrets.
    headers: Option<HeaderSource>,
    /// A PEM file of the authorities to trust, in place of the system's.
    #[serde(alias = "ca_file")]
    cacertfile: Option<String>,
    /// Whether the tool changes nothing, so that a call is safe to repeat. What the server says of
    /// this is not trusted.
    #[serde(default)]
    read_only: bool,
}

struct RemoteTool {
    link: Link,
    /// Any object: a call is held to the server's schema once that is known.
    arguments: Arc<Schema>,
    reach: Reach,
}

impl Config<Box<dyn Tool>> for Mcp {
    const TYPE: &'static str = "mcp";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        if self.tool.trim().is_empty() {
            return Err(Invalid::field("tool", "must name one of the server's tools"));
        }
        let server = Server::new(&self.url, self.headers.as_mut(), self.cacertfile.as_deref())?;
        Ok(Box::new(RemoteTool {
            link: Link::new(server, self.tool.trim()),
            arguments: Schema::compile(&json!({"type": "object"}))?.into(),
            reach: if self.read_only { Reach::Reads } else { Reach::Acts },
        }))
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    /// While the server is down the model is shown what was last known, and its call is told why.
    async fn parameters(&self, engine: &Engine) -> Box<RawValue> {
        let _ = tokio::time::timeout(SCHEMA_TIMEOUT, self.link.open(engine)).await;
        self.link
            .listing()
            .as_ref()
            .map_or(&*self.arguments, |listing| &listing.schema)
            .text()
            .to_owned()
    }

    fn scope(&self) -> String {
        self.link.listing().map(|listing| listing.description.clone()).unwrap_or_default()
    }

    fn reach(&self) -> Reach {
        self.reach
    }

    async fn status(&self, engine: &Engine) -> Result<(), String> {
        self.link.check(engine).await.map_err(|fault| fault.reason)
    }

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        self.link.call(call.engine, args).await
    }
}
