//! The JSON Schemas of definitions, in the plainest form: forms, models and the reference pages
//! all read them.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::Document;

/// The schema of a struct, with all its parts in place.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// The schema of one type: `type`, then the required fields, its own, and the common ones.
pub fn variant_schema(name: &str, common: &Value, mut own: Value) -> Value {
    let parts = [common, &own];
    let required = parts.iter().filter_map(|part| part["required"].as_array()).flatten().cloned();
    let required: Vec<Value> = ["type".into()].into_iter().chain(required).collect();
    let mut fields: Vec<_> =
        parts.iter().rev().filter_map(|part| part["properties"].as_object()).flatten().collect();
    fields.sort_by_key(|(field, _)| {
        required.iter().position(|name| name == *field).unwrap_or(usize::MAX)
    });
    let mut properties = json!({"type": {"type": "string", "enum": [name]}});
    for (field, schema) in fields {
        properties[field] = schema.clone();
    }
    own["title"] = name.into();
    own["properties"] = properties;
    own["required"] = required.into();
    own
}

/// The schema that any of these types satisfies.
pub fn any_of(types: Document) -> Value {
    match types.into_values().collect::<Vec<_>>().as_mut_slice() {
        [only] => only.take(),
        several => json!({"anyOf": several}),
    }
}

/// Replaces each schema that is only a reference to `target`. Returns whether there was one.
pub fn replace_references(schema: &mut Value, target: &str, with: &Value) -> bool {
    if schema["$ref"] == target {
        *schema = with.clone();
        return true;
    }
    let replace = |found, inner| replace_references(inner, target, with) || found;
    match schema {
        Value::Array(items) => items.iter_mut().fold(false, replace),
        Value::Object(keywords) => keywords.values_mut().fold(false, replace),
        _ => false,
    }
}

fn simplify(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    // These name Rust's types.
    keywords.retain(|keyword, _| keyword != "format" && keyword != "title");

    // A field that is `null` counts as left out, so no schema needs to offer it.
    if let Some(Value::Array(choices)) = keywords.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [only] = choices.as_slice() {
            let only = only.as_object().cloned().unwrap_or_default();
            keywords.shift_remove("anyOf");
            for (keyword, value) in only {
                keywords.entry(keyword).or_insert(value);
            }
            return simplify(schema);
        }
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            keywords["type"] = only.clone();
        }
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    keywords.retain(|keyword, value| keyword != "default" || !value.is_null());

    let mut sentences: Vec<String> =
        keywords.get("description").and_then(Value::as_str).map(Into::into).into_iter().collect();
    if let Some(Value::Array(choices)) = keywords.get("oneOf")
        && choices.iter().all(|choice| choice["const"].is_string())
    {
        sentences.extend(choices.iter().filter_map(|choice| {
            Some(format!("`{}`: {}", choice["const"].as_str()?, choice["description"].as_str()?))
        }));
        let names = choices.iter().map(|choice| choice["const"].clone()).collect();
        keywords.shift_remove("oneOf");
        keywords.extend([("type".into(), "string".into()), ("enum".into(), names)]);
    }
    if !sentences.is_empty() {
        let words: Vec<_> = sentences.iter().flat_map(|text| text.split_whitespace()).collect();
        keywords.insert("description".into(), words.join(" ").into());
    }
}
