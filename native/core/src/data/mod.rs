//! JSON values as pipelines see them: payloads, paths, templates, schemas and images.

mod cel;
pub mod images;
mod path;
mod schema;
mod template;

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use bytes::Bytes;
use imbl::GenericHashMap;
use imbl::shared_ptr::DefaultSharedPtr;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::cel::{Cel, CelError};
pub use path::{Path, Scope};
pub use schema::Schema;
pub use template::Template;

use crate::fault::{Code, Fault};

/// A map by name whose clones share their nodes.
pub type SharedMap<T> = GenericHashMap<Arc<str>, T, foldhash::fast::RandomState, DefaultSharedPtr>;

/// The value of a payload: its JSON, else its text, else `{"base64": …}`.
pub fn from_payload(payload: &[u8]) -> Result<Value, Fault> {
    match emqx_agent_json::parse(payload) {
        Ok(value) => Ok(value),
        Err(error) if emqx_agent_json::is_too_deep(&error) => {
            Err(Code::NestingTooDeep.because("the JSON is nested more than 127 levels deep"))
        }
        Err(_) => Ok(match from_plain_payload(payload) {
            Value::String(text) if text.starts_with('\u{feff}') => {
                text.trim_start_matches('\u{feff}').into()
            }
            plain => plain,
        }),
    }
}

/// The value of a payload that is not read as JSON: its text, else `{"base64": …}`.
pub fn from_plain_payload(payload: &[u8]) -> Value {
    match std::str::from_utf8(payload) {
        Ok(text) => text.into(),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(payload)}),
    }
}

/// The payload for a value: a string's own bytes, and JSON for anything else.
pub fn into_payload(value: Value) -> Bytes {
    match value {
        Value::String(text) => text.into(),
        other => to_bytes(&other),
    }
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => to_string(other).into(),
    }
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only text keys")
}

pub fn to_bytes(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(256);
    serde_json::to_writer(&mut bytes, value).expect("our types have only text keys");
    bytes.into()
}

/// A short name for a key, safe in a topic level. Devices choose keys, so the hash is one in which
/// they cannot find a collision with another's.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    BASE64_URL_SAFE_NO_PAD.encode(&digest.finish().as_ref()[..18])
}

/// Roughly the length of a value as JSON, and its nesting.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub bytes: u64,
    pub depth: usize,
}

pub fn measure(value: &Value) -> Extent {
    let holding = |outer: Extent, (key_bytes, inner): (usize, &Value)| {
        let inner = measure(inner);
        Extent {
            bytes: outer.bytes + key_bytes as u64 + inner.bytes + 1,
            depth: outer.depth.max(inner.depth + 1),
        }
    };
    let empty = Extent { bytes: 2, depth: 1 };
    match value {
        Value::Array(items) => items.iter().map(|item| (0, item)).fold(empty, holding),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.len() + 3, field)).fold(empty, holding)
        }
        Value::String(text) => Extent { bytes: text.len() as u64 + 2, depth: 0 },
        Value::Number(number) => Extent { bytes: number.as_str().len() as u64, depth: 0 },
        Value::Bool(_) | Value::Null => Extent { bytes: 4, depth: 0 },
    }
}

/// For `#[serde(with)]`: keeps a [`Value`] as JSON text, which binary formats can hold, and which
/// is read back as untrusted.
pub mod value_as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::to_string(value))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        emqx_agent_json::parse(String::deserialize(deserializer)?.as_bytes())
            .map_err(de::Error::custom)
    }
}

/// For `#[serde(with)]`: keeps a type whose stored form is JSON inside a binary format.
pub mod as_json {
    use serde::de::{self, DeserializeOwned};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(
        value: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::to_string(value))
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// Makes a property test try the same cases every time.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1883);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_json_else_text_else_base64() {
        assert_eq!(from_payload(b"\xef\xbb\xbf[1]").unwrap(), json!([1]));
        assert_eq!(from_payload(b"21.5 C").unwrap(), json!("21.5 C"));
        assert_eq!(from_payload(b"").unwrap(), json!(""));
        assert_eq!(from_payload(b"\xff\x00").unwrap(), json!({"base64": "/wA="}));
        assert_eq!(from_payload(&[b'['; 200]).unwrap_err().code, Code::NestingTooDeep);
    }
}
