//! A client's devices, by the agent's list or the operator's `getDeviceInfo` callback.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::definition::{Callback, Device, Directory};
use super::party::Party;
use super::topics;
use crate::clock::{self, Millis};
use crate::{data, http};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A device that changes hands leaves a running session within this time.
const FRESH_MS: u64 = 60_000;
const MAX_ANSWER_BYTES: u64 = 1 << 20;
const MAX_DEVICES: usize = 1000;

#[derive(Default)]
pub struct Roster(Mutex<Option<Known>>);

struct Known {
    devices: Vec<Device>,
    revision: Uuid,
    stale_at: Millis,
}

impl Roster {
    /// While the callback fails, the client has no devices.
    pub async fn devices(&self, party: &Party) -> Vec<Device> {
        let callback = match &party.agent.directory {
            Directory::Single => {
                return vec![Device { id: party.client_id.to_string(), tool_type: None }];
            }
            Directory::Listed { by_client, .. } => {
                return by_client.get(&*party.client_id).cloned().unwrap_or_default();
            }
            Directory::Callback(callback) => callback,
        };
        let (mut known, revision) = (self.0.lock().await, party.agent.stamp.revision);
        known.take_if(|known| known.revision != revision || known.stale_at <= clock::now());
        if known.is_none() {
            let asked = ask(party, callback).await;
            let devices = asked.inspect_err(|why| party.warn("device_lookup_failed", why)).ok();
            let stale_at = clock::after(clock::now(), FRESH_MS);
            *known = devices.map(|devices| Known { devices, revision, stale_at });
        }
        known.as_ref().map(|known| known.devices.clone()).unwrap_or_default()
    }
}

async fn ask(party: &Party, callback: &Callback) -> Result<Vec<Device>, String> {
    let mut url = callback.url.clone();
    url.query_pairs_mut().append_pair("clientId", &party.client_id);
    let headers = callback.headers.clone();
    let headers = tokio::task::spawn_blocking(|| headers.read_files()).await;
    let headers = headers.map_err(|error| error.to_string())?.map_err(|fault| fault.reason)?;
    let request = party.engine.http.get(url).headers(headers.map);
    match http::fetch(request.timeout(TIMEOUT), MAX_ANSWER_BYTES).await? {
        (StatusCode::NOT_FOUND | StatusCode::NO_CONTENT, _) => Ok(Vec::new()),
        (status, body) if status.is_success() => read(&body).ok_or_else(|| {
            format!("getDeviceInfo must answer with up to {MAX_DEVICES} {{deviceId, toolType}}")
        }),
        (status, _) => Err(format!("getDeviceInfo answered {status}")),
    }
}

/// `{"devices": […]}`, the list alone, or one device.
fn read(body: &[u8]) -> Option<Vec<Device>> {
    let answer = emqx_agent_json::parse(body).ok()?;
    let listed = match answer.get("devices").unwrap_or(&answer) {
        Value::Array(listed) => listed.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    let device = |device: &Value| {
        let id = device.get("deviceId").filter(|id| id.is_string() || id.is_number());
        let id = id.map(data::text).filter(|id| topics::is_level(id))?.into_owned();
        let tool_type = device["toolType"].as_str().filter(|name| !name.is_empty());
        Some(Device { id, tool_type: tool_type.map(str::to_owned) })
    };
    (listed.len() <= MAX_DEVICES).then(|| listed.iter().map(device).collect())?
}
