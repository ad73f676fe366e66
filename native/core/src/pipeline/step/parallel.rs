//! `parallel`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Block, Branches, Next, Start, compile_block};
use crate::definition::{Config, Invalid};
use crate::fault::Fault;

/// Runs lists of steps side by side, on the same context, and ends when all have ended.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parallel {
    /// Each is a list of steps.
    #[schemars(with = "Vec<Vec<super::AnyStep>>")]
    branches: Vec<Vec<Value>>,
}

struct Compiled(Vec<Block>);

impl Config<Box<dyn Action>> for Parallel {
    const TYPE: &'static str = "parallel";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let compile =
            |(index, steps): (usize, &mut Vec<Value>)| compile_block(&field(index), steps);
        Ok(Box::new(Compiled(
            self.branches.iter_mut().enumerate().map(compile).collect::<Result<_, _>>()?,
        )))
    }
}

impl Action for Compiled {
    fn begin(&self, _start: &Start) -> Result<Next, Fault> {
        Ok(Next::Enter { branches: Branches::Shared(self.0.clone()), concurrency: usize::MAX })
    }

    fn blocks(&self) -> Vec<(String, &Block)> {
        self.0.iter().enumerate().map(|(index, block)| (field(index), block)).collect()
    }
}

fn field(index: usize) -> String {
    format!("branches[{index}]")
}
