//! Fields that can be written in more than one way: as plain JSON, or as 1.0.0 spelled them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Invalid;
use crate::data::Schema;

/// A JSON Schema, as an object or as JSON text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["object", "string", "boolean"]))]
pub struct SchemaSource(Value);

impl SchemaSource {
    /// The checked schema in `field`, or `None` if there is none or it is empty text.
    pub fn read(source: Option<&Self>, field: &str) -> Result<Option<Value>, Invalid> {
        let schema = match source {
            None => return Ok(None),
            Some(Self(Value::String(text))) if text.trim().is_empty() => return Ok(None),
            Some(Self(Value::String(text))) => emqx_agent_json::parse(text.as_bytes())
                .map_err(|error| Invalid::field(field, format!("not valid JSON: {error}")))?,
            Some(Self(schema)) => schema.clone(),
        };
        Schema::compile(&schema).map_err(|invalid| invalid.within(field))?;
        Ok(Some(schema))
    }
}

/// Any JSON, usually an object. JSON text of an object, and a list of `{"name", "value"}`, are
/// read as that object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value")]
pub struct Fields(pub Value);

impl Default for Fields {
    fn default() -> Self {
        Self(Value::Object(Map::new()))
    }
}

impl From<Value> for Fields {
    fn from(value: Value) -> Self {
        let pair = |item: &Value| {
            let item = item.as_object().filter(|item| item.len() == 2)?;
            Some((item.get("name")?.as_str()?.to_owned(), item.get("value")?.clone()))
        };
        let object = match &value {
            Value::Array(items) => {
                items.iter().map(pair).collect::<Option<Map<_, _>>>().map(Value::Object)
            }
            Value::String(text) => {
                emqx_agent_json::parse(text.as_bytes()).ok().filter(Value::is_object)
            }
            _ => None,
        };
        Self(object.unwrap_or(value))
    }
}

/// Text, or a list of its lines.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text, or a list of lines")]
pub enum Lines {
    Text(String),
    List(Vec<String>),
}

impl Lines {
    pub fn join(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::List(lines) => lines.join("\n"),
        }
    }
}

impl From<Value> for SchemaSource {
    fn from(schema: Value) -> Self {
        Self(schema)
    }
}
