//! How values become the bytes of records, and back.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::data;

/// Leaves room for the list and the record around a value.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Any JSON value, stored as JSON text.
    Json,
    /// A string, stored as its own bytes.
    Binary,
}

impl Format {
    pub fn schema(self) -> Value {
        match self {
            Self::Json => {
                json!({"description": "The value to store: any JSON, such as an object."})
            }
            Self::Binary => json!({"type": "string", "description": "The text to store."}),
        }
    }

    pub fn encode(self, value: Value) -> Bytes {
        match self {
            Self::Json => data::to_bytes(&value),
            Self::Binary => data::into_payload(value),
        }
    }

    /// Never fails: devices write to streams too, and one odd record must not hide the others.
    pub fn decode(self, payload: &[u8]) -> Value {
        let parsed = match self {
            Self::Json => emqx_agent_json::parse(payload).ok(),
            Self::Binary => None,
        };
        parsed
            .filter(|value| data::measure(value).depth <= MAX_DEPTH)
            .unwrap_or_else(|| data::from_plain_payload(payload))
    }
}
