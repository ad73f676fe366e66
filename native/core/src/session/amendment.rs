//! How a client's `request` frame changes the setup of its session.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use emqx_agent_llm::Options;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};

use super::{Limits, Setup, ToolChoiceSource, Toolbox};
use crate::data::Schema;
use crate::definition::{Invalid, Lines, SchemaSource};
use crate::model::{Payer, Target};

/// The fields of a `request` frame that set up its model calls. Others are ignored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Amendment {
    provider_name: Option<String>,
    model: Option<String>,
    fallbacks: Option<Vec<Target>>,
    instructions: Option<Lines>,
    tools: Option<Vec<Function>>,
    max_tokens: Option<NonZeroU32>,
    max_total_tokens: Option<NonZeroU32>,
    max_iterations: Option<NonZeroU32>,
    recv_timeout_ms: Option<NonZeroU64>,
    temperature: Option<Number>,
    tool_choice: Option<ToolChoiceSource>,
    reasoning_effort: Option<String>,
    extra: Option<Map<String, Value>>,
    pub(super) persistent: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<SchemaSource>,
}

impl Amendment {
    /// What the frame leaves out stays as `base` has it.
    pub fn apply(&self, base: Option<&Setup>) -> Result<Setup, Invalid> {
        let known = base.and_then(|base| base.targets.split_first());
        let required = |field, given: &Option<String>, known: Option<&String>| {
            given
                .as_ref()
                .or(known)
                .cloned()
                .ok_or_else(|| Invalid::field(field, "the first request must give it"))
        };
        let first = Target {
            provider_name: required(
                "provider_name",
                &self.provider_name,
                known.map(|(first, _)| &first.provider_name),
            )?,
            model: required("model", &self.model, known.map(|(first, _)| &first.model))?,
        };
        let fallbacks =
            self.fallbacks.as_deref().or(known.map(|(_, fallbacks)| fallbacks)).unwrap_or_default();
        let toolbox = self
            .tools
            .as_deref()
            .map(toolbox)
            .transpose()?
            .or(base.map(|base| base.toolbox.clone()));
        let toolbox = toolbox.unwrap_or_default();
        let function_named = |name: &str| {
            toolbox.specs.iter().any(|spec| spec.name == name).then(|| name.to_owned())
        };
        let tool_choice =
            self.tool_choice.as_ref().map(|choice| choice.read(function_named)).transpose()?;
        let instructions = self.instructions.as_ref().map(|lines| lines.join().into());

        let (options, limits) =
            base.map(|base| (base.options.clone(), base.limits)).unwrap_or_default();
        Ok(Setup {
            targets: Target::chain(first, fallbacks)?,
            instructions: instructions
                .or(base.map(|base| base.instructions.clone()))
                .unwrap_or_default(),
            options: Options {
                max_tokens: self
                    .max_tokens
                    .map(u32::from)
                    .or(options.max_tokens)
                    .or(Some(super::default_max_tokens().get())),
                temperature: self.temperature.clone().or(options.temperature),
                tool_choice: tool_choice.or(options.tool_choice),
                reasoning_effort: self.reasoning_effort.clone().or(options.reasoning_effort),
                extra: self.extra.clone().unwrap_or(options.extra),
            },
            limits: Limits {
                max_total_tokens: self.max_total_tokens.map_or(limits.max_total_tokens, u32::from),
                max_iterations: self.max_iterations.map_or(limits.max_iterations, u32::from),
                recv_timeout_ms: self.recv_timeout_ms.map_or(limits.recv_timeout_ms, u64::from),
            },
            toolbox,
            payer: base.map_or_else(Payer::default, |base| base.payer.clone()),
            key: base.and_then(|base| base.key.clone()),
        })
    }
}

fn toolbox(functions: &[Function]) -> Result<Arc<Toolbox>, Invalid> {
    let mut toolbox = Toolbox::default();
    for (index, Function { name, description, parameters }) in functions.iter().enumerate() {
        let schema = SchemaSource::read(parameters.as_ref(), "parameters")
            .and_then(|source| {
                Schema::compile(&source.unwrap_or_else(|| json!({"type": "object"})))
            })
            .map_err(|invalid| invalid.at(index).within("tools"))?;
        toolbox.add(
            name.clone(),
            description.clone().unwrap_or_default(),
            schema.text().to_owned(),
            Arc::new(schema),
        );
    }
    Ok(Arc::new(toolbox))
}
