//! Most readings are not worth a run. Where the topic and the payload alone show that, the host
//! need not work out the rest of the message.

use std::sync::OnceLock;

use serde_json::Value;

use super::matching::{count, is_costly};
use super::tally::Fate;
use crate::Interest;
use crate::catalog::Catalog;
use crate::data::{self, CelError, Scope};
use crate::engine::Engine;
use crate::pipeline::{Pipeline, Watch};

struct Glance<'a> {
    topic: &'a str,
    payload: &'a [u8],
    pipeline: &'a Pipeline,
    event: &'a OnceLock<Option<Value>>,
    params: OnceLock<Option<Value>>,
}

/// Counts the message only if every pipeline on its topic turns it down.
pub fn screen(engine: &Engine, catalog: &Catalog, topic: &str, payload: &[u8]) -> Interest {
    let (event, mut passes) = (OnceLock::new(), 0);
    let mut fates = Some(Vec::new());
    catalog.triggers.for_each_match(topic, |pipeline| {
        passes += u64::from(pipeline.passes);
        let glance = Glance { topic, payload, pipeline, event: &event, params: OnceLock::new() };
        let is_cheap = !is_costly(topic.len() + payload.len(), passes);
        fates = fates.take().filter(|_| is_cheap).and_then(|mut fates| {
            fates.push((pipeline, glance.fate()?));
            Some(fates)
        });
    });
    match fates {
        None => Interest::Wanted,
        Some(fates) if fates.is_empty() => Interest::None,
        Some(fates) => {
            fates.into_iter().for_each(|(pipeline, fate)| count(engine, pipeline, fate));
            Interest::TurnedDown
        }
    }
}

impl Glance<'_> {
    /// `None` unless its condition alone ends the matter.
    fn fate(&self) -> Option<Fate> {
        let Pipeline { trigger, flow, needs_operator, .. } = self.pipeline;
        let when = trigger.when.as_ref()?;
        let needs_more = *needs_operator
            || matches!(flow.rules.watch, Some(Watch::Holds(_)))
            || when.variables().any(|name| name == "message");
        match (!needs_more).then(|| when.holds(self))? {
            Ok(false) => Some(Fate::Filtered),
            Err(CelError::Missing) => Some(Fate::MissingField),
            Ok(true) | Err(CelError::Failed(_)) => None,
        }
    }
}

impl Scope for Glance<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        match name {
            "event" => self.event.get_or_init(|| data::from_payload(self.payload).ok()).as_ref(),
            "params" => {
                self.params.get_or_init(|| self.pipeline.trigger.params(self.topic)).as_ref()
            }
            _ => None,
        }
    }
}
