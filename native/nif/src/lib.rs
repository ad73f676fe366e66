//! The boundary between the Erlang shell and the core: terms in, terms out, and the start and stop
//! of the runtime. `erlang_src/emqx_agent_nif.erl` has the types of its functions.
//!
//! The library stays mapped after an uninstall, so nothing is kept in statics.

mod access;
mod call;
mod host;
mod inbound;
mod instance;
mod json;
mod lanes;
mod memory;
mod message;
mod monitoring;
mod outbox;
mod provider;
mod rest;
mod term;
mod ticket;

rustler::init!("emqx_agent_nif");
