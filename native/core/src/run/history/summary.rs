//! What a list shows of a run, and what it can be filtered by.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::clock::Millis;
use crate::fault::{Code, excerpt};
use crate::run::log::{Log, State};
use crate::run::machine::Failure;
use crate::run::order::Requester;
use crate::run::record::Record;
use crate::session::Usage;

const MAX_REASON_BYTES: usize = 2000;

/// Stored by position: add new ones last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub iid: Uuid,
    pub subject: Subject,
    pub status: Status,
    pub is_dry_run: bool,
    /// These two are unknown until the run's event has been read.
    pub trace_id: Option<Arc<str>>,
    pub origin: Option<Requester>,
    pub ended_at: Option<Millis>,
    pub usage: Usage,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Pipeline { id: Arc<str>, version: u64 },
    Tool(Arc<str>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    /// An iid starts with its run's first millisecond, so this is a span of time too.
    pub iids: Range<u128>,
    pub pipeline_id: Option<String>,
    pub tool: Option<String>,
    pub status: Option<Status>,
    pub trace_id: Option<String>,
}

impl Status {
    pub fn after(failure: Option<&Failure>) -> Self {
        match failure {
            None => Self::Completed,
            Some(failure) if failure.fault.code == Code::Cancelled => Self::Cancelled,
            Some(_) => Self::Failed,
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Summary {
    pub(in crate::run) fn of(log: &Log, state: &State, has_turn: bool) -> Self {
        let caller = log.caller.get();
        let only_waits = state.working == 0 && !state.deadlines.is_empty();
        let status = match state.ended_at {
            Some(_) => Status::after(state.failure.as_deref()),
            None if has_turn && !only_waits => Status::Running,
            None => Status::Waiting,
        };
        let subject = match caller.and_then(|caller| caller.direct_tool()) {
            Some(tool) => Subject::Tool(tool.clone()),
            None => Subject::Pipeline {
                id: log.pipeline.id.clone(),
                version: log.pipeline.stamp.version,
            },
        };
        Self {
            iid: log.iid,
            subject,
            status,
            is_dry_run: caller.is_some_and(|caller| caller.pins().is_some()),
            trace_id: caller.map(|caller| caller.trace_id.clone()),
            origin: caller.map(|caller| caller.origin.clone()),
            ended_at: state.ended_at,
            usage: usage(state.records.iter().map(|logged| &logged.record)),
            failure: state.failure.as_deref().map(abridge),
        }
    }

    /// Whether it is a pipeline's run in earnest.
    pub fn is_real_run(&self) -> bool {
        !self.is_dry_run && matches!(self.subject, Subject::Pipeline { .. })
    }

    pub fn to_json(&self, node: &str) -> Value {
        let (pipeline_id, version, tool) = match &self.subject {
            Subject::Pipeline { id, version } => (Some(id), Some(version), None),
            Subject::Tool(tool) => (None, None, Some(tool)),
        };
        let (started_at, failure) = (started_at(self.iid), self.failure.as_ref());
        json!({
            "iid": self.iid,
            "pipeline_id": pipeline_id,
            "version": version,
            "tool": tool,
            "status": self.status,
            "dry_run": self.is_dry_run,
            "trace_id": self.trace_id,
            "caller": self.origin.as_ref().map(Requester::to_json),
            "node": node,
            "started_at": started_at,
            "ended_at": self.ended_at,
            "duration_ms": self.ended_at.map(|ended_at| (ended_at - started_at).max(0)),
            "usage": self.usage.to_json(),
            "code": failure.map(|failure| failure.fault.code),
            "reason": failure.map(|failure| &failure.fault.reason),
            "step": failure.map(|failure| &failure.step),
        })
    }
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Pipeline { id: name, .. } | Self::Tool(name) => name,
        }
    }
}

impl Filter {
    pub fn of(iids: Range<u128>) -> Self {
        Self { iids, pipeline_id: None, tool: None, status: None, trace_id: None }
    }

    /// The lowest iid of a run that began at `time`.
    pub fn first_iid(time: Millis) -> u128 {
        (time.clamp(0, (1 << 48) - 1) as u128) << 80
    }

    /// Leaves the iid aside.
    pub fn admits(&self, summary: &Summary) -> bool {
        let (wanted, unwanted) = match summary.subject {
            Subject::Pipeline { .. } => (&self.pipeline_id, &self.tool),
            Subject::Tool(_) => (&self.tool, &self.pipeline_id),
        };
        unwanted.is_none()
            && wanted.as_deref().is_none_or(|name| name == summary.subject.name())
            && self.status.is_none_or(|status| status == summary.status)
            && (self.trace_id.is_none() || self.trace_id.as_deref() == summary.trace_id.as_deref())
    }
}

pub fn usage<'a>(records: impl IntoIterator<Item = &'a Record>) -> Usage {
    let mut total = Usage::default();
    for record in records {
        if let Record::Performed { usage: Some(usage), .. } = record {
            total += *usage;
        }
    }
    total
}

pub fn started_at(iid: Uuid) -> Millis {
    (iid.as_u128() >> 80) as Millis
}

/// The whole reason stays in the run's records.
pub fn abridge(Failure { step, fault }: &Failure) -> Failure {
    Failure {
        step: step.clone(),
        fault: fault.code.because(excerpt(&fault.reason, MAX_REASON_BYTES)),
    }
}
