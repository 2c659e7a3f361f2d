//! When a logged message was received: the time on its line, or else its SendingTime.

use jiff::tz::TimeZone;

use super::finder::Found;
use super::marks::count_digits;
use crate::base::clock::{NANOS_PER_SECOND, UnixNanos};
use crate::fix::message::Message;
use crate::fix::number::parse_unsigned;
use crate::fix::tag;
use crate::fix::time::{DateTime, LastDate, parse_date, parse_time_of_day, parse_timestamp};
use crate::ingest::report::Report;

/// No two time zones are closer than a quarter of an hour.
const MOST_DELAY: u64 = 14 * 60 * NANOS_PER_SECOND as u64;

pub(super) struct Clock {
    /// Of times that name none. None is UTC.
    zone: Option<TimeZone>,
    /// One line of each input is compared with its SendingTime.
    is_checked: bool,
    last_date: LastDate,
}

impl Clock {
    pub fn new(zone: Option<TimeZone>) -> Self {
        Self { zone, is_checked: false, last_date: LastDate::default() }
    }

    pub fn start_input(&mut self) {
        self.is_checked = false;
    }

    #[inline]
    pub fn received(&mut self, found: &Found, report: &mut Report) -> UnixNanos {
        let sent = || sending_time(&found.message);
        let Some(logged) = self.line_time(found.prefix) else {
            return sent().unwrap_or_else(|| {
                report
                    .warn("neither line nor message has a time, so it is received now", found.line);
                UnixNanos::now()
            });
        };
        if !std::mem::replace(&mut self.is_checked, true)
            && sent().is_some_and(|sent| sent.0.abs_diff(logged.0) > MOST_DELAY)
        {
            let cause = "the line's time is far from SendingTime; for local times give --time-zone";
            report.warn(cause, found.line);
        }
        logged
    }

    #[inline]
    fn line_time(&mut self, prefix: &[u8]) -> Option<UnixNanos> {
        let quickfix = prefix.strip_suffix(b" : ").and_then(|it| self.last_date.timestamp(it));
        let (time, offset) = quickfix.map(|time| (time, None)).or_else(|| find_time(prefix))?;
        let written = time.unix()?;
        match (offset, &self.zone) {
            (None, Some(zone)) => zone.to_timestamp(written.utc()).ok().map(UnixNanos::from),
            _ => written.0.checked_sub(offset.unwrap_or(0) * NANOS_PER_SECOND).map(UnixNanos),
        }
    }
}

/// CME's files leave out the punctuation.
#[inline]
pub(super) fn sending_time(message: &Message) -> Option<UnixNanos> {
    let text = message.get(tag::SENDING_TIME)?;
    let bare = || {
        let (date, &[h, i, m, n, s, t, ref fraction @ ..]) = text.split_first_chunk::<8>()? else {
            return None;
        };
        let nanos = parse_time_of_day(&[h, i, b':', m, n, b':', s, t])? + read_fraction(fraction).0;
        Some(DateTime { days: parse_date(date)?, nanos })
    };
    parse_timestamp(text).or_else(bare)?.unix()
}

/// The first date, year first, with a time after it, and the seconds east of UTC if it says.
fn find_time(prefix: &[u8]) -> Option<(DateTime, Option<i64>)> {
    memchr::memchr_iter(b':', prefix).find_map(|colon| {
        let (before, clock) = prefix.split_at(colon.checked_sub(2)?);
        let (clock, rest) = clock.split_at_checked(8)?;
        let days = match *before {
            [.., y, e, a, r, b'-' | b'/' | b'.', m, o, b'-' | b'/' | b'.', d, y2, _]
            | [.., y, e, a, r, m, o, d, y2, _] => parse_date(&[y, e, a, r, m, o, d, y2])?,
            _ => return None,
        };
        let (fraction, rest) = match rest {
            [b'.' | b',', digits @ ..] => read_fraction(digits),
            _ => (0, rest),
        };
        Some((DateTime { days, nanos: parse_time_of_day(clock)? + fraction }, read_offset(rest)))
    })
}

/// Nanoseconds, and what follows them. Some logs group the digits with `_`.
fn read_fraction(text: &[u8]) -> (i64, &[u8]) {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'_').count();
    let digits = text[..length].iter().filter(|byte| **byte != b'_').chain(&[b'0'; 9]).take(9);
    (digits.fold(0, |nanos, digit| nanos * 10 + i64::from(digit - b'0')), &text[length..])
}

fn read_offset(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text.strip_prefix(b" ").unwrap_or(text) {
        _ if text.starts_with(b"Z") => return Some(0),
        [b'+', digits @ ..] => (1, digits),
        [b'-', digits @ ..] => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match (count_digits(digits), digits) {
        (4, _) => (&digits[..2], &digits[2..4]),
        (2, [_, _, b':', _, _, ..]) => (&digits[..2], &digits[3..5]),
        _ => return None,
    };
    let (hours, minutes) = (parse_unsigned(hours)?, parse_unsigned(minutes)?);
    (hours <= 14 && minutes % 15 == 0).then_some(sign * 60 * (60 * hours + minutes) as i64)
}
