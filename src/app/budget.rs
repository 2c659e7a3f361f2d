//! How much memory is made ready for each session. A few sessions get enough to absorb a sudden
//! burst, and many share the same total, down to a least amount.

use crate::fix::validate::MAX_SHAPES;
use crate::net::network::MAX_RECEIVE_BYTES;

#[derive(Clone, Copy)]
pub struct SessionBudget {
    /// For bytes that have arrived.
    pub receive_bytes: usize,
    /// Between the session and the parser.
    pub message_blocks: usize,
    pub block_bytes: usize,
    /// Of journal buffers and disk space.
    pub journal_bytes: usize,
    /// In the index of messages behind a gap.
    pub held_messages: usize,
    /// Ahead of those that are remembered.
    pub trades: usize,
    /// That the validator remembers.
    pub shapes: usize,
    /// On their way to the event log.
    pub events: usize,
}

impl SessionBudget {
    pub fn among(sessions: usize) -> Self {
        let share = |most: usize, least: usize| (4 * most / sessions.max(4)).max(least);
        Self {
            receive_bytes: share(4 << 20, 64 << 10).min(MAX_RECEIVE_BYTES),
            message_blocks: share(8, 2),
            block_bytes: share(256 << 10, 4 << 10).min(32 << 10),
            journal_bytes: share(4 << 20, 0),
            held_messages: share(64 << 10, 1 << 10),
            trades: share(64 << 10, 1 << 10),
            shapes: share(256, 4).min(MAX_SHAPES),
            events: share(4096, 128).min(1024),
        }
    }
}
