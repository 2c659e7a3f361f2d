//! Turns messages into rows: live, by the [`Parser`] and the [`Batcher`], or from the journals.

mod batcher;
mod blocks;
mod decoder;
mod journal_rows;
mod link;
mod monitor;
mod parser;

pub use batcher::{Batcher, Trace};
pub use blocks::{BLOCK_ROWS, MessageBlock, RowBlock, StageTimes, batch_rows};
pub use decoder::{Decoder, Sending};
pub use journal_rows::{Delivered, JournalRows, RowSource};
pub use link::{Boundary, ParserLink};
pub use monitor::ParserMonitor;
pub use parser::{Parser, ParserInput};
