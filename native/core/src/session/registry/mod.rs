//! The sessions that are at work on this node, and the way to one that is anywhere.

mod ticket;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

pub use self::ticket::{Ticket, ask};
use super::actor::{self, Mail};
use super::machine::{Asker, Ids};
use super::{Frame, Input, Request, store, wire};
use crate::cluster::Envelope;
use crate::engine::{Admission, Engine};
use crate::fault::{Code, Fault};
use crate::outbox;

pub struct Sessions {
    live: Mutex<HashMap<Arc<str>, Live>>,
    /// The requests that were made through this node, in order.
    stubs: Mutex<BTreeMap<u64, Stub>>,
    next_ticket: AtomicU64,
    /// Frames from MQTT, which one task reads in the order in which they came.
    frames: OnceLock<mpsc::UnboundedSender<Arrival>>,
}

/// A frame with its sid, and the room for it.
type Arrival = (Arc<str>, Result<Admission, Fault>, Bytes);

struct Live {
    mailbox: mpsc::UnboundedSender<Mail>,
    /// It belongs to one run, so it stays on the run's node and has nothing stored.
    is_private: bool,
}

struct Stub {
    waiter: Waiter,
    /// The other node that has the request, if any.
    peer: Option<Arc<str>>,
}

enum Waiter {
    Ticket(mpsc::UnboundedSender<Frame>),
    /// A client of the session with this sid. It gets its frames from the session's node.
    Client(Arc<str>, Ids),
}

impl Default for Sessions {
    fn default() -> Self {
        // A peer may still answer a ticket from before a restart.
        let next_ticket = AtomicU64::new(rand::random::<u64>() >> 1);
        Self {
            live: Mutex::default(),
            stubs: Mutex::default(),
            next_ticket,
            frames: OnceLock::new(),
        }
    }
}

impl Sessions {
    pub(super) fn take_frame(
        &self,
        engine: &Arc<Engine>,
        sid: Arc<str>,
        admission: Result<Admission, Fault>,
        frame: Bytes,
    ) {
        let frames = self.frames.get_or_init(|| {
            let (frames, mut inbox) = mpsc::unbounded_channel::<Arrival>();
            let owner = engine.clone();
            engine.spawn(async move {
                while let Some((sid, admission, frame)) = inbox.recv().await {
                    let room = owner.sessions.has_room(&owner, &sid).and(admission);
                    let input = match (wire::read_frame(&frame), room) {
                        (Input::Request(mut request, _), Ok(room)) => {
                            request.room = Some(Arc::new(room));
                            owner.sessions.take_request(&owner, sid, request);
                            continue;
                        }
                        (Input::Request(request, _), Err(fault)) => {
                            Input::Malformed(fault, request.ids())
                        }
                        (Input::Event(event, _), Ok(room)) => Input::Event(event, Some(room)),
                        (Input::Event(..), Err(fault)) => {
                            Input::Malformed(fault, Default::default())
                        }
                        (input, _) => input,
                    };
                    owner.sessions.route(&owner, &sid, input);
                }
            });
            frames
        });
        let _ = frames.send((sid, admission, frame));
    }

    fn take_request(&self, engine: &Arc<Engine>, sid: Arc<str>, request: Box<Request>) {
        // Locked first, as in `ask`.
        let mut stubs = self.stubs.lock();
        let Some(peer) = engine.cluster.owner(&sid).filter(|_| !self.is_live(&sid)) else {
            return self.deliver(engine, &sid, Input::Request(request, Asker::Topic));
        };
        let number = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        let waiter = Waiter::Client(sid.clone(), request.ids());
        let input =
            Input::Request(request, Asker::Relay { node: engine.cluster.node.clone(), number });
        engine.cluster.send(&peer, &Envelope::ToSession { sid, input });
        stubs.insert(number, Stub { waiter, peer: Some(peer) });
    }

    fn has_room(&self, engine: &Engine, sid: &str) -> Result<(), Fault> {
        let live = self.live.lock();
        if live.len() >= engine.settings().limits.max_runs as usize && !live.contains_key(sid) {
            return Err(Code::Overloaded.because("too many sessions are at work (limits.max_runs)"));
        }
        Ok(())
    }

    /// Hands `input` to the session wherever it is, and returns the peer if that is not here.
    pub fn route(&self, engine: &Arc<Engine>, sid: &Arc<str>, input: Input) -> Option<Arc<str>> {
        let stays = is_private(&input) || self.is_live(sid);
        match engine.cluster.owner(sid).filter(|_| !stays) {
            Some(peer) => {
                engine.cluster.send(&peer, &Envelope::ToSession { sid: sid.clone(), input });
                Some(peer)
            }
            None => {
                self.deliver(engine, sid, input);
                None
            }
        }
    }

    /// Hands `input` to the session on this node, which starts if need be.
    pub fn deliver(&self, engine: &Arc<Engine>, sid: &Arc<str>, input: Input) {
        let mut live = self.live.lock();
        let session = live.entry(sid.clone()).or_insert_with(|| {
            let is_private = is_private(&input);
            if !is_private {
                engine.cluster.hold(sid);
            }
            Live { mailbox: actor::spawn(engine, sid.clone(), is_private), is_private }
        });
        let _ = session.mailbox.send(Mail::Input(input.into()));
    }

    /// Removes a session that has no work, unless mail has just come.
    pub(super) fn retire(
        &self,
        engine: &Engine,
        sid: &Arc<str>,
        has_mail: impl FnOnce() -> bool,
    ) -> bool {
        let mut live = self.live.lock();
        let retires = !has_mail();
        if retires && live.remove(sid).is_some_and(|session| !session.is_private) {
            engine.cluster.release(sid);
        }
        retires
    }

    pub fn busy(&self) -> usize {
        self.live.lock().len()
    }

    pub fn is_live(&self, sid: &str) -> bool {
        self.live.lock().contains_key(sid)
    }

    pub fn to_ticket(&self, number: u64, frame: Frame) {
        if let Some(Stub { waiter: Waiter::Ticket(frames), .. }) = self.stubs.lock().get(&number) {
            let _ = frames.send(frame);
        }
    }

    pub fn forget(&self, number: u64) {
        self.stubs.lock().remove(&number);
    }

    /// Sends a peer's input on, and tells the node of a request which node to watch now.
    pub fn pass_on(&self, engine: &Engine, holder: Arc<str>, sid: Arc<str>, input: Input) {
        if let Input::Request(_, Asker::Ticket { node, number } | Asker::Relay { node, number }) =
            &input
        {
            engine
                .cluster
                .send(node, &Envelope::Passed { number: *number, holder: holder.clone() });
        }
        engine.cluster.send(&holder, &Envelope::ToSession { sid, input });
    }

    pub fn passed(&self, engine: &Arc<Engine>, number: u64, holder: Arc<str>) {
        self.stubs.lock().entry(number).and_modify(|stub| stub.peer = Some(holder.clone()));
        if !engine.cluster.is_up(&holder) {
            self.end_orphans(engine);
        }
    }

    /// Ends the requests whose nodes are gone. A ticket learns of that by losing its stub.
    fn end_orphans(&self, engine: &Arc<Engine>) {
        let is_lost = |_: &u64, stub: &mut Stub| {
            stub.peer.as_ref().is_some_and(|peer| !engine.cluster.is_up(peer))
        };
        let orphans: Vec<_> = self.stubs.lock().extract_if(.., is_lost).collect();
        let owner = engine.clone();
        engine.spawn(async move {
            for (_, Stub { waiter, .. }) in orphans {
                if let Waiter::Client(sid, ids) = waiter {
                    tell_of_loss(&owner, &sid, ids).await;
                }
            }
        });
    }

    /// Ends the waits for nodes that are gone, and keeps the sessions that are at work here.
    pub fn peers_changed(&self, engine: &Arc<Engine>) {
        self.end_orphans(engine);
        for (sid, session) in self.live.lock().iter().filter(|(_, session)| !session.is_private) {
            engine.cluster.hold(sid);
            let _ = session.mailbox.send(Mail::PeersChanged);
        }
    }

    /// Describes the first `limit` sessions at work here whose sid is above `after`.
    pub async fn list(&self, after: &str, limit: usize) -> Vec<Value> {
        let mut sids: Vec<_> =
            self.live.lock().keys().filter(|sid| &***sid > after).cloned().collect();
        sids.sort_unstable();
        let described = sids.iter().take(limit).map(|sid| self.inspect(sid, false));
        futures_util::future::join_all(described).await.into_iter().flatten().collect()
    }

    pub async fn inspect(&self, sid: &str, with_history: bool) -> Option<Value> {
        let (reply, described) = oneshot::channel();
        self.live.lock().get(sid)?.mailbox.send(Mail::Inspect { with_history, reply }).ok()?;
        described.await.ok()
    }

    /// Returns whether the session was at work here.
    pub async fn stop(&self, sid: &str) -> bool {
        let was_live =
            self.live.lock().get(sid).is_some_and(|session| {
                session.mailbox.send(Mail::Input(Input::Stop.into())).is_ok()
            });
        // Mail is read in order, so this is answered once the stop is done.
        self.inspect(sid, false).await;
        was_live
    }

    /// Tells everyone who is waiting that the agent is stopping.
    pub async fn shut_down(&self) {
        let mailboxes: Vec<_> =
            self.live.lock().values().map(|session| session.mailbox.clone()).collect();
        mailboxes.iter().for_each(|mailbox| drop(mailbox.send(Mail::ShutDown)));
        for mailbox in mailboxes {
            mailbox.closed().await;
        }
    }
}

fn node_lost() -> Frame {
    Frame::failure(Code::NodeUnreachable.because("the session's node went down; ask again"))
}

/// The frame has the usage of the finished turns, and their ids where the request gave none.
async fn tell_of_loss(engine: &Engine, sid: &str, Ids { iid, trace_id }: Ids) {
    let stored = store::load(engine, sid).await.ok().flatten().unwrap_or_default();
    let ids = Ids { iid: iid.or(stored.ids.iid), trace_id: trace_id.or(stored.ids.trace_id) };
    for json in wire::write_frames(&node_lost(), sid, &ids, stored.usage) {
        engine.outbox.report(format!("$sess/out/{sid}"), outbox::lane(sid.as_bytes()), &json).await;
    }
}

fn is_private(input: &Input) -> bool {
    matches!(input, Input::Request(request, Asker::Ticket { .. }) if request.persistent == Some(false))
}
