//! The node's status and alarms, and the plugin's health and settings.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use emqx_agent_core::host::HostError;
use emqx_agent_core::settings::Settings;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Api, Object, PLUGIN, Shared, VERSION};
use crate::NODE;
use crate::error::ApiError;
use crate::store::{Area, View};

const SETTINGS_KEY: &str = "settings";

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/api/v5/alarms", get(alarms))
        .route("/api/v5/plugins", get(async |State(api): Shared| Json([plugin(&api)])))
        .route("/api/v5/plugins/{name}", get(describe))
        .route("/api/v5/plugins/{name}/config", get(settings).put(configure))
}

pub async fn status() -> String {
    format!("Node {NODE} is started\nemqx is running")
}

pub fn is_this_plugin(name_and_version: &str) -> bool {
    name_and_version.split_once('-') == Some((PLUGIN, VERSION))
}

/// The document as it was last given, or the defaults.
pub fn stored_settings(view: &View) -> Result<Value, HostError> {
    Ok(view.get_json(Area::Config, SETTINGS_KEY)?.unwrap_or_else(|| json!(Settings::default())))
}

#[derive(Deserialize)]
struct AlarmFilter {
    activated: Option<bool>,
}

async fn alarms(State(api): Shared, filter: Query<AlarmFilter>) -> Json<Value> {
    let alarms = api.host.alarms.list(filter.activated.unwrap_or(true));
    let count = alarms.len();
    let meta = json!({"page": 1, "limit": count.max(100), "count": count, "hasnext": false});
    Json(json!({"data": alarms, "meta": meta}))
}

fn plugin(api: &Api) -> Value {
    let health = match api.agent.health() {
        Ok(()) => json!({"status": "ok", "message": ""}),
        Err(message) => json!({"status": "error", "message": message}),
    };
    json!({
        "name": PLUGIN,
        "rel_vsn": VERSION,
        "index": "/ui",
        "health_status": health,
        "running_status": [{"node": NODE, "status": "running", "health_status": health}],
    })
}

fn require_this_plugin(name: &str) -> Result<(), ApiError> {
    let unknown = || ApiError::not_found(format!("The only plugin is {PLUGIN}-{VERSION}"));
    is_this_plugin(name).then_some(()).ok_or_else(unknown)
}

async fn describe(State(api): Shared, name: Path<String>) -> Result<Json<Value>, ApiError> {
    require_this_plugin(&name).map(|()| Json(plugin(&api)))
}

async fn settings(State(api): Shared, name: Path<String>) -> Result<Json<Value>, ApiError> {
    require_this_plugin(&name)?;
    Ok(Json(api.host.store.read(stored_settings).await?))
}

async fn configure(
    State(api): Shared,
    name: Path<String>,
    Object(document): Object,
) -> Result<StatusCode, ApiError> {
    require_this_plugin(&name)?;
    let bad_config = |message| ApiError::refused("BAD_CONFIG", message);
    let document = Value::Object(document);
    let settings = Settings::from_json(&document).map_err(bad_config)?;
    let _turn = api.configuring.lock().await;
    let document =
        api.agent.import_legacy(&document).await.map_err(bad_config)?.unwrap_or(document);
    api.host.store.write(move |into| into.set_json(Area::Config, SETTINGS_KEY, &document)).await?;
    api.agent.configure(settings);
    Ok(StatusCode::NO_CONTENT)
}
