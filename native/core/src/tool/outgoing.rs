//! The message that `message__publish` and `message__request` make of their arguments.

use serde_json::{Value, json};

use super::Call;
use super::topic_prefix::TopicPrefix;
use crate::data::{self, Schema};
use crate::fault::Fault;
use crate::host::{Properties, Publication};

/// The schema of the arguments, given that of the payload.
pub fn arguments(payload: Option<Value>) -> Value {
    let payload = payload.unwrap_or_else(
        || json!({"description": "Any JSON value. A string is sent as plain text."}),
    );
    json!({
        "type": "object",
        "properties": {
            "topic": {"type": "string", "description": "The rest of the topic, after the prefix."},
            "payload": Schema::nest(payload, "/properties/payload"),
            "qos": {"type": "integer", "enum": [0, 1, 2]},
        },
        "required": ["topic", "payload"],
    })
}

/// Without a `payload` argument the message is empty.
pub fn publication(
    prefix: &TopicPrefix,
    call: &Call,
    mut args: Value,
) -> Result<Publication, Fault> {
    let user = vec![("Idempotency-Key".to_owned(), call.idempotency_key.clone())];
    Ok(Publication {
        topic: prefix.apply(args["topic"].as_str().unwrap_or_default())?,
        payload: args
            .get_mut("payload")
            .map(Value::take)
            .map(data::into_payload)
            .unwrap_or_default(),
        qos: args["qos"].as_f64().unwrap_or(0.0) as u8,
        properties: Properties { user, ..Properties::default() },
        provenance: Some(call.caller.provenance),
        lane: call.caller.lane,
    })
}
