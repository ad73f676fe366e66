//! `switch`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Block, Branches, Next, Start, compile_block};
use crate::data::Cel;
use crate::definition::{Config, Invalid};
use crate::fault::Fault;

/// Runs the steps of the first case whose condition holds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    cases: Vec<Case>,
    /// Run when no case holds.
    #[serde(default)]
    #[schemars(with = "Vec<super::AnyStep>")]
    default: Vec<Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Case {
    /// A CEL condition over the context.
    when: String,
    #[schemars(with = "Vec<super::AnyStep>")]
    steps: Vec<Value>,
}

struct Compiled {
    cases: Vec<(Cel, Block)>,
    default: Block,
}

impl Config<Box<dyn Action>> for Switch {
    const TYPE: &'static str = "switch";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let compile = |case: &mut Case| {
            Ok((Cel::compile("when", &case.when)?, compile_block("steps", &mut case.steps)?))
        };
        let cases = self.cases.iter_mut().enumerate();
        let cases = cases.map(|(index, case)| {
            compile(case).map_err(|invalid: Invalid| invalid.at(index).within("cases"))
        });
        Ok(Box::new(Compiled {
            cases: cases.collect::<Result<_, _>>()?,
            default: compile_block("default", &mut self.default)?,
        }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        let mut chosen = &self.default;
        for (condition, steps) in &self.cases {
            if condition.is_met(start.context)? {
                chosen = steps;
                break;
            }
        }
        Ok(Next::Enter { branches: Branches::Shared(vec![chosen.clone()]), concurrency: 1 })
    }

    fn blocks(&self) -> Vec<(String, &Block)> {
        let cases = self
            .cases
            .iter()
            .enumerate()
            .map(|(index, (_, steps))| (format!("cases[{index}].steps"), steps));
        cases.chain([("default".to_owned(), &self.default)]).collect()
    }
}
