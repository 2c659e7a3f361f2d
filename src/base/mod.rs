//! Pieces that know nothing of FIX: time, wake-ups, arenas, counters and reading users' files.

pub mod arena;
pub mod clock;
pub(crate) mod counter;
pub(crate) mod delimited;
pub(crate) mod memory;
pub(crate) mod mutex;
pub(crate) mod problem;
pub mod secret;
pub(crate) mod smooth_map;
pub mod wake;
pub(crate) mod xml;
