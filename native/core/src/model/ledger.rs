//! Tokens by day, pipeline, provider and model. Each node adds to records of its own, a moment
//! after the calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use emqx_agent_llm::Usage;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Target;
use crate::data::digest;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::host::Table;
use crate::state;

const FOLDER: &str = "usage/";
const WRITE_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ledger {
    unwritten: Mutex<HashMap<Heading, Totals>>,
    writing: tokio::sync::Mutex<()>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Heading {
    /// In UTC, as `2027-01-31`.
    pub day: String,
    /// `None` for a client's own session.
    pub pipeline_id: Option<Arc<str>>,
    pub provider_name: String,
    pub model: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    calls: u64,
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
}

impl Totals {
    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

impl Ledger {
    pub(super) fn count(
        &self,
        engine: &Arc<Engine>,
        payer: &Arc<str>,
        target: &Target,
        usage: Usage,
    ) {
        let Target { provider_name, model } = target.clone();
        let day = TimeZone::UTC.to_datetime(Timestamp::now()).date().to_string();
        let heading = Heading {
            day,
            pipeline_id: Some(payer.clone()).filter(|id| !id.is_empty()),
            provider_name,
            model,
        };
        let totals = Totals {
            calls: 1,
            input_tokens: usage.input,
            cached_tokens: usage.cached,
            output_tokens: usage.output,
        };
        self.add(engine, heading, totals);
    }

    fn add(&self, engine: &Arc<Engine>, heading: Heading, totals: Totals) {
        let mut unwritten = self.unwritten.lock();
        if unwritten.is_empty() {
            let owner = engine.clone();
            engine.spawn(async move {
                tokio::time::sleep(WRITE_DELAY).await;
                owner.models.ledger.write(&owner).await;
            });
        }
        unwritten.entry(heading).or_default().add(totals);
    }

    /// What cannot be written now is kept for the next try.
    pub async fn write(&self, engine: &Arc<Engine>) {
        let _one_at_a_time = self.writing.lock().await;
        let unwritten = std::mem::take(&mut *self.unwritten.lock());
        for (heading, totals) in unwritten {
            if let Err(fault) = add_to_record(engine, &heading, totals).await {
                engine.reporter.warn("usage_not_written", || vec![("reason", fault.reason)]);
                self.add(engine, heading, totals);
            }
        }
    }
}

async fn add_to_record(engine: &Engine, heading: &Heading, more: Totals) -> Result<(), Fault> {
    let Heading { day, pipeline_id, provider_name, model } = heading;
    let names =
        [&*engine.cluster.node, pipeline_id.as_deref().unwrap_or_default(), provider_name, model];
    let key = format!("{FOLDER}{day}/{}", digest(&names.map(str::as_bytes)));
    let mut totals = state::read::<(Heading, Totals)>(&*engine.host, &key)
        .await?
        .map(|(_, totals)| totals)
        .unwrap_or_default();
    totals.add(more);
    state::write(&*engine.host, vec![state::put(key, &(heading, totals))]).await
}

/// The written totals of all nodes from the day `since` on, oldest first.
pub async fn rows(
    engine: &Engine,
    since: Date,
    is_wanted: impl Fn(&Heading) -> bool + Sync,
) -> Result<Vec<Value>, Fault> {
    let mut rows: BTreeMap<Heading, Totals> = BTreeMap::new();
    state::scan(&*engine.host, Table::State, FOLDER, format!("{FOLDER}{since}"), |key, bytes| {
        let record = state::decode::<(Heading, Totals)>(key, &bytes)
            .ok()
            .filter(|(heading, _)| is_wanted(heading));
        record
            .into_iter()
            .for_each(|(heading, totals)| rows.entry(heading).or_default().add(totals));
        true
    })
    .await?;

    #[derive(Serialize)]
    struct Row {
        #[serde(flatten)]
        heading: Heading,
        #[serde(flatten)]
        totals: Totals,
    }
    Ok(rows.into_iter().map(|(heading, totals)| json!(Row { heading, totals })).collect())
}
