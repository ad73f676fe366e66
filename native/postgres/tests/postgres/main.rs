//! Tests against a real PostgreSQL and a real PgBouncer, which they start themselves.

#![allow(clippy::unwrap_used)]

mod arguments;
mod config;
mod failures;
mod pgbouncer;
mod relay;
mod results;
mod servers;
mod sql;
mod support;
mod tls;
