//! Keeps a tool's secrets out of what a server sends back.

use std::cmp::Reverse;

use serde_json::Value;

use crate::definition::secret::MASK;
use crate::fault::excerpt;

/// Anything shorter would be found in texts that do not quote it.
const MIN_BYTES: usize = 4;
const MIN_BYTES_IN_RESULTS: usize = 8;
const QUOTED_BYTES: usize = 1000;

/// An error hides them all. A result hides only credentials, since a value such as a site's name
/// or `application/json` can also be honest data.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone)]
struct Secret {
    text: String,
    is_credential: bool,
}

impl Secrets {
    /// The token of `Bearer <token>` is a secret by itself too.
    pub(super) fn add(&mut self, value: &str, is_credential: bool) {
        let token = value.split_once(' ').filter(|_| is_credential).map(|(_, token)| token.trim());
        let texts = [value].into_iter().chain(token).filter(|text| text.len() >= MIN_BYTES);
        self.0.extend(texts.map(|text| Secret { text: text.into(), is_credential }));
        self.0.sort_by_key(|secret| Reverse(secret.text.len()));
    }

    /// The start of a server's text, fit for an error.
    pub fn quote(&self, text: &str) -> String {
        let hide = |text: String, secret: &Secret| text.replace(&secret.text, MASK);
        excerpt(&self.0.iter().fold(text.trim().to_owned(), hide), QUOTED_BYTES)
    }

    pub fn hide_in(&self, result: &mut Value) {
        let is_hidden =
            |secret: &&Secret| secret.is_credential && secret.text.len() >= MIN_BYTES_IN_RESULTS;
        self.0.iter().filter(is_hidden).for_each(|secret| hide(&secret.text, result));
    }
}

fn hide(secret: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| hide(secret, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| hide(secret, field)),
        Value::String(text) if text.contains(secret) => *text = text.replace(secret, MASK),
        _ => {}
    }
}
