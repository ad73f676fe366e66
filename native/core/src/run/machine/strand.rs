//! A position in a list of steps. A step that holds steps has a strand for each of its branches,
//! so a run's position is a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Effect, Failure, Trail};
use crate::clock::{self, Millis};
use crate::fault::{Code, Fault};
use crate::metrics::Steps;
use crate::pipeline::step::{Branches, Next, OnError, Start};
use crate::pipeline::{Block, Pipeline, Step};
use crate::run::context::{Context, Layer, Stored};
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
    pub steps: &'a mut Steps,
    pub trail: Option<&'a mut Trail>,
}

/// How a step or a strand ended well.
pub enum Exit {
    Done(Option<Stored>),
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
        self.go_on(step, ended, turn)
    }

    /// Goes on at the step that failed. Inside it, only the branches that did not finish do.
    pub fn resume(&mut self, turn: &mut Turn) -> Progress {
        let block = self.block.clone();
        let step = block.get(self.index)?;
        let address = self.address(step);
        self.failed_attempts = 0;
        match &mut self.state {
            State::Nested(group) if group.is_unfinished() => {
                turn.trail.iter_mut().for_each(|trail| trail.resumed(&address));
                turn.effects.extend(step.common.timeout_ms.map(|timeout_ms| Effect::SetTimer {
                    address,
                    until: clock::after(turn.now, timeout_ms.get()),
                }));
                group.resume(turn);
                let ended = group.proceed(&self.branches, turn)?;
                self.go_on(step, ended, turn)
            }
            _ => self.proceed(turn),
        }
    }

    fn go_on(&mut self, step: &Step, ended: Result<Exit, Failure>, turn: &mut Turn) -> Progress {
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
        let next = Start { pipeline: turn.pipeline, step, context: turn.context }.next();
        if let Some(trail) = &mut turn.trail {
            let next = next.as_ref().ok().and_then(Option::as_ref);
            trail.began(self.address(step), step, next, turn.now);
        }
        self.state = State::Performing;
        let next = match next {
            Ok(next) => next.unwrap_or(Next::Done(None)),
            Err(fault) => return Some(Err(failure(step, fault))),
        };
        match next {
            Next::Done(result) => return Some(Ok(Exit::Done(result.map(Stored::Value)))),
            Next::Break => return Some(Ok(Exit::Break)),
            Next::Perform(work) => {
                turn.effects.push(Effect::Perform {
                    address: self.address(step),
                    timeout_ms,
                    began_at: turn.now,
                    work,
                });
            }
            Next::Sleep { duration_ms } => self.wait(step, duration_ms, State::Sleeping, turn),
            Next::Enter { branches, concurrency } => {
                let mut group = Group::new(branches, concurrency);
                let progress = group.proceed(&self.branches, turn);
                let nested = State::Nested(Box::new(group));
                match timeout_ms.filter(|_| progress.is_none()) {
                    Some(timeout_ms) => self.wait(step, timeout_ms, nested, turn),
                    None => self.state = nested,
                }
                return progress;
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
        if let Some(trail) = &mut turn.trail {
            let (address, now) = (self.address(step), turn.now);
            match &ended {
                Ok(Exit::Done(result)) => trail.completed(&address, result.as_ref(), now),
                Ok(Exit::Break) => trail.completed(&address, None, now),
                Err(failure) => trail.failed(&address, &failure.fault, now),
            }
        }
        *(if ended.is_ok() { &mut turn.steps.completed } else { &mut turn.steps.failed }) += 1;
        let result = match ended {
            Ok(Exit::Break) => return Err(Some(Ok(Exit::Break))),
            Ok(Exit::Done(result)) => result,
            Err(failure) => {
                self.failed_attempts += 1;
                let backoff_ms = backoff_ms(step, self.failed_attempts, &failure.fault);
                if backoff_ms.is_none() && step.common.on_error != Some(OnError::Continue) {
                    return Err(Some(Err(failure)));
                }
                if let State::Nested(group) = &mut self.state {
                    group.give_up(turn.context);
                }
                if let Some(backoff_ms) = backoff_ms {
                    turn.trail.iter_mut().for_each(|trail| trail.backs_off(&self.address(step)));
                    self.wait(step, backoff_ms, State::BackingOff, turn);
                    return Err(None);
                }
                Some(Stored::Value(failure.fault.to_json()))
            }
        };
        if let Some((path, result)) = step.action.result_path().zip(result)
            && let Err(fault) = turn.context.write(path, result)
        {
            let (address, now) = (self.address(step), turn.now);
            turn.trail.iter_mut().for_each(|trail| trail.failed(&address, &fault, now));
            return Err(Some(Err(failure(step, fault))));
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
    let can_succeed = !matches!(
        fault.code,
        Code::OutcomeUnknown
            | Code::InvalidArguments
            | Code::InvalidKey
            | Code::ApprovalRefused
            | Code::ApprovalExpired
    );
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
    /// The branches that failed, for a retry to go on with.
    halted: BTreeMap<u32, (Strand, Option<Layer>)>,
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
            halted: BTreeMap::new(),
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
        if let Some(failure) = self.failure.take() {
            return Some(Err(failure));
        }
        let written = self.written.take().map(Value::Array);
        written.iter().for_each(|written| turn.context.forget(written));
        Some(Ok(if self.broke { Exit::Break } else { Exit::Done(written.map(Stored::Value)) }))
    }

    fn is_unfinished(&self) -> bool {
        !(self.halted.is_empty() && self.running.is_empty())
    }

    /// Branches that still count as running were cut off by the step's time-out.
    fn resume(&mut self, turn: &mut Turn) {
        self.failure = None;
        self.running.append(&mut self.halted);
        for branch in self.running.keys().copied().collect::<Vec<_>>() {
            self.drive(branch, turn, Strand::resume);
        }
    }

    /// Stops counting what the items of a failed step wrote, since no retry will go on with it.
    fn give_up(&mut self, context: &mut Context) {
        self.written.take().into_iter().flatten().for_each(|written| context.forget(&written));
        for (_, (_, layer)) in std::mem::take(&mut self.halted) {
            layer.into_iter().for_each(|layer| context.forget(&layer.written.into()));
        }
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

        let Some((strand, layer)) = self.running.remove(&branch) else { return };
        match ended {
            Ok(exit) => {
                self.broke |= matches!(exit, Exit::Break) && !has_layer;
                if let Some((written, layer)) = self.written.as_mut().zip(layer) {
                    written[branch as usize] = layer.written.into();
                }
            }
            Err(failure) => {
                self.failure = self.failure.take().or(Some(failure));
                self.halted.insert(branch, (strand, layer));
            }
        }
    }
}
