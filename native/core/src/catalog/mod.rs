//! What users have defined, compiled. A catalog is an immutable snapshot that shares its parts
//! with the one before, so a change costs only what it touches.

mod draft;
mod kind;
mod store;
pub mod versions;

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use draft::{Draft, Refusal};
pub use kind::Kind;
pub use store::{Definitions, KINDS};

use crate::clock::Millis;
use crate::connection::Connection;
use crate::definition::secret::{self, Holder};
use crate::definition::{Document, Invalid};
use crate::device::{DataTopic, DeviceAgent};
use crate::hearing::Initials;
use crate::pipeline::Pipeline;
use crate::tool::Instance;
use crate::topic::FilterIndex;

#[derive(Clone, Default)]
pub struct Catalog {
    pub connections: Shelf<Connection>,
    /// By `type@id`.
    pub tools: Shelf<Instance>,
    pub pipelines: Shelf<Pipeline>,
    /// The active pipelines.
    pub triggers: FilterIndex<Arc<Entry<Pipeline>>>,
    pub agents: Shelf<DeviceAgent>,
    pub data_topics: FilterIndex<(Arc<Entry<DeviceAgent>>, DataTopic)>,
    /// Of every topic that a definition listens on, or has since the agent started.
    pub initials: Initials,
}

pub type Shelf<T> = crate::data::SharedMap<Arc<Entry<T>>>;

/// A kind of thing that users define.
pub trait Definition: Sized + Send + Sync + 'static {
    /// Its REST path, and the folder of its stored records.
    const FOLDER: &'static str;
    /// Its name at the start of a sentence.
    const NOUN: &'static str;
    /// The fields that, joined by `@`, are its key.
    const KEY_FIELDS: &[&str];
    /// The fields that can hold secrets.
    const SECRETS: &[Holder] =
        &[Holder::Text("config.password"), Holder::Headers("headers"), Holder::Url("url")];
    /// Whether its earlier saves are kept, and REST shows its `version`.
    const KEEPS_VERSIONS: bool = false;

    /// Also returns the document with its defaults filled in.
    fn compile(document: Document) -> Result<(Self, Document), Invalid>;
    /// The JSON Schema of its document.
    fn schema() -> serde_json::Value;
    fn key(&self) -> Arc<str>;
    fn shelf(catalog: &Catalog) -> &Shelf<Self>;
    fn shelf_mut(catalog: &mut Catalog) -> &mut Shelf<Self>;

    /// Checks what it refers to.
    fn check_references(&self, _catalog: &Catalog) -> Result<(), Invalid> {
        Ok(())
    }

    /// Why it cannot be deleted now.
    fn obstacle(&self, catalog: &Catalog) -> Option<String>;

    /// Keeps the catalog's indexes in step with the shelf.
    fn reindex(
        _catalog: &mut Catalog,
        _old: Option<&Arc<Entry<Self>>>,
        _new: Option<&Arc<Entry<Self>>>,
    ) {
    }
}

/// One saved version of a definition.
pub struct Entry<T> {
    pub stamp: Stamp,
    /// With its secrets. What leaves the broker is [`Entry::shown`].
    pub document: Document,
    item: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// Unique to this version.
    pub revision: Uuid,
    /// The revision of the first version. Lists are in this order.
    pub first_revision: Uuid,
    pub version: u64,
    pub saved_at: Millis,
    pub saved_by: String,
}

impl Stamp {
    fn unsaved(revision: Uuid) -> Self {
        Self {
            revision,
            first_revision: revision,
            version: 1,
            saved_at: 0,
            saved_by: String::new(),
        }
    }
}

/// An entry as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Saved<D> {
    pub stamp: Stamp,
    pub document: D,
}

impl<T: Definition> Entry<T> {
    /// As users and models see it: with its secrets masked.
    pub fn shown(&self) -> Document {
        secret::masked(&self.document, T::SECRETS)
    }

    pub fn saved(&self) -> Saved<&Document> {
        Saved { stamp: self.stamp.clone(), document: &self.document }
    }

    /// As REST shows it.
    pub fn versioned(&self) -> Document {
        let mut document = self.shown();
        document.extend(T::KEEPS_VERSIONS.then(|| ("version".into(), self.stamp.version.into())));
        document
    }

    /// A definition that the agent makes up. Equal documents get the same revision.
    pub fn implied(document: Document) -> Result<Arc<Self>, Invalid> {
        let revision =
            Uuid::from_u128(xxhash_rust::xxh3::xxh3_128(&crate::data::to_bytes(&document)));
        Self::restore(Saved { stamp: Stamp::unsaved(revision), document })
    }

    pub fn unsaved(item: T, document: Document) -> Arc<Self> {
        Arc::new(Self { stamp: Stamp::unsaved(Uuid::now_v7()), document, item })
    }

    pub fn restore(saved: Saved<Document>) -> Result<Arc<Self>, Invalid> {
        let (item, document) = T::compile(saved.document)?;
        Ok(Arc::new(Self { stamp: saved.stamp, document, item }))
    }
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl Catalog {
    pub fn get<T: Definition>(&self, key: &str) -> Result<&Arc<Entry<T>>, Refusal> {
        T::shelf(self).get(key).ok_or_else(|| Refusal::NotFound(format!("{} not found", T::NOUN)))
    }

    pub fn check_tool(&self, reference: &str) -> Result<(), Invalid> {
        let problem =
            || format!("there is no tool {reference}; create it first, and name it as type@id");
        self.tools.get(reference).map(drop).ok_or_else(|| Invalid::new(problem()))
    }

    /// Oldest first.
    pub fn list<T: Definition>(&self) -> Vec<&Arc<Entry<T>>> {
        let mut entries: Vec<_> = T::shelf(self).values().collect();
        entries.sort_unstable_by_key(|entry| entry.stamp.first_revision);
        entries
    }

    fn set<T: Definition>(&mut self, key: &str, entry: Option<Arc<Entry<T>>>) {
        let old = match &entry {
            Some(entry) => T::shelf_mut(self).insert(entry.key(), entry.clone()),
            None => T::shelf_mut(self).remove(key),
        };
        T::reindex(self, old.as_ref(), entry.as_ref());
    }
}
