//! The values that a run's steps read and write.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use serde_json::{Map, Value};

use super::record::Seed;
use crate::data::{self, Extent, Path, Scope, Template};
use crate::fault::{Code, Fault};
use crate::host::Message;
use crate::tool::Output;

/// Code that walks a value recurses, so this bounds the stack.
const MAX_DEPTH: usize = 200;

pub struct Context {
    message: Arc<Message>,
    values: Map<String, Value>,
    /// Few runs read `$.message`, so it is made when one does. It stays here, and `values` only
    /// holds its place, until they are needed whole.
    description: Option<OnceLock<Value>>,
    /// The same for the responses of tools, which the run's log holds already.
    responses: HashMap<String, Response, RandomState>,
    /// One for each `foreach` item that encloses the current step, innermost last.
    pub(super) layers: Vec<Layer>,
    bytes: u64,
    max_bytes: u64,
}

struct Response {
    output: Arc<Output>,
    whole: OnceLock<Value>,
}

/// What a step leaves at its `result_path`.
pub enum Stored {
    Value(Value),
    /// `{status, result}`.
    Response(Arc<Output>),
}

impl Stored {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Response(output) => output.to_json(),
        }
    }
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
        let (responses, layers) = Default::default();
        (Self { message, values, description, responses, layers, bytes, max_bytes }, fault)
    }

    pub fn message(&self) -> &Message {
        &self.message
    }

    pub fn event(&self) -> &Value {
        self.get("event").unwrap_or(&Value::Null)
    }

    pub fn values(&mut self) -> &Map<String, Value> {
        if self.description.take().is_some() {
            self.values["message"] = describe(&self.message);
        }
        for (name, response) in self.responses.drain() {
            self.values[&name] = response.output.to_json();
        }
        &self.values
    }

    /// Puts the entry into `values`, where it can be changed.
    fn take_in(&mut self, name: &str) {
        if name == "message" {
            self.values();
        } else if let Some(response) = self.responses.remove(name) {
            self.values[name] = response.output.to_json();
        }
    }

    pub fn resolve(&self, template: &Template) -> Result<Value, Fault> {
        template.resolve(self, self.max_bytes)
    }

    pub(super) fn write(&mut self, path: &Path, stored: Stored) -> Result<(), Fault> {
        let is_entry = path.depth() == 1 && self.layers.is_empty();
        let (value, response) = match stored {
            Stored::Response(output) if is_entry && output.attachments.is_empty() => {
                (Value::Null, Some(output))
            }
            Stored::Response(output) => (output.to_json(), None),
            Stored::Value(value) => (value, None),
        };
        let extent = response.as_deref().map_or_else(|| data::measure(&value), measure_response);
        if extent.depth + path.depth() > MAX_DEPTH {
            return Err(Code::NestingTooDeep
                .because(format!("the context would be over {MAX_DEPTH} levels deep")));
        }
        if self.bytes + extent.bytes > self.max_bytes {
            let reason =
                format!("the context would be over limits.max_context_bytes ({})", self.max_bytes);
            return Err(Code::ContextTooLarge.because(reason));
        }
        self.take_in(path.name());
        let root = self.layers.last_mut().map_or(&mut self.values, |layer| &mut layer.written);
        let replaced = path.write(root, value).ok_or_else(|| {
            Code::InvalidResultPath
                .because("result_path: it leads through a value that is not an object")
        })?;
        if let Some(output) = response {
            self.responses.insert(path.name().into(), Response { output, whole: OnceLock::new() });
        }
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
        self.take_in(name);
        self.values.entry(name).or_insert(Value::Null)
    }

    pub(super) fn disown(&mut self, name: &str) {
        self.responses.remove(name);
        self.values.shift_remove(name);
    }

    fn layered(&self, name: &str) -> Option<&Value> {
        let mut layers = self.layers.iter().rev();
        layers.find_map(|layer| layer.written.get(name).or((name == "item").then_some(&layer.item)))
    }
}

impl Scope for Context {
    fn get(&self, name: &str) -> Option<&Value> {
        self.layered(name).or_else(|| match (self.responses.get(name), &self.description) {
            (Some(Response { output, whole }), _) => Some(whole.get_or_init(|| output.to_json())),
            (_, Some(it)) if name == "message" => Some(it.get_or_init(|| describe(&self.message))),
            _ => self.values.get(name),
        })
    }

    fn shortcut(&self, name: &str, field: &str) -> Option<&Value> {
        let response = self.responses.get(name)?;
        (field == "result" && self.layered(name).is_none()).then_some(&response.output.result)
    }
}

/// As measuring [`Output::to_json`] would, for an output without attachments.
fn measure_response(output: &Output) -> Extent {
    const FRAME: &str = r#"{"status":"ok","result":,}"#;
    let result = data::measure(&output.result);
    Extent { bytes: result.bytes + FRAME.len() as u64, depth: result.depth + 1 }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn a_response_behaves_as_its_copy_would(
            writes in prop::collection::vec(r"\$\.(a|b|event|message)(\.result(\.n)?|\.c)?", 0..8),
            read in r"\$\.(a|b|event|message)(\.result(\.n)?|\.status)?",
            layered_from in 0..12_usize,
        ) {
            let seed = Seed::new(Message::default());
            let [mut shared, mut copied] = [(); 2].map(|()| Context::new(&seed, 200).0);
            let read = Path::parse(&read).unwrap();
            for (number, path) in writes.iter().enumerate() {
                if number == layered_from {
                    shared.layers.push(Layer::default());
                    copied.layers.push(Layer::default());
                }
                let (path, output) = (Path::parse(path).unwrap(), Output::from(json!({"n": number})));
                let outcome = copied.write(&path, Stored::Value(output.to_json()));
                prop_assert_eq!(shared.write(&path, Stored::Response(output.into())), outcome);
                prop_assert_eq!((read.read(&shared), shared.bytes), (read.read(&copied), copied.bytes));
            }
            prop_assert_eq!(data::to_string(shared.values()), data::to_string(copied.values()));
        }
    }
}
