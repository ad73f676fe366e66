//! Which pipelines a message is for. This runs on a scheduler of the broker.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::event::Event;
use super::post::Letter;
use super::rules::Input;
use super::store::KeyId;
use super::tally::Fate;
use super::{Offer, lineage};
use crate::catalog::Entry;
use crate::data::{self, CelError, Scope};
use crate::engine::Engine;
use crate::fault::excerpt;
use crate::host::{Message, Standing};
use crate::pipeline::{Pipeline, Variables, Watch};
use crate::run::context::describe;
use crate::{Receipt, Verdict, access};

/// What a scheduler may read, and the most passes over it that its expressions may make. Together
/// they keep it well under a millisecond.
const MAX_SHORT_BYTES: u64 = 4096;
const MAX_SHORT_WORK: u64 = 16 * MAX_SHORT_BYTES;
/// What a pass costs besides the topic and the payload.
const PASS_BYTES: u64 = 64;

/// How long the calling thread may be held.
#[derive(Clone, Copy, PartialEq)]
pub enum Time {
    /// What is costly to read is left to the journal's thread.
    Short,
    Ample,
}

/// If the message is costly to read, the pipeline that has the most part in that.
pub fn costliest(engine: &Engine, message: &Message) -> Option<Arc<Entry<Pipeline>>> {
    let (catalog, mut passes, mut costliest) = (engine.definitions.current(), 0, None);
    catalog.triggers.for_each_match(&message.topic, |pipeline| {
        passes += u64::from(pipeline.passes);
        costliest = std::cmp::max_by_key(costliest, Some(pipeline), |it| it.map(|it| it.passes));
    });
    costliest.filter(|_| is_costly(message.topic.len() + message.payload.len(), passes)).cloned()
}

pub(super) fn is_costly(bytes: usize, passes: u64) -> bool {
    let bytes = bytes as u64;
    passes > 0 && (bytes > MAX_SHORT_BYTES || passes * (bytes + PASS_BYTES) > MAX_SHORT_WORK)
}

/// Starts a run of each pipeline that the message triggers, or hands it to the pipeline's rules.
pub fn accept(
    engine: &Arc<Engine>,
    time: Time,
    message: Message,
    receipt: impl FnOnce() -> Receipt,
) -> Verdict {
    let (message, runs) = (Arc::new(message), &engine.runs);
    let reading = Reading::new(&message);
    let (mut logs, mut takers) = (Vec::new(), Vec::new());
    let (mut was_heard, mut was_refused) = (false, false);
    engine.definitions.current().triggers.for_each_match(&message.topic, |pipeline| {
        if !may_start(engine, pipeline, &message) {
            return count(engine, pipeline, Fate::Filtered);
        }
        was_heard = true;
        let has_rules = !pipeline.flow.rules.are_none();
        // Nobody reads a payload that is too large, since it is refused.
        let letter =
            if is_costly(message.topic.len() + message.payload.len(), pipeline.passes.into())
                && (time == Time::Short
                    || message.payload.len() as u64 > engine.settings().limits.max_payload_bytes)
            {
                None
            } else {
                match reading.sift(engine, pipeline) {
                    Some(Letter { input: Input::Event(event), .. }) if !has_rules => {
                        let log = runs.submit(engine, pipeline, event.seed);
                        was_refused |= log.is_none();
                        return logs.extend(log);
                    }
                    None => return,
                    letter => letter,
                }
            };
        match runs.obstacle(&message, true, &engine.settings().limits) {
            Some(cause) => {
                runs.refuse(engine, &pipeline.id, &message, cause);
                was_refused = true;
            }
            None => takers.push((pipeline.clone(), letter)),
        }
    });

    let is_kept = (!takers.is_empty()).then(|| {
        let is_kept = Arc::<AtomicBool>::default();
        let offer =
            Offer { message: message.clone(), takers, tick: None, is_kept: is_kept.clone() };
        runs.journal.tell(super::Input::Offer(offer));
        is_kept
    });
    if !was_heard {
        return Verdict::Ignored;
    }
    // At QoS 0 a publisher cannot be told of a refusal, and subscribers should not lose it too.
    if message.qos == 0 || (logs.is_empty() && is_kept.is_none() && !was_refused) {
        return Verdict::Taken;
    }
    if was_refused {
        runs.journal.admit(logs, Box::new(|_| {}));
        return Verdict::Refused;
    }
    runs.journal.admit(logs, on_condition(is_kept, receipt()));
    Verdict::Pending
}

/// The journal takes requests in order, so an earlier offer is settled when the receipt is called.
pub(super) fn on_condition(is_kept: Option<Arc<AtomicBool>>, receipt: Receipt) -> Receipt {
    match is_kept {
        Some(is_kept) => Box::new(move |kept| receipt(kept && is_kept.load(Ordering::Relaxed))),
        None => receipt,
    }
}

pub(super) fn may_start(engine: &Engine, pipeline: &Pipeline, message: &Message) -> bool {
    let may_start = !pipeline.needs_operator || message.provenance.standing == Standing::Operator;
    if !may_start {
        engine.reporter.warn("event_needs_operator", || {
            vec![
                ("pipeline_id", pipeline.id.to_string()),
                ("client_id", message.client_id.clone()),
                ("remedy", access::REMEDY.to_owned()),
            ]
        });
    }
    may_start
}

pub(super) fn count(engine: &Engine, pipeline: &Pipeline, fate: Fate) {
    fate.count(engine.runs.queue.lock().counts_mut(&pipeline.id));
}

/// A message as expressions see it. Each part is made at most once, when it is first read.
pub(super) struct Reading<'a> {
    message: &'a Arc<Message>,
    event: OnceLock<Option<Value>>,
    description: OnceLock<Value>,
}

struct ReadingFor<'a> {
    reading: &'a Reading<'a>,
    pipeline: &'a Pipeline,
    params: OnceLock<Option<Value>>,
}

impl<'a> Reading<'a> {
    pub fn new(message: &'a Arc<Message>) -> Self {
        Self { message, event: OnceLock::new(), description: OnceLock::new() }
    }

    /// What the message means to the pipeline's rules. If it is no event for them, it is counted.
    pub fn sift(&self, engine: &Engine, pipeline: &Entry<Pipeline>) -> Option<Letter> {
        let scope = ReadingFor { reading: self, pipeline, params: OnceLock::new() };
        let reject = |fate| {
            count(engine, pipeline, fate);
            None
        };
        let reject_as_invalid = |reason: String| {
            engine.reporter.warn("event_not_understood", || {
                let topic = excerpt(&self.message.topic, 200);
                vec![("pipeline_id", pipeline.id.to_string()), ("topic", topic), ("reason", reason)]
            });
            reject(Fate::Invalid)
        };
        let holds = match pipeline.trigger.when.as_ref().map_or(Ok(true), |it| it.holds(&scope)) {
            Ok(holds) => holds,
            Err(CelError::Missing) => return reject(Fate::MissingField),
            Err(error) => return reject_as_invalid(format!("trigger.when: {error}")),
        };
        let rules = &pipeline.flow.rules;
        if !holds && !matches!(rules.watch, Some(Watch::Holds(_))) {
            return reject(Fate::Filtered);
        }

        let (message, lineage) = (self.message, lineage(pipeline));
        let key = match &pipeline.flow.key {
            _ if rules.are_none() => KeyId::none(lineage),
            None => KeyId::new(lineage, message.topic.as_bytes()),
            Some(key) => {
                let variables =
                    Variables { pipeline_id: &pipeline.id, step_id: None, message, scope: &scope };
                match key.render(&variables) {
                    Ok(key) => KeyId::new(lineage, &key),
                    Err(fault) => return reject_as_invalid(fault.reason),
                }
            }
        };
        if !holds {
            count(engine, pipeline, Fate::Filtered);
            return Some(Letter { key, input: Input::Clear });
        }
        let event = Event::new(message.clone(), pipeline.trigger.extra(&message.topic));
        Some(Letter { key, input: Input::Event(event) })
    }
}

impl Scope for ReadingFor<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        let Reading { message, event, description } = self.reading;
        match name {
            "event" => event.get_or_init(|| data::from_payload(&message.payload).ok()).as_ref(),
            "message" => Some(description.get_or_init(|| describe(message))),
            "params" => {
                self.params.get_or_init(|| self.pipeline.trigger.params(&message.topic)).as_ref()
            }
            _ => None,
        }
    }
}
