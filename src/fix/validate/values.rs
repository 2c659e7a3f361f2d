//! Checks values against their fields' formats and lists.

use super::Reason;
use crate::fix::dictionary::{Format, Layout, Member, MemberId};
use crate::fix::message::Message;
use crate::fix::number::{self, Short};
use crate::fix::quads::{Form, Quads};
use crate::fix::shape::USUAL_FIELDS;
use crate::fix::time::{self, LastDate};

pub fn check_value(member: &Member, value: &[u8]) -> Result<(), Reason> {
    if value.is_empty() {
        return Err(Reason::EmptyValue);
    }
    let well_formed = match member.format {
        Format::Text | Format::List | Format::Data => true,
        Format::Char => value.len() == 1,
        Format::Boolean => matches!(value, b"Y" | b"N"),
        Format::Int => number::is_int(value),
        Format::Float => number::is_float(value),
        Format::Timestamp => time::parse_timestamp(value).is_some(),
        Format::Date => time::parse_date(value).is_some(),
        Format::TimeOfDay => time::parse_time_of_day(value).is_some(),
    };
    if !well_formed {
        return Err(Reason::BadFormat);
    }
    if member.listed && !member.field.lists(value) {
        return Err(Reason::ValueOutOfRange);
    }
    Ok(())
}

/// A field of one shape: where it is, and what it is.
#[derive(Clone, Copy)]
struct Field {
    index: u32,
    member: MemberId,
}

/// The values that one shape needs checked, sorted by kind so that each loop does one thing.
pub struct ValueChecks {
    /// Those that are usually one byte.
    codes: Vec<Field>,
    /// Indices alone, since the format is all there is to check.
    ints: Vec<u32>,
    floats: Vec<u32>,
    dates: Vec<u32>,
    timestamps: Vec<Field>,
    others: Vec<Field>,
    /// For the dates, then for the timestamps in turn: SendingTime's day may not be the next one's.
    last_dates: [LastDate; 5],
}

impl ValueChecks {
    pub fn new() -> Self {
        let [codes, timestamps, others] = std::array::from_fn(|_| Vec::with_capacity(USUAL_FIELDS));
        let [ints, floats, dates] = std::array::from_fn(|_| Vec::with_capacity(USUAL_FIELDS));
        Self { codes, ints, floats, dates, timestamps, others, last_dates: Default::default() }
    }

    pub fn clear(&mut self) {
        let Self { codes, ints, floats, dates, timestamps, others, .. } = self;
        [codes, timestamps, others].into_iter().for_each(Vec::clear);
        [ints, floats, dates].into_iter().for_each(Vec::clear);
    }

    #[inline]
    pub fn add(&mut self, index: usize, id: MemberId, member: &Member) {
        let list = match (member.format, member.listed) {
            (Format::Text | Format::List | Format::Data, false) => return,
            (Format::Int, false) => return self.ints.push(index as u32),
            (Format::Float, false) => return self.floats.push(index as u32),
            (Format::Date, false) => return self.dates.push(index as u32),
            (Format::Timestamp, false) => &mut self.timestamps,
            (Format::Char | Format::Boolean, _)
            | (Format::Text | Format::List | Format::Int, true) => &mut self.codes,
            _ => &mut self.others,
        };
        list.push(Field { index: index as u32, member: id });
    }

    /// True only if every value is valid. An empty one is left to the whole check.
    #[inline(always)]
    pub fn pass<'a>(&'a mut self, layout: &Layout, message: &Message) -> bool {
        let any_empty = message
            .starts
            .iter()
            .zip(message.ends)
            .fold(false, |any, (start, end)| any | (start == end));
        let value = |field: &Field| message.value(field.index as usize);
        let short = |index: u32| message.short(index as usize);
        let text = |index: u32| message.value(index as usize);
        let valid = |field: &Field| check_value(layout.member(field.member), value(field)).is_ok();
        let is_code = |field: &Field| matches!(*value(field), [byte] if layout.member(field.member).takes_byte(byte));
        let [last_date, last_stamps @ ..] = &mut self.last_dates;
        let quads = Quads::new(message);
        // Those that are left once as many as can be are checked four at a time.
        let unchecked =
            |form, fields: &'a [u32]| fields[quads.check(form, fields)..].iter().copied();
        !any_empty
            && self.codes.iter().all(|field| is_code(field) || valid(field))
            && unchecked(Form::Int, &self.ints)
                .all(|at| short(at).is_some_and(Short::is_unsigned) || number::is_int(text(at)))
            && unchecked(Form::Float, &self.floats)
                .all(|at| short(at).is_some_and(Short::is_decimal) || number::is_float(text(at)))
            && unchecked(Form::Known(last_date.known().0, [0; 4]), &self.dates)
                .all(|at| last_date.date(text(at)).is_some())
            && self
                .timestamps
                .iter()
                .enumerate()
                .all(|(turn, field)| last_stamps[turn % 4].timestamp(value(field)).is_some())
            && self.others.iter().all(valid)
    }
}
