//! Checks values against their fields' formats and lists.

use super::Reason;
use crate::base::memory::prefaulted;
use crate::fix::dictionary::{Format, Layout, Member, MemberId};
use crate::fix::message::Message;
use crate::fix::number::{self, PackedDigits};
use crate::fix::simd_values::{Form, ValueReader};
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
        Format::Timestamp => match value.split_at_checked(8) {
            Some((date, [b'-', time @ ..])) => is_date(date) && is_time_of_day(time),
            _ => time::parse_timestamp(value).is_some(),
        },
        Format::Date => is_date(value),
        Format::TimeOfDay => is_time_of_day(value),
    };
    if !well_formed {
        return Err(Reason::BadFormat);
    }
    if member.listed && !member.field.lists(value) {
        return Err(Reason::ValueOutOfRange);
    }
    Ok(())
}

/// As in QuickFIX, every month may have 31 days. A column makes null of a day that does not exist.
fn is_date(text: &[u8]) -> bool {
    time::parse_date(text).is_some()
        || matches!(*text, [a, b, c, d, e, f, b'2', b'9'] | [a, b, c, d, e, f, b'3', b'0' | b'1']
            if time::parse_date(&[a, b, c, d, e, f, b'0', b'1']).is_some())
}

/// As in QuickFIX, the seconds may end in a point.
fn is_time_of_day(text: &[u8]) -> bool {
    let clock = text.strip_suffix(b".").filter(|clock| clock.len() == 8);
    time::parse_time_of_day(clock.unwrap_or(text)).is_some()
}

/// A field of one shape: where it is, and what it is.
#[derive(Clone, Copy)]
struct Field {
    index: u32,
    member: MemberId,
}

/// The values that one shape needs checked, sorted by kind so that each loop does one thing.
pub struct ValueChecks {
    /// Fields whose value is usually one byte.
    codes: Vec<Field>,
    /// Field indices without members, since only the format is checked.
    ints: Vec<u32>,
    floats: Vec<u32>,
    dates: Vec<u32>,
    timestamps: Vec<Field>,
    others: Vec<Field>,
    /// One cache for dates, and four that timestamps use in turn, since their days may differ.
    last_dates: [LastDate; 5],
}

impl ValueChecks {
    pub fn new(fields: usize) -> Self {
        let [codes, timestamps, others] = std::array::from_fn(|_| prefaulted(fields));
        let [ints, floats, dates] = std::array::from_fn(|_| prefaulted(fields));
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

    /// Whether every value is valid. An empty value gives false, and full validation then decides.
    #[inline(always)]
    pub fn pass<'a>(&'a mut self, layout: &Layout, message: &Message) -> bool {
        let spans = message.starts.iter().zip(message.ends);
        let any_empty = spans.fold(false, |any, (start, end)| any | (start == end));
        let value = |field: &Field| message.value(field.index as usize);
        let packed = |index: u32| message.packed(index as usize);
        let text = |index: u32| message.value(index as usize);
        let valid = |field: &Field| check_value(layout.member(field.member), value(field)).is_ok();
        let is_code = |field: &Field| matches!(*value(field), [byte] if layout.member(field.member).takes_byte(byte));
        let [last_date, last_stamps @ ..] = &mut self.last_dates;
        let values = ValueReader::new(message);
        // Checks with SIMD as far as possible, and yields the remaining fields.
        let unchecked =
            |form, fields: &'a [u32]| fields[values.check(form, fields)..].iter().copied();
        !any_empty
            && self.codes.iter().all(|field| is_code(field) || valid(field))
            && unchecked(Form::Int, &self.ints).all(|at| {
                packed(at).is_some_and(PackedDigits::is_unsigned) || number::is_int(text(at))
            })
            && unchecked(Form::Float, &self.floats).all(|at| {
                packed(at).is_some_and(PackedDigits::is_decimal) || number::is_float(text(at))
            })
            && unchecked(Form::CachedDate(last_date.known().0, [0; 4]), &self.dates)
                .all(|at| last_date.date(text(at)).is_some())
            && self
                .timestamps
                .iter()
                .enumerate()
                .all(|(turn, field)| last_stamps[turn % 4].timestamp(value(field)).is_some())
            && self.others.iter().all(valid)
    }
}
