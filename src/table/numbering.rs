//! Numbers a message's rows under `per`: from 0 among those that agree in some columns.

use super::definition::ColumnRule;
use super::layout::RowLayout;
use super::tree::ABSENT;
use crate::base::memory::prefaulted;
use crate::fix::message::{Message, PREPARED_ENTRIES};

pub struct Numbering {
    /// The rows, sorted so that those that agree are neighbours.
    order: Vec<usize>,
    numbers: Vec<i64>,
}

impl Numbering {
    pub fn new() -> Self {
        Self { order: prefaulted(PREPARED_ENTRIES), numbers: prefaulted(PREPARED_ENTRIES) }
    }

    /// Returns each row's number. `per` holds indexes into `rules`.
    pub fn number(
        &mut self,
        message: &Message,
        rules: &[ColumnRule],
        layout: &RowLayout,
        per: &[usize],
    ) -> &[i64] {
        let values = |row: usize| {
            per.iter().flat_map(move |&column| {
                let first = rules[..column].iter().map(ColumnRule::lists).sum::<usize>();
                (first..first + rules[column].lists()).map(move |at| {
                    let field = layout.list(at)[row];
                    (field != ABSENT).then(|| message.value(field as usize))
                })
            })
        };
        self.order.clear();
        self.order.extend(0..layout.rows);
        self.order.sort_unstable_by(|&a, &b| values(a).cmp(values(b)).then(a.cmp(&b)));
        self.numbers.resize(layout.rows, 0);
        for alike in self.order.chunk_by(|&a, &b| values(a).eq(values(b))) {
            for (number, &row) in (0..).zip(alike) {
                self.numbers[row] = number;
            }
        }
        &self.numbers
    }
}
