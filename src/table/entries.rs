//! Decides which rows a message makes, and which field each row sees for each wanted tag.

use super::plan::{MessagePlan, Slot};
use crate::fix::dictionary::{Member, MemberId, Scope, Section};
use crate::fix::message::Message;
use crate::fix::shape::{self, ShapeCache, USUAL_FIELDS};
use crate::fix::tag::Tag;
use crate::fix::walk::{Seen, Visitor, Walker};

const SHAPES: usize = 256;

pub struct Entries {
    shapes: ShapeCache<Picks>,
    tree: Tree,
}

/// What all messages of one shape have in common.
#[derive(Default)]
pub struct Picks {
    pub rows: usize,
    /// Slot by slot, each row's field.
    fields: Vec<Pick>,
    /// For each slot, whether every row has the same field.
    shared: Vec<bool>,
    /// How many tags have no place in the dictionary.
    pub strangers: u64,
    pub oddity: Option<Oddity>,
}

/// The index of a field. An absent one is past the end of every message.
pub type Pick = u32;
pub const ABSENT: Pick = Pick::MAX;

/// The message, as entry 0, and the entries of its groups in wire order.
struct Tree {
    walker: Walker,
    nodes: Vec<Node>,
    /// For each entry, a pick for each slot.
    cells: Vec<Pick>,
}

#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    has_children: bool,
}

/// What only a message that was not validated can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    Miscounted(Tag),
    /// A wanted tag came again outside any group that the dictionary knows. The first is used.
    Repeated(Tag),
}

impl Entries {
    pub fn new(layout_members: usize, widest_plan: usize) -> Self {
        let picks = || Picks {
            fields: Vec::with_capacity(USUAL_FIELDS / 2 * widest_plan),
            shared: Vec::with_capacity(widest_plan),
            ..Picks::default()
        };
        let (nodes, cells) =
            (Vec::with_capacity(USUAL_FIELDS), Vec::with_capacity(USUAL_FIELDS * widest_plan));
        Self {
            shapes: ShapeCache::new(SHAPES, picks),
            tree: Tree { walker: Walker::new(layout_members), nodes, cells },
        }
    }

    #[inline(always)]
    pub fn read(&mut self, plan: &MessagePlan, message: &Message) -> &Picks {
        let owner = std::ptr::from_ref(plan).addr();
        let (shape, is_known) = self.shapes.find(owner, message);
        if !is_known {
            shape.forget();
            self.tree.collect(plan, message, shape);
            self.tree.pick(plan.width, &mut shape.value);
            shape.keep(owner, message);
        }
        &shape.value
    }
}

impl Picks {
    #[inline(always)]
    pub fn column(&self, slot: Slot) -> &[Pick] {
        &self.fields[usize::from(slot) * self.rows..][..self.rows]
    }

    /// For a shape that makes several rows.
    #[inline(always)]
    pub fn is_shared(&self, slot: Slot) -> bool {
        self.shared[usize::from(slot)]
    }

    /// For a shape that makes one row.
    #[inline(always)]
    pub fn only(&self, slot: Slot) -> Pick {
        self.fields[usize::from(slot)]
    }
}

impl Tree {
    fn collect(&mut self, plan: &MessagePlan, message: &Message, shape: &mut shape::Slot<Picks>) {
        let Self { walker, nodes, cells } = self;
        nodes.clear();
        nodes.push(Node { parent: 0, has_children: false });
        cells.clear();
        cells.resize(plan.width, ABSENT);
        (shape.value.strangers, shape.value.oddity) = (0, None);
        let mut collector = Collector {
            plan,
            message,
            nodes,
            cells,
            shape,
            current: 0,
            depth: 0,
            passed_over: 0,
            in_header: false,
        };
        walker.walk(plan.dictionary.layout(plan.type_id), message, &mut collector);
    }

    fn pick(&mut self, width: usize, picks: &mut Picks) {
        picks.rows = self.nodes.iter().filter(|node| !node.has_children).count();
        picks.fields.resize(picks.rows * width, ABSENT);
        let mut row = 0;
        for (index, node) in self.nodes.iter().enumerate() {
            // Parents come first, so one pass hands every field down to where none stands nearer.
            let (earlier, own) = self.cells.split_at_mut(index * width);
            let own = &mut own[..width];
            for (cell, outer) in own.iter_mut().zip(&earlier[node.parent as usize * width..]) {
                *cell = if *cell == ABSENT { *outer } else { *cell };
            }
            if !node.has_children {
                for (slot, cell) in own.iter().enumerate() {
                    picks.fields[slot * picks.rows + row] = *cell;
                }
                row += 1;
            }
        }
        picks.shared.clear();
        if picks.rows > 1 {
            let columns = picks.fields.chunks_exact(picks.rows);
            picks.shared.extend(columns.map(|column| column.iter().all(|it| *it == column[0])));
        }
    }
}

struct Collector<'a> {
    plan: &'a MessagePlan,
    message: &'a Message<'a>,
    nodes: &'a mut Vec<Node>,
    cells: &'a mut Vec<Pick>,
    shape: &'a mut shape::Slot<Picks>,
    current: usize,
    depth: usize,
    /// How many of the open entries make no rows.
    passed_over: usize,
    in_header: bool,
}

impl Collector<'_> {
    #[inline]
    fn keep(&mut self, index: usize) {
        let slot = self.plan.slots.get(self.message.tags[index]);
        if slot == 0 {
            return;
        }
        match &mut self.cells[self.current * self.plan.width + usize::from(slot)] {
            cell @ &mut ABSENT => *cell = index as Pick,
            _ => self.shape.value.oddity = Some(Oddity::Repeated(self.message.tags[index])),
        }
    }
}

impl Visitor for Collector<'_> {
    #[inline]
    fn member(&mut self, index: usize, _: MemberId, member: &Member, _: bool) {
        if member.opens.is_some() {
            self.shape.note_count(self.message, index);
        }
        if self.passed_over == 0 {
            self.keep(index);
        }
    }

    /// After the header's last group, a stranger is more likely the body's first field.
    fn stranger(&mut self, index: usize) {
        self.shape.value.strangers += 1;
        if self.passed_over == 0 || self.in_header {
            self.keep(index);
        }
    }

    #[inline]
    fn enter(&mut self, group: &Scope, _: MemberId) {
        self.in_header = group.section == Section::Header;
        if self.passed_over > 0
            || self.depth == self.plan.max_nesting
            || group.section != Section::Body
        {
            self.passed_over += 1;
            return;
        }
        self.nodes[self.current].has_children = true;
        self.nodes.push(Node { parent: self.current as u32, has_children: false });
        self.cells.resize(self.cells.len() + self.plan.width, ABSENT);
        (self.current, self.depth) = (self.nodes.len() - 1, self.depth + 1);
    }

    #[inline]
    fn leave(&mut self, _: &Scope, _: Seen) {
        if self.passed_over > 0 {
            self.passed_over -= 1;
        } else {
            (self.current, self.depth) =
                (self.nodes[self.current].parent as usize, self.depth.saturating_sub(1));
        }
    }

    fn miscounted(&mut self, group: &Scope) {
        self.shape.value.oddity = Some(Oddity::Miscounted(group.count_tag));
    }
}
