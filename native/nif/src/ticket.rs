//! The Erlang side of a receipt. A connection learns the packet id to acknowledge only after the
//! event is with the journal, so the two meet here, in either order.

use emqx_agent_core::Receipt;
use parking_lot::Mutex;
use rustler::env::SavedTerm;
use rustler::{Atom, Env, LocalPid, OwnedEnv, Resource, ResourceArc, Term};

use crate::term::atoms;

/// Messages are sent under its lock, so that they arrive in the order in which they were asked for.
pub struct Ticket(Mutex<State>);

#[rustler::resource_impl]
impl Resource for Ticket {}

enum State {
    Waiting(Vec<Notice>),
    Settled { kept: bool },
}

struct Notice {
    to: LocalPid,
    env: OwnedEnv,
    if_kept: SavedTerm,
    if_lost: SavedTerm,
}

/// Settles the ticket when it is dropped, so that a receipt that is never called counts as a loss.
struct Stub {
    ticket: ResourceArc<Ticket>,
    kept: bool,
}

pub fn issue() -> (ResourceArc<Ticket>, Receipt) {
    let ticket = ResourceArc::new(Ticket(Mutex::new(State::Waiting(Vec::new()))));
    let stub = Stub { ticket: ticket.clone(), kept: false };
    (ticket, Box::new(|kept| stub.settle(kept)))
}

impl Stub {
    fn settle(mut self, kept: bool) {
        self.kept = kept;
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        let mut state = self.ticket.0.lock();
        let before = std::mem::replace(&mut *state, State::Settled { kept: self.kept });
        // A scheduler cannot send from an owned environment. The waiter's time-out covers that.
        let (State::Waiting(notices), false) = (before, rustler::thread::is_scheduler_thread())
        else {
            return;
        };
        for Notice { to, mut env, if_kept, if_lost } in notices {
            let message = if self.kept { if_kept } else { if_lost };
            let _ = env.send_and_clear(&to, |env| message.load(env));
        }
    }
}

#[rustler::nif]
fn notify<'a>(env: Env, ticket: ResourceArc<Ticket>, if_kept: Term<'a>, if_lost: Term<'a>) -> Atom {
    match &mut *ticket.0.lock() {
        State::Settled { kept } => {
            let _ = env.send(&env.pid(), if *kept { if_kept } else { if_lost });
        }
        State::Waiting(notices) => {
            let owned = OwnedEnv::new();
            let (if_kept, if_lost) = (owned.save(if_kept), owned.save(if_lost));
            notices.push(Notice { to: env.pid(), env: owned, if_kept, if_lost });
        }
    }
    atoms::ok()
}
