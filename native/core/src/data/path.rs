//! `$.event.items[0]["a.b"]`: the place of a value in a run's context.

use serde_json::{Map, Value};

const MAX_STEPS: usize = 64;

/// The named values that a path can start from.
pub trait Scope: Sync {
    fn get(&self, name: &str) -> Option<&Value>;

    /// A field of a named value, if the scope has it at hand more cheaply than the whole.
    fn shortcut(&self, _name: &str, _field: &str) -> Option<&Value> {
        None
    }
}

impl Scope for Map<String, Value> {
    fn get(&self, name: &str) -> Option<&Value> {
        Map::get(self, name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    name: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    /// Also indexes a list, if it is a number.
    Key(String),
    /// Counts from the end if it is negative.
    Index(isize),
}

impl Path {
    pub fn parse(source: &str) -> Result<Self, String> {
        let invalid =
            |why: &str| format!("`{source}` is not a path such as $.event.items[0]: {why}");
        let mut rest =
            source.trim_end().strip_prefix('$').ok_or_else(|| invalid("it must start with $."))?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = next_step(rest).map_err(invalid)?;
            steps.push(step);
            rest = after;
            if steps.len() > MAX_STEPS {
                return Err(invalid("it has more than 64 parts"));
            }
        }
        let mut steps = steps.into_iter();
        match steps.next() {
            Some(Step::Key(name)) => Ok(Self { name, steps: steps.collect() }),
            _ => Err(invalid("a name must follow the $")),
        }
    }

    /// The entry of the context from which it starts.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn depth(&self) -> usize {
        1 + self.steps.len()
    }

    /// A path that leads nowhere gives `null`.
    pub fn read<'a>(&self, scope: &'a dyn Scope) -> &'a Value {
        let descend = |value: &'a Value, step: &Step| match (value, step) {
            (Value::Object(fields), Step::Key(key)) => fields.get(key),
            (Value::Array(items), step) => items.get(step.position(items.len())?),
            _ => None,
        };
        let shortcut = match &self.steps[..] {
            [Step::Key(field), rest @ ..] => scope.shortcut(&self.name, field).zip(Some(rest)),
            _ => None,
        };
        shortcut
            .or_else(|| scope.get(&self.name).zip(Some(&self.steps[..])))
            .and_then(|(start, steps)| steps.iter().try_fold(start, descend))
            .unwrap_or(&Value::Null)
    }

    /// Stores `value`, making objects on the way, and returns what was there. `None` means that
    /// the way leads through something else.
    pub fn write(&self, root: &mut Map<String, Value>, value: Value) -> Option<Value> {
        let mut place = root.entry(&self.name).or_insert(Value::Null);
        for step in &self.steps {
            if place.is_null() && matches!(step, Step::Key(_)) {
                *place = Value::Object(Map::new());
            }
            place = match (place, step) {
                (Value::Object(fields), Step::Key(key)) => fields.entry(key).or_insert(Value::Null),
                (Value::Array(items), step) => {
                    step.position(items.len()).and_then(|at| items.get_mut(at))?
                }
                _ => return None,
            };
        }
        Some(std::mem::replace(place, value))
    }
}

impl Step {
    fn position(&self, length: usize) -> Option<usize> {
        match self {
            Self::Key(key) => key.parse().ok(),
            Self::Index(index) => {
                usize::try_from(*index).ok().or(length.checked_add_signed(*index))
            }
        }
    }
}

fn next_step(text: &str) -> Result<(Step, &str), &'static str> {
    if let Some(text) = text.strip_prefix('.') {
        let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return match key {
            "" => Err("a name must follow each dot"),
            "*" => Err("wildcards are not supported"),
            key => Ok((Step::Key(key.to_owned()), rest)),
        };
    }
    let text = text.strip_prefix('[').ok_or("a dot or [ must come between its parts")?;
    for (quote, end) in [('"', "\"]"), ('\'', "']")] {
        if let Some(text) = text.strip_prefix(quote) {
            let (key, rest) = text.split_once(end).ok_or("a quoted name is not closed")?;
            return Ok((Step::Key(key.to_owned()), rest));
        }
    }
    let (index, rest) = text.split_once(']').ok_or("a [ is not closed")?;
    Ok((
        Step::Index(index.trim().parse().map_err(|_| "[…] takes a number or a quoted name")?),
        rest,
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(path: &str) -> Value {
        let context = json!({"event": {"items": [{"id": 7}, 8], "a.b": true, "oil level": 3}});
        Path::parse(path).unwrap().read(context.as_object().unwrap()).clone()
    }

    #[test]
    fn keys_and_indexes_are_followed() {
        assert_eq!(read("$.event.items[0].id"), json!(7));
        assert_eq!(read("$.event.items.1"), json!(8));
        assert_eq!(read("$.event.items[-1]"), json!(8));
        assert_eq!(read("$.event['a.b']"), json!(true));
        assert_eq!(read("$.event.oil level"), json!(3));
    }

    #[test]
    fn a_miss_is_null() {
        for path in [
            "$.other",
            "$.event.items[2]",
            "$.event.items[-3]",
            "$.event.items[1].id",
            "$.event[0]",
        ] {
            assert_eq!(read(path), Value::Null, "{path}");
        }
    }

    #[test]
    fn bad_syntax_is_refused() {
        for path in [
            "event", "$", "$.", "$.a..b", "$.a[", "$.a[x]", "$.a[*]", "$.a.*", "$.a]", "$[0]",
            "$.a[0]b",
        ] {
            assert!(Path::parse(path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_write_does_not_go_through_a_scalar() {
        let mut context = json!({"a": 1}).as_object().unwrap().clone();
        assert_eq!(Path::parse("$.a.b").unwrap().write(&mut context, json!(2)), None);
        assert_eq!(context["a"], json!(1));
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn what_is_written_is_read_back(source in r#"\$[.a1é\[\]'"-]{0,12}"#) {
            let mut context = Map::new();
            if let Ok(path) = Path::parse(&source) && path.write(&mut context, json!("here")).is_some() {
                prop_assert_eq!(path.read(&context), &json!("here"));
            }
        }
    }
}
