//! From JSON to parameters. They travel as text, so the server reads every type that it has.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::BytesMut;
use serde_json::Value;
use tokio_postgres::types::{Field, Format, IsNull, Kind, ToSql, Type, to_sql_checked};

#[derive(Debug)]
pub(crate) enum Parameter<'a> {
    Null,
    Text(Cow<'a, str>),
    Binary(Vec<u8>),
}

/// The error says what was expected.
type Text<'a> = Result<Cow<'a, str>, String>;

impl<'a> Parameter<'a> {
    pub fn new(value: &'a Value, type_: &Type) -> Result<Self, String> {
        if value.is_null() { Ok(Self::Null) } else { text(value, type_).map(Self::Text) }
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        _: &Type,
        output: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        output.extend_from_slice(match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        });
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Self::Binary(_)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}

fn text<'a>(value: &'a Value, type_: &Type) -> Text<'a> {
    match (type_.kind(), value) {
        (Kind::Domain(base), _) => return text(value, base),
        (Kind::Array(item), Value::Array(items)) => return array(items, item),
        (Kind::Array(item), _) => {
            return match embedded_json(value) {
                Some(Value::Array(items)) => array(&items, item),
                _ if value.as_str().is_some_and(|text| text.starts_with('{')) => Ok(plain(value)),
                _ => Err("a list".into()),
            };
        }
        (Kind::Composite(fields), Value::Object(_)) => return composite(value, fields),
        _ => {}
    }
    match *type_ {
        Type::INT2 => integer(value, i16::MIN.into(), i16::MAX.into()),
        Type::INT4 => integer(value, i32::MIN.into(), i32::MAX.into()),
        Type::INT8 => integer(value, i64::MIN, i64::MAX),
        Type::JSON | Type::JSONB if embedded_json(value).is_none() => Ok(value.to_string().into()),
        Type::BYTEA => bytea(value),
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ if !value.is_string() => {
            Err("a string such as 2026-05-01T09:30:00Z".into())
        }
        // The server would ignore the offset.
        Type::TIMESTAMP if let Ok(instant) = plain(value).trim().parse::<jiff::Timestamp>() => {
            Ok(instant.to_string().into())
        }
        _ => Ok(plain(value)),
    }
}

/// A string as it is, and anything else as JSON.
fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// The object or list that a string spells.
fn embedded_json(value: &Value) -> Option<Value> {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?;
    emqx_agent_json::parse(text.as_bytes()).ok()
}

fn integer(value: &Value, least: i64, most: i64) -> Text<'static> {
    let exact = whole_number(plain(value).trim()).filter(|exact| (least..=most).contains(exact));
    let exact = exact.ok_or_else(|| format!("an integer from {least} to {most}"))?;
    Ok(exact.to_string().into())
}

/// Reads `41`, `41.0` and `4.1e1` alike, without rounding.
fn whole_number(text: &str) -> Option<i64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let shift = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    [whole, fraction].concat().parse::<i64>().ok()?.checked_mul(10_i64.checked_pow(shift)?)
}

fn bytea(value: &Value) -> Text<'static> {
    let digits: String =
        value.as_str().ok_or("a base64 string")?.split_ascii_whitespace().collect();
    let digits = digits.trim_end_matches('=');
    let bytes = STANDARD_NO_PAD.decode(digits).or_else(|_| URL_SAFE_NO_PAD.decode(digits));
    Ok(format!("\\x{}", hex::encode(bytes.map_err(|_| "a base64 string")?)).into())
}

/// A list within the list is a further dimension, except where the items are JSON.
fn array(items: &[Value], type_: &Type) -> Text<'static> {
    let is_json = matches!(*type_, Type::JSON | Type::JSONB);
    let item = |item: &Value| match item {
        Value::Null => Ok("NULL".into()),
        Value::Array(inner) if !is_json => array(inner, type_),
        _ => text(item, type_).map(quoted),
    };
    let items: Vec<_> = items.iter().map(item).collect::<Result<_, _>>()?;
    let delimiter = if *type_ == Type::BOX { ";" } else { "," };
    Ok(format!("{{{}}}", items.join(delimiter)).into())
}

fn composite(object: &Value, fields: &[Field]) -> Text<'static> {
    let names: Vec<_> = fields.iter().map(Field::name).collect();
    if object.as_object().is_some_and(|given| given.keys().any(|key| !names.contains(&&**key))) {
        return Err(format!("an object with the fields {}", names.join(", ")));
    }
    let field = |field: &Field| match &object[field.name()] {
        Value::Null => Ok("".into()),
        value => text(value, field.type_()).map(quoted),
    };
    let fields: Vec<_> = fields.iter().map(field).collect::<Result<_, _>>()?;
    Ok(format!("({})", fields.join(",")).into())
}

fn quoted(text: Cow<str>) -> Cow<'static, str> {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")).into()
}
