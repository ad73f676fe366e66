//! Runs: one event's way through a pipeline.
//!
//! [`machine`] decides, [`driver`] acts, [`log`] remembers, [`journal`] keeps logs on disk, and
//! [`intake`] lets runs start as the limits in [`queue`] allow. [`history`] keeps the logs of
//! finished runs, and [`control`] is what people do with runs.

mod chains;
mod context;
mod control;
mod driver;
pub mod flow;
pub mod history;
pub mod inquiry;
mod intake;
mod journal;
mod lifecycle;
mod line;
pub mod live;
mod log;
mod machine;
mod measure;
mod order;
mod queue;
mod record;
mod restart;
mod site;
pub mod watch;

pub use chains::Chains;
pub use context::{Context, Stored};
pub use control::MAX_WAIT;
pub use history::History;
pub use inquiry::Inquiry;
pub use intake::Runs;
pub use journal::Journal;
pub use line::Line;
pub use log::Log;
pub use machine::Failure;
pub use order::{Order, Pins, Purpose, Requester};
pub use record::{Address, Logged, ModelCall, Record, Seed, Spot};
pub use site::Site;
pub use watch::{Watch, Watches};
