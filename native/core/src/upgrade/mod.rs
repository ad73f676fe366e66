//! Taking over the definitions that 1.0.0 kept in the plugin's configuration.

mod convert;
mod names;
mod text;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::convert::{convert, is_legacy};
use crate::catalog::{Draft, KINDS};
use crate::definition::{self, Document};
use crate::engine::Engine;
use crate::fault::Fault;
use crate::host::{Level, Table};
use crate::settings::LEGACY_FIELDS;
use crate::{data, state};

const AUTHOR: &str = "upgrade from 1.0.0";
/// The record of the definitions that were imported, by digest. It is saved with them, so none is
/// imported again after a restart, on another node, or once a user has deleted it.
const IMPORTED: &str = "upgrade/1.0.0";

#[derive(Default)]
struct Outcome {
    /// Whether anything was imported. The host keeps trying while something is refused.
    is_new: bool,
    notes: Vec<String>,
    refused: Vec<String>,
}

/// A definition that is refused does not hold up the others. The error then names it, and the host
/// keeps the configuration.
pub async fn import(engine: &Engine, config: &Value) -> Result<Option<Value>, String> {
    if LEGACY_FIELDS.iter().all(|field| config[field].get(0).is_none()) {
        return Ok(None);
    }
    let mut config = definition::object(config.clone()).map_err(|invalid| invalid.to_string())?;
    let converted = convert(&config).map_err(|invalid| invalid.to_string())?;
    let imported = imported(engine).await.map_err(|fault| fault.reason)?;
    let saved =
        engine.definitions.edit(AUTHOR, |draft| Ok(apply(draft, &converted.setup, &imported)));
    let Outcome { is_new, notes, refused } = saved.await.map_err(|refusal| refusal.to_string())?;
    for note in converted.notes.into_iter().chain(notes).filter(|_| is_new) {
        engine.host.log(Level::Warning, "upgrade_needs_a_look", vec![("note", note)]);
    }
    if !refused.is_empty() {
        return Err(format!("{}; everything else is imported", refused.join("; ")));
    }
    config.retain(|field, _| !LEGACY_FIELDS.contains(&field.as_str()));
    Ok(Some(config.into()))
}

async fn imported(engine: &Engine) -> Result<BTreeSet<String>, Fault> {
    let record = engine.host.read(Table::Definitions, IMPORTED).await?;
    record.map_or(Ok(BTreeSet::new()), |bytes| state::decode(IMPORTED, &bytes))
}

fn apply(draft: &mut Draft, setup: &Document, before: &BTreeSet<String>) -> Outcome {
    let (mut outcome, mut imported) = (Outcome::default(), before.clone());
    for kind in KINDS {
        let list = setup.get(kind.folder).and_then(Value::as_array).into_iter().flatten();
        for document in list.filter_map(Value::as_object) {
            let (key, digest) = ((kind.key_of)(document), digest(document));
            if before.contains(&digest) {
                continue;
            }
            let name = format!("{} {key}", kind.noun.to_lowercase());
            if (kind.stamp)(&draft.catalog, &key).is_some_and(|stamp| stamp.saved_by != AUTHOR) {
                outcome
                    .notes
                    .push(format!("{name} was saved with this release, and stays as it is"));
            } else if let Err(refusal) = (kind.adopt)(draft, document.clone()) {
                outcome.refused.push(format!("{name}: {refusal}"));
                continue;
            }
            imported.insert(digest);
        }
    }
    outcome.is_new = imported != *before;
    if outcome.is_new {
        draft.record(state::put(IMPORTED.into(), &imported));
    }
    outcome
}

/// EMQX does not keep the order of fields.
fn digest(document: &Document) -> String {
    let mut document = Value::Object(document.clone());
    document.sort_all_objects();
    data::digest(&[&data::to_bytes(&document)])
}

#[cfg(test)]
mod tests;
