//! Between JSON and CEL's values, within an allowance that bounds an evaluation's time and memory.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use cel::Value as Cel;
use cel::objects::Key;
use serde_json::{Number, Value};

const ALLOWANCE_BYTES: usize = 32 << 20;
/// What any value takes besides its text.
const VALUE_BYTES: usize = 32;
/// A loop goes on after any other kind of error, in case a later item decides it.
pub const OVERDRAWN: cel::ExecutionError = cel::ExecutionError::Interrupted;

thread_local! {
    /// `None` once it is overdrawn. CEL's functions take no state, and an evaluation stays on its thread.
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn with_allowance<T>(evaluate: impl FnOnce() -> T) -> Result<T, String> {
    ALLOWANCE.set(Some(ALLOWANCE_BYTES));
    let outcome = evaluate();
    ALLOWANCE
        .get()
        .map(|_| outcome)
        .ok_or_else(|| format!("it reads and builds over {} MiB of values", ALLOWANCE_BYTES >> 20))
}

pub fn spend(bytes: usize) -> Option<()> {
    ALLOWANCE.set(ALLOWANCE.get()?.checked_sub(VALUE_BYTES + bytes));
    ALLOWANCE.get().map(drop)
}

pub fn charge(value: &Cel) -> Option<()> {
    match value {
        Cel::String(text) => spend(text.len()),
        Cel::Bytes(bytes) => spend(bytes.len()),
        Cel::List(items) => spend(0).and_then(|()| items.iter().try_for_each(charge)),
        Cel::Map(fields) => fields
            .map
            .iter()
            .try_for_each(|(key, field)| charge(&key.into()).and_then(|()| charge(field))),
        _ => spend(0),
    }
}

pub fn from_json(value: &Value) -> Option<Cel> {
    spend(value.as_str().map_or(0, str::len))?;
    Some(match value {
        Value::Null => Cel::Null,
        Value::Bool(truth) => Cel::Bool(*truth),
        Value::Number(number) => {
            let integer = number.as_i64().map(Cel::Int).or_else(|| number.as_u64().map(Cel::UInt));
            integer.or_else(|| number.as_str().parse().ok().map(Cel::Float))?
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            Cel::List(Arc::new(items.iter().map(from_json).collect::<Option<_>>()?))
        }
        Value::Object(fields) => {
            let field = |(key, field): (&String, _)| {
                spend(key.len()).and_then(|()| Some((key.clone(), from_json(field)?)))
            };
            fields.iter().map(field).collect::<Option<HashMap<_, _>>>()?.into()
        }
    })
}

pub fn to_json(value: &Cel) -> Result<Value, String> {
    Ok(match value {
        Cel::Null => Value::Null,
        Cel::Bool(truth) => (*truth).into(),
        Cel::Int(number) => (*number).into(),
        Cel::UInt(number) => (*number).into(),
        Cel::Float(number) => Number::from_f64(*number)
            .ok_or_else(|| format!("it gave {number}, which is not a JSON number"))?
            .into(),
        Cel::String(text) => text.as_str().into(),
        Cel::Bytes(bytes) => BASE64_STANDARD.encode(&**bytes).into(),
        Cel::Timestamp(time) => time.to_rfc3339().into(),
        Cel::Duration(duration) => duration.num_milliseconds().into(),
        Cel::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Cel::Map(fields) => {
            let field = |(key, field): (&Key, _)| Ok((key.to_string(), to_json(field)?));
            let mut object =
                fields.map.iter().map(field).collect::<Result<serde_json::Map<_, _>, String>>()?;
            object.sort_keys();
            object.into()
        }
        other => return Err(format!("it gave a {}, which JSON cannot hold", other.type_of())),
    })
}
