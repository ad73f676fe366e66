//! What a model may not do, though REST may.

use serde_json::Value;

use super::is_meta;
use crate::catalog::{Catalog, Definition, Refusal};
use crate::definition::{Document, secret, type_name};
use crate::pipeline::Pipeline;
use crate::tool::Instance;

#[derive(Clone, Copy)]
pub struct Guard {
    pub allow_live_changes: bool,
}

impl Guard {
    /// Checks a pipeline as it is before a change, or as it would be after one.
    pub fn check_draft(self, pipeline: &Pipeline, change: &str) -> Result<(), Refusal> {
        self.check_live(pipeline.active.then(|| format!("{change} the pipeline {}", pipeline.id)))
    }

    /// A tool is live if something other than a draft keeps it from being deleted.
    pub fn check_idle(self, catalog: &Catalog, reference: &str) -> Result<(), Refusal> {
        let mut live = catalog.clone();
        live.pipelines.retain(|_, pipeline| pipeline.active);
        let users = catalog.get::<Instance>(reference)?.obstacle(&live);
        self.check_live(users.map(|users| format!("change {reference} ({users})")))
    }

    fn check_live(self, change: Option<String>) -> Result<(), Refusal> {
        match change.filter(|_| !self.allow_live_changes) {
            Some(change) => Err(Refusal::Forbidden(format!(
                "this tool works on drafts only, and cannot {change}; an operator can do that, \
                 or set \"allow_live_changes\": true on this tool"
            ))),
            None => Ok(()),
        }
    }
}

/// Checks the tool that a model wrote against the one that it replaces, as that is shown. This
/// comes before anything else looks at it, so no file that it names is ever opened.
pub fn check_tool(new: &Document, old: Option<&Document>) -> Result<(), Refusal> {
    let is_changed = |field: &str| new.get(field) != old.and_then(|old| old.get(field));
    let secrets = |document| secret::list(document, Instance::SECRETS);
    let (given, stored) = (secrets(new), old.map(secrets).unwrap_or_default());
    let keeps_secret = given.iter().any(|secret| secret.is_reference || secret.is_mask());

    if new.get("type").and_then(Value::as_str).is_some_and(|name| is_meta(&type_name(name))) {
        never("create or change a meta-tool")
    } else if let Some(secret) = given.iter().find(|s| s.is_reference && !stored.contains(s)) {
        never(&format!("write a file:// reference ({})", secret.place))
    } else if let Some((field, _)) =
        new.iter().find(|(field, value)| is_changed(field) && names_file(field, value))
    {
        never(&format!("write the path of a file ({field})"))
    } else if keeps_secret && old.is_some_and(|old| address(old) != address(new)) {
        never("change the address of a tool that holds a stored secret")
    } else if old.is_some_and(|old| old.contains_key("approval")) && is_changed("approval") {
        never("change or remove a tool's approval")
    } else {
        Ok(())
    }
}

/// A tool that was deleted could be created again without its approval.
pub fn check_deletable(tool: &Document) -> Result<(), Refusal> {
    if tool.contains_key("approval") { never("delete a tool that needs approval") } else { Ok(()) }
}

fn never(action: &str) -> Result<(), Refusal> {
    Err(Refusal::Forbidden(format!("a meta-tool can never {action}; ask an operator")))
}

fn names_file(field: &str, value: &Value) -> bool {
    value.as_str().is_some_and(|text| {
        !text.is_empty() && (field.ends_with("file") || secret::is_reference(text))
    })
}

/// What decides who receives a tool's secrets. A `Host` header chooses among a server's sites.
fn address(tool: &Document) -> (Option<&Value>, Option<String>) {
    let headers = secret::list(tool, Instance::SECRETS).into_iter();
    let host = headers.into_iter().find(|header| header.place == "headers.host");
    (tool.get("url"), host.map(|header| header.value))
}
