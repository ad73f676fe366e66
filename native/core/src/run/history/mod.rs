//! The logs of this node's finished runs.
//!
//! A finished run is encoded and put in a buffer, which wakes no thread. The buffer is written a
//! moment later, before any search, and before the journal lets go of a run. [`explain`] works out
//! the rest of a run's story from its log.

mod archive;
mod card;
mod explain;
mod mask;
mod search;
mod segment;
mod summary;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::explain::explain;
pub use self::mask::Mask;
pub use self::summary::{Filter, Status, Subject, Summary, started_at};

use self::archive::Archive;
use self::card::Card;
use self::search::View;
use super::log::Log;
use super::machine::Failure;
use super::order::{Purpose, Requester};
use super::record::{Logged, Record};
use crate::catalog::Entry;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::pipeline::Pipeline;
use crate::report::Reporter;
use crate::settings;

const WRITE_DELAY: Duration = Duration::from_millis(250);
/// This much is written without waiting.
const BLOCK_BYTES: usize = 1 << 20;
/// Past this, the disk does not keep up and runs go unrecorded.
const MAX_BUFFER_BYTES: usize = 64 << 20;
/// How long after a failure the archive is tried again, if no run comes first.
const RETRY_MS: u64 = 600_000;

pub struct History {
    folder: PathBuf,
    reporter: Arc<Reporter>,
    limits: Mutex<settings::History>,
    buffer: Mutex<Buffer>,
    /// Opened when it is first needed, and again after a failure.
    archive: Mutex<Option<Archive>>,
    /// When something is next to be deleted. It is marked as changed only by an earlier time.
    next_expiry: watch::Sender<Millis>,
}

#[derive(Default)]
struct Buffer {
    runs: Vec<Finished>,
    bytes: usize,
    is_due: bool,
}

/// A run as it is to be written.
struct Finished {
    card: Card,
    is_failure: bool,
    /// Its summary, then its records.
    bytes: Vec<u8>,
    /// A direct call has none.
    pipeline: Option<Arc<Entry<Pipeline>>>,
}

/// All that is known of a run.
pub struct Recorded {
    pub summary: Summary,
    pub pipeline: Arc<Entry<Pipeline>>,
    pub records: Vec<Logged>,
}

impl Finished {
    fn new(summary: &Summary, records: &[Logged], pipeline: Option<Arc<Entry<Pipeline>>>) -> Self {
        const ENCODABLE: &str = "every field has a binary form";
        let room = 256 + records.iter().map(|logged| 96 + logged.record.bulk()).sum::<usize>();
        let bytes = postcard::to_extend(summary, Vec::with_capacity(room)).expect(ENCODABLE);
        let card = Card::of(summary, bytes.len());
        let bytes = postcard::to_io(records, bytes).expect(ENCODABLE);
        Self { card, is_failure: summary.status != Status::Completed, bytes, pipeline }
    }
}

impl History {
    pub fn new(folder: PathBuf, reporter: Arc<Reporter>, limits: settings::History) -> Arc<Self> {
        let (buffer, archive) = Default::default();
        let (limits, next_expiry) = (Mutex::new(limits), watch::Sender::new(Millis::MAX));
        Arc::new(Self { folder, reporter, limits, buffer, archive, next_expiry })
    }

    pub fn configure(&self, limits: settings::History) {
        *self.limits.lock() = limits;
    }

    pub fn is_enabled(&self) -> bool {
        self.limits.lock().enable
    }

    /// Marks a run as ended, and records it. Only the first call for a log counts.
    pub(super) fn add_run(&self, engine: &Engine, log: &Log, ending: &Result<(), Failure>) {
        let mut state = log.state();
        if state.ended_at.is_some() {
            return;
        }
        (state.ended_at, state.failure) = (Some(clock::now()), ending.clone().err().map(Box::new));
        super::measure::ended(engine, log, &state);
        let is_kept = self.is_enabled() || state.records.iter().any(is_asked_for);
        let run = is_kept.then(|| {
            let summary = Summary::of(log, &state, false);
            Finished::new(&summary, &state.records, Some(log.pipeline.clone()))
        });
        drop(state);
        run.into_iter().for_each(|run| self.add(engine, run));
        log.announce_end();
    }

    /// Records a direct call that needed no run.
    pub fn add_call(&self, engine: &Engine, mut summary: Summary, records: &[Logged]) {
        summary.failure = summary.failure.as_ref().map(summary::abridge);
        self.add(engine, Finished::new(&summary, records, None));
    }

    fn add(&self, engine: &Engine, run: Finished) {
        let mut buffer = self.buffer.lock();
        let before = buffer.bytes;
        if before > MAX_BUFFER_BYTES {
            drop(buffer);
            return self.report_loss(1, "the disk does not keep up".into());
        }
        buffer.bytes += run.bytes.len();
        buffer.runs.push(run);
        let has_filled = before < BLOCK_BYTES && buffer.bytes >= BLOCK_BYTES;
        let needs_timer = !std::mem::replace(&mut buffer.is_due, true);
        drop(buffer);
        if has_filled {
            let history = engine.history.clone();
            engine.spawn(async move { history.flush().await });
        }
        if needs_timer {
            let history = engine.history.clone();
            engine.spawn(async move {
                tokio::time::sleep(WRITE_DELAY).await;
                history.buffer.lock().is_due = false;
                history.flush().await;
            });
        }
    }

    /// Writes the buffer, and deletes what is past the limits.
    pub async fn flush(self: &Arc<Self>) {
        let history = self.clone();
        let _ = tokio::task::spawn_blocking(move || history.write()).await;
    }

    /// Deletes runs as they expire, and sleeps in between.
    pub async fn expire(self: Arc<Self>) {
        let mut next_expiry = self.next_expiry.subscribe();
        self.flush().await;
        loop {
            let patience = clock::until(*next_expiry.borrow_and_update());
            if tokio::time::timeout(patience, next_expiry.changed()).await.is_err() {
                self.flush().await;
            }
        }
    }

    fn expire_at(&self, time: Millis) {
        self.next_expiry.send_if_modified(|known| time < std::mem::replace(known, time));
    }

    /// As [`Self::flush`], for a thread that may block.
    pub(super) fn write(&self) {
        let _ = self.write_then(|_| ());
    }

    /// Has `search` look at every run that has ended so far.
    pub(super) async fn search<T: Send + 'static>(
        self: &Arc<Self>,
        search: impl FnOnce(&View) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let history = self.clone();
        let found = tokio::task::spawn_blocking(move || {
            let horizon = clock::now().saturating_sub_unsigned(history.limits.lock().max_age_ms);
            let segments = history.write_then(|archive| archive.segments().cloned().collect())?;
            search(&View { segments, horizon })
        });
        found.await.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(|error| {
            let folder = self.folder.display();
            Code::StorageFailed.because(format!("the history in {folder} cannot be used: {error}"))
        })
    }

    fn write_then<T>(&self, look: impl FnOnce(&Archive) -> T) -> io::Result<T> {
        // Taken first, so that no writer returns while another still holds earlier runs.
        let mut slot = self.archive.lock();
        let runs = {
            let mut buffer = self.buffer.lock();
            buffer.bytes = 0;
            std::mem::take(&mut buffer.runs)
        };
        let (count, limits) = (runs.len(), self.limits.lock().clone());
        let write = || {
            let mut archive = slot.take().map_or_else(|| Archive::open(self.folder.clone()), Ok)?;
            let too_large = archive.write(runs, &limits, clock::now())?;
            self.report_loss(too_large, "it needs over half of history.max_bytes".into());
            self.expire_at(archive.next_expiry(&limits).unwrap_or(Millis::MAX));
            Ok(look(slot.insert(archive)))
        };
        write().inspect_err(|error: &io::Error| {
            self.expire_at(clock::after(clock::now(), RETRY_MS));
            self.report_loss(count, format!("{}: {error}", self.folder.display()));
        })
    }

    fn report_loss(&self, runs: usize, cause: String) {
        if runs > 0 {
            let fields = || vec![("runs", runs.to_string()), ("cause", cause)];
            self.reporter.warn("runs_not_recorded", fields);
        }
    }
}

/// Whether it shows that someone was given the run's iid to look up.
fn is_asked_for(logged: &Logged) -> bool {
    match &logged.record {
        Record::Ordered(order) => {
            matches!(order.by, Requester::Rest { .. })
                && !matches!(order.purpose, Purpose::Call { .. })
        }
        record => matches!(record, Record::Retried { .. }),
    }
}
