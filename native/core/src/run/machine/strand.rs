//! A position in a list of steps. A step that holds steps has a strand for each of its branches,
//! so a run's position is a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Effect, Failure};
use crate::clock::{self, Millis};
use crate::fault::{Code, Fault};
use crate::pipeline::step::{Branches, Next, OnError, Start};
use crate::pipeline::{Block, Pipeline, Step};
use crate::run::context::{Context, Layer};
use crate::run::record::Address;
use crate::tool::Outcome;

const MAX_BACKOFF_MS: u64 = 3_600_000;

pub struct Strand {
    block: Block,
    branches: Vec<u32>,
    index: usize,
    failed_attempts: u32,
    state: State,
}

enum State {
    Performing,
    Sleeping,
    BackingOff,
    Nested(Box<Group>),
}

pub enum Input<'a> {
    Performed(&'a Outcome),
    Elapsed,
}

/// What strands share while one record is handled.
pub struct Turn<'a> {
    pub pipeline: &'a Pipeline,
    pub context: &'a mut Context,
    pub now: Millis,
    pub effects: &'a mut Vec<Effect>,
}

/// How a step or a strand ended well.
pub enum Exit {
    Done(Option<Value>),
    Break,
}

/// `None` while it is waiting for a record.
type Progress = Option<Result<Exit, Failure>>;

impl Strand {
    pub fn new(block: Block, branches: Vec<u32>) -> Self {
        Self { block, branches, index: 0, failed_attempts: 0, state: State::Performing }
    }

    pub fn current_step(&self) -> Option<Arc<str>> {
        self.block.get(self.index).map(|step| step.id.clone())
    }

    /// Begins steps, from the current one, until one has to wait or the list ends.
    pub fn proceed(&mut self, turn: &mut Turn) -> Progress {
        let block = self.block.clone();
        while let Some(step) = block.get(self.index) {
            let ended = self.begin(step, turn)?;
            if let Err(progress) = self.settle(step, ended, turn) {
                return progress;
            }
        }
        Some(Ok(Exit::Done(None)))
    }

    pub fn deliver(&mut self, address: &Address, input: Input, turn: &mut Turn) -> Progress {
        let block = self.block.clone();
        let step = block.get(self.index)?;
        let ended = match (address.branches.get(self.branches.len()), &mut self.state, input) {
            (Some(branch), State::Nested(group), input) => {
                group.drive(*branch, turn, |strand, turn| strand.deliver(address, input, turn));
                group.proceed(&self.branches, turn)?
            }
            (Some(_), ..) => return None,
            (None, ..) if address.step != step.id => return None,
            (None, State::Performing, Input::Performed(Ok(output))) => {
                Ok(Exit::Done(step.action.result_path().map(|_| step.action.stored(output))))
            }
            (None, State::Performing, Input::Performed(Err(fault))) => {
                Err(failure(step, fault.clone()))
            }
            (None, State::Sleeping, Input::Elapsed) => Ok(Exit::Done(None)),
            (None, State::BackingOff, Input::Elapsed) => return self.proceed(turn),
            (None, State::Nested(_), Input::Elapsed) => Err(failure(
                step,
                Code::Timeout.because("timeout: the step did not end within its timeout_ms"),
            )),
            (None, ..) => return None,
        };
        if matches!(self.state, State::Nested(_)) && step.common.timeout_ms.is_some() {
            turn.effects.push(Effect::Cancel(self.address(step)));
        }
        match self.settle(step, ended, turn) {
            Ok(()) => self.proceed(turn),
            Err(progress) => progress,
        }
    }

    fn begin(&mut self, step: &Step, turn: &mut Turn) -> Progress {
        let timeout_ms = step.common.timeout_ms.map(u64::from);
        let next = match (Start { pipeline: turn.pipeline, step, context: turn.context }).next() {
            Ok(next) => next.unwrap_or(Next::Done(None)),
            Err(fault) => return Some(Err(failure(step, fault))),
        };
        match next {
            Next::Done(result) => return Some(Ok(Exit::Done(result))),
            Next::Break => return Some(Ok(Exit::Break)),
            Next::Perform(work) => {
                turn.effects.push(Effect::Perform {
                    address: self.address(step),
                    timeout_ms,
                    began_at: turn.now,
                    work,
                });
                self.state = State::Performing;
            }
            Next::Sleep { duration_ms } => self.wait(step, duration_ms, State::Sleeping, turn),
            Next::Enter { branches, concurrency } => {
                let mut group = Group::new(branches, concurrency);
                if let Some(ended) = group.proceed(&self.branches, turn) {
                    return Some(ended);
                }
                let nested = State::Nested(Box::new(group));
                match timeout_ms {
                    Some(timeout_ms) => self.wait(step, timeout_ms, nested, turn),
                    None => self.state = nested,
                }
            }
        }
        None
    }

    /// Moves on to the next step, or else says where the strand stands.
    fn settle(
        &mut self,
        step: &Step,
        ended: Result<Exit, Failure>,
        turn: &mut Turn,
    ) -> Result<(), Progress> {
        let result = match ended {
            Ok(Exit::Break) => return Err(Some(Ok(Exit::Break))),
            Ok(Exit::Done(result)) => result,
            Err(failure) => {
                self.failed_attempts += 1;
                if let Some(backoff_ms) = backoff_ms(step, self.failed_attempts, &failure.fault) {
                    self.wait(step, backoff_ms, State::BackingOff, turn);
                    return Err(None);
                }
                if step.common.on_error != Some(OnError::Continue) {
                    return Err(Some(Err(failure)));
                }
                Some(failure.fault.to_json())
            }
        };
        if let Some((path, result)) = step.action.result_path().zip(result) {
            turn.context.write(path, result).map_err(|fault| Some(Err(failure(step, fault))))?;
        }
        (self.index, self.failed_attempts) = (self.index + 1, 0);
        Ok(())
    }

    fn wait(&mut self, step: &Step, duration_ms: u64, state: State, turn: &mut Turn) {
        turn.effects.push(Effect::SetTimer {
            address: self.address(step),
            until: clock::after(turn.now, duration_ms),
        });
        self.state = state;
    }

    fn address(&self, step: &Step) -> Address {
        Address { branches: self.branches.clone(), step: step.id.clone() }
    }
}

fn failure(step: &Step, fault: Fault) -> Failure {
    Failure { step: Some(step.id.clone()), fault }
}

/// The wait before another attempt, if there is to be one. A call whose outcome is unknown is
/// repeated only where its tool allows that, which is not decided here.
fn backoff_ms(step: &Step, failed_attempts: u32, fault: &Fault) -> Option<u64> {
    let retry = step.common.retry.filter(|retry| failed_attempts < retry.attempts.get())?;
    let can_succeed =
        !matches!(fault.code, Code::OutcomeUnknown | Code::InvalidArguments | Code::InvalidKey);
    let doubled = retry.backoff_ms.saturating_mul(2u64.saturating_pow(failed_attempts - 1));
    can_succeed.then(|| doubled.min(MAX_BACKOFF_MS.max(retry.backoff_ms)))
}

/// The branches of one step. After a failure no further branch starts, and those under way end by
/// themselves, so that no call is cut off.
struct Group {
    unstarted: std::vec::IntoIter<(Block, Option<Layer>)>,
    started: u32,
    concurrency: usize,
    running: BTreeMap<u32, (Strand, Option<Layer>)>,
    /// What each item wrote, if the branches are items.
    written: Option<Vec<Value>>,
    failure: Option<Failure>,
    broke: bool,
}

impl Group {
    fn new(branches: Branches, concurrency: usize) -> Self {
        let (unstarted, written): (Vec<_>, _) = match branches {
            Branches::Shared(blocks) => {
                (blocks.into_iter().map(|block| (block, None)).collect(), None)
            }
            Branches::Items(block, items) => {
                let written = vec![Value::Null; items.len()];
                let branch = |item| (block.clone(), Some(Layer { item, ..Layer::default() }));
                (items.into_iter().map(branch).collect(), Some(written))
            }
        };
        let unstarted = unstarted.into_iter();
        Self {
            unstarted,
            started: 0,
            concurrency,
            running: BTreeMap::new(),
            written,
            failure: None,
            broke: false,
        }
    }

    fn proceed(&mut self, outer_branches: &[u32], turn: &mut Turn) -> Progress {
        while self.failure.is_none()
            && self.running.len() < self.concurrency
            && let Some((block, layer)) = self.unstarted.next()
        {
            let branch = self.started;
            self.started += 1;
            self.running
                .insert(branch, (Strand::new(block, [outer_branches, &[branch]].concat()), layer));
            self.drive(branch, turn, Strand::proceed);
        }
        if !self.running.is_empty() {
            return None;
        }
        let written = self.written.take().map(Value::Array);
        written.iter().for_each(|written| turn.context.forget(written));
        Some(match self.failure.take() {
            Some(failure) => Err(failure),
            None if self.broke => Ok(Exit::Break),
            None => Ok(Exit::Done(written)),
        })
    }

    /// Advances one branch, with its item in the context.
    fn drive(
        &mut self,
        branch: u32,
        turn: &mut Turn,
        advance: impl FnOnce(&mut Strand, &mut Turn) -> Progress,
    ) {
        let Some((strand, layer)) = self.running.get_mut(&branch) else { return };
        let has_layer = layer.is_some();
        turn.context.layers.extend(layer.take());
        let progress = advance(strand, turn);
        *layer = turn.context.layers.pop_if(|_| has_layer);
        let Some(ended) = progress else { return };

        if let Some((written, layer)) = self.written.as_mut().zip(layer.take()) {
            written[branch as usize] = layer.written.into();
        }
        self.running.remove(&branch);
        match ended {
            Ok(Exit::Break) => self.broke |= !has_layer,
            Ok(Exit::Done(_)) => {}
            Err(failure) => self.failure = self.failure.take().or(Some(failure)),
        }
    }
}
