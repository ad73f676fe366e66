//! What starts a pipeline: messages, or a schedule.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::flow::Watch;
use super::schedule::Schedule;
use crate::data::Cel;
use crate::definition::Invalid;
use crate::topic::{self, FilterIndex};

/// What starts the pipeline: messages on a `topic`, or a `cron` schedule.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"topic\": \"$evt/device/+/done\"}")]
pub(super) struct TriggerConfig {
    /// An MQTT topic filter, such as `$evt/device/+/done` or `$events/client/disconnected`. A level
    /// written `{id}` matches like `+`, and gives `$.params.id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    /// Whose messages count. A pipeline that holds a meta-tool is always for operators.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Senders>,
    /// A CEL condition over `event`, `message` and `params`, such as `event.celsius > -15`.
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    /// Fire once when `when` has held this long for a key, with the readings at `$.window`.
    #[serde(skip_serializing_if = "Option::is_none")]
    for_ms: Option<NonZeroU64>,
    /// Fire once, with its last event, when a key that has been seen is quiet for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    silent_for_ms: Option<NonZeroU64>,
    /// In place of `topic`: minute, hour, day, month and weekday, such as `0 6 * * MON-FRI`. A sixth
    /// field, in front, is the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
    /// The time zone of `cron`, such as `Europe/Berlin`. UTC if it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Senders {
    Anyone,
    Operators,
}

pub struct Trigger {
    /// With `+` for each named level. A trigger has either this or a schedule.
    pub filter: Option<String>,
    pub schedule: Option<Schedule>,
    pub operators_only: bool,
    pub when: Option<Cel>,
    pub(super) watch: Option<Watch>,
    /// The position and the name of each named level.
    names: Vec<(usize, String)>,
}

impl Trigger {
    /// `$.params` for a topic that matches, unless no level is named.
    pub fn params(&self, topic: &str) -> Option<Value> {
        let level = |position| topic.split('/').nth(position).unwrap_or_default();
        (!self.names.is_empty())
            .then(|| self.names.iter().map(|(at, name)| (name.as_str(), level(*at))).collect())
    }

    /// What a topic that matches adds to a run's context.
    pub fn extra(&self, topic: &str) -> Value {
        self.params(topic).map_or(Value::Null, |params| Value::from_iter([("params", params)]))
    }

    /// The topic of an event that no message brought.
    pub fn sample_topic(&self, pipeline_id: &str) -> String {
        match &self.filter {
            Some(filter) => filter.replace(['+', '#'], "_"),
            None => format!("{}/cron/{pipeline_id}", topic::EVENTS_ROOT),
        }
    }
}

impl TriggerConfig {
    pub(super) fn compile(&self) -> Result<Trigger, Invalid> {
        let (mut filter, mut schedule, mut names) = (None, None, Vec::new());
        match (&self.topic, &self.cron, self.timezone.as_deref()) {
            (Some(topic), None, None) => {
                let compiled = compile_filter(topic, &mut names);
                filter = Some(compiled.map_err(|problem| Invalid::field("topic", problem))?);
            }
            (None, Some(cron), timezone) => schedule = Some(Schedule::compile(cron, timezone)?),
            (Some(_), None, Some(_)) => return Err(Invalid::field("timezone", "needs cron")),
            (Some(_), Some(_), _) => return Err(Invalid::new("give topic or cron, not both")),
            (None, None, _) => return Err(Invalid::new("missing field `topic`, or `cron`")),
        }
        Ok(Trigger {
            filter,
            schedule,
            operators_only: self.from == Some(Senders::Operators),
            when: self.when.as_deref().map(compile_condition).transpose()?,
            watch: self.watch()?,
            names,
        })
    }

    fn watch(&self) -> Result<Option<Watch>, Invalid> {
        let (field, watch) = match (self.for_ms, self.silent_for_ms) {
            (None, None) => return Ok(None),
            (Some(period), None) => ("for_ms", Watch::Holds(period.get())),
            (None, Some(period)) => ("silent_for_ms", Watch::Silent(period.get())),
            (Some(_), Some(_)) => {
                return Err(Invalid::new("for_ms and silent_for_ms need a pipeline each"));
            }
        };
        match watch {
            _ if self.cron.is_some() => Err(Invalid::field(field, "needs topic, not cron")),
            Watch::Holds(_) if self.when.is_none() => {
                Err(Invalid::field(field, "needs `when`, the condition that is to hold"))
            }
            _ => Ok(Some(watch)),
        }
    }
}

fn compile_condition(source: &str) -> Result<Cel, Invalid> {
    let condition = Cel::compile("when", source)?;
    let unknown = condition.variables().find(|name| !["event", "message", "params"].contains(name));
    if let Some(name) = unknown {
        let problem = format!("`{name}` is not event, message or params; is it event.{name}?");
        return Err(Invalid::field("when", problem));
    }
    Ok(condition)
}

fn compile_filter(source: &str, names: &mut Vec<(usize, String)>) -> Result<String, String> {
    topic::check_filter(source).map_err(|problem| format!("not a topic filter: {problem}"))?;
    let mut levels: Vec<_> = source.split('/').collect();
    for (position, level) in levels.iter_mut().enumerate() {
        if level.contains(['{', '}']) {
            let name = level_name(level)
                .ok_or("a name must be a whole level, as in freezer/{id}/temp")?
                .to_owned();
            if names.iter().any(|(_, taken)| *taken == name) {
                return Err(format!("two levels are named {name}"));
            }
            names.push((position, name));
            *level = "+";
        }
    }
    // EMQX's rules also take the older spelling.
    let filter = levels.join("/");
    let filter = match filter.strip_prefix("$events/client_") {
        Some(event) => format!("$events/client/{event}"),
        None => filter,
    };
    match topic::root(&filter) {
        _ if topic::is_agents(&filter) => {
            Err("$cap, $sess and $pipe cannot start a pipeline; use a topic such as $evt/…".into())
        }
        "$share" | "$queue" | "$stream" | "$exclusive" | "$delayed" => {
            Err("must be a plain topic filter, without a prefix such as $share/group/".into())
        }
        topic::EVENTS_ROOT if !matches_a_client_event(&filter) => {
            Err(format!("the broker's events are {}", topic::CLIENT_EVENTS.join(" and ")))
        }
        _ => Ok(filter),
    }
}

fn level_name(level: &str) -> Option<&str> {
    let name = level.strip_prefix('{')?.strip_suffix('}')?.trim();
    let is_fit = |character: char| character.is_alphanumeric() || "_-".contains(character);
    (!name.is_empty() && name.chars().all(is_fit)).then_some(name)
}

fn matches_a_client_event(filter: &str) -> bool {
    let mut index = FilterIndex::default();
    index.insert(filter, ());
    topic::CLIENT_EVENTS.iter().any(|event| index.has_match(event))
}
