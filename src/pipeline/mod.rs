//! The stages, the rings between them, and the threads they run on.

mod batcher;
mod blocks;
mod catch_up;
mod complaint;
mod engine;
mod follower;
mod handler;
mod kdb;
pub(crate) mod layout;
mod parser;
mod publisher;
mod pulse;
mod queue;
mod remote;
pub(crate) mod replay;
mod row_watch;
mod scribe;
mod session;
mod set_aside;
pub(crate) mod settings;
#[cfg(test)]
mod simulation;
mod sink_stats;
mod stage;
mod staged;
mod stats;
mod threads;
mod vitals;
mod wiring;

pub(crate) use blocks::Stamps;
pub(crate) use engine::Engine;
pub use handler::Handler;
pub(crate) use pulse::Pulse;
pub(crate) use queue::{NotQueued, Operation, Status, Submission, Submitted};
pub(crate) use remote::{Feed, NotDone, Remote, SessionRemote, Submitter, Vetted};
pub(crate) use set_aside::SetAside;
pub(crate) use sink_stats::SinkStats;
pub(crate) use staged::{Downstream, Staged, StartError};
pub(crate) use stats::{Latencies, RowStats, SessionState, SessionStats};
pub(crate) use threads::{Housekeeper, Shift};
pub(crate) use vitals::Vitals;
