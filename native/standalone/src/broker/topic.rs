//! Topics by EMQX's rules, where rmqtt's differ.

use std::borrow::Cow;
use std::time::Duration;

use rmqtt::topic::Topic;

/// EMQX's `mqtt.max_topic_levels`. It also bounds rmqtt's recursion over levels.
const MAX_LEVELS: usize = 128;
/// EMQX's limit for `$delayed/`, in seconds.
const MAX_DELAY: u64 = 42_949_670;

pub fn is_name(topic: &str) -> bool {
    is_within_limits(topic) && !topic.contains(['+', '#'])
}

pub fn is_filter(filter: &str) -> bool {
    is_within_limits(filter) && escape(filter).parse::<Topic>().is_ok()
}

fn is_within_limits(topic: &str) -> bool {
    !topic.is_empty() && !topic.contains('\0') && topic.split('/').nth(MAX_LEVELS).is_none()
}

/// A filter that starts with a wildcard does not match a topic that starts with `$`.
pub fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && !filter.starts_with('$') {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// Splits `$delayed/<seconds>/<topic>`; any other topic has no delay. `None` if it is malformed.
pub fn split_delay(topic: &str) -> Option<(Option<Duration>, &str)> {
    let Some(rest) = topic.strip_prefix("$delayed/") else { return Some((None, topic)) };
    let (seconds, topic) = rest.split_once('/')?;
    let seconds = seconds.parse().ok().filter(|seconds| *seconds <= MAX_DELAY)?;
    Some((Some(Duration::from_secs(seconds)), topic))
}

/// rmqtt routes no topic in which a later level starts with `$`, such as `lamp/$state`. Inside
/// rmqtt such a level therefore starts with U+0000, which no valid topic holds.
pub fn escape(topic: &str) -> Cow<'_, str> {
    replace(topic, "/$", "/\0$")
}

pub fn unescape(topic: &str) -> Cow<'_, str> {
    replace(topic, "/\0$", "/$")
}

fn replace<'a>(text: &'a str, from: &str, to: &str) -> Cow<'a, str> {
    if text.contains(from) { text.replace(from, to).into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_dollar_hides_a_topic_from_wildcards() {
        for (filter, topic) in [("$evt/#", "$evt"), ("a/+", "a/$b"), ("#", "a/$b"), ("+/+", "/")] {
            assert!(matches(filter, topic), "{filter} {topic}");
        }
        for (filter, topic) in [("#", "$evt/a"), ("+/a", "$evt/a"), ("a/+", "a"), ("a", "a/b")] {
            assert!(!matches(filter, topic), "{filter} {topic}");
        }
    }

    #[test]
    fn names_and_filters_are_checked() {
        assert!(is_filter("$evt/+/$state/#") && is_name(&"/".repeat(127)));
        assert!(!is_filter("a/#/b") && !is_filter("a+") && !is_filter("a/\0$b") && !is_filter(""));
        assert!(!is_name("a/+") && !is_name(&"/".repeat(128)));
    }

    #[test]
    fn a_delay_is_split_off() {
        assert_eq!(
            split_delay("$delayed/5/$evt/a"),
            Some((Some(Duration::from_secs(5)), "$evt/a"))
        );
        assert_eq!(split_delay("a/b"), Some((None, "a/b")));
        assert_eq!(split_delay("$delayed/soon/a"), None);
    }
}
