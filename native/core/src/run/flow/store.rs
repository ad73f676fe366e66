//! The keeper's records, in a keyspace of the journal's database.
//!
//! Changes gather in memory until the journal's next commit takes them. A failure to read is kept
//! until then too, and fails that commit.

use std::collections::HashMap;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::rules::Slot;

const FORMAT: u8 = 1;
const MEMTABLE_BYTES: u64 = 2 << 20;

/// A key of one pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyId {
    pub lineage: Uuid,
    pub digest: Digest,
}

pub type Digest = [u8; 24];

impl KeyId {
    pub fn new(lineage: Uuid, key: &[u8]) -> Self {
        let digest = crate::data::digest(&[key]).into_bytes().try_into().unwrap_or_default();
        Self { lineage, digest }
    }

    /// For the events of a pipeline without rules, which any node runs.
    pub fn none(lineage: Uuid) -> Self {
        Self { lineage, digest: Digest::default() }
    }

    /// Its name in the cluster, unless it is [`Self::none`].
    pub fn name(&self) -> Option<String> {
        (self.digest != Digest::default())
            .then(|| format!("$flow/{}/{}", self.lineage, String::from_utf8_lossy(&self.digest)))
    }
}

/// Where a record is. Stored with postcard: add variants last.
#[derive(Serialize, Deserialize)]
pub enum Place {
    /// The pipeline's id, and the [`super::rules::Key`].
    Key(KeyId),
    /// The key at which this run takes a place.
    Run(Uuid),
    /// The pipeline's id, a peer, and a [`super::post::Letter`] for it.
    Letter(Uuid),
    /// The last letter of a pipeline that came from this peer.
    LastLetter(Uuid, String),
    /// The last time of a pipeline's schedule that this node took.
    LastTick(Uuid),
    Event(KeyId, Slot),
}

impl Place {
    pub const KEYS: u8 = 0;
    pub const RUNS: u8 = 1;
    pub const LETTERS: u8 = 2;
}

pub struct Store {
    records: Keyspace,
    changes: HashMap<Vec<u8>, Option<Vec<u8>>>,
    failure: Option<fjall::Error>,
}

impl Store {
    pub fn open(database: &Database) -> fjall::Result<Self> {
        let options = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES);
        let records = database.keyspace("flow", options)?;
        Ok(Self { records, changes: HashMap::new(), failure: None })
    }

    /// A record that is damaged, or from a later release, counts as absent.
    pub fn get<T: DeserializeOwned>(&mut self, place: &Place) -> Option<T> {
        let place = encode(place);
        if let Some(changed) = self.changes.get(&place) {
            return decode(changed.as_ref()?);
        }
        decode(&self.records.get(place).map_err(|error| self.failure = Some(error)).ok()??)
    }

    pub fn put(&mut self, place: &Place, record: &impl Serialize) {
        self.changes.insert(encode(place), Some(encode(&(FORMAT, record))));
    }

    pub fn remove(&mut self, place: &Place) {
        self.changes.insert(encode(place), None);
    }

    pub fn take<T: DeserializeOwned>(&mut self, place: &Place) -> Option<T> {
        let record = self.get(place);
        self.remove(place);
        record
    }

    /// Visits the committed records of one kind of [`Place`], in order.
    pub fn scan<T: DeserializeOwned>(
        &self,
        kind: u8,
        mut visit: impl FnMut(Place, T),
    ) -> fjall::Result<()> {
        for item in self.records.prefix([kind]) {
            let (place, record) = item.into_inner()?;
            if let (Ok(place), Some(record)) = (postcard::from_bytes(&place), decode(&record)) {
                visit(place, record);
            }
        }
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty() || self.failure.is_some()
    }

    pub fn write(&mut self, batch: &mut OwnedWriteBatch) -> fjall::Result<()> {
        for (place, record) in std::mem::take(&mut self.changes) {
            match record {
                Some(record) => batch.insert(&self.records, place, record),
                None => batch.remove(&self.records, place),
            }
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every field has a binary form")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes.strip_prefix(&[FORMAT])?).ok()
}
