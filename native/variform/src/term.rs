//! Values, and their conversion to text.

use std::borrow::Cow;

use serde_json::{Map, Number, Value};

use crate::Error;

/// The value of a variable or of a function.
#[derive(Debug, Clone, PartialEq)]
pub enum Term<'a> {
    Null,
    Bool(bool),
    Int(i128),
    /// The decimal digits of an integer that does not fit [`Term::Int`].
    BigInt(Cow<'a, str>),
    Float(f64),
    Bytes(Cow<'a, [u8]>),
    /// What EMQX holds as an atom. It reads as a string, but `coalesce` does not skip an empty one.
    Atom(&'static str),
    List(Vec<Term<'a>>),
    /// A map whose content is not given: it is not empty, and has no text.
    Map,
    /// A JSON object, which `any_to_str` can write out.
    Object(Cow<'a, Map<String, Value>>),
}

/// What each item of a list or an object costs beside its content.
pub(crate) const ITEM_BYTES: usize = 64;

impl<'a> Term<'a> {
    pub(crate) const EMPTY: Self = Term::Bytes(Cow::Borrowed(b""));
    pub(crate) const UNDEFINED: Self = Term::Atom("undefined");

    /// Borrows a JSON value. Integers of any length stay exact.
    pub fn from_json(value: &'a Value) -> Term<'a> {
        match value {
            Value::Null => Term::Null,
            Value::Bool(flag) => Term::Bool(*flag),
            Value::Number(number) => Term::number(number.as_str()),
            Value::String(text) => text.as_bytes().into(),
            Value::Array(items) => Term::List(items.iter().map(Term::from_json).collect()),
            Value::Object(fields) => Term::Object(Cow::Borrowed(fields)),
        }
    }

    /// Reads a number in JSON's syntax. One too large for a float keeps its spelling, as a string.
    pub(crate) fn number(text: &'a str) -> Term<'a> {
        if !text.contains(['.', 'e', 'E']) {
            return text.parse().map_or(Term::BigInt(text.into()), Term::Int);
        }
        let float = text.parse().ok().filter(|float: &f64| float.is_finite());
        float.map_or(text.as_bytes().into(), Term::Float)
    }

    pub(crate) fn into_owned(self) -> Term<'static> {
        match self {
            Term::Null => Term::Null,
            Term::Bool(flag) => Term::Bool(flag),
            Term::Int(integer) => Term::Int(integer),
            Term::BigInt(digits) => Term::BigInt(digits.into_owned().into()),
            Term::Float(float) => Term::Float(float),
            Term::Bytes(bytes) => bytes.into_owned().into(),
            Term::Atom(name) => Term::Atom(name),
            Term::List(items) => Term::List(items.into_iter().map(Term::into_owned).collect()),
            Term::Map => Term::Map,
            Term::Object(fields) => Term::Object(Cow::Owned(fields.into_owned())),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Term::Null | Term::Atom("undefined"))
    }

    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Term::Bytes(bytes) => bytes.is_empty(),
            Term::List(items) => items.is_empty(),
            other => other.is_null(),
        }
    }

    /// The type, as error messages name it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Term::Null | Term::Atom("undefined") => "null",
            Term::Bool(_) => "a boolean",
            Term::Int(_) => "an integer",
            Term::BigInt(_) => "an integer of more than 128 bits",
            Term::Float(_) => "a float",
            Term::Bytes(bytes) if bytes.is_empty() => "an empty string",
            Term::Bytes(_) | Term::Atom(_) => "a string",
            Term::List(_) => "a list",
            Term::Map | Term::Object(_) => "a map",
        }
    }

    /// Roughly the memory that a copy takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Term::BigInt(digits) => digits.len(),
            Term::Bytes(bytes) => bytes.len(),
            Term::List(items) => items.iter().map(|item| ITEM_BYTES + item.size()).sum(),
            Term::Object(fields) => fields
                .iter()
                .map(|(key, value)| ITEM_BYTES + key.len() + Term::from_json(value).size())
                .sum(),
            _ => 0,
        }
    }

    /// `any_to_str`: lists and objects become JSON, except a list of printable character codes,
    /// which is a string to Erlang.
    pub(crate) fn to_text(&self) -> Result<Cow<'_, [u8]>, Error> {
        let text = match self {
            Term::Bytes(bytes) => return Ok(Cow::Borrowed(bytes)),
            Term::BigInt(digits) => return Ok(digits.as_bytes().into()),
            Term::Atom(name) => return Ok(name.as_bytes().into()),
            Term::Int(integer) => integer.to_string(),
            Term::Float(float) => float_text(*float),
            Term::List(items) if let Some(text) = items.iter().map(printable).collect() => text,
            other => {
                let mut json = other.to_json()?;
                json.sort_all_objects();
                json.to_string()
            }
        };
        Ok(text.into_bytes().into())
    }

    fn to_json(&self) -> Result<Value, Error> {
        Ok(match self {
            Term::Null => Value::Null,
            Term::Bool(flag) => Value::Bool(*flag),
            Term::Int(integer) => Number::from_i128(*integer).into(),
            Term::BigInt(digits) => digits.parse::<Number>().ok().into(),
            Term::Float(float) => (*float).into(),
            Term::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
            Term::Atom(name) => (*name).into(),
            Term::List(items) => items.iter().map(Term::to_json).collect::<Result<_, _>>()?,
            Term::Map => return Err(Error::NotScalar(self.kind())),
            Term::Object(fields) => Value::Object(fields.clone().into_owned()),
        })
    }
}

impl<'a> From<&'a [u8]> for Term<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Term::Bytes(bytes.into())
    }
}

impl From<Vec<u8>> for Term<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Term::Bytes(bytes.into())
    }
}

impl<'a> From<&'a str> for Term<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Term<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

fn printable(item: &Term) -> Option<char> {
    match item {
        Term::Int(code @ (8..=13 | 27 | 32..=126 | 160..=255)) => Some(char::from(*code as u8)),
        _ => None,
    }
}

/// One to ten decimals. Erlang scales the fraction and rounds it half up, which `{:.10}` does not.
fn float_text(float: f64) -> String {
    let sign = if float.is_sign_negative() { "-" } else { "" };
    let fraction = (float.abs().fract() * 1e10).round();
    let whole = float.abs().trunc() + (fraction / 1e10).trunc();
    let decimals = format!("{:010}", fraction as u64 % 10_000_000_000);
    format!("{sign}{whole:.0}.{:0<1}", decimals.trim_end_matches('0'))
}
