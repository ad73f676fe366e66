//! Calls that wait for a person.
//!
//! A request and its decision are records in the run's log, so they last as the run does.
//! [`Approvals`] only lists the open requests; a run that is replayed enters its own again.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Call, Caller, Instance};
use crate::clock::{self, Millis};
use crate::data::{self, Cel, Scope, value_as_text};
use crate::definition::Invalid;
use crate::fault::{Code, Fault};
use crate::outbox::Tree;
use crate::run::{Address, Log, Record, Spot};

/// The memory that an open request holds besides its arguments.
const OVERHEAD_BYTES: u64 = 512;

/// Has each call wait until a person approves it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"within_ms\": 3600000}")]
pub struct ApprovalConfig {
    /// How long a call waits for a decision. Silence is a refusal.
    within_ms: NonZeroU64,
    /// A CEL condition over `args`, such as `args.payload.litres > 100`. Without it, or if it cannot
    /// be evaluated, every call needs approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
}

pub struct Policy {
    within_ms: u64,
    condition: Option<Cel>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The run's iid, a dash and eight digits.
    pub id: String,
    pub spot: Spot,
    tool: Arc<str>,
    #[serde(with = "value_as_text")]
    args: Value,
    requested_at: Millis,
    expires_at: Millis,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub approve: bool,
    pub note: Option<String>,
    pub decided_by: String,
    pub decided_at: Millis,
}

#[derive(Default)]
pub struct Approvals(Mutex<Board>);

#[derive(Default)]
struct Board {
    /// By id, which keeps those of one run together.
    open: BTreeMap<String, Open>,
    bytes: u64,
}

#[derive(Clone)]
struct Open {
    request: Arc<Request>,
    pipeline_id: Arc<str>,
    caller: Arc<Caller>,
    bytes: u64,
    /// Set before it reaches the log, so that a second decision or the deadline finds it.
    decision: Option<Decision>,
}

struct Arguments<'a>(&'a Value);

impl Scope for Arguments<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        (name == "args").then_some(self.0)
    }
}

impl ApprovalConfig {
    pub fn compile(&self) -> Result<Policy, Invalid> {
        let condition = self.when.as_deref().map(|source| Cel::compile("approval.when", source));
        Ok(Policy { within_ms: self.within_ms.get(), condition: condition.transpose()? })
    }
}

impl Instance {
    /// How long a call with these arguments may wait for approval, if it needs that.
    pub fn approval_within_ms(&self, args: &Value) -> Option<u64> {
        let Policy { within_ms, condition } = self.approval.as_ref()?;
        let applies = |condition: &Cel| condition.holds(&Arguments(args)).unwrap_or(true);
        condition.as_ref().is_none_or(applies).then_some(*within_ms)
    }
}

/// The run that a request belongs to.
pub fn iid_of(id: &str) -> Option<Uuid> {
    Uuid::try_parse(id.rsplit_once('-')?.0).ok()
}

/// Returns once the call may be made.
pub(super) async fn obtain(
    instance: &Instance,
    call: &Call<'_>,
    (log, spot): &(&Arc<Log>, Spot),
    args: &Value,
) -> Result<(), Fault> {
    // A request stands even if the tool has changed since.
    let earlier = log.request_at(spot).filter(|request| request.args == *args);
    let is_new = earlier.is_none();
    let new = || Some(Request::new(log, spot, instance, args, instance.approval_within_ms(args)?));
    let Some(request) = earlier.or_else(new) else { return Ok(()) };
    // Boxed, so that the calls that need no approval stay small.
    Box::pin(await_decision(call, log, request, is_new)).await
}

async fn await_decision(
    call: &Call<'_>,
    log: &Arc<Log>,
    request: Arc<Request>,
    is_new: bool,
) -> Result<(), Fault> {
    let (approvals, runs) = (&call.engine.approvals, &call.engine.runs);
    let open = Open {
        request: request.clone(),
        pipeline_id: log.pipeline.id.clone(),
        caller: Arc::new(call.caller.clone()),
        bytes: OVERHEAD_BYTES + data::measure(&request.args).bytes,
        decision: None,
    };
    if is_new {
        if approvals.0.lock().bytes + open.bytes > call.engine.settings().limits.max_waiting_bytes {
            return Err(Code::Overloaded
                .because("too many calls wait for approval (limits.max_waiting_bytes)"));
        }
        runs.record_safely(log, Record::Asked(request.clone())).await?;
    }
    let mut signal = log.signal(&request.id);
    if signal.is_none() {
        approvals.enter(open.clone());
    }
    if is_new && let Some(topic) = call.engine.outbox.heard(Tree::Pipe, &["approvals", &request.id])
    {
        let mut announcement = open.to_json();
        announcement["type"] = "approval_requested".into();
        call.engine.outbox.report(topic, call.caller.lane, &announcement).await;
    }

    if signal.is_none() {
        signal = log.await_signal(&request.spot.address, &request.id, request.expires_at).await;
    }
    let claimed = approvals.0.lock().remove(&request.id).and_then(|open| open.decision);
    request.judge(signal.and_then(|signal| Decision::deserialize(signal).ok()).or(claimed))
}

impl Request {
    fn new(log: &Log, spot: &Spot, instance: &Instance, args: &Value, within_ms: u64) -> Arc<Self> {
        let requested_at = clock::now();
        Arc::new(Self {
            id: format!("{}-{:08x}", log.iid, rand::random::<u32>()),
            spot: spot.clone(),
            tool: instance.reference.clone(),
            args: args.clone(),
            requested_at,
            expires_at: clock::after(requested_at, within_ms),
        })
    }

    fn judge(&self, decision: Option<Decision>) -> Result<(), Fault> {
        let (tool, within_ms) = (&self.tool, self.expires_at - self.requested_at);
        match decision {
            Some(Decision { approve: true, .. }) => Ok(()),
            Some(Decision { note, .. }) => {
                let note = note.map(|note| format!(": {note}")).unwrap_or_default();
                Err(Code::ApprovalRefused.because(format!(
                    "{tool} was not called, because a person refused approval{note}"
                )))
            }
            None => Err(Code::ApprovalExpired.because(format!(
                "{tool} was not called: nobody gave approval within {within_ms} ms, so it is refused"
            ))),
        }
    }

    fn to_json(&self) -> Value {
        let Self { id, tool, args, requested_at, expires_at, .. } = self;
        json!({"id": id, "tool": tool, "args": args, "requested_at": requested_at, "expires_at": expires_at})
    }

    /// The request and what became of it, given its decision and when its step ended.
    pub fn explain(&self, decision: Option<&Value>, ended_at: Option<Millis>) -> Value {
        let mut told = self.to_json();
        told["status"] = Value::from(match decision {
            Some(decision) if decision["approve"] == true => "approved",
            Some(_) => "refused",
            None if self.expires_at <= ended_at.unwrap_or_else(clock::now) => "expired",
            None if ended_at.is_some() => "withdrawn",
            None => "waiting",
        });
        for (field, value) in decision.and_then(Value::as_object).into_iter().flatten() {
            told[field] = value.clone();
        }
        told
    }
}

impl Open {
    fn is_waiting(&self, now: Millis) -> bool {
        self.decision.is_none() && now < self.request.expires_at
    }

    fn to_json(&self) -> Value {
        let in_pipeline =
            |name: &Arc<str>| json!(self.caller.direct_tool().is_none().then_some(name));
        let mut listed = self.request.to_json();
        listed["iid"] = (*self.caller.iid).into();
        listed["pipeline_id"] = in_pipeline(&self.pipeline_id);
        listed["step"] = in_pipeline(&self.request.spot.address.step);
        listed["trace_id"] = (*self.caller.trace_id).into();
        listed["caller"] = self.caller.origin.to_json();
        listed
    }
}

impl Board {
    fn remove(&mut self, id: &str) -> Option<Open> {
        self.open.remove(id).inspect(|open| self.bytes -= open.bytes)
    }

    fn after<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Open> {
        self.open.range::<str, _>((Bound::Excluded(id), Bound::Unbounded)).map(|(_, open)| open)
    }
}

impl Approvals {
    pub fn waiting(&self) -> usize {
        let now = clock::now();
        self.0.lock().open.values().filter(|open| open.is_waiting(now)).count()
    }

    /// The first `limit` waiting requests whose id is above `after`.
    pub fn list(&self, pipeline_id: Option<&str>, after: &str, limit: usize) -> Vec<Value> {
        let now = clock::now();
        let is_wanted = |open: &&Open| {
            open.is_waiting(now) && pipeline_id.is_none_or(|id| *id == *open.pipeline_id)
        };
        let page: Vec<_> =
            self.0.lock().after(after).filter(is_wanted).take(limit).cloned().collect();
        page.iter().map(Open::to_json).collect()
    }

    /// Returns whether the request was waiting, so that this is its decision.
    pub fn claim(&self, id: &str, decision: &Decision) -> bool {
        let mut board = self.0.lock();
        let waiting = board.open.get_mut(id).filter(|open| open.is_waiting(clock::now()));
        waiting.map(|open| open.decision = Some(decision.clone())).is_some()
    }

    /// Takes back the requests of a run, or only those from inside the step at `outer`.
    pub fn withdraw(&self, iid: &str, outer: Option<&Address>) {
        let mut board = self.0.lock();
        let requests = board.after(iid).map(|open| &open.request);
        let ids: Vec<_> = requests
            .take_while(|request| request.id.starts_with(iid))
            .filter(|request| outer.is_none_or(|outer| outer.encloses(&request.spot.address)))
            .map(|request| request.id.clone())
            .collect();
        ids.iter().for_each(|id| drop(board.remove(id)));
    }

    fn enter(&self, open: Open) {
        let mut board = self.0.lock();
        if !board.open.contains_key(&open.request.id) {
            board.bytes += open.bytes;
            board.open.insert(open.request.id.clone(), open);
        }
    }
}
