//! Topics by EMQX's rules, where rmqtt's differ.

use std::borrow::Cow;
use std::time::Duration;

/// EMQX's limit for `$delayed/`, in seconds.
const MAX_DELAY: u64 = 42_949_670;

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
    fn a_delay_is_split_off() {
        assert_eq!(
            split_delay("$delayed/5/$evt/a"),
            Some((Some(Duration::from_secs(5)), "$evt/a"))
        );
        assert_eq!(split_delay("a/b"), Some((None, "a/b")));
        assert_eq!(split_delay("$delayed/soon/a"), None);
    }
}
