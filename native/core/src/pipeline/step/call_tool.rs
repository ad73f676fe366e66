//! `call_tool`.

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Brief, Next, Performed, Start, Work, compile_result_path};
use crate::data::{Path, Template};
use crate::definition::{Config, Fields, Invalid};
use crate::fault::Fault;
use crate::run::{Site, Stored};
use crate::tool::Output;

/// Calls one tool.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallTool {
    /// The tool, as `type@id`.
    tool: Arc<str>,
    /// Its arguments. `$.event.id` stands for a value of the context, and `${event.id}` embeds one
    /// in text.
    #[serde(default)]
    args: Fields,
    /// Where `{status, result}` is stored, such as `$.lookup`. Empty discards it.
    #[serde(default)]
    result_path: String,
}

struct Compiled {
    tool: Arc<str>,
    args: Template,
    result_path: Option<Path>,
}

struct Invocation {
    tool: Arc<str>,
    args: Value,
}

impl Config<Box<dyn Action>> for CallTool {
    const TYPE: &'static str = "call_tool";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        if !(self.args.0.is_object()
            || self.args.0.as_str().is_some_and(|text| text.starts_with("$.")))
        {
            return Err(Invalid::field("args", "must be an object, or the path of one"));
        }
        let args =
            Template::compile_fields(&self.args.0).map_err(|invalid| invalid.within("args"))?;
        Ok(Box::new(Compiled {
            tool: self.tool.clone(),
            args,
            result_path: compile_result_path(&self.result_path)?,
        }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        Ok(Next::Perform(Box::new(Invocation {
            tool: self.tool.clone(),
            args: start.context.resolve(&self.args)?,
        })))
    }

    fn result_path(&self) -> Option<&Path> {
        self.result_path.as_ref()
    }

    fn stored(&self, output: &Arc<Output>) -> Stored {
        Stored::Response(output.clone())
    }

    fn default_timeout_ms(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(60_000)
    }

    fn tools(&self) -> Vec<(String, Arc<str>)> {
        vec![("tool".into(), self.tool.clone())]
    }
}

#[async_trait]
impl Work for Invocation {
    async fn perform(self: Box<Self>, site: &Site<'_>) -> Performed {
        site.call_tool(&self.tool, self.args, None).await.into()
    }

    fn brief(&self) -> Brief {
        Brief { input: self.args.clone(), tool: Some(self.tool.clone()), model: None }
    }
}
