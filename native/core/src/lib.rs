//! Every decision that MQTT Agent makes. A host starts an [`Agent`], hands it messages and REST
//! requests, and serves it through [`host::Host`].

mod access;
mod agent;
mod catalog;
mod clock;
mod cluster;
mod connection;
mod data;
mod definition;
mod device;
mod engine;
mod fault;
mod hearing;
pub mod host;
mod http;
mod metrics;
mod model;
mod outbox;
mod pace;
mod pipeline;
mod report;
pub mod rest;
mod run;
mod session;
pub mod settings;
mod state;
mod status;
mod tool;
pub mod topic;
mod upgrade;

pub use access::{Action, Client};
pub use agent::{Agent, Interest, Reader, Receipt, Start, Verdict};
pub use metrics::{BOUNDS, Family, Sample, Value};
pub use pace::Pace;
