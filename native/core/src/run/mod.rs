//! Runs: one event's way through a pipeline.
//!
//! [`machine`] decides, [`driver`] acts, [`log`] remembers, [`journal`] keeps logs on disk, and
//! [`intake`] lets runs start as the limits in [`queue`] allow.

mod context;
mod driver;
mod intake;
mod journal;
mod lifecycle;
mod log;
mod machine;
mod queue;
mod record;
mod site;
pub mod watch;

pub use context::Context;
pub use intake::Runs;
pub use journal::Journal;
pub use log::Log;
pub use record::{ModelCall, Record, Spot};
pub use site::Site;
pub use watch::{Watch, Watches};
