//! The calls that wait for a person, in the whole cluster.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Exchange, Reply, Response, Route, merge, route};
use crate::catalog::Refusal;
use crate::clock;
use crate::definition::{self, Invalid};
use crate::run::Inquiry;
use crate::tool::approval::{self, Decision};

const MAX_NOTE_BYTES: usize = 4096;

pub const ROUTES: &[Route] = &[
    route!(GET "/approvals", list, "List the calls that wait for approval, oldest first")
        .query(&["pipeline_id"])
        .lists("Approval"),
    route!(POST "/approvals/{id}", decide, "Approve or refuse a call")
        .takes::<Verdict>()
        .gives("Decision"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Verdict {
    approve: bool,
    note: Option<String>,
}

async fn list(exchange: Exchange) -> Reply {
    let (pipeline_id, limit) = (exchange.query("pipeline_id")?, exchange.limit()?);
    let after = exchange.query("cursor")?.unwrap_or_default();
    let inquiry = Inquiry::Approvals { pipeline_id, after, limit: limit + 1 };
    Response::page(merge(inquiry.ask_all(&exchange.engine).await?, "id"), limit, "id")
}

async fn decide(exchange: Exchange) -> Reply {
    let Verdict { approve, note } = definition::parse(exchange.body()?)?;
    if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        return Err(Invalid::field("note", format!("is over {MAX_NOTE_BYTES} bytes")).into());
    }
    let decision = Decision {
        approve,
        note: note.filter(|note| !note.is_empty()),
        decided_by: exchange.request.user.name.clone(),
        decided_at: clock::now(),
    };
    let not_found = || Refusal::NotFound("Approval not found".into());
    let id = exchange.params[0].clone();
    let inquiry =
        Inquiry::Decide { iid: approval::iid_of(&id).ok_or_else(not_found)?, id, decision };
    Response::ok(&inquiry.ask_holder(&exchange.engine).await?.ok_or_else(not_found)?)
}
