//! The plugin's configuration files describe the same settings as the core.

use emqx_agent_core::settings::{ProviderSettings, Settings};
use serde_json::{Value, json};

const SCHEMA: &str = include_str!("../../../priv/config_schema.avsc");
const LABELS: &str = include_str!("../../../priv/config_i18n.json");
/// Written in the JSON subset of HOCON.
const CONFIG: &str = include_str!("../../../priv/config.hocon");

fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect("the file is JSON")
}

fn fields(record: &Value) -> impl Iterator<Item = &Value> {
    record["fields"].as_array().into_iter().flatten()
}

fn defaults(record: &Value) -> Value {
    fields(record)
        .map(|field| {
            let name = field["name"].as_str().expect("a field has a name");
            match field["type"]["type"] == "record" {
                true => (name, defaults(&field["type"])),
                false => (name, field["default"].clone()),
            }
        })
        .collect()
}

#[test]
fn the_default_configuration_is_the_default_settings() {
    assert_eq!(parse(CONFIG), json!(Settings::default()));
}

#[test]
fn the_schema_has_the_fields_and_defaults_of_the_settings() {
    let schema = parse(SCHEMA);
    assert_eq!(defaults(&schema), json!(Settings::default()));

    let providers = fields(&schema).find(|field| field["name"] == "provider_settings").unwrap();
    assert_eq!(defaults(&providers["type"]["items"]), json!(ProviderSettings::default()));
}

#[test]
fn every_setting_has_a_label_and_a_description() {
    let (schema, labels) = (parse(SCHEMA), parse(LABELS));
    let mut unchecked: Vec<_> = fields(&schema).collect();
    while let Some(field) = unchecked.pop() {
        unchecked.extend(fields(&field["type"]).chain(fields(&field["type"]["items"])));
        if field["type"]["type"] != "record" {
            for text in ["label", "description"] {
                let key = field["$ui"][text].as_str().unwrap_or_default();
                assert!(labels[key]["en"].is_string(), "{} has no {text}", field["name"]);
            }
        }
    }
}
