//! Tool calls as MQTT exchanges on `$cap/<type>/<id>/{request,response}/<req_id>`: those of
//! clients, and the mirror of those that runs make.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Call, Caller, Instance, Outcome, Output, REPLY_PREFIX, direct, outcome_to_json, replies,
};
use crate::definition::{Document, whole_number};
use crate::engine::Engine;
use crate::fault::{Code, Fault, excerpt};
use crate::host::Message;
use crate::outbox::{self, Tree};
use crate::run::Requester;
use crate::{Verdict, data};

/// The fields of a request that its response repeats.
const ECHOED: [&str; 3] = ["iid", "trace_id", "sid"];

/// The levels of a request's topic.
struct Address<'a> {
    type_name: &'a str,
    id: &'a str,
    req_id: &'a str,
}

impl<'a> Address<'a> {
    fn of_request(topic: &'a str) -> Option<Self> {
        let (type_name, rest) = topic.strip_prefix("$cap/")?.split_once('/')?;
        let (id, rest) = rest.split_once('/')?;
        Some(Self { type_name, id, req_id: rest.strip_prefix("request/")? })
    }

    fn of_call(instance: &'a Instance, call: &'a Call) -> Self {
        Self {
            type_name: instance.type_name,
            id: &instance.common.id,
            req_id: &call.idempotency_key,
        }
    }

    fn heard(&self, engine: &Engine, direction: &str) -> Option<String> {
        let Self { type_name, id, req_id } = self;
        engine.outbox.heard(Tree::Cap, &[type_name, id, direction, req_id])
    }

    fn response_topic(&self) -> String {
        format!("$cap/{}/{}/response/{}", self.type_name, self.id, self.req_id)
    }

    /// The outcome at the top, as the manual has it, and again under `response`, as 1.0.0 has it.
    fn response(&self, request: &Document, outcome: &Outcome) -> Value {
        let mut response = outcome_to_json(outcome);
        let fields = response.as_object().into_iter().flatten();
        let again: Document = fields
            .filter(|(key, _)| *key != "attachments")
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect();
        response["req_id"] = self.req_id.into();
        for echoed in ECHOED {
            response[echoed] = request.get(echoed).cloned().unwrap_or_default();
        }
        response["tool"] = json!({"type": self.type_name, "id": self.id});
        response["response"] = again.into();
        response
    }
}

/// What it takes to answer a client's request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sender {
    /// Of the request.
    topic: String,
    #[serde(with = "data::value_as_text")]
    echoed: Value,
}

impl Sender {
    pub async fn answer(&self, engine: &Engine, outcome: &Outcome) {
        if let Some((address, echoed)) =
            Address::of_request(&self.topic).zip(self.echoed.as_object())
        {
            let response = address.response(echoed, outcome);
            engine.outbox.report(address.response_topic(), self.lane(), &response).await;
        }
    }

    fn lane(&self) -> u32 {
        outbox::lane(self.topic.as_bytes())
    }
}

/// Takes a message under `$cap`: an answer to a `message__request`, or an operator's request, which
/// gets exactly one response.
pub fn accept(engine: &Arc<Engine>, message: Message) -> Verdict {
    if let Some(token) = message.topic.strip_prefix(REPLY_PREFIX).filter(|rest| !rest.contains('/'))
    {
        replies::accept(engine, token, &message);
        return Verdict::Taken;
    }
    let Some(Address { type_name, id, .. }) = Address::of_request(&message.topic) else {
        return Verdict::Ignored;
    };
    let (reference, admission) = (format!("{type_name}@{id}"), engine.admit_request(&message));
    let engine = engine.clone();
    engine.clone().spawn(async move {
        let (mut request, refusal) = match read_request(&message.payload) {
            Ok(request) => (request, None),
            Err(fault) => (Document::new(), Some(fault)),
        };
        let echoed = ECHOED.iter().filter_map(|field| request.shift_remove_entry(*field)).collect();
        let sender = Sender { topic: message.topic.clone(), echoed };
        let outcome = async {
            let _admission = admission.as_ref().map_err(Fault::clone)?;
            let instance = engine.tool(&reference)?;
            refusal.map_or(Ok(()), Err)?;
            serve(&engine, &instance, request, &message, &sender).await
        };
        if let Some(outcome) = outcome.await.transpose() {
            sender.answer(&engine, &outcome).await;
        }
    });
    Verdict::Taken
}

fn read_request(payload: &[u8]) -> Result<Document, Fault> {
    match emqx_agent_json::parse(payload) {
        Ok(Value::Object(request)) => Ok(request),
        Ok(_) => Err(Code::InvalidRequest
            .because("payload_not_a_map: the request must be a JSON object with `args`")),
        Err(error) => Err(Code::InvalidRequest
            .because(format!("invalid_payload: the request is not JSON: {error}"))),
    }
}

/// `None` if the call waits for approval, in a run that will answer it.
async fn serve(
    engine: &Arc<Engine>,
    instance: &Instance,
    mut request: Document,
    message: &Message,
    sender: &Sender,
) -> Result<Option<Arc<Output>>, Fault> {
    let invalid =
        || Code::InvalidRequest.because("timeout_ms: must be a whole number of milliseconds");
    let timeout_ms = request.get("timeout_ms").filter(|given| !given.is_null());
    let timeout_ms = timeout_ms.map(|given| whole_number(given).ok_or_else(invalid)).transpose()?;
    let args =
        request.shift_remove("args").filter(|args| !args.is_null()).unwrap_or_else(|| json!({}));

    let idempotency_key = Uuid::now_v7().to_string();
    let named = |field| {
        let given = sender.echoed.get(field).filter(|id| !id.is_null());
        given.map_or(idempotency_key.as_str().into(), |id| excerpt(&data::text(id), 256).into())
    };
    let Message { client_id, username, provenance, .. } = message;
    let caller = Caller {
        provenance: *provenance,
        iid: named("iid"),
        trace_id: named("trace_id"),
        lane: sender.lane(),
        origin: Requester::Cap { client_id: client_id.clone(), username: username.clone() },
        order: None,
    };
    let call =
        Call { engine, caller: &caller, idempotency_key, timeout_ms, sid: None, place: None };
    match instance.approval_within_ms(&args) {
        None => direct::call_now(instance, &call, args).await.map(Some),
        Some(_) => direct::defer(instance, &call, &args, Some(sender.clone())).await.map(|_| None),
    }
}

pub(super) async fn mirror_request(instance: &Instance, call: &Call<'_>, args: &Value) {
    if let Some(topic) = Address::of_call(instance, call).heard(call.engine, "request") {
        let mut request = correlation(call);
        request.insert("args".into(), args.clone());
        call.engine.outbox.report(topic, call.caller.lane, &request).await;
    }
}

pub(super) async fn mirror_response(instance: &Instance, call: &Call<'_>, outcome: &Outcome) {
    let address = Address::of_call(instance, call);
    if let Some(topic) = address.heard(call.engine, "response") {
        call.engine
            .outbox
            .report(topic, call.caller.lane, &address.response(&correlation(call), outcome))
            .await;
    }
}

fn correlation(call: &Call) -> Document {
    let ids = [
        ("iid", Some(&*call.caller.iid)),
        ("trace_id", Some(&*call.caller.trace_id)),
        ("sid", call.sid),
    ];
    ids.into_iter().filter_map(|(field, id)| Some((field.to_owned(), id?.into()))).collect()
}
