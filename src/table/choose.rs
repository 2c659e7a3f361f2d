//! Chooses the field that each row takes for each column, in one or two passes over the entries.

use super::definition::ColumnRule;
use super::layout::RowLayout;
use super::plan::{DefinitionPlan, Slot};
use super::rank;
use super::row_entries::RowEntries;
use super::tree::{ABSENT, FieldIndex, Fields, MESSAGE, Tree};
use crate::base::memory::prefaulted;
use crate::fix::message::PREPARED_ENTRIES;
use crate::fix::tag::Tag;

pub struct Chooser {
    rows: RowEntries,
    /// For each entry, the first entry that it hosts and that a `where` matches.
    matched_children: Vec<Option<usize>>,
    /// For each row, the entry that a `where` matches.
    matches: Vec<Option<usize>>,
    /// For each entry, the entries from which `carry` takes its value and its date.
    carried: Vec<CarrySources>,
}

#[derive(Clone, Copy)]
struct CarrySources {
    value: usize,
    date: usize,
    /// On a group's first entry: the entry of the group that was visited last.
    latest: usize,
}

impl Chooser {
    pub fn new() -> Self {
        Self {
            rows: RowEntries::new(),
            matched_children: prefaulted(PREPARED_ENTRIES),
            matches: prefaulted(PREPARED_ENTRIES),
            carried: prefaulted(PREPARED_ENTRIES),
        }
    }

    pub fn choose(&mut self, fields: Fields, plan: &DefinitionPlan, layout: &mut RowLayout) {
        let DefinitionPlan { definition, own_slots, key_slots, flat_slots, .. } = plan;
        let tree = fields.tree;
        layout.irregularities = tree.irregularities;
        fields.record_keys(key_slots, layout);
        layout.fields.clear();
        layout.shared.clear();
        if let Some(slots) = flat_slots.as_ref().filter(|_| tree.entries.len() == 1) {
            layout.rows = 1;
            layout.ranked.clear();
            let own = |&slot| tree.own(MESSAGE, slot).unwrap_or(ABSENT);
            return layout.fields.extend(slots.iter().map(own));
        }
        self.rows.find(fields, definition, &mut layout.ranked);
        let positions = rank::deciding_positions(&layout.ranked, fields.message);
        layout.positions.set(fields.message, positions);
        layout.rows = self.rows.len();
        let mut matched: &[(Tag, String)] = &[];
        for (rule, own_slot) in definition.rules.iter().zip(own_slots) {
            if let Some(slot) = *own_slot {
                self.choose_own(tree, slot, &mut layout.fields);
            } else if rule.source.is_none() {
                if !rule.matching.is_empty() && rule.matching != matched {
                    matched = &rule.matching;
                    self.find_matches(fields, matched);
                }
                if rule.carry {
                    self.find_carry_sources(fields, rule);
                }
                self.choose_column(fields, rule, &mut layout.fields);
            }
        }
        if layout.rows > 1 {
            let lists = layout.fields.chunks_exact(layout.rows);
            layout.shared.extend(lists.map(|list| list.iter().all(|field| *field == list[0])));
        }
    }

    /// The fast path of [`Self::choose_column`], for a column of one tag.
    #[inline(always)]
    fn choose_own(&self, tree: &Tree, slot: Slot, chosen_fields: &mut Vec<FieldIndex>) {
        let own = |entry| tree.own(entry, slot);
        chosen_fields.extend((0..self.rows.len()).map(|row| {
            let mut entries = self.rows.entries(row);
            let parent = entries.clone().next().map_or(MESSAGE, |first| tree.entries[first].parent);
            entries.find_map(own).or_else(|| tree.outwards(parent).find_map(own)).unwrap_or(ABSENT)
        }));
    }

    fn choose_column(&self, fields: Fields, rule: &ColumnRule, out: &mut Vec<FieldIndex>) {
        let start = out.len();
        let rows = self.rows.len();
        out.resize(start + rule.lists() * rows, ABSENT);
        for row in 0..rows {
            let chosen = if rule.matching.is_empty() {
                self.read(fields, rule, self.rows.entries(row))
            } else {
                self.matches[row].and_then(|entry| self.read(fields, rule, std::iter::once(entry)))
            };
            if let Some((date, value)) = chosen {
                out[start + row] = value;
                date.into_iter().for_each(|date| out[start + rows + row] = date);
            }
        }
    }

    /// Finds the date and value of the first fid that is complete in these or enclosing entries.
    #[inline]
    fn read(
        &self,
        fields: Fields,
        rule: &ColumnRule,
        entries: impl Iterator<Item = usize> + Clone,
    ) -> Option<(Option<FieldIndex>, FieldIndex)> {
        let Fields { plan, tree, .. } = fields;
        let parent = tree.entries[entries.clone().next()?].parent;
        let find = |tag, carried_from: fn(&CarrySources) -> usize| {
            let slot = plan.slots.get(tag);
            let own = |entry| {
                tree.own(if rule.carry { carried_from(&self.carried[entry]) } else { entry }, slot)
            };
            entries.clone().find_map(own).or_else(|| tree.outwards(parent).find_map(own))
        };
        rule.fids.iter().find_map(|fid| {
            let value = find(fid.tag, |carried| carried.value)?;
            match fid.date {
                Some(date) => Some((Some(find(date, |carried| carried.date)?), value)),
                None => Some((None, value)),
            }
        })
    }

    fn find_matches(&mut self, fields: Fields, matching: &[(Tag, String)]) {
        let Self { rows, matched_children, matches, .. } = self;
        matched_children.clear();
        matched_children.resize(fields.tree.entries.len(), None);
        for entry in 0..matched_children.len() {
            // An entry that only inherits the tags must not hide the one that has them.
            if let Some(host) = rows.host(entry).filter(|&host| matched_children[host].is_none())
                && matching.iter().any(|(tag, _)| fields.own(entry, *tag).is_some())
                && fields.matches(entry, matching)
            {
                matched_children[host] = Some(entry);
            }
        }
        matches.clear();
        matches.extend((0..rows.len()).map(|row| {
            let own = rows.entries(row);
            own.clone().find(|&entry| fields.matches(entry, matching)).or_else(|| {
                let around = fields.tree.outwards(own.clone().next()?).skip(1);
                own.chain(around).find_map(|entry| matched_children[entry])
            })
        }));
    }

    /// An entry with any of the column's tags is given nothing: a carried 55 must not hide its 48.
    fn find_carry_sources(&mut self, fields: Fields, rule: &ColumnRule) {
        self.carried.clear();
        for (index, entry) in fields.tree.entries.iter().enumerate() {
            let mut carried = CarrySources { value: index, date: index, latest: index };
            if entry.group != index {
                let previous = std::mem::replace(&mut self.carried[entry.group].latest, index);
                let has = |tag| fields.own(index, tag).is_some();
                let is_exempt = fields.is_exempt_from_carry(index, rule);
                if !is_exempt && !rule.fids.iter().any(|fid| has(fid.tag)) {
                    carried.value = self.carried[previous].value;
                }
                if !is_exempt && !rule.fids.iter().filter_map(|fid| fid.date).any(has) {
                    carried.date = self.carried[previous].date;
                }
            }
            self.carried.push(carried);
        }
    }
}

impl Fields<'_> {
    #[inline]
    fn matches(self, entry: usize, matching: &[(Tag, String)]) -> bool {
        matching.iter().all(|(tag, value)| {
            self.innermost(entry, *tag).is_some_and(|found| found.iter().eq(value.as_bytes()))
        })
    }

    fn is_exempt_from_carry(self, entry: usize, rule: &ColumnRule) -> bool {
        let value = |tag| self.own(entry, tag).map(|field| self.message.value(field as usize));
        !rule.carry_unless.is_empty()
            && rule.carry_unless.iter().all(|condition| condition.holds_for(value(condition.tag)))
    }

    fn record_keys(self, key_slots: &[Slot], layout: &mut RowLayout) {
        let entries = 0..self.tree.entries.len();
        let own = |&slot| entries.clone().filter_map(move |entry| self.tree.own(entry, slot));
        layout.keys.set(self.message, key_slots.iter().flat_map(own));
    }
}
