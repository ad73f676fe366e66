//! The calls that were made through REST and outlasted their request. Each stays on the node that
//! makes it, where any node can ask for it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Outcome, outcome_to_json};
use crate::run::MAX_WAIT;

const KEPT_FOR: Duration = Duration::from_secs(600);
/// The most outcomes that are kept after their calls have ended.
const MAX_ENDED: usize = 100;

pub type Invocation = Shared<BoxFuture<'static, Outcome>>;

#[derive(Default)]
pub struct Invocations {
    calls: Mutex<HashMap<Uuid, Invocation>>,
    /// Oldest first.
    ended: Mutex<VecDeque<Uuid>>,
}

impl Invocations {
    pub fn add(&self, id: Uuid, invocation: Invocation) {
        self.calls.lock().insert(id, invocation);
    }

    /// Carries a call through to its end, and forgets it some time later.
    pub async fn see_through(&self, id: Uuid) {
        let Some(invocation) = self.get(id) else { return };
        drop(invocation.await);
        let oldest = {
            let mut ended = self.ended.lock();
            ended.push_back(id);
            (ended.len() > MAX_ENDED).then(|| ended.pop_front()).flatten()
        };
        oldest.map(|oldest| self.calls.lock().remove(&oldest));
        tokio::time::sleep(KEPT_FOR).await;
        self.calls.lock().remove(&id);
    }

    /// [`report`], or `null` if this node does not know the call.
    pub async fn poll(&self, id: Uuid) -> Value {
        match self.get(id) {
            Some(invocation) => report(id, invocation).await,
            None => Value::Null,
        }
    }

    fn get(&self, id: Uuid) -> Option<Invocation> {
        self.calls.lock().get(&id).cloned()
    }
}

/// Waits a little for the call's outcome. Until there is one, its `status` is `running`.
pub async fn report(id: Uuid, invocation: Invocation) -> Value {
    let mut report = match tokio::time::timeout(MAX_WAIT, invocation).await {
        Ok(outcome) => outcome_to_json(&outcome),
        Err(_) => json!({"status": "running"}),
    };
    report["id"] = json!(id);
    report
}
