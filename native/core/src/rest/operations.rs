//! How the agent is doing, and what it has spent.

use std::collections::BTreeMap;

use jiff::civil::{Date, date};
use serde_json::json;

use super::{Exchange, Reply, Response, Route, route};
use crate::cluster::Question;
use crate::fault::Fault;
use crate::model::ledger::{self, Heading};

pub const ROUTES: &[Route] = &[
    route!(GET "/providers", providers, "List EMQX's AI providers, with their keys masked"),
    route!(GET "/status", status, "Count the events and runs of each pipeline"),
    route!(GET "/usage", usage, "Count tokens by day, pipeline, provider and model"),
];

async fn providers(exchange: Exchange) -> Reply {
    Response::ok(&exchange.engine.host.providers().await.map_err(Fault::from)?)
}

async fn status(Exchange { engine, .. }: Exchange) -> Reply {
    let answers = engine.cluster.ask_all(&engine, Question::RunCounts).await?;
    let mut pipelines: BTreeMap<&str, BTreeMap<&str, u64>> = BTreeMap::new();
    for (pipeline_id, counts) in
        answers.iter().filter_map(|answer| answer["pipelines"].as_object()).flatten()
    {
        for (name, count) in counts.as_object().into_iter().flatten() {
            *pipelines.entry(pipeline_id).or_default().entry(name).or_default() +=
                count.as_u64().unwrap_or(0);
        }
    }
    let nodes: Vec<_> = answers
        .iter()
        .map(|answer| json!({"node": answer["node"], "problem": answer["problem"]}))
        .collect();
    Response::ok(
        &json!({"version": env!("CARGO_PKG_VERSION"), "nodes": nodes, "pipelines": pipelines}),
    )
}

async fn usage(exchange: Exchange) -> Reply {
    let engine = &exchange.engine;
    let since = exchange.query::<Date>("since")?.unwrap_or(date(1970, 1, 1));
    let wanted = [
        exchange.query::<String>("pipeline_id")?,
        exchange.query("provider_name")?,
        exchange.query("model")?,
    ];
    let is_wanted = |Heading { pipeline_id, provider_name, model, .. }: &Heading| {
        let names = [pipeline_id.as_deref().unwrap_or_default(), provider_name, model];
        wanted
            .iter()
            .zip(names)
            .all(|(wanted, name)| wanted.as_deref().is_none_or(|wanted| wanted == name))
    };
    engine.cluster.ask_all(engine, Question::WriteUsage).await?;
    Response::ok(&json!({"data": ledger::rows(engine, since, is_wanted).await?}))
}
