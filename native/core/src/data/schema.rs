//! A JSON Schema, compiled once.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::definition::Invalid;
use crate::fault::excerpt;

const PROBLEMS_NAMED: usize = 5;

pub struct Schema {
    text: Box<RawValue>,
    validator: Validator,
}

impl Schema {
    /// A `$ref` can point only into the schema itself.
    pub fn compile(source: &Value) -> Result<Self, Invalid> {
        let validator = jsonschema::options()
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(100_000))
            .build(source)
            .map_err(|error| {
                Invalid::new(format!("not a valid JSON Schema: {}", describe(&error)))
            })?;
        let text = serde_json::value::to_raw_value(source)
            .map_err(|error| Invalid::new(error.to_string()))?;
        Ok(Self { text, validator })
    }

    /// The schema as a model is shown it.
    pub fn text(&self) -> &RawValue {
        &self.text
    }

    /// The error names each place that is wrong, so that a model can correct it.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let problems = self.validator.iter_errors(value).take(PROBLEMS_NAMED);
        Err(problems.map(|error| describe(&error)).collect::<Vec<_>>().join("; "))
    }

    /// Readies a user's schema to stand at `pointer` inside another, such as `/properties/body`,
    /// so that its own `$ref`s keep their meaning.
    pub fn nest(mut source: Value, pointer: &str) -> Value {
        if source.get("$id").is_none() {
            if let Value::Object(keywords) = &mut source {
                keywords.shift_remove("$schema");
            }
            rebase(&mut source, pointer);
        }
        source
    }
}

fn rebase(schema: &mut Value, pointer: &str) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, pointer)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("$ref", Value::String(target))
                        if target == "#" || target.starts_with("#/") =>
                    {
                        target.insert_str(1, pointer);
                    }
                    (_, value) => rebase(value, pointer),
                }
            }
        }
        _ => {}
    }
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let problem = error.masked_with(excerpt(&error.instance().to_string(), 80)).to_string();
    let described = match error.instance_path().as_str().strip_prefix('/') {
        Some(place) => format!("{}: {problem}", place.replace('/', ".")),
        None => problem,
    };
    excerpt(&described, 400)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_nested_schema_keeps_its_references() {
        let inner = json!({"$defs": {"n": {"type": "integer"}}, "properties": {"level": {"$ref": "#/$defs/n"}}});
        let outer = json!({"properties": {"payload": Schema::nest(inner, "/properties/payload")}});
        let schema = Schema::compile(&outer).unwrap();
        assert!(schema.check(&json!({"payload": {"level": 2}})).is_ok());
        assert!(
            schema
                .check(&json!({"payload": {"level": "high"}}))
                .unwrap_err()
                .starts_with("payload.level: \"high\"")
        );
    }

    #[test]
    fn a_remote_reference_is_refused() {
        for target in ["https://example.com/schema.json", "file:///schema.json"] {
            assert!(Schema::compile(&json!({"$ref": target})).is_err());
        }
    }

    #[test]
    fn a_reference_cycle_ends() {
        let cycle = json!({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}},
                           "$ref": "#/$defs/a", "type": "string"});
        assert!(Schema::compile(&cycle).map_or(true, |schema| schema.check(&json!(1)).is_err()));
    }
}
