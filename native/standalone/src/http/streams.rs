//! EMQX's `/streams`, `/stream/:name` and `/streams/config`.

use std::num::NonZeroU16;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, Object, Shared};
use crate::error::{ApiError, typed};
use crate::streams::{Config, Stream};

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/api/v5/streams", get(list).post(create))
        .route("/api/v5/stream/{name}", get(show).put(update).delete(delete))
        .route("/api/v5/streams/config", get(config).put(configure))
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    cursor: String,
    limit: Option<NonZeroU16>,
}

async fn list(State(api): Shared, Query(page): Query<Page>) -> Result<Json<Value>, ApiError> {
    let limit = page.limit.map_or(100, |limit| usize::from(limit.get()));
    let mut streams = api.host.streams.list(page.cursor, limit + 1).await?;
    let meta = match streams.len() > limit {
        true => json!({"hasnext": true, "cursor": streams[limit - 1].name}),
        false => json!({"hasnext": false}),
    };
    streams.truncate(limit);
    Ok(Json(json!({"data": streams, "meta": meta})))
}

async fn create(State(api): Shared, Object(body): Object) -> Result<Json<Stream>, ApiError> {
    let stream: Stream = typed(body)?;
    api.host.streams.create(stream.clone()).await?;
    api.listeners.streams_changed();
    Ok(Json(stream))
}

async fn show(State(api): Shared, Path(name): Path<String>) -> Result<Json<Stream>, ApiError> {
    api.host.streams.get(name).await.map(Json)
}

async fn update(
    State(api): Shared,
    Path(name): Path<String>,
    Object(body): Object,
) -> Result<Json<Stream>, ApiError> {
    api.host.streams.update(name.clone(), body).await?;
    api.host.streams.get(name).await.map(Json)
}

async fn delete(State(api): Shared, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    api.host.streams.delete(name).await?;
    api.listeners.streams_changed();
    Ok(StatusCode::NO_CONTENT)
}

async fn config(State(api): Shared) -> Result<Json<Config>, ApiError> {
    Ok(Json(api.host.streams.config().await?))
}

async fn configure(State(api): Shared, Object(body): Object) -> Result<StatusCode, ApiError> {
    api.host.streams.configure(body).await.map(|()| StatusCode::NO_CONTENT)
}
