//! On whose behalf calls are made: a run, or one request of a client.

use std::sync::Arc;

use serde_json::Value;
use uuid::Uuid;

use super::cap;
use crate::fault::excerpt;
use crate::host::{Message, Provenance};
use crate::outbox;
use crate::run::{Order, Pins, Purpose, Requester};

#[derive(Clone)]
pub struct Caller {
    /// What messages that the tool publishes will carry.
    pub provenance: Provenance,
    pub iid: Arc<str>,
    pub trace_id: Arc<str>,
    pub lane: u32,
    pub origin: Requester,
    /// Only a run that no message triggered has one.
    pub order: Option<Arc<Order>>,
}

impl Caller {
    pub fn of_run(iid: Uuid, message: &Message, event: &Value, order: Option<Arc<Order>>) -> Self {
        let lane = outbox::lane(iid.as_bytes());
        let iid: Arc<str> = Arc::from(&*iid.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        let trace_id = match (order.as_ref().map(|order| &order.purpose), &event["trace_id"]) {
            (Some(Purpose::Call { trace_id, .. }), _) => trace_id.clone(),
            (_, Value::String(id)) if !id.is_empty() => excerpt(id, 256).into(),
            (_, Value::Number(id)) => excerpt(id.as_str(), 256).into(),
            _ => iid.clone(),
        };
        let origin = match &order {
            Some(order) => order.by.clone(),
            None => Requester::Event {
                client_id: message.client_id.clone(),
                username: message.username.clone(),
            },
        };
        let Provenance { standing, link } = message.provenance;
        let provenance = Provenance { standing, link: link.next(lane) };
        Self { provenance, iid, trace_id, lane, origin, order }
    }

    /// Only a dry run has them.
    pub fn pins(&self) -> Option<&Pins> {
        match &self.order.as_ref()?.purpose {
            Purpose::DryRun(pins) => Some(pins),
            _ => None,
        }
    }

    /// The tool, if the run is one direct call of it.
    pub fn direct_tool(&self) -> Option<&Arc<str>> {
        match &self.order.as_ref()?.purpose {
            Purpose::Call { tool, .. } => Some(tool),
            _ => None,
        }
    }

    /// The `$cap` client that the run is to answer.
    pub fn sender(&self) -> Option<&cap::Sender> {
        match &self.order.as_ref()?.purpose {
            Purpose::Call { answer_to, .. } => answer_to.as_ref(),
            _ => None,
        }
    }
}
