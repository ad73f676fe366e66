//! The wait that a provider asks for, in a header or in words.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

/// Longer waits are cut to this, so that adding one to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn from_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let milliseconds = |name| wait(header(name)?.parse::<f64>().ok()? / 1000.0);
    milliseconds("retry-after-ms").or_else(|| milliseconds("x-ms-retry-after-ms")).or_else(|| {
        let value = header("retry-after")?;
        match httpdate::parse_http_date(value) {
            Ok(date) => wait(date.duration_since(SystemTime::now()).ok()?.as_secs_f64()),
            Err(_) => value.parse().ok().map_or_else(|| spelled_out(value), wait),
        }
    })
}

/// Finds Gemini's `"retryDelay": "45.8s"`, or a sentence such as "try again in 9m38.016s".
pub fn from_body(lowercase_body: &str) -> Option<Duration> {
    ["retrydelay", "try again in", "try again after", "retry in", "retry after"].iter().find_map(
        |lead| {
            let (_, rest) = lowercase_body.split_once(lead)?;
            spelled_out(rest.trim_start_matches(['\\', '"', ':', ' ']))
        },
    )
}

/// Reads amounts with units from the start of `text`: `1h2m`, `250ms`, `20 seconds`.
fn spelled_out(mut text: &str) -> Option<Duration> {
    let mut seconds = 0.0;
    loop {
        let (amount, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
        let (unit, rest) = split_while(rest, |c| c.is_ascii_alphabetic());
        let scale = match unit {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            _ => break,
        };
        let Ok(amount) = amount.parse::<f64>() else { break };
        seconds += amount * scale;
        text = rest;
    }
    wait(seconds)
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// Zero, negative and infinite waits say nothing.
fn wait(seconds: f64) -> Option<Duration> {
    (seconds.is_finite() && seconds > 0.0)
        .then(|| Duration::from_secs_f64(seconds.min(LONGEST.as_secs_f64())))
}
