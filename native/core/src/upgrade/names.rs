//! New ids for the things whose id in 1.0.0 is not allowed any more, or is given twice.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::data;
use crate::definition::{Document, check_id};

/// Leaves room for a number.
const MAX_STEM_BYTES: usize = 180;

/// By group and old id.
pub type Renamed = HashMap<(String, String), String>;

/// Gives each document a fit id that is unique among those with the same `group` field. Returns
/// the ids that references must follow, and tells `note` of every change.
pub fn rename(
    documents: &mut [Document],
    (group, field): (&str, &str),
    is_fit: fn(&str) -> bool,
    mut note: impl FnMut(String),
) -> Renamed {
    let name = |document: &Document| {
        let text = |field| document.get(field).map(|id| data::text(id).into_owned());
        (text(group).unwrap_or_default(), text(field).unwrap_or_default())
    };
    let mut taken: HashSet<_> = documents.iter().map(name).collect();
    let (mut seen, mut renamed) = (HashSet::new(), Renamed::new());
    for document in documents {
        let (group, old) = name(document);
        let is_first = seen.insert((group.clone(), old.clone()));
        if is_first && is_fit(&old) {
            continue;
        }
        let stem = stem(&old);
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut candidates = [stem.clone()].into_iter().chain(numbered);
        let new =
            candidates.find(|id| taken.insert((group.clone(), id.clone()))).unwrap_or(stem.clone());
        note(format!("{old:?} is now {new:?}"));
        document.insert(field.into(), Value::from(new.as_str()));
        if is_first {
            renamed.insert((group, old), new);
        }
    }
    renamed
}

pub fn is_fit_id(id: &str) -> bool {
    check_id("id", id).is_ok()
}

fn stem(id: &str) -> String {
    let stem = id[..id.floor_char_boundary(MAX_STEM_BYTES)]
        .replace(|letter: char| !is_fit_id(&format!("a{letter}")), "-");
    if is_fit_id(&stem) { stem } else { "unnamed".into() }
}
