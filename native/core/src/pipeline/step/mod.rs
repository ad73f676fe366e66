//! Steps. A type is one module with one configuration struct, named once in [`TYPES`].
//!
//! A step decides from the context alone what happens next, so replaying a run's log always leads
//! to the same place. Anything that touches the world is [`Work`], which the run's driver performs.

mod call_tool;
mod foreach;
mod llm_loop;
mod parallel;
mod set;
mod stop;
mod switch;
mod wait;

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Pipeline;
use crate::data::{Cel, Path};
use crate::definition::{self, Document, Invalid, Variant, parse_variant, variant_schemas};
use crate::fault::Fault;
use crate::hearing::Initials;
use crate::model::Target;
use crate::run::{Context, Site, Stored};
use crate::session::Usage;
use crate::tool::{Outcome, Output};

const TYPES: &[Variant<Box<dyn Action>>] = &[
    Variant::of::<call_tool::CallTool>(),
    Variant::of::<llm_loop::LlmLoop>(),
    Variant::of::<stop::Break>(),
    Variant::of::<set::Set>(),
    Variant::of::<switch::Switch>(),
    Variant::of::<foreach::Foreach>(),
    Variant::of::<parallel::Parallel>(),
    Variant::of::<wait::Wait>(),
];

/// Steps that run in order.
pub type Block = Arc<[Step]>;

pub struct Step {
    pub id: Arc<str>,
    pub type_name: &'static str,
    pub common: Common,
    pub condition: Option<Cel>,
    pub action: Box<dyn Action>,
}

/// The fields that every step has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Common {
    /// Unique in its pipeline.
    id: String,
    /// What the step is for.
    desc: Option<String>,
    /// A CEL condition over the context, such as `event.level > 2`. The step is skipped unless it
    /// holds.
    when: Option<String>,
    /// The longest that one attempt may take.
    pub timeout_ms: Option<NonZeroU64>,
    pub retry: Option<Retry>,
    /// What a failure leads to, once any retries are spent. The default is `fail`.
    pub on_error: Option<OnError>,
}

impl Common {
    const FIELDS: &[&str] = &["id", "desc", "when", "timeout_ms", "retry", "on_error"];
}

/// Tries a failed step again, under the same idempotency key.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// In all, the first included.
    pub attempts: NonZeroU32,
    /// The wait before the second attempt. It doubles for each further one, up to an hour.
    #[serde(default = "default_backoff_ms")]
    pub backoff_ms: u64,
}

fn default_backoff_ms() -> u64 {
    1000
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    /// The run fails.
    Fail,
    /// The error is stored at `result_path`, and the run goes on.
    Continue,
}

/// What a step of one type does.
pub trait Action: Send + Sync {
    fn begin(&self, start: &Start) -> Result<Next, Fault>;

    /// Where its result goes, if anywhere.
    fn result_path(&self) -> Option<&Path> {
        None
    }

    /// What is stored for the output of its [`Work`].
    fn stored(&self, output: &Arc<Output>) -> Stored {
        Stored::Value(output.result.clone())
    }

    fn default_timeout_ms(&self) -> Option<NonZeroU64> {
        None
    }

    /// What is wrong with the step if it has no `when`.
    fn without_condition(&self) -> Result<(), Invalid> {
        Ok(())
    }

    /// Whether it takes a turn in a conversation that other runs share.
    fn converses(&self) -> bool {
        false
    }

    /// Of the topics on which it can wait for a message.
    fn awaits(&self) -> Initials {
        Initials::default()
    }

    /// The tools that it names, each with the field that does.
    fn tools(&self) -> Vec<(String, Arc<str>)> {
        Vec::new()
    }

    /// The steps that it holds, each list with its field.
    fn blocks(&self) -> Vec<(String, &Block)> {
        Vec::new()
    }
}

/// What a step knows when it begins.
pub struct Start<'a> {
    pub pipeline: &'a Pipeline,
    pub step: &'a Step,
    pub context: &'a Context,
}

impl Start<'_> {
    /// What the step does now, or `None` if its condition has it skipped.
    pub fn next(&self) -> Result<Option<Next>, Fault> {
        let is_met = self
            .step
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| condition.is_met(self.context))?;
        is_met.then(|| self.step.action.begin(self)).transpose()
    }
}

pub enum Next {
    /// The step is done, with this result if it has one.
    Done(Option<Value>),
    /// The run, or in a `foreach` this item, is complete.
    Break,
    Perform(Box<dyn Work>),
    Sleep {
        duration_ms: u64,
    },
    /// Runs these blocks, in this order, at most `concurrency` at a time.
    Enter {
        branches: Branches,
        concurrency: usize,
    },
}

pub enum Branches {
    /// Each reads and writes the context itself.
    Shared(Vec<Block>),
    /// One block for each item. The step's result is the list of what each wrote.
    Items(Block, Vec<Value>),
}

#[async_trait]
pub trait Work: Send + Sync {
    /// Keeps to the step's time-out by itself.
    async fn perform(self: Box<Self>, site: &Site<'_>) -> Performed;

    fn brief(&self) -> Brief;

    /// Whether it uses the run's place in the pipeline's line.
    fn converses(&self) -> bool {
        false
    }
}

/// What the history shows of a piece of [`Work`].
#[derive(Default)]
pub struct Brief {
    pub input: Value,
    pub tool: Option<Arc<str>>,
    pub model: Option<ModelBrief>,
}

pub struct ModelBrief {
    pub target: Target,
    pub instructions: Arc<str>,
    /// By the name of the function.
    pub tools: HashMap<String, Arc<str>>,
}

pub struct Performed {
    pub outcome: Outcome,
    pub usage: Option<Usage>,
}

impl From<Outcome> for Performed {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, usage: None }
    }
}

/// The JSON Schema of each type, by name.
pub fn schemas() -> Document {
    variant_schemas::<Common, _>(TYPES)
}

/// For `#[schemars(with)]`: a step of any type. Whoever serves the schema resolves the reference.
pub struct AnyStep;

impl AnyStep {
    pub const REFERENCE: &str = "#/$defs/step";
}

impl JsonSchema for AnyStep {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::Schema::new_ref(Self::REFERENCE.into())
    }
}

pub fn is_fit_id(id: &str) -> bool {
    !id.trim().is_empty() && !id.contains(char::is_control)
}

/// Compiles the steps in `field`, and fills in their defaults.
pub fn compile_block(field: &str, steps: &mut [Value]) -> Result<Block, Invalid> {
    let compile =
        |(index, step)| compile_step(step).map_err(|invalid| invalid.at(index).within(field));
    steps.iter_mut().enumerate().map(compile).collect()
}

fn compile_step(source: &mut Value) -> Result<Step, Invalid> {
    let mut parsed = parse_variant::<Common, _>(
        definition::unwrap_record(source.take())?,
        Common::FIELDS,
        TYPES,
    )?;
    if !is_fit_id(&parsed.common.id) {
        return Err(Invalid::field("id", "must be a name on one line"));
    }
    parsed.common.timeout_ms = parsed.common.timeout_ms.or(parsed.built.default_timeout_ms());
    if let Some(timeout_ms) = parsed.common.timeout_ms {
        parsed.document.insert("timeout_ms".into(), timeout_ms.get().into());
    }
    let condition = match &parsed.common.when {
        Some(source) => Some(Cel::compile("when", source)?),
        None => parsed.built.without_condition().map(|()| None)?,
    };
    *source = parsed.document.into();
    let id = parsed.common.id.as_str().into();
    Ok(Step {
        id,
        type_name: parsed.type_name,
        common: parsed.common,
        condition,
        action: parsed.built,
    })
}

/// An empty `result_path` discards the result.
fn compile_result_path(source: &str) -> Result<Option<Path>, Invalid> {
    let path = (!source.is_empty()).then(|| Path::parse(source));
    path.transpose().map_err(|problem| Invalid::field("result_path", problem))
}
