//! EMQX's AI providers. As in EMQX they are one ordered list, and show the fields that were given.

use std::num::NonZeroU32;

use axum::http::Uri;
use emqx_agent_core::host::{HostError, Provider, ProviderKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{ApiError, check_name};
use crate::period::Period;
use crate::store::{Area, Store};

const KEY: &str = "providers";
const MASK: &str = "******";
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Providers(Store);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    name: String,
    #[serde(default, rename = "type")]
    kind: ProviderKind,
    api_key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transport_options: Option<TransportOptions>,
}

/// They govern EMQX's own calls, not the agent's, so here they are only kept.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TransportOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    connect_timeout: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recv_timeout: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkout_timeout: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_connections: Option<NonZeroU32>,
}

impl Providers {
    pub fn new(store: Store) -> Self {
        Self(store)
    }

    pub async fn masked(&self) -> Result<Vec<Value>, HostError> {
        Ok(self.all().await?.into_iter().map(ProviderConfig::masked).collect())
    }

    pub async fn masked_one(&self, name: &str) -> Result<Value, ApiError> {
        self.find(name).await?.map(ProviderConfig::masked).ok_or_else(not_found)
    }

    /// The provider with its defaults filled in and any `file://` key read.
    pub async fn resolve(&self, name: &str) -> Result<Option<Provider>, HostError> {
        let Some(config) = self.find(name).await? else { return Ok(None) };
        let api_key =
            if config.has_key_file() { read_key(config.api_key).await? } else { config.api_key };
        let (default_url, anthropic_version) = match config.kind {
            ProviderKind::Anthropic => ("https://api.anthropic.com/v1", Some(ANTHROPIC_VERSION)),
            _ => ("https://api.openai.com/v1", None),
        };
        Ok(Some(Provider {
            name: config.name,
            kind: config.kind,
            base_url: config.base_url.unwrap_or_else(|| default_url.to_owned()),
            api_key,
            anthropic_version: anthropic_version.map(str::to_owned),
        }))
    }

    pub async fn add(&self, new: ProviderConfig) -> Result<(), ApiError> {
        new.check()?;
        let add = self.change(|all| {
            if all.iter().any(|old| old.name == new.name) {
                return Err(ApiError::refused("INVALID_CREDENTIAL", "Duplicate provider name"));
            }
            all.push(new);
            Ok(())
        });
        add.await
    }

    /// A masked key keeps the stored one.
    pub async fn update(&self, mut new: ProviderConfig) -> Result<(), ApiError> {
        new.check()?;
        let update = self.change(|all| {
            let old = all.iter_mut().find(|old| old.name == new.name).ok_or_else(not_found)?;
            if new.api_key == MASK {
                new.api_key = std::mem::take(&mut old.api_key);
            }
            *old = new;
            Ok(())
        });
        update.await
    }

    /// Succeeds also when there is no such provider.
    pub async fn delete(&self, name: String) -> Result<(), ApiError> {
        let delete = self.change(move |all| {
            all.retain(|provider| provider.name != name);
            Ok(())
        });
        delete.await
    }

    async fn all(&self) -> Result<Vec<ProviderConfig>, HostError> {
        Ok(self.0.read(|view| view.get_json(Area::Config, KEY)).await?.unwrap_or_default())
    }

    async fn find(&self, name: &str) -> Result<Option<ProviderConfig>, HostError> {
        Ok(self.all().await?.into_iter().find(|provider| provider.name == name))
    }

    async fn change(
        &self,
        change: impl FnOnce(&mut Vec<ProviderConfig>) -> Result<(), ApiError> + Send + 'static,
    ) -> Result<(), ApiError> {
        let write = self.0.write(|transaction| {
            let mut all = transaction.get_json(Area::Config, KEY)?.unwrap_or_default();
            change(&mut all)?;
            Ok(transaction.set_json(Area::Config, KEY, &all)?)
        });
        write.await
    }
}

impl ProviderConfig {
    fn check(&self) -> Result<(), ApiError> {
        check_name(&self.name, "-_")?;
        let is_http = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
        if self.base_url.as_ref().is_some_and(|url| !url.parse().is_ok_and(is_http)) {
            return Err(ApiError::bad_request("base_url: give an http or https URL"));
        }
        match (self.kind, self.anthropic_version.as_deref()) {
            (_, None) | (ProviderKind::Anthropic, Some(ANTHROPIC_VERSION)) => Ok(()),
            _ => Err(ApiError::bad_request(format!(
                "anthropic_version: only {ANTHROPIC_VERSION} is known, and only for type anthropic"
            ))),
        }
    }

    fn has_key_file(&self) -> bool {
        self.api_key.starts_with("file://")
    }

    fn masked(mut self) -> Value {
        if !self.has_key_file() {
            MASK.clone_into(&mut self.api_key);
        }
        json!(self)
    }
}

async fn read_key(reference: String) -> Result<String, HostError> {
    let read = tokio::task::spawn_blocking(move || emqx_agent_files::secret("api_key", &reference));
    let key = read.await.map_err(|error| HostError(error.to_string()))?.map_err(HostError)?;
    Ok(String::from_utf8_lossy(&key).into_owned())
}

fn not_found() -> ApiError {
    ApiError::not_found("Provider not found")
}
