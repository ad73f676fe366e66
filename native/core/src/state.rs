//! Versioned JSON records in the host's shared tables.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data;
use crate::fault::{Code, Fault};
use crate::host::{Change, Host, Table};

const FORMAT: u32 = 1;
const PAGE: usize = 500;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    record: T,
}

pub fn put(key: String, record: &impl Serialize) -> Change {
    Change { key, value: Some(encode(record)) }
}

pub fn delete(key: String) -> Change {
    Change { key, value: None }
}

pub fn encode(record: &impl Serialize) -> Bytes {
    data::to_bytes(&Stored { format: FORMAT, record })
}

pub fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, Fault> {
    let unreadable =
        |why: String| Code::StorageFailed.because(format!("the stored record {key} {why}"));
    match serde_json::from_slice::<Stored<T>>(bytes) {
        Ok(Stored { format: FORMAT, record }) => Ok(record),
        Ok(Stored { format, .. }) => {
            Err(unreadable(format!("has format {format}, from a later release")))
        }
        // serde's message could quote a secret.
        Err(error) => Err(unreadable(format!("is damaged at byte {}", error.column()))),
    }
}

pub async fn read<T: DeserializeOwned>(host: &dyn Host, key: &str) -> Result<Option<T>, Fault> {
    host.read(Table::State, key).await?.map(|bytes| decode(key, &bytes)).transpose()
}

pub async fn write(host: &dyn Host, changes: Vec<Change>) -> Result<(), Fault> {
    host.write(Table::State, None, changes)
        .await
        .map_err(|error| Code::StorageFailed.because(error.to_string()))
}

/// Visits the records under `prefix` whose key is above `after`, until `visit` returns `false`.
pub async fn scan(
    host: &dyn Host,
    table: Table,
    prefix: &str,
    mut after: String,
    mut visit: impl FnMut(&str, Bytes) -> bool + Send,
) -> Result<(), Fault> {
    loop {
        let page = host.scan(table, prefix, &after, PAGE).await?;
        let is_last = page.len() < PAGE;
        for (key, value) in page {
            if !visit(&key, value) {
                return Ok(());
            }
            after = key;
        }
        if is_last {
            return Ok(());
        }
    }
}
