//! What the core hands to the shell without waiting. It may do so on any thread, a scheduler
//! included, so one task does all the sending.

use std::sync::Arc;

use bytes::Bytes;
use emqx_agent_core::host::{Confirmation, HostError, Level, Publication};
use parking_lot::Mutex;
use rustler::{Atom, Encoder, Env, LocalPid, NifMap, OwnedEnv, Resource, ResourceArc, Term};
use tokio::sync::Notify;

use crate::message;
use crate::term::{Bin, Maybe, atoms};

/// Bounds how long a confirmation waits for the messages behind it.
const MAX_BATCH: usize = 128;

/// The shell's processes.
#[derive(NifMap)]
pub struct Processes {
    pub host: LocalPid,
    publishers: Vec<LocalPid>,
    peers: LocalPid,
    reporter: LocalPid,
}

pub enum Notice {
    Peer(String, Bytes),
    Log(Level, &'static str, Vec<(&'static str, String)>),
    Alarm(&'static str, Option<String>),
}

pub struct Outbox {
    pub processes: Processes,
    queued: Mutex<Queued>,
    filled: Notify,
}

#[derive(Default)]
struct Queued {
    publications: Vec<(Publication, Confirmation)>,
    notices: Vec<Notice>,
}

/// The confirmations of one batch. If its publisher dies, they are dropped, which fails them.
struct Batch(Mutex<Vec<Confirmation>>);

#[rustler::resource_impl]
impl Resource for Batch {}

impl Outbox {
    pub fn new(processes: Processes) -> Self {
        Self { processes, queued: Mutex::default(), filled: Notify::new() }
    }

    pub fn publish(&self, publication: Publication, confirmation: Confirmation) {
        self.push(|queued| queued.publications.push((publication, confirmation)));
    }

    pub fn notice(&self, notice: Notice) {
        self.push(|queued| queued.notices.push(notice));
    }

    fn push(&self, add: impl FnOnce(&mut Queued)) {
        let mut queued = self.queued.lock();
        let was_empty = queued.publications.is_empty() && queued.notices.is_empty();
        add(&mut queued);
        drop(queued);
        if was_empty {
            self.filled.notify_one();
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut env = OwnedEnv::new();
        loop {
            self.filled.notified().await;
            // Resumes when this worker has no other task, or has run some sixty: a lone message
            // leaves at once, and a busy worker fills a batch first.
            tokio::task::yield_now().await;
            self.flush(&mut env);
        }
    }

    /// Only one thread may flush at a time, and never a scheduler.
    pub fn flush(&self, env: &mut OwnedEnv) {
        let Queued { publications, notices } = std::mem::take(&mut *self.queued.lock());
        let publishers = &self.processes.publishers;
        let mut batches: Vec<Vec<_>> = publishers.iter().map(|_| Vec::new()).collect();
        for item in publications {
            let index = item.0.lane as usize % publishers.len();
            batches[index].push(item);
            if batches[index].len() == MAX_BATCH {
                send_batch(env, &publishers[index], std::mem::take(&mut batches[index]));
            }
        }
        for (publisher, batch) in publishers.iter().zip(batches) {
            if !batch.is_empty() {
                send_batch(env, publisher, batch);
            }
        }
        for notice in notices {
            let to = match notice {
                Notice::Peer(..) => &self.processes.peers,
                Notice::Log(..) | Notice::Alarm(..) => &self.processes.reporter,
            };
            let _ = env.send_and_clear(to, |env| notice.encode(env));
        }
    }
}

fn send_batch(env: &mut OwnedEnv, publisher: &LocalPid, batch: Vec<(Publication, Confirmation)>) {
    let _ = env.send_and_clear(publisher, |env| {
        let (messages, confirmations): (Vec<Term>, _) = batch
            .into_iter()
            .map(|(publication, confirmation)| (message::encode(env, &publication), confirmation))
            .unzip();
        (atoms::publish(), ResourceArc::new(Batch(Mutex::new(confirmations))), messages)
    });
}

impl Encoder for Notice {
    fn encode<'a>(&self, env: Env<'a>) -> Term<'a> {
        match self {
            Self::Peer(peer, message) => (atoms::send(), peer, Bin(message)).encode(env),
            Self::Alarm(name, message) => {
                (atoms::alarm(), name, Maybe(message.as_ref())).encode(env)
            }
            Self::Log(level, event, fields) => {
                let level = match level {
                    Level::Info => atoms::info(),
                    Level::Warning => atoms::warning(),
                    Level::Error => atoms::error(),
                };
                (atoms::log(), level, event, fields).encode(env)
            }
        }
    }
}

/// Each outcome is `ok`, or the text of an error.
#[rustler::nif]
fn confirm(batch: ResourceArc<Batch>, outcomes: Vec<Term>) -> Atom {
    let confirmations = std::mem::take(&mut *batch.0.lock());
    for (confirmation, outcome) in confirmations.into_iter().zip(outcomes) {
        confirmation.settle(outcome.decode().map_or(Ok(()), |text| Err(HostError(text))));
    }
    atoms::ok()
}
