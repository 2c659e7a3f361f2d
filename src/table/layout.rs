//! Which field each row takes for each column, in the messages of one shape.

use super::rank::{self, Ranked};
use super::tree::{FieldIndex, Irregularities};
use crate::base::memory::prefaulted;
use crate::fix::message::Message;

pub struct RowLayout {
    pub rows: usize,
    /// A list of fields, one for each row, for each column that has no source. A column that joins
    /// a date to a time has a second list, of the dates.
    pub fields: Vec<FieldIndex>,
    /// For each list, whether every row has the same field. Empty with fewer than two rows.
    pub shared: Vec<bool>,
    /// The fields whose values the layout depends on.
    pub keys: FieldValues,
    /// Empty without `bestFirst`.
    pub ranked: Vec<Ranked>,
    /// The entries' positions, if those alone gave that order. Venues repeat them in each snapshot.
    pub positions: FieldValues,
    pub irregularities: Irregularities,
}

/// Some of a message's fields, to compare with the same fields of another.
pub struct FieldValues {
    /// The index and length of each.
    fields: Vec<(FieldIndex, u32)>,
    /// Their values, back to back.
    values: Vec<u8>,
}

/// The capacity that a layout needs for any plan.
#[derive(Clone, Copy)]
pub struct LayoutSize {
    pub lists: usize,
    pub has_keys: bool,
}

impl RowLayout {
    pub fn with_capacity(LayoutSize { lists, has_keys }: LayoutSize, fields: usize) -> Self {
        let keys = if has_keys { fields } else { 0 };
        Self {
            rows: 0,
            fields: prefaulted(fields / 2 * lists),
            shared: prefaulted(lists),
            keys: FieldValues::with_capacity(keys),
            ranked: prefaulted(keys / 2),
            positions: FieldValues::with_capacity(keys / 2),
            irregularities: Irregularities::default(),
        }
    }

    #[inline(always)]
    pub fn list(&self, number: usize) -> &[FieldIndex] {
        &self.fields[number * self.rows..][..self.rows]
    }

    /// Whether the layout is right for another message of the same shape.
    #[inline(always)]
    pub fn matches(&self, message: &Message) -> bool {
        (self.keys.fields.is_empty() || self.keys.are_in(message))
            && (self.ranked.is_empty()
                || !self.positions.fields.is_empty() && self.positions.are_in(message)
                || rank::is_sorted(&self.ranked, message))
    }
}

impl FieldValues {
    fn with_capacity(fields: usize) -> Self {
        Self { fields: prefaulted(fields), values: prefaulted(4 * fields) }
    }

    pub fn set(&mut self, message: &Message, fields: impl Iterator<Item = FieldIndex>) {
        self.fields.clear();
        self.values.clear();
        for field in fields {
            let value = message.value(field as usize);
            self.fields.push((field, value.len() as u32));
            self.values.extend_from_slice(value);
        }
    }

    fn are_in(&self, message: &Message) -> bool {
        let mut values = &self.values[..];
        self.fields.iter().all(|&(index, length)| {
            // Most are one byte long, which is not worth a call to memcmp.
            let value = values.split_off(..length as usize);
            value.is_some_and(|value| value.iter().eq(message.value(index as usize)))
        })
    }
}
