//! Starts a pipeline without a message: in earnest, or as a dry run.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Exchange, Reply, Response, Route, route, runs};
use crate::catalog::{Entry, Refusal};
use crate::definition::{self, Document, Invalid};
use crate::host::{Message, Provenance, Standing};
use crate::pipeline::{Block, Pipeline};
use crate::run::{Log, MAX_WAIT, Order, Pins, Purpose, Requester, Seed, inquiry};
use crate::{clock, data, topic};

pub const ROUTES: &[Route] = &[
    route!(POST "/pipelines/{id}/trigger", trigger, "Start a run, and wait briefly for its end")
        .query(&["wait_ms"])
        .takes::<Event>()
        .gives("Run"),
    route!(POST "/pipelines/{id}/test", test, "Start a dry run, in which no effect is executed")
        .takes::<Rehearsal>()
        .gives("RunId"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Event {
    topic: Option<String>,
    event: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rehearsal {
    topic: Option<String>,
    event: Option<Value>,
    /// The `iid` of a run whose topic and event are taken.
    replay: Option<String>,
    /// Pinned answers, by a step's id or by a tool's `type@id`.
    #[serde(default)]
    results: Document,
}

async fn trigger(exchange: Exchange) -> Reply {
    let pipeline = exchange.pipeline().await?;
    let seed = exchange.seed(&pipeline, definition::parse(exchange.body()?)?)?;
    if !pipeline.active {
        let remedy = "Pipeline is a draft; set active=true, or rehearse it with POST …/test";
        return Err(Refusal::Conflict(remedy.into()));
    }
    let patience = exchange.query("wait_ms")?.map_or(MAX_WAIT, Duration::from_millis).min(MAX_WAIT);
    let log = exchange.start(pipeline, seed, Purpose::Trigger).await?;
    Response::ok(&inquiry::story(&exchange.engine, &log, patience).await?)
}

async fn test(exchange: Exchange) -> Reply {
    let pipeline = exchange.pipeline().await?;
    let Rehearsal { topic, event, replay, results } = definition::parse(exchange.body()?)?;
    let pins = pins(&pipeline, results).map_err(|invalid| invalid.within("results"))?;
    let seed = match replay {
        None => exchange.seed(&pipeline, Event { topic, event })?,
        Some(_) if topic.is_some() || event.is_some() => {
            return Err(Invalid::field("replay", "goes with no other field but results").into());
        }
        Some(iid) => {
            let iid = iid.parse().map_err(|_| runs::not_found())?;
            inquiry::seed_of(&exchange.engine, iid).await?.ok_or_else(runs::not_found)?
        }
    };
    let log = exchange.start(pipeline, seed, Purpose::DryRun(pins)).await?;
    Response::ok(&json!({"iid": log.iid}))
}

/// A pin that names nothing would let the real call through unnoticed.
fn pins(pipeline: &Pipeline, results: Document) -> Result<Pins, Invalid> {
    let is_known = |name: &str| {
        pipeline.uses(name) || holds(&pipeline.steps, name) || holds(&pipeline.on_failure, name)
    };
    match results.keys().find(|name| !is_known(name)) {
        Some(name) => Err(Invalid::field(
            name,
            "must be a tool of this pipeline, as type@id, or the id of a step that holds no steps",
        )),
        None => Ok(Pins(results.into())),
    }
}

fn holds(block: &Block, id: &str) -> bool {
    block.iter().any(|step| match &step.action.blocks()[..] {
        [] => *step.id == *id,
        inner => inner.iter().any(|(_, block)| holds(block, id)),
    })
}

impl Exchange {
    async fn pipeline(&self) -> Result<Arc<Entry<Pipeline>>, Refusal> {
        self.engine.definitions.refresh().await?.get(&self.params[0]).cloned()
    }

    fn seed(
        &self,
        pipeline: &Pipeline,
        Event { topic, event }: Event,
    ) -> Result<Arc<Seed>, Invalid> {
        let topic = topic.filter(|topic| !topic.is_empty());
        let topic = topic.unwrap_or_else(|| pipeline.trigger.sample_topic(&pipeline.id));
        topic::check_name(&topic).map_err(|problem| Invalid::field("topic", problem))?;
        let payload = data::to_bytes(&event.unwrap_or_else(|| json!({})));
        let max_bytes = self.engine.settings().limits.max_payload_bytes;
        if payload.len() as u64 > max_bytes {
            let problem = format!("is over limits.max_payload_bytes ({max_bytes})");
            return Err(Invalid::field("event", problem));
        }
        let extra = pipeline.trigger.extra(&topic);
        let message = Message {
            topic,
            payload,
            qos: 1,
            timestamp: clock::now(),
            id: Uuid::new_v4().into_bytes(),
            client_id: "http_api".into(),
            username: Some(self.request.user.name.clone()),
            provenance: Provenance::from(Standing::Operator),
            ..Message::default()
        };
        Ok(Arc::new(Seed { message: Arc::new(message), extra }))
    }

    async fn start(
        &self,
        pipeline: Arc<Entry<Pipeline>>,
        seed: Arc<Seed>,
        purpose: Purpose,
    ) -> Result<Arc<Log>, Refusal> {
        let order = Order { by: Requester::Rest { user: self.request.user.name.clone() }, purpose };
        Ok(self.engine.runs.start(&self.engine, Uuid::now_v7(), pipeline, seed, order).await?)
    }
}
