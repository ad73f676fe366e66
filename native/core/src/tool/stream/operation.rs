//! What each tool type does, as its callers are told.

use serde_json::{Value, json};

use super::Format;
use crate::tool::Reach;

/// The most records in one result.
pub const MAX_RECORDS: usize = 10_000;
const MAX_KEY_LENGTH: usize = 4096;

#[derive(Clone, Copy)]
pub enum Operation {
    Append(Format),
    History(Format),
    Erase,
    Set(Format),
    Get(Format),
    List(Format),
    Unset,
    Clear,
}

impl Operation {
    pub fn needs_last_value(self) -> bool {
        !matches!(self, Self::Append(_) | Self::History(_) | Self::Erase)
    }

    pub fn reach(self) -> Reach {
        let reads = matches!(self, Self::History(_) | Self::Get(_) | Self::List(_));
        if reads { Reach::Reads } else { Reach::Acts }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::Append(_) => "Adds a record under a key",
            Self::History(_) => "Reads the records of one key, oldest first",
            Self::Erase => "Deletes the records of one key, or all records",
            Self::Set(_) => "Sets the value of a key",
            Self::Get(_) => "Reads a key, giving a list with its value or an empty list",
            Self::List(_) => "Lists the keys with their values",
            Self::Unset => "Deletes a key",
            Self::Clear => "Deletes every key",
        }
    }

    /// An optional argument may be `null`, which is what a path that finds nothing gives.
    pub fn arguments(self) -> Value {
        let key = json!({"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH});
        let time = |meaning: &str| json!({"type": ["integer", "null"], "minimum": 0, "description": meaning});
        let limit = json!({
            "type": ["integer", "null"],
            "minimum": 1,
            "maximum": MAX_RECORDS,
            "description": "Return only this many of the oldest. If that many come, there may be more.",
        });
        let (properties, required): (_, &[&str]) = match self {
            Self::Append(format) => {
                (json!({"key": key, "data": format.schema()}), &["key", "data"])
            }
            Self::Set(format) => {
                (json!({"key": key, "payload": format.schema()}), &["key", "payload"])
            }
            Self::History(_) => {
                let from = time("Start at this Unix time, in seconds.");
                let from_ago = time("Start this many seconds ago. Do not give `from` too.");
                let after = time("To read on, the `time` of the last record that was returned.");
                let properties = json!({"key": key, "from": from, "from_ago": from_ago, "after": after, "limit": limit});
                (properties, &["key"])
            }
            Self::Erase => {
                let mut key = key;
                key["type"] = json!(["string", "null"]);
                let all = json!({
                    "type": ["boolean", "null"],
                    "description": "In place of `key`: true deletes the records of every key.",
                });
                (json!({"key": key, "all": all}), &[])
            }
            Self::Get(_) | Self::Unset => (json!({"key": key}), &["key"]),
            Self::List(_) => (json!({"limit": limit}), &[]),
            Self::Clear => (json!({}), &[]),
        };
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}
