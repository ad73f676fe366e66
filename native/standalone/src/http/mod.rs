//! The parts of EMQX's REST API that the plugin and its users need.

mod auth;
mod gateway;
mod node;
mod providers;
mod streams;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use emqx_agent_core::Agent;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

pub use auth::ApiKey;
pub use node::stored_settings;

use crate::error::ApiError;
use crate::host::StandaloneHost;
use crate::listeners::Listeners;

pub const PLUGIN_API: &str = "/api/v5/plugin_api/emqx_agent";
const PLUGIN: &str = "emqx_agent";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_BODY_BYTES: usize = 32 << 20;

pub struct Api {
    pub agent: Arc<Agent>,
    pub host: Arc<StandaloneHost>,
    pub key: ApiKey,
    listeners: Arc<Listeners>,
    /// Held while settings are stored and applied, so that both see changes in one order.
    configuring: Mutex<()>,
}

type Shared = axum::extract::State<Arc<Api>>;

impl Api {
    pub fn new(
        agent: Arc<Agent>,
        host: Arc<StandaloneHost>,
        listeners: Arc<Listeners>,
        key: ApiKey,
    ) -> Self {
        Self { agent, host, key, listeners, configuring: Mutex::default() }
    }
}

pub fn router(api: Arc<Api>) -> Router {
    let protected = Router::new()
        .merge(gateway::routes())
        .merge(node::routes())
        .merge(providers::routes())
        .merge(streams::routes())
        .route_layer(from_fn_with_state(api.clone(), auth::require));
    protected
        .route("/status", get(node::status))
        .route("/api/v5/status", get(node::status))
        .route("/login", get(auth::follow_link))
        .route("/api/v5/login", post(auth::log_in))
        .fallback(async || ApiError::not_found("Request Path Not Found"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn(detach))
        .with_state(api)
}

/// Runs a request in its own task: a client that hangs up cannot cut a change in half, and a panic
/// gets an answer.
async fn detach(request: Request, next: Next) -> Result<Response, ApiError> {
    tokio::spawn(next.run(request)).await.map_err(crashed)
}

fn crashed(_: tokio::task::JoinError) -> ApiError {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", "The request crashed")
}

/// A request's body, up to the limit.
struct Body(Bytes);

/// A body that is a JSON object.
struct Object(Map<String, Value>);

impl<S: Sync + Send> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        Bytes::from_request(request, state).await.map(Self).map_err(|error| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let message = format!("The body is larger than {} MiB", MAX_BODY_BYTES >> 20);
                ApiError::new(status, "PAYLOAD_TOO_LARGE", message)
            }
            _ => ApiError::bad_request(error),
        })
    }
}

impl<S: Sync + Send> FromRequest<S> for Object {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        match emqx_agent_json::parse(&Body::from_request(request, state).await?.0) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(ApiError::bad_request("The body must be a JSON object")),
            Err(error) => Err(ApiError::bad_request(format!("The body is not JSON: {error}"))),
        }
    }
}
