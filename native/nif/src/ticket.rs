//! The Erlang side of a receipt. A connection learns the packet id to acknowledge only after the
//! event is with the journal, so the two meet here, in either order.
//!
//! The tickets of one publisher are numbers in one book, which spares the VM a resource for each
//! event.

use std::collections::VecDeque;

use emqx_agent_core::Receipt;
use parking_lot::Mutex;
use rustler::{Atom, Encoder, Env, LocalPid, OwnedEnv, Resource, ResourceArc, Term};

use crate::term::{Maybe, Owned, atoms};

const QUOTA_EXCEEDED: u8 = 0x97;

pub type Ticket = (ResourceArc<Book>, u64);

/// Notices are sent under its lock, so that they arrive in the order in which they were asked for.
pub struct Book {
    publisher: LocalPid,
    pages: Mutex<Pages>,
}

#[rustler::resource_impl]
impl Resource for Book {}

#[derive(Default)]
struct Pages {
    issued: u64,
    /// The tickets that are not settled, in order.
    open: VecDeque<u64>,
    /// The tickets of events that were lost, until the publisher has been told.
    lost: Vec<u64>,
    asked: VecDeque<(u64, Notice)>,
}

enum Notice {
    /// Without a code for a loss, the client is disconnected.
    Puback {
        packet_id: u16,
        if_kept: u8,
        if_lost: Option<u8>,
    },
    Verdict {
        tag: Box<Owned>,
    },
}

/// Settles the ticket when it is dropped, so that a receipt that is never called counts as a loss.
struct Stub {
    ticket: Ticket,
    kept: bool,
}

/// The next ticket in the book of `previous`, or else the first in a new one.
pub fn issue(publisher: LocalPid, previous: Option<Ticket>) -> (Ticket, Receipt) {
    let new = || ResourceArc::new(Book { publisher, pages: Mutex::default() });
    let book = previous.map_or_else(new, |(book, _)| book);
    let number = {
        let pages = &mut *book.pages.lock();
        pages.issued += 1;
        pages.open.push_back(pages.issued);
        pages.issued
    };
    let stub = Stub { ticket: (book.clone(), number), kept: false };
    ((book, number), Box::new(|kept| stub.settle(kept)))
}

impl Stub {
    fn settle(mut self, kept: bool) {
        self.kept = kept;
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        let (book, number) = &self.ticket;
        let mut pages = book.pages.lock();
        pages.open.binary_search(number).ok().map(|at| pages.open.remove(at));
        pages.lost.extend((!self.kept).then_some(*number));
        // A scheduler cannot send from an owned environment. The waiter's time-out covers that.
        while !rustler::thread::is_scheduler_thread()
            && let Some((notice, kept)) = pages.next_due()
        {
            let _ = OwnedEnv::new().send_and_clear(&book.publisher, |env| notice.encode(env, kept));
        }
    }
}

impl Pages {
    /// The first notice, if its ticket is settled, and whether the event was kept.
    fn next_due(&mut self) -> Option<(Notice, bool)> {
        let (number, notice) =
            self.asked.pop_front_if(|(number, _)| self.open.binary_search(number).is_err())?;
        let loss = self.lost.iter().position(|lost| *lost == number);
        Some((notice, loss.map(|at| self.lost.swap_remove(at)).is_none()))
    }
}

impl Notice {
    fn encode(self, env: Env, kept: bool) -> Term {
        match self {
            Self::Puback { packet_id, if_kept, if_lost } => {
                match kept.then_some(if_kept).or(if_lost) {
                    Some(code) => {
                        (atoms::puback(), packet_id, Term::list_new_empty(env), code).encode(env)
                    }
                    None => (
                        atoms::disconnect(),
                        QUOTA_EXCEEDED,
                        atoms::quota_exceeded(),
                        Term::map_new(env),
                    )
                        .encode(env),
                }
            }
            Self::Verdict { tag } => {
                let verdict = if kept { atoms::taken() } else { atoms::refused() };
                (tag.read(|tag| tag.in_env(env)), verdict).encode(env)
            }
        }
    }
}

fn ask(env: Env, (book, number): (&Book, u64), notice: Notice) -> Atom {
    let mut pages = book.pages.lock();
    pages.asked.push_back((number, notice));
    while let Some((notice, kept)) = pages.next_due() {
        let _ = env.send(&book.publisher, notice.encode(env, kept));
    }
    atoms::ok()
}

#[rustler::nif]
fn acknowledge(
    env: Env,
    ticket: (&Book, u64),
    packet_id: u16,
    if_kept: u8,
    if_lost: Maybe<u8>,
) -> Atom {
    ask(env, ticket, Notice::Puback { packet_id, if_kept, if_lost: if_lost.0 })
}

#[rustler::nif]
fn notify(env: Env, ticket: (&Book, u64), tag: Owned) -> Atom {
    ask(env, ticket, Notice::Verdict { tag: Box::new(tag) })
}
