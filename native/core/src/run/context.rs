//! The values that a run's steps read and write.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::record::Seed;
use crate::data::{self, Path, Scope, Template};
use crate::fault::{Code, Fault};
use crate::host::Message;

/// Code that walks a value recurses, so this bounds the stack.
const MAX_DEPTH: usize = 200;

pub struct Context {
    message: Arc<Message>,
    values: Map<String, Value>,
    /// Few runs read `$.message`, so it is made when one does. It stays here, and `values` only
    /// holds its place, until they are needed whole.
    description: Option<OnceLock<Value>>,
    /// One for each `foreach` item that encloses the current step, innermost last.
    pub(super) layers: Vec<Layer>,
    bytes: u64,
    max_bytes: u64,
}

#[derive(Default)]
pub(super) struct Layer {
    pub item: Value,
    pub written: Map<String, Value>,
}

impl Context {
    /// Also returns why the event cannot be used, if so.
    pub(super) fn new(seed: &Seed, max_bytes: u64) -> (Self, Option<Fault>) {
        let (event, fault) = match data::from_payload(&seed.message.payload) {
            Ok(event) => (event, None),
            Err(fault) => (Value::Null, Some(fault)),
        };
        let mut values = Map::with_capacity(4);
        values.insert("event".into(), event);
        values.insert("message".into(), Value::Null);
        values.extend(seed.extra.as_object().cloned().unwrap_or_default());
        let bytes = seed.message.payload.len() as u64;
        let (message, description) = (seed.message.clone(), Some(OnceLock::new()));
        (Self { message, values, description, layers: Vec::new(), bytes, max_bytes }, fault)
    }

    pub fn message(&self) -> &Message {
        &self.message
    }

    pub fn event(&self) -> &Value {
        &self.values["event"]
    }

    pub fn values(&mut self) -> &Map<String, Value> {
        if self.description.take().is_some() {
            self.values["message"] = describe(&self.message);
        }
        &self.values
    }

    pub fn resolve(&self, template: &Template) -> Result<Value, Fault> {
        template.resolve(self, self.max_bytes)
    }

    pub(super) fn write(&mut self, path: &Path, value: Value) -> Result<(), Fault> {
        let extent = data::measure(&value);
        if extent.depth + path.depth() > MAX_DEPTH {
            return Err(Code::NestingTooDeep
                .because(format!("the context would be over {MAX_DEPTH} levels deep")));
        }
        if self.bytes + extent.bytes > self.max_bytes {
            let reason =
                format!("the context would be over limits.max_context_bytes ({})", self.max_bytes);
            return Err(Code::ContextTooLarge.because(reason));
        }
        if path.name() == "message" {
            self.values();
        }
        let root = self.layers.last_mut().map_or(&mut self.values, |layer| &mut layer.written);
        let replaced = path.write(root, value).ok_or_else(|| {
            Code::InvalidResultPath
                .because("result_path: it leads through a value that is not an object")
        })?;
        self.bytes += extent.bytes;
        self.forget(&replaced);
        Ok(())
    }

    /// Stops counting a value that has left the context.
    pub(super) fn forget(&mut self, value: &Value) {
        self.bytes = self.bytes.saturating_sub(data::measure(value).bytes);
    }

    /// The entry that the run itself keeps under `name`.
    pub(super) fn own(&mut self, name: &str) -> &mut Value {
        self.values.entry(name).or_insert(Value::Null)
    }

    pub(super) fn disown(&mut self, name: &str) {
        self.values.shift_remove(name);
    }
}

impl Scope for Context {
    fn get(&self, name: &str) -> Option<&Value> {
        let mut layers = self.layers.iter().rev();
        let layered = layers
            .find_map(|layer| layer.written.get(name).or((name == "item").then_some(&layer.item)));
        layered.or_else(|| match &self.description {
            Some(it) if name == "message" => Some(it.get_or_init(|| describe(&self.message))),
            _ => self.values.get(name),
        })
    }
}

/// `$.message`.
pub fn describe(message: &Message) -> Value {
    let fields: [(&str, Value); 6] = [
        ("topic", message.topic.as_str().into()),
        ("levels", message.topic.split('/').collect()),
        ("client_id", message.client_id.as_str().into()),
        ("username", message.username.as_deref().into()),
        ("qos", message.qos.into()),
        ("timestamp", message.timestamp.into()),
    ];
    fields.into_iter().collect()
}
