//! What the tools that reach a web server share.

mod headers;
mod secrets;
mod server;
mod url_prefix;

pub use headers::{HeaderSource, Headers};
pub use secrets::Secrets;
pub use server::{Access, Server, content_type, read_body, refusal, request_failed};
pub use url_prefix::UrlPrefix;
