//! The secrets in a definition: shown as a mask, and kept when the mask is sent back.

mod keys;
mod names;

use std::collections::HashMap;

use reqwest::Url;
use serde_json::Value;

pub use keys::{is_key, segments};
pub use names::{names_credential, names_secret_data};

use self::names::names_key;
use super::{Document, Invalid};
use crate::data;

pub const MASK: &str = "******";

/// Shorter secrets are not looked for in messages, where they would match ordinary words.
const MIN_QUOTED_BYTES: usize = 4;

/// A field that can hold secrets, by its dotted path.
#[derive(Clone, Copy)]
pub enum Holder {
    Text(&'static str),
    /// Every value, however the headers are spelled.
    Headers(&'static str),
    /// Its credentials, and the path segments and query values that look like keys.
    Url(&'static str),
    /// Anywhere in it: text that is named like a key, headers, and the secrets of URLs.
    Tree(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// Such as `headers.authorization`. Unique in its definition.
    pub place: String,
    pub value: String,
    /// Whether it only names the file that holds the secret.
    pub is_reference: bool,
}

pub fn list(document: &Document, holders: &[Holder]) -> Vec<Secret> {
    let mut secrets = Vec::new();
    replace(&mut document.clone(), holders, |secret| {
        secrets.push(secret);
        None
    });
    secrets
}

pub fn masked(document: &Document, holders: &[Holder]) -> Document {
    let mut shown = document.clone();
    replace(&mut shown, holders, |secret| (!secret.is_reference).then(|| MASK.to_owned()));
    shown
}

/// Puts the stored secret in the place of each mask. Returns the places for which there is none.
pub fn restore(
    document: &mut Document,
    stored: Option<&Document>,
    holders: &[Holder],
) -> Vec<String> {
    let stored = stored.into_iter().flat_map(|stored| list(stored, holders));
    let mut stored: HashMap<_, _> = stored.map(|secret| (secret.place, secret.value)).collect();
    let mut missing = Vec::new();
    replace(document, holders, |secret| {
        let kept = secret.is_mask().then(|| stored.remove(&secret.place))?;
        missing.extend(kept.is_none().then_some(secret.place));
        kept
    });
    missing
}

/// A problem with a definition that holds these secrets, in words that quote none.
pub fn conceal(mut invalid: Invalid, secrets: &[Secret], holders: &[Holder]) -> Invalid {
    let is_at_holder = holders
        .iter()
        .map(Holder::field)
        .any(|field| field.starts_with(&invalid.field) || invalid.field.starts_with(field));
    // serde quotes a value of the wrong type, in which no secret could be recognised.
    if is_at_holder
        && invalid.problem.starts_with("invalid ")
        && let Some((_, expected)) = invalid.problem.rsplit_once(", expected ")
    {
        invalid.problem = format!("must be {expected}");
    }
    for secret in secrets {
        if !secret.is_reference && secret.value.len() >= MIN_QUOTED_BYTES {
            invalid.problem = invalid.problem.replace(&secret.value, MASK);
        }
    }
    invalid
}

pub fn is_reference(text: &str) -> bool {
    text.trim_start().starts_with("file://")
}

impl Secret {
    pub fn is_mask(&self) -> bool {
        self.value.trim() == MASK
    }
}

impl Holder {
    fn field(&self) -> &'static str {
        let (Self::Text(field) | Self::Headers(field) | Self::Url(field) | Self::Tree(field)) =
            self;
        field
    }
}

/// Replaces each secret for which `with` returns something.
fn replace(
    document: &mut Document,
    holders: &[Holder],
    with: impl FnMut(Secret) -> Option<String>,
) {
    let mut search = Search { with, seen: HashMap::new() };
    for holder in holders {
        let mut keys = holder.field().split('.');
        let start = keys.next().and_then(|key| document.get_mut(key));
        let Some(value) = keys.fold(start, |value, key| value?.get_mut(key)) else { continue };
        match *holder {
            Holder::Text(field) => search.text(field.to_owned(), value),
            Holder::Headers(field) => search.headers(field, value),
            Holder::Url(field) => search.url(field, value),
            Holder::Tree(field) => search.tree(field, value),
        }
    }
}

struct Search<F> {
    with: F,
    /// How often each place has come up: a header or a parameter can be repeated.
    seen: HashMap<String, usize>,
}

impl<F: FnMut(Secret) -> Option<String>> Search<F> {
    fn found(&mut self, place: String, value: &str, is_reference: bool) -> Option<String> {
        if value.is_empty() {
            return None;
        }
        let count = self.seen.entry(place.clone()).and_modify(|count| *count += 1).or_insert(0);
        let place = if *count == 0 { place } else { format!("{place}[{count}]") };
        (self.with)(Secret { place, value: value.to_owned(), is_reference })
    }

    fn text(&mut self, place: String, value: &mut Value) {
        let text = data::text(value);
        if !value.is_null()
            && let Some(other) = self.found(place, &text, is_reference(&text))
        {
            *value = other.into();
        }
    }

    fn headers(&mut self, field: &str, headers: &mut Value) {
        let place = |name: &str| format!("{field}.{}", name.trim().to_lowercase());
        match headers {
            Value::Object(headers) => {
                headers.iter_mut().for_each(|(name, value)| self.text(place(name), value));
            }
            Value::Array(pairs) => {
                for pair in pairs {
                    let place = place(&data::text(&pair["name"]));
                    if let Some(value) = pair.get_mut("value") {
                        self.text(place, value);
                    }
                }
            }
            Value::String(text) => {
                let Ok(given) = emqx_agent_json::parse(text.as_bytes()) else { return };
                let mut changed = given.clone();
                self.headers(field, &mut changed);
                if changed != given {
                    *text = data::to_string(&changed);
                }
            }
            _ => {}
        }
    }

    fn tree(&mut self, place: &str, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.tree(place, item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    let place = format!("{place}.{name}");
                    match field.as_str() {
                        _ if name.to_lowercase().contains("header") => self.headers(&place, field),
                        Some(text) if text == MASK || names_key(name) => self.text(place, field),
                        _ => self.tree(&place, field),
                    }
                }
            }
            _ => self.url(place, value),
        }
    }

    fn url(&mut self, field: &str, value: &mut Value) {
        let Some(given) = value.as_str().and_then(|text| Url::parse(text).ok()) else { return };
        let mut url = given.clone();
        // Either half can be the key. Setting fails only where there were no credentials.
        if let Some(other) = self.found(format!("{field}.username"), given.username(), false) {
            let _ = url.set_username(&other);
        }
        let password = given.password().unwrap_or_default();
        if let Some(other) = self.found(format!("{field}.password"), password, false) {
            let _ = url.set_password(Some(&other));
        }
        let mut segment = |(index, (text, is_key)): (usize, (&str, bool))| {
            let other =
                is_key.then(|| self.found(format!("{field}.path_key[{index}]"), text, false));
            format!("/{}", other.flatten().as_deref().unwrap_or(text))
        };
        if segments(&given).any(|(_, is_key)| is_key) {
            url.set_path(&segments(&given).enumerate().map(&mut segment).collect::<String>());
        }
        let mut parameter = |text: &str| {
            let (name, value) = text.split_at(text.find('=').map_or(0, |sign| sign + 1));
            let place = format!("{field}.query.{}", name.trim_end_matches('='));
            let other = is_key(name, value).then(|| self.found(place, value, false)).flatten();
            format!("{name}{}", other.as_deref().unwrap_or(value))
        };
        let query = given.query().map(|query| query.split('&').map(&mut parameter).collect());
        url.set_query(query.map(|parts: Vec<_>| parts.join("&")).as_deref());
        if url != given {
            *value = url.as_str().into();
        }
    }
}

#[cfg(test)]
mod tests;
