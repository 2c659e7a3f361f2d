//! The marks by which a message shows in a log: delimiters, tags and BeginString.

use crate::fix::number::parse_unsigned;
use crate::fix::tag::Tag;

/// What a log has in the place of SOH.
pub type Delimiter = &'static [u8];

pub const SOH: Delimiter = b"\x01";
pub const PIPE: Delimiter = b"|";
const DELIMITERS: [Delimiter; 5] = [SOH, PIPE, b";", b"^A", b"<SOH>"];

pub(super) const BEGIN: &[u8] = b"8=FIX";
/// Of a message's first field.
pub(super) const LONGEST_OPENING: usize = 64;
const LONGEST_TAG: usize = 9;

/// The tag that `bytes` starts with, and where its value starts.
#[inline]
pub(super) fn read_tag(bytes: &[u8]) -> Option<(Tag, usize)> {
    let digits = count_digits(&bytes[..bytes.len().min(LONGEST_TAG)]);
    let tag = parse_unsigned(&bytes[..digits]).filter(|_| bytes.get(digits) == Some(&b'='))?;
    Some((Tag(tag as i32), digits + 1))
}

#[inline]
pub(super) fn count_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The delimiter that ends the first field, and where the second starts.
#[inline(always)]
pub(super) fn first_delimiter(bytes: &[u8]) -> Option<(Delimiter, usize)> {
    // The wire's own openings are spelled out: a search by table costs a short message a tenth.
    match bytes {
        [b'8', b'=', b'F', b'I', b'X', b'.', b'4', b'.', b'0'..=b'4', 1, ..] => Some((SOH, 10)),
        [b'8', b'=', b'F', b'I', b'X', b'T', b'.', b'1', b'.', b'1', 1, ..] => Some((SOH, 11)),
        _ => find_first_delimiter(bytes),
    }
}

fn find_first_delimiter(bytes: &[u8]) -> Option<(Delimiter, usize)> {
    let ends_field =
        |byte: &u8| matches!(byte, 1 | b'|' | b';' | b'^' | b'<' | b' ' | b'\r' | b'\n');
    let at = bytes.iter().take(LONGEST_OPENING).position(ends_field)?;
    let delimiter =
        DELIMITERS.into_iter().find(|it| it[0] == bytes[at] && bytes[at..].starts_with(it))?;
    Some((delimiter, at + delimiter.len()))
}

/// `8=FIX...|9=`, which can be trusted wherever it stands. Gives its delimiter.
pub(super) fn sure_start(bytes: &[u8]) -> Option<Delimiter> {
    let (delimiter, next) = bytes.starts_with(BEGIN).then(|| first_delimiter(bytes))??;
    (!bytes[2..next].contains(&b'=') && bytes[next..].starts_with(b"9=")).then_some(delimiter)
}

/// What comes first in a stretch of log.
pub(super) enum Landmark {
    Message(usize),
    LineEnd(usize),
    /// Fields with no BeginString before them and no CheckSum after, then the end of the line.
    Fields {
        start: usize,
        line_end: usize,
    },
}

/// None if the line goes on past `bytes`. `ends_line` says that it does not.
#[inline]
pub(super) fn next_landmark(bytes: &[u8], ends_line: bool) -> Option<Landmark> {
    let (mut fields, mut line_end) = (None, ends_line.then_some(bytes.len()));
    for at in memchr::memchr3_iter(b'=', b'\n', b'\r', bytes) {
        if bytes[at] != b'=' {
            line_end = Some(at);
            break;
        }
        let digits = bytes[..at].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let (tag, last_digit) = (at - digits, at.saturating_sub(1));
        // A message that was cut short may leave digits in front of the next.
        let from_eight = &bytes[last_digit..];
        if from_eight.starts_with(BEGIN) && (digits == 1 || sure_start(from_eight).is_some()) {
            return Some(Landmark::Message(last_digit));
        }
        match fields {
            Some(start) if bytes[tag..at] == *b"10" => return Some(Landmark::Message(start)),
            None if digits > 0 && opens_fields(bytes, tag) => fields = Some(tag),
            _ => {}
        }
    }
    let line_end = line_end?;
    Some(fields.map_or(Landmark::LineEnd(line_end), |start| Landmark::Fields { start, line_end }))
}

/// Whether a word that starts here is a field with another after it.
fn opens_fields(bytes: &[u8], at: usize) -> bool {
    let rest = &bytes[at..];
    !bytes[..at].last().is_some_and(u8::is_ascii_alphabetic)
        && read_tag(rest).is_some()
        && first_delimiter(rest).is_some_and(|(_, next)| read_tag(&rest[next..]).is_some())
}
