//! EMQX's plugin API gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use emqx_agent_core::rest;
use percent_encoding::percent_decode_str;

use super::{Api, Body, PLUGIN, Shared, crashed, node};
use crate::error::ApiError;

pub const ROOT: &str = "/api/v5/plugin_api/";
/// EMQX's `plugins.api_endpoint.timeout`.
const TIMEOUT: Duration = Duration::from_secs(5);

pub fn routes() -> Router<Arc<Api>> {
    use MethodFilter as M;
    let methods = M::GET.or(M::POST).or(M::PUT).or(M::PATCH).or(M::DELETE);
    Router::new().route(&format!("{ROOT}{{*path}}"), on(methods, call))
}

impl Api {
    /// The holder of the API key.
    pub fn user(&self) -> rest::User {
        rest::User { name: self.key.name().to_owned(), is_administrator: true, namespace: None }
    }
}

async fn call(
    State(api): Shared,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<Response, ApiError> {
    let mut path = uri.path()[ROOT.len()..].split('/').filter(|it| !it.is_empty()).map(decode);
    if !path.next().is_some_and(|name| name == PLUGIN || node::is_this_plugin(&name)) {
        return Err(ApiError::not_found("Plugin API Not Found"));
    }
    let shown = headers.iter().filter(|(name, _)| **name != AUTHORIZATION && **name != COOKIE);
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let request = rest::Request {
        method: method.to_string(),
        path: path.collect(),
        query: query(uri.query().unwrap_or_default()),
        headers: shown.map(|(name, value)| (name.to_string(), text(value))).collect(),
        body: rest::Body::Bytes(body),
        user: api.user(),
    };
    let answer = tokio::spawn(async move { api.agent.rest(request).await });
    match tokio::time::timeout(TIMEOUT, answer).await {
        Ok(answer) => respond(answer.map_err(crashed)?),
        Err(_) => Err(ApiError {
            code: "PLUGIN_API_TIMEOUT",
            ..ApiError::unavailable("Plugin API Timeout")
        }),
    }
}

fn respond(answer: rest::Response) -> Result<Response, ApiError> {
    let mut response = Response::builder().status(answer.status);
    if !answer.headers.iter().any(|(name, _)| CONTENT_TYPE == *name) {
        response = response.header(CONTENT_TYPE, "application/json");
    }
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    let invalid = |error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", error);
    response.body(answer.body.into()).map_err(invalid)
}

/// As in EMQX, a key with no value is `true`.
fn query(text: &str) -> Vec<(String, String)> {
    let decode = |text: &str| decode(&text.replace('+', " "));
    let pairs = text.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "true")));
    pairs.map(|(key, value)| (decode(key), decode(value))).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
