//! Pooled PostgreSQL queries that take JSON arguments and give JSON results.
//!
//! A [`Query`] is compiled once, without a server, and run on any [`Pool`]. The types of its
//! parameters come from the server. `docs/postgresql.md` is the manual.

mod config;
mod connection;
mod error;
mod pool;
mod query;
mod result;

pub use config::{Config, Ssl, Verify};
pub use error::{Error, ErrorKind};
pub use pool::Pool;
pub use query::Query;
