//! A tool's JSON Schema as a server will accept it.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::ToolSpec;
use crate::loose::{Json, objects};

const REFUSED_AT_ROOT: [&str; 5] = ["oneOf", "anyOf", "allOf", "enum", "not"];

objects! {
    struct Root { r#type: Json }
}

/// The tool's parameters without the `omitted` keywords, and with the `type` that every API demands.
pub fn parameters<'a>(tool: &'a ToolSpec, omitted: &[&str], simplifies: bool) -> Cow<'a, str> {
    let source = tool.parameters.get();
    let has_type = source.starts_with(r#"{"type":"#)
        || Json::from(&*tool.parameters).object::<Root>().r#type.is_present();
    if has_type && !simplifies && !omitted.iter().any(|keyword| source.contains(keyword)) {
        return source.into();
    }
    let mut schema = match emqx_agent_json::parse(source.as_bytes()) {
        Ok(schema) if schema.is_object() => schema,
        _ => Map::new().into(),
    };
    visit(&mut schema, &|keywords| {
        keywords.retain(|keyword, _| !omitted.contains(&keyword.as_str()));
        if simplifies && keywords.get("type").is_some_and(allows_arrays) {
            keywords.entry("items").or_insert(Map::new().into());
        }
    });
    if simplifies && let Value::Object(root) = &mut schema {
        root.retain(|keyword, _| !REFUSED_AT_ROOT.contains(&keyword.as_str()));
        root.entry("properties").or_insert(Map::new().into());
    }
    if !has_type {
        schema["type"] = "object".into();
    }
    schema.to_string().into()
}

fn allows_arrays(types: &Value) -> bool {
    types == "array" || types.as_array().is_some_and(|types| types.iter().any(allows_arrays))
}

/// Edits the keywords of a schema, and of each schema within it.
fn visit(schema: &mut Value, edit: &dyn Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| visit(schema, edit)),
        Value::Object(keywords) => {
            edit(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    // These hold data or names, which may look like keywords.
                    ("const" | "enum" | "default" | "examples" | "dependentRequired", _) => {}
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions"
                        | "dependentSchemas" | "dependencies",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|schema| visit(schema, edit)),
                    (_, value) => visit(value, edit),
                }
            }
        }
        _ => {}
    }
}
