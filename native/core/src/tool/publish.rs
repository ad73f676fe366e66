//! `message__publish`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::topic_prefix::TopicPrefix;
use super::{Call, Output, Reach, Tool};
use crate::data::{self, Schema};
use crate::definition::{Config, Invalid, SchemaSource};
use crate::fault::Fault;
use crate::host::{Properties, Publication};

/// Publishes an MQTT message under a fixed topic prefix.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    /// Every topic starts with this. The `topic` argument is appended with no separator added.
    topic_prefix: String,
    /// What the `payload` argument must satisfy. Without it, any JSON value does.
    payload_schema: Option<SchemaSource>,
}

struct Publisher {
    prefix: TopicPrefix,
    arguments: Arc<Schema>,
}

impl Config<Box<dyn Tool>> for Publish {
    const TYPE: &'static str = "message__publish";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        let payload = SchemaSource::read(self.payload_schema.as_ref(), "payload_schema")?
            .unwrap_or_else(
                || json!({"description": "Any JSON value. A string is sent as plain text."}),
            );
        let arguments = json!({
            "type": "object",
            "properties": {
                "topic": {"type": "string", "description": "The rest of the topic, after the prefix."},
                "payload": Schema::nest(payload, "/properties/payload"),
                "qos": {"type": "integer", "enum": [0, 1, 2]},
            },
            "required": ["topic", "payload"],
        });
        let arguments = Arc::new(
            Schema::compile(&arguments).map_err(|invalid| invalid.within("payload_schema"))?,
        );
        Ok(Box::new(Publisher { prefix: TopicPrefix::new(self.topic_prefix.clone())?, arguments }))
    }
}

#[async_trait]
impl Tool for Publisher {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    fn scope(&self) -> String {
        format!("Publishes an MQTT message under the topic prefix \"{}\".", self.prefix.as_str())
    }

    fn reach(&self) -> Reach {
        Reach::Acts
    }

    async fn call(&self, call: &Call<'_>, mut args: Value) -> Result<Output, Fault> {
        let topic = self.prefix.apply(args["topic"].as_str().unwrap_or_default())?;
        let result = json!({"published": true, "topic": topic});
        let user = vec![("Idempotency-Key".to_owned(), call.idempotency_key.clone())];
        let publication = Publication {
            topic,
            payload: data::into_payload(args["payload"].take()),
            qos: args["qos"].as_f64().unwrap_or(0.0) as u8,
            properties: Properties { user, ..Properties::default() },
            provenance: Some(call.caller.provenance),
            lane: call.caller.lane,
        };
        call.engine.outbox.publish(publication).await?;
        Ok(result.into())
    }
}
