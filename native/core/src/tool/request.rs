//! `message__request`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::answer::{AnswerReader, ResultShape, with_answer_fields};
use super::topic_prefix::TopicPrefix;
use super::{Call, Output, Reach, Tool, outgoing};
use crate::data::Schema;
use crate::definition::{Config, Invalid, SchemaSource};
use crate::fault::Fault;

const DEFAULT_WAIT_MS: u64 = 5000;
/// The most that a caller can ask for.
const MAX_WAIT_MS: u64 = 3_600_000;

with_answer_fields! {
    /// Publishes an MQTT 5 request under a fixed topic prefix, and waits for the answer on its
    /// Response Topic.
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct Request {
        /// Every topic starts with this. The `topic` argument is appended, with no separator.
        topic_prefix: String,
        /// What the `payload` argument must satisfy. Without it, any JSON value does, or none.
        #[serde(alias = "payload_schema")]
        request_payload_schema: Option<SchemaSource>,
        /// Whether a request only asks and changes nothing, so that it is safe to repeat.
        #[serde(default)]
        read_only: bool,
    }
}

struct Requester {
    prefix: TopicPrefix,
    arguments: Arc<Schema>,
    reader: AnswerReader,
    shape: ResultShape,
    reach: Reach,
}

impl Config<Box<dyn Tool>> for Request {
    const TYPE: &'static str = "message__request";

    fn build(&mut self) -> Result<Box<dyn Tool>, Invalid> {
        const FIELD: &str = "request_payload_schema";
        let payload = SchemaSource::read(self.request_payload_schema.as_ref(), FIELD)?;
        let needs_payload = payload.is_some();
        let mut arguments = outgoing::arguments(payload);
        if !needs_payload {
            arguments["required"] = json!(["topic"]);
        }
        arguments["properties"]["timeout_ms"] = json!({
            "type": "integer",
            "minimum": 1,
            "maximum": MAX_WAIT_MS,
            "description": "How long to wait for the answer, in milliseconds.",
        });
        Ok(Box::new(Requester {
            prefix: TopicPrefix::new(self.topic_prefix.clone())?,
            arguments: Schema::compile(&arguments).map_err(|invalid| invalid.within(FIELD))?.into(),
            reader: self.reader(),
            shape: self.result_shape,
            reach: if self.read_only { Reach::Reads } else { Reach::Acts },
        }))
    }
}

#[async_trait]
impl Tool for Requester {
    fn arguments(&self) -> &Arc<Schema> {
        &self.arguments
    }

    fn scope(&self) -> String {
        let prefix = self.prefix.as_str();
        format!(
            "Sends an MQTT request under the topic prefix \"{prefix}\", and returns the answer."
        )
    }

    fn reach(&self) -> Reach {
        self.reach
    }

    fn timeout_ms(&self, configured: Option<u64>, args: &Value) -> Option<u64> {
        let asked = args["timeout_ms"].as_f64().map(|asked| asked as u64);
        asked.into_iter().chain(configured).min().or(Some(DEFAULT_WAIT_MS))
    }

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        let engine = call.engine;
        let mut publication = outgoing::publication(&self.prefix, call, args)?;
        let awaited = engine.replies.expect(&engine.cluster.node, &mut publication.properties);
        engine.outbox.publish(publication).await?;
        let reply = awaited.reply().await?;
        let mut output = self.reader.read(&reply.payload?, reply.content_type.as_deref())?;
        if self.shape == ResultShape::Full {
            output.result = Value::from_iter([("payload", output.result)]);
        }
        Ok(output)
    }
}
