//! Reads an error, whether it came with an HTTP status or inside a reply that began well.

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::FailureKind::{
    self, ContextOverflow, QuotaSpent, RateLimited, Rejected, Unauthorized, Unavailable,
};
use crate::loose::{Json, objects};
use crate::{Failure, limits, retry_after};

objects! {
    /// The body of an error, or the `error` within it: servers put the same fields at either level.
    struct Report {
        error: Json,
        base_resp: Json,
        message: Json,
        msg: Json,
        status_msg: Json,
        detail: Json,
        code: Json,
        r#type: Json,
        status: Json,
        param: Json,
        metadata: Metadata,
    }

    struct Metadata { raw: Json }
}

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "exceeds the context window",
    "context window exceeds",
    "exceeds the available context size",
    "exceed context limit",
    "context length exceeded",
    "context size has been exceeded",
    "greater than the context length",
    "longer than the model's context length",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "input is too long",
    "input token count",
    "exceeded model token limit",
    "reduce the length of the messages",
    "range of input length should be",
];

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "usage_limit_exceeded",
    "spend_limit_exceeded",
    "enforced_spend_limit_reached",
    "billing_error",
    "billing_hard_limit_reached",
    "credit balance is too low",
    "reached your specified",
    "insufficient balance",
    "insufficient credits",
];

/// The status that an error stands for when it came without one.
const IMPLIED_STATUS: &[(u64, &[&str])] = &[
    (429, &["rate_limit", "rate limit", "too_many_requests", "slow_down", "resource_exhausted"]),
    (
        401,
        &[
            "authentication_error",
            "permission_error",
            "invalid_api_key",
            "unauthenticated",
            "permission_denied",
        ],
    ),
    (
        400,
        &[
            "invalid_request",
            "invalid_prompt",
            "invalid_argument",
            "invalid_image",
            "not_found",
            "content_filter",
        ],
    ),
];

/// An error status.
pub fn response(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let hint =
        if status.is_redirection() { " (redirects are not followed; check base_url)" } else { "" };
    let mut failure =
        read(&format!("HTTP {}{hint}", status.as_u16()), Some(status.as_u16().into()), body);
    failure.retry_after = retry_after::from_headers(headers).or(failure.retry_after);
    failure.kind = match (failure.kind, headers.get("x-should-retry").map(|value| value.as_bytes()))
    {
        (Unavailable | RateLimited, Some(b"false")) => Rejected,
        (Rejected, Some(b"true")) => Unavailable,
        (kind, _) => kind,
    };
    failure
}

/// An error that the provider reported after a successful status.
pub fn in_reply(data: &str) -> Failure {
    read("the provider reported an error", None, data)
}

/// A successful status with a body that is no reply at all.
pub fn not_a_reply(body: &str) -> Failure {
    read("the response is not a model's reply", None, body)
}

fn read(lead: &str, status: Option<u64>, body: &str) -> Failure {
    let body = &body[..body.floor_char_boundary(limits::ERROR_BYTES)];
    let (words, stated_status) = words_of(body);
    let lowercase_body = body.to_ascii_lowercase();
    Failure {
        kind: kind(status.or(stated_status), &words.to_ascii_lowercase(), &lowercase_body),
        message: if words.is_empty() { lead.to_owned() } else { format!("{lead}: {words}") },
        retry_after: retry_after::from_body(&lowercase_body),
    }
}

/// What the provider said, with its codes, and the status that it gave as a code.
fn words_of(body: &str) -> (String, Option<u64>) {
    // The JSON may be wrapped in a list or in an event.
    let json = body.find('{').map_or("", |start| &body[start..]);
    let outer: Report = serde_json::Deserializer::from_str(json)
        .into_iter()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    let inner: Report = outer.error.or(outer.base_resp).object();
    let field = |pick: for<'a> fn(&Report<'a>) -> Json<'a>| pick(&inner).or(pick(&outer));

    let message =
        field(|report| report.message.or(report.msg).or(report.status_msg).or(report.detail))
            .or(outer.error);
    let codes =
        [field(|report| report.code), field(|report| report.r#type), field(|report| report.status)];
    let status =
        codes.iter().find_map(|code| code.count().filter(|code| (400..600).contains(code)));
    if !message.is_filled() {
        return (body.trim().to_owned(), status);
    }
    let mut words = message.text_or_source().into_owned();
    let mut labels: Vec<_> = codes
        .iter()
        .chain([&field(|report| report.param)])
        .map(|code| code.text_or_source())
        .collect();
    labels.retain(|label| !label.is_empty() && label != "error");
    labels.dedup();
    if !labels.is_empty() {
        words = format!("{words} ({})", labels.join(", "));
    }
    if inner.metadata.raw.is_filled() {
        words = format!("{words}: {}", inner.metadata.raw.text_or_source());
    }
    (words, status)
}

/// Phrases are looked for in `words` rather than the `body`, which may quote the conversation.
fn kind(status: Option<u64>, words: &str, body: &str) -> FailureKind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let status = status.or_else(|| {
        IMPLIED_STATUS.iter().find(|(_, names)| says(names)).map(|(status, _)| *status)
    });
    match status {
        // The model wrote a malformed call; another sample may be fine.
        _ if says(&["tool_use_failed"]) => Unavailable,
        // More tokens than a whole minute allows: no wait helps, a shorter conversation does.
        Some(429) if says(&["request too large"]) => ContextOverflow,
        Some(429) if body.contains("perday") || body.contains("enforced_spend_limit_reached") => {
            QuotaSpent
        }
        // Gemini and DashScope use the words of billing for limits that pass in a minute.
        Some(429) | None if body.contains("perminute") || body.contains("#token-limit") => {
            RateLimited
        }
        _ if says(QUOTA) => QuotaSpent,
        Some(402) => QuotaSpent,
        Some(429) => RateLimited,
        _ if says(OVERFLOW) => ContextOverflow,
        Some(413) => ContextOverflow,
        Some(401 | 403) => Unauthorized,
        Some(400)
            if says(&[
                "api key not valid",
                "api key expired",
                "incorrect api key",
                "invalid_api_key",
            ]) =>
        {
            Unauthorized
        }
        Some(408 | 409 | 425 | 498 | 499 | 500..) | None => Unavailable,
        Some(_) => Rejected,
    }
}
