//! What the core hands to the shell without waiting. It may do so on any thread, a scheduler
//! included, so one task does all the sending.
//!
//! Memory is cheapest when one thread both allocates and frees it. A publisher therefore makes the
//! terms of its batch itself, and gives the batch back to be settled and dropped here.

use std::sync::Arc;

use bytes::Bytes;
use emqx_agent_core::Pace;
use emqx_agent_core::host::{Confirmation, HostError, Level, Publication};
use parking_lot::Mutex;
use rustler::{Atom, Encoder, Env, LocalPid, NifMap, OwnedEnv, Resource, ResourceArc, Term};
use tokio::sync::Notify;

use crate::lanes::Lanes;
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
    pace: Arc<Pace>,
    queued: Mutex<Queued>,
    filled: Notify,
    lanes: Mutex<Lanes>,
}

type Letters = Vec<(Publication, Confirmation)>;

#[derive(Default)]
struct Queued {
    letters: Letters,
    notices: Vec<Notice>,
    /// Batches that have been published, with the outcome of each letter.
    returned: Vec<(Letters, Vec<Result<(), HostError>>)>,
    /// The sending task has been told.
    is_due: bool,
}

/// If its publisher dies, the letters are dropped, which fails them.
struct Batch {
    letters: Mutex<Letters>,
    outbox: Arc<Outbox>,
}

#[rustler::resource_impl]
impl Resource for Batch {}

/// A panic in a NIF fails that call. It leaves neither field half changed.
impl std::panic::RefUnwindSafe for Batch {}

impl Outbox {
    pub fn new(processes: Processes, pace: Arc<Pace>) -> Self {
        let lanes = Mutex::new(Lanes::new(processes.publishers.len()));
        Self { processes, pace, queued: Mutex::default(), filled: Notify::new(), lanes }
    }

    pub fn publish(&self, publication: Publication, confirmation: Confirmation) {
        self.push(|queued| queued.letters.push((publication, confirmation)));
    }

    pub fn notice(&self, notice: Notice) {
        self.push(|queued| queued.notices.push(notice));
    }

    fn push(&self, add: impl FnOnce(&mut Queued)) {
        let mut queued = self.queued.lock();
        add(&mut queued);
        let was_due = std::mem::replace(&mut queued.is_due, true);
        drop(queued);
        if !was_due {
            self.filled.notify_one();
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut env = OwnedEnv::new();
        loop {
            self.filled.notified().await;
            self.settle();
            // Resumes when this worker has no other task, or next looks for I/O: a lone message
            // leaves at once, and a busy worker fills a batch first.
            tokio::task::yield_now().await;
            self.flush(&mut env);
        }
    }

    fn settle(&self) {
        let returned = std::mem::take(&mut self.queued.lock().returned);
        let mut lanes = self.lanes.lock();
        for (letters, outcomes) in returned {
            letters.iter().for_each(|(publication, _)| lanes.release(publication.lane));
            self.pace.count(letters.iter().filter(|(_, it)| it.is_awaited()).count());
            letters.into_iter().zip(outcomes).for_each(|((_, it), outcome)| it.settle(outcome));
        }
    }

    /// Only one thread may flush at a time, and never a scheduler.
    pub fn flush(self: &Arc<Self>, env: &mut OwnedEnv) {
        let (letters, notices) = {
            let mut queued = self.queued.lock();
            queued.is_due = false;
            (std::mem::take(&mut queued.letters), std::mem::take(&mut queued.notices))
        };
        let publishers = &self.processes.publishers;
        let share = letters.len().min(MAX_BATCH / 4);
        let mut batches: Vec<Letters> = publishers.iter().map(|_| Vec::new()).collect();
        let mut lanes = self.lanes.lock();
        lanes.begin_round();
        for letter in letters {
            let index = lanes.take(letter.0.lane);
            let batch = &mut batches[index];
            if batch.is_empty() {
                batch.reserve(share);
            }
            batch.push(letter);
            if batch.len() == MAX_BATCH {
                self.send_batch(env, &publishers[index], std::mem::take(batch));
            }
        }
        drop(lanes);
        for (publisher, batch) in publishers.iter().zip(batches) {
            if !batch.is_empty() {
                self.send_batch(env, publisher, batch);
            }
        }
        for notice in notices {
            let to = match notice {
                Notice::Peer(..) => &self.processes.peers,
                Notice::Log(..) | Notice::Alarm(..) => &self.processes.reporter,
            };
            let _ = env.send_and_clear(to, |env| notice.encode(env));
        }
        self.settle();
    }

    fn send_batch(self: &Arc<Self>, env: &mut OwnedEnv, publisher: &LocalPid, letters: Letters) {
        let batch = Batch { letters: Mutex::new(letters), outbox: self.clone() };
        let _ = env.send_and_clear(publisher, |_| (atoms::publish(), ResourceArc::new(batch)));
    }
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

#[rustler::nif]
fn publications<'a>(env: Env<'a>, batch: &Batch) -> Vec<Term<'a>> {
    batch.letters.lock().iter().map(|(publication, _)| message::encode(env, publication)).collect()
}

/// Each outcome is `ok`, or the text of an error.
#[rustler::nif]
fn confirm(batch: &Batch, outcomes: Vec<Term>) -> Atom {
    let outcome = |term: Term| match term.is_atom() {
        true => Ok(()),
        false => Err(HostError(term.decode().unwrap_or_default())),
    };
    let outcomes = outcomes.into_iter().map(outcome).collect();
    let letters = std::mem::take(&mut *batch.letters.lock());
    batch.outbox.push(|queued| queued.returned.push((letters, outcomes)));
    atoms::ok()
}
