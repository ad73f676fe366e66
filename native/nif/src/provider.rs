//! EMQX's AI providers. EMQX does not announce a change, so each model call needs a reading that
//! was taken after it asked. Calls that ask at about the same time share one.

use std::collections::HashMap;
use std::sync::Arc;

use emqx_agent_core::host::{HostError, Provider, ProviderKind};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use rustler::{LocalPid, NifResult, NifUnitEnum, Term};

use crate::call::call;
use crate::term::{Maybe, Text, atoms};

type Reading = Result<Option<Provider>, HostError>;

/// Those that have yet to be taken, by the provider's name.
#[derive(Clone, Default)]
pub struct Readings(Arc<Mutex<HashMap<String, Shared<BoxFuture<'static, Reading>>>>>);

impl Readings {
    pub async fn provider(&self, host: LocalPid, name: &str) -> Reading {
        let reading = (self.0.lock().entry(name.to_owned()))
            .or_insert_with(|| {
                let task = tokio::spawn(self.clone().take(host, name.to_owned()));
                let stopped = |_| Err(HostError("the plugin is stopping".to_owned()));
                task.map(move |ended| ended.unwrap_or_else(stopped)).boxed().shared()
            })
            .clone();
        reading.await
    }

    async fn take(self, host: LocalPid, name: String) -> Reading {
        // Resumes when this worker has no other task.
        tokio::task::yield_now().await;
        self.0.lock().remove(&name);
        call(host, (atoms::provider(), &name), |answer| decode(&name, answer)).await
    }
}

#[derive(NifUnitEnum)]
enum ProviderType {
    Openai,
    OpenaiResponse,
    Anthropic,
}

fn decode(name: &str, answer: Term) -> NifResult<Option<Provider>> {
    let Maybe(found): Maybe<(ProviderType, String, String, Maybe<Text>)> = answer.decode()?;
    Ok(found.map(|(kind, base_url, api_key, Maybe(version))| Provider {
        name: name.to_owned(),
        kind: match kind {
            ProviderType::Openai => ProviderKind::Openai,
            ProviderType::OpenaiResponse => ProviderKind::OpenaiResponse,
            ProviderType::Anthropic => ProviderKind::Anthropic,
        },
        base_url,
        api_key,
        anthropic_version: version.map(String::from),
    }))
}
