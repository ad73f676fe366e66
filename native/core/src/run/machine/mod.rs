//! A run as a plain state machine: a record goes in, effects come out. It has no clock and does no
//! I/O, so the same log always brings it to the same place.

mod strand;
#[cfg(test)]
mod tests;
mod trail;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::trail::{Footprint, Trail};

use self::strand::{Input, Strand, Turn};
use super::context::Context;
use super::record::{Address, Logged, Record, Seed};
use crate::catalog::Entry;
use crate::clock::Millis;
use crate::fault::{Code, Fault};
use crate::metrics::Steps;
use crate::pipeline::Pipeline;
use crate::pipeline::step::Work;
use crate::session::Usage;

pub enum Effect {
    /// Answer with [`Record::Performed`].
    Perform { address: Address, timeout_ms: Option<u64>, began_at: Millis, work: Box<dyn Work> },
    /// Answer with [`Record::Elapsed`].
    SetTimer { address: Address, until: Millis },
    /// Drop the work and the timers of the step at this address, and of the steps inside it.
    Cancel(Address),
}

impl Effect {
    /// Where the record that answers it belongs.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Perform { address, .. } | Self::SetTimer { address, .. } => Some(address),
            Self::Cancel(_) => None,
        }
    }

    /// Only a step that holds steps cancels anything: its own timer, and what is inside it.
    pub fn can_be_cancelled(&self) -> bool {
        !matches!(self, Self::Perform { address, .. } if address.branches.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub step: Option<Arc<str>>,
    pub fault: Fault,
}

pub struct Run {
    pipeline: Arc<Entry<Pipeline>>,
    pub context: Context,
    /// Of all its model steps.
    pub usage: Usage,
    /// Since they were last taken.
    pub steps: Steps,
    strand: Strand,
    /// What failed, while the `on_failure` steps run.
    failure: Option<Failure>,
    /// Where the steps failed, for a retry to go on from.
    halted: Option<Strand>,
    /// Set once the run has ended; further records, but for a retry, then change nothing.
    pub ending: Option<Result<(), Failure>>,
    /// Only a replay that is to explain the run has one.
    pub trail: Option<Box<Trail>>,
}

impl Run {
    pub fn new(pipeline: Arc<Entry<Pipeline>>, seed: &Seed, max_context_bytes: u64) -> Self {
        let (context, fault) = Context::new(seed, max_context_bytes);
        let ending = fault.map(|fault| Err(Failure { step: None, fault }));
        let strand = Strand::new(pipeline.steps.clone(), Vec::new());
        Self {
            pipeline,
            context,
            usage: Usage::default(),
            steps: Steps::default(),
            strand,
            failure: None,
            halted: None,
            ending,
            trail: None,
        }
    }

    pub fn handle(&mut self, logged: &Logged, effects: &mut Vec<Effect>) {
        let mut resumes = matches!(logged.record, Record::Retried { .. }) && self.reopen();
        if self.ending.is_some() {
            return;
        }
        self.trail.iter_mut().for_each(|trail| trail.note(logged));
        let mut input = match &logged.record {
            Record::Started => None,
            Record::Performed { address, outcome, usage } => {
                usage.iter().for_each(|usage| self.count(&address.step, usage));
                Some((address, Input::Performed(outcome)))
            }
            Record::Elapsed(address) => Some((address, Input::Elapsed)),
            Record::Retried { .. } if resumes => None,
            Record::Aborted(fault) => return self.abort(fault.clone()),
            Record::Cancelled { by } => {
                return self.abort(Code::Cancelled.because(format!("{by} cancelled the run")));
            }
            Record::Received(_)
            | Record::Ordered(_)
            | Record::Asked(_)
            | Record::Retried { .. }
            | Record::Acting(_)
            | Record::Replied { .. }
            | Record::Called { .. }
            | Record::Signalled { .. } => return,
        };
        while self.ending.is_none() {
            let mut turn = Turn {
                pipeline: &self.pipeline,
                context: &mut self.context,
                now: logged.at,
                effects,
                steps: &mut self.steps,
                trail: self.trail.as_deref_mut(),
            };
            let ended = match input.take() {
                Some((address, input)) => self.strand.deliver(address, input, &mut turn),
                None if std::mem::take(&mut resumes) => self.strand.resume(&mut turn),
                None => self.strand.proceed(&mut turn),
            };
            let Some(ended) = ended else { return };
            match (ended, self.failure.take()) {
                (_, Some(failure)) => self.ending = Some(Err(failure)),
                (Ok(_), None) => self.ending = Some(Ok(())),
                (Err(failure), None) => self.recover_from(failure),
            }
        }
    }

    fn abort(&mut self, fault: Fault) {
        self.ending = Some(Err(Failure { step: self.strand.current_step(), fault }));
        self.halted = None;
    }

    /// Goes back to where a step failed the run, if one did.
    fn reopen(&mut self) -> bool {
        let Some(halted) = self.halted.take_if(|_| self.ending.is_some()) else { return false };
        if !self.pipeline.on_failure.is_empty() {
            self.context.disown("error");
        }
        (self.strand, self.ending) = (halted, None);
        true
    }

    fn recover_from(&mut self, failure: Failure) {
        if !self.pipeline.on_failure.is_empty() {
            let Failure { step, fault } = &failure;
            *self.context.own("error") =
                json!({"code": fault.code, "reason": fault.reason, "step": step});
        }
        let on_failure = Strand::new(self.pipeline.on_failure.clone(), Vec::new());
        self.halted = Some(std::mem::replace(&mut self.strand, on_failure));
        self.failure = Some(failure);
    }

    /// Adds to `$.usage.<step>`, since a step can run several times.
    fn count(&mut self, step: &str, usage: &Usage) {
        self.usage += *usage;
        let steps = self.context.own("usage");
        if !steps.is_object() {
            *steps = json!({});
        }
        let mut total = Usage::from_json(&steps[step]);
        total += *usage;
        steps[step] = total.to_json();
    }
}
