//! The meta-tools that change tools.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::guard::{self, Guard};
use super::{Edit, Object, Operation, merge, parameters};
use crate::catalog::{Definition, Draft, Refusal};
use crate::definition::describe::schema_of;
use crate::tool::Instance;

/// Creates a tool, which steps then name as `type@id`. It does not replace one that exists.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    definition: Object,
}

impl Operation for Create {
    const TYPE: &'static str = "agent__create_tool";

    fn parameters() -> Value {
        let mut schema = schema_of::<Self>();
        schema["properties"]["definition"] = parameters::any_tool();
        schema
    }
}

impl Edit for Create {
    fn apply(&self, draft: &mut Draft, _guard: Guard) -> Result<Value, Refusal> {
        guard::check_tool(&self.definition.0, None)?;
        let tool = draft.create::<Instance>(self.definition.0.clone())?;
        Ok(json!({"tool_id": tool.common.id, "type": tool.type_name}))
    }
}

/// Changes some fields of a tool, and keeps the others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    r#type: String,
    id: String,
    /// The fields to replace. `null` removes one, and `******` keeps a secret.
    definition: Object,
}

impl Operation for Update {
    const TYPE: &'static str = "agent__update_tool";
}

impl Edit for Update {
    fn apply(&self, draft: &mut Draft, guard: Guard) -> Result<Value, Refusal> {
        let reference = format!("{}@{}", self.r#type, self.id);
        let old = draft.catalog.get::<Instance>(&reference)?.shown();
        let new = merge(old.clone(), &self.definition.0, Instance::KEY_FIELDS);
        guard::check_tool(&new, Some(&old))?;
        guard.check_idle(&draft.catalog, &reference)?;
        Ok(json!({"item": draft.put::<Instance>(new)?.shown()}))
    }
}

/// Deletes a tool that nothing uses.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    r#type: String,
    id: String,
}

impl Operation for Delete {
    const TYPE: &'static str = "agent__delete_tool";
}

impl Edit for Delete {
    fn apply(&self, draft: &mut Draft, _guard: Guard) -> Result<Value, Refusal> {
        let reference = format!("{}@{}", self.r#type, self.id);
        guard::check_deletable(&draft.catalog.get::<Instance>(&reference)?.document)?;
        draft.delete::<Instance>(&reference)?;
        Ok(json!({}))
    }
}
