//! What a step's work has at hand.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use super::log::Log;
use super::record::{Address, ModelCall, Record, Spot};
use crate::catalog::{Catalog, Entry};
use crate::clock::Millis;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::tool::{self, Call, Caller, Instance, Outcome};

pub struct Site<'a> {
    pub engine: &'a Arc<Engine>,
    pub log: &'a Arc<Log>,
    pub caller: &'a Caller,
    pub address: &'a Address,
    pub timeout_ms: Option<u64>,
    /// When this attempt first began, before any restart.
    pub began_at: Millis,
    /// As it was when the run got its turn.
    pub(super) catalog: &'a Catalog,
}

impl Site<'_> {
    /// The tool as it is now, or as it was if it has been deleted under the run.
    pub fn tool(&self, reference: &str) -> Result<Arc<Entry<Instance>>, Fault> {
        self.engine
            .tool(reference)
            .or_else(|fault| self.catalog.tools.get(reference).cloned().ok_or(fault))
    }

    /// Calls a tool for the step itself, or for the model of a session.
    pub async fn call_tool(
        &self,
        reference: &str,
        args: Value,
        for_model: Option<(&str, ModelCall)>,
    ) -> Outcome {
        let (sid, call) = for_model.unzip();
        let call = Call {
            engine: self.engine,
            caller: self.caller,
            idempotency_key: self.idempotency_key(call),
            timeout_ms: self.timeout_ms.filter(|_| call.is_none()),
            sid,
            place: Some((self.log, Spot { address: self.address.clone(), call })),
        };
        tool::invoke(&*self.tool(reference)?, call, args).await
    }

    /// Depends on nothing but the run and the place in it.
    pub fn idempotency_key(&self, call: Option<ModelCall>) -> String {
        let place = postcard::to_io(&(self.address, call), Vec::with_capacity(64));
        let hash = xxhash_rust::xxh3::xxh3_64(&place.unwrap_or_default());
        let mut key = String::with_capacity(64);
        let _ = write!(key, "{}-{hash:016x}", self.caller.iid);
        key
    }

    pub fn record(&self, record: Record) {
        self.engine.runs.record(self.log, record);
    }
}
