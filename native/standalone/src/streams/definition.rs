//! A stream and the streams' settings, with the fields and defaults of EMQX's REST API.

use std::num::NonZeroU32;

use emqx_agent_core::topic;
use emqx_agent_variform::Expression;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{ApiError, check_name, typed};
use crate::period::Period;

const INFINITY: &str = "infinity";

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    pub name: String,
    pub topic_filter: String,
    pub is_lastvalue: bool,
    pub key_expression: String,
    // In EMQX the rest do not bind what the agent's tools read, so here they are only kept.
    #[serde(serialize_with = "Period::as_milliseconds")]
    data_retention_period: Period,
    limits: Limits,
    read_max_unacked: NonZeroU32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Limits {
    max_shard_message_count: Value,
    max_shard_message_bytes: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// `true`, `false` or `"auto"`.
    enable: Value,
    pub max_stream_count: usize,
    pub regular_stream_retention_period: Period,
    // The rest are only kept.
    gc_interval: Period,
    auto_create: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_stream_status_interval: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quota: Option<Value>,
}

impl Stream {
    pub fn check(&self) -> Result<(), ApiError> {
        check_name(&self.name, "-_.")?;
        topic::check_filter(&self.topic_filter)
            .map_err(|problem| ApiError::bad_request(format!("topic_filter: {problem}")))?;
        match Expression::compile(&self.key_expression) {
            Ok(_) => Ok(()),
            Err(error) => Err(ApiError::bad_request(format!("key_expression: {error}"))),
        }
    }

    /// The stream after a `PUT`, in which a field that is left out takes its default.
    pub fn updated(self, fields: Map<String, Value>) -> Result<Self, ApiError> {
        let refuse = |message: &str| Err(ApiError::bad_request(message));
        if fields.contains_key("name") || fields.contains_key("topic_filter") {
            return refuse("name and topic_filter cannot be changed: leave them out");
        }
        let was_limited = self.is_limited();
        let new = Self { name: self.name, topic_filter: self.topic_filter, ..typed(fields)? };
        if new.is_lastvalue != self.is_lastvalue {
            return refuse("is_lastvalue cannot be changed");
        }
        if !new.is_lastvalue && new.is_limited() != was_limited {
            return refuse("limits: a regular stream cannot gain or lose its limits");
        }
        new.check().map(|()| new)
    }

    fn is_limited(&self) -> bool {
        self.limits != Limits::default()
    }
}

impl Config {
    pub fn is_enabled(&self) -> bool {
        self.enable != false
    }
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            name: String::new(),
            topic_filter: String::new(),
            is_lastvalue: true,
            key_expression: "message.from".to_owned(),
            data_retention_period: Period::hours(7 * 24),
            limits: Limits::default(),
            read_max_unacked: const { NonZeroU32::new(1000).unwrap() },
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_shard_message_count: INFINITY.into(), max_shard_message_bytes: INFINITY.into() }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enable: true.into(),
            max_stream_count: 1000,
            regular_stream_retention_period: Period::hours(7 * 24),
            gc_interval: Period::hours(1),
            auto_create: json!({"regular": false, "lastvalue": false}),
            check_stream_status_interval: None,
            quota: None,
        }
    }
}
