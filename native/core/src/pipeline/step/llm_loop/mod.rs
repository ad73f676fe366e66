//! `llm_loop`.

mod exchange;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use emqx_agent_llm::Options;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use self::exchange::Exchange;
use super::{Action, Next, Start, compile_result_path};
use crate::data::{Path, Template, digest};
use crate::definition::{Config, Fields, Invalid, Lines, SchemaSource, check_id};
use crate::fault::{Fault, excerpt};
use crate::model::{Allowance, Payer, Target};
use crate::pipeline::{KeyExpression, Variables};
use crate::session::{self, Limits, ToolChoiceSource};
use crate::tool::Functions;

/// Has a model work on an input, calling the listed tools, until it has a result.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LlmLoop {
    /// One of EMQX's AI providers.
    provider_name: String,
    model: String,
    /// Where the conversation goes on, in this order, when a provider fails.
    fallbacks: Option<Vec<Target>>,
    /// The system prompt. It is sent as it is written; values of the context go in `input`.
    instructions: Lines,
    /// What the model is given to work on. Paths work as in a tool's `args`, and data URIs reach
    /// the model as images.
    #[serde(default)]
    input: Fields,
    /// The tools that the model may call, as `type@id`.
    #[serde(default)]
    tools: Vec<Arc<str>>,
    /// With a schema, the model must end by calling `set_result` with a value that satisfies it.
    /// Without one, its final answer is the result.
    set_result_schema: Option<SchemaSource>,
    /// Where the result is stored, such as `$.verdict`. Empty discards it.
    #[serde(default)]
    result_path: String,
    /// Keeps the conversation for later runs that have the same key.
    #[serde(default)]
    persistent: bool,
    /// Picks the persistent conversation, as `message.from` does for one per client.
    #[serde(default = "default_key_expression")]
    key_expression: String,
    /// Persistent steps that name the same group share their conversations, key by key.
    session_group: Option<String>,
    /// The longest reply, in tokens.
    #[serde(default = "session::default_max_tokens")]
    max_tokens: NonZeroU32,
    /// The history is summarised as it nears this many tokens.
    #[serde(default = "session::default_max_total_tokens")]
    max_total_tokens: NonZeroU32,
    /// The step fails if this many model calls give no result.
    #[serde(default = "session::default_max_iterations")]
    max_iterations: NonZeroU32,
    temperature: Option<Number>,
    tool_choice: Option<ToolChoiceSource>,
    /// As the provider names it, such as `low` or `high`.
    reasoning_effort: Option<String>,
    /// Further fields for the provider's request.
    extra: Option<Map<String, Value>>,
}

fn default_key_expression() -> String {
    "message.topic".into()
}

struct Compiled {
    plan: Arc<Plan>,
    input: Template,
    result_path: Option<Path>,
    /// Only a persistent step has one.
    key: Option<KeyExpression>,
    session_group: Option<String>,
}

/// What every run of the step asks of its session.
struct Plan {
    targets: Vec<Target>,
    instructions: Arc<str>,
    functions: Functions,
    options: Options,
    limits: Limits,
}

impl Config<Box<dyn Action>> for LlmLoop {
    const TYPE: &'static str = "llm_loop";

    fn build(&mut self) -> Result<Box<dyn Action>, Invalid> {
        let first = Target { provider_name: self.provider_name.clone(), model: self.model.clone() };
        let result_schema =
            SchemaSource::read(self.set_result_schema.as_ref(), "set_result_schema")?;
        self.set_result_schema = result_schema.clone().map(SchemaSource::from);
        let functions = Functions::new(&self.tools, result_schema)?;
        let key = KeyExpression::compile("key_expression", &self.key_expression)?;
        self.session_group.as_deref().map(|group| check_id("session_group", group)).transpose()?;
        let options = Options {
            max_tokens: Some(self.max_tokens.get()),
            temperature: self.temperature.clone(),
            tool_choice: self
                .tool_choice
                .as_ref()
                .map(|choice| choice.read(|name| functions.name_of(name)))
                .transpose()?,
            reasoning_effort: self.reasoning_effort.clone(),
            extra: self.extra.clone().unwrap_or_default(),
        };
        let plan = Plan {
            targets: Target::chain(first, self.fallbacks.as_deref().unwrap_or_default())?,
            instructions: functions.with_guidance(self.instructions.join()).into(),
            functions,
            options,
            limits: Limits {
                max_total_tokens: self.max_total_tokens.get(),
                max_iterations: self.max_iterations.get(),
                ..Limits::default()
            },
        };
        Ok(Box::new(Compiled {
            plan: Arc::new(plan),
            input: Template::compile_fields(&self.input.0)
                .map_err(|invalid| invalid.within("input"))?,
            result_path: compile_result_path(&self.result_path)?,
            key: self.persistent.then_some(key),
            session_group: self.session_group.clone(),
        }))
    }
}

impl Action for Compiled {
    fn begin(&self, start: &Start) -> Result<Next, Fault> {
        let Start { pipeline, step, context } = *start;
        let variables = Variables {
            pipeline_id: &pipeline.id,
            step_id: Some(&step.id),
            message: context.message(),
            scope: context,
        };
        let allowance = pipeline.budget.as_ref().map(|budget| {
            let key = budget
                .key
                .as_ref()
                .map(|key| key.render(&variables))
                .transpose()?
                .unwrap_or_default();
            let account = format!("pipeline/{}/{}", pipeline.id, digest(&[&key]));
            Ok::<_, Fault>(Allowance {
                account,
                tokens: budget.tokens,
                period_ms: budget.period_ms,
            })
        });
        let key = self.key.as_ref().map(|key| key.render(&variables)).transpose()?;
        Ok(Next::Perform(Box::new(Exchange {
            plan: self.plan.clone(),
            input: context.resolve(&self.input)?,
            payer: Payer { id: pipeline.id.clone(), allowance: allowance.transpose()? },
            shared_sid: key.as_ref().map(|key| self.shared_sid(start, key)),
            key: key.map(|key| excerpt(&String::from_utf8_lossy(&key), 200)),
        })))
    }

    fn result_path(&self) -> Option<&Path> {
        self.result_path.as_ref()
    }

    fn default_timeout_ms(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(180_000)
    }

    fn converses(&self) -> bool {
        self.key.is_some()
    }

    fn tools(&self) -> Vec<(String, Arc<str>)> {
        self.plan
            .functions
            .references()
            .map(|(index, tool)| (format!("tools[{index}]"), tool.clone()))
            .collect()
    }
}

impl Compiled {
    /// A conversation that devices can write to is never one that an operators' pipeline reads.
    fn shared_sid(&self, start: &Start, key: &[u8]) -> Arc<str> {
        let (name, step) = match &self.session_group {
            Some(group) => (group.as_str(), ""),
            None => (&*start.pipeline.id, &*start.step.id),
        };
        let audience = [u8::from(start.pipeline.needs_operator)];
        format!("pipe-{name}-{}", digest(&[name.as_bytes(), step.as_bytes(), &audience, key]))
            .into()
    }
}
