//! The schemas of definitions, in a form that every provider takes: an object at the root, no
//! references, and a schema for the items of every list.

use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::is_meta;
use crate::definition::describe::{any_of, replace_references};
use crate::pipeline::step::{self, AnyStep};
use crate::tool;

pub fn any_tool() -> Value {
    any_of(tool::schemas().into_iter().filter(|(name, _)| !is_meta(name)).collect())
}

pub fn any_step() -> Value {
    any_of(step::schemas())
}

pub fn for_model(mut schema: Value) -> Box<RawValue> {
    let inner_step = json!({"type": "object", "description": "A step of any type."});
    replace_references(&mut schema, AnyStep::REFERENCE, &inner_step);
    let mut schema = Schema::try_from(schema).unwrap_or_default();
    // The tool's description says the same.
    schema.remove("description");
    RecursiveTransform(plain).transform(&mut schema);
    to_raw_value(&schema).expect("a schema is JSON")
}

fn plain(schema: &mut Schema) {
    if schema.as_bool() == Some(false) {
        return;
    }
    let keywords = schema.ensure_object();
    keywords.retain(|keyword, value| {
        keyword != "title" && (keyword != "additionalProperties" || *value != true)
    });
    if let Some(choices) = keywords.shift_remove("oneOf") {
        keywords.insert("anyOf".into(), choices);
    }
    // A field's first type is its usual spelling.
    if let Some(usual) = keywords.get("type").and_then(|types| types.get(0)).cloned() {
        keywords["type"] = usual;
    }
    if keywords.get("default").is_some_and(Value::is_object) {
        keywords.entry("type").or_insert("object".into());
    }
    if keywords.get("type").is_some_and(|name| name == "array") {
        keywords.entry("items").or_insert(json!({}));
    }
}
