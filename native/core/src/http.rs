//! What every outgoing HTTP client has in common.

use std::time::Duration;

use crate::tool::web;

/// Each keeps some 30 kB of buffers and a socket, and a burst of calls can open thousands.
const MAX_IDLE_PER_HOST: usize = 512;

/// Verifies TLS against the system's roots, and follows no redirect, since one could carry a key
/// to another host.
pub fn builder() -> reqwest::ClientBuilder {
    // Fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds for an old glibc with nothing but a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("emqx_agent/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(Duration::from_secs(30))
        .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
}

/// Sends a request and reads its answer whole.
pub async fn fetch(
    request: reqwest::RequestBuilder,
    max_bytes: u64,
) -> Result<(reqwest::StatusCode, Vec<u8>), String> {
    let mut response = request.send().await.map_err(|error| web::request_failed(error).reason)?;
    let body = web::read_body(&mut response, max_bytes).await.map_err(|fault| fault.reason)?;
    Ok((response.status(), body))
}
