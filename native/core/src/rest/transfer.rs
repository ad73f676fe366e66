//! Moving a whole set-up between brokers, as one document.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::{Draft, KINDS, Kind, Refusal};
use crate::definition::secret::MASK;
use crate::definition::{self, Document, Invalid};
use crate::engine::Engine;
use crate::fault::{Fault, excerpt};
use crate::host::StreamError;
use crate::upgrade;

const FORMAT: u64 = 1;

pub const ROUTES: &[Route] = &[
    route!(GET "/export", export, "Get every definition, with its secrets masked").gives("Setup"),
    route!(POST "/import", import, "Add or replace the definitions of an export, all or none")
        .query(&["dry_run"])
        .gives("ImportPlan"),
];

/// A definition of the document that is being imported.
struct Item {
    kind: &'static Kind,
    /// Its place in its list.
    index: usize,
    key: String,
    document: Document,
}

#[derive(Default)]
struct Plan {
    changes: Vec<Change>,
    /// Masks that no stored secret stands behind, such as `tools[0].headers.authorization`.
    missing_secrets: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    action: &'static str,
    kind: String,
    id: String,
}

async fn export(exchange: Exchange) -> Reply {
    let catalog = exchange.engine.definitions.refresh().await?;
    let mut setup = json!({"format": FORMAT});
    for kind in KINDS {
        setup[kind.folder] = (kind.export)(&catalog).into();
    }
    Response::ok(&setup)
}

async fn import(exchange: Exchange) -> Reply {
    let is_dry_run = is_dry_run(&exchange.request.query)?;
    let items = read(exchange.body()?)?;
    let providers = missing_providers(&exchange.engine, &items).await?;
    let streams = missing_streams(&exchange.engine, &items).await?;
    let saved = exchange.edit(|draft| {
        let plan = apply(draft, &items)?;
        if is_dry_run {
            draft.discard();
        } else if !plan.missing_secrets.is_empty() {
            return Err(Refusal::Invalid(Invalid::new(format!(
                "this broker lacks the secrets behind {MASK}; fill in {}",
                plan.missing_secrets.join(", ")
            ))));
        }
        Ok(plan)
    });
    let Plan { changes, missing_secrets } = saved.await?;
    Response::ok(&json!({
        "dry_run": is_dry_run,
        "unchanged": items.len() - changes.len(),
        "changes": changes,
        "missing": {"providers": providers, "streams": streams, "secrets": missing_secrets},
    }))
}

/// A dry run that is misspelled must not turn into an import.
fn is_dry_run(query: &[(String, String)]) -> Result<bool, Invalid> {
    query.iter().try_fold(false, |so_far, (name, value)| {
        match (name.as_str(), value.to_lowercase().as_str()) {
            ("dry_run", "true" | "1" | "") => Ok(true),
            ("dry_run", "false" | "0") => Ok(so_far),
            _ => Err(Invalid::field(name, "the only parameter is dry_run, true or false")),
        }
    })
}

/// The definitions, in an order in which they can be saved.
fn read(mut setup: Document) -> Result<Vec<Item>, Invalid> {
    if upgrade::is_legacy(&setup) {
        setup = upgrade::convert(&setup)?.setup;
    }
    if setup.shift_remove("format").is_some_and(|format| format != FORMAT) {
        return Err(Invalid::field("format", format!("this release reads format {FORMAT}")));
    }
    if setup.is_empty() {
        return Err(Invalid::field("body", "is empty; send what GET /export gave"));
    }
    let mut items = Vec::new();
    for kind in KINDS {
        let list = match setup.shift_remove(kind.folder).unwrap_or_default() {
            Value::Array(list) => list,
            Value::Null => continue,
            _ => return Err(Invalid::field(kind.folder, "must be a list")),
        };
        let mut keys = HashSet::new();
        for (index, given) in list.into_iter().enumerate() {
            let located = |invalid: Invalid| invalid.at(index).within(kind.folder);
            let mut document = definition::object(given).map_err(located)?;
            // It counts the saves of another broker.
            document.shift_remove("version");
            let key = (kind.key_of)(&document);
            if !keys.insert(key.clone()) {
                return Err(located(Invalid::new(format!(
                    "`{}` is given twice",
                    excerpt(&key, 300)
                ))));
            }
            items.push(Item { kind, index, key, document });
        }
    }
    match setup.keys().next() {
        Some(field) => {
            let lists: Vec<_> = KINDS.iter().map(|kind| kind.folder).collect();
            Err(Invalid::field(field, format!("unknown field; use {}", lists.join(", "))))
        }
        None => Ok(items),
    }
}

fn apply(draft: &mut Draft, items: &[Item]) -> Result<Plan, Refusal> {
    let mut plan = Plan::default();
    for Item { kind, index, key, document } in items {
        let field = format!("{}[{index}]", kind.folder);
        let revision = |draft: &Draft| (kind.stamp)(&draft.catalog, key).map(|old| old.revision);
        let (before, mut document) = (revision(draft), document.clone());
        let missing = (kind.restore_secrets)(draft, &mut document);
        plan.missing_secrets.extend(missing.iter().map(|place| format!("{field}.{place}")));
        (kind.adopt)(draft, document).map_err(|refusal| match refusal {
            Refusal::Invalid(invalid) => invalid.within(&field).into(),
            other => other,
        })?;
        if revision(draft) != before {
            let action = if before.is_some() { "update" } else { "create" };
            plan.changes.push(Change { action, kind: kind.noun.to_lowercase(), id: key.clone() });
        }
    }
    Ok(plan)
}

async fn missing_providers(engine: &Engine, items: &[Item]) -> Result<BTreeSet<String>, Fault> {
    let mut names = BTreeSet::new();
    for (field, value) in items.iter().flat_map(|item| &item.document) {
        collect_providers(field, value, &mut names);
    }
    for provider in engine.host.providers().await? {
        names.remove(provider["name"].as_str().unwrap_or_default());
    }
    Ok(names)
}

fn collect_providers(field: &str, value: &Value, names: &mut BTreeSet<String>) {
    match (field, value) {
        ("provider_name", Value::String(name)) => drop(names.insert(name.clone())),
        // These hold users' own data.
        ("args" | "input" | "items" | "value" | "extra" | "headers", _) => {}
        (_, Value::Array(items)) => {
            items.iter().for_each(|item| collect_providers("", item, names))
        }
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(field, value)| collect_providers(field, value, names));
        }
        _ => {}
    }
}

async fn missing_streams<'a>(engine: &Engine, items: &'a [Item]) -> Result<Vec<&'a str>, Fault> {
    let names: BTreeSet<_> =
        items.iter().filter_map(|item| item.document.get("stream")?.as_str()).collect();
    let mut missing = Vec::new();
    for name in names {
        match engine.host.stream_kind(name).await {
            Ok(_) => {}
            Err(StreamError::Disabled | StreamError::NotFound) => missing.push(name),
            Err(StreamError::Host(error)) => return Err(error.into()),
        }
    }
    Ok(missing)
}
