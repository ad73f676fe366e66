//! The JSON Schema of a query's arguments.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use tokio_postgres::types::{Kind, Type};

/// What is left of an argument's path, and the type of its parameter if that is known.
type Use<'a> = (&'a [String], Option<&'a Type>);

pub fn of_arguments(paths: &[Vec<String>], types: &[Type]) -> Value {
    let uses = paths.iter().enumerate().map(|(index, path)| (&path[..], types.get(index)));
    let mut schema = object(uses.collect());
    schema["additionalProperties"] = false.into();
    schema
}

fn object(uses: Vec<Use>) -> Value {
    let mut by_name = BTreeMap::<&String, Vec<Use>>::new();
    for (path, type_) in uses {
        if let Some((name, rest)) = path.split_first() {
            by_name.entry(name).or_default().push((rest, type_));
        }
    }
    let required: Vec<_> = by_name.keys().copied().collect();
    let properties: Map<_, _> =
        by_name.into_iter().map(|(name, uses)| (name.clone(), argument(uses))).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Where one name is used with several types, text yields, since it takes any value.
fn argument(uses: Vec<Use>) -> Value {
    if uses.iter().any(|(rest, _)| !rest.is_empty()) {
        return object(uses);
    }
    let types = uses.iter().filter_map(|(_, type_)| *type_);
    types.min_by_key(|type_| **type_ == Type::TEXT).map_or_else(|| json!({}), of_type)
}

fn of_type(type_: &Type) -> Value {
    let described = |description: &str| json!({"type": "string", "description": description});
    match type_.kind() {
        Kind::Domain(base) => return of_type(base),
        Kind::Enum(labels) => return json!({"type": "string", "enum": labels}),
        Kind::Array(item) => return json!({"type": "array", "items": of_type(item)}),
        Kind::Composite(fields) => {
            let fields = fields.iter().map(|field| (field.name().into(), of_type(field.type_())));
            let properties: Map<_, _> = fields.collect();
            return json!({"type": "object", "properties": properties, "additionalProperties": false});
        }
        _ => {}
    }
    match *type_ {
        Type::BOOL => json!({"type": "boolean"}),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => json!({"type": "integer"}),
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => json!({"type": "number"}),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => json!({"type": "string"}),
        Type::JSON | Type::JSONB => json!({"description": "Any JSON value"}),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => json!({"type": "string", "format": "date-time"}),
        Type::DATE => json!({"type": "string", "format": "date"}),
        Type::UUID => json!({"type": "string", "format": "uuid"}),
        Type::TIME => described("A time of day, such as 09:30:00"),
        Type::INTERVAL => described("A duration, such as PT90M or 2 days"),
        Type::BYTEA => described("Bytes in base64"),
        _ => described(&format!("A PostgreSQL {} in its text form", type_.name())),
    }
}
