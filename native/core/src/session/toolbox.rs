//! The functions that a model is offered, and the check of its calls.

use std::sync::{Arc, OnceLock};

use emqx_agent_llm::{ToolCall, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::data::Schema;
use crate::fault::{Code, Fault, excerpt};

pub const SET_RESULT: &str = "set_result";

#[derive(Default, Serialize, Deserialize)]
pub struct Toolbox {
    pub specs: Vec<ToolSpec>,
    /// Whether a request ends by a call of `set_result`, and by nothing else.
    pub needs_result: bool,
    /// For each of `specs`, the schema that calls are held to where it is not the one shown.
    lenient: Vec<Option<Box<RawValue>>>,
    /// Compiled again when a toolbox that was stored or sent is first needed.
    #[serde(skip)]
    schemas: OnceLock<Vec<Option<Arc<Schema>>>>,
}

impl Toolbox {
    /// The model is shown `parameters`, and its calls are checked against `schema`.
    pub fn add(
        &mut self,
        name: String,
        description: String,
        parameters: Box<RawValue>,
        schema: Arc<Schema>,
    ) {
        self.lenient
            .push((schema.text().get() != parameters.get()).then(|| schema.text().to_owned()));
        self.specs.push(ToolSpec { name, description, parameters });
        let mut schemas = self.schemas.take().unwrap_or_default();
        schemas.push(Some(schema));
        self.schemas = schemas.into();
    }

    pub fn require_result(&mut self, schema: Arc<Schema>) {
        let description = "Hands in the result, and ends the work.".to_owned();
        self.add(SET_RESULT.to_owned(), description, schema.text().to_owned(), schema);
        self.needs_result = true;
    }

    pub fn is_result(&self, call: &ToolCall) -> bool {
        self.needs_result && call.name == SET_RESULT
    }

    /// The call's arguments, or what the model is told to correct.
    pub fn check(&self, call: &ToolCall) -> Result<Value, Fault> {
        let name = excerpt(&call.name, 100);
        let Some(index) = self.specs.iter().position(|spec| spec.name == call.name) else {
            let known =
                self.specs.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>().join(", ");
            return Err(Code::ToolNotFound.because(format!(
                "unknown_tool: there is no tool {name}; the tools are: {known}"
            )));
        };
        let invalid = |problem: String| {
            Code::InvalidArguments.because(format!("invalid arguments for {name}: {problem}"))
        };
        let args = emqx_agent_json::parse(call.arguments.as_bytes())
            .map_err(|error| invalid(format!("not JSON: {error}")))?;
        if !args.is_object() {
            return Err(invalid("they must be a JSON object".into()));
        }
        let schema = self.schemas.get_or_init(|| self.compile())[index].as_ref();
        schema
            .ok_or_else(|| "its schema is not valid".into())
            .and_then(|schema| schema.check(&args))
            .map_err(invalid)?;
        Ok(args)
    }

    fn compile(&self) -> Vec<Option<Arc<Schema>>> {
        let compile = |(spec, lenient): (&ToolSpec, &Option<Box<RawValue>>)| {
            let source = emqx_agent_json::parse(
                lenient.as_ref().unwrap_or(&spec.parameters).get().as_bytes(),
            )
            .ok()?;
            Schema::compile(&source).ok().map(Arc::new)
        };
        self.specs.iter().zip(&self.lenient).map(compile).collect()
    }
}
