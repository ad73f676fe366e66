//! The meta-tools that change whole pipelines.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Edit, Guard, Object, Operation, merge, parameters};
use crate::catalog::{Definition, Draft, Refusal};
use crate::definition::Document;
use crate::definition::describe::schema_of;
use crate::pipeline::Pipeline;

/// Creates a pipeline as a draft, which no event starts until it is activated. It replaces the
/// pipeline that has the same id. The tools that its steps name must exist.
#[derive(Deserialize, JsonSchema)]
pub struct Create(Document);

impl Operation for Create {
    const TYPE: &'static str = "agent__create_pipeline";

    fn parameters() -> Value {
        let mut schema = pipeline_without(&["active"]);
        schema["properties"]["steps"]["items"] = parameters::any_step();
        schema
    }
}

impl Edit for Create {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        let id = self.0.get("pipeline_id").and_then(Value::as_str).unwrap_or_default();
        if let Some(old) = draft.catalog.pipelines.get(id) {
            guard.check_draft(old, "replace, while it is active,")?;
        }
        let mut document = self.0.clone();
        document.insert("active".into(), false.into());
        Ok(json!({"pipeline_id": draft.put::<Pipeline>(document)?.id, "active": false}))
    }
}

/// Changes some fields of a pipeline. Its steps stay as they are: other tools change those.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    #[serde(alias = "pipeline_id")]
    id: String,
    #[serde(default)]
    #[schemars(with = "Option<Object>", !default)]
    definition: Object,
}

impl Update {
    const FIXED: &[&str] = &["pipeline_id", "steps"];
}

impl Operation for Update {
    const TYPE: &'static str = "agent__update_pipeline";

    fn parameters() -> Value {
        let mut schema = schema_of::<Self>();
        let mut fields = pipeline_without(Self::FIXED)["properties"].take();
        fields["active"] = json!({"type": "boolean", "description": "Whether events start it."});
        schema["properties"]["definition"] = json!({"type": "object", "description": "The fields to replace.", "properties": fields});
        schema
    }
}

impl Edit for Update {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        change(draft, guard, &self.id, |old| Ok(merge(old, &self.definition.0, Self::FIXED)))
    }
}

/// Deletes a pipeline that is not active.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    #[serde(alias = "pipeline_id")]
    id: String,
}

impl Operation for Delete {
    const TYPE: &'static str = "agent__delete_pipeline";
}

impl Edit for Delete {
    fn apply(&self, draft: &mut Draft, _guard: Guard) -> Result<Value, Refusal> {
        draft.delete::<Pipeline>(&self.id)?;
        Ok(json!({}))
    }
}

/// Saves what `rewrite` makes of a pipeline.
pub(super) fn change(
    draft: &mut Draft,
    guard: Guard,
    id: &str,
    rewrite: impl FnOnce(Document) -> Result<Document, Refusal>,
) -> Result<Value, Refusal> {
    let old = draft.catalog.get::<Pipeline>(id)?;
    guard.check_draft(old, "change, while it is active,")?;
    let document = rewrite(old.document.clone())?;
    let new = draft.put::<Pipeline>(document)?;
    guard.check_draft(&new, "activate")?;
    Ok(json!({"item": new.versioned()}))
}

fn pipeline_without(fields: &[&str]) -> Value {
    let mut schema = Pipeline::schema();
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|field, _| field != "version" && !fields.contains(&field.as_str()));
    }
    schema
}
