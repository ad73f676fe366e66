//! A tool's JSON Schema as a server will accept it.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::ToolSpec;
use crate::loose::{Json, objects};

objects! {
    struct Root { r#type: Json }
}

/// The tool's parameters without the `omitted` keywords, and with the `type` that every API demands.
pub fn parameters<'a>(tool: &'a ToolSpec, omitted: &[&str]) -> Cow<'a, str> {
    let source = tool.parameters.get();
    let has_type = source.starts_with(r#"{"type":"#)
        || Json::from(&*tool.parameters).object::<Root>().r#type.is_present();
    if has_type && !omitted.iter().any(|keyword| source.contains(keyword)) {
        return source.into();
    }
    let mut schema = match emqx_agent_json::parse(source.as_bytes()) {
        Ok(schema) if schema.is_object() => schema,
        _ => Map::new().into(),
    };
    strip(&mut schema, omitted);
    if !has_type {
        schema["type"] = "object".into();
    }
    schema.to_string().into()
}

fn strip(schema: &mut Value, omitted: &[&str]) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| strip(schema, omitted)),
        Value::Object(keywords) => {
            keywords.retain(|keyword, _| !omitted.contains(&keyword.as_str()));
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    // These hold data or names, which may look like keywords.
                    ("const" | "enum" | "default" | "examples" | "dependentRequired", _) => {}
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions"
                        | "dependentSchemas" | "dependencies",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|schema| strip(schema, omitted)),
                    (_, value) => strip(value, omitted),
                }
            }
        }
        _ => {}
    }
}
