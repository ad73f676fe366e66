//! Which pipelines a message is for. This runs on a scheduler of the broker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::event::Event;
use super::post::Letter;
use super::reading::{Judgement, Reading};
use super::rules::Input;
use super::store::KeyId;
use super::tally::Fate;
use super::{Offer, lineage};
use crate::catalog::Entry;
use crate::engine::Engine;
use crate::fault::excerpt;
use crate::host::{Message, Standing};
use crate::pipeline::{Pipeline, Variables};
use crate::{Receipt, Verdict, access};

/// Starting more runs than this could hold a scheduler for a millisecond.
const MAX_SHORT_PIPELINES: u32 = 100;

/// How long the calling thread may be held.
#[derive(Clone, Copy, PartialEq)]
pub enum Time {
    /// What is costly to read is left to the journal's thread.
    Short,
    Ample,
}

/// If the message is costly to read or to hand out, the pipeline that has the most part in that.
pub fn costliest(engine: &Engine, message: &Message) -> Option<Arc<Entry<Pipeline>>> {
    let (catalog, mut costliest) = (engine.definitions.current(), None);
    let (mut pipelines, mut passes) = (0, 0);
    catalog.triggers.for_each_match(&message.topic, |pipeline| {
        (pipelines, passes) = (pipelines + 1, passes + u64::from(pipeline.passes));
        costliest = std::cmp::max_by_key(costliest, Some(pipeline), |it| it.map(|it| it.passes));
    });
    let is_costly = pipelines > MAX_SHORT_PIPELINES || Reading::new(message).is_costly(passes);
    costliest.filter(|_| is_costly).cloned()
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
        let letter = if reading.is_costly(pipeline.passes.into())
            && (time == Time::Short
                || message.payload.len() as u64 > engine.settings().limits.max_payload_bytes)
        {
            None
        } else {
            match sift(engine, pipeline, &message, &reading) {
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

/// What the message means to the pipeline's rules. If it is no event for them, it is counted.
pub(super) fn sift(
    engine: &Engine,
    pipeline: &Entry<Pipeline>,
    message: &Arc<Message>,
    reading: &Reading,
) -> Option<Letter> {
    let reject = |fate| {
        count(engine, pipeline, fate);
        None
    };
    let reject_as_invalid = |reason: String| {
        engine.reporter.warn("event_not_understood", || {
            let topic = excerpt(&message.topic, 200);
            vec![("pipeline_id", pipeline.id.to_string()), ("topic", topic), ("reason", reason)]
        });
        reject(Fate::Invalid)
    };
    let scope = reading.scope(pipeline);
    let holds = match scope.judge() {
        Judgement::Holds => true,
        Judgement::Clears => false,
        Judgement::Rejects(fate) => return reject(fate),
        Judgement::Fails(error) => return reject_as_invalid(format!("trigger.when: {error}")),
    };

    let lineage = lineage(pipeline);
    let key = match &pipeline.flow.key {
        _ if pipeline.flow.rules.are_none() => KeyId::none(lineage),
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
