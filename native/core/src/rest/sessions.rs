//! The sessions of the whole cluster: those at work, and those stored between turns.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Exchange, MAX_PAGE, Reply, Response, Route, route};
use crate::catalog::Refusal;
use crate::cluster::Question;
use crate::session::store;

pub const ROUTES: &[Route] = &[
    route!(GET "/sessions", list, "List the sessions, in the order of their sids").lists("Session"),
    route!(GET "/sessions/{sid}", show, "Get a session with its history and usage")
        .gives("Session"),
    route!(DELETE "/sessions/{sid}", delete, "Stop a session and forget its history"),
];

async fn list(exchange: Exchange) -> Reply {
    let engine = &exchange.engine;
    let after: String = exchange.query("cursor")?.unwrap_or_default();
    let limit = exchange.query("limit")?.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
    let mut sessions: BTreeMap<_, _> =
        store::list(engine, &after, limit + 1).await?.into_iter().collect();
    let at_work =
        engine.cluster.ask_all(engine, Question::ListSessions { after, limit: limit + 1 }).await?;
    for session in at_work.iter().filter_map(Value::as_array).flatten() {
        sessions.insert(session["sid"].as_str().unwrap_or_default().to_owned(), session.clone());
    }
    Response::page(sessions.into_values().collect(), limit, "sid")
}

async fn show(Exchange { engine, params, .. }: Exchange) -> Reply {
    let at_work = engine.cluster.ask_all(&engine, Question::ShowSession(params[0].clone())).await?;
    match at_work.into_iter().find(Value::is_object) {
        Some(session) => Response::ok(&session),
        None => Response::ok(&store::show(&engine, &params[0]).await?.ok_or_else(not_found)?),
    }
}

async fn delete(Exchange { engine, params, .. }: Exchange) -> Reply {
    let stopped = engine.cluster.ask_all(&engine, Question::StopSession(params[0].clone())).await?;
    // A record that cannot be read can still be deleted.
    if !stopped.contains(&Value::Bool(true))
        && matches!(store::show(&engine, &params[0]).await, Ok(None))
    {
        return Err(not_found());
    }
    store::delete(&engine, &params[0]).await?;
    Response::no_content()
}

fn not_found() -> Refusal {
    Refusal::NotFound("Session not found".into())
}
