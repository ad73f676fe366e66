//! The journal's thread.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::store::{Error, Store};
use super::{Request, Status, weight};
use crate::host::{Host, Level};
use crate::run::flow;
use crate::run::history::History;
use crate::run::log::Log;
use crate::{Pace, clock};

const ALARM: &str = "emqx_agent_journal_failed";
const MAX_BATCH: usize = 512;
/// A write reaches the operating system at once, and the disk itself within this time.
const SYNC_DELAY: Duration = Duration::from_secs(1);
const REOPEN_DELAY: Duration = Duration::from_secs(3);

pub struct Writer {
    folder: PathBuf,
    host: Arc<dyn Host>,
    history: Arc<History>,
    status: Arc<Status>,
    recovered: Option<oneshot::Sender<Vec<Arc<Log>>>>,
    store: Option<Store>,
    /// When to sync the store, or without one, to try opening it again.
    chore: Option<Instant>,
    /// Logs of ended runs that are still on disk.
    closed: Vec<Arc<Log>>,
}

impl Writer {
    pub fn new(
        folder: PathBuf,
        host: Arc<dyn Host>,
        history: Arc<History>,
        status: Arc<Status>,
        recovered: oneshot::Sender<Vec<Arc<Log>>>,
    ) -> Self {
        Self {
            folder,
            host,
            history,
            status,
            recovered: Some(recovered),
            store: None,
            chore: None,
            closed: Vec::new(),
        }
    }

    pub fn serve(mut self, inbox: &Receiver<Request>) {
        self.do_chore();
        let pace = Pace::default();
        loop {
            pace.before_waiting();
            let first = match self.chore.into_iter().chain(self.keeper_due()).min() {
                Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => inbox.recv().map_err(RecvTimeoutError::from),
            };
            let is_abandoned = matches!(first, Err(RecvTimeoutError::Disconnected));
            let batch: Vec<_> = first.into_iter().chain(inbox.try_iter().take(MAX_BATCH)).collect();
            if is_abandoned || batch.iter().any(|request| matches!(request, Request::Stop)) {
                self.commit(batch.into_iter().chain(inbox.try_iter()).collect());
                self.attempt(Store::sync);
                return;
            }
            pace.count(batch.len());
            self.commit(batch);
            if self.chore.is_some_and(|due| due <= Instant::now()) {
                self.do_chore();
            }
        }
    }

    fn keeper_due(&self) -> Option<Instant> {
        Some(Instant::now() + clock::nap(self.store.as_ref()?.keeper.due()?))
    }

    fn commit(&mut self, mut batch: Vec<Request>) {
        let inputs = batch.extract_if(.., |request| matches!(request, Request::Flow(_)));
        let inputs: Vec<_> = inputs.filter_map(Request::into_flow).collect();
        let input_bytes = inputs.iter().map(flow::Input::weight).sum();
        self.status.backlog_bytes.fetch_sub(input_bytes, Ordering::Relaxed);
        let mut changed = Vec::new();
        for request in &batch {
            match request {
                Request::Admit(logs, _) => changed.extend(logs),
                Request::Flush(log, _) | Request::Load(log, _) => changed.push(log),
                Request::Close(log) => self.closed.push(log.clone()),
                Request::Flow(_) | Request::Stop => {}
            }
        }
        let engine = self.status.engine.get().and_then(Weak::upgrade);
        let outcome = match self.store.as_mut().zip(engine.as_ref()) {
            Some((store, engine)) => store.keeper.turn(engine, inputs, &self.closed),
            None => flow::Outcome::unheard(inputs),
        };
        changed.extend(&outcome.logs);
        let keeper_wrote = self.store.as_ref().is_some_and(|store| store.keeper.has_changes());
        if !changed.is_empty() || !self.closed.is_empty() || keeper_wrote {
            let closed = std::mem::take(&mut self.closed);
            if !closed.is_empty() {
                // So that a kill finds each run in the one place or the other.
                self.history.write();
            }
            if self.attempt(|store| store.write(&changed, &closed)) {
                self.chore.get_or_insert_with(|| Instant::now() + SYNC_DELAY);
            } else {
                self.closed = closed.into_iter().filter(|log| log.state().chunks > 0).collect();
                self.closed.iter().for_each(|log| log.state().shed());
                changed.iter().for_each(|log| log.state().is_broken = true);
            }
        }
        engine.inspect(|engine| outcome.settle(engine, self.store.is_some()));
        batch.into_iter().for_each(|request| self.answer(request));
    }

    fn answer(&mut self, request: Request) {
        let is_whole = |log: &Arc<Log>| !log.state().is_broken;
        match request {
            Request::Admit(logs, receipt) => {
                self.status.backlog_bytes.fetch_sub(weight(&logs), Ordering::Relaxed);
                receipt(logs.iter().all(is_whole));
            }
            Request::Flush(log, Some(done)) => _ = done.send(is_whole(&log)),
            Request::Load(log, done) => _ = done.send(self.attempt(|store| store.load(&log))),
            Request::Flush(_, None) | Request::Close(_) | Request::Flow(_) | Request::Stop => {}
        }
    }

    fn do_chore(&mut self) {
        self.chore = None;
        if self.store.is_some() {
            self.attempt(Store::sync);
        } else if let Err(error) = self.open() {
            self.fail(&error);
        }
    }

    fn open(&mut self) -> Result<(), Error> {
        let mut store = Store::open(&self.folder)?;
        if self.recovered.is_some() {
            let (logs, unreadable) = store.recover()?;
            store.keeper.expect_only(&logs);
            self.recovered.take().map(|recovered| recovered.send(logs));
            if unreadable > 0 {
                self.report_damage(&format!("{unreadable} unfinished runs cannot be read"));
            } else if store.has_lost_writes() {
                self.report_damage("its end is gone, so runs may be lost or may repeat steps");
            }
        }
        // Opening can succeed on a disk that is still full.
        store.sync()?;
        self.store = Some(store);
        if self.status.problem.lock().take().is_some() {
            self.host.alarm(ALARM, None);
        }
        Ok(())
    }

    fn report_damage(&self, loss: &str) {
        let problem = format!("the journal in {} is damaged: {loss}", self.folder.display());
        self.host.log(Level::Error, "journal_damaged", vec![("reason", problem.clone())]);
        self.host.alarm("emqx_agent_journal_damaged", Some(problem));
    }

    /// After a failure the store refuses everything, so it is dropped and opened again later.
    fn attempt(&mut self, action: impl FnOnce(&mut Store) -> Result<(), Error>) -> bool {
        self.store
            .as_mut()
            .map(action)
            .is_some_and(|outcome| outcome.inspect_err(|error| self.fail(error)).is_ok())
    }

    fn fail(&mut self, error: &Error) {
        let problem = format!("the journal in {} cannot be used: {error}", self.folder.display());
        if self.status.problem.lock().replace(problem.clone()).is_none() {
            self.host.log(Level::Error, "journal_failed", vec![("reason", problem.clone())]);
            self.host.alarm(ALARM, Some(problem));
        }
        (self.store, self.chore) = (None, Some(Instant::now() + REOPEN_DELAY));
    }
}
