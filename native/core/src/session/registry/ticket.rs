//! How a run or a device's turn asks a session, and gets its frames.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use emqx_agent_llm::Message;
use tokio::sync::mpsc;

use super::{Stub, Waiter, node_lost};
use crate::cluster::Envelope;
use crate::engine::Engine;
use crate::session::machine::Asker;
use crate::session::{Frame, Input, Request};

/// A request that is waiting for its frames. Dropping it gives the request up.
pub struct Ticket {
    engine: Arc<Engine>,
    sid: Arc<str>,
    number: u64,
    frames: mpsc::UnboundedReceiver<Frame>,
    has_ended: bool,
}

pub fn ask(engine: &Arc<Engine>, sid: &Arc<str>, request: Request) -> Ticket {
    let sessions = &engine.sessions;
    let (sender, frames) = mpsc::unbounded_channel();
    let number = sessions.next_ticket.fetch_add(1, Ordering::Relaxed);
    let ticket =
        Ticket { engine: engine.clone(), sid: sid.clone(), number, frames, has_ended: false };
    // Held until the peer is noted, so that its going down cannot be missed.
    let mut stubs = sessions.stubs.lock();
    let peer = sessions.route(engine, sid, Input::Request(Box::new(request), ticket.asker()));
    stubs.insert(number, Stub { waiter: Waiter::Ticket(sender), peer });
    ticket
}

impl Ticket {
    pub async fn next(&mut self) -> Frame {
        let frame = self.frames.recv().await.unwrap_or_else(node_lost);
        self.has_ended = matches!(frame, Frame::End { .. });
        frame
    }

    pub fn answer(&self, result: Message) {
        self.follow_up(Input::ToolResult(result, self.asker()));
    }

    /// Goes where the request went, since the sid may have got another owner meanwhile.
    fn follow_up(&self, input: Input) {
        let Self { engine, sid, .. } = self;
        let peer = engine.sessions.stubs.lock().get(&self.number).and_then(|it| it.peer.clone());
        match peer {
            Some(peer) => {
                engine.cluster.send(&peer, &Envelope::ToSession { sid: sid.clone(), input })
            }
            None => drop(engine.sessions.route(engine, sid, input)),
        }
    }

    fn asker(&self) -> Asker {
        Asker::Ticket { node: self.engine.cluster.node.clone(), number: self.number }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.has_ended {
            self.follow_up(Input::Abandon(self.asker()));
        }
        self.engine.sessions.forget(self.number);
    }
}
