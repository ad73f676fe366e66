//! The kinds of definition, for code that treats them all alike.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::draft::key_of;
use super::{Catalog, Definition, Draft, Entry, Refusal, Saved, Stamp};
use crate::definition::{Document, secret};
use crate::state;

pub struct Kind {
    pub folder: &'static str,
    pub noun: &'static str,
    pub schema: fn() -> Value,
    pub key_of: fn(&Document) -> String,
    pub stamp: for<'a> fn(&'a Catalog, &str) -> Option<&'a Stamp>,
    /// Oldest first, with their secrets masked.
    pub export: fn(&Catalog) -> Vec<Document>,
    pub restore_secrets: fn(&Draft, &mut Document) -> Vec<String>,
    pub adopt: fn(&mut Draft, Document) -> Result<(), Refusal>,
    pub(super) keys: fn(&Catalog) -> Vec<Arc<str>>,
    pub(super) load: fn(&mut Catalog, &str, Option<Bytes>) -> Result<(), String>,
}

impl Kind {
    pub(super) const fn of<T: Definition>() -> Self {
        Self {
            folder: T::FOLDER,
            noun: T::NOUN,
            schema: T::schema,
            key_of: key_of::<T>,
            stamp: |catalog, key| T::shelf(catalog).get(key).map(|entry| &entry.stamp),
            export: |catalog| {
                let entries = catalog.list::<T>().into_iter();
                entries.map(|entry| secret::masked(&entry.document, T::SECRETS)).collect()
            },
            restore_secrets: |draft, document| draft.restore_secrets::<T>(document),
            adopt: |draft, document| draft.adopt::<T>(document).map(drop),
            keys: |catalog| T::shelf(catalog).keys().cloned().collect(),
            load: load::<T>,
        }
    }
}

fn load<T: Definition>(
    catalog: &mut Catalog,
    key: &str,
    bytes: Option<Bytes>,
) -> Result<(), String> {
    let Some(bytes) = bytes else {
        catalog.set::<T>(key, None);
        return Ok(());
    };
    let saved: Saved<Document> = state::decode(key, &bytes).map_err(|fault| fault.reason)?;
    if T::shelf(catalog).get(key).is_none_or(|entry| entry.stamp.revision != saved.stamp.revision) {
        catalog.set(key, Some(Entry::<T>::restore(saved).map_err(|invalid| invalid.to_string())?));
    }
    Ok(())
}
