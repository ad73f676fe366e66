//! The embedded store. Reads and writes run on tokio's blocking threads; writes take turns.

use std::ops::Bound;
use std::path::Path;

use anyhow::bail;
use bytes::Bytes;
use emqx_agent_core::host::HostError;
use fjall::{
    KeyspaceCreateOptions, PersistMode, Readable, SingleWriterTxDatabase, SingleWriterTxKeyspace,
    SingleWriterWriteTx, Snapshot,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The first byte of every stored value.
const FORMAT: u8 = 1;

/// The first byte of every stored key.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Area {
    /// What EMQX keeps in its configuration: settings, providers, the streams' settings.
    Config = b'c',
    Definitions = b'd',
    State = b's',
    Streams = b't',
    StreamRecords = b'r',
}

#[derive(Clone)]
pub struct Store {
    database: SingleWriterTxDatabase,
    keyspace: SingleWriterTxKeyspace,
}

/// The store at one moment.
pub struct View<'a, R = Snapshot> {
    keyspace: &'a SingleWriterTxKeyspace,
    reader: R,
    changed_by_user: bool,
}

pub type Transaction<'a> = View<'a, SingleWriterWriteTx<'a>>;

impl Store {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let database = match SingleWriterTxDatabase::builder(folder).open() {
            Err(fjall::Error::Locked) => bail!("another emqx-agent is using it"),
            opened => opened?,
        };
        let keyspace = database.keyspace("host", KeyspaceCreateOptions::default)?;
        Ok(Self { database, keyspace })
    }

    /// Reading from it blocks the thread.
    pub fn view(&self) -> View<'_> {
        View { keyspace: &self.keyspace, reader: self.database.read_tx(), changed_by_user: false }
    }

    pub async fn read<T: Send + 'static, E: From<HostError> + Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || read(&store.view())).await.map_err(failed)?
    }

    /// Commits if `write` succeeds. Every commit reaches the operating system, and so survives a
    /// `kill -9`; one that changes what a user set up is also synced to the disk.
    pub async fn write<T: Send + 'static, E: From<HostError> + Send + 'static>(
        &self,
        write: impl FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let Self { database, keyspace } = self.clone();
        let commit = move || {
            let reader = database.write_tx();
            let mut transaction = View { keyspace: &keyspace, reader, changed_by_user: false };
            let outcome = write(&mut transaction)?;
            let mode = match transaction.changed_by_user {
                true => PersistMode::SyncAll,
                false => PersistMode::Buffer,
            };
            transaction.reader.durability(Some(mode)).commit().map_err(failed)?;
            Ok(outcome)
        };
        tokio::task::spawn_blocking(commit).await.map_err(failed)?
    }
}

impl<R: Readable> View<'_, R> {
    pub fn get(&self, area: Area, key: impl AsRef<[u8]>) -> Result<Option<Bytes>, HostError> {
        let stored = self.reader.get(self.keyspace, area.key(key.as_ref())?).map_err(failed)?;
        stored.map(|stored| value(&stored)).transpose()
    }

    pub fn get_json<T: DeserializeOwned>(
        &self,
        area: Area,
        key: &str,
    ) -> Result<Option<T>, HostError> {
        self.get(area, key)?.map(|text| from_json(&text)).transpose()
    }

    /// The records whose key starts with `prefix` and is above `after`, in key order.
    pub fn scan(
        &self,
        area: Area,
        prefix: &[u8],
        after: &[u8],
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Bytes), HostError>> + use<R>, HostError> {
        let (mut start, end) = fjall::util::prefix_to_range(&area.key(prefix)?);
        if after >= prefix {
            start = Bound::Excluded(area.key(after)?.into());
        }
        let is_past_prefix = after > prefix && !after.starts_with(prefix);
        let records = (!is_past_prefix).then(|| self.reader.range(self.keyspace, (start, end)));
        Ok(records.into_iter().flatten().map(|record| {
            let (key, stored) = record.into_inner().map_err(failed)?;
            Ok((key[1..].to_vec(), value(&stored)?))
        }))
    }
}

impl Transaction<'_> {
    /// Sets a key, or with `None` deletes it.
    pub fn set(&mut self, area: Area, key: &[u8], value: Option<&[u8]>) -> Result<(), HostError> {
        self.changed_by_user |= !matches!(area, Area::State | Area::StreamRecords);
        let key = area.key(key)?;
        match value {
            Some(value) => self.reader.insert(self.keyspace, key, [&[FORMAT], value].concat()),
            None => self.reader.remove(self.keyspace, key),
        }
        Ok(())
    }

    pub fn set_json(
        &mut self,
        area: Area,
        key: &str,
        value: &impl Serialize,
    ) -> Result<(), HostError> {
        self.set(area, key.as_bytes(), Some(&serde_json::to_vec(value).map_err(failed)?))
    }
}

impl Area {
    fn key(self, key: &[u8]) -> Result<Vec<u8>, HostError> {
        if key.len() >= usize::from(u16::MAX) {
            return Err(HostError("the key is too long: it must be under 64 kB".to_owned()));
        }
        Ok([&[self as u8], key].concat())
    }
}

pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T, HostError> {
    serde_json::from_slice(text).map_err(failed)
}

fn value(stored: &[u8]) -> Result<Bytes, HostError> {
    match stored {
        [FORMAT, value @ ..] => Ok(Bytes::copy_from_slice(value)),
        _ => Err(failed("a record is in the format of another version")),
    }
}

pub fn failed(cause: impl std::fmt::Display) -> HostError {
    HostError(format!("the store failed: {cause}"))
}
