//! The runs of the whole cluster: those under way, and those in the history.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Exchange, Reply, Response, Route, merge, route};
use crate::catalog::Refusal;
use crate::clock::Millis;
use crate::data;
use crate::definition::{self, Document, Invalid};
use crate::run::Inquiry;
use crate::run::history::{Filter, Status};

const DEFAULT_PER_SECOND: u32 = 20;
const MAX_PER_SECOND: u32 = 1000;

pub const ROUTES: &[Route] = &[
    route!(GET "/runs", list, "List runs and direct calls, newest first")
        .query(Selection::FIELDS)
        .lists("RunSummary"),
    route!(POST "/runs/retry", retry_all, "Retry the failed runs that match, at a bounded rate")
        .takes::<Selection>()
        .gives("Retries"),
    route!(GET "/runs/{iid}", show, "Explain a run, or with wait_ms wait for its end")
        .query(&["wait_ms"])
        .gives("Run"),
    route!(GET "/runs/{iid}/live", live, "Explain a run, as soon as its model has written more")
        .query(&["cursor"])
        .gives("Run"),
    route!(POST "/runs/{iid}/retry", retry, "Continue a failed run at the step that failed")
        .gives("Run"),
    route!(POST "/runs/{iid}/cancel", cancel, "Stop a run").gives("Run"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Selection {
    pipeline_id: Option<String>,
    tool: Option<String>,
    #[schemars(with = "Option<String>")]
    status: Option<Status>,
    trace_id: Option<Value>,
    /// Milliseconds since 1970, or RFC 3339.
    since: Option<Value>,
    /// How many runs a retry starts each second.
    per_second: Option<NonZeroU32>,
}

impl Selection {
    const FIELDS: &[&str] = &["pipeline_id", "tool", "status", "trace_id", "since"];

    /// Reads the query, and over it the fields of a body.
    fn read(exchange: &Exchange, body: Document) -> Result<Self, Invalid> {
        let mut fields = Document::new();
        for name in Self::FIELDS {
            fields
                .extend(exchange.query::<String>(name)?.map(|text| ((*name).into(), text.into())));
        }
        fields.extend(body);
        definition::parse(fields)
    }

    fn into_filter(self) -> Result<Filter, Invalid> {
        let Self { pipeline_id, tool, status, trace_id, since, .. } = self;
        let since = since.map_or(Ok(0), |since| time(&data::text(&since)))?;
        let trace_id = trace_id.map(|id| data::text(&id).into_owned());
        Ok(Filter {
            iids: Filter::first_iid(since)..u128::MAX,
            pipeline_id,
            tool,
            status,
            trace_id,
        })
    }
}

/// An unescaped `+` in a query arrives as a space.
fn time(text: &str) -> Result<Millis, Invalid> {
    let timestamp = |text: &str| text.parse().ok().map(jiff::Timestamp::as_millisecond);
    (text.parse().ok())
        .or_else(|| timestamp(text))
        .or_else(|| timestamp(&text.replace(' ', "+")))
        .or_else(|| timestamp(&format!("{text}T00:00:00Z")))
        .ok_or_else(|| {
            let problem = "must be milliseconds since 1970, or a time such as 2027-01-02T09:00:00Z";
            Invalid::field("since", problem)
        })
}

async fn list(exchange: Exchange) -> Reply {
    let mut filter = Selection::read(&exchange, Document::new())?.into_filter()?;
    let limit = exchange.limit()?;
    filter.iids.end = exchange.query::<Uuid>("cursor")?.map_or(u128::MAX, |iid| iid.as_u128());
    let pages = Inquiry::List { filter, limit: limit + 1 }.ask_all(&exchange.engine).await?;
    Response::page(merge(pages, "iid").into_iter().rev().collect(), limit, "iid")
}

async fn show(exchange: Exchange) -> Reply {
    let patience = Duration::from_millis(exchange.query("wait_ms")?.unwrap_or(0));
    about_run(&exchange, |iid, _| Inquiry::Show { iid, patience }).await
}

async fn live(exchange: Exchange) -> Reply {
    let cursor = exchange.query("cursor")?.unwrap_or(0);
    about_run(&exchange, |iid, _| Inquiry::Live { iid, cursor }).await
}

async fn retry(exchange: Exchange) -> Reply {
    about_run(&exchange, |iid, by| Inquiry::Retry { iid, by }).await
}

async fn cancel(exchange: Exchange) -> Reply {
    about_run(&exchange, |iid, by| Inquiry::Cancel { iid, by }).await
}

async fn about_run(exchange: &Exchange, inquiry: impl FnOnce(Uuid, String) -> Inquiry) -> Reply {
    let iid = exchange.params[0].parse().map_err(|_| not_found())?;
    let inquiry = inquiry(iid, exchange.request.user.name.clone());
    Response::ok(&inquiry.ask_holder(&exchange.engine).await?.ok_or_else(not_found)?)
}

async fn retry_all(exchange: Exchange) -> Reply {
    let (engine, selection) = (&exchange.engine, Selection::read(&exchange, exchange.body()?)?);
    let asked = selection.per_second.or(exchange.query("per_second")?);
    let per_second = asked.map_or(DEFAULT_PER_SECOND, NonZeroU32::get).min(MAX_PER_SECOND);
    let mut filter = selection.into_filter()?;
    if filter.status.replace(Status::Failed).is_some_and(|status| status != Status::Failed) {
        return Err(Invalid::field("status", "only failed runs can be retried").into());
    }
    let pause = Duration::from_secs(1 + engine.cluster.peers().len() as u64) / per_second;
    let by = exchange.request.user.name.clone();
    let counts = Inquiry::RetryAll { filter, by, pause }.ask_all(engine).await?;
    let matched: u64 = counts.iter().filter_map(Value::as_u64).sum();
    Response::ok(&json!({"matched": matched, "per_second": per_second}))
}

pub(super) fn not_found() -> Refusal {
    Refusal::NotFound("Run not found".into())
}
