//! One key as a plain state machine: an input, the rules and the time go in, and events come out on
//! a [`Desk`]. An event passes watch, dedupe, debounce, batch, throttle and concurrency in turn.
//!
//! Deadlines are worked out from the rules each time, so an edit applies to what already waits, and
//! what a rule held moves on when that rule is removed.

mod pile;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::pile::Pile;
pub use self::pile::Slot;
use super::event::Event;
use super::tally::Fate;
use crate::clock::{Millis, after};
use crate::pipeline::{Rules, Watch};

const MAX_WINDOW_READINGS: u32 = 100;
const MAX_WINDOW_BYTES: u64 = 1 << 20;
/// A batch that reaches this size is full.
const MAX_BATCH_BYTES: u64 = 4 << 20;
/// Payloads that dedupe remembers for a key.
const MAX_SEEN: usize = 64;
/// A throttle with a greater limit counts its runs in this many parts of its period.
const THROTTLE_PARTS: u64 = 32;
/// An episode that has fired is forgotten after this long without a reading.
const EPISODE_MEMORY_MS: u64 = 86_400_000;
/// The most time that a device gets to report again, if its silence ran out during downtime.
const GRACE_MS: u64 = 30_000;
/// The rest of a long line moves on at the next wake, which is due at once.
const MAX_STARTS: u32 = 256;

/// Where a key's events lie, and where they go. Each event that comes in is, in the end, either
/// started or counted.
pub trait Desk {
    fn put(&mut self, slot: Slot, event: Event);
    /// `None` if the event was lost.
    fn take(&mut self, slot: Slot) -> Option<Event>;
    fn count(&mut self, fate: Fate);
    /// Returns whether a run starts. If it `takes_a_place`, its end comes as [`Input::Ended`].
    fn start(&mut self, event: Event, takes_a_place: bool) -> bool;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Event(Event),
    /// A reading for which `when` is false.
    Clear,
    /// What another node had of this key.
    Handover(Box<Handover>),
    Ended,
    /// Time has passed, or the rules have changed.
    Wake,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    key: Key,
    piles: [Vec<Event>; 3],
}

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub rules: &'a Rules,
    pub now: Millis,
    /// Before this, the node heard nothing.
    pub awake_since: Millis,
}

/// The default is a key that need not be kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Key {
    readings: Pile<0>,
    /// The [`Rules::basis`] of the readings.
    basis: u64,
    /// The time of the last reading of an episode that has fired.
    fired: Option<Millis>,
    /// When each payload, by its hash, was let through.
    seen: VecDeque<(Millis, u64)>,
    debounced: Pile<1>,
    batch: Pile<2>,
    /// When runs were let through, and how many.
    passed: VecDeque<(Millis, u32)>,
    line: Pile<3>,
    running: u32,
}

impl Key {
    /// Call it with [`Input::Wake`] when [`Key::due`] has come.
    pub fn handle(&mut self, input: Input, moment: Moment, desk: &mut impl Desk) {
        self.advance(moment, desk);
        match input {
            Input::Event(event) => self.watch(event, moment, desk),
            Input::Clear if matches!(moment.rules.watch, Some(Watch::Holds(_))) => self.clear(desk),
            Input::Handover(handover) => self.absorb(*handover, desk),
            Input::Ended => self.running = self.running.saturating_sub(1),
            Input::Clear | Input::Wake => return,
        }
        self.advance(moment, desk);
    }

    pub fn due(&self, moment: Moment) -> Option<Millis> {
        let Rules { dedupe, throttle, .. } = moment.rules;
        let forgetting = [
            self.fired.map(|last| after(last, EPISODE_MEMORY_MS)),
            self.seen.back().zip(*dedupe).map(|(last, rule)| after(last.0, rule.period_ms)),
            self.passed
                .back()
                .zip(*throttle)
                .map(|(last, rule)| after(last.0, rule.period_ms.get())),
        ];
        let line = (self.line.len > 0 && self.has_place(moment)).then_some(moment.now);
        [self.watch_due(moment), self.debounce_due(moment), self.batch_due(moment), line]
            .into_iter()
            .chain(forgetting)
            .flatten()
            .min()
    }

    /// The number and the size of the events that it holds.
    pub fn held(&self) -> (u64, u64) {
        let Self { readings, debounced, batch, line, .. } = self;
        (
            [readings.len, debounced.len, batch.len, line.len].map(u64::from).iter().sum(),
            readings.bytes + debounced.bytes + batch.bytes + line.bytes,
        )
    }

    /// Whether it has runs on this node, or events that are next.
    pub fn is_busy(&self) -> bool {
        self.running > 0 || self.line.len > 0
    }

    /// Empties a key that is not busy, for another node to go on with.
    pub fn hand_over(&mut self, desk: &mut impl Desk) -> Handover {
        let key = std::mem::take(self);
        let Self { mut readings, mut debounced, mut batch, .. } = key;
        Handover { piles: [readings.drain(desk), debounced.drain(desk), batch.drain(desk)], key }
    }

    /// Of two watches, the one that heard the device last knows best.
    fn absorb(&mut self, Handover { key: other, piles }: Handover, desk: &mut impl Desk) {
        let [readings, debounced, batch] = piles;
        let last_heard = |key: &Self| key.fired.unwrap_or(key.readings.last);
        if last_heard(&other) > last_heard(self) {
            self.clear(desk);
            self.readings.mix(other.readings, readings, desk);
            (self.basis, self.fired) = (other.basis, other.fired);
        } else {
            readings.iter().for_each(|_| desk.count(Fate::Filtered));
        }
        self.debounced.mix(other.debounced, debounced, desk);
        if self.debounced.len > 1 && self.debounced.pop(desk).is_some() {
            desk.count(Fate::Merged);
        }
        self.batch.mix(other.batch, batch, desk);
        self.seen.extend(other.seen);
        self.seen.make_contiguous().sort_unstable();
        self.passed.extend(other.passed);
        self.passed.make_contiguous().sort_unstable();
    }

    /// Does all that is due.
    fn advance(&mut self, moment: Moment, desk: &mut impl Desk) {
        let Moment { rules, now, .. } = moment;
        let has_come = |due: Option<Millis>| due.is_some_and(|due| due <= now);
        let lasts = |since, period: Option<u64>| period.is_some_and(|it| after(since, it) > now);
        self.seen.retain(|(at, _)| lasts(*at, rules.dedupe.map(|rule| rule.period_ms)));
        self.passed.retain(|(at, _)| lasts(*at, rules.throttle.map(|rule| rule.period_ms.get())));
        self.fired.take_if(|last| !lasts(*last, Some(EPISODE_MEMORY_MS)));
        let is_idle = self.readings.len == 0 && self.fired.is_none();
        if is_idle || rules.watch.is_none() || self.basis != rules.basis {
            self.clear(desk);
        }

        // The later rules go first, since they hold the older events.
        self.move_line(moment, desk);
        self.move_batch(moment, desk);
        if has_come(self.debounce_due(moment))
            && let Some(event) = self.debounced.pop(desk)
        {
            self.collect(event, moment, desk);
        }
        if has_come(self.watch_due(moment)) {
            self.fire(moment, desk);
        }
    }

    fn watch(&mut self, event: Event, moment: Moment, desk: &mut impl Desk) {
        let Some(watch) = moment.rules.watch else { return self.dedupe(event, moment, desk) };
        self.basis = moment.rules.basis;
        match (watch, &mut self.fired) {
            (Watch::Silent(_), _) => self.readings.replace(event, moment.now, desk),
            (Watch::Holds(_), Some(last)) => {
                *last = moment.now;
                desk.count(Fate::Merged);
            }
            (Watch::Holds(_), None) => {
                let window = &mut self.readings;
                window.push(event, moment.now, desk);
                while window.len > MAX_WINDOW_READINGS
                    || (window.len > 1 && window.bytes > MAX_WINDOW_BYTES)
                {
                    window.pop(desk).inspect(|_| desk.count(Fate::Merged));
                }
            }
        }
    }

    fn watch_due(&self, Moment { rules, awake_since, .. }: Moment) -> Option<Millis> {
        rules.watch.filter(|_| self.readings.len > 0).map(|watch| match watch {
            Watch::Holds(period) => after(self.readings.since, period),
            Watch::Silent(period) => match after(self.readings.last, period) {
                due if due <= awake_since => after(awake_since, period.min(GRACE_MS)),
                due => due,
            },
        })
    }

    fn fire(&mut self, moment: Moment, desk: &mut impl Desk) {
        let event = match moment.rules.watch {
            Some(Watch::Holds(_)) => {
                self.fired = Some(moment.now);
                merge(&self.readings.drain(desk), Event::window, desk)
            }
            _ => {
                self.basis = 0;
                self.readings.pop(desk)
            }
        };
        event.into_iter().for_each(|event| self.dedupe(event, moment, desk));
    }

    fn clear(&mut self, desk: &mut impl Desk) {
        self.readings.discard(Fate::Filtered, desk);
        (self.basis, self.fired) = (0, None);
    }

    fn dedupe(&mut self, event: Event, moment: Moment, desk: &mut impl Desk) {
        if let Some(rule) = moment.rules.dedupe {
            let payload = &event.seed.message.payload;
            let hash = if rule.compares_payloads { xxh3_64(payload) } else { 0 };
            if self.seen.iter().any(|(_, seen)| *seen == hash) {
                return desk.count(Fate::Duplicate);
            }
            self.seen.push_back((moment.now, hash));
            self.seen.drain(..self.seen.len().saturating_sub(MAX_SEEN));
        }
        match moment.rules.debounce {
            Some(_) => self.debounced.replace(event, moment.now, desk),
            None => self.collect(event, moment, desk),
        }
    }

    fn debounce_due(&self, Moment { rules, now, .. }: Moment) -> Option<Millis> {
        let Pile { len, since, last, .. } = self.debounced;
        (len > 0).then(|| {
            rules
                .debounce
                .map_or(now, |it| after(last, it.quiet_ms).min(after(since, it.longest_ms)))
        })
    }

    fn collect(&mut self, event: Event, moment: Moment, desk: &mut impl Desk) {
        if moment.rules.batch.is_none() {
            return self.throttle(event, moment, desk);
        }
        self.batch.push(event, moment.now, desk);
        self.move_batch(moment, desk);
    }

    fn batch_due(&self, Moment { rules, now, .. }: Moment) -> Option<Millis> {
        let Pile { len, bytes, since, .. } = self.batch;
        let with_room = rules.batch.filter(|rule| len < rule.max.get() && bytes < MAX_BATCH_BYTES);
        (len > 0).then(|| with_room.map_or(now, |rule| after(since, rule.wait_ms.get())))
    }

    fn move_batch(&mut self, moment: Moment, desk: &mut impl Desk) {
        while self.batch_due(moment).is_some_and(|due| due <= moment.now) {
            let event = match moment.rules.batch {
                Some(rule) => {
                    let members = std::iter::from_fn(|| self.batch.pop(desk));
                    let members: Vec<_> = members.take(rule.max.get() as usize).collect();
                    merge(&members, Event::batch, desk)
                }
                None => self.batch.pop(desk),
            };
            event.into_iter().for_each(|event| self.throttle(event, moment, desk));
        }
    }

    fn throttle(&mut self, event: Event, moment: Moment, desk: &mut impl Desk) {
        if let Some(rule) = moment.rules.throttle {
            let limit = u64::from(rule.limit.get());
            if self.passed.iter().map(|(_, runs)| u64::from(*runs)).sum::<u64>() >= limit {
                return desk.count(Fate::Throttled);
            }
            // Runs that share an entry all count as long as the last, so the limit still holds.
            let part = |time: Millis| time as u64 / (rule.period_ms.get() / THROTTLE_PARTS).max(1);
            match self.passed.back_mut() {
                Some((at, runs)) if limit > THROTTLE_PARTS && part(*at) == part(moment.now) => {
                    (*at, *runs) = (moment.now, *runs + 1);
                }
                _ => self.passed.push_back((moment.now, 1)),
            }
        }
        if self.line.len == 0 && self.has_place(moment) {
            self.start(event, moment, desk);
        } else {
            self.line.push(event, moment.now, desk);
        }
    }

    fn move_line(&mut self, moment: Moment, desk: &mut impl Desk) {
        for _ in 0..MAX_STARTS {
            let Some(Some(event)) = self.has_place(moment).then(|| self.line.pop(desk)) else {
                return;
            };
            self.start(event, moment, desk);
        }
    }

    fn has_place(&self, moment: Moment) -> bool {
        moment.rules.concurrency.is_none_or(|places| self.running < places)
    }

    fn start(&mut self, event: Event, moment: Moment, desk: &mut impl Desk) {
        let takes_a_place = moment.rules.concurrency.is_some();
        self.running += u32::from(desk.start(event, takes_a_place) && takes_a_place);
    }
}

impl Input {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Event(event) => event.bytes,
            Self::Handover(handover) => handover.key.held().1,
            Self::Clear | Self::Ended | Self::Wake => 0,
        }
    }
}

fn merge(
    members: &[Event],
    into_one: fn(&[Event]) -> Option<Event>,
    desk: &mut impl Desk,
) -> Option<Event> {
    members.iter().skip(1).for_each(|_| desk.count(Fate::Merged));
    into_one(members)
}
