//! The blocks that pass between stages: messages, then rows, each with its journal positions.

use std::ops::Range;

use crate::base::clock::UnixNanos;
use crate::base::ids::Position;
use crate::base::memory::prefaulted;
use crate::fix::message::Message;
use crate::fix::tag::Tag;
use crate::journal::format::record_size;
use crate::runtime::block_channel::Block;
use crate::table::batch::Batch;
use crate::table::origin::Origin;
use crate::table::ranges::SourceRanges;
use crate::table::schema::Schema;

/// Rows of each table that a block has room for: a full block of messages, at 24 bytes a row.
pub const BLOCK_ROWS: usize = 2048;

/// Accepted messages of one session and sent ones that make rows, with their field indexes.
pub struct MessageBlock {
    bytes: Vec<u8>,
    tags: Vec<Tag>,
    starts: Vec<u32>,
    ends: Vec<u32>,
    messages: Vec<Entry>,
    full_bytes: usize,
    /// Every accepted message before this is in this block or an earlier one.
    pub end: Position,
}

struct Entry {
    origin: Origin,
    bytes: Range<usize>,
    fields: Range<usize>,
}

impl MessageBlock {
    pub const FULL_MESSAGES: usize = 256;

    /// A full block has room for half as much again: for the rest of its last message, and for the
    /// replies to it.
    pub fn allocate(full_bytes: usize) -> Self {
        let bytes = full_bytes + full_bytes / 2;
        let fields = bytes / 6;
        Self {
            bytes: prefaulted(bytes),
            tags: prefaulted(fields),
            starts: prefaulted(fields),
            ends: prefaulted(fields),
            messages: prefaulted(Self::FULL_MESSAGES + Self::FULL_MESSAGES / 2),
            full_bytes,
            end: Position::default(),
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= self.full_bytes || self.messages.len() >= Self::FULL_MESSAGES
    }

    #[inline]
    pub fn push(&mut self, origin: Origin, message: &Message) {
        let (first_byte, first_field) = (self.bytes.len(), self.tags.len());
        self.bytes.extend_from_slice(message.bytes);
        self.tags.extend_from_slice(message.tags);
        self.starts.extend_from_slice(message.starts);
        self.ends.extend_from_slice(message.ends);
        self.messages.push(Entry {
            origin,
            bytes: first_byte..self.bytes.len(),
            fields: first_field..self.tags.len(),
        });
    }

    /// Adds a message that has no fields to index, such as one of ITCH.
    #[inline]
    pub fn push_unindexed(&mut self, origin: Origin, parts: [&[u8]; 2]) {
        let start = self.bytes.len();
        parts.into_iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.messages.push(Entry { origin, bytes: start..self.bytes.len(), fields: 0..0 });
    }

    /// The messages from `first` on that may share a batch, and where they end in the journal. That
    /// is one session event, or all up to the next.
    #[inline]
    pub fn part_from(&self, first: usize) -> (Range<usize>, Position) {
        let count = self.messages.len();
        match (first..count).find(|&index| self.messages[index].origin.event.is_some()) {
            Some(event) if event > first => {
                (first..event, Position(self.messages[event].origin.seq))
            }
            Some(event) if event + 1 < count => {
                let Entry { origin, bytes, .. } = &self.messages[event];
                (event..event + 1, Position(origin.seq + record_size(bytes.len()) as u64))
            }
            _ => (first..count, self.end),
        }
    }

    #[inline]
    pub fn messages(&self) -> impl ExactSizeIterator<Item = (&Origin, Message<'_>)> {
        self.messages_in(0..self.messages.len())
    }

    #[inline]
    pub fn messages_in(
        &self,
        part: Range<usize>,
    ) -> impl ExactSizeIterator<Item = (&Origin, Message<'_>)> {
        self.messages[part].iter().map(|entry| {
            let message = Message {
                bytes: &self.bytes[entry.bytes.clone()],
                tags: &self.tags[entry.fields.clone()],
                starts: &self.starts[entry.fields.clone()],
                ends: &self.ends[entry.fields.clone()],
            };
            (&entry.origin, message)
        })
    }
}

impl Block for MessageBlock {
    fn clear(&mut self) {
        self.bytes.clear();
        self.tags.clear();
        self.starts.clear();
        self.ends.clear();
        self.messages.clear();
    }
}

/// When a batch's oldest message passed each point.
#[derive(Clone, Copy, Debug)]
pub struct StageTimes {
    pub read: UnixNanos,
    /// When the parser took the message.
    pub taken: UnixNanos,
    pub parsed: UnixNanos,
}

/// The rows of whole messages. A block may have ranges and no rows: heartbeats move cursors too.
pub struct RowBlock {
    pub batch: Batch,
    pub ranges: SourceRanges,
    /// None for rows that were read from the journals.
    pub stage_times: Option<StageTimes>,
    /// The rows are of session events. kdb+ takes a batch a table at a time, so only a batch of
    /// their own keeps them in order with the other rows.
    pub has_events: bool,
}

impl RowBlock {
    pub fn new(schema: &Schema, rows: usize, sessions: usize) -> Self {
        let ranges = SourceRanges::new(sessions);
        Self { batch: Batch::new(schema, rows), ranges, stage_times: None, has_events: false }
    }

    pub fn prefaulted(mut self) -> Self {
        self.batch.touch();
        self
    }

    /// Whether `more` may be appended, as it always may to an empty block. Two days are never
    /// joined, since a time-of-day column needs its batch's date.
    pub fn accepts(&self, more: &Self) -> bool {
        let is_alike = self.has_events == more.has_events || more.batch.is_empty();
        self.batch.is_empty()
            || (is_alike
                && self.batch.has_room_for(&more.batch)
                && self.ranges.is_one_day_with(&more.ranges))
    }

    pub fn append(&mut self, more: &Self) {
        self.batch.append(&more.batch);
        self.ranges.add_all(&more.ranges);
        self.has_events |= more.has_events;
        self.stage_times = self.stage_times.or(more.stage_times);
    }
}

impl Block for RowBlock {
    fn clear(&mut self) {
        self.batch.clear();
        self.ranges.clear();
        self.stage_times = None;
        self.has_events = false;
    }
}

/// How many rows of each table a sealed batch has room for, at about 2 MiB in all.
pub fn batch_rows(schema: &Schema) -> usize {
    ((2 << 20) / Batch::bytes_per_row(schema).max(1)).clamp(BLOCK_ROWS, 8192)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::NANOS_PER_DAY;
    use crate::base::ids::SourceId;
    use crate::table::ranges::SourceRange;

    fn block_received_at(times: &[i64]) -> RowBlock {
        let mut block = RowBlock::new(&Schema::default(), 0, 1);
        block.batch.order = Vec::with_capacity(8);
        for &time in times {
            let mut range = SourceRange::new(SourceId(0), Position::default());
            range.include(&Origin {
                source: SourceId(0),
                received: UnixNanos(time),
                seq: 1,
                ..Origin::default()
            });
            block.ranges.add(range);
            block.batch.order.push(0);
        }
        block
    }

    #[test]
    fn a_full_block_takes_a_reply_without_growing() {
        let mut block = MessageBlock::allocate(32 << 10);
        let message = Message { bytes: b"35=0", tags: &[], starts: &[], ends: &[] };
        let capacity = block.messages.capacity();
        while !block.is_full() {
            block.push(Origin::default(), &message);
        }
        block.push(Origin::default(), &message);
        assert_eq!(block.messages.capacity(), capacity);
    }

    #[test]
    fn rows_of_two_days_are_not_joined_and_a_block_that_has_both_says_so() {
        let evening = block_received_at(&[NANOS_PER_DAY - 2]);
        assert!(evening.accepts(&block_received_at(&[NANOS_PER_DAY - 1])));
        assert!(!evening.accepts(&block_received_at(&[NANOS_PER_DAY])));
        assert!(evening.ranges.is_one_day());
        assert!(!block_received_at(&[NANOS_PER_DAY, NANOS_PER_DAY - 1]).ranges.is_one_day());
    }
}
