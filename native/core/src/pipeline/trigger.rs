//! Which messages start a pipeline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Invalid;
use crate::topic;

/// Which messages start the pipeline.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"topic\": \"$evt/device/+/done\"}")]
pub(super) struct TriggerConfig {
    /// An MQTT topic filter, such as `$evt/device/+/done`.
    topic: String,
    /// Whose messages count. A pipeline that holds a meta-tool is always for operators.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Senders>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Senders {
    Anyone,
    Operators,
}

pub struct Trigger {
    pub filter: String,
    pub operators_only: bool,
}

impl TriggerConfig {
    pub(super) fn compile(&self) -> Result<Trigger, Invalid> {
        let invalid = |problem: &str| Invalid::field("topic", problem);
        topic::check_filter(&self.topic)
            .map_err(|problem| invalid(&format!("not a topic filter: {problem}")))?;
        if topic::is_agents(&self.topic) {
            return Err(invalid(
                "$cap, $sess and $pipe cannot start a pipeline; use a topic such as $evt/…",
            ));
        }
        if ["$share", "$queue", "$stream", "$exclusive", "$delayed"]
            .contains(&topic::root(&self.topic))
        {
            return Err(invalid(
                "must be a plain topic filter, without a prefix such as $share/group/",
            ));
        }
        Ok(Trigger {
            filter: self.topic.clone(),
            operators_only: self.from == Some(Senders::Operators),
        })
    }
}
