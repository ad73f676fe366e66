//! A value from a definition, with paths to fill in. Only the definition's own text is searched
//! for paths, never a value that one of them brings in.

use serde_json::Value;

use super::{Path, Scope};
use crate::definition::Invalid;
use crate::fault::{Code, Fault};

#[derive(Debug)]
pub enum Template {
    Literal(Value),
    /// `"$.event.id"`, which keeps the value's type.
    Whole(Path),
    /// `"line ${event.line} is hot"`.
    Text(Vec<Piece>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
}

#[derive(Debug)]
pub enum Piece {
    Literal(String),
    Embedded(Path),
}

impl Template {
    pub fn compile(source: &Value) -> Result<Self, Invalid> {
        match source {
            Value::String(text) => compile_text(text).map_err(Invalid::new),
            Value::Array(items) => {
                let compile =
                    |(index, item)| Self::compile(item).map_err(|invalid| invalid.at(index));
                items.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self::List)
            }
            Value::Object(fields) => Self::object(fields, Self::compile),
            scalar => Ok(Self::Literal(scalar.clone())),
        }
    }

    /// For a step's `args` or `input`, where a field may also be an object written as JSON text.
    pub fn compile_fields(source: &Value) -> Result<Self, Invalid> {
        let Value::Object(fields) = source else { return Self::compile(source) };
        Self::object(fields, |field| {
            match field.as_str().map(|text| emqx_agent_json::parse(text.as_bytes())) {
                Some(Ok(object @ Value::Object(_))) => Self::compile(&object),
                _ => Self::compile(field),
            }
        })
    }

    fn object(
        fields: &serde_json::Map<String, Value>,
        compile: impl Fn(&Value) -> Result<Self, Invalid>,
    ) -> Result<Self, Invalid> {
        let field = |(key, value): (&String, _)| {
            Ok((key.clone(), compile(value).map_err(|invalid| invalid.within(key))?))
        };
        fields.iter().map(field).collect::<Result<_, _>>().map(Self::Object)
    }

    /// Fails if the paths bring in more than `max_bytes` together.
    pub fn resolve(&self, scope: &dyn Scope, max_bytes: u64) -> Result<Value, Fault> {
        self.fill(scope, &mut { max_bytes }).ok_or_else(|| {
            Code::ContextTooLarge
                .because(format!("the step's input is over limits.max_context_bytes ({max_bytes})"))
        })
    }

    fn fill(&self, scope: &dyn Scope, allowance: &mut u64) -> Option<Value> {
        let mut read = |path: &Path| {
            let value = path.read(scope);
            *allowance = allowance.checked_sub(super::measure(value).bytes)?;
            Some(value)
        };
        Some(match self {
            Self::Literal(value) => value.clone(),
            Self::Whole(path) => read(path)?.clone(),
            Self::Text(pieces) => {
                let mut text = String::new();
                for piece in pieces {
                    match piece {
                        Piece::Literal(literal) => text.push_str(literal),
                        Piece::Embedded(path) => text.push_str(&super::text(read(path)?)),
                    }
                }
                text.into()
            }
            Self::List(items) => {
                items.iter().map(|item| item.fill(scope, allowance)).collect::<Option<_>>()?
            }
            Self::Object(fields) => {
                let mut object = serde_json::Map::with_capacity(fields.len());
                for (key, field) in fields {
                    object.insert(key.clone(), field.fill(scope, allowance)?);
                }
                object.into()
            }
        })
    }
}

fn compile_text(source: &str) -> Result<Template, String> {
    if source.starts_with("$.") {
        return Path::parse(source).map(Template::Whole);
    }
    let is_escaped_path =
        source.starts_with("$$") && source.trim_start_matches('$').starts_with('.');
    let mut rest = if is_escaped_path { &source[1..] } else { source };
    let (mut pieces, mut literal) = (Vec::new(), String::new());
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            literal.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (path, after) = after
            .split_once('}')
            .ok_or("a ${ is not closed; write $${ for the characters themselves")?;
        let path = Path::parse(&format!("$.{}", path.trim().trim_start_matches("$.")))?;
        pieces
            .extend([Piece::Literal(std::mem::take(&mut literal) + before), Piece::Embedded(path)]);
        rest = after;
    }
    literal.push_str(rest);
    if pieces.is_empty() {
        return Ok(Template::Literal(literal.into()));
    }
    pieces.push(Piece::Literal(literal));
    Ok(Template::Text(pieces))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn resolve(source: Value, event: Value) -> Value {
        let context = json!({"event": event});
        Template::compile_fields(&source)
            .unwrap()
            .resolve(context.as_object().unwrap(), 1000)
            .unwrap()
    }

    #[test]
    fn paths_resolve_at_any_depth_and_keep_their_type() {
        let source = json!({"a": [{"b": "$.event.n"}, "line ${event.n}: ${ event.tags }", 2]});
        assert_eq!(
            resolve(source, json!({"n": 4, "tags": ["x"]})),
            json!({"a": [{"b": 4}, "line 4: [\"x\"]", 2]})
        );
    }

    #[test]
    fn doubled_dollars_are_literal() {
        assert_eq!(
            resolve(json!(["$$.event", "$${event} $5", "$"]), json!(1)),
            json!(["$.event", "${event} $5", "$"])
        );
    }

    #[test]
    fn a_field_may_be_json_text() {
        assert_eq!(resolve(json!({"a": r#"{"b": "$.event"}"#}), json!(1)), json!({"a": {"b": 1}}));
    }

    #[test]
    fn an_error_names_the_field() {
        assert_eq!(Template::compile(&json!({"a": [1, "${event"]})).unwrap_err().field, "a[1]");
    }

    #[test]
    fn repeating_a_large_value_is_bounded() {
        let context = json!({"event": "x".repeat(600)});
        let template = Template::compile(&json!(["$.event", "${event}"])).unwrap();
        assert_eq!(
            template.resolve(context.as_object().unwrap(), 1000).unwrap_err().code,
            Code::ContextTooLarge
        );
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn text_from_an_event_is_never_resolved(text in r"[$.{}a-z]{0,12}|\$\.event|\$\{event\}") {
            let resolved = resolve(json!({"whole": "$.event", "inside": "<${event}>"}), json!(text));
            prop_assert_eq!(resolved, json!({"whole": text, "inside": format!("<{text}>")}));
        }

        #[test]
        fn any_text_is_refused_or_resolves(text in r#"(\$\{|\$\.|event|9{20}|[$.{}\[\]'"\\ é温0-]){0,14}"#) {
            let context = json!({"event": [{"é": "温"}, 1]});
            if let Ok(template) = Template::compile(&json!(text)) {
                let resolved = template.resolve(context.as_object().unwrap(), 1000).unwrap();
                prop_assert!(text.contains('$') || resolved == json!(text));
            }
        }

        #[test]
        fn escaped_text_comes_back_unchanged(text in r"a[$.{}é]{0,12}") {
            prop_assert_eq!(resolve(json!(text.replace("${", "$${")), json!(1)), json!(text));
        }
    }
}
