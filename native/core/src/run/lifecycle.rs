//! The events on `$pipe/<pipeline_id>/inst/<iid>/events`.

use serde::Serialize;
use serde_json::{Map, Value};

use super::machine::Run;
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::Code;
use crate::outbox::Tree;
use crate::tool::Caller;

#[derive(Serialize)]
struct Event<'a> {
    r#type: &'static str,
    pipeline_id: &'a str,
    iid: &'a str,
    trace_id: &'a str,
    timestamp: Millis,
    usage: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    #[serde(flatten)]
    cause: Option<Cause<'a>>,
    context: &'a Map<String, Value>,
}

#[derive(Serialize)]
struct Cause<'a> {
    code: Code,
    reason: &'a str,
    step: Option<&'a str>,
}

pub struct Lifecycle<'a> {
    pub engine: &'a Engine,
    pub pipeline_id: &'a str,
    pub caller: &'a Caller,
}

impl Lifecycle<'_> {
    /// The topic, if anyone is listening. A direct call has none.
    pub fn topic(&self) -> Option<String> {
        if self.caller.direct_tool().is_some() {
            return None;
        }
        self.engine
            .outbox
            .heard(Tree::Pipe, &[self.pipeline_id, "inst", &self.caller.iid, "events"])
    }

    pub async fn started(&self, topic: String, run: &mut Run) {
        self.publish(topic, "pipeline_started", None, run).await;
    }

    pub async fn ended(&self, topic: String, run: &mut Run) {
        let Some(Err(failure)) = run.ending.clone() else {
            return self.publish(topic, "pipeline_completed", None, run).await;
        };
        let cause = Cause {
            code: failure.fault.code,
            reason: &failure.fault.reason,
            step: failure.step.as_deref(),
        };
        self.publish(topic, "pipeline_failed", Some(cause), run).await;
    }

    async fn publish(
        &self,
        topic: String,
        r#type: &'static str,
        cause: Option<Cause<'_>>,
        run: &mut Run,
    ) {
        let event = Event {
            r#type,
            pipeline_id: self.pipeline_id,
            iid: &self.caller.iid,
            trace_id: &self.caller.trace_id,
            timestamp: clock::now(),
            usage: run.usage.to_json(),
            dry_run: self.caller.pins().is_some(),
            cause,
            context: run.context.values(),
        };
        self.engine.outbox.report(topic, self.caller.lane, &event).await;
    }
}
