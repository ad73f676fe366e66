//! EMQX's `/ai/providers`.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

use super::{Api, Object, Shared};
use crate::error::{ApiError, typed};

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/api/v5/ai/providers", get(list).post(add))
        .route("/api/v5/ai/providers/{name}", get(show).put(update).delete(delete))
}

async fn list(State(api): Shared) -> Result<Json<Vec<Value>>, ApiError> {
    Ok(Json(api.host.providers.masked().await?))
}

async fn add(State(api): Shared, Object(body): Object) -> Result<StatusCode, ApiError> {
    api.host.providers.add(typed(body)?).await.map(|()| StatusCode::NO_CONTENT)
}

async fn show(State(api): Shared, name: Path<String>) -> Result<Json<Value>, ApiError> {
    api.host.providers.masked_one(&name).await.map(Json)
}

async fn update(
    State(api): Shared,
    Path(name): Path<String>,
    Object(mut body): Object,
) -> Result<StatusCode, ApiError> {
    if body.insert("name".to_owned(), name.into()).is_some() {
        return Err(ApiError::bad_request("name: the path gives it, so leave it out"));
    }
    api.host.providers.update(typed(body)?).await.map(|()| StatusCode::NO_CONTENT)
}

async fn delete(State(api): Shared, Path(name): Path<String>) -> Result<StatusCode, ApiError> {
    api.host.providers.delete(name).await.map(|()| StatusCode::NO_CONTENT)
}
