//! Tools, as the functions that a model is offered.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Instance;
use crate::catalog::Entry;
use crate::data::Schema;
use crate::definition::Invalid;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::session::{SET_RESULT, Toolbox};

const MAX_NAME_BYTES: usize = 64;

pub struct Functions {
    tools: Vec<Function>,
    result: Option<ResultShape>,
}

struct Function {
    name: String,
    reference: Arc<str>,
    /// Its place in the step's `tools`.
    index: usize,
}

struct ResultShape {
    schema: Arc<Schema>,
    /// A function's arguments are an object, so any other result travels as its `result` field.
    is_wrapped: bool,
}

impl Functions {
    pub fn new(references: &[Arc<str>], result_schema: Option<Value>) -> Result<Self, Invalid> {
        let mut tools: Vec<Function> = Vec::new();
        for (index, reference) in references.iter().enumerate() {
            if tools.iter().all(|tool| tool.reference != *reference) {
                let is_free = |name: &String| tools.iter().all(|tool| tool.name != *name);
                let name = (1..)
                    .map(|number| function_name(reference, number))
                    .find(is_free)
                    .unwrap_or_default();
                tools.push(Function { name, reference: reference.clone(), index });
            }
        }
        let result = result_schema.map(ResultShape::new).transpose();
        Ok(Self { tools, result: result.map_err(|invalid| invalid.within("set_result_schema"))? })
    }

    pub fn references(&self) -> impl Iterator<Item = (usize, &Arc<str>)> {
        self.tools.iter().map(|tool| (tool.index, &tool.reference))
    }

    pub fn by_name(&self) -> impl Iterator<Item = (String, Arc<str>)> {
        self.tools.iter().map(|tool| (tool.name.clone(), tool.reference.clone()))
    }

    pub fn reference_of(&self, name: &str) -> Option<&Arc<str>> {
        self.tools.iter().find(|tool| tool.name == name).map(|tool| &tool.reference)
    }

    /// The function that a user means by its own name or by a tool's reference.
    pub fn name_of(&self, given: &str) -> Option<String> {
        let tool = self.tools.iter().find(|tool| tool.name == given || *tool.reference == *given);
        tool.map(|tool| tool.name.clone())
            .or((given == SET_RESULT && self.result.is_some()).then(|| given.to_owned()))
    }

    pub fn with_guidance(&self, instructions: String) -> String {
        match self.result {
            Some(_) => format!(
                "{instructions}\n\nWhen the work is done, call {SET_RESULT} with its result."
            ),
            None => instructions,
        }
    }

    /// Reads the tools as they are now, so that a change to one applies to the next run.
    pub async fn toolbox(
        &self,
        engine: &Engine,
        tool: impl Fn(&str) -> Result<Arc<Entry<Instance>>, Fault>,
    ) -> Result<Toolbox, Fault> {
        let mut toolbox = Toolbox::default();
        for function in &self.tools {
            let instance = tool(&function.reference)?;
            let parameters = instance.tool.parameters(engine).await;
            toolbox.add(
                function.name.clone(),
                instance.description(),
                parameters,
                instance.tool.arguments().clone(),
            );
        }
        if let Some(result) = &self.result {
            toolbox.require_result(result.schema.clone());
        }
        Ok(toolbox)
    }

    /// The step's result, given the arguments of `set_result`.
    pub fn result(&self, mut arguments: Value) -> Value {
        if self.result.as_ref().is_some_and(|result| result.is_wrapped) {
            arguments["result"].take()
        } else {
            arguments
        }
    }
}

impl ResultShape {
    fn new(mut schema: Value) -> Result<Self, Invalid> {
        if let Value::Object(keywords) = &mut schema
            && (keywords.is_empty() || keywords.contains_key("properties"))
        {
            keywords.entry("type").or_insert("object".into());
        }
        let is_wrapped = schema["type"] != "object";
        if is_wrapped {
            let result = Schema::nest(schema, "/properties/result");
            schema =
                json!({"type": "object", "properties": {"result": result}, "required": ["result"]});
        }
        Ok(Self { schema: Arc::new(Schema::compile(&schema)?), is_wrapped })
    }
}

/// Providers take up to 64 letters, digits, `_` and `-`. The end of a reference tells most.
fn function_name(reference: &str, number: u32) -> String {
    let fit = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'-' { char::from(byte) } else { '_' }
    };
    let mut name: String = reference.bytes().map(fit).collect();
    if number > 1 {
        name = format!("{name}_{number}");
    }
    name.split_off(name.len().saturating_sub(MAX_NAME_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_get_a_suffix_only_where_they_collide() {
        let long = format!("http@{}", "x".repeat(70));
        let references = ["http@a.b", "http@a_b", "http@a.b", "message__publish@box-alert", &long]
            .map(Arc::from);
        let names: Vec<_> = Functions::new(&references, None)
            .unwrap()
            .tools
            .into_iter()
            .map(|tool| tool.name)
            .collect();
        assert_eq!(
            names,
            ["http_a_b", "http_a_b_2", "message__publish_box-alert", &"x".repeat(64)]
        );
    }
}
