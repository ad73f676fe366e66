//! `foreach`.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Block, Branches, Next, Start, compile_block, compile_result_path};
use crate::data::{self, Path, Template};
use crate::definition::{Config, Invalid};
use crate::fault::{Code, Fault, excerpt};

/// Runs steps once for each item of a list. They see the item at `$.item`, and what they write is
/// their own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Foreach {
    /// A list, or the path of one, such as `$.event.alarms`.
    items: Value,
    #[schemars(with = "Vec<super::AnyStep>")]
    steps: Vec<Value>,
    /// How many items are worked on at a time.
    #[serde(default = "one")]
    concurrency: NonZeroU16,
    /// Where the list of what each item's steps wrote is stored, in item order.
    #[serde(default)]
    result_path: String,
}

fn one() -> NonZeroU16 {
    NonZeroU16::MIN
}

struct Compiled {
    items: Template,
    steps: Block,
    concurrency: usize,
    result_path: Option<Path>,
}

impl Config<Box<dyn Action>> for Foreach {
    const TYPE: &'static str = "foreach";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let items = Template::compile(&self.items).map_err(|invalid| invalid.within("items"))?;
        if !matches!(items, Template::Whole(_) | Template::List(_)) {
            return Err(Invalid::field(
                "items",
                "must be a list, or the path of one such as $.event.alarms",
            ));
        }
        Ok(Box::new(Compiled {
            items,
            steps: compile_block("steps", &mut self.steps)?,
            concurrency: self.concurrency.get().into(),
            result_path: compile_result_path(&self.result_path)?,
        }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        match start.context.resolve(&self.items)? {
            Value::Array(items) => Ok(Next::Enter {
                branches: Branches::Items(self.steps.clone(), items),
                concurrency: self.concurrency,
            }),
            other => {
                let found = excerpt(&data::to_string(&other), 80);
                Err(Code::InvalidArguments
                    .because(format!("items: must be a list, but is {found}")))
            }
        }
    }

    fn result_path(&self) -> Option<&Path> {
        self.result_path.as_ref()
    }

    fn blocks(&self) -> Vec<(String, &Block)> {
        vec![("steps".into(), &self.steps)]
    }
}
