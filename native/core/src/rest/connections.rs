//! Connections, and the statuses of connections and tools.

use super::definitions::{create, delete, list, replace, show};
use super::{Exchange, Reply, Response, Route, route};
use crate::connection::Connection;
use crate::status::{self, Subject};

pub const ROUTES: &[Route] = &[
    route!(GET "/tools/statuses", tool_statuses, "Check whether each tool can work now")
        .gives("Statuses"),
    route!(GET "/connections/statuses", connection_statuses, "Check each connection now")
        .gives("Statuses"),
    route!(GET "/connections", list::<Connection>, "List the connections"),
    route!(POST "/connections", create::<Connection>, "Create a connection"),
    route!(GET "/connections/{id}", show::<Connection>, "Get a connection"),
    route!(PUT "/connections/{id}", replace::<Connection>, "Replace a connection"),
    route!(DELETE "/connections/{id}", delete::<Connection>, "Delete a connection that no tool uses"),
    route!(POST "/connections/{id}/start", switch::<true>, "Enable a connection")
        .gives("Connection"),
    route!(POST "/connections/{id}/stop", switch::<false>, "Disable a connection")
        .gives("Connection"),
];

async fn tool_statuses(exchange: Exchange) -> Reply {
    Response::ok(&status::of_cluster(&exchange.engine, Subject::Tools).await?)
}

async fn connection_statuses(exchange: Exchange) -> Reply {
    Response::ok(&status::of_cluster(&exchange.engine, Subject::Connections).await?)
}

async fn switch<const ENABLE: bool>(exchange: Exchange) -> Reply {
    let switched = exchange.edit(|draft| {
        let mut document = draft.catalog.get::<Connection>(&exchange.key())?.document.clone();
        document.insert("enable".into(), ENABLE.into());
        draft.adopt::<Connection>(document)
    });
    Response::ok(&switched.await?.versioned())
}
