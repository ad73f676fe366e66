//! Changes to a request that a server's error asks for, and the memory of those that worked.
//!
//! Only what we add to a request is corrected. What a user set, such as a temperature, is not
//! dropped behind their back.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use parking_lot::RwLock;

use crate::{Dialect, Failure, FailureKind, Provider};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fix {
    /// Use the other one of `max_completion_tokens` and `max_tokens`.
    SwapLimitName,
    OmitField(&'static str),
    OmitKeywords(&'static [&'static str]),
    /// OpenAI takes less than JSON Schema allows, and so does Anthropic at a schema's root.
    SimplifySchemas,
    OmitReasoning,
    /// DeepSeek wants `reasoning_content` even on calls that another model made.
    PadReasoning,
    /// Gemini wants a thought signature even on calls that another model made.
    PadSignatures,
    ShortCallIds,
    AlternateRoles,
    /// The signatures no longer fit the history or the key. That concerns one conversation only.
    ForgetEchoes,
}

impl Fix {
    pub fn applied_to(self, fixes: &[Fix]) -> Vec<Fix> {
        let mut corrected: Vec<Fix> = fixes.iter().copied().filter(|&fix| fix != self).collect();
        let swaps_back = self == Fix::SwapLimitName && fixes.contains(&self);
        corrected.extend((!swaps_back).then_some(self));
        corrected
    }
}

/// Servers name one keyword at a time, but refuse its kin as well.
const KEYWORD_FAMILIES: &[&[&str]] = &[
    &[
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "minContains",
        "maxContains",
        "minProperties",
        "maxProperties",
    ],
    &["$schema", "$id", "$comment", "exclusiveMinimum", "exclusiveMaximum"],
    &["additionalProperties", "patternProperties", "propertyNames", "unevaluatedProperties"],
    &["uniqueItems", "multipleOf"],
    &["minimum", "maximum"],
    &["pattern"],
    &["format"],
    &["const"],
    &["default", "examples"],
];

const REFUSALS: &[&str] = &[
    "unsupported",
    "not support",
    "unknown",
    "unrecognized",
    "unrecognised",
    "unexpected",
    "forbidden",
    "not permitted",
    "not allowed",
    "not accept",
    "additional properties",
    "invalid field",
    "invalid parameter",
    "invalid keyword",
    "invalid schema",
];

pub fn suggested_by(failure: &Failure) -> Vec<Fix> {
    // Gateways pass a refusal on as a 5xx.
    if !matches!(failure.kind, FailureKind::Rejected | FailureKind::Unavailable) {
        return Vec::new();
    }
    let text = failure.message.to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let words: Vec<&str> =
        text.split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '_' | '$'))).collect();
    let is_refusal = says(REFUSALS);
    let refuses =
        |name: &str| is_refusal && words.iter().any(|word| word.eq_ignore_ascii_case(name));
    // A name that is also plain English counts only in quotes.
    let refuses_name = |name: &&str| {
        let is_quoted =
            || ['\'', '"', '`'].iter().any(|quote| text.contains(&format!("{quote}{name}")));
        refuses(name) && (!name.bytes().all(|byte| byte.is_ascii_lowercase()) || is_quoted())
    };
    let lacks = |name| says(&[name]) && says(&["missing", "must be passed back"]);

    let fields = ["stream_options", "store", "include", "cache_control"];
    let fields = fields.iter().map(|field| (refuses_name(field), Fix::OmitField(field)));
    let keywords = KEYWORD_FAMILIES
        .iter()
        .map(|family| (family.iter().any(refuses_name), Fix::OmitKeywords(family)));
    let others = [
        (refuses("max_completion_tokens") || refuses("max_tokens"), Fix::SwapLimitName),
        (
            ["reasoning_content", "reasoning", "reasoning_details"].into_iter().any(refuses),
            Fix::OmitReasoning,
        ),
        (
            says(&["schema missing properties", "schema missing items"])
                || (says(&["at the top level"]) && says(&["anyof"])),
            Fix::SimplifySchemas,
        ),
        (lacks("reasoning_content"), Fix::PadReasoning),
        (lacks("thought_signature"), Fix::PadSignatures),
        (
            says(&["tool call id", "tool_call_id", "`tool_use` ids"])
                && says(&["length", "nine", " 9 ", "duplicate", "unique"]),
            Fix::ShortCallIds,
        ),
        (
            says(&["roles must alternate", "after role 'tool'", "successive user"]),
            Fix::AlternateRoles,
        ),
        (
            says(&[
                "bound to a different conversation",
                "invalid `signature`",
                "invalid_encrypted_content",
            ]),
            Fix::ForgetEchoes,
        ),
    ];
    fields
        .chain(keywords)
        .chain(others)
        .filter_map(|(applies, fix)| applies.then_some(fix))
        .collect()
}

/// The operator's settings together with what was learned.
#[derive(Clone, Copy)]
pub struct Quirks<'a> {
    pub dialect: &'a Dialect,
    pub fixes: &'a [Fix],
}

impl<'a> Quirks<'a> {
    pub fn has(self, fix: Fix) -> bool {
        let is_set = match fix {
            Fix::SwapLimitName => return self.dialect.use_max_tokens != self.fixes.contains(&fix),
            Fix::OmitReasoning => self.dialect.omit_reasoning,
            Fix::ShortCallIds => self.dialect.short_call_ids,
            Fix::AlternateRoles => self.dialect.alternate_roles,
            _ => false,
        };
        is_set || self.fixes.contains(&fix)
    }

    pub fn omits_field(self, name: &str) -> bool {
        self.dialect.omit_fields.iter().any(|field| field.trim() == name)
            || self.fixes.iter().any(|fix| matches!(fix, Fix::OmitField(field) if *field == name))
    }

    pub fn omitted_keywords(self) -> Vec<&'a str> {
        let learned = self
            .fixes
            .iter()
            .flat_map(|fix| if let Fix::OmitKeywords(family) = fix { *family } else { &[] });
        self.dialect
            .omit_schema_keywords
            .iter()
            .map(|keyword| keyword.trim())
            .chain(learned.copied())
            .collect()
    }
}

/// The fixes for each provider and model. A provider that is pointed elsewhere starts afresh.
#[derive(Default)]
pub struct Memory {
    hasher: RandomState,
    fixes: RwLock<HashMap<u64, Vec<Fix>>>,
}

impl Memory {
    /// Requests choose the model's name. Forgetting costs only one more refused request.
    const CAPACITY: usize = 4096;

    pub fn recall(&self, provider: &Provider, model: &str) -> Vec<Fix> {
        self.fixes.read().get(&self.key(provider, model)).cloned().unwrap_or_default()
    }

    pub fn remember(&self, provider: &Provider, model: &str, mut fixes: Vec<Fix>) {
        fixes.retain(|&fix| fix != Fix::ForgetEchoes);
        let mut known = self.fixes.write();
        if known.len() >= Self::CAPACITY {
            known.clear();
        }
        known.insert(self.key(provider, model), fixes);
    }

    fn key(&self, provider: &Provider, model: &str) -> u64 {
        self.hasher.hash_one((&provider.name, provider.kind, &provider.base_url, model))
    }
}
