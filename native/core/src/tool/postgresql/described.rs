//! The schema that the server gives a statement's arguments, kept so that runs need not ask.

use std::sync::Arc;
use std::time::Duration;

use emqx_agent_postgres::{Pool, Query};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};
use uuid::Uuid;

use crate::engine::Engine;

/// A table may have changed, so the server is asked again after this long. Nobody waits for that.
const FRESH: Duration = Duration::from_secs(60);
/// How long runs wait for the first answer, and for a later one if the server has never given any.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LATER_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Described(Mutex<Option<Arc<Inquiry>>>);

/// One question to the server, which goes on when nobody waits for it any more.
struct Inquiry {
    /// The version of the connection.
    revision: Uuid,
    started: Instant,
    patience: Duration,
    answer: Shared<BoxFuture<'static, Option<Box<RawValue>>>>,
    earlier_answer: Option<Box<RawValue>>,
}

impl Described {
    /// `None` if the server has not said yet.
    pub async fn schema(
        &self,
        engine: &Engine,
        revision: Uuid,
        pool: Pool,
        query: &Arc<Query>,
    ) -> Option<Box<RawValue>> {
        let inquiry = {
            let mut latest = self.0.lock();
            let inquiry = match latest.take().filter(|last| last.revision == revision) {
                Some(last) if !last.is_outdated() => last,
                last => Arc::new(Inquiry::start(engine, revision, pool, query.clone(), last)),
            };
            latest.insert(inquiry).clone()
        };
        match inquiry.known() {
            Some(schema) => Some(schema.to_owned()),
            None => {
                timeout_at(inquiry.started + inquiry.patience, inquiry.answer.clone()).await.ok()?
            }
        }
    }
}

impl Inquiry {
    fn start(
        engine: &Engine,
        revision: Uuid,
        pool: Pool,
        query: Arc<Query>,
        last: Option<Arc<Self>>,
    ) -> Self {
        let ask =
            async move { Some(as_text(&timeout(FRESH, pool.describe(&query)).await.ok()?.ok()?)) };
        let answer = ask.boxed().shared();
        engine.spawn(answer.clone().map(drop));
        Self {
            revision,
            started: Instant::now(),
            patience: if last.is_some() { LATER_PATIENCE } else { FIRST_PATIENCE },
            answer,
            earlier_answer: last.and_then(|last| last.known().map(RawValue::to_owned)),
        }
    }

    fn known(&self) -> Option<&RawValue> {
        self.answer.peek().and_then(Option::as_deref).or(self.earlier_answer.as_deref())
    }

    fn is_outdated(&self) -> bool {
        self.answer.peek().is_some() && (self.known().is_none() || self.started.elapsed() > FRESH)
    }
}

pub fn as_text(schema: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(schema).expect("a value has only text keys")
}
