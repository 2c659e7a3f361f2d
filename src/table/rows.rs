//! The one path from a FIX message to its rows, whether it is live or read back from a journal.
//!
//! Which field each row takes for each column follows from a message's shape, and from the values
//! that additions such as `pairBy` and `where` look at. That layout is worked out from a tree of the
//! entries, and cached: a message that agrees with an earlier one has only its values converted.

use std::sync::Arc;

use super::append::NewRows;
use super::batch::Batch;
use super::choose::Chooser;
use super::layout::{LayoutSize, RowLayout};
use super::numbering::Numbering;
use super::origin::{Origin, SessionInfo};
use super::plan::{self, DefinitionPlan, MessagePlan};
use super::schema::Schema;
use super::tree::{Fields, Irregularities, StructureFault, Tree};
use crate::fix::message::Message;
use crate::fix::shape::{ShapeCache, Slot};
use crate::fix::walk::Walker;

const SHAPES: usize = 256;

/// Something about a message's rows that the operator should be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// This many values did not fit the column, and are null.
    ConversionFailed {
        table: u16,
        column: usize,
        values: usize,
    },
    Structure(StructureFault),
}

pub struct RowMaker {
    /// Indexed by source.
    sessions: Vec<CompiledSession>,
    layouts: ShapeCache<RowLayout>,
    builder: LayoutBuilder,
    numbering: Numbering,
    unknown_tags: u64,
}

struct CompiledSession {
    info: SessionInfo,
    /// The plans of each dictionary. Sessions that are alike share them, and so share layouts.
    plans: Arc<[Vec<MessagePlan>]>,
}

/// The scratch space for a layout that is not in the cache.
struct LayoutBuilder {
    walker: Walker,
    tree: Tree,
    /// Whether `tree` holds the current message.
    has_tree: bool,
    chooser: Chooser,
}

impl RowMaker {
    pub fn new(schema: &Schema, infos: &[SessionInfo]) -> Self {
        let mut sessions: Vec<CompiledSession> = Vec::new();
        let mut ids = 0..;
        for info in infos {
            let compile = |dictionary| plan::compile(schema, dictionary, info, &mut ids);
            let plans = match sessions.iter().find(|earlier| earlier.info.is_like(info)) {
                Some(earlier) => earlier.plans.clone(),
                None => info.dictionaries.all().map(compile).collect(),
            };
            sessions.push(CompiledSession { info: info.clone(), plans });
        }
        let plans = || sessions.iter().flat_map(|session| session.plans.iter().flatten());
        let definitions = || plans().flat_map(|plan| &plan.definitions);
        let size = LayoutSize {
            lists: definitions().map(|plan| plan.lists).max().unwrap_or(0),
            has_keys: definitions().any(|plan| !plan.key_slots.is_empty()),
        };
        let members = infos.iter().map(|info| info.dictionaries.widest_layout()).max();
        let width = plans().map(|plan| plan.width).max();
        let walker = Walker::new(members.unwrap_or(0));
        let tree = Tree::new(width.unwrap_or(0));
        Self {
            sessions,
            layouts: ShapeCache::new(SHAPES, |fields| RowLayout::with_capacity(size, fields)),
            builder: LayoutBuilder { walker, tree, has_tree: false, chooser: Chooser::new() },
            numbering: Numbering::new(),
            unknown_tags: 0,
        }
    }

    /// Returns how many tags were missing from their dictionary since the last call.
    pub fn take_unknown_tags(&mut self) -> u64 {
        std::mem::take(&mut self.unknown_tags)
    }

    /// Appends the message's rows to a batch of the same schema. Returns false if no table takes
    /// its type in its direction, and true even if a filter leaves the message out.
    #[inline]
    pub fn add(
        &mut self,
        origin: &Origin,
        message: &Message,
        batch: &mut Batch,
        mut notify: impl FnMut(Notice),
    ) -> bool {
        let CompiledSession { info, plans } = &self.sessions[origin.source];
        let plans = &plans[info.dictionaries.index_of(origin.appl_version)];
        let msg_type = message.msg_type();
        let takes = |plan: &&MessagePlan| {
            plan.direction == origin.direction && plan.msg_type.iter().eq(msg_type)
        };
        let Some(plan) = plans.iter().find(takes) else { return false };
        self.builder.has_tree = false;
        let mut irregularities = Irregularities::default();
        let mut next_row = 0;
        for definition in &plan.definitions {
            if definition.starts_table {
                next_row = 0;
            }
            if !definition.admits(message) {
                continue;
            }
            let (cached, is_known) = self.layouts.find(definition.id, message);
            if !(is_known && cached.value.matches(message)) {
                self.builder.build(plan, definition, message, cached);
            }
            let layout = &cached.value;
            let rows = NewRows { session: &info.name, origin, message, layout, first: next_row };
            rows.append(definition, &mut self.numbering, batch, |column, values| {
                notify(Notice::ConversionFailed { table: definition.table, column, values })
            });
            next_row += layout.rows;
            irregularities = layout.irregularities;
        }
        // These count once for a message, however many tables it feeds.
        self.unknown_tags += irregularities.unknown_tags;
        if let Some(fault) = irregularities.fault {
            notify(Notice::Structure(fault));
        }
        true
    }
}

impl LayoutBuilder {
    #[inline(never)]
    fn build(
        &mut self,
        plan: &MessagePlan,
        definition: &DefinitionPlan,
        message: &Message,
        cached: &mut Slot<RowLayout>,
    ) {
        if !std::mem::replace(&mut self.has_tree, true) {
            self.tree.collect(&mut self.walker, plan, message);
        }
        cached.clear();
        self.tree.counts.iter().for_each(|&index| cached.note_count(message, index));
        let fields = Fields { plan, tree: &self.tree, message };
        self.chooser.choose(fields, definition, &mut cached.value);
        cached.store(definition.id, message);
    }
}
