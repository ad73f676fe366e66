//! A set of changes to the catalog, which is saved whole or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use uuid::Uuid;

use super::{Catalog, Definition, Entry, Stamp};
use crate::definition::secret::{self, MASK};
use crate::definition::{Document, Invalid, type_name};
use crate::fault::Fault;
use crate::host::Change;
use crate::{clock, state};

/// Why a management request was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(Invalid),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Failed(#[from] Fault),
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

pub struct Draft<'a> {
    /// With the changes so far.
    pub catalog: Catalog,
    pub(super) author: &'a str,
    pub(super) changes: BTreeMap<String, Change>,
}

impl Draft<'_> {
    /// Adds a definition that must not exist yet.
    pub fn create<T: Definition>(&mut self, document: Document) -> Result<Arc<Entry<T>>, Refusal> {
        let (item, document) = compile::<T>(self.with_secrets::<T>(document)?)?;
        if T::shelf(&self.catalog).contains_key(&item.key()) {
            return Err(Refusal::Conflict(format!("{} already exists", T::NOUN)));
        }
        self.save(item, document)
    }

    /// Adds or replaces a definition. Saving what is already there changes nothing.
    pub fn put<T: Definition>(&mut self, document: Document) -> Result<Arc<Entry<T>>, Refusal> {
        let (item, document) = compile::<T>(self.with_secrets::<T>(document)?)?;
        self.save(item, document)
    }

    /// Like [`Self::put`], for a document in which a mask is only text.
    pub fn adopt<T: Definition>(&mut self, document: Document) -> Result<Arc<Entry<T>>, Refusal> {
        let (item, document) = compile::<T>(document)?;
        self.save(item, document)
    }

    /// Puts the stored secret in the place of each mask. Returns the places that have none.
    pub fn restore_secrets<T: Definition>(&self, document: &mut Document) -> Vec<String> {
        let stored = T::shelf(&self.catalog).get(key_of::<T>(document).as_str());
        secret::restore(document, stored.map(|entry| &entry.document), T::SECRETS)
    }

    fn with_secrets<T: Definition>(&self, mut document: Document) -> Result<Document, Invalid> {
        match self.restore_secrets::<T>(&mut document).first() {
            Some(place) => Err(Invalid::field(
                place,
                format!("{MASK} keeps a stored secret, and none is stored; send the secret itself"),
            )),
            None => Ok(document),
        }
    }

    pub fn delete<T: Definition>(&mut self, key: &str) -> Result<(), Refusal> {
        let entry = self.catalog.get::<T>(key)?.clone();
        if let Some(obstacle) = entry.obstacle(&self.catalog) {
            return Err(Refusal::Conflict(obstacle));
        }
        self.drop_versions(&entry);
        self.catalog.set::<T>(key, None);
        self.record(state::delete(format!("{}/{key}", T::FOLDER)));
        Ok(())
    }

    fn save<T: Definition>(
        &mut self,
        item: T,
        document: Document,
    ) -> Result<Arc<Entry<T>>, Refusal> {
        item.check_references(&self.catalog)?;
        let key = item.key();
        let old = T::shelf(&self.catalog).get(&key);
        if let Some(same) = old.filter(|old| old.document == document) {
            return Ok(same.clone());
        }
        let revision = Uuid::now_v7();
        let stamp = Stamp {
            revision,
            first_revision: old.map_or(revision, |old| old.stamp.first_revision),
            version: old.map_or(1, |old| old.stamp.version + 1),
            saved_at: clock::now(),
            saved_by: self.author.to_owned(),
        };
        let entry = Arc::new(Entry { stamp, document, item });
        self.record(state::put(format!("{}/{key}", T::FOLDER), &entry.saved()));
        self.keep_version(&entry);
        self.catalog.set(&key, Some(entry.clone()));
        Ok(entry)
    }

    /// Leaves the definitions as they were, whatever the draft has done so far.
    pub fn discard(&mut self) {
        self.changes.clear();
    }

    /// Adds a write to the definitions table to this draft.
    pub fn record(&mut self, change: Change) {
        self.changes.insert(change.key.clone(), change);
    }
}

/// The key that a document will have, if it is valid.
pub fn key_of<T: Definition>(document: &Document) -> String {
    let part = |field: &&str| match document.get(*field).and_then(Value::as_str) {
        Some(name) if *field == "type" => type_name(name),
        id => id.unwrap_or_default().to_owned(),
    };
    T::KEY_FIELDS.iter().map(part).collect::<Vec<_>>().join("@")
}

fn compile<T: Definition>(document: Document) -> Result<(T, Document), Invalid> {
    let secrets = secret::list(&document, T::SECRETS);
    T::compile(document).map_err(|invalid| secret::conceal(invalid, &secrets, T::SECRETS))
}
