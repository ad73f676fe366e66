//! Every decision that MQTT Agent makes. A host starts an [`Agent`], hands it messages and REST
//! requests, and serves it through [`host::Host`].

mod agent;
pub mod host;
pub mod settings;

pub use agent::*;
