//! The journal's layout on disk.
//!
//! `logs` maps a run's id and a chunk number to a [`Chunk`]: the records that one commit added.
//! `pipelines` maps a revision to that version of a pipeline, which a run keeps to its end.
//!
//! fjall silently drops all that follows a damaged place in its log. So that this is noticed, the
//! number of syncs is kept twice: among the `pipelines`, and in a file of its own.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::Entry;
use crate::pipeline::Pipeline;
use crate::run::flow::Keeper;
use crate::run::log::Log;
use crate::run::record::Logged;
use crate::state;

const FORMAT: u8 = 1;
const SYNCS: &str = "syncs";
/// Small, since the memory counts against the broker and a large one is slow to reopen.
const MEMTABLE_BYTES: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Disk(#[from] fjall::Error),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Encoding(#[from] postcard::Error),
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u8,
    revision: Uuid,
    weight: u64,
}

type Chunk<'a> = (Header, Cow<'a, [Logged]>);

pub struct Store {
    pub keeper: Keeper,
    database: Database,
    logs: Keyspace,
    pipelines: Keyspace,
    stored_revisions: HashSet<Uuid>,
    syncs: u64,
    syncs_file: PathBuf,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let database = Database::builder(folder)
            .worker_threads(1)
            .cache_size(8 << 20)
            .max_journaling_size(64 << 20)
            .open()?;
        let options = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES);
        let (logs, pipelines) =
            (database.keyspace("logs", options)?, database.keyspace("pipelines", options)?);
        let syncs = pipelines.get(SYNCS)?.map_or(0, |bytes| count(&bytes));
        let (stored_revisions, syncs_file) = (HashSet::new(), folder.join(SYNCS));
        let keeper = Keeper::open(&database)?;
        Ok(Self { keeper, database, logs, pipelines, stored_revisions, syncs, syncs_file })
    }

    /// Whether something that had reached the disk is gone. The next sync forgets this.
    pub fn has_lost_writes(&self) -> bool {
        std::fs::read(&self.syncs_file).is_ok_and(|bytes| count(&bytes) > self.syncs)
    }

    /// Fails if nothing can be written.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.syncs += 1;
        self.pipelines.insert(SYNCS, self.syncs.to_be_bytes())?;
        self.database.persist(PersistMode::SyncData)?;
        Ok(std::fs::write(&self.syncs_file, self.syncs.to_be_bytes())?)
    }

    /// Adds the new records of the `changed` logs and removes the `closed` ones, along with the
    /// keeper's changes, all or nothing.
    pub fn write(&mut self, changed: &[&Arc<Log>], closed: &[Arc<Log>]) -> Result<(), Error> {
        let mut batch = self.database.batch().durability(Some(PersistMode::Buffer));
        self.keeper.write(&mut batch)?;
        for log in changed {
            self.append(&mut batch, log)?;
        }
        for log in closed {
            (0..log.state().chunks).for_each(|chunk| batch.remove(&self.logs, key(log.iid, chunk)));
        }
        Ok(batch.commit()?)
    }

    fn append(&mut self, batch: &mut OwnedWriteBatch, log: &Log) -> Result<(), Error> {
        let (number, records) = {
            let mut state = log.state();
            if state.is_closed || state.is_broken || state.flushed == state.records.len() {
                return Ok(());
            }
            let taken = (state.chunks, state.records[state.flushed..].to_vec());
            (state.chunks, state.flushed) = (state.chunks + 1, state.records.len());
            if state.is_shed {
                state.shed();
            }
            taken
        };
        let revision = log.pipeline.stamp.revision;
        if self.stored_revisions.insert(revision) {
            batch.insert(
                &self.pipelines,
                revision.as_bytes(),
                &*state::encode(&log.pipeline.saved()),
            );
        }
        let chunk: Chunk =
            (Header { format: FORMAT, revision, weight: log.weight }, records.into());
        batch.insert(&self.logs, key(log.iid, number), postcard::to_stdvec(&chunk)?);
        Ok(())
    }

    /// A log with a chunk that cannot be read comes back empty, since going on from an earlier
    /// record could repeat an effect.
    pub fn load(&self, log: &Log) -> Result<(), Error> {
        let (mut records, mut chunks) = (Some(Vec::new()), 0);
        while let Some(bytes) = self.logs.get(key(log.iid, chunks))? {
            records = records.zip(postcard::from_bytes::<Chunk>(&bytes).ok()).map(
                |(mut records, (_, more))| {
                    records.extend(more.into_owned());
                    records
                },
            );
            chunks += 1;
        }
        let mut state = log.state();
        state.restore(records.unwrap_or_default());
        (state.chunks, state.is_broken) = (chunks, false);
        Ok(())
    }

    /// The stored logs, shed and oldest first, and the number of those that cannot be read.
    pub fn recover(&mut self) -> Result<(Vec<Arc<Log>>, usize), Error> {
        let (mut logs, mut unreadable) = (Vec::<Arc<Log>>::new(), 0);
        let mut pipelines = HashMap::new();
        for item in self.logs.iter() {
            let (key, bytes) = item.into_inner()?;
            let iid = key.get(..16).and_then(|iid| Uuid::from_slice(iid).ok()).unwrap_or_default();
            if let Some(log) = logs.last().filter(|log| log.iid == iid) {
                log.state().chunks += 1;
                continue;
            }
            let header = postcard::from_bytes::<Header>(&bytes)
                .ok()
                .filter(|header| header.format == FORMAT);
            let found = header.and_then(|Header { revision, weight, .. }| {
                Some((
                    pipelines.entry(revision).or_insert_with(|| self.pipeline(revision)).clone()?,
                    weight,
                ))
            });
            let Some((pipeline, weight)) = found else {
                unreadable += usize::from(key.ends_with(&[0; 4]));
                continue;
            };
            let log = Log::new(iid, pipeline, weight);
            let mut state = log.state();
            (state.chunks, state.is_durable, state.is_shed) = (1, true, true);
            drop(state);
            logs.push(log);
        }
        if unreadable == 0 {
            self.keep_only(pipelines.into_keys().collect())?;
        }
        Ok((logs, unreadable))
    }

    fn pipeline(&self, revision: Uuid) -> Option<Arc<Entry<Pipeline>>> {
        let bytes = self.pipelines.get(revision.as_bytes()).ok()??;
        Entry::restore(state::decode("pipeline", &bytes).ok()?).ok()
    }

    fn keep_only(&mut self, revisions: HashSet<Uuid>) -> Result<(), Error> {
        for item in self.pipelines.iter() {
            let key = item.key()?;
            if Uuid::from_slice(&key).is_ok_and(|revision| !revisions.contains(&revision)) {
                self.pipelines.remove(key)?;
            }
        }
        self.stored_revisions = revisions;
        Ok(())
    }
}

fn count(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_be_bytes)
}

fn key(iid: Uuid, chunk: u32) -> Vec<u8> {
    [&iid.as_bytes()[..], &chunk.to_be_bytes()].concat()
}
