//! Writes the reference pages from the schemas, and checks that they are up to date.

use std::path::Path;

use serde_json::{Map, Value};

use super::describe::schema_of;
use crate::data;
use crate::pipeline::step::{self, AnyStep};
use crate::tool;

const REWRITE: &str = "UPDATE_REFERENCE";

#[test]
fn the_tool_reference_is_up_to_date() {
    check("tools.md", &page("Tool", &schema_of::<tool::Common>(), &tool::schemas()));
}

#[test]
fn the_step_reference_is_up_to_date() {
    check("steps.md", &page("Step", &schema_of::<step::Common>(), &step::schemas()));
}

fn check(file: &str, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference").join(file);
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(&path, page).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == page,
        "docs/reference/{file} is stale; run {REWRITE}=1 cargo test -p emqx-agent-core reference"
    );
}

fn page(noun: &str, common: &Value, types: &Map<String, Value>) -> String {
    let links: Vec<_> = types.keys().map(|name| format!("[`{name}`](#{name})")).collect();
    let mut page = format!(
        "<!-- Generated: {REWRITE}=1 cargo test -p emqx-agent-core reference -->\n\n\
         # {noun} reference\n\n`type` is one of {}. `GET /schemas` has the same as JSON Schema.\n\n\
         ## Fields of every type\n{}",
        links.join(", "),
        table(rows("", common, &|_| true)),
    );
    let is_own = |field: &str| field != "type" && common["properties"].get(field).is_none();
    for (name, schema) in types {
        page += &format!("\n## {name}\n\n{}\n", schema["description"].as_str().unwrap_or_default());
        page += &table(rows("", schema, &is_own));
    }
    page
}

fn table(rows: String) -> String {
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n{rows}")
}

/// A row for each field, followed by those of the fields that it holds.
fn rows(prefix: &str, schema: &Value, is_listed: &dyn Fn(&str) -> bool) -> String {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let row = |(name, field): (&String, &Value)| {
        let is_required = schema["required"].as_array().into_iter().flatten().any(|n| n == name);
        let default = match field.get("default") {
            Some(default) => format!("`{default}`"),
            None => if is_required { "required" } else { "" }.to_owned(),
        };
        let meaning = field["description"].as_str().unwrap_or_default().replace('|', "\\|");
        format!("| `{prefix}{name}` | {} | {default} | {meaning} |\n", type_of(field))
            + &rows(&format!("{prefix}{name}."), field, &|_| true)
            + &rows(&format!("{prefix}{name}[]."), &field["items"], &|_| true)
    };
    fields.filter(|(name, _)| is_listed(name)).map(row).collect()
}

fn type_of(schema: &Value) -> String {
    let either = |choices: &Value, name: &dyn Fn(&Value) -> String| {
        choices.as_array().map(|choices| choices.iter().map(name).collect::<Vec<_>>().join(" or "))
    };
    either(&schema["enum"], &|value| format!("`{}`", data::text(value)))
        .or_else(|| either(&schema["anyOf"], &type_of))
        .or_else(|| either(&schema["oneOf"], &type_of))
        .or_else(|| either(&schema["type"], &|name| data::text(name).into()))
        .unwrap_or_else(|| match schema["type"].as_str() {
            Some("array") => format!("list of {}", type_of(&schema["items"])),
            Some(name) => name.to_owned(),
            None if schema["$ref"] == AnyStep::REFERENCE => "step".to_owned(),
            None => "any JSON".to_owned(),
        })
}
