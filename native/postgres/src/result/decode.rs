//! From PostgreSQL's binary values to JSON.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};
use tokio_postgres::types::{Field, Kind, Type};

use super::wire::{Wire, malformed};
use super::{Unreadable, numeric, time};

const MAX_DEPTH: usize = 32;

/// A value that only the server can turn into text: its type and its binary form.
pub type Foreign = (Type, Vec<u8>);

type Decoded = Result<Value, Unreadable>;

pub struct Decoder {
    /// Bytes left. Values are charged no more than their JSON takes; this stops a result early,
    /// and its exact size is taken at the end.
    pub room: usize,
    /// The text of each foreign value met, once it is known.
    pub spellings: HashMap<Foreign, Option<String>>,
    /// How many foreign values have been left null for want of their text.
    pub gaps: usize,
    depth: usize,
}

impl Decoder {
    pub fn new(room: usize) -> Decoder {
        Decoder { room, spellings: HashMap::new(), gaps: 0, depth: 0 }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Unreadable> {
        self.room = self.room.checked_sub(bytes).ok_or(Unreadable::TooLarge)?;
        Ok(())
    }

    pub fn value(&mut self, type_: &Type, raw: Option<&[u8]>) -> Decoded {
        self.spend(1)?;
        let Some(raw) = raw else { return Ok(Value::Null) };
        let mut wire = Wire(raw);
        match (type_, type_.kind()) {
            (_, Kind::Domain(base)) => self.value(base, Some(raw)),
            (_, Kind::Enum(_)) => self.text(raw),
            (_, Kind::Array(item)) => self.array(item, wire),
            (_, Kind::Composite(fields)) => self.record(fields, wire),
            (&Type::RECORD_ARRAY, _) => self.array(&Type::RECORD, wire),
            (&Type::RECORD, _) => self.record(&[], wire),
            (&Type::VOID, _) => Ok(Value::Null),
            (&Type::BOOL, _) => Ok((wire.array()? != [0]).into()),
            (&Type::INT2, _) => Ok(wire.i16()?.into()),
            (&Type::INT4, _) => Ok(wire.i32()?.into()),
            (&Type::INT8, _) => Ok(wire.i64()?.into()),
            (&Type::OID, _) => Ok(wire.u32()?.into()),
            (&Type::FLOAT4, _) => Ok(float(f32::from_be_bytes(wire.array()?))),
            (&Type::FLOAT8, _) => Ok(float(f64::from_be_bytes(wire.array()?))),
            (&Type::JSON, _) => self.json(raw),
            (&Type::JSONB, _) => self.json(raw.strip_prefix(&[1]).ok_or_else(malformed)?),
            _ if is_text(type_) => self.text(raw),
            _ => match spelled_here(type_, wire)? {
                Some(text) => self.string(text),
                None => self.foreign(type_, raw),
            },
        }
    }

    fn string(&mut self, text: String) -> Decoded {
        self.spend(text.len()).map(|()| text.into())
    }

    fn text(&mut self, raw: &[u8]) -> Decoded {
        self.spend(raw.len()).map(|()| String::from_utf8_lossy(raw).into())
    }

    /// A document that is nested too deeply to parse is given as its text.
    fn json(&mut self, raw: &[u8]) -> Decoded {
        self.spend(raw.iter().filter(|byte| !byte.is_ascii_whitespace()).count())?;
        Ok(emqx_agent_json::parse(raw).unwrap_or_else(|_| String::from_utf8_lossy(raw).into()))
    }

    fn foreign(&mut self, type_: &Type, raw: &[u8]) -> Decoded {
        match self.spellings.entry((type_.clone(), raw.into())).or_default().clone() {
            Some(text) => self.string(text),
            None => {
                self.gaps += 1;
                Ok(Value::Null)
            }
        }
    }

    fn array(&mut self, item: &Type, mut wire: Wire) -> Decoded {
        let (dimensions, _has_nulls, _item_type) = (wire.u32()?, wire.u32()?, wire.u32()?);
        let length_and_start = |_| Ok((wire.u32()?, wire.i32()?).0);
        let lengths: Vec<_> = (0..dimensions).map(length_and_start).collect::<Result<_, _>>()?;
        self.list(item, &lengths, &mut wire)
    }

    fn list(&mut self, item: &Type, lengths: &[u32], wire: &mut Wire) -> Decoded {
        let (length, inner) = lengths.split_first().unwrap_or((&0, &[]));
        self.nested(|decoder| {
            let next = |_| match inner {
                [] => decoder.value(item, wire.item()?),
                _ => decoder.list(item, inner, wire),
            };
            (0..*length).map(next).collect()
        })
    }

    /// Fields that have no known name are `f1`, `f2` and so on, as in PostgreSQL's `to_json`.
    fn record(&mut self, fields: &[Field], mut wire: Wire) -> Decoded {
        self.nested(|decoder| {
            let mut object = Map::new();
            for index in 0..wire.u32()? as usize {
                let oid = wire.u32()?;
                let (name, type_) = match fields.get(index) {
                    Some(field) if field.type_().oid() == oid => {
                        (field.name().to_owned(), field.type_().clone())
                    }
                    _ => (format!("f{}", index + 1), type_of(oid)),
                };
                decoder.spend(name.len())?;
                object.insert(name, decoder.value(&type_, wire.item()?)?);
            }
            Ok(Value::Object(object))
        })
    }

    fn nested(&mut self, decode: impl FnOnce(&mut Self) -> Decoded) -> Decoded {
        if self.depth == MAX_DEPTH {
            return Err(malformed());
        }
        self.spend(1)?;
        self.depth += 1;
        let value = decode(self);
        self.depth -= 1;
        value
    }
}

fn type_of(oid: u32) -> Type {
    Type::from_oid(oid)
        .unwrap_or_else(|| Type::new(String::new(), oid, Kind::Simple, String::new()))
}

fn is_text(type_: &Type) -> bool {
    matches!(
        *type_,
        Type::TEXT
            | Type::VARCHAR
            | Type::BPCHAR
            | Type::NAME
            | Type::UNKNOWN
            | Type::XML
            | Type::PG_NODE_TREE
    ) || type_.name() == "citext"
}

/// JSON has no numbers for the three special values.
fn float<F: Copy + Into<f64> + Into<Value>>(float: F) -> Value {
    match Into::<f64>::into(float) {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        wide if wide.is_nan() => "NaN".into(),
        _ => float.into(),
    }
}

/// The text of the common types that JSON has no type for. `None` leaves the value to the server.
fn spelled_here(type_: &Type, mut wire: Wire) -> Result<Option<String>, Unreadable> {
    Ok(match *type_ {
        Type::BYTEA => Some(STANDARD.encode(wire.0)),
        Type::UUID => Some(uuid::Uuid::from_bytes(wire.array()?).to_string()),
        Type::NUMERIC => Some(numeric::text(wire)?),
        Type::DATE => time::date(wire.i32()?),
        Type::TIME => time::time(wire.i64()?),
        Type::TIMETZ => time::zoned_time(wire.i64()?, wire.i32()?),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => time::timestamp(wire.i64()?),
        Type::INTERVAL => time::interval(wire.i64()?, wire.i32()?, wire.i32()?),
        _ => None,
    })
}
