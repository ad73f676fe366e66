//! What a page cannot find out by itself: its login cookie opens only the plugin's paths.

use serde_json::json;

use super::{Exchange, Reply, Response, Route, route};
use crate::fault::Fault;

pub const ROUTES: &[Route] = &[
    route!(GET "/whoami", whoami, "Get the name and the role of the login").gives("Visitor"),
    route!(GET "/websockets", websockets, "List this node's listeners for MQTT over WebSocket")
        .gives("WebSockets"),
];

async fn whoami(Exchange { request, .. }: Exchange) -> Reply {
    let user = request.user;
    Response::ok(&json!({"name": user.name, "is_administrator": user.is_administrator}))
}

async fn websockets(Exchange { engine, .. }: Exchange) -> Reply {
    Response::ok(&engine.host.websockets().await.map_err(Fault::from)?)
}
