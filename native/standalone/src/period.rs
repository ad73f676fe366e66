//! A length of time as EMQX's configuration spells it: `"7d"`, `"500ms"`, or milliseconds.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// It is written back as it was given.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Period {
    spelling: Value,
    pub length: Duration,
}

impl Period {
    pub fn hours(hours: u64) -> Self {
        let spelling = match hours % 24 {
            0 => format!("{}d", hours / 24),
            _ => format!("{hours}h"),
        };
        Self { spelling: spelling.into(), length: Duration::from_secs(hours * 3600) }
    }

    pub fn as_milliseconds<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.length.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl TryFrom<Value> for Period {
    type Error = &'static str;

    fn try_from(spelling: Value) -> Result<Self, Self::Error> {
        let from_text = |text: &str| {
            let span: Span = text.parse().ok()?;
            span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        };
        let length = match &spelling {
            Value::String(text) => from_text(text),
            number => number.as_u64().map(Duration::from_millis),
        };
        Ok(Self { length: length.ok_or("give a duration such as \"7d\" or \"500ms\"")?, spelling })
    }
}

impl From<Period> for Value {
    fn from(period: Period) -> Self {
        period.spelling
    }
}
