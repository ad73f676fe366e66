//! `wait`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Next, Start};
use crate::definition::{Config, Invalid};
use crate::fault::Fault;

/// Waits. A run that has nothing else to do moves to disk meanwhile, and survives a restart.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    duration_ms: u64,
}

impl Config<Box<dyn Action>> for Wait {
    const TYPE: &'static str = "wait";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        Ok(Box::new(self.clone()))
    }
}

impl Action for Wait {
    fn begin(&self, _start: &Start) -> Result<Next, Fault> {
        Ok(Next::Sleep { duration_ms: self.duration_ms })
    }
}
