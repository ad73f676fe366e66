//! The conversation as any provider will accept it, whichever providers took part in it.
//!
//! A turn depends only on the messages before it, so a request that grows keeps its prefix.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::adapter::Adapter;
use crate::corrections::{Fix, Quirks};
use crate::{Image, Message, Provider, Request, ToolCall};

pub enum Turn<'a> {
    User(Content<'a>),
    Assistant(Answer<'a>),
}

#[derive(Clone, Copy)]
pub struct Content<'a> {
    pub text: &'a str,
    pub images: &'a [Image],
}

/// Has text or a call.
pub struct Answer<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// Present only when the request goes to the provider and model that gave the answer.
    pub echo: Option<&'a str>,
}

/// A call together with its one result.
pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always a JSON object.
    pub arguments: &'a str,
    pub result: Content<'a>,
    pub is_error: bool,
}

impl Content<'_> {
    /// Tells the model which image is which.
    pub fn caption(&self) -> String {
        let names: Vec<String> =
            self.images.iter().map(|image| format!("Image {}", image.id)).collect();
        format!("Attached, in order: {}", names.join(", "))
    }
}

impl Answer<'_> {
    /// `None` also when the echo was made by another adapter, before the provider's type changed.
    pub fn echo<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.echo?).ok()
    }
}

impl<'a> Call<'a> {
    /// The result's text for an API that has no flag for errors.
    pub fn result_in_words(&self) -> Cow<'a, str> {
        let text = self.result.text;
        let is_evident =
            || text.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"error"));
        if self.is_error && !is_evident() { format!("Error: {text}").into() } else { text.into() }
    }
}

pub fn turns<'a, A: Adapter>(
    provider: &Provider,
    request: &Request<'a>,
    quirks: Quirks,
) -> Vec<Turn<'a>> {
    let wants_short = quirks.has(Fix::ShortCallIds);
    let mut ids =
        Ids { wants_short, wants_unique: wants_short || !A::ALLOWS_REPEATED_IDS, ..Ids::default() };
    let mut turns = Vec::with_capacity(request.messages.len());
    for (position, message) in request.messages.iter().enumerate() {
        match message {
            Message::User { text, images } => turns.push(Turn::User(Content { text, images })),
            Message::Assistant(reply)
                if !reply.calls.is_empty() || !reply.text.trim().is_empty() =>
            {
                let echo = reply
                    .echo
                    .as_ref()
                    .filter(|echo| echo.provider == provider.name && echo.model == request.model);
                let calls = reply.calls.iter().map(|call| {
                    let (result, is_error) = result_of(call, &request.messages[position + 1..]);
                    let id = ids.acceptable(&call.id, echo.is_some());
                    Call {
                        id,
                        name: name_of(call, request),
                        arguments: arguments_of(call),
                        result,
                        is_error,
                    }
                });
                let calls = calls.collect();
                let echo =
                    echo.filter(|_| !quirks.has(Fix::ForgetEchoes)).map(|echo| echo.parts.as_str());
                turns.push(Turn::Assistant(Answer { text: &reply.text, calls, echo }));
            }
            Message::Assistant(_) | Message::ToolResult { .. } => {}
        }
    }
    turns
}

fn result_of<'a>(call: &ToolCall, following: &'a [Message]) -> (Content<'a>, bool) {
    for message in following {
        let Message::ToolResult { call_id, text, is_error, images } = message else { break };
        if *call_id == call.id {
            return (Content { text, images }, *is_error);
        }
    }
    (Content { text: "Error: this call has no result.", images: &[] }, true)
}

/// Servers parse the arguments in the history, and refuse the request if they cannot.
fn arguments_of(call: &ToolCall) -> &str {
    let is_object = call.arguments.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    if is_object { &call.arguments } else { "{}" }
}

/// A name that the model made up may be one that no API accepts.
fn name_of<'a>(call: &'a ToolCall, request: &Request) -> Cow<'a, str> {
    const LONGEST: usize = 64;
    let name = call.name.as_str();
    if is_plain(name, LONGEST) || request.tools.iter().any(|tool| tool.name == name) {
        name.into()
    } else if name.is_empty() {
        "unnamed".into()
    } else {
        name.chars()
            .take(LONGEST)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect()
    }
}

#[derive(Default)]
struct Ids<'a> {
    wants_short: bool,
    wants_unique: bool,
    used: HashSet<Cow<'a, str>>,
    replaced: u64,
}

impl<'a> Ids<'a> {
    fn acceptable(&mut self, id: &'a str, is_at_origin: bool) -> Cow<'a, str> {
        let is_short =
            id.len() == SHORT_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let mut fits = if self.wants_short { is_short } else { is_at_origin || is_portable(id) };
        let mut candidate = Cow::Borrowed(id);
        while !fits || (self.wants_unique && !self.used.insert(candidate.clone())) {
            self.replaced += 1;
            candidate = short_id(
                BuildHasherDefault::<DefaultHasher>::default().hash_one((id, self.replaced)),
            )
            .into();
            fits = true;
        }
        candidate
    }
}

const SHORT_ID_LENGTH: usize = 9;

/// An id in the one form that every server accepts.
pub fn short_id(seed: u64) -> String {
    const ALPHABET: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    (0..SHORT_ID_LENGTH as u32)
        .map(|place| char::from(ALPHABET[(seed / 62_u64.pow(place) % 62) as usize]))
        .collect()
}

/// Whether both OpenAI (length) and Anthropic (characters) accept this call id.
pub fn is_portable(id: &str) -> bool {
    is_plain(id, 40)
}

fn is_plain(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
