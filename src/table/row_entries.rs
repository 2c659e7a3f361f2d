//! Decides which entries make rows, and which of them share one.

use std::hash::{BuildHasher, RandomState};

use super::definition::{Definition, RowGroup};
use super::plan::Slot;
use super::rank::{self, Ranked};
use super::tree::{Fields, MESSAGE, Tree};
use crate::base::memory::prefaulted;
use crate::fix::dictionary::Section;
use crate::fix::message::{Message, PREPARED_ENTRIES};
use crate::fix::tag::Tag;

pub struct RowEntries {
    rows: Vec<Row>,
    /// One for each of the tree's entries.
    roles: Vec<Role>,
    /// A hash table of the latest entry for each group and `pairBy` value. It holds entry indexes
    /// instead of values, so that it borrows from no message and can be reused.
    latest: Vec<Option<usize>>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Row {
    first: usize,
    last: usize,
    /// The row of the next entries that have the same `pairBy` values as these.
    next_level: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Role {
    makes_row: bool,
    /// Whether the entry makes a row, or encloses an entry that does.
    leads_to_row: bool,
    /// On a group's first entry: one of the group's entries leads to a row.
    group_leads_to_row: bool,
    /// On a group's first entry: the row of the first entry of each value.
    top_level: Option<usize>,
    row: usize,
    next_in_row: Option<usize>,
    host: Option<usize>,
}

impl RowEntries {
    pub fn new() -> Self {
        Self {
            rows: prefaulted(PREPARED_ENTRIES),
            roles: prefaulted(PREPARED_ENTRIES),
            latest: prefaulted(2 * PREPARED_ENTRIES),
            hasher: RandomState::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns the row's innermost entries, in the order taken: one, unless they are paired.
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(self.rows[row].first), |&entry| self.roles[entry].next_in_row)
    }

    /// Returns the nearest enclosing entry that leads to a row, if this entry's group makes none.
    #[inline]
    pub fn host(&self, entry: usize) -> Option<usize> {
        self.roles[entry].host
    }

    /// Finds the rows. Under `bestFirst`, it also fills `ranked` with the entries in rank order.
    pub fn find(&mut self, fields: Fields, definition: &Definition, ranked: &mut Vec<Ranked>) {
        let Fields { plan, tree, message } = fields;
        let pair_by = definition.pair_by.map(|tag| plan.slots.get(tag));
        self.rows.clear();
        self.roles.clear();
        self.roles.resize(tree.entries.len(), Role::default());
        match definition.row_group {
            RowGroup::Every => self.mark_innermost(tree, plan.max_nesting, pair_by),
            RowGroup::Only(count) => self.mark_group(tree, count, plan.slots.get(count)),
            RowGroup::Message => self.roles[MESSAGE].makes_row = true,
        }
        if definition.or_message && !self.roles.iter().any(|role| role.makes_row) {
            self.roles[MESSAGE].makes_row = true;
        }
        self.mark_hosts(tree);
        // The row that stands for an empty group is not one of its entries, so no filter drops it.
        for condition in &definition.entry_filter {
            for (index, entry) in tree.entries.iter().enumerate() {
                if definition.row_group == RowGroup::Only(entry.count_tag) {
                    let value = fields.innermost(index, condition.tag);
                    self.roles[index].makes_row &= condition.holds_for(value);
                }
            }
        }
        if pair_by.is_some() {
            self.latest.clear();
            self.latest.resize((2 * tree.entries.len()).next_power_of_two(), None);
        }
        ranked.clear();
        for entry in 0..tree.entries.len() {
            match (self.roles[entry].makes_row, definition.best_first) {
                (true, true) => ranked.push(Ranked::new(fields, entry)),
                (true, false) => self.take(tree, message, entry, pair_by),
                (false, _) => {}
            }
        }
        rank::sort(ranked, message);
        for &Ranked { entry, .. } in &*ranked {
            self.take(tree, message, entry, pair_by);
        }
    }

    fn take(&mut self, tree: &Tree, message: &Message, entry: usize, pair_by: Option<Slot>) {
        match pair_by.filter(|&slot| tree.own(entry, slot).is_some()) {
            Some(slot) => self.pair(tree, message, entry, slot),
            None => self.rows.push(Row::of(entry)),
        }
    }

    /// Marks the innermost entries as rows. Groups inside an entry that is paired make none.
    fn mark_innermost(&mut self, tree: &Tree, max_nesting: usize, pair_by: Option<Slot>) {
        self.roles[MESSAGE] = Role { makes_row: true, leads_to_row: true, ..Role::default() };
        for (index, entry) in tree.entries.iter().enumerate().skip(1) {
            let is_in_paired = entry.parent != MESSAGE
                && pair_by.is_some_and(|slot| tree.own(entry.parent, slot).is_some());
            if self.roles[entry.parent].leads_to_row
                && !is_in_paired
                && entry.section == Section::Body
                && usize::from(entry.depth) <= max_nesting
            {
                self.roles[entry.parent].makes_row = false;
                self.roles[index] = Role { makes_row: true, leads_to_row: true, ..Role::default() };
            }
        }
    }

    /// Marks a group's entries as rows. If it is empty, the entry with its count field is the row.
    fn mark_group(&mut self, tree: &Tree, count_tag: Tag, count: Slot) {
        for (index, entry) in tree.entries.iter().enumerate() {
            let is_of_group = entry.count_tag == count_tag;
            self.roles[entry.parent].makes_row &= !is_of_group;
            self.roles[index].makes_row = is_of_group || tree.own(index, count).is_some();
        }
    }

    fn mark_hosts(&mut self, tree: &Tree) {
        for (index, entry) in tree.entries.iter().enumerate().rev() {
            if self.roles[index].makes_row || self.roles[index].leads_to_row {
                self.roles[index].leads_to_row = true;
                self.roles[entry.parent].leads_to_row = true;
                self.roles[entry.group].group_leads_to_row = true;
            }
        }
        for (index, entry) in tree.entries.iter().enumerate().skip(1) {
            if !self.roles[entry.group].group_leads_to_row {
                let Role { leads_to_row, host, .. } = self.roles[entry.parent];
                self.roles[index].host = if leads_to_row { Some(entry.parent) } else { host };
            }
        }
    }

    /// Puts the entry one level below the last of its group that had the same value.
    fn pair(&mut self, tree: &Tree, message: &Message, entry: usize, slot: Slot) {
        let value = |entry| tree.own(entry, slot).map(|field| message.value(field as usize));
        let key = |entry: usize| (tree.entries[entry].group, value(entry));
        let own_key = key(entry);
        let mask = self.latest.len() - 1;
        let mut bucket = self.hasher.hash_one(own_key) as usize & mask;
        while self.latest[bucket].is_some_and(|other| key(other) != own_key) {
            bucket = (bucket + 1) & mask;
        }
        let new_row = self.rows.len();
        let level = match self.latest[bucket].replace(entry) {
            Some(previous) => &mut self.rows[self.roles[previous].row].next_level,
            None => &mut self.roles[own_key.0].top_level,
        };
        let row = *level.get_or_insert(new_row);
        self.roles[entry].row = row;
        match self.rows.get_mut(row) {
            Some(Row { last, .. }) => {
                self.roles[std::mem::replace(last, entry)].next_in_row = Some(entry)
            }
            None => self.rows.push(Row::of(entry)),
        }
    }
}

impl Row {
    fn of(entry: usize) -> Self {
        Self { first: entry, last: entry, next_level: None }
    }
}
