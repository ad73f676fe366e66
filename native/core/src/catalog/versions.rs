//! The past saves of definitions that keep them: `versions/<folder>/<key>/<number>`, numbered so
//! that the newest comes first.

use super::{Definition, Draft, Entry, Refusal, Saved, Stamp};
use crate::data;
use crate::definition::{Document, Invalid};
use crate::fault::Fault;
use crate::host::{Host, Table};
use crate::state;

/// The table is in the memory of every node.
const MAX_KEPT: u64 = 1000;

impl<T: Definition> Entry<T> {
    /// Refuses a replacement that says it was made from another version.
    pub fn check_version(&self, replacement: &Document) -> Result<(), Refusal> {
        let given =
            replacement.get("version").filter(|given| T::KEEPS_VERSIONS && !given.is_null());
        let Stamp { version, saved_by, .. } = &self.stamp;
        match given.map(|given| data::text(given).parse::<u64>()) {
            Some(Err(_)) => Err(Invalid::field("version", "must be a whole number").into()),
            Some(Ok(given)) if given != *version => Err(Refusal::Conflict(format!(
                "{} is at version {version}, saved by {saved_by}, not {given}; get it again",
                T::NOUN
            ))),
            _ => Ok(()),
        }
    }
}

impl Draft<'_> {
    pub(super) fn keep_version<T: Definition>(&mut self, entry: &Entry<T>) {
        let (key, version) = (entry.key(), entry.stamp.version);
        if T::KEEPS_VERSIONS {
            self.record(state::put(record::<T>(&key, version), &entry.saved()));
            if version > MAX_KEPT {
                self.record(state::delete(record::<T>(&key, version - MAX_KEPT)));
            }
        }
    }

    pub(super) fn drop_versions<T: Definition>(&mut self, entry: &Entry<T>) {
        if T::KEEPS_VERSIONS {
            for version in (1..=entry.stamp.version).rev().take(MAX_KEPT as usize) {
                self.record(state::delete(record::<T>(&entry.key(), version)));
            }
        }
    }
}

/// Up to `limit` versions below `before`, newest first.
pub async fn list<T: Definition>(
    host: &dyn Host,
    key: &str,
    before: u64,
    limit: usize,
) -> Result<Vec<Saved<Document>>, Fault> {
    let after = record::<T>(key, before);
    let page = host.scan(Table::Definitions, &folder::<T>(key), &after, limit).await?;
    page.iter().map(|(record, bytes)| state::decode(record, bytes)).collect()
}

pub async fn read<T: Definition>(
    host: &dyn Host,
    key: &str,
    version: u64,
) -> Result<Option<Saved<Document>>, Fault> {
    let record = record::<T>(key, version);
    let bytes = host.read(Table::Definitions, &record).await?;
    bytes.map(|bytes| state::decode(&record, &bytes)).transpose()
}

fn folder<T: Definition>(key: &str) -> String {
    format!("versions/{}/{key}/", T::FOLDER)
}

fn record<T: Definition>(key: &str, version: u64) -> String {
    format!("{}{:016x}", folder::<T>(key), u64::MAX - version)
}
