//! The meta-tools that change one step of a pipeline, at any depth.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::pipelines::change;
use super::{Edit, Guard, Object, Operation, merge, parameters};
use crate::catalog::{Draft, Refusal};
use crate::definition::describe::schema_of;
use crate::definition::{self, Invalid, type_name};
use crate::pipeline::{Block, Pipeline};

/// Adds a step to a pipeline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Insert {
    pipeline_id: String,
    step: Object,
    position: Position,
}

/// Where the step goes. Give exactly one of these.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"last\": true}")]
struct Position {
    first: Option<bool>,
    last: Option<bool>,
    /// The id of the step that it follows.
    after: Option<String>,
}

impl Operation for Insert {
    const TYPE: &'static str = "agent__insert_pipeline_step";

    fn parameters() -> Value {
        let mut schema = schema_of::<Self>();
        schema["properties"]["step"] = parameters::any_step();
        schema
    }
}

impl Edit for Insert {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        let pipeline = draft.catalog.get::<Pipeline>(&self.pipeline_id)?;
        let id = self.step.0.get("id").and_then(Value::as_str).unwrap_or_default();
        if Place::of(pipeline, id).is_ok() {
            return Err(Refusal::Conflict("step id already exists".into()));
        }
        let Position { first, last, after } = &self.position;
        let after = after.as_deref().filter(|id| !id.is_empty());
        let place = match (*first == Some(true), *last == Some(true), after) {
            (true, false, None) => Place { list: "/steps".into(), index: 0 },
            (false, true, None) => Place { list: "/steps".into(), index: pipeline.steps.len() },
            (false, false, Some(id)) => Place::of(pipeline, id)
                .map(|place| Place { index: place.index + 1, ..place })
                .map_err(|_| Refusal::NotFound("position step not found".into()))?,
            _ => {
                let choices = r#"{"first": true}, {"last": true} or {"after": "<step id>"}"#;
                return Err(Invalid::new(format!("invalid position: give {choices}")).into());
            }
        };
        place.change(draft, guard, &self.pipeline_id, |steps, index| {
            steps.insert(index, self.step.0.clone().into());
        })
    }
}

/// Changes some fields of a step, and keeps the others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pipeline_id: String,
    step_id: String,
    /// The fields to replace; `null` removes one. With another `type`, the whole step.
    step: Object,
}

impl Operation for Update {
    const TYPE: &'static str = "agent__update_pipeline_step";
}

impl Edit for Update {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        let place = Place::of(draft.catalog.get::<Pipeline>(&self.pipeline_id)?, &self.step_id)?;
        place.change(draft, guard, &self.pipeline_id, |steps, index| {
            let mut old = definition::object(steps[index].take()).unwrap_or_default();
            let given = self.step.0.get("type").and_then(Value::as_str);
            if given.is_some_and(|name| old["type"] != type_name(name)) {
                old.retain(|field, _| field == "id");
            }
            steps[index] = merge(old, &self.step.0, &["id"]).into();
        })
    }
}

/// Removes a step from a pipeline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    pipeline_id: String,
    step_id: String,
}

impl Operation for Delete {
    const TYPE: &'static str = "agent__delete_pipeline_step";
}

impl Edit for Delete {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        let place = Place::of(draft.catalog.get::<Pipeline>(&self.pipeline_id)?, &self.step_id)?;
        place.change(draft, guard, &self.pipeline_id, |steps, index| drop(steps.remove(index)))
    }
}

/// Where a step is in its pipeline's document.
struct Place {
    /// A JSON pointer.
    list: String,
    index: usize,
}

impl Place {
    fn of(pipeline: &Pipeline, id: &str) -> Result<Self, Refusal> {
        Self::within("/steps".into(), &pipeline.steps, id)
            .or_else(|| Self::within("/on_failure".into(), &pipeline.on_failure, id))
            .ok_or_else(|| Refusal::NotFound("step not found".into()))
    }

    fn within(list: String, block: &Block, id: &str) -> Option<Self> {
        block.iter().enumerate().find_map(|(index, step)| {
            if *step.id == *id {
                return Some(Self { list: list.clone(), index });
            }
            step.action.blocks().into_iter().find_map(|(field, inner)| {
                let field = field.replace(['[', '.'], "/").replace(']', "");
                Self::within(format!("{list}/{index}/{field}"), inner, id)
            })
        })
    }

    fn change(
        self,
        draft: &mut Draft,
        guard: Guard,
        pipeline_id: &str,
        edit: impl FnOnce(&mut Vec<Value>, usize),
    ) -> Result<Value, Refusal> {
        change(draft, guard, pipeline_id, |document| {
            let mut document = Value::Object(document);
            let steps = document.pointer_mut(&self.list).and_then(Value::as_array_mut);
            edit(steps.ok_or_else(|| Refusal::NotFound("step not found".into()))?, self.index);
            Ok(definition::object(document)?)
        })
    }
}
