//! The one path from a message to its rows, whether it is live or read back from a journal.

use std::iter::repeat_n;
use std::sync::Arc;

use super::batch::{Batch, ColumnData};
use super::entries::Entries;
pub use super::entries::Oddity;
use super::extended::Extended;
use super::plan::{self, MessagePlan, Slot};
pub use super::schema::Direction;
use super::schema::{Schema, Source};
use crate::base::clock::UnixNanos;
use crate::fix::dictionary::Dictionaries;
use crate::fix::message::Message;
use crate::fix::quads::Quads;
use crate::fix::version::ApplVersion;
use crate::kdb;

/// A session, as its rows see it.
#[derive(Clone, Debug)]
pub struct Feed {
    pub name: String,
    pub dictionaries: Dictionaries,
    /// None feeds them all.
    pub tables: Option<Vec<String>>,
}

/// What is known of a message besides its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Indexes the feeds.
    pub feed: usize,
    pub direction: Direction,
    pub received: UnixNanos,
    pub epoch: u32,
    pub seq: u64,
    pub appl_version: Option<ApplVersion>,
}

impl Origin {
    const SEQ_BITS: u32 = 39;

    /// From the top: 23 bits of reset count, a bit that is 0 for inbound, and MsgSeqNum.
    fn message_id(&self) -> Option<i64> {
        let id = i64::from(self.epoch).checked_mul(2 << Self::SEQ_BITS)?;
        let direction = (self.direction as i64) << Self::SEQ_BITS;
        (self.seq >> Self::SEQ_BITS == 0).then_some(id | direction | self.seq as i64)
    }
}

/// Something about a message's rows that the operator should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// This many values did not fit the column, and are null.
    Unfit {
        table: u16,
        column: usize,
        values: usize,
    },
    Odd(Oddity),
}

pub struct RowMaker {
    feeds: Vec<CompiledFeed>,
    entries: Entries,
    extended: Option<Box<Extended>>,
    unknown_tags: u64,
}

struct CompiledFeed {
    feed: Feed,
    /// For each of the feed's dictionaries. Feeds that are alike share them, and so their shapes.
    plans: Arc<[Vec<MessagePlan>]>,
}

impl Feed {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.tables == other.tables
            && self
                .dictionaries
                .all()
                .map(Arc::as_ptr)
                .eq(other.dictionaries.all().map(Arc::as_ptr))
    }
}

impl RowMaker {
    pub fn new(schema: &Schema, feeds: &[Feed]) -> Self {
        let mut compiled: Vec<CompiledFeed> = Vec::new();
        for feed in feeds {
            let compile = |dictionary| plan::compile(schema, dictionary, feed.tables.as_deref());
            let alike = compiled.iter().find(|earlier| earlier.feed.is_like(feed));
            let plans = alike.map_or_else(
                || feed.dictionaries.all().map(compile).collect(),
                |earlier| earlier.plans.clone(),
            );
            compiled.push(CompiledFeed { feed: feed.clone(), plans });
        }
        let members = feeds.iter().map(|feed| feed.dictionaries.widest_layout()).max();
        let width =
            compiled.iter().flat_map(|feed| &*feed.plans).flatten().map(|plan| plan.width).max();
        Self {
            entries: Entries::new(members.unwrap_or(0), width.unwrap_or(0)),
            feeds: compiled,
            extended: Extended::new(schema, feeds).map(Box::new),
            unknown_tags: 0,
        }
    }

    /// How many tags have had no place in their dictionary since this was last asked.
    pub fn take_unknown_tags(&mut self) -> u64 {
        std::mem::take(&mut self.unknown_tags)
    }

    /// Appends the message's rows to a batch of the same schema. False if no table takes its type
    /// in its direction; one that a filter turns away is still mapped.
    #[inline]
    pub fn add(
        &mut self,
        origin: &Origin,
        message: &Message,
        batch: &mut Batch,
        mut notify: impl FnMut(Notice),
    ) -> bool {
        let plain = match origin.direction {
            Direction::In => self.add_plain(origin, message, batch, &mut notify),
            Direction::Out => None,
        };
        let Some(extended) = &mut self.extended else { return plain.is_some() };
        let feed = &self.feeds[origin.feed].feed;
        let Some(found) = extended.add(feed, origin, message, batch, &mut notify) else {
            return plain.is_some();
        };
        // What is irregular about a message counts once, however many tables it feeds.
        self.unknown_tags += if plain.is_none() { found.strangers } else { 0 };
        if let Some(oddity) = found.oddity.filter(|_| plain.flatten().is_none()) {
            notify(Notice::Odd(oddity));
        }
        true
    }

    /// None if no plain table takes the message, else the oddity that was reported, if any.
    #[inline]
    fn add_plain(
        &mut self,
        origin: &Origin,
        message: &Message,
        batch: &mut Batch,
        notify: &mut impl FnMut(Notice),
    ) -> Option<Option<Oddity>> {
        let CompiledFeed { feed, plans } = &self.feeds[origin.feed];
        let plans = &plans[feed.dictionaries.index_of(origin.appl_version)];
        let msg_type = message.msg_type();
        let plan = plans.iter().find(|plan| plan.msg_type.iter().eq(msg_type))?;
        let picks = self.entries.read(plan, message);
        self.unknown_tags += picks.strangers;
        if let Some(oddity) = picks.oddity {
            notify(Notice::Odd(oddity));
        }
        for table_plan in &plan.tables {
            let table = &mut batch.tables[usize::from(table_plan.table)];
            table.rows += picks.rows;
            batch.order.extend(repeat_n(table_plan.table, picks.rows));
            let mut check = |column, values| {
                if values > 0 {
                    notify(Notice::Unfit { table: table_plan.table, column, values });
                }
            };
            for &(number, source) in &table_plan.sources {
                let column = &mut table.columns[number];
                check(number, push_source(column, source, origin, &feed.name, picks.rows));
            }
            let (columns, fields) = (&mut table.columns[..], &table_plan.fields[..]);
            match picks.rows {
                1 => push_columns(columns, fields, check, |column, slot| {
                    column.push_only_field(message, picks.only(slot))
                }),
                2 | 3 => push_columns(columns, fields, check, |column, slot| {
                    column.push_fields(message, picks.column(slot))
                }),
                _ => {
                    let quads = Quads::new(message);
                    push_columns(columns, fields, check, |column, slot| {
                        match picks.is_shared(slot) {
                            true => column.push_shared_field(message, picks.column(slot)),
                            false => column.push_many_fields(&quads, picks.column(slot)),
                        }
                    })
                }
            }
        }
        Some(picks.oddity)
    }
}

/// `check` is given each column's number, and how many values `push` found not to fit it. The loop
/// is a function of its own so that what it needs stays in registers.
#[inline(never)]
fn push_columns(
    columns: &mut [ColumnData],
    fields: &[(usize, Slot)],
    mut check: impl FnMut(usize, usize),
    push: impl Fn(&mut ColumnData, Slot) -> usize,
) {
    for &(number, slot) in fields {
        check(number, push(&mut columns[number], slot));
    }
}

/// Gives how many values did not fit.
#[inline(never)]
pub(super) fn push_source(
    column: &mut ColumnData,
    source: Source,
    origin: &Origin,
    session: &str,
    rows: usize,
) -> usize {
    match source {
        Source::Received => column.push_time(origin.received, rows),
        Source::Session => return column.push_text(session.as_bytes(), rows),
        Source::Direction => return column.push_text(origin.direction.name().as_bytes(), rows),
        Source::Row => column.push_integers(0..rows as i64),
        Source::MessageId => {
            let id = origin.message_id();
            column.push_integers(repeat_n(id.unwrap_or(kdb::NULL_LONG), rows));
            return if id.is_none() { rows } else { 0 };
        }
        Source::Field(_) | Source::Definitions => unreachable!("a field is no source of this kind"),
    }
    0
}
