//! The past saves of a pipeline.

use serde_json::{Value, json};

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::{Refusal, Saved, versions};
use crate::definition::Document;
use crate::pipeline::Pipeline;

pub const ROUTES: &[Route] = &[
    route!(GET "/pipelines/{id}/versions", list, "List a pipeline's saves, newest first").lists("Version"),
    route!(GET "/pipelines/{id}/versions/{version}", show, "Get one save of a pipeline").gives("Version"),
    route!(POST "/pipelines/{id}/versions/{version}/restore", restore, "Save an earlier version again").gives("Pipeline"),
];

async fn list(exchange: Exchange) -> Reply {
    let (engine, id, limit) = (&exchange.engine, &exchange.params[0], exchange.limit()?);
    engine.definitions.refresh().await?.get::<Pipeline>(id)?;
    let before = exchange.query("cursor")?.unwrap_or(u64::MAX);
    let saves = versions::list::<Pipeline>(&*engine.host, id, before, limit + 1).await?;
    Response::page(saves.into_iter().map(describe).collect(), limit, "version")
}

async fn show(exchange: Exchange) -> Reply {
    Response::ok(&describe(named(&exchange).await?))
}

async fn restore(exchange: Exchange) -> Reply {
    let saved = named(&exchange).await?;
    let restored = exchange.edit(|draft| {
        let mut document = saved.document.clone();
        let present = draft.catalog.get::<Pipeline>(&exchange.params[0])?;
        document.insert("active".into(), present.active.into());
        draft.put::<Pipeline>(document)
    });
    Response::ok(&restored.await?.versioned())
}

async fn named(Exchange { engine, params, .. }: &Exchange) -> Result<Saved<Document>, Refusal> {
    let not_found = || Refusal::NotFound("Version not found".into());
    let version = params[1].parse().map_err(|_| not_found())?;
    versions::read::<Pipeline>(&*engine.host, &params[0], version).await?.ok_or_else(not_found)
}

fn describe(Saved { stamp, document }: Saved<Document>) -> Value {
    json!({"version": stamp.version, "saved_at": stamp.saved_at, "saved_by": stamp.saved_by, "pipeline": document})
}
