//! The management API. Each module lists its [`Route`]s; the host has authenticated the user.

mod approvals;
mod chat;
mod connections;
mod definitions;
mod guard;
mod invocations;
mod openapi;
mod operations;
mod pages;
mod runs;
mod schemas;
mod sessions;
mod starts;
mod transfer;
mod versions;
mod visitor;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

use crate::catalog::{Draft, Refusal};
use crate::data;
use crate::definition::{self, Document, Invalid};
use crate::engine::Engine;
use crate::fault::{self, Code};

/// EMQX's gateway gives up after 5 seconds.
const PATIENCE: Duration = Duration::from_millis(4500);
const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

const ROUTES: &[&[Route]] = &[
    operations::ROUTES,
    pages::ROUTES,
    connections::ROUTES,
    definitions::ROUTES,
    chat::ROUTES,
    sessions::ROUTES,
    schemas::ROUTES,
    openapi::ROUTES,
    transfer::ROUTES,
    invocations::ROUTES,
    runs::ROUTES,
    starts::ROUTES,
    versions::ROUTES,
    approvals::ROUTES,
    visitor::ROUTES,
];

pub struct Request {
    /// In upper case.
    pub method: String,
    /// The decoded, non-empty segments after `/api/v5/plugin_api/emqx_agent`.
    pub path: Vec<String>,
    pub query: Vec<(String, String)>,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub user: User,
}

pub enum Body {
    /// As it was sent; empty if there was none.
    Bytes(Bytes),
    /// Already decoded by the host.
    Json(Value),
}

/// Who the host authenticated.
pub struct User {
    /// A dashboard user or an API key.
    pub name: String,
    pub is_administrator: bool,
    pub namespace: Option<String>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

/// The first route that matches is taken.
struct Route {
    method: &'static str,
    /// Such as `/tools/{type}/{id}`.
    path: &'static str,
    summary: &'static str,
    signature: openapi::Signature,
    handler: fn(Exchange) -> BoxFuture<'static, Reply>,
}

type Reply = Result<Response, Refusal>;

/// Makes a [`Route`] of an `async fn(Exchange) -> Reply`.
macro_rules! route {
    ($method:ident $path:literal, $handler:expr, $summary:literal) => {
        $crate::rest::Route {
            method: stringify!($method),
            path: $path,
            summary: $summary,
            signature: $crate::rest::openapi::Signature::PLAIN,
            handler: |exchange| Box::pin($handler(exchange)),
        }
    };
}
use route;

/// A request that has found its route.
struct Exchange {
    engine: Arc<Engine>,
    request: Request,
    /// The segments that the route names, in order.
    params: Vec<String>,
}

pub(crate) async fn handle(engine: &Arc<Engine>, mut request: Request) -> Response {
    // 1.0.0 takes every path under `/agent` too.
    if request.path.first().is_some_and(|first| first == "agent") {
        request.path.remove(0);
    }
    let reply = async {
        guard::check(&request)?;
        let (route, params) = Route::find(&request)
            .ok_or_else(|| Refusal::NotFound("Plugin API Not Found".into()))?;
        // A task of its own, so that a change is carried through even if its answer comes too late.
        let work = route.serve(Exchange { engine: engine.clone(), request, params });
        let (done, reply) = tokio::sync::oneshot::channel();
        engine
            .spawn(async move { drop(done.send(fault::contain(async { Ok(work.await) }).await)) });
        let reply = tokio::time::timeout(PATIENCE, reply).await.ok().and_then(Result::ok);
        reply.ok_or_else(|| {
            Code::Timeout.because("the request is taking long, and may still be carried out")
        })??
    };
    reply.await.unwrap_or_else(Response::from)
}

impl Route {
    fn find(request: &Request) -> Option<(&'static Self, Vec<String>)> {
        let mut routes =
            ROUTES.iter().copied().flatten().filter(|route| route.method == request.method);
        routes.find_map(|route| Some((route, route.params(&request.path)?)))
    }

    /// A change of definitions is answered once it is live on every node.
    async fn serve(&self, exchange: Exchange) -> Reply {
        let engine = exchange.engine.clone();
        let before = engine.definitions.snapshot();
        let reply = (self.handler)(exchange).await;
        if self.method != "GET" && !Arc::ptr_eq(&before, &engine.definitions.snapshot()) {
            engine.cluster.spread_definitions().await;
        }
        reply
    }

    fn params(&self, path: &[String]) -> Option<Vec<String>> {
        let mut pattern = self.path.split('/').skip(1);
        let mut params = Vec::new();
        for segment in path {
            match pattern.next()? {
                name if name.starts_with('{') => params.push(segment.clone()),
                literal if literal == segment => {}
                _ => return None,
            }
        }
        pattern.next().is_none().then_some(params)
    }
}

impl Exchange {
    /// The key of the definition that the path names.
    fn key(&self) -> String {
        self.params.join("@")
    }

    /// Changes definitions in the user's name.
    async fn edit<R>(
        &self,
        change: impl Fn(&mut Draft) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        self.engine.definitions.edit(&self.request.user.name, change).await
    }

    /// The body, whatever content type it came with.
    fn body(&self) -> Result<Document, Invalid> {
        let body = match &self.request.body {
            Body::Json(value) => value.clone(),
            Body::Bytes(bytes) if bytes.is_empty() => json!({}),
            Body::Bytes(bytes) => emqx_agent_json::parse(bytes)
                .map_err(|error| Invalid::field("body", format!("not JSON: {error}")))?,
        };
        definition::object(body).map_err(|invalid| invalid.within("body"))
    }

    /// The size of the page that is asked for.
    fn limit(&self) -> Result<usize, Invalid> {
        Ok(self.query("limit")?.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE))
    }

    /// An empty parameter counts as left out.
    fn query<T: FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<Option<T>, Invalid> {
        let given = self.request.query.iter().find(|(key, value)| key == name && !value.is_empty());
        given
            .map(|(_, value)| {
                value.parse().map_err(|error: T::Err| Invalid::field(name, error.to_string()))
            })
            .transpose()
    }
}

/// The rows that the nodes answered, in the order of one field.
fn merge(pages: Vec<Value>, field: &str) -> Vec<Value> {
    let rows = |page| if let Value::Array(rows) = page { rows } else { Vec::new() };
    let mut rows: Vec<_> = pages.into_iter().flat_map(rows).collect();
    rows.sort_by(|one, other| one[field].as_str().cmp(&other[field].as_str()));
    rows
}

impl Response {
    fn json(status: u16, body: &impl Serialize) -> Self {
        let headers = vec![
            ("content-type", "application/json".to_owned()),
            ("cache-control", "no-store".to_owned()),
        ];
        Self { status, headers, body: data::to_bytes(body) }
    }

    fn ok(body: &impl Serialize) -> Reply {
        Ok(Self::json(200, body))
    }

    /// The first `limit` rows. If there are more, the cursor is this field of the last.
    fn page(mut rows: Vec<Value>, limit: usize, field: &str) -> Reply {
        let cursor = (rows.len() > limit).then(|| data::text(&rows[limit - 1][field]).into_owned());
        rows.truncate(limit);
        Self::ok(&Document::from_iter([
            ("data".into(), rows.into()),
            ("cursor".into(), cursor.into()),
        ]))
    }

    fn no_content() -> Reply {
        Ok(Self { status: 204, headers: Vec::new(), body: Bytes::new() })
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match &refusal {
            Refusal::Invalid(_) => (400, "BAD_REQUEST"),
            Refusal::Forbidden(_) => (403, "FORBIDDEN"),
            Refusal::NotFound(_) => (404, "NOT_FOUND"),
            Refusal::Conflict(_) => (409, "CONFLICT"),
            Refusal::Failed(fault)
                if matches!(
                    fault.code,
                    Code::Timeout | Code::Overloaded | Code::NodeUnreachable
                ) =>
            {
                (503, "SERVICE_UNAVAILABLE")
            }
            Refusal::Failed(_) => (500, "INTERNAL_ERROR"),
        };
        let mut body = json!({"code": code, "message": refusal.to_string()});
        if let Refusal::Invalid(Invalid { field, .. }) = refusal {
            body["field"] = field.into();
        }
        Self::json(status, &body)
    }
}
