//! Which devices belong to a client.

use std::collections::{HashMap, HashSet};

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::services::http_url;
use crate::definition::{self, Invalid, check_id};
use crate::tool::web::{HeaderSource, Headers};

/// A list of devices, or the `getDeviceInfo` callback that knows them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Source(#[schemars(with = "Shapes")] Value);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used; parsing by hand names the faulty field")]
enum Shapes {
    List(Vec<Listed>),
    Callback(CallbackConfig),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Listed {
    #[serde(alias = "client_id")]
    client_id: String,
    #[serde(alias = "device_id")]
    device_id: String,
    /// The name of the device's MCP server whose tools the client gets.
    #[serde(alias = "tool_type")]
    tool_type: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallbackConfig {
    /// Such as `https://example.com/getDeviceInfo`. It is asked with `?clientId=…`.
    url: String,
    headers: Option<HeaderSource>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub id: String,
    pub tool_type: Option<String>,
}

pub enum Directory {
    /// Each client is its own, and only, device.
    Single,
    Listed {
        by_client: HashMap<String, Vec<Device>>,
        ids: HashSet<String>,
    },
    Callback(Callback),
}

pub struct Callback {
    pub url: Url,
    pub headers: Headers,
}

impl Directory {
    pub fn compile(source: Option<Source>) -> Result<Self, Invalid> {
        match source.map(|source| source.0) {
            None => Ok(Self::Single),
            Some(Value::Array(list)) if list.is_empty() => Ok(Self::Single),
            Some(Value::Array(list)) => Self::list(list),
            Some(Value::Object(callback)) => definition::parse(callback).and_then(Self::callback),
            Some(_) => Err(Invalid::new(
                "must be a list of {clientId, deviceId, toolType}, or {url} of a getDeviceInfo callback",
            )),
        }
    }

    fn list(list: Vec<Value>) -> Result<Self, Invalid> {
        let read = |item| {
            let listed: Listed = definition::parse(definition::object(item)?)?;
            check_id("clientId", &listed.client_id)?;
            check_id("deviceId", &listed.device_id).map(|()| listed)
        };
        let (mut by_client, mut ids) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (index, item) in list.into_iter().enumerate() {
            let Listed { client_id, device_id, tool_type } =
                read(item).map_err(|invalid| invalid.at(index))?;
            ids.insert(device_id.clone());
            by_client.entry(client_id).or_default().push(Device { id: device_id, tool_type });
        }
        Ok(Self::Listed { by_client, ids })
    }

    fn callback(mut config: CallbackConfig) -> Result<Self, Invalid> {
        let mut url = http_url("url", &config.url)?;
        if url.path() == "/" {
            url.set_path("/getDeviceInfo");
        }
        let headers = Headers::new(config.headers.as_mut(), &url)?;
        Ok(Self::Callback(Callback { url, headers }))
    }

    /// Whether the device could be some client's.
    pub fn may_know(&self, device_id: &str) -> bool {
        match self {
            Self::Listed { ids, .. } => ids.contains(device_id),
            Self::Single | Self::Callback(_) => !device_id.is_empty(),
        }
    }
}
