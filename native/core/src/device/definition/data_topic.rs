//! Topic filters with a place for the id of the device that reports.

use std::sync::Arc;

use crate::definition::Invalid;
use crate::topic;

const PLACEHOLDERS: [&str; 2] = ["{deviceId}", "${deviceId}"];
const MAX_TOPICS: usize = 256;

#[derive(Clone)]
pub struct DataTopic {
    /// With `+` in place of the device's id.
    pub filter: Arc<str>,
    device_level: usize,
}

impl DataTopic {
    pub fn compile_all(templates: &[String]) -> Result<Vec<Self>, Invalid> {
        if templates.len() > MAX_TOPICS {
            return Err(Invalid::new(format!("there can be at most {MAX_TOPICS}")));
        }
        let mut topics: Vec<Self> = Vec::new();
        for (index, template) in templates.iter().enumerate() {
            let topic =
                Self::compile(template.trim()).map_err(|why| Invalid::new(why).at(index))?;
            if let Some(other) = topics.iter().position(|it| overlap(&it.filter, &topic.filter)) {
                let other = &templates[other];
                let problem = format!("overlaps {other}; a topic must match only one of them");
                return Err(Invalid::new(problem).at(index));
            }
            topics.push(topic);
        }
        Ok(topics)
    }

    fn compile(template: &str) -> Result<Self, &'static str> {
        let misplaced = "must have {deviceId} as one whole level, as in plant/{deviceId}/state";
        let mut levels: Vec<_> = template.split('/').collect();
        let device_level =
            levels.iter().position(|level| PLACEHOLDERS.contains(level)).ok_or(misplaced)?;
        levels[device_level] = "+";
        let filter = levels.join("/");
        if filter.contains(PLACEHOLDERS[0]) {
            return Err(misplaced);
        }
        topic::check_filter(&filter)?;
        if topic::is_agents(&filter) || ["$agent", "$agent-client", "$share"].contains(&levels[0]) {
            return Err("must not be under $cap, $sess, $pipe, $agent, $agent-client or $share");
        }
        Ok(Self { filter: filter.into(), device_level })
    }

    /// The device that a matching topic names.
    pub fn device_id<'a>(&self, topic: &'a str) -> &'a str {
        topic.split('/').nth(self.device_level).unwrap_or_default()
    }
}

/// Whether some topic matches both filters.
fn overlap(one: &str, other: &str) -> bool {
    if one.starts_with('$') != other.starts_with('$') {
        return false;
    }
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
            (Some(left), Some(right)) if left == right || left == "+" || right == "+" => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::topic::FilterIndex;

    const FILTER: &str = r"(a|\$a|\+)(/(a|b|\+)){0,2}(/#)?";

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn filters_overlap_when_a_topic_matches_both(one in FILTER, other in FILTER) {
            let mut index = FilterIndex::default();
            index.insert(&one, ());
            index.insert(&other, ());
            let rests = ["", "/a", "/b"];
            let mut topics = ["a", "$a"].into_iter().flat_map(|first| {
                rests.into_iter().flat_map(move |second| rests.map(|third| [first, second, third].concat()))
            });
            let is_shared = topics.any(|topic| {
                let mut matches = 0;
                index.for_each_match(&topic, |()| matches += 1);
                matches == 2
            });
            prop_assert_eq!(overlap(&one, &other), is_shared);
        }
    }
}
