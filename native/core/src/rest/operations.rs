//! How the agent is doing, and what it has spent.

use jiff::civil::{Date, date};
use serde_json::json;

use super::{Exchange, Reply, Response, Route, route};
use crate::cluster::Question;
use crate::fault::{Code, Fault};
use crate::metrics;
use crate::metrics::activity::{Charts, Period};
use crate::metrics::summary::Summary;
use crate::model::ledger::{self, Heading};

pub const ROUTES: &[Route] = &[
    route!(GET "/providers", providers, "List EMQX's AI providers, with their keys masked")
        .gives("Providers"),
    route!(GET "/status", status, "Count the events and runs of each pipeline").gives("Counts"),
    route!(GET "/activity", activity, "Chart runs, failures, latency, queues and tokens over time")
        .query(&["period", "pipeline_id"])
        .gives("Activity"),
    route!(GET "/metrics", scrape, "Get this node's metrics, in Prometheus's text format"),
    route!(GET "/usage", usage, "Count tokens by day, pipeline, provider and model")
        .query(&["since", "pipeline_id", "provider_name", "model"])
        .gives("Spending"),
];

async fn providers(exchange: Exchange) -> Reply {
    Response::ok(&exchange.engine.host.providers().await.map_err(Fault::from)?)
}

async fn status(Exchange { engine, .. }: Exchange) -> Reply {
    Response::ok(&Summary::of_cluster(&engine).await?)
}

async fn activity(exchange: Exchange) -> Reply {
    let period = exchange.query("period")?.unwrap_or(Period::Hour);
    let named = exchange.request.query.iter().filter(|(name, _)| name == "pipeline_id");
    let pipeline_ids = named.map(|(_, id)| id.clone()).collect();
    Response::ok(&Charts::of_cluster(&exchange.engine, period, pipeline_ids).await?)
}

/// Off the runtime's threads, since thousands of pipelines make megabytes.
async fn scrape(Exchange { engine, .. }: Exchange) -> Reply {
    let failed = |cause: String| Code::InternalError.because(cause);
    let text = tokio::task::spawn_blocking(move || metrics::to_text(metrics::gather(&engine)));
    let text = text.await.map_err(|error| failed(error.to_string()))?;
    let body = text.map_err(|error| failed(error.to_string()))?.into();
    let headers = vec![("content-type", format!("{}; charset=utf-8", prometheus::TEXT_FORMAT))];
    Ok(Response { status: 200, headers, body })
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
