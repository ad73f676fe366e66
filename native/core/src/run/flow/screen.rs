//! Most readings are not worth a run. Where the topic and the payload alone show that, the host
//! need not work out the rest of the message.

use super::matching::count;
use super::reading::{Judgement, Reading};
use super::tally::Fate;
use crate::Interest;
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::pipeline::{Pipeline, Watch};

/// Counts the message only if every pipeline on its topic turns it down.
pub fn screen(engine: &Engine, catalog: &Catalog, topic: &str, payload: &[u8]) -> Interest {
    let (reading, mut passes) = (Reading::at_a_glance(topic, payload), 0);
    let mut fates = Some(Vec::new());
    catalog.triggers.for_each_match(topic, |pipeline| {
        passes += u64::from(pipeline.passes);
        fates = fates.take().filter(|_| !reading.is_costly(passes)).and_then(|mut fates| {
            fates.push((pipeline, fate(&reading, pipeline)?));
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

/// `None` unless the pipeline's condition alone ends the matter.
fn fate(reading: &Reading, pipeline: &Pipeline) -> Option<Fate> {
    let when = pipeline.trigger.when.as_ref()?;
    let needs_more = pipeline.needs_operator
        || matches!(pipeline.flow.rules.watch, Some(Watch::Holds(_)))
        || when.variables().any(|name| name == "message");
    match (!needs_more).then(|| reading.scope(pipeline).judge())? {
        Judgement::Rejects(fate) => Some(fate),
        Judgement::Holds | Judgement::Clears | Judgement::Fails(_) => None,
    }
}
