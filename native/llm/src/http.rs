//! One HTTP exchange with a provider.

use std::error::Error;
use std::iter;
use std::pin::pin;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{RequestBuilder, Response, Url};
use tokio::time::{Instant, sleep, timeout};

use crate::adapter::Adapter;
use crate::reader::Reader;
use crate::{Failure, FailureKind, Provider, Reply, Request, classify, limits};

/// The wait for what only adds to a known outcome: an error's body, or usage after a finish reason.
const AFTERWORD: Duration = Duration::from_secs(5);
/// The wait for the end of the body after the last event. Reading it lets the connection be reused.
const LINGER: Duration = Duration::from_millis(50);

pub async fn exchange<A: Adapter>(
    http: &reqwest::Client,
    provider: &Provider,
    request: &Request<'_>,
    body: Vec<u8>,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Reply, Failure> {
    let idle = request.idle_timeout;
    let post = http
        .post(url::<A>(provider)?)
        .header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let sending = A::authorize(post, provider)?.body(body).send();
    let mut response = within(idle, sending).await?;
    if !response.status().is_success() {
        return Err(read_error(response, idle.min(AFTERWORD)).await);
    }
    let mut reader = Reader::<A>::new(on_text);
    // One timer for all chunks, since moving it costs less than making another.
    let mut silence = pin!(sleep(idle));
    let interruption = loop {
        if reader.draft.closed {
            let _ =
                timeout(LINGER, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
            break None;
        }
        let patience = if reader.draft.is_whole() { idle.min(AFTERWORD) } else { idle };
        if let Some(deadline) = Instant::now().checked_add(patience) {
            silence.as_mut().reset(deadline);
        }
        tokio::select! {
            biased;
            chunk = response.chunk() => match chunk {
                Ok(Some(bytes)) => reader.push(&bytes)?,
                ended => break ended.err().map(transport_failure),
            },
            () = &mut silence => break Some(silent_for(patience)),
        }
    };
    reader.finish(interruption, provider, request)
}

/// Adds the key as a header. A local server may need none.
pub fn with_key(
    post: RequestBuilder,
    header: &'static str,
    prefix: &str,
    provider: &Provider,
) -> Result<RequestBuilder, Failure> {
    let key = provider.api_key.trim();
    if key.is_empty() {
        return Ok(post);
    }
    let mut value = HeaderValue::try_from([prefix, key].concat()).map_err(|_| {
        Failure::new(FailureKind::Unauthorized, "the provider's api_key holds a control character")
    })?;
    value.set_sensitive(true);
    Ok(post.header(header, value))
}

pub fn url<A: Adapter>(provider: &Provider) -> Result<Url, Failure> {
    let base = Some(provider.base_url.trim())
        .filter(|base| !base.is_empty())
        .unwrap_or(A::DEFAULT_BASE_URL);
    let mut url = Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Failure::new(
                FailureKind::Rejected,
                "the provider's base_url is not an http or https URL",
            )
        })?;
    let path = [url.path().trim_end_matches('/').trim_end_matches(A::PATH), A::PATH].concat();
    url.set_path(&path);
    Ok(url)
}

pub async fn read_error(mut response: Response, patience: Duration) -> Failure {
    let mut body = Vec::new();
    let _ = timeout(patience, async {
        while body.len() < limits::ERROR_BYTES
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend(bytes.iter().take(limits::ERROR_BYTES - body.len()));
        }
    })
    .await;
    classify::response(response.status(), response.headers(), &String::from_utf8_lossy(&body))
}

pub async fn within<T>(
    patience: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    match timeout(patience, step).await {
        Ok(outcome) => outcome.map_err(transport_failure),
        Err(_) => Err(silent_for(patience)),
    }
}

fn silent_for(patience: Duration) -> Failure {
    Failure::unavailable(format!("timed out: the provider was silent for {patience:?}"))
}

fn transport_failure(error: reqwest::Error) -> Failure {
    // A URL can hold a password or a token.
    let error = error.without_url();
    let cause = iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .unwrap_or(&error);
    if error.is_builder() {
        return Failure::new(
            FailureKind::Rejected,
            format!("the provider's settings make no valid request: {cause}"),
        );
    }
    let what = if error.is_connect() {
        "cannot connect to the provider"
    } else {
        "the connection to the provider broke"
    };
    Failure::unavailable(format!("{what}: {cause}"))
}
