//! Reads JSON from devices, models and endpoints into a [`Value`].
//!
//! The workspace turns on serde_json's `arbitrary_precision`, so a number keeps its digits. That
//! feature and `raw_value` give two object keys a private meaning to `Value`'s own deserializer,
//! and the second restarts its nesting count. Untrusted text therefore goes through [`parse`],
//! for which they are ordinary keys.

use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Parses one JSON value, after an optional byte-order mark. Nesting is limited to 127 levels.
pub fn parse(text: &[u8]) -> serde_json::Result<Value> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut deserializer = serde_json::Deserializer::from_slice(text);
    let value = ValueIn(&text.as_ptr_range()).deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// Whether [`parse`] failed because of the nesting limit.
pub fn is_too_deep(error: &serde_json::Error) -> bool {
    error.is_syntax() && error.to_string().starts_with("recursion limit exceeded")
}

/// A value, read from the input at these addresses.
#[derive(Clone, Copy)]
struct ValueIn<'a>(&'a Range<*const u8>);

impl<'de> DeserializeSeed<'de> for ValueIn<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueIn<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key_seed(KeyIn(self.0))? {
            let Some(key) = key else {
                let digits: String = entries.next_value()?;
                return digits.parse().map(Value::Number).map_err(de::Error::custom);
            };
            object.insert(key, entries.next_value_seed(self)?);
        }
        Ok(Value::Object(object))
    }
}

/// An object's key, or `None` for the marker with which serde_json introduces a number. The marker
/// is the only key that is borrowed from outside the input.
struct KeyIn<'a>(&'a Range<*const u8>);

impl<'de> DeserializeSeed<'de> for KeyIn<'_> {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for KeyIn<'_> {
    type Value = Option<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(self.0.contains(&key.as_ptr()).then(|| key.to_owned()))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Some(key.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(text: &str) -> String {
        parse(text.as_bytes()).unwrap().to_string()
    }

    #[test]
    fn numbers_and_key_order_are_kept() {
        let text = r#"{"z":123456789012345678901234567890,"a":[0.10,-7,1.0],"":{}}"#;
        assert_eq!(round_trip(text), text);
    }

    #[test]
    fn a_byte_order_mark_is_skipped() {
        assert_eq!(round_trip("\u{feff} [1]"), "[1]");
    }

    #[test]
    fn private_keys_of_serde_json_are_ordinary_keys() {
        for text in [
            r#"{"$serde_json::private::Number":"1"}"#,
            r#"{"$serde_json::private::RawValue":"[]"}"#,
        ] {
            assert_eq!(round_trip(text), text);
        }
    }

    #[test]
    fn deep_nesting_is_told_from_bad_syntax() {
        assert!(is_too_deep(&parse("[".repeat(100_000).as_bytes()).unwrap_err()));
        assert!(!is_too_deep(&parse(b"[1,").unwrap_err()));
    }
}
