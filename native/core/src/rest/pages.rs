//! The pages, and the files that they load.

use bytes::Bytes;

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::Refusal;

/// A page shares the dashboard's origin: it runs only its own scripts, and only that origin frames it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

/// A page's links are relative, so they lead to `/assets` from `/ui` and to `/ui/assets` from `/ui/`.
pub const ROUTES: &[Route] = &[
    route!(GET "/ui", ui, "Get the management page"),
    route!(GET "/ui/assets/{file}", asset, "Get a file of the pages"),
    route!(GET "/assets/{file}", asset, "Get a file of the pages"),
];

async fn ui(_: Exchange) -> Reply {
    serve("ui.html")
}

async fn asset(exchange: Exchange) -> Reply {
    serve(&exchange.params[0])
}

fn serve(name: &str) -> Reply {
    let file =
        emqx_agent_pages::file(name).ok_or_else(|| Refusal::NotFound("File not found".into()))?;
    let headers = vec![
        ("content-type", file.content_type.to_owned()),
        ("content-security-policy", POLICY.to_owned()),
        ("x-content-type-options", "nosniff".to_owned()),
        ("cache-control", "no-cache".to_owned()),
    ];
    Ok(Response { status: 200, headers, body: Bytes::from_static(file.bytes) })
}
