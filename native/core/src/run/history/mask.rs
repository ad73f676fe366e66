//! Keeps secrets out of what is shown of a run. An event can carry one, and an endpoint can echo
//! the one that it was sent.

use serde_json::Value;

use crate::catalog::Definition;
use crate::data;
use crate::definition::secret::{self, MASK};
use crate::engine::Engine;
use crate::tool::Instance;

/// A shorter secret would match ordinary words.
const MIN_SECRET_BYTES: usize = 6;

pub struct Mask {
    /// Longest first, since one can hold another.
    secrets: Vec<String>,
}

impl Mask {
    /// Of a tool's headers only those that hold a key count, so `application/json` stays legible.
    pub fn new(engine: &Engine) -> Self {
        let mut secrets = Vec::new();
        for tool in engine.definitions.current().tools.values() {
            for found in secret::list(&tool.document, Instance::SECRETS) {
                if !found.is_reference && secret::is_key(&found.place, &found.value) {
                    // Without a scheme such as `Bearer`.
                    secrets.extend(found.value.split_whitespace().next_back().map(str::to_owned));
                }
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_unstable_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        secrets.dedup();
        Self { secrets }
    }

    pub fn apply(&self, value: &mut Value) {
        self.cover(value, true);
    }

    /// Returns whether it changed anything. Conversations hold JSON as text, so it looks into that,
    /// though not into text within it.
    fn cover(&self, value: &mut Value, opens_text: bool) -> bool {
        let mut has_changed = false;
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| has_changed |= self.cover(item, opens_text));
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if (field.is_string() || field.is_number()) && secret::names_secret_data(name) {
                        (*field, has_changed) = (MASK.into(), true);
                    }
                    has_changed |= self.cover(field, opens_text);
                }
            }
            Value::String(text) => {
                if opens_text
                    && text.starts_with(['{', '['])
                    && let Ok(mut inner) = emqx_agent_json::parse(text.as_bytes())
                    && self.cover(&mut inner, false)
                {
                    (*text, has_changed) = (data::to_string(&inner), true);
                }
                for secret in &self.secrets {
                    if text.contains(secret) {
                        (*text, has_changed) = (text.replace(secret, MASK), true);
                    }
                }
            }
            _ => {}
        }
        has_changed
    }
}
