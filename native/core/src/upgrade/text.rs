//! Values and paths of 1.0.0, written so that they still mean the same.

use serde_json::Value;

use crate::data;

/// One value of a step's `args` or `input`, where text may hold a JSON object.
pub fn field(value: &mut Value) {
    let Some(Ok(given @ Value::Object(_))) =
        value.as_str().map(|text| emqx_agent_json::parse(text.as_bytes()))
    else {
        return escape(value, true);
    };
    let mut object = given.clone();
    escape(&mut object, true);
    if object != given {
        *value = data::to_string(&object).into();
    }
}

/// 1.0.0 embedded nothing in text, and looked for no paths inside lists.
fn escape(value: &mut Value, has_paths: bool) {
    match value {
        Value::String(text) if has_paths && text.starts_with("$.") => *text = path(text),
        Value::String(text) => *text = literal(text),
        Value::Array(items) => items.iter_mut().for_each(|item| escape(item, false)),
        Value::Object(fields) => fields.values_mut().for_each(|field| escape(field, has_paths)),
        _ => {}
    }
}

fn literal(text: &str) -> String {
    let is_like_path = text.starts_with('$') && text.trim_start_matches('$').starts_with('.');
    format!("{}{}", if is_like_path { "$" } else { "" }, text.replace("${", "$${"))
}

/// In 1.0.0, whatever stood between two dots was a key.
pub fn path(source: &str) -> String {
    let step = |(index, key): (usize, &str)| {
        let is_plain =
            !matches!(key, "" | "*") && !key.contains(['[', ']']) && key == key.trim_end();
        match (index == 0 || is_plain, key.contains("\"]")) {
            (true, _) => format!(".{key}"),
            (false, false) => format!("[\"{key}\"]"),
            (false, true) => format!("['{key}']"),
        }
    };
    let keys = source.split('.').skip(1).enumerate();
    format!("${}", keys.map(step).collect::<String>())
}
