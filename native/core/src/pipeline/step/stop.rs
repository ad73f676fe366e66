//! `break`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Next, Start};
use crate::data::{self, Path};
use crate::definition::{Config, Invalid};
use crate::fault::Fault;

/// Completes the run early when a value of the context equals `eq`, or with no `path`, when its
/// `when` holds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Break {
    /// The value to look at, such as `$.verdict.ok`. A path that leads nowhere gives `null`.
    path: Option<String>,
    /// Compared as text, so `200` and `"200"` are the same.
    #[serde(default = "default_eq")]
    eq: Value,
    /// Breaks when the value differs instead.
    #[serde(default)]
    not: bool,
}

fn default_eq() -> Value {
    "true".into()
}

struct Compiled {
    path: Option<Path>,
    expected: String,
    not: bool,
}

impl Config<Box<dyn Action>> for Break {
    const TYPE: &'static str = "break";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let path = self
            .path
            .as_deref()
            .map(Path::parse)
            .transpose()
            .map_err(|problem| Invalid::field("path", problem))?;
        Ok(Box::new(Compiled { path, expected: data::text(&self.eq).into_owned(), not: self.not }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        let Some(path) = &self.path else { return Ok(Next::Break) };
        let is_equal = match path.read(start.context) {
            Value::Number(number) => {
                without_trailing_zeros(number.as_str()) == without_trailing_zeros(&self.expected)
            }
            // A key-value miss, as 1.0.0's pipelines test for it.
            Value::Array(items) if items.is_empty() && self.expected.is_empty() => true,
            value => data::text(value) == self.expected,
        };
        Ok(if is_equal != self.not { Next::Break } else { Next::Done(None) })
    }

    fn without_condition(&self) -> Result<(), Invalid> {
        self.path
            .as_ref()
            .map(drop)
            .ok_or_else(|| Invalid::field("path", "is missing; give it, or a `when`"))
    }
}

/// Makes 20.0 equal 20 without rounding long numbers.
fn without_trailing_zeros(number: &str) -> &str {
    let has_fraction = number.contains('.') && !number.contains(['e', 'E']);
    if has_fraction { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
