//! Talking to an agent without being a device.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Exchange, Reply, Response, Route, route};
use crate::catalog::Refusal;
use crate::cluster::Question;
use crate::definition::{self, Invalid, check_id};
use crate::device::chat::{Handle, Poll};
use crate::device::{DeviceAgent, Party, Query};
use crate::fault::Code;

pub const ROUTES: &[Route] = &[
    route!(POST "/agents/{id}/chat", say, "Say something to an agent, and wait a moment for its answer").query(&["cursor"]).takes::<Said>().gives("ChatTurn"),
    route!(GET "/agents/{id}/chat/{task_id}", poll, "Wait a moment for more of an answer").query(&["cursor"]).gives("ChatTurn"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Said {
    /// The client whose devices the conversation has.
    #[serde(default)]
    client_id: String,
    text: String,
}

async fn say(exchange: Exchange) -> Reply {
    let (engine, cursor) = (&exchange.engine, exchange.query("cursor")?);
    let agent =
        engine.definitions.refresh().await?.get::<DeviceAgent>(&exchange.params[0])?.clone();
    let Said { client_id, text } = definition::parse(exchange.body()?)?;
    if !client_id.is_empty() {
        check_id("client_id", &client_id)?;
    }
    let user = Some(exchange.request.user.name.as_str().into());
    let party = Party { engine: engine.clone(), agent, client_id: client_id.into(), user };
    let handle = engine.devices.chats.start(party, text).map_err(|fault| match fault.code {
        Code::Overloaded => Refusal::Failed(fault),
        _ => Invalid::field("text", fault.reason.trim_start_matches("text: ")).into(),
    })?;
    Response::ok(&engine.devices.chats.progress(Poll { handle, cursor }).await)
}

async fn poll(exchange: Exchange) -> Reply {
    let Exchange { engine, params, request } = &exchange;
    let (agent_id, task_id) = (params[0].clone(), params[1].clone());
    let handle = Handle { agent_id, user: request.user.name.clone(), task_id };
    let query = Query::Chat(Poll { handle, cursor: exchange.query("cursor")? });
    let answers = engine.cluster.ask_all(engine, Question::Device(query)).await?;
    let progress = answers.into_iter().find(Value::is_object);
    Response::ok(&progress.ok_or_else(|| Refusal::NotFound("Chat turn not found".into()))?)
}
