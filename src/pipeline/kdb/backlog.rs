//! Live batches that wait their turn, within a limit.

use std::collections::VecDeque;

use rtrb::{Consumer, Producer, RingBuffer};

use crate::base::arena::Block;
use crate::base::wake::Waker;
use crate::pipeline::blocks::{RowBlock, batch_rows};
use crate::table::batch::Batch;
use crate::table::schema::Schema;

/// A slow server may use the whole limit, and a silent one only this part of it. Queueing more
/// for it would cost the other sinks time and memory, and most likely be in vain.
const SILENT_SHARE: usize = 4;
/// This part of the limit is kept allocated ahead of need. With huge pages even an untouched block
/// is resident, so the whole would cost each sink its limit.
const READY_SHARE: usize = 4;
/// A block holds this many full batches. With one, a sink that had slipped behind a flood would
/// send no faster than batches come, and never drain.
const BATCHES_PER_BLOCK: usize = 2;

pub struct Backlog {
    queue: VecDeque<RowBlock>,
    spare: Vec<RowBlock>,
    ready: Consumer<RowBlock>,
    supplier: Waker,
    bytes: usize,
    /// Offered since the server last took a batch.
    bytes_in_silence: usize,
    limit: usize,
}

fn block_rows(schema: &Schema) -> usize {
    BATCHES_PER_BLOCK * batch_rows(schema)
}

/// What a full block takes.
pub fn block_bytes(schema: &Schema) -> usize {
    (block_rows(schema) * Batch::bytes_per_row(schema)).max(1)
}

/// Allocates a backlog's blocks, off the hot path.
pub struct Supply {
    ready: Producer<RowBlock>,
    /// How many more blocks the limit allows.
    left: usize,
    sessions: usize,
}

impl Supply {
    pub fn top_up(&mut self, schema: &Schema) {
        while self.left > 0 && !self.ready.is_full() {
            let block = RowBlock::new(schema, block_rows(schema), self.sessions);
            assert!(self.ready.push(block).is_ok(), "only this end fills the ring");
            self.left -= 1;
        }
    }
}

impl Backlog {
    /// `supplier` wakes the thread that holds the supply.
    pub fn new(schema: &Schema, sessions: usize, limit: usize, supplier: Waker) -> (Self, Supply) {
        let count = (limit / block_bytes(schema)).max(1);
        // Only the top of the stack is used while the server keeps up, so only it is touched.
        let mut spare = Vec::with_capacity(count);
        spare.push(RowBlock::new(schema, block_rows(schema), sessions).touched());
        let (to_fill, ready) = RingBuffer::new(count.div_ceil(READY_SHARE));
        let mut supply = Supply { ready: to_fill, left: count - 1, sessions };
        supply.top_up(schema);
        let queue = VecDeque::with_capacity(count);
        (Self { queue, spare, ready, supplier, bytes: 0, bytes_in_silence: 0, limit }, supply)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// False if it does not fit, and the caller then clears the backlog.
    pub fn push(&mut self, block: &RowBlock) -> bool {
        let bytes = block.batch.bytes();
        self.bytes += bytes;
        self.bytes_in_silence += bytes;
        if self.bytes > self.limit || self.bytes_in_silence > self.limit / SILENT_SHARE {
            return false;
        }
        if self.queue.back().is_none_or(|last| !last.accepts(block)) {
            let Some(fresh) = self.spare.pop().or_else(|| self.take_ready()) else { return false };
            self.queue.push_back(fresh);
        }
        self.queue.back_mut().map(|last| last.append(block)).is_some()
    }

    #[cold]
    fn take_ready(&mut self) -> Option<RowBlock> {
        self.ready.pop().ok().inspect(|_| self.supplier.wake())
    }

    pub fn end_silence(&mut self) {
        self.bytes_in_silence = 0;
    }

    pub fn pop(&mut self, take: impl FnOnce(&RowBlock)) -> bool {
        let Some(mut block) = self.queue.pop_front() else { return false };
        take(&block);
        self.bytes -= block.batch.bytes();
        block.clear();
        self.spare.push(block);
        true
    }

    pub fn clear(&mut self) {
        while self.pop(|_| ()) {}
        self.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kdb::ColumnType;
    use crate::table::schema::{Column, Source, Table};

    #[test]
    fn blocks_are_supplied_ahead_of_need_and_never_past_the_limit() {
        let column = Column { name: "row".into(), kind: ColumnType::Long, source: Source::Row };
        let table = Table { name: "T".into(), msg_types: Vec::new(), columns: vec![column] };
        let schema = Schema { tables: vec![table], ..Schema::default() };
        let limit = 8 * block_bytes(&schema);
        let (mut backlog, mut supply) = Backlog::new(&schema, 1, limit, Waker::new().unwrap());
        // It fills a block's rows and none of its bytes, so only the blocks can run out.
        let mut full = RowBlock::new(&schema, 0, 1);
        full.batch.order.resize(block_rows(&schema), 0);
        let fill = |backlog: &mut Backlog| (0..).take_while(|_| backlog.push(&full)).count();
        let taken = [(); 5].map(|()| {
            let taken = fill(&mut backlog);
            supply.top_up(&schema);
            taken
        });
        assert_eq!(taken, [3, 2, 2, 1, 0]);
        backlog.clear();
        assert_eq!(fill(&mut backlog), 8);
    }
}
