//! The pages, and the files that they load.

use bytes::Bytes;

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::Refusal;

/// A page shares the dashboard's origin: it runs only its own scripts, and only that origin frames it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'self'";
const OWN_ORIGIN: &str = "'self'";
/// Behind a proxy or a port mapping, only the user knows the address of the broker's WebSocket.
const WEBSOCKETS_TOO: &str = "'self' ws: wss:";

/// A page's links are relative, so they lead to `/assets` from `/ui` and to `/ui/assets` from `/ui/`.
pub const ROUTES: &[Route] = &[
    route!(GET "/ui", ui, "Get the management page"),
    route!(GET "/builder/ui", builder, "Get the Pipeline Builder demo"),
    route!(GET "/apple-box/ui", apple_box, "Get the Apple Box Conveyor demo"),
    route!(GET "/builder/assets/{file}", asset, "Get a file of the pages"),
    route!(GET "/apple-box/assets/{file}", asset, "Get a file of the pages"),
    route!(GET "/ui/assets/{file}", asset, "Get a file of the pages"),
    route!(GET "/assets/{file}", asset, "Get a file of the pages"),
];

async fn ui(_: Exchange) -> Reply {
    serve("ui.html", OWN_ORIGIN)
}

async fn builder(_: Exchange) -> Reply {
    serve("builder.html", OWN_ORIGIN)
}

async fn apple_box(_: Exchange) -> Reply {
    serve("apple-box.html", WEBSOCKETS_TOO)
}

async fn asset(exchange: Exchange) -> Reply {
    serve(&exchange.params[0], OWN_ORIGIN)
}

fn serve(name: &str, connects_to: &str) -> Reply {
    let file =
        emqx_agent_pages::file(name).ok_or_else(|| Refusal::NotFound("File not found".into()))?;
    let headers = vec![
        ("content-type", file.content_type.to_owned()),
        ("content-security-policy", format!("{POLICY}; connect-src {connects_to}")),
        ("x-content-type-options", "nosniff".to_owned()),
        ("cache-control", "no-cache".to_owned()),
    ];
    Ok(Response { status: 200, headers, body: Bytes::from_static(file.bytes) })
}
