//! The two sides of a conversation, and the agent's way to the client.

use std::sync::Arc;

use serde_json::Value;

use super::{DeviceAgent, rpc, topics};
use crate::catalog::Entry;
use crate::data::{self, digest};
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::host::Publication;
use crate::model::{Allowance, Payer};
use crate::outbox;

#[derive(Clone)]
pub struct Party {
    pub engine: Arc<Engine>,
    /// As it was when the work at hand began.
    pub agent: Arc<Entry<DeviceAgent>>,
    pub client_id: Arc<str>,
    /// A REST user who stands in for the client, with a conversation and a budget of their own.
    pub user: Option<Arc<str>>,
}

impl Party {
    /// The same party, with the agent as it is now.
    pub fn renewed(&self) -> Result<Self, Fault> {
        let catalog = self.engine.definitions.current();
        let is_same =
            |it: &&Arc<Entry<_>>| it.stamp.first_revision == self.agent.stamp.first_revision;
        let agent = catalog.agents.get(&self.agent.id).filter(is_same).cloned();
        let agent = agent.ok_or_else(|| Code::Stopped.because("the agent was deleted"))?;
        Ok(Self { agent, ..self.clone() })
    }

    /// An agent that is deleted and made again inherits no conversation.
    pub fn sid(&self) -> Arc<str> {
        let birth = self.agent.stamp.first_revision;
        format!("agent-{}-{}", self.agent.id, self.digest(birth.as_bytes())).into()
    }

    pub fn payer(&self) -> Payer {
        Payer { id: format!("agent/{}", self.agent.id).into(), allowance: Some(self.allowance()) }
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            account: format!("agent/{}/{}", self.agent.id, self.digest(&[])),
            tokens: self.agent.budget.tokens,
            period_ms: self.agent.budget.period_ms.get(),
        }
    }

    fn digest(&self, scope: &[u8]) -> String {
        match &self.user {
            None => digest(&[scope, self.client_id.as_bytes()]),
            Some(user) => digest(&[scope, self.client_id.as_bytes(), user.as_bytes()]),
        }
    }

    pub fn lane(&self) -> u32 {
        outbox::lane(self.client_id.as_bytes())
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.send(rpc::notification(method, params)).await;
    }

    /// A notification has no id, and gets no answer.
    pub async fn respond(&self, id: Option<Value>, outcome: Result<Value, rpc::Error>) {
        if let Some(id) = id {
            self.send(rpc::response(id, outcome)).await;
        }
    }

    async fn send(&self, message: Value) {
        let publication = Publication {
            topic: [topics::TO_CLIENT, &self.client_id, &self.agent.id].join("/"),
            payload: data::to_bytes(&message),
            qos: 1,
            lane: self.lane(),
            ..Publication::default()
        };
        self.engine.outbox.post(publication).await;
    }

    pub fn warn(&self, event: &'static str, reason: &str) {
        self.engine.reporter.warn(event, || {
            vec![
                ("agent_id", self.agent.id.to_string()),
                ("client_id", crate::fault::excerpt(&self.client_id, 200)),
                ("reason", reason.to_owned()),
            ]
        });
    }
}
