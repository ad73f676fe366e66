//! JSON as EMQX decodes it (maps, lists, binaries, numbers and atoms), and back.

use rustler::types::map::MapIterator;
use rustler::{BigInt, Encoder, Env, Term, TermType};
use serde_json::{Number, Value};

use crate::term::{Text, atoms};

/// As for JSON text. It also bounds the recursion below, on a scheduler's small stack.
const MAX_DEPTH: usize = 127;

pub fn from_term(term: Term) -> Result<Value, String> {
    nested(term, MAX_DEPTH)
}

fn nested(term: Term, depth: usize) -> Result<Value, String> {
    let not_json = || "a value is not JSON".to_owned();
    let text = |term: Term| term.decode::<Text>().map(String::from).map_err(|_| not_json());
    match term.get_type() {
        TermType::Atom if atoms::null() == term || atoms::undefined() == term => Ok(Value::Null),
        TermType::Atom | TermType::Binary => {
            term.decode().map(Value::Bool).or_else(|_| text(term).map(Value::String))
        }
        TermType::Integer | TermType::Float => number(term).map(Value::Number).ok_or_else(not_json),
        TermType::List | TermType::Map if depth == 0 => {
            Err(format!("JSON is nested more than {MAX_DEPTH} levels deep"))
        }
        TermType::List => {
            let items: Vec<Term> = term.decode().map_err(|_| not_json())?;
            items.into_iter().map(|item| nested(item, depth - 1)).collect()
        }
        TermType::Map => MapIterator::new(term)
            .ok_or_else(not_json)?
            .map(|(key, value)| Ok((text(key)?, nested(value, depth - 1)?)))
            .collect(),
        _ => Err(not_json()),
    }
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
