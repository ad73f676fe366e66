//! JSON as EMQX decodes it (maps, lists, binaries, numbers and atoms), and back.
//!
//! Both directions recurse, so neither may run on a scheduler: a dirty one has too little stack for
//! a hundred levels, and an overflow ends the broker.

use rustler::types::map::MapIterator;
use rustler::{BigInt, Encoder, Env, Term};
use serde_json::{Map, Number, Value};

use crate::term::{Text, atoms};

/// As for JSON text.
const MAX_DEPTH: usize = 127;

pub fn from_term(term: Term) -> Result<Value, String> {
    nested(term, MAX_DEPTH)
}

fn nested(term: Term, depth: usize) -> Result<Value, String> {
    if !term.is_list() && !term.is_map() {
        return scalar(term).ok_or_else(not_json);
    }
    let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
    if let Some(entries) = MapIterator::new(term) {
        let mut object = Map::new();
        for (key, value) in entries {
            object.insert(text(key).ok_or_else(not_json)?, nested(value, depth)?);
        }
        return Ok(Value::Object(object));
    }
    let mut list = Vec::new();
    for item in term.into_list_iterator().map_err(|_| not_json())? {
        list.push(nested(item, depth)?);
    }
    Ok(Value::Array(list))
}

fn not_json() -> String {
    "a value is not JSON".to_owned()
}

fn too_deep() -> String {
    format!("JSON is nested more than {MAX_DEPTH} levels deep")
}

fn scalar(term: Term) -> Option<Value> {
    if term.is_number() {
        number(term).map(Value::Number)
    } else if atoms::null() == term || atoms::undefined() == term {
        Some(Value::Null)
    } else {
        term.decode().ok().map(Value::Bool).or_else(|| text(term).map(Value::String))
    }
}

fn text(term: Term) -> Option<String> {
    term.decode::<Text>().ok().map(String::from)
}

fn number(term: Term) -> Option<Number> {
    if term.is_float() {
        return Number::from_f64(term.decode().ok()?);
    }
    let big = || term.decode::<BigInt>().ok()?.to_string().parse().ok();
    term.decode::<i64>().ok().map(Number::from).or_else(big)
}

pub fn to_term<'a>(env: Env<'a>, value: &Value) -> Term<'a> {
    match value {
        Value::Null => atoms::null().encode(env),
        Value::Bool(value) => value.encode(env),
        Value::String(text) => text.encode(env),
        Value::Number(number) => match number.as_str().parse::<BigInt>() {
            Ok(integer) => integer.encode(env),
            Err(_) => number.as_f64().unwrap_or_default().encode(env),
        },
        Value::Array(items) => {
            items.iter().map(|item| to_term(env, item)).collect::<Vec<_>>().encode(env)
        }
        Value::Object(entries) => entries.iter().fold(Term::map_new(env), |map, (key, value)| {
            map.map_put(key, to_term(env, value)).unwrap_or(map)
        }),
    }
}
