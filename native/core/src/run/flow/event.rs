//! An event that waits, and the one event that a window or a batch makes of several.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::data;
use crate::host::{Message, Standing};
use crate::run::context::describe;
use crate::run::record::Seed;

/// What an event holds besides its topic and payload.
pub const OVERHEAD_BYTES: u64 = 512;
/// A list that held a deeper value could not be read back from the journal.
const MAX_MEMBER_DEPTH: usize = 120;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub seed: Arc<Seed>,
    /// Of all the messages in it.
    pub bytes: u64,
}

impl Event {
    pub fn new(message: Arc<Message>, extra: Value) -> Self {
        let seed = Seed { message, extra };
        Self { bytes: seed.weight(), seed: Arc::new(seed) }
    }

    /// The last reading, with all of them at `$.window`.
    pub fn window(readings: &[Self]) -> Option<Self> {
        let (message, mut extra) = last_of(readings)?;
        extra.insert("window".into(), readings.iter().map(Self::value).collect());
        Some(Self::merged(readings, message, extra))
    }

    /// The list of the events at `$.event`, and where each came from at `$.batch`.
    pub fn batch(events: &[Self]) -> Option<Self> {
        let (message, mut extra) = last_of(events)?;
        extra.insert("event".into(), events.iter().map(Self::value).collect());
        extra.insert("batch".into(), events.iter().map(Self::source).collect());
        Some(Self::merged(events, Message { payload: Bytes::new(), ..message }, extra))
    }

    fn merged(members: &[Self], message: Message, extra: Map<String, Value>) -> Self {
        let seed = Seed { message: Arc::new(message), extra: extra.into() };
        Self { seed: Arc::new(seed), bytes: members.iter().map(|member| member.bytes).sum() }
    }

    fn value(&self) -> Value {
        let payload = &self.seed.message.payload;
        data::from_payload(payload)
            .ok()
            .filter(|value| data::measure(value).depth <= MAX_MEMBER_DEPTH)
            .unwrap_or_else(|| String::from_utf8_lossy(payload).into())
    }

    fn source(&self) -> Value {
        let mut source = self.extra();
        source.insert("message".into(), describe(&self.seed.message));
        source.into()
    }

    fn extra(&self) -> Map<String, Value> {
        self.seed.extra.as_object().cloned().unwrap_or_default()
    }
}

/// The last event, with the least standing and the greatest depth of all.
fn last_of(events: &[Event]) -> Option<(Message, Map<String, Value>)> {
    let last = events.last()?;
    let mut message = Message::clone(&last.seed.message);
    for other in events.iter().map(|event| event.seed.message.provenance) {
        message.provenance.link = message.provenance.link.max(other.link);
        if other.standing == Standing::Device {
            message.provenance.standing = Standing::Device;
        }
    }
    Some((message, last.extra()))
}
