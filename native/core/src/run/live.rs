//! What a model is writing right now, for the runs that someone started through REST and may be
//! watching. A run's log holds only finished replies.

use std::collections::hash_map::{Entry, HashMap};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use uuid::Uuid;

use super::{MAX_WAIT, Requester, Site};

#[derive(Default)]
pub struct LiveTexts(Mutex<HashMap<Uuid, watch::Receiver<LiveText>>>);

#[derive(Clone, Serialize)]
pub struct LiveText {
    /// Differs after each change, and is never 0.
    cursor: u64,
    step: String,
    /// How many replies of the step came before this one.
    turn: u32,
    text: String,
}

/// Writes a run's live text, which is there until this is dropped.
pub struct Pen<'a> {
    texts: &'a LiveTexts,
    iid: Uuid,
    live: watch::Sender<LiveText>,
}

impl LiveTexts {
    /// Of model steps that work side by side, the first gets the pen.
    pub fn pen(&self, site: &Site) -> Option<Pen<'_>> {
        let Requester::Rest { .. } = site.caller.origin else { return None };
        let (iid, step) = (site.log.iid, site.address.step.to_string());
        let mut texts = self.0.lock();
        let Entry::Vacant(place) = texts.entry(iid) else { return None };
        let (live, watcher) =
            watch::channel(LiveText { cursor: 1, step, turn: 0, text: String::new() });
        place.insert(watcher);
        Some(Pen { texts: self, iid, live })
    }

    /// Waits a moment for the text to move on from `cursor`. `None` if no model is at work.
    pub async fn after(&self, iid: Uuid, cursor: u64) -> Option<LiveText> {
        let mut watcher = self.0.lock().get(&iid)?.clone();
        let _ = tokio::time::timeout(MAX_WAIT, watcher.wait_for(|it| it.cursor != cursor)).await;
        Some(watcher.borrow().clone())
    }
}

impl Pen<'_> {
    pub fn write(&self, chunk: &str) {
        self.change(|live| live.text += chunk);
    }

    /// Voids the text of a model call that is being repeated.
    pub fn erase(&self) {
        self.change(|live| live.text.clear());
    }

    pub fn begin_turn(&self, turn: u32) {
        self.change(|live| (live.turn, live.text) = (turn, String::new()));
    }

    fn change(&self, change: impl FnOnce(&mut LiveText)) {
        self.live.send_modify(|live| {
            live.cursor += 1;
            change(live);
        });
    }
}

impl Drop for Pen<'_> {
    fn drop(&mut self) {
        self.texts.0.lock().remove(&self.iid);
    }
}
