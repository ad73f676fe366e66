//! Starts a pipeline without a message: in earnest, or as a dry run.

use std::sync::Arc;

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
    route!(POST "/pipelines/{id}/trigger", trigger, "Start a run, and wait briefly for its end"),
    route!(POST "/pipelines/{id}/test", test, "Start a dry run, in which no effect is executed"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Event {
    topic: Option<String>,
    event: Option<Value>,
}

async fn trigger(exchange: Exchange) -> Reply {
    let pipeline = exchange.pipeline().await?;
    let seed = exchange.seed(&pipeline, exchange.body()?)?;
    if !pipeline.active {
        let remedy = "Pipeline is a draft; set active=true, or rehearse it with POST …/test";
        return Err(Refusal::Conflict(remedy.into()));
    }
    let log = exchange.start(pipeline, seed, Purpose::Trigger).await?;
    Response::ok(&inquiry::story(&exchange.engine, &log, MAX_WAIT).await?)
}

async fn test(exchange: Exchange) -> Reply {
    let (pipeline, mut body) = (exchange.pipeline().await?, exchange.body()?);
    body.retain(|_, value| !value.is_null());
    let results = body.shift_remove("results").unwrap_or_else(|| json!({}));
    let pins = pins(&pipeline, results).map_err(|invalid| invalid.within("results"))?;
    let seed = match body.shift_remove("replay") {
        None => exchange.seed(&pipeline, body)?,
        Some(_) if !body.is_empty() => {
            return Err(Invalid::field("replay", "goes with no other field but results").into());
        }
        Some(iid) => {
            let iid = data::text(&iid).parse().map_err(|_| runs::not_found())?;
            inquiry::seed_of(&exchange.engine, iid).await?.ok_or_else(runs::not_found)?
        }
    };
    let log = exchange.start(pipeline, seed, Purpose::DryRun(pins)).await?;
    Response::ok(&json!({"iid": log.iid}))
}

/// A pin that names nothing would let the real call through unnoticed.
fn pins(pipeline: &Pipeline, results: Value) -> Result<Pins, Invalid> {
    let results = definition::object(results)?;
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

    fn seed(&self, pipeline: &Pipeline, body: Document) -> Result<Arc<Seed>, Invalid> {
        let Event { topic, event } = definition::parse(body)?;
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
            provenance: Provenance { standing: Standing::Operator, depth: 0 },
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
