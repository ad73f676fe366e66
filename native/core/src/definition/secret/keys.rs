//! Tells the keys in a URL from its ordinary parts.

use reqwest::Url;

use super::{MASK, names_key};

const MIN_KEY_BYTES: usize = 20;
/// Words in a host or a path after which a key is to be expected.
const KEY_HERALDS: &[&str] = &["hook", "bot", "key", "token", "secret"];

/// Whether a query parameter is named like a key, or its value looks like one.
pub fn is_key(name: &str, value: &str) -> bool {
    let is_random = value.len() >= MIN_KEY_BYTES
        && !value.contains([',', ':', '/'])
        && value.contains(|letter: char| letter.is_ascii_digit())
        && value.contains(|letter: char| letter.is_ascii_alphabetic());
    value == MASK || is_random || names_key(name)
}

/// The segments of a URL's path, each with whether it looks like a key.
///
/// A UUID or a hexadecimal id usually names a resource, so it counts only in the URL of a webhook
/// or the like.
pub fn segments(url: &Url) -> impl Iterator<Item = (&str, bool)> {
    let is_herald = |text: &str| KEY_HERALDS.iter().any(|word| text.to_lowercase().contains(word));
    let mut is_heralded = url.host_str().is_some_and(is_herald);
    url.path_segments().into_iter().flatten().map(move |segment| {
        is_heralded |= is_herald(segment);
        let is_no_phrase = segment.len() >= MIN_KEY_BYTES
            && segment.contains(|letter: char| letter.is_ascii_digit() || letter.is_uppercase());
        let mut runs = segment.split(|letter: char| !letter.is_ascii_alphanumeric());
        (segment, segment == MASK || (is_heralded && is_no_phrase) || runs.any(is_random_run))
    })
}

fn is_random_run(run: &str) -> bool {
    run.len() >= MIN_KEY_BYTES
        && run.contains(|letter: char| letter.is_ascii_digit())
        && run.contains(|letter: char| !letter.is_ascii_hexdigit())
}
