//! Reading what users write: each definition is a struct that yields its parsing, its defaults and
//! its JSON Schema, and each error names the field.

pub mod describe;
#[cfg(test)]
mod reference;
pub mod secret;
mod spelling;
mod variant;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

pub use spelling::{Fields, Lines, SchemaSource};
pub use variant::{Config, Variant, parse_variant, type_name, variant_schemas};

pub type Document = Map<String, Value>;

const MAX_ID_BYTES: usize = 200;
/// Each costs another reading of the definition.
const MAX_REPAIRS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// Such as `steps[0].args.topic`; empty for the whole definition.
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { field: String::new(), problem: problem.into() }
    }

    pub fn field(field: &str, problem: impl Into<String>) -> Self {
        Self::new(problem).within(field)
    }

    /// The same problem, seen from the object that holds it under `key`.
    pub fn within(mut self, key: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{key}{dot}{}", self.field);
        self
    }

    /// The same problem, seen from the list that holds it at `index`.
    pub fn at(self, index: usize) -> Self {
        self.within(&format!("[{index}]"))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.field.as_str() {
            "" => formatter.write_str(&self.problem),
            field => write!(formatter, "{field}: {}", self.problem),
        }
    }
}

pub fn object(value: Value) -> Result<Document, Invalid> {
    match value {
        Value::Object(document) => Ok(document),
        _ => Err(Invalid::new("must be a JSON object")),
    }
}

/// An object, less the one-key wrapper with which 1.0.0 names its record, as in `{"Http": {…}}`.
pub fn unwrap_record(value: Value) -> Result<Document, Invalid> {
    let mut document = object(value)?;
    let is_wrapper = document.len() == 1;
    match document.iter_mut().next() {
        Some((name, Value::Object(record)))
            if is_wrapper && name.starts_with(|first: char| first.is_ascii_uppercase()) =>
        {
            Ok(std::mem::take(record))
        }
        _ => Ok(document),
    }
}

/// A field that is `null` counts as left out, `5000.0` or `"5000"` is a whole number where one is
/// needed, and a choice such as `"POST"` may be in any case.
pub fn parse<T: DeserializeOwned>(mut document: Document) -> Result<T, Invalid> {
    document.retain(|_, value| !value.is_null());
    let mut document = Value::Object(document);
    if has_private_key(&document) {
        return Err(Invalid::new("keys that start with $serde_json:: are reserved"));
    }
    let mut repairs = 0..MAX_REPAIRS;
    loop {
        // From text, because a `Value` reports a number that does not fit without saying why.
        let text = crate::data::to_string(&document);
        let error = match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(
            &text,
        )) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let problem = error.inner().to_string();
        if repairs.next().is_some() && repair(&mut document, error.path(), &problem).is_some() {
            continue;
        }
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        let field =
            if error.path().iter().len() == 0 { String::new() } else { error.path().to_string() };
        return Err(Invalid { field, problem: crate::fault::excerpt(problem, 600) });
    }
}

/// Respells the field at `path`, if there is no doubt what it means.
fn repair(document: &mut Value, path: &serde_path_to_error::Path, problem: &str) -> Option<()> {
    let mut segments = path.iter();
    let Segment::Map { key } = segments.next_back()? else { return None };
    let holder = segments.try_fold(document, |value, segment| match segment {
        Segment::Map { key } => value.get_mut(key),
        Segment::Seq { index } => value.get_mut(index),
        _ => None,
    });
    let fields = holder?.as_object_mut()?;
    let given = fields.get_mut(key)?;
    let is_mistyped = problem.starts_with("invalid type");
    if is_mistyped && given.is_null() {
        return fields.shift_remove(key).map(drop);
    }
    let meant = match crate::data::text(given).trim() {
        choice if given.is_string() && problem.starts_with("unknown variant") => {
            type_name(choice).into()
        }
        _ if !is_mistyped => return None,
        "true" => true.into(),
        "false" => false.into(),
        text if problem.contains("expected a JSON number") => Value::Number(text.parse().ok()?),
        _ => whole_number(given)?.into(),
    };
    (meant != *given).then(|| *given = meant)
}

/// Reads `5000`, `5000.0` and `"5000"`. As text, 5.000 can mean five thousand.
pub fn whole_number(given: &Value) -> Option<u64> {
    let text = crate::data::text(given);
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let is_whole =
        fraction.bytes().all(|digit| digit == b'0') && (given.is_number() || fraction.is_empty());
    whole.parse().ok().filter(|_| is_whole)
}

/// serde_json would read such an object as something else; see [`emqx_agent_json`].
pub fn has_private_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_private_key),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| key.starts_with("$serde_json::") || has_private_key(field)),
        _ => false,
    }
}

/// A parsed definition as it is stored and shown: with its defaults, and without what is unset.
pub fn to_document(config: &impl Serialize) -> Document {
    let mut document =
        serde_json::to_value(config).ok().and_then(|value| object(value).ok()).unwrap_or_default();
    document.retain(|_, value| !value.is_null());
    document
}

/// An id becomes one level of a topic and one segment of a URL.
pub fn check_id(field: &str, id: &str) -> Result<(), Invalid> {
    let is_unfit = |character: char| character.is_control() || "/+#".contains(character);
    if id.trim_matches(['.', ' ']).is_empty() || id.len() > MAX_ID_BYTES || id.contains(is_unfit) {
        return Err(Invalid::field(field, "must be a name of 1 to 200 bytes, without /, + or #"));
    }
    Ok(())
}
