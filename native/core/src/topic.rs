//! MQTT topics, and an index of topic filters.

use std::sync::Arc;

use crate::data::SharedMap;

const MAX_BYTES: usize = 65_535;
/// EMQX's default for `mqtt.max_topic_levels`.
const MAX_LEVELS: usize = 128;

/// The first levels of the topics on which the agent itself answers and reports.
pub const AGENT_ROOTS: [&str; 3] = ["$cap", "$sess", "$pipe"];

/// The first level of the broker's own events. What is published there triggers nothing.
pub const EVENTS_ROOT: &str = "$events";
pub const CLIENT_EVENTS: [&str; 2] = ["$events/client/connected", "$events/client/disconnected"];

pub fn root(topic: &str) -> &str {
    topic.split_once('/').map_or(topic, |(root, _)| root)
}

pub fn is_agents(topic: &str) -> bool {
    topic.starts_with('$') && AGENT_ROOTS.contains(&root(topic))
}

/// Checks a topic that a message is to be published on.
pub fn check_name(topic: &str) -> Result<(), &'static str> {
    if topic.contains(['+', '#']) {
        return Err("must not hold the wildcards + or #");
    }
    check_text(topic)
}

fn check_text(text: &str) -> Result<(), &'static str> {
    if text.is_empty() {
        return Err("must not be empty");
    }
    if text.len() > MAX_BYTES || text.bytes().filter(|byte| *byte == b'/').count() >= MAX_LEVELS {
        return Err("must have at most 65,535 bytes and 128 levels");
    }
    if text.contains(char::is_control) {
        return Err("must not hold control characters");
    }
    Ok(())
}

pub fn check_filter(filter: &str) -> Result<(), &'static str> {
    check_text(filter)?;
    let mut levels = filter.split('/').peekable();
    while let Some(level) = levels.next() {
        if level.len() > 1 && level.contains(['+', '#']) {
            return Err("a wildcard must be a whole level, as in a/+/b");
        }
        if level == "#" && levels.peek().is_some() {
            return Err("# must be the last level");
        }
    }
    Ok(())
}

/// Values by topic filter. A clone shares its nodes, so a change copies one branch only.
#[derive(Clone)]
pub struct FilterIndex<T: Clone> {
    children: SharedMap<Arc<Self>>,
    any_level: Option<Arc<Self>>,
    /// Of the filters that end here.
    exact: Vec<T>,
    /// Of the filters that go on with `#`.
    any_rest: Vec<T>,
}

impl<T: Clone> Default for FilterIndex<T> {
    fn default() -> Self {
        Self {
            children: SharedMap::default(),
            any_level: None,
            exact: Vec::new(),
            any_rest: Vec::new(),
        }
    }
}

impl<T: Clone> FilterIndex<T> {
    /// `filter` must pass [`check_filter`].
    pub fn insert(&mut self, filter: &str, value: T) {
        self.edit(Some(filter), |values| values.push(value));
    }

    pub fn remove(&mut self, filter: &str, is_it: impl Fn(&T) -> bool) {
        self.edit(Some(filter), |values| values.retain(|value| !is_it(value)));
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
            && self.any_level.is_none()
            && self.exact.is_empty()
            && self.any_rest.is_empty()
    }

    pub fn has_match(&self, topic: &str) -> bool {
        let mut found = false;
        self.for_each_match(topic, |_| found = true);
        found
    }

    pub fn for_each_match<'a>(&'a self, topic: &str, mut visit: impl FnMut(&'a T)) {
        if !self.is_empty() {
            self.walk(Some(topic), !topic.starts_with('$'), &mut visit);
        }
    }

    fn walk<'a>(&'a self, topic: Option<&str>, wildcards: bool, visit: &mut impl FnMut(&'a T)) {
        if wildcards {
            self.any_rest.iter().for_each(&mut *visit);
        }
        let Some((level, rest)) = topic.map(first_level) else {
            return self.exact.iter().for_each(visit);
        };
        if let Some(child) = self.children.get(level) {
            child.walk(rest, true, visit);
        }
        if wildcards && let Some(child) = &self.any_level {
            child.walk(rest, true, visit);
        }
    }

    fn edit(&mut self, filter: Option<&str>, change: impl FnOnce(&mut Vec<T>)) {
        match filter.map(first_level) {
            None => change(&mut self.exact),
            Some(("#", _)) => change(&mut self.any_rest),
            Some(("+", rest)) => {
                Arc::make_mut(self.any_level.get_or_insert_default()).edit(rest, change);
                self.any_level.take_if(|child| child.is_empty());
            }
            Some((level, rest)) => {
                let child = Arc::make_mut(self.children.entry(level.into()).or_default());
                child.edit(rest, change);
                if child.is_empty() {
                    self.children.remove(level);
                }
            }
        }
    }
}

fn first_level(topic: &str) -> (&str, Option<&str>) {
    topic.split_once('/').map_or((topic, None), |(level, rest)| (level, Some(rest)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            (["#"], _) | ([], []) => true,
            ([wanted, filter @ ..], [level, topic @ ..]) => {
                (*wanted == "+" || wanted == level) && matches(filter, topic)
            }
            _ => false,
        }
    }

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn the_index_agrees_with_the_mqtt_rules(
            filters in prop::collection::vec(r"(a|\$a|\+)(/(a|b|\+|)){0,3}(/#)?|#", 0..12),
            topic in r"(a|b|\$a)(/(a|b|)){0,3}",
        ) {
            let mut index = FilterIndex::default();
            filters.iter().enumerate().for_each(|(number, filter)| index.insert(filter, number));
            let mut found = Vec::new();
            index.for_each_match(&topic, |number| found.push(*number));
            found.sort_unstable();

            let levels: Vec<_> = topic.split('/').collect();
            let expected: Vec<_> = (0..filters.len())
                .filter(|&number| !(topic.starts_with('$') && filters[number].starts_with(['+', '#'])))
                .filter(|&number| matches(&filters[number].split('/').collect::<Vec<_>>(), &levels))
                .collect();
            prop_assert_eq!(found, expected);

            filters.iter().enumerate().for_each(|(number, filter)| index.remove(filter, |it| *it == number));
            prop_assert!(index.is_empty());
        }
    }

    #[test]
    fn misplaced_wildcards_are_refused() {
        for filter in ["", "a/#/b", "a+/b", "a/b#", "a\0"] {
            assert!(check_filter(filter).is_err(), "{filter}");
        }
        assert!(check_filter("$evt/+/a/#").is_ok());
        assert!(check_name("a/+").is_err());
    }
}
