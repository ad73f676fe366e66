//! Which failure an error is, how long to wait, and what its message may hold.

use std::time::{Duration, SystemTime};

use emqx_agent_llm::FailureKind::*;

use crate::support::*;

#[tokio::test]
async fn statuses_and_words_decide_the_kind() {
    let coded = |code: u16, error: Value| status(code, json!({"error": error}));
    let gemini = |id: &str| {
        coded(
            429,
            json!({"message": "You exceeded your current quota", "details": [{"violations": [{"quotaId": id}]}]}),
        )
    };
    let cases = [
        (error(400, "bad"), Rejected),
        (error(404, "no such model"), Rejected),
        (status(301, "").header("location: /elsewhere"), Rejected),
        (error(401, "no"), Unauthorized),
        (error(403, "no"), Unauthorized),
        (error(400, "API key not valid. Please pass a valid API key."), Unauthorized),
        (error(408, "slow"), Unavailable),
        (error(409, "conflict"), Unavailable),
        (error(529, "Overloaded"), Unavailable),
        (status(502, "<html>Bad Gateway</html>"), Unavailable),
        (status(200, "<html>Sign in</html>"), Unavailable),
        (status(200, ""), Unavailable),
        (error(500, "no").header("x-should-retry: false"), Rejected),
        (error(400, "no").header("x-should-retry: true"), Unavailable),
        (error(429, "slow down"), RateLimited),
        (gemini("GenerateRequestsPerMinutePerProject"), RateLimited),
        (
            coded(
                429,
                json!({"code": "insufficient_quota", "message": "see /error-code#token-limit"}),
            ),
            RateLimited,
        ),
        (status(200, json!({"code": 429, "msg": "busy"})), RateLimited),
        (gemini("GenerateRequestsPerDayPerProject"), QuotaSpent),
        (error(402, "pay"), QuotaSpent),
        (coded(429, json!({"type": "insufficient_quota"})), QuotaSpent),
        (coded(429, json!({"message": "no", "code": "project_spend_limit_exceeded"})), QuotaSpent),
        (
            coded(
                429,
                json!({"message": "no", "details": {"error_code": "enforced_spend_limit_reached"}}),
            ),
            QuotaSpent,
        ),
        (error(400, "Your credit balance is too low"), QuotaSpent),
        (
            status(
                200,
                json!({"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}),
            ),
            QuotaSpent,
        ),
        (coded(400, json!({"message": "no", "code": "context_length_exceeded"})), ContextOverflow),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), ContextOverflow),
        (error(400, "This model's maximum context length is 8192 tokens"), ContextOverflow),
        (
            error(400, "The input token count (9) exceeds the maximum number of tokens allowed"),
            ContextOverflow,
        ),
        (error(500, "Context size has been exceeded."), ContextOverflow),
        (error(429, "Request too large for gpt-4o: Limit 30000, Requested 40000"), ContextOverflow),
        (status(413, "<html>Too Large</html>"), ContextOverflow),
        (
            status(200, "error: {\"type\":\"exceed_context_size_error\"}\n\ndata: [DONE]\n\n"),
            ContextOverflow,
        ),
        (coded(400, json!({"message": "bad", "input": "prompt is too long"})), Rejected),
    ];
    let mut talk = Talk::chat().await;
    for (response, kind) in cases {
        let failure = talk.attempt([response]).await.unwrap_err();
        assert_eq!(failure.kind, kind, "{failure}");
    }
}

#[tokio::test]
async fn the_wait_is_read_in_all_its_forms() {
    let with = |header: &str| error(429, "slow down").header(header);
    let cases = [
        (with("retry-after: 2"), Some(2000)),
        (with("retry-after: 0.25"), Some(250)),
        (with("retry-after: 3s"), Some(3000)),
        (with("retry-after: 2").header("retry-after-ms: 1500"), Some(1500)),
        (with("retry-after: 1e300"), Some(604_800_000)),
        (with("retry-after: 0"), None),
        (with("retry-after: -1"), None),
        (with("retry-after: NaN"), None),
        (with("retry-after: inf"), None),
        (with("retry-after: Sun, 06 Nov 1994 08:49:37 GMT"), None),
        (
            status(
                429,
                json!([{"error": {"message": "no", "details": [{"retryDelay": "45.5s"}]}}]),
            ),
            Some(45_500),
        ),
        (error(429, "Please try again in 9m38.5s. Need more?"), Some(578_500)),
        (error(429, "Please retry after 20 seconds."), Some(20_000)),
        (error(429, "Please try again in a while"), None),
        (
            events([
                json!({"error": {"code": "rate_limit_exceeded", "message": "Try again in 250ms"}}),
            ]),
            Some(250),
        ),
    ];
    let mut talk = Talk::chat().await;
    for (response, milliseconds) in cases {
        let failure = talk.attempt([response]).await.unwrap_err();
        assert_eq!(
            (failure.kind, failure.retry_after),
            (RateLimited, milliseconds.map(Duration::from_millis))
        );
    }
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let wait = failure_of(with(&format!("retry-after: {date}"))).await.retry_after.unwrap();
    assert!((3000..=3600).contains(&wait.as_secs()));
}

#[tokio::test]
async fn a_message_is_short_and_never_holds_the_key() {
    let echoes = [
        error(401, &format!("Incorrect API key provided: {KEY}.")),
        status(401, format!(r#"{{"got":"Bearer {}"}}"#, KEY.replace('/', "\\/"))),
        status(401, KEY.replace('/', "%2F")),
        status(500, format!("{} {KEY} {}", "é".repeat(485), "x".repeat(200_000))),
        events([json!({"error": &KEY[..25]})]),
        chunks([finish(&format!("error {KEY}"))]),
    ];
    for response in echoes {
        let message = failure_of(response).await.message;
        assert!(
            message.contains("[redacted]") && !message.contains("0123") && message.len() < 1010,
            "{message}"
        );
    }
    let mut talk = Talk::chat().await;
    talk.provider.api_key = "k".into();
    assert_eq!(
        talk.attempt([error(401, "key k\nunknown")]).await.unwrap_err().message,
        "HTTP 401: key [redacted] unknown"
    );
}

#[tokio::test]
async fn silence_and_a_broken_connection_are_worth_another_try() {
    let broken = failure_of(events([text("Open the val")]).ending(Ending::Disconnect)).await;
    assert!(broken.kind == Unavailable && broken.message.contains("broke"), "{broken}");

    let mut talk = Talk::chat().await;
    talk.idle_timeout = Duration::from_secs(1);
    let silent =
        talk.attempt([events([text("Open the val")]).ending(Ending::Silence)]).await.unwrap_err();
    assert!(silent.kind == Unavailable && silent.message.contains("silent for 1s"), "{silent}");
}

#[tokio::test]
async fn unusable_settings_are_named() {
    let mut talk = Talk::chat().await;
    talk.provider.api_key = "two\nlines".into();
    assert!(talk.attempt([]).await.unwrap_err().message.contains("api_key"));
    talk.provider.base_url = "no url".into();
    assert!(talk.attempt([]).await.unwrap_err().message.contains("base_url"));
}
