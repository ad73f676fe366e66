//! Calling a tool through REST, for scripts and the pages.

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::Refusal;
use crate::cluster::Question;
use crate::definition::Invalid;
use crate::fault::Code;
use crate::host::{Message, Provenance, Standing};
use crate::run::{Inquiry, MAX_WAIT, Requester};
use crate::tool::{self, Call, Caller, Instance, invocations};
use crate::{data, definition, outbox};

pub const ROUTES: &[Route] = &[
    route!(POST "/tools/{type}/{id}/invoke", invoke, "Call a tool; a slow call answers 202 and an id").takes::<Order>().gives("Invocation"),
    route!(GET "/tools/{type}/{id}/arguments", arguments, "Get the JSON Schema of a tool's arguments").gives("JsonSchema"),
    route!(GET "/invocations/{id}", poll, "Wait a few seconds for the outcome of a slow call").gives("Invocation"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    args: Option<Value>,
    timeout_ms: Option<u64>,
}

async fn invoke(exchange: Exchange) -> Reply {
    let catalog = exchange.engine.definitions.refresh().await?;
    let instance = catalog.get::<Instance>(&exchange.key())?.clone();
    let Order { args, timeout_ms } = definition::parse(exchange.body()?)?;
    let args = args.unwrap_or_else(|| json!({}));
    let request = Message { payload: data::to_bytes(&args), ..Message::default() };
    let admission = exchange.engine.admit_request(&request).map_err(|fault| match fault.code {
        Code::PayloadTooLarge => Invalid::field("args", fault.reason).into(),
        _ => Refusal::Failed(fault),
    })?;

    let (id, engine) = (Uuid::now_v7(), exchange.engine.clone());
    let caller = Caller {
        provenance: Provenance::from(Standing::Operator),
        iid: id.to_string().into(),
        trace_id: id.to_string().into(),
        lane: outbox::lane(id.as_bytes()),
        origin: Requester::Rest { user: exchange.request.user.name.clone() },
        order: None,
    };
    let invocation = async move {
        let (_admission, idempotency_key) = (admission, id.to_string());
        let (engine, caller) = (&engine, &caller);
        let call = Call { engine, caller, idempotency_key, timeout_ms, sid: None, place: None };
        tool::invoke(&instance, call, args).await
    };
    let invocation = invocation.boxed().shared();
    let report = invocations::report(id, invocation.clone()).await;
    if is_running(&report) {
        let engine = exchange.engine.clone();
        engine.invocations.add(id, invocation);
        exchange.engine.spawn(async move { engine.invocations.see_through(id).await });
    }
    answer(&report)
}

async fn arguments(exchange: Exchange) -> Reply {
    let catalog = exchange.engine.definitions.refresh().await?;
    let instance = catalog.get::<Instance>(&exchange.key())?;
    Response::ok(&instance.tool.parameters(&exchange.engine).await)
}

async fn poll(Exchange { engine, params, .. }: Exchange) -> Reply {
    let not_found = || Refusal::NotFound("Invocation not found".into());
    let id = params[0].parse().map_err(|_| not_found())?;
    let reports = engine.cluster.ask_all(&engine, Question::PollInvocation(id)).await?;
    if let Some(report) = reports.iter().find(|report| report.is_object()) {
        return answer(report);
    }
    // A call outlasts a restart as a run: in the history, or waiting for approval.
    let run = Inquiry::Show { iid: id, patience: MAX_WAIT }.ask_holder(&engine).await?;
    let run = run.filter(|run| run["tool"].is_string()).ok_or_else(not_found)?;
    let mut report = match run["status"].as_str() {
        Some("running" | "waiting") => json!({"status": "running"}),
        Some("completed") => run["steps"][0]["output"].clone(),
        _ => json!({"status": "error", "reason": run["reason"], "code": run["code"]}),
    };
    report["id"] = json!(id);
    answer(&report)
}

fn is_running(report: &Value) -> bool {
    report["status"] == "running"
}

fn answer(report: &Value) -> Reply {
    Ok(Response::json(if is_running(report) { 202 } else { 200 }, report))
}
