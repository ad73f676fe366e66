//! Keeps the logs of unfinished runs on disk.
//!
//! One thread does all the I/O. It commits whatever has been asked since its last commit as one
//! batch, so a lone event is written at once and a crowd shares the cost.

mod store;
mod writer;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::flow;
use super::history::History;
use super::log::Log;
use super::record::Logged;
use crate::Receipt;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Host;
use crate::settings::Limits;

pub struct Journal {
    requests: mpsc::Sender<Request>,
    status: Arc<Status>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Status {
    /// The size of the events that the thread has yet to write.
    backlog_bytes: AtomicU64,
    problem: Mutex<Option<String>>,
    /// For the keeper, which takes no turn without it.
    engine: OnceLock<Weak<Engine>>,
}

enum Request {
    /// Writes new logs, and tells their publisher.
    Admit(Vec<Arc<Log>>, Receipt),
    /// Writes a log's new records.
    Flush(Arc<Log>, Option<oneshot::Sender<bool>>),
    /// Reads a shed log's records back into it.
    Load(Arc<Log>, oneshot::Sender<bool>),
    /// Removes a log.
    Close(Arc<Log>),
    Flow(flow::Input),
    Stop,
}

impl Request {
    fn into_flow(self) -> Option<flow::Input> {
        match self {
            Self::Flow(input) => Some(input),
            _ => None,
        }
    }
}

impl Journal {
    /// Opening takes a while, so the logs that the journal holds come later, oldest first.
    pub fn open(
        folder: PathBuf,
        host: Arc<dyn Host>,
        history: Arc<History>,
    ) -> std::io::Result<(Self, oneshot::Receiver<Vec<Arc<Log>>>)> {
        let ((requests, inbox), (recovered, logs)) = (mpsc::channel(), oneshot::channel());
        let status = Arc::new(Status::default());
        let writer = writer::Writer::new(folder, host, history, status.clone(), recovered);
        let thread = std::thread::Builder::new()
            .name("agent-journal".into())
            .spawn(move || writer.serve(&inbox))?;
        Ok((Self { requests, status, thread: Mutex::new(Some(thread)) }, logs))
    }

    pub(super) fn health(&self) -> Result<(), String> {
        self.status.problem.lock().clone().map_or(Ok(()), Err)
    }

    /// Why a new event cannot be taken now.
    pub(super) fn obstacle(&self, limits: &Limits) -> Option<&'static str> {
        if self.status.problem.lock().is_some() {
            return Some("the journal cannot be written");
        }
        let is_behind =
            self.status.backlog_bytes.load(Ordering::Relaxed) > limits.max_waiting_bytes / 2;
        is_behind.then_some("the disk does not keep up")
    }

    pub(super) fn admit(&self, logs: Vec<Arc<Log>>, receipt: Receipt) {
        self.status.backlog_bytes.fetch_add(weight(&logs), Ordering::Relaxed);
        if let Err(mpsc::SendError(Request::Admit(logs, receipt))) =
            self.requests.send(Request::Admit(logs, receipt))
        {
            receipt(logs.is_empty());
        }
    }

    pub(super) fn attach(&self, engine: &Arc<Engine>) {
        let _ = self.status.engine.set(Arc::downgrade(engine));
    }

    pub(super) fn tell(&self, input: flow::Input) {
        self.status.backlog_bytes.fetch_add(input.weight(), Ordering::Relaxed);
        let _ = self.requests.send(Request::Flow(input));
    }

    pub(super) fn flush(&self, log: &Arc<Log>) {
        let _ = self.requests.send(Request::Flush(log.clone(), None));
    }

    /// Waits until a durable log's records are written.
    pub(super) async fn sync(&self, log: &Arc<Log>) -> Result<(), Fault> {
        if !log.state().is_durable {
            return Ok(());
        }
        self.ask(|done| Request::Flush(log.clone(), Some(done))).await
    }

    /// Makes a log durable.
    pub(super) async fn keep(&self, log: &Arc<Log>) -> Result<(), Fault> {
        log.state().is_durable = true;
        self.sync(log).await
    }

    pub(super) async fn load(&self, log: &Arc<Log>) -> Result<(), Fault> {
        self.ask(|done| Request::Load(log.clone(), done)).await
    }

    /// The records of a shed log, which stays as it is.
    pub(super) async fn read(&self, log: &Arc<Log>) -> Result<Vec<Logged>, Fault> {
        let copy = Log::new(log.iid, log.pipeline.clone(), log.weight);
        self.sync(log).await?;
        self.load(&copy).await?;
        Ok(std::mem::take(&mut copy.state().records))
    }

    pub(super) fn close(&self, log: &Arc<Log>) {
        let mut state = log.state();
        state.is_closed = true;
        if state.is_durable {
            let _ = self.requests.send(Request::Close(log.clone()));
        }
    }

    pub(super) async fn stop(&self) {
        let _ = self.requests.send(Request::Stop);
        let thread = self.thread.lock().take();
        let _ = tokio::task::spawn_blocking(|| thread.map(JoinHandle::join)).await;
    }

    async fn ask(
        &self,
        request: impl FnOnce(oneshot::Sender<bool>) -> Request,
    ) -> Result<(), Fault> {
        let (done, outcome) = oneshot::channel();
        let _ = self.requests.send(request(done));
        match outcome.await {
            Ok(true) => Ok(()),
            _ => Err(Code::StorageFailed
                .because(self.health().err().unwrap_or("the journal could not be written".into()))),
        }
    }
}

fn weight(logs: &[Arc<Log>]) -> u64 {
    logs.iter().map(|log| log.weight).sum()
}
