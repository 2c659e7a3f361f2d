//! A message as a tree of the entries of all its groups, each with its wanted fields.

use super::plan::{MessagePlan, Slot};
use crate::base::memory::prefaulted;
use crate::fix::dictionary::{Layout, Member, MemberId, Scope, ScopeId, Section};
use crate::fix::message::{Message, PREPARED_ENTRIES};
use crate::fix::tag::Tag;
use crate::fix::walk::{Seen, Visitor, Walker};

/// The entry that stands for the message itself.
pub const MESSAGE: usize = 0;

/// A field's index in its message. `ABSENT` is past the end of every message.
pub type FieldIndex = u32;
pub const ABSENT: FieldIndex = FieldIndex::MAX;

/// A fault in a message's groups, which is possible only if it was not validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StructureFault {
    Miscounted(Tag),
    /// A wanted tag came again outside any group that the dictionary knows. The first is used.
    Repeated(Tag),
}

#[derive(Clone, Copy, Default)]
pub struct Irregularities {
    /// How many tags are missing from the dictionary.
    pub unknown_tags: u64,
    pub fault: Option<StructureFault>,
}

pub struct Tree {
    /// In wire order, so each comes after those that enclose it.
    pub entries: Vec<Entry>,
    /// For each entry, a field for each slot.
    cells: Vec<FieldIndex>,
    width: usize,
    /// The index of each count field.
    pub counts: Vec<usize>,
    pub irregularities: Irregularities,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub parent: usize,
    /// The first entry under the same count field.
    pub group: usize,
    pub count_tag: Tag,
    pub section: Section,
    pub depth: u8,
}

const ROOT: Entry =
    Entry { parent: MESSAGE, group: MESSAGE, count_tag: Tag(0), section: Section::Body, depth: 0 };

impl Tree {
    pub fn new(widest_plan: usize) -> Self {
        Self {
            entries: prefaulted(PREPARED_ENTRIES),
            cells: prefaulted(PREPARED_ENTRIES * widest_plan),
            width: 0,
            counts: prefaulted(PREPARED_ENTRIES),
            irregularities: Irregularities::default(),
        }
    }

    pub fn collect(&mut self, walker: &mut Walker, plan: &MessagePlan, message: &Message) {
        self.width = plan.width;
        self.irregularities = Irregularities::default();
        self.counts.clear();
        self.entries.clear();
        self.entries.push(ROOT);
        self.cells.clear();
        self.cells.resize(plan.width, ABSENT);
        let layout = plan.dictionary.layout(plan.type_id);
        if !self.collect_flat(layout, plan, message) {
            self.cells.fill(ABSENT);
            let mut collector =
                Collector { plan, message, tree: self, current: MESSAGE, just_left: None };
            walker.walk(layout, message, &mut collector);
        }
    }

    /// The fast path. Returns false for a message that has a group's field or repeats a wanted tag.
    #[inline]
    fn collect_flat(&mut self, layout: &Layout, plan: &MessagePlan, message: &Message) -> bool {
        let cells = &mut self.cells[..];
        let (mut wanted, mut unknown) = (0, 0);
        for (index, &tag) in message.tags.iter().enumerate() {
            let id = layout.first_member(tag);
            let member = layout.member(id);
            if id != MemberId::NONE && (member.scope != ScopeId::MESSAGE || member.opens.is_some())
            {
                return false;
            }
            let slot = plan.slots.get(tag);
            cells[usize::from(slot)] = index as FieldIndex;
            wanted += usize::from(slot != 0);
            unknown += u64::from(id == MemberId::NONE);
        }
        cells[0] = ABSENT;
        let is_flat = wanted == cells.iter().filter(|&&cell| cell != ABSENT).count();
        self.irregularities.unknown_tags = if is_flat { unknown } else { 0 };
        is_flat
    }

    /// Returns the slot's field, if the entry itself holds one.
    #[inline]
    pub fn own(&self, entry: usize, slot: Slot) -> Option<FieldIndex> {
        Some(self.cells[entry * self.width + usize::from(slot)]).filter(|&field| field != ABSENT)
    }

    /// Returns the entry, then each that encloses it, and last the message.
    #[inline]
    pub fn outwards(&self, entry: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(entry), |&inner| {
            (inner != MESSAGE).then(|| self.entries[inner].parent)
        })
    }
}

struct Collector<'a> {
    plan: &'a MessagePlan,
    message: &'a Message<'a>,
    tree: &'a mut Tree,
    current: usize,
    /// The entry last left, unless a count field has come since.
    just_left: Option<usize>,
}

impl Collector<'_> {
    #[inline]
    fn keep(&mut self, entry: usize, index: usize) {
        let tag = self.message.tags[index];
        let slot = self.plan.slots.get(tag);
        if slot == 0 {
            return;
        }
        match &mut self.tree.cells[entry * self.plan.width + usize::from(slot)] {
            cell @ &mut ABSENT => *cell = index as FieldIndex,
            _ => self.tree.irregularities.fault = Some(StructureFault::Repeated(tag)),
        }
    }
}

impl Visitor for Collector<'_> {
    #[inline]
    fn member(&mut self, index: usize, _: MemberId, member: &Member, _: bool) {
        if member.opens.is_some() {
            self.tree.counts.push(index);
            self.just_left = None;
        }
        self.keep(self.current, index);
    }

    /// After the header's last group, an unknown tag is more likely the body's first field.
    fn unknown_tag(&mut self, index: usize) {
        self.tree.irregularities.unknown_tags += 1;
        let in_header = self.tree.entries[self.current].section == Section::Header;
        self.keep(if in_header { MESSAGE } else { self.current }, index);
    }

    #[inline]
    fn enter(&mut self, &Scope { count_tag, section, .. }: &Scope, _: MemberId) {
        let (parent, entry) = (self.current, self.tree.entries.len());
        let group = self.just_left.map_or(entry, |previous| self.tree.entries[previous].group);
        let depth = self.tree.entries[parent].depth + 1;
        self.tree.entries.push(Entry { parent, group, count_tag, section, depth });
        self.tree.cells.resize(self.tree.cells.len() + self.plan.width, ABSENT);
        self.current = entry;
    }

    #[inline]
    fn leave(&mut self, _: &Scope, _: Seen) {
        self.just_left = Some(self.current);
        self.current = self.tree.entries[self.current].parent;
    }

    fn miscounted(&mut self, group: &Scope) {
        self.tree.irregularities.fault = Some(StructureFault::Miscounted(group.count_tag));
    }
}

/// A message's fields, by entry and tag.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub plan: &'a MessagePlan,
    pub tree: &'a Tree,
    pub message: &'a Message<'a>,
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn own(self, entry: usize, tag: Tag) -> Option<FieldIndex> {
        self.tree.own(entry, self.plan.slots.get(tag))
    }

    /// Returns the tag's value in the entry, or else in the nearest entry that encloses it.
    #[inline]
    pub fn innermost(self, entry: usize, tag: Tag) -> Option<&'a [u8]> {
        let field = self.tree.outwards(entry).find_map(|entry| self.own(entry, tag))?;
        Some(self.message.value(field as usize))
    }
}
