//! `set`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Next, Start};
use crate::data::{Cel, Path};
use crate::definition::{Config, Invalid};
use crate::fault::Fault;

/// Computes values from the context.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// A CEL expression for each name, such as `{"fahrenheit": "event.celsius * 1.8 + 32"}`.
    values: BTreeMap<String, String>,
    /// Where the object of the computed values is stored, such as `$.derived`.
    result_path: String,
}

struct Compiled {
    values: Vec<(String, Cel)>,
    result_path: Path,
}

impl Config<Box<dyn Action>> for Set {
    const TYPE: &'static str = "set";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let compile = |(name, source): (&String, &String)| match Cel::compile("values", source) {
            Ok(expression) => Ok((name.clone(), expression)),
            Err(invalid) => Err(Invalid { field: format!("values.{name}"), ..invalid }),
        };
        Ok(Box::new(Compiled {
            values: self.values.iter().map(compile).collect::<Result<_, _>>()?,
            result_path: Path::parse(&self.result_path)
                .map_err(|problem| Invalid::field("result_path", problem))?,
        }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        let compute = |(name, expression): &(String, Cel)| match expression.value(start.context) {
            Ok(value) => Ok((name.clone(), value)),
            Err(fault) => Err(fault.code.because(fault.reason.replacen(
                "values",
                &format!("values.{name}"),
                1,
            ))),
        };
        Ok(Next::Done(Some(self.values.iter().map(compute).collect::<Result<Value, _>>()?)))
    }

    fn result_path(&self) -> Option<&Path> {
        Some(&self.result_path)
    }
}
