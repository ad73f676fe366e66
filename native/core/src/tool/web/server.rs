//! A configured web server: where it is, how to trust it, and what to tell it.

use std::error::Error;
use std::sync::Arc;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, Method, Request, Response, Url};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::headers::Headers;
use super::{HeaderSource, Secrets, UrlPrefix};
use crate::definition::Invalid;
use crate::engine::Engine;
use crate::fault::{Code, Fault};
use crate::http;
use crate::tool::too_large;

/// An error page is read only so far.
const MAX_REFUSAL_BYTES: usize = 64 * 1024;

pub struct Server {
    pub prefix: UrlPrefix,
    headers: Arc<Headers>,
    ca_file: Option<String>,
    /// Trusts only the CA file.
    own_client: OnceCell<Client>,
    slots: Semaphore,
}

/// What requests to a server need, with its files read.
pub struct Access {
    pub client: Client,
    headers: Arc<Headers>,
}

impl Server {
    /// Each takes a socket. Further calls wait for their turn, within their time-outs.
    pub const MAX_CALLS_IN_FLIGHT: usize = 256;

    pub fn new(
        url: &str,
        headers: Option<&mut HeaderSource>,
        ca_file: Option<&str>,
    ) -> Result<Self, Invalid> {
        let (prefix, configured) = UrlPrefix::new(url)?;
        Ok(Self {
            prefix,
            headers: Headers::new(headers, &configured)?.into(),
            ca_file: ca_file.map(str::trim).filter(|path| !path.is_empty()).map(String::from),
            own_client: OnceCell::new(),
            slots: Semaphore::new(Self::MAX_CALLS_IN_FLIGHT),
        })
    }

    /// Room for one call, until it is dropped.
    pub async fn slot(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("the semaphore is never closed")
    }

    pub async fn access(&self, engine: &Engine) -> Result<Access, Fault> {
        self.access_through(&engine.http).await
    }

    /// `shared` is the client for servers that have no CA file.
    pub async fn access_through(&self, shared: &Client) -> Result<Access, Fault> {
        let client = match self.ca_file.clone() {
            Some(path) => {
                self.own_client.get_or_try_init(|| blocking(move || client_trusting(&path))).await?
            }
            None => shared,
        };
        let mut headers = self.headers.clone();
        if headers.needs_files() {
            headers = blocking(move || Headers::clone(&headers).read_files()).await?.into();
        }
        Ok(Access { client: client.clone(), headers })
    }
}

impl Access {
    /// A request with the configured headers.
    pub fn request(&self, method: Method, url: Url) -> Request {
        let mut request = Request::new(method, url);
        request.headers_mut().clone_from(&self.headers.map);
        request
    }

    pub fn secrets(&self) -> &Secrets {
        &self.headers.secrets
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Code::InternalError.because(error.to_string()))?
}

fn client_trusting(path: &str) -> Result<Client, Fault> {
    let pem = emqx_agent_files::read("cacertfile", path)
        .map_err(|problem| Code::ToolUnavailable.because(problem))?;
    let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
    let client = roots.and_then(|roots| http::builder().tls_certs_only(roots).build().ok());
    client.ok_or_else(|| {
        Code::ToolUnavailable
            .because(format!("the file of `cacertfile`, {path}, holds no certificate in PEM form"))
    })
}

/// Names the deepest cause, such as a refused connection, and not the URL.
pub fn request_failed(error: reqwest::Error) -> Fault {
    let (is_unsent, error) = (error.is_connect(), error.without_url());
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let cause = causes.last().unwrap_or(&error);
    if is_unsent {
        Code::ToolUnavailable.because(format!("request_failed: cannot connect: {cause}"))
    } else {
        Code::ToolFailed.because(format!("request_failed: {cause}"))
    }
}

pub fn content_type(response: &Response) -> Option<&str> {
    response.headers().get(CONTENT_TYPE)?.to_str().ok()
}

/// Stops reading as soon as the body is known to be over `max_bytes`.
pub async fn read_body(response: &mut Response, max_bytes: u64) -> Result<Vec<u8>, Fault> {
    let announced = response.content_length().unwrap_or(0);
    if announced > max_bytes {
        return Err(too_large(max_bytes));
    }
    let mut body = Vec::with_capacity(announced as usize);
    while let Some(chunk) = response.chunk().await.map_err(request_failed)? {
        if (body.len() + chunk.len()) as u64 > max_bytes {
            return Err(too_large(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The fault for a status that is no success, with the start of what the server said.
pub async fn refusal(mut response: Response, secrets: &Secrets) -> Fault {
    let mut page = Vec::new();
    while page.len() < MAX_REFUSAL_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        page.extend_from_slice(&chunk);
    }
    let said = secrets.quote(&String::from_utf8_lossy(&page));
    let colon = if said.is_empty() { "" } else { ": " };
    Code::ToolFailed.because(format!("the server answered HTTP {}{colon}{said}", response.status()))
}
