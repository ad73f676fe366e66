//! The events that one rule of a key holds.

use serde::{Deserialize, Serialize};

use super::Desk;
use crate::clock::Millis;
use crate::run::flow::event::Event;
use crate::run::flow::tally::Fate;

/// A queue of events. They lie on the desk, so its own size is fixed. `N` tells a key's piles apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pile<const N: u8> {
    first: u32,
    pub len: u32,
    pub bytes: u64,
    /// When its rule began to wait.
    pub since: Millis,
    /// When its rule last got an event.
    pub last: Millis,
}

/// The place of an event among those of its key: a pile, and a number in it.
pub type Slot = (u8, u32);

impl<const N: u8> Pile<N> {
    pub fn push(&mut self, event: Event, now: Millis, desk: &mut impl Desk) {
        if self.len == 0 {
            self.since = now;
        }
        self.bytes += event.bytes;
        desk.put((N, self.first.wrapping_add(self.len)), event);
        (self.len, self.last) = (self.len + 1, now);
    }

    /// Makes `event` the only one, without starting the wait anew.
    pub fn replace(&mut self, event: Event, now: Millis, desk: &mut impl Desk) {
        let since = if self.len == 0 { now } else { self.since };
        self.discard(Fate::Merged, desk);
        self.push(event, now, desk);
        self.since = since;
    }

    pub fn pop(&mut self, desk: &mut impl Desk) -> Option<Event> {
        while self.len > 0 {
            let event = desk.take((N, self.first));
            let bytes = self.bytes.saturating_sub(event.as_ref().map_or(0, |event| event.bytes));
            *self = match self.len - 1 {
                0 => Self::default(),
                len => Self { first: self.first.wrapping_add(1), len, bytes, ..*self },
            };
            match event {
                Some(event) => return Some(event),
                None => desk.count(Fate::Dropped),
            }
        }
        None
    }

    pub fn drain(&mut self, desk: &mut impl Desk) -> Vec<Event> {
        std::iter::from_fn(|| self.pop(desk)).collect()
    }

    pub fn discard(&mut self, fate: Fate, desk: &mut impl Desk) {
        while self.pop(desk).is_some() {
            desk.count(fate);
        }
    }

    /// Takes in the events of the same pile on another node, in the order of their arrival.
    pub fn mix(&mut self, other: Self, events: Vec<Event>, desk: &mut impl Desk) {
        if other.len == 0 {
            return;
        }
        let since = if self.len == 0 { other.since } else { self.since.min(other.since) };
        let last = self.last.max(other.last);
        let mut events = [events, self.drain(desk)].concat();
        events.sort_by_key(|event| event.seed.message.timestamp);
        events.into_iter().for_each(|event| self.push(event, last, desk));
        self.since = since;
    }
}
