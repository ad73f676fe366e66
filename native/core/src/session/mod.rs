//! Sessions: conversations with a model, each with one owner in the cluster.
//!
//! [`machine`] decides and [`actor`] acts. A session has an actor only while it has work; between
//! turns, a persistent one is in [`store`]. Runs ask through a [`Ticket`], and MQTT clients through
//! the frames in [`wire`].

mod actor;
mod amendment;
mod compaction;
mod frame;
mod machine;
mod registry;
mod request;
pub mod store;
mod toolbox;
pub mod wire;

pub use frame::{Answer, Frame, ToolRequest, Usage};
pub use machine::{Ids, Input};
pub use registry::{Sessions, Ticket, ask};
pub use request::{
    Limits, Request, Setup, SetupChange, ToolChoiceSource, default_max_iterations,
    default_max_tokens, default_max_total_tokens, tool_message, user_message,
};
pub use toolbox::{SET_RESULT, Toolbox};
pub use wire::request_frame;
