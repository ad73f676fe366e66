//! A configuration of 1.0.0, as definitions that behave as it did.

use reqwest::Url;
use serde_json::{Value, json};

use super::names::{self, Renamed, is_fit_id};
use super::text;
use crate::definition::{self, Document, Fields, Invalid};
use crate::pipeline::step;

/// In 1.0.0, all persistent steps with equal keys shared a conversation.
const SESSION_GROUP: &str = "legacy";
const PAYLOAD_SCHEMA: &str = r#"{"type":"object","properties":{"message":{"type":"string"}},"required":["message"],"additionalProperties":false}"#;

pub struct Converted {
    /// In the shape of an export.
    pub setup: Document,
    /// What an operator should know.
    pub notes: Vec<String>,
}

/// Whether its definitions are wrapped in the names of their records, as only 1.0.0 stores them.
pub fn is_legacy(config: &Document) -> bool {
    let is_wrapped = |item: &Value| {
        definition::unwrap_record(item.clone()).is_ok_and(|inner| Some(&inner) != item.as_object())
    };
    let first = |list| config.get(list)?.get(0);
    let step = first("pipelines").and_then(|pipeline| pipeline["steps"].get(0));
    [first("tools"), first("connections"), step].into_iter().flatten().any(is_wrapped)
}

pub fn convert(config: &Document) -> Result<Converted, Invalid> {
    let mut notes = Vec::new();
    let mut read = |list, id_fields| {
        let mut documents = records(config, list)?;
        let note = |change| notes.push(format!("{list}: {change}"));
        let renamed = names::rename(&mut documents, id_fields, is_fit_id, note);
        Ok::<_, Invalid>((documents, renamed))
    };
    let (mut connections, renamed_connections) = read("connections", ("", "id"))?;
    let (mut tools, renamed_tools) = read("tools", ("type", "id"))?;
    let (mut pipelines, _) = read("pipelines", ("", "pipeline_id"))?;

    connections.iter_mut().for_each(connection);
    for document in &mut tools {
        tool(document, &renamed_connections, &mut notes);
    }
    for (index, document) in pipelines.iter_mut().enumerate() {
        pipeline(document, &renamed_tools, &mut notes)
            .map_err(|invalid| invalid.at(index).within("pipelines"))?;
    }
    let lists = [("connections", connections), ("tools", tools), ("pipelines", pipelines)];
    let setup = lists.into_iter().map(|(name, list)| (name.to_owned(), list.into())).collect();
    Ok(Converted { setup, notes })
}

fn records(holder: &Document, field: &str) -> Result<Vec<Document>, Invalid> {
    let list = holder.get(field).and_then(Value::as_array).into_iter().flatten().cloned();
    let unwrap = |(index, item)| {
        definition::unwrap_record(item).map_err(|invalid| invalid.at(index).within(field))
    };
    list.enumerate().map(unwrap).collect()
}

fn text_of(document: &Document, field: &str) -> String {
    document.get(field).and_then(Value::as_str).unwrap_or_default().to_owned()
}

fn fill(document: &mut Document, field: &str, default: impl Into<Value>) {
    document.entry(field).or_insert(default.into());
}

fn connection(connection: &mut Document) {
    fill(connection, "enable", false);
    if let Some(Value::Object(config)) = connection.get_mut("config")
        && let Value::Object(ssl) = config.entry("ssl").or_insert(json!({}))
    {
        fill(ssl, "verify", "verify_none");
    }
}

fn tool(tool: &mut Document, connections: &Renamed, notes: &mut Vec<String>) {
    let type_name = text_of(tool, "type");
    match type_name.as_str() {
        "message__publish" => fill(tool, "payload_schema", PAYLOAD_SCHEMA),
        "message__request" | "http" => {
            fill(tool, "result_shape", "full");
            fill(tool, "payload_type", "json");
        }
        _ => {}
    }
    if let Some(id) = connections.get(&(String::new(), text_of(tool, "resource"))) {
        tool.insert("resource".into(), id.as_str().into());
    }
    if type_name == "http"
        && let Ok(url) = Url::parse(&text_of(tool, "url"))
        && (url.query().or(url.fragment()).is_some() || url.authority().contains('@'))
    {
        tool.insert("url".into(), (url.origin().ascii_serialization() + url.path()).into());
        let id = text_of(tool, "id");
        notes.push(format!("tool http@{id}: the url is without the parts that 1.0.0 never sent"));
    }
}

fn pipeline(
    pipeline: &mut Document,
    tools: &Renamed,
    notes: &mut Vec<String>,
) -> Result<(), Invalid> {
    // Only REST made a pipeline active by default, and it stored that.
    fill(pipeline, "active", false);
    let (id, mut steps) = (text_of(pipeline, "pipeline_id"), records(pipeline, "steps")?);
    let note = |note| notes.push(format!("pipeline {id}: step {note}"));
    names::rename(&mut steps, ("", "id"), step::is_fit_id, note);
    for step in &mut steps {
        match text_of(step, "type").as_str() {
            "call_tool" => call_tool(step, tools),
            "llm_loop" => llm_loop(step, tools),
            "break" => stop(step),
            _ => {}
        }
        if let Some(Value::String(path)) = step.get_mut("result_path") {
            *path = if path.starts_with("$.") { text::path(path) } else { String::new() };
        }
    }
    pipeline.insert("steps".into(), steps.into());
    Ok(())
}

fn call_tool(step: &mut Document, tools: &Renamed) {
    fill(step, "on_error", "continue");
    step.get_mut("tool").into_iter().for_each(|reference| follow(reference, tools));
    let is_stream_del = text_of(step, "tool").starts_with("stream__del@");
    if let Some(args) = fields(step, "args")
        && is_stream_del
        && !args.contains_key("key")
    {
        fill(args, "all", true);
    }
}

fn llm_loop(step: &mut Document, tools: &Renamed) {
    fill(step, "session_group", SESSION_GROUP);
    let references = step.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
    references.for_each(|reference| follow(reference, tools));
    fields(step, "input");
}

fn stop(step: &mut Document) {
    let path = text_of(step, "path");
    let Some(keys) = path.strip_prefix("$.") else { return };
    if step.contains_key("eq") {
        step.insert("path".into(), text::path(&path).into());
        return;
    }
    // With no `eq`, 1.0.0 asked whether the value is truthy. A missing value meets no `when`.
    let key = |(index, key): (usize, &str)| {
        if index == 0 { String::from(key) } else { format!("[{}]", json!(key)) }
    };
    let value: String = keys.split('.').enumerate().map(key).collect();
    let (id, when) = (text_of(step, "id"), format!("!({value} in [false, '', 0, null])"));
    let replacement = if step.get("not") == Some(&Value::Bool(true)) {
        let otherwise = json!({"id": format!("{id} (break)"), "type": "break", "when": "true"});
        json!({"id": id, "type": "switch", "cases": [{"when": when, "steps": []}], "default": [otherwise]})
    } else {
        json!({"id": id, "type": "break", "when": when})
    };
    *step = definition::object(replacement).unwrap_or_default();
}

/// Rewrites the step's `args` or `input`, and returns them.
fn fields<'a>(step: &'a mut Document, name: &str) -> Option<&'a mut Document> {
    let value = step.entry(name).or_insert(json!({}));
    *value = Fields::from(value.take()).0;
    let fields = value.as_object_mut()?;
    fields.values_mut().for_each(text::field);
    Some(fields)
}

fn follow(reference: &mut Value, tools: &Renamed) {
    if let Some((type_name, id)) = reference.as_str().and_then(|text| text.split_once('@'))
        && let Some(id) = tools.get(&(type_name.to_owned(), id.to_owned()))
    {
        *reference = format!("{type_name}@{id}").into();
    }
}
