//! `message__publish`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::topic_prefix::TopicPrefix;
use super::{Call, Output, Reach, Tool, outgoing};
use crate::data::Schema;
use crate::definition::{Config, Invalid, SchemaSource};
use crate::fault::Fault;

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
        let payload = SchemaSource::read(self.payload_schema.as_ref(), "payload_schema")?;
        let arguments = outgoing::arguments(payload);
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

    async fn call(&self, call: &Call<'_>, args: Value) -> Result<Output, Fault> {
        let (topic, confirmed) = {
            let publication = outgoing::publication(&self.prefix, call, args)?;
            (publication.topic.clone(), call.engine.outbox.publish(publication))
        };
        confirmed.await?;
        Ok(Value::from_iter([("published", true.into()), ("topic", Value::from(topic))]).into())
    }
}
