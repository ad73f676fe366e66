//! The MCP servers of the devices that this node owns. A server gets a link only once a
//! conversation wants its tools.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::link::Link;
use super::{Address, Channel, Heard, SERVER, ToolCall};
use crate::clock::{self, Millis};
use crate::engine::Engine;
use crate::fault::{Code, Fault};

const MAX_SERVERS_PER_DEVICE: usize = 16;
/// Past it, only the retainer remembers a device that no conversation has asked about.
const MAX_DEVICES: usize = 100_000;

/// The servers of one device that an agent may use.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selection {
    pub device_id: Arc<str>,
    pub agent_id: Arc<str>,
    pub server_name: Option<String>,
}

#[derive(Default)]
pub struct Servers(Mutex<HashMap<Arc<str>, Device>>);

#[derive(Default)]
struct Device {
    /// By name.
    online: BTreeMap<Arc<str>, Option<Link>>,
    wanted: HashSet<Selection>,
    /// Whether its retained presence has been read.
    is_known: bool,
    /// The servers that went offline before that. The retainer may still have them online.
    withdrawn: HashSet<Arc<str>>,
    used_at: Millis,
}

impl Selection {
    fn admits(&self, name: &str) -> bool {
        match &self.server_name {
            Some(wanted) => wanted == name,
            None => name.strip_prefix("sda-").is_none_or(|agent_id| *agent_id == *self.agent_id),
        }
    }
}

impl Servers {
    pub fn hear(&self, engine: &Arc<Engine>, Heard { from, channel, payload }: Heard) {
        let mut devices = self.0.lock();
        let link = |devices: &HashMap<_, Device>| {
            devices.get(&from.device_id)?.online.get(&from.name)?.clone()
        };
        match channel {
            Channel::Capability => {
                link(&devices).into_iter().for_each(|it| it.hear(payload.clone()))
            }
            Channel::Rpc(id) => link(&devices)
                .into_iter()
                .filter(|it| *it.id == *id)
                .for_each(|it| it.hear(payload.clone())),
            Channel::Presence
                if devices.len() >= MAX_DEVICES && !devices.contains_key(&from.device_id) => {}
            Channel::Presence => {
                let device = devices.entry(from.device_id.clone()).or_default();
                device.used_at = clock::now();
                // A server that announces itself again has restarted.
                device.online.remove(&from.name);
                if !payload.is_empty() {
                    device.add(from.name);
                    device.connect(engine, &from.device_id);
                } else if !device.is_known && device.withdrawn.len() < MAX_SERVERS_PER_DEVICE {
                    device.withdrawn.insert(from.name);
                }
            }
        }
    }

    /// Waits a moment for a list that is on its way.
    pub async fn tools(&self, engine: &Arc<Engine>, selection: Selection) -> Value {
        let device_id = &selection.device_id;
        let is_new = {
            let mut devices = self.0.lock();
            let device = devices.entry(device_id.clone()).or_default();
            device.used_at = clock::now();
            device.wanted.insert(selection.clone());
            !device.is_known
        };
        let retained = if is_new { retained_names(engine, device_id).await } else { Vec::new() };
        let links: Vec<_> = {
            let mut devices = self.0.lock();
            let device = devices.entry(device_id.clone()).or_default();
            if !std::mem::replace(&mut device.is_known, true) {
                let withdrawn = std::mem::take(&mut device.withdrawn);
                let online = retained.into_iter().filter(|name| !withdrawn.contains(name));
                online.for_each(|name| device.add(name));
            }
            device.connect(engine, device_id);
            let selected = device.online.iter().filter(|(name, _)| selection.admits(name));
            selected.filter_map(|(_, link)| Some(link.as_ref()?.tools())).collect()
        };
        join_all(links).await.into_iter().flatten().collect()
    }

    pub async fn call(
        &self,
        ToolCall { to, params, timeout_ms }: ToolCall,
    ) -> Result<Value, Fault> {
        let answer = self.0.lock().get(&to.device_id).and_then(|device| {
            Some(device.online.get(&to.name)?.as_ref()?.call(params, timeout_ms))
        });
        answer.ok_or_else(|| Code::ToolUnavailable.because("the device is offline"))?.await
    }

    /// Leaves the servers that have not been wanted since `time`.
    pub fn forget_unused(&self, time: Millis) {
        self.0.lock().retain(|_, device| device.used_at > time);
    }
}

impl Device {
    fn add(&mut self, name: Arc<str>) {
        if self.online.len() < MAX_SERVERS_PER_DEVICE {
            self.online.entry(name).or_default();
        }
    }

    fn connect(&mut self, engine: &Arc<Engine>, device_id: &Arc<str>) {
        for (name, link) in &mut self.online {
            if link.as_ref().is_none_or(Link::has_ended)
                && self.wanted.iter().any(|it| it.admits(name))
            {
                let address = Address { device_id: device_id.clone(), name: name.clone() };
                *link = Some(Link::open(engine, address, link.is_some()));
            }
        }
    }
}

/// The servers that announced themselves before the agent listened.
async fn retained_names(engine: &Engine, device_id: &str) -> Vec<Arc<str>> {
    let prefix = format!("{SERVER}/presence/{device_id}/");
    let retained = engine.host.retained(&format!("{prefix}#"), MAX_SERVERS_PER_DEVICE).await;
    let retained = retained.inspect_err(|error| {
        engine.reporter.warn("mcp_presence_not_read", || vec![("reason", error.to_string())]);
    });
    let own = retained.into_iter().flatten().filter(|(_, sender)| sender == device_id);
    own.filter_map(|(topic, _)| Some(topic.strip_prefix(&prefix)?.into())).collect()
}
