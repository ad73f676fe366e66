//! A tool that a device has announced, as one that [`crate::tool::invoke`] can call.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Address;
use crate::catalog::Entry;
use crate::data::{self, Schema, value_as_text};
use crate::definition::Invalid;
use crate::device::definition::Mcp;
use crate::device::remote::{self, Query};
use crate::engine::Engine;
use crate::fault::{Code, Fault, excerpt};
use crate::tool::mcp::result;
use crate::tool::web::Secrets;
use crate::tool::{Call, Instance, Output, Reach, Tool};

/// With these, a small schema can take exponential time to check. The device then checks alone.
const COSTLY_KEYWORDS: [&str; 4] =
    ["\"$ref\"", "\"$dynamicRef\"", "\"$recursiveRef\"", "\"unevaluated"];

#[derive(Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub(super) to: Address,
    #[serde(with = "value_as_text")]
    pub(super) params: Value,
    pub timeout_ms: u64,
}

struct Announced {
    address: Address,
    name: String,
    shown: Box<RawValue>,
    arguments: Arc<Schema>,
    timeout_ms: u64,
    nests_in_kwargs: bool,
}

/// `announced` is an item of `tools/list`, with the name of its `server`.
pub fn instance(
    mcp: &Mcp,
    device_id: &str,
    announced: &Value,
) -> Result<Arc<Entry<Instance>>, Invalid> {
    let text = |field| announced[field].as_str().unwrap_or_default();
    let mut schema = announced["inputSchema"].as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    let shown =
        serde_json::value::to_raw_value(&schema).map_err(|it| Invalid::new(it.to_string()))?;
    if COSTLY_KEYWORDS.iter().any(|keyword| shown.get().contains(keyword)) {
        schema.clear();
    }
    let tool = Announced {
        address: Address { device_id: device_id.into(), name: text("server").into() },
        name: text("name").to_owned(),
        shown,
        arguments: Arc::new(Schema::compile(&schema.into())?),
        timeout_ms: mcp.timeout_ms.get(),
        nests_in_kwargs: mcp.nest_in_kwargs,
    };
    let id = format!("{device_id}.{}", tool.name)
        .replace(|it: char| it.is_control() || "/+#".contains(it), "_");
    let common = json!({"id": id, "desc": text("description"), "timeout_ms": mcp.timeout_ms});
    Instance::unlisted("device", common, Box::new(tool))
}

#[async_trait]
impl Tool for Announced {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    async fn parameters(&self, _engine: &Engine) -> Box<RawValue> {
        self.shown.clone()
    }

    fn scope(&self) -> String {
        format!("A tool of the device {}.", self.address.device_id)
    }

    fn reach(&self) -> Reach {
        Reach::Acts
    }

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        let arguments = if self.nests_in_kwargs { json!({"kwargs": args}) } else { args };
        let params = json!({"name": self.name, "arguments": arguments});
        let query = ToolCall { to: self.address.clone(), params, timeout_ms: self.timeout_ms };
        let answer = remote::ask(call.engine, &self.address.device_id, Query::Call(query)).await?;
        let answer = result::decode(&data::to_bytes(&answer)).map_err(|error| {
            Code::ToolFailed
                .because(format!("the device's result is not MCP: {}", excerpt(&error, 200)))
        })?;
        result::read(answer, &Secrets::default())
    }
}
