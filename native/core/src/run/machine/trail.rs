//! What each step was given and what became of it, noted while a log is replayed to explain it.

use std::collections::HashMap;

use serde_json::Value;

use crate::clock::Millis;
use crate::data;
use crate::fault::{Code, Fault};
use crate::pipeline::Step;
use crate::pipeline::step::{Brief, Next};
use crate::run::context::Stored;
use crate::run::history::Status;
use crate::run::record::{Address, Logged, Record};

const MAX_STEPS: usize = 10_000;
/// A small log can stand for many large inputs.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Trail {
    /// In the order in which they first began.
    pub steps: Vec<Footprint>,
    pub is_truncated: bool,
    places: HashMap<Address, usize>,
    bytes: u64,
}

pub struct Footprint {
    pub address: Address,
    pub type_name: &'static str,
    pub status: Status,
    pub is_skipped: bool,
    pub brief: Brief,
    pub output: Value,
    pub attempts: u32,
    pub failures: Vec<(Millis, Fault)>,
    pub started_at: Millis,
    pub ended_at: Option<Millis>,
    /// What its work added to the log.
    pub records: Vec<Record>,
}

impl Trail {
    pub fn note(&mut self, logged: &Logged) {
        let address = match &logged.record {
            Record::Replied { address, .. }
            | Record::Called { address, .. }
            | Record::Performed { address, .. } => address,
            Record::Asked(request) => &request.spot.address,
            _ => return,
        };
        if let Some(step) = self.footprint(address) {
            step.records.push(logged.record.clone());
        }
    }

    /// `next` is `None` for a step that was skipped, or that could not begin.
    pub(super) fn began(
        &mut self,
        address: Address,
        step: &Step,
        next: Option<&Next>,
        now: Millis,
    ) {
        let mut brief = match next {
            Some(Next::Perform(work)) => work.brief(),
            _ => Brief::default(),
        };
        brief.input = self.afford(brief.input);
        if !self.places.contains_key(&address) {
            if self.steps.len() == MAX_STEPS {
                return self.is_truncated = true;
            }
            self.places.insert(address.clone(), self.steps.len());
            self.steps.push(Footprint::new(address.clone(), step.type_name, now));
        }
        let Some(footprint) = self.footprint(&address) else { return };
        if footprint.status == Status::Completed {
            footprint.records.clear();
        }
        let sleeps = matches!(next, Some(Next::Sleep { .. }));
        footprint.again(if sleeps { Status::Waiting } else { Status::Running });
        (footprint.brief, footprint.is_skipped) = (brief, next.is_none());
    }

    /// A step that holds steps goes on where it failed.
    pub(super) fn resumed(&mut self, address: &Address) {
        if let Some(step) = self.footprint(address) {
            step.again(Status::Running);
        }
    }

    pub(super) fn completed(&mut self, address: &Address, result: Option<&Stored>, now: Millis) {
        let output = self.afford(result.map(Stored::to_json).unwrap_or_default());
        if let Some(step) = self.footprint(address) {
            (step.status, step.output, step.ended_at) = (Status::Completed, output, Some(now));
        }
    }

    pub(super) fn failed(&mut self, address: &Address, fault: &Fault, now: Millis) {
        let Some(step) = self.footprint(address) else { return };
        (step.status, step.is_skipped, step.ended_at) = (Status::Failed, false, Some(now));
        step.failures.push((now, fault.clone()));
        if fault.code == Code::Timeout {
            self.cut_off(Some(address), now);
        }
    }

    pub(super) fn backs_off(&mut self, address: &Address) {
        if let Some(step) = self.footprint(address) {
            (step.status, step.ended_at) = (Status::Waiting, None);
        }
    }

    /// Ends the unfinished steps inside the step at `outer`, or with `None` all of them.
    pub fn cut_off(&mut self, outer: Option<&Address>, now: Millis) {
        for step in self.steps.iter_mut().filter(|step| !step.status.has_ended()) {
            if outer.is_none_or(|outer| outer.encloses(&step.address)) {
                (step.status, step.ended_at) = (Status::Cancelled, Some(now));
            }
        }
    }

    /// The value, or `null` once too much has been kept.
    pub fn afford(&mut self, value: Value) -> Value {
        let bytes = self.bytes + data::measure(&value).bytes;
        if bytes > MAX_BYTES {
            self.is_truncated = true;
            return Value::Null;
        }
        self.bytes = bytes;
        value
    }

    fn footprint(&mut self, address: &Address) -> Option<&mut Footprint> {
        self.steps.get_mut(*self.places.get(address)?)
    }
}

impl Footprint {
    fn new(address: Address, type_name: &'static str, started_at: Millis) -> Self {
        let (is_skipped, brief, output, attempts, failures, ended_at, records) = Default::default();
        Self {
            address,
            type_name,
            status: Status::Running,
            is_skipped,
            brief,
            output,
            attempts,
            failures,
            started_at,
            ended_at,
            records,
        }
    }

    fn again(&mut self, status: Status) {
        (self.status, self.attempts, self.ended_at) = (status, self.attempts + 1, None);
    }
}
