//! A message as the expressions of triggers see it, and what reading it may cost.

use std::sync::OnceLock;

use serde_json::Value;

use super::tally::Fate;
use crate::data::{self, CelError, Scope};
use crate::host::Message;
use crate::pipeline::{Pipeline, Watch};
use crate::run::context::describe;

/// What a scheduler may read, and the most passes over it that its expressions may make. Together
/// they keep it well under a millisecond.
const MAX_SHORT_BYTES: u64 = 4096;
const MAX_SHORT_WORK: u64 = 16 * MAX_SHORT_BYTES;
/// What a pass costs besides the topic and the payload.
const PASS_BYTES: u64 = 64;

/// Each part is made at most once, when it is first read.
pub struct Reading<'a> {
    topic: &'a str,
    payload: &'a [u8],
    message: Option<&'a Message>,
    event: OnceLock<Option<Value>>,
    description: OnceLock<Option<Value>>,
}

pub struct ReadingFor<'a> {
    reading: &'a Reading<'a>,
    pipeline: &'a Pipeline,
    params: OnceLock<Option<Value>>,
}

/// What a trigger's condition makes of a message.
pub enum Judgement {
    Holds,
    /// It does not hold, which ends the episode that the pipeline's rules watch.
    Clears,
    Rejects(Fate),
    Fails(CelError),
}

impl<'a> Reading<'a> {
    pub fn new(message: &'a Message) -> Self {
        Self { message: Some(message), ..Self::at_a_glance(&message.topic, &message.payload) }
    }

    /// Lacks `message`.
    pub fn at_a_glance(topic: &'a str, payload: &'a [u8]) -> Self {
        Self { topic, payload, message: None, event: OnceLock::new(), description: OnceLock::new() }
    }

    /// Whether this many passes over it are too much for a scheduler.
    pub fn is_costly(&self, passes: u64) -> bool {
        let bytes = (self.topic.len() + self.payload.len()) as u64;
        passes > 0 && (bytes > MAX_SHORT_BYTES || passes * (bytes + PASS_BYTES) > MAX_SHORT_WORK)
    }

    pub fn scope(&'a self, pipeline: &'a Pipeline) -> ReadingFor<'a> {
        ReadingFor { reading: self, pipeline, params: OnceLock::new() }
    }
}

impl ReadingFor<'_> {
    pub fn judge(&self) -> Judgement {
        let Pipeline { trigger, flow, .. } = self.pipeline;
        match trigger.when.as_ref().map_or(Ok(true), |when| when.holds(self)) {
            Ok(true) => Judgement::Holds,
            Ok(false) if matches!(flow.rules.watch, Some(Watch::Holds(_))) => Judgement::Clears,
            Ok(false) => Judgement::Rejects(Fate::Filtered),
            Err(CelError::Missing) => Judgement::Rejects(Fate::MissingField),
            Err(error) => Judgement::Fails(error),
        }
    }
}

impl Scope for ReadingFor<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        let Reading { topic, payload, message, event, description } = self.reading;
        let part = match name {
            "event" => event.get_or_init(|| data::from_payload(payload).ok()),
            "message" => description.get_or_init(|| message.map(describe)),
            "params" => self.params.get_or_init(|| self.pipeline.trigger.params(topic)),
            _ => return None,
        };
        part.as_ref()
    }
}
