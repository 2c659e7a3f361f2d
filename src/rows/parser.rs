//! The parser stage: every session's messages in, rows out.

use std::sync::Arc;

use super::blocks::{MessageBlock, RowBlock, StageTimes};
use super::monitor::ParserEvent;
use crate::base::clock::{Now, UnixNanos};
use crate::base::ids::{SeqNum, SourceId};
use crate::fix::msg_type;
use crate::runtime::Agent;
use crate::runtime::block_channel::{Receiver, Sender};
use crate::stats::{RowStats, UnmappedCounts};
use crate::table::itch::ItchRows;
use crate::table::ranges::SourceRange;
use crate::table::rows::{Notice, RowMaker};
use crate::table::schema::Direction;

pub struct ParserInput {
    pub source: SourceId,
    pub blocks: Receiver<MessageBlock>,
    pub unmapped: Arc<UnmappedCounts>,
    /// How many messages of the present block are parsed.
    pub parsed: usize,
}

pub struct Parser {
    /// One for each running source.
    pub inputs: Vec<ParserInput>,
    pub batcher: Sender<RowBlock>,
    pub maker: RowMaker,
    pub itch: ItchRows,
    pub stats: Arc<RowStats>,
    /// A full ring loses a log line or a latency sample, never a count.
    pub events: rtrb::Producer<ParserEvent>,
    /// The input to poll first, which rotates so that back-pressure is shared evenly.
    pub next_input: usize,
}

impl Parser {
    /// Returns how many blocks were parsed, or None if no row block is free.
    fn parse_block(&mut self, input: usize) -> Option<usize> {
        let &mut ParserInput { source, ref mut blocks, ref unmapped, ref mut parsed } =
            &mut self.inputs[input];
        let Some(messages) = blocks.block() else { return Some(0) };
        let rows = self.batcher.block()?;
        let (stats, events) = (&self.stats, &mut self.events);
        let (part, end) = messages.part_from(*parsed);
        let mut range = SourceRange::new(source, end);
        let (taken, is_itch) = (UnixNanos::now(), self.itch.takes(source));
        for (origin, message) in messages.messages_in(part.clone()) {
            let seq = SeqNum(origin.seq);
            let notify = |notice| {
                match notice {
                    Notice::ConversionFailed { values, .. } => stats.nulled.add(values as u64),
                    Notice::Structure(_) => stats.irregular.add(1),
                }
                let _ = events.push(ParserEvent::Notice(source, seq, notice));
            };
            let has_table = match is_itch {
                true => self.itch.add(origin, message.bytes, &mut rows.batch, notify),
                false => self.maker.add(origin, &message, &mut rows.batch, notify),
            };
            if has_table {
                range.include(origin);
            } else if origin.direction == Direction::In {
                let is_admin = !is_itch && msg_type::is_admin(message.msg_type());
                if is_admin { &unmapped.admin } else { &unmapped.application }.add(1);
                stats.unmapped.add((!is_admin).into());
            }
        }
        rows.ranges.add(range);
        stats.rows.add(rows.batch.rows() as u64);
        stats.unknown_tags.add(self.maker.take_unknown_tags());

        // Every message of the block counts with the latency of the oldest received one.
        let origins = || messages.messages_in(part.clone()).map(|(origin, _)| origin);
        let oldest = origins().find(|origin| origin.direction == Direction::In);
        if let Some(oldest) = oldest.filter(|_| range.seqs.is_some()) {
            let (read, parsed) = (oldest.received, UnixNanos::now());
            rows.stage_times = Some(StageTimes { read, taken, parsed });
            let nanos = (parsed.0 - read.0).max(0) as u64;
            let _ = events.push(ParserEvent::Latency { nanos, messages: part.len() as u64 });
        }
        rows.has_events =
            !rows.batch.is_empty() && origins().next().is_some_and(|it| it.event.is_some());
        self.batcher.send();
        *parsed = part.end;
        if part.end == messages.messages().len() {
            *parsed = 0;
            blocks.recycle();
        }
        Some(1)
    }
}

impl Agent for Parser {
    fn poll(&mut self, _: Now) -> usize {
        let mut work = 0;
        for _ in 0..self.inputs.len() {
            let Some(parsed) = self.parse_block(self.next_input) else { break };
            work += parsed;
            self.next_input += 1;
            if self.next_input == self.inputs.len() {
                self.next_input = 0;
            }
        }
        work
    }

    fn stop(&mut self) -> bool {
        self.inputs.iter_mut().all(|input| input.blocks.is_finished())
    }
}
