//! From messages and schedules to runs.
//!
//! [`matching`] decides which pipelines a message is for, and starts the runs of those that have no
//! rules for a key. Other events go to the [`keeper`], which lives on the journal's thread so that
//! a key's state, its events and the runs that they start are written in one commit. [`rules`] is
//! the state machine of one key, [`post`] carries events to the node that owns their key, and
//! [`cron`] makes the events of schedules.

mod clerk;
pub mod cron;
mod event;
mod keeper;
mod lane;
mod matching;
mod outcome;
mod post;
mod reading;
mod rules;
mod screen;
mod store;
mod tally;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use uuid::Uuid;

pub(super) use keeper::Keeper;
pub use matching::{Time, accept, costliest};
pub(super) use outcome::Outcome;
pub use post::Dispatch;
pub use screen::screen;

use self::post::Letter;
use crate::catalog::Entry;
use crate::clock::Millis;
use crate::engine::Engine;
use crate::host::Message;
use crate::pipeline::Pipeline;

/// What the keeper is told.
pub(super) enum Input {
    Offer(Offer),
    Peer(Arc<str>, Dispatch),
    /// The definitions or the peers may have changed, or runs may start now.
    Look,
}

/// A message of this node, for some of the pipelines that it triggers.
pub(super) struct Offer {
    message: Arc<Message>,
    /// Without a letter, the message has yet to be sifted.
    takers: Vec<(Arc<Entry<Pipeline>>, Option<Letter>)>,
    /// The time of a schedule that it stands for. Each is taken once.
    tick: Option<Millis>,
    /// Set once all takers have it on disk.
    is_kept: Arc<AtomicBool>,
}

impl Input {
    /// The memory that it holds until it is written.
    pub fn weight(&self) -> u64 {
        match self {
            Self::Offer(offer) => offer.message.payload.len() as u64 + event::OVERHEAD_BYTES,
            Self::Peer(..) | Self::Look => 0,
        }
    }
}

/// Tells pipelines apart across their versions, and from a later one with the same id.
fn lineage(pipeline: &Entry<Pipeline>) -> Uuid {
    pipeline.stamp.first_revision
}

/// Must come before any message.
pub fn attach(engine: &Arc<Engine>) {
    engine.runs.journal.attach(engine);
}

pub fn look(engine: &Engine) {
    engine.runs.journal.tell(Input::Look);
}

pub fn receive(engine: &Engine, peer: &str, dispatch: Dispatch) {
    engine.runs.journal.tell(Input::Peer(peer.into(), dispatch));
}
