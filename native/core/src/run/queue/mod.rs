//! Every unfinished run of this node, and whose turn it is. Pipelines take turns, and none can use
//! up a bound that the others need.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use foldhash::fast::RandomState;
use serde::Serialize;
use uuid::Uuid;

use super::log::Log;
use crate::settings::Limits;

/// The memory that a waiting run holds besides its event.
const OVERHEAD_BYTES: u64 = 768;

#[derive(Default)]
pub struct Queue {
    /// No run starts until the host is ready, or once the agent is stopping.
    pub is_open: bool,
    members: HashMap<Uuid, Member, RandomState>,
    lanes: HashMap<Arc<str>, Lane, RandomState>,
    /// The pipelines that have waiting runs.
    turns: VecDeque<Arc<str>>,
    total: Load,
    /// The pipelines that [`Self::take_news`] is to tell of.
    stirred: Vec<Arc<str>>,
}

struct Member {
    log: Arc<Log>,
    phase: Phase,
    has_started: bool,
    is_journaled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    Running,
    Parked,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Uuid>,
    load: Load,
    counts: Counts,
    is_stirred: bool,
}

#[derive(Default)]
struct Load {
    running: u64,
    running_bytes: u64,
    /// Parked runs count here too.
    waiting: u64,
    waiting_bytes: u64,
    journal_bytes: u64,
}

/// Since the agent started. `received` is always `started + waiting + refused + filtered + merged +
/// dropped`, and `started` is always `running + parked + completed + failed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub received: u64,
    pub refused: u64,
    pub waiting: u64,
    pub started: u64,
    pub running: u64,
    pub parked: u64,
    pub completed: u64,
    pub failed: u64,
    /// Of those waiting, the events that a key's rules hold.
    pub held: u64,
    pub filtered: u64,
    /// Of those filtered, the events that lack a field of `trigger.when`.
    pub missing_field: u64,
    /// Of those filtered, the events for which `trigger.when` or `flow.key` failed.
    pub invalid: u64,
    /// Events for which another one's run stands.
    pub merged: u64,
    pub dropped: u64,
    /// Of those dropped.
    pub duplicates: u64,
    /// Of those dropped.
    pub throttled: u64,
}

impl Queue {
    /// Returns whether the run is to start now, or the name of the limit that refuses it.
    pub fn admit(
        &mut self,
        log: &Arc<Log>,
        is_journaled: bool,
        limits: &Limits,
    ) -> Result<bool, &'static str> {
        self.take_in(log, is_journaled, limits, exceeded_limit)
    }

    /// Takes in a journaled run whose events have been acknowledged, whatever the limits on waiting.
    /// Returns whether it is to start now.
    pub fn release(&mut self, log: &Arc<Log>, limits: &Limits) -> bool {
        self.take_in(log, true, limits, |_, _, _, _| None) == Ok(true)
    }

    fn take_in(
        &mut self,
        log: &Arc<Log>,
        is_journaled: bool,
        limits: &Limits,
        check: impl Fn(&Load, &Load, &Load, &Limits) -> Option<&'static str>,
    ) -> Result<bool, &'static str> {
        let lane = self.lanes.entry(log.pipeline.id.clone()).or_default();
        let may_start = self.is_open
            && lane.waiting.is_empty()
            && has_room_to_run(&lane.load, &self.total, log, limits);
        let phase = if may_start { Phase::Running } else { Phase::Waiting };
        let member = Member { log: log.clone(), phase, has_started: may_start, is_journaled };
        if let Some(limit) = check(&lane.load, &self.total, &member.load(), limits) {
            return Err(limit);
        }
        lane.counts.received += 1;
        self.enter(member, VecDeque::push_back);
        Ok(may_start)
    }

    /// The limit that this many more journaled runs of a pipeline would exceed.
    pub fn obstacle(&self, pipeline_id: &str, runs: u64, limits: &Limits) -> Option<&'static str> {
        let lane = &self.lanes.get(pipeline_id)?.load;
        let places = u64::from(limits.max_runs_per_pipeline).saturating_sub(lane.running);
        let waiting = if lane.waiting == 0 { runs.saturating_sub(places) } else { runs };
        let (waiting_bytes, journal_bytes) = (waiting * OVERHEAD_BYTES, runs * OVERHEAD_BYTES);
        let added = Load { waiting, waiting_bytes, journal_bytes, ..Load::default() };
        exceeded_limit(lane, &self.total, &added, limits)
    }

    pub fn refuse(&mut self, pipeline_id: &Arc<str>) {
        let counts = self.counts_mut(pipeline_id);
        counts.received += 1;
        counts.refused += 1;
    }

    pub fn counts_mut(&mut self, pipeline_id: &Arc<str>) -> &mut Counts {
        let lane = self.lanes.entry(pipeline_id.clone()).or_default();
        lane.stir(pipeline_id, &mut self.stirred);
        &mut lane.counts
    }

    /// Takes in a run from the journal, ahead of those that are waiting.
    pub fn recover(&mut self, log: Arc<Log>) {
        self.lanes.entry(log.pipeline.id.clone()).or_default().counts.received += 1;
        self.enter(
            Member { log, phase: Phase::Waiting, has_started: false, is_journaled: true },
            VecDeque::push_front,
        );
    }

    pub fn park(&mut self, iid: Uuid) {
        if let Some(member) = self.leave(iid) {
            self.enter(
                Member { phase: Phase::Parked, is_journaled: true, ..member },
                VecDeque::push_back,
            );
        }
    }

    /// Has a parked run wait for a turn, ahead of new ones.
    pub fn wake(&mut self, iid: Uuid) {
        if self.members.get(&iid).is_some_and(|member| member.phase == Phase::Parked)
            && let Some(member) = self.leave(iid)
        {
            self.enter(Member { phase: Phase::Waiting, ..member }, VecDeque::push_front);
        }
    }

    pub fn end(&mut self, iid: Uuid, has_completed: bool) {
        if let Some(lane) =
            self.leave(iid).and_then(|member| self.lanes.get_mut(&member.log.pipeline.id))
        {
            lane.counts.started += 1;
            *(if has_completed { &mut lane.counts.completed } else { &mut lane.counts.failed }) +=
                1;
        }
    }

    /// A waiting run that may start now.
    pub fn next(&mut self, limits: &Limits) -> Option<Arc<Log>> {
        let may_start = |pipeline_id: &Arc<str>| {
            let lane = self.lanes.get(pipeline_id)?;
            let first = self.members.get(lane.waiting.front()?)?;
            Some(self.is_open && has_room_to_run(&lane.load, &self.total, &first.log, limits))
        };
        let turn =
            self.turns.iter().position(|pipeline_id| may_start(pipeline_id) == Some(true))?;
        let pipeline_id = self.turns.remove(turn)?;
        let lane = self.lanes.get_mut(&pipeline_id)?;
        let iid = lane.waiting.pop_front()?;
        if !lane.waiting.is_empty() {
            self.turns.push_back(pipeline_id);
        }
        self.begin(iid)
    }

    /// Takes a waiting run out of its line to start it now.
    pub fn expedite(&mut self, iid: Uuid) -> Option<Arc<Log>> {
        let pipeline_id = self.get(iid)?.pipeline.id.clone();
        let line = &mut self.lanes.get_mut(&pipeline_id)?.waiting;
        line.remove(line.iter().position(|other| *other == iid)?);
        if line.is_empty() {
            self.turns.retain(|other| *other != pipeline_id);
        }
        self.begin(iid)
    }

    fn begin(&mut self, iid: Uuid) -> Option<Arc<Log>> {
        let member = self.leave(iid)?;
        let log = member.log.clone();
        self.enter(
            Member { phase: Phase::Running, has_started: true, ..member },
            VecDeque::push_back,
        );
        Some(log)
    }

    pub fn running(&self) -> u64 {
        self.total.running
    }

    /// Whether runs may start, and none is in flight or waiting for a turn.
    pub fn is_at_rest(&self) -> bool {
        self.is_open && self.total.running == 0 && self.turns.is_empty()
    }

    pub fn has_turn(&self, iid: Uuid) -> bool {
        self.members.get(&iid).is_some_and(|member| member.phase == Phase::Running)
    }

    /// Each run, and whether it has its turn.
    pub fn members(&self) -> impl Iterator<Item = (Uuid, &Arc<Log>, bool)> {
        self.members.iter().map(|(iid, member)| (*iid, &member.log, member.phase == Phase::Running))
    }

    pub fn get(&self, iid: Uuid) -> Option<&Arc<Log>> {
        self.members.get(&iid).map(|member| &member.log)
    }

    pub fn logs(&self) -> impl Iterator<Item = &Arc<Log>> {
        self.members.values().map(|member| &member.log)
    }

    pub fn counts(&self) -> impl Iterator<Item = (&Arc<str>, Counts)> {
        self.lanes.iter().map(|(pipeline_id, lane)| (pipeline_id, lane.counts))
    }

    /// The counts of the pipelines that have had events or runs at any time since the last call.
    pub fn take_news(&mut self) -> Vec<(Arc<str>, Counts)> {
        let mut news = Vec::new();
        self.stirred.retain(|pipeline_id| {
            let Some(lane) = self.lanes.get_mut(pipeline_id) else { return false };
            news.push((pipeline_id.clone(), lane.counts));
            lane.is_stirred = lane.counts.running + lane.counts.waiting > 0;
            lane.is_stirred
        });
        news
    }

    /// Drops the counts of the pipelines that are gone, unless they have unfinished runs, or
    /// events that no rule dropped, which nothing else counts.
    pub fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.lanes.retain(|pipeline_id, Lane { counts, .. }| {
            counts.running + counts.waiting + counts.parked > 0
                || counts.dropped > counts.duplicates + counts.throttled
                || !is_gone(pipeline_id)
        });
        self.stirred.retain(|pipeline_id| self.lanes.contains_key(pipeline_id));
    }

    fn enter(&mut self, member: Member, line_up: fn(&mut VecDeque<Uuid>, Uuid)) {
        let lane = self.lanes.entry(member.log.pipeline.id.clone()).or_default();
        lane.stir(&member.log.pipeline.id, &mut self.stirred);
        if member.phase == Phase::Waiting {
            if lane.waiting.is_empty() {
                self.turns.push_back(member.log.pipeline.id.clone());
            }
            line_up(&mut lane.waiting, member.log.iid);
        }
        if member.phase == Phase::Running {
            member.log.join_line();
        }
        member.tally(lane, &mut self.total, |sum, part| *sum += part);
        self.members.insert(member.log.iid, member);
    }

    /// The run must not be in its lane's line.
    fn leave(&mut self, iid: Uuid) -> Option<Member> {
        let member = self.members.remove(&iid)?;
        drop(member.log.take_place());
        member.tally(self.lanes.get_mut(&member.log.pipeline.id)?, &mut self.total, |sum, part| {
            *sum -= part
        });
        Some(member)
    }
}

impl Lane {
    fn stir(&mut self, pipeline_id: &Arc<str>, stirred: &mut Vec<Arc<str>>) {
        if !std::mem::replace(&mut self.is_stirred, true) {
            stirred.push(pipeline_id.clone());
        }
    }
}

impl Member {
    fn load(&self) -> Load {
        let weight = self.log.weight;
        let journal_bytes = if self.is_journaled { weight + OVERHEAD_BYTES } else { 0 };
        let waiting_bytes = OVERHEAD_BYTES + if self.is_journaled { 0 } else { weight };
        match self.phase {
            Phase::Running => {
                Load { running: 1, running_bytes: weight, journal_bytes, ..Load::default() }
            }
            Phase::Waiting | Phase::Parked => {
                Load { waiting: 1, waiting_bytes, journal_bytes, ..Load::default() }
            }
        }
    }

    /// Adds the run to every sum that it is part of, or takes it out.
    fn tally(&self, lane: &mut Lane, total: &mut Load, apply: fn(&mut u64, u64)) {
        let part = self.load();
        for sum in [&mut lane.load, total] {
            apply(&mut sum.running, part.running);
            apply(&mut sum.running_bytes, part.running_bytes);
            apply(&mut sum.waiting, part.waiting);
            apply(&mut sum.waiting_bytes, part.waiting_bytes);
            apply(&mut sum.journal_bytes, part.journal_bytes);
        }
        let counts = &mut lane.counts;
        apply(&mut counts.started, self.has_started.into());
        match self.phase {
            Phase::Running => apply(&mut counts.running, 1),
            _ if self.has_started => apply(&mut counts.parked, 1),
            _ => apply(&mut counts.waiting, 1),
        }
    }
}

/// The events of runs in flight may take as many bytes as those that wait, a quarter for each
/// pipeline. A pipeline with no run in flight is not held back by the bytes of others.
fn has_room_to_run(lane: &Load, total: &Load, log: &Log, limits: &Limits) -> bool {
    let has_bytes = lane.running_bytes + log.weight <= limits.max_waiting_bytes / 4
        && total.running_bytes + log.weight <= limits.max_waiting_bytes;
    lane.running < limits.max_runs_per_pipeline.into()
        && total.running < limits.max_runs.into()
        && (has_bytes || lane.running == 0)
}

fn exceeded_limit(
    lane: &Load,
    total: &Load,
    added: &Load,
    limits: &Limits,
) -> Option<&'static str> {
    let bounds = [
        (
            "limits.max_waiting_per_pipeline",
            added.waiting,
            lane.waiting,
            limits.max_waiting_per_pipeline.into(),
        ),
        ("limits.max_waiting", added.waiting, total.waiting, limits.max_waiting.into()),
        (
            "limits.max_waiting_bytes",
            added.waiting_bytes,
            lane.waiting_bytes,
            limits.max_waiting_bytes / 2,
        ),
        (
            "limits.max_waiting_bytes",
            added.waiting_bytes,
            total.waiting_bytes,
            limits.max_waiting_bytes,
        ),
        (
            "limits.max_journal_bytes",
            added.journal_bytes,
            lane.journal_bytes,
            limits.max_journal_bytes / 2,
        ),
        (
            "limits.max_journal_bytes",
            added.journal_bytes,
            total.journal_bytes,
            limits.max_journal_bytes,
        ),
    ];
    bounds
        .into_iter()
        .find(|(_, added, used, most)| *added > 0 && used + added > *most)
        .map(|(name, ..)| name)
}

#[cfg(test)]
mod tests;
