//! Pipelines: a trigger and steps, compiled once.

mod flow;
mod key;
mod schedule;
pub mod step;
mod trigger;

use std::collections::HashSet;
use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use flow::{Flow, Rules, Watch};
pub use key::{KeyExpression, Variables};
pub use schedule::Schedule;
pub use step::{Block, Step};
pub use trigger::Trigger;

use crate::catalog::{Catalog, Definition, Entry, Shelf};
use crate::data::Cel;
use crate::definition::{self, Document, Invalid, check_id};
use crate::hearing::Initials;
use crate::metrics::{Handle, PipelineMeters};
use crate::run::Line;

const MAX_STEPS: usize = 10_000;

/// What a device's event sets going.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PipelineConfig {
    pipeline_id: String,
    /// What the pipeline is for.
    desc: Option<String>,
    /// A draft (`false`) is stored, and no event starts it.
    #[serde(default = "yes")]
    active: bool,
    trigger: trigger::TriggerConfig,
    flow: Option<flow::FlowConfig>,
    budget: Option<BudgetConfig>,
    /// Run in order.
    #[serde(default)]
    #[schemars(with = "Vec<step::AnyStep>")]
    steps: Vec<Value>,
    /// Run when the run fails, with the cause at `$.error`. The run still counts as failed.
    #[schemars(with = "Option<Vec<step::AnyStep>>")]
    on_failure: Option<Vec<Value>>,
}

/// A bound on the tokens that model calls spend.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BudgetConfig {
    /// Input and output tokens in one period.
    tokens: u64,
    /// A period starts with the first call after the last one ended.
    period_ms: NonZeroU64,
    /// A key expression, such as `message.from`. Each key has a budget of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

fn yes() -> bool {
    true
}

pub struct Pipeline {
    pub id: Arc<str>,
    pub active: bool,
    pub trigger: Trigger,
    pub flow: Flow,
    pub budget: Option<Budget>,
    pub steps: Block,
    pub on_failure: Block,
    /// Whether a device's event must not start it.
    pub needs_operator: bool,
    pub meters: Handle<PipelineMeters>,
    /// About how many passes over a message its condition and its key can make.
    pub passes: u32,
    /// Held while a message that is costly to read is read for it.
    pub reader: tokio::sync::Mutex<()>,
    /// Only if it has a persistent step.
    pub line: Option<Arc<Line>>,
    /// Of the topics on which its steps can wait.
    awaits: Initials,
    /// The tools that its steps name, each with the field that does.
    tools: Vec<(String, Arc<str>)>,
}

pub struct Budget {
    pub tokens: u64,
    pub period_ms: u64,
    pub key: Option<KeyExpression>,
}

impl Pipeline {
    pub fn uses(&self, tool: &str) -> bool {
        self.tools.iter().any(|(_, reference)| **reference == *tool)
    }
}

impl Definition for Pipeline {
    const FOLDER: &'static str = "pipelines";
    const NOUN: &'static str = "Pipeline";
    const KEY_FIELDS: &[&str] = &["pipeline_id"];
    const KEEPS_VERSIONS: bool = true;

    fn compile(mut document: Document) -> Result<(Self, Document), Invalid> {
        // REST shows it beside the definition, of which it is no part.
        document.shift_remove("version");
        let mut config: PipelineConfig = definition::parse(document)?;
        check_id("pipeline_id", &config.pipeline_id)?;
        let trigger = config.trigger.compile().map_err(|invalid| invalid.within("trigger"))?;
        let flow = config.flow.as_ref().unwrap_or(&Default::default()).compile(&trigger)?;
        let budget = config.budget.as_ref().map(BudgetConfig::compile).transpose()?;
        let steps = step::compile_block("steps", &mut config.steps)?;
        let on_failure = step::compile_block(
            "on_failure",
            config.on_failure.as_deref_mut().unwrap_or_default(),
        )?;

        let mut survey = Survey::default();
        survey.visit("steps", &steps)?;
        survey.visit("on_failure", &on_failure)?;
        let holds_meta_tool =
            survey.tools.iter().any(|(_, reference)| crate::tool::is_meta(reference));
        let key = flow.key.as_ref().filter(|_| !flow.rules.are_none());
        let passes = [trigger.when.as_ref().map(Cel::passes), key.map(KeyExpression::passes)];
        let pipeline = Self {
            passes: passes.into_iter().flatten().fold(0, u32::saturating_add),
            reader: Default::default(),
            line: survey.converses.then(Arc::default),
            id: config.pipeline_id.as_str().into(),
            active: config.active,
            needs_operator: trigger.operators_only || holds_meta_tool,
            trigger,
            flow,
            budget,
            steps,
            on_failure,
            meters: Handle::default(),
            awaits: survey.awaits,
            tools: survey.tools,
        };
        Ok((pipeline, definition::to_document(&config)))
    }

    fn schema() -> Value {
        let mut schema = definition::describe::schema_of::<PipelineConfig>();
        let meaning = "Counts its saves. A `PUT` that carries an earlier one is refused.";
        schema["properties"]["version"] =
            serde_json::json!({"type": "integer", "readOnly": true, "description": meaning});
        schema
    }

    fn key(&self) -> Arc<str> {
        self.id.clone()
    }

    fn shelf(catalog: &Catalog) -> &Shelf<Self> {
        &catalog.pipelines
    }

    fn shelf_mut(catalog: &mut Catalog) -> &mut Shelf<Self> {
        &mut catalog.pipelines
    }

    fn check_references(&self, catalog: &Catalog) -> Result<(), Invalid> {
        self.tools.iter().try_for_each(|(field, reference)| {
            catalog.check_tool(reference).map_err(|invalid| invalid.within(field))
        })
    }

    fn obstacle(&self, _catalog: &Catalog) -> Option<String> {
        self.active.then(|| "Pipeline is active; set active=false before deleting".to_owned())
    }

    fn reindex(
        catalog: &mut Catalog,
        old: Option<&Arc<Entry<Self>>>,
        new: Option<&Arc<Entry<Self>>>,
    ) {
        if let Some(new) = new {
            new.meters.or_share(|| old.map(|old| old.meters.get().clone()));
            catalog.initials = catalog.initials.with(new.awaits);
        }
        if let Some(old) = old
            && let Some(filter) = &old.trigger.filter
        {
            catalog.triggers.remove(filter, |pipeline| pipeline.id == old.id);
        }
        if let Some(new) = new.filter(|new| new.active)
            && let Some(filter) = &new.trigger.filter
        {
            catalog.triggers.insert(filter, new.clone());
            catalog.initials = catalog.initials.with(Initials::of(filter));
        }
    }
}

impl BudgetConfig {
    fn compile(&self) -> Result<Budget, Invalid> {
        let key =
            self.key.as_deref().map(|key| KeyExpression::compile("budget.key", key)).transpose()?;
        Ok(Budget { tokens: self.tokens, period_ms: self.period_ms.get(), key })
    }
}

/// What holds across all steps of a pipeline, at any depth.
#[derive(Default)]
struct Survey {
    ids: HashSet<Arc<str>>,
    converses: bool,
    awaits: Initials,
    tools: Vec<(String, Arc<str>)>,
}

impl Survey {
    fn visit(&mut self, field: &str, block: &Block) -> Result<(), Invalid> {
        for (index, step) in block.iter().enumerate() {
            let field = format!("{field}[{index}]");
            if !self.ids.insert(step.id.clone()) {
                return Err(Invalid::field(
                    &format!("{field}.id"),
                    format!("duplicate step id `{}`", step.id),
                ));
            }
            if self.ids.len() > MAX_STEPS {
                return Err(Invalid::field(
                    &field,
                    format!("a pipeline can have at most {MAX_STEPS} steps"),
                ));
            }
            self.converses |= step.action.converses();
            self.awaits = self.awaits.with(step.action.awaits());
            self.tools.extend(
                step.action
                    .tools()
                    .into_iter()
                    .map(|(inner, tool)| (format!("{field}.{inner}"), tool)),
            );
            for (inner, block) in step.action.blocks() {
                self.visit(&format!("{field}.{inner}"), block)?;
            }
        }
        Ok(())
    }
}
