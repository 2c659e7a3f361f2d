//! A scanned message: its bytes, and where each field lies in them.

use std::ops::Range;

use super::number::{PackedDigits, parse_unsigned};
use super::tag::Tag;

/// Memory is made ready for received messages up to this length. A longer one makes buffers grow.
pub const PREPARED_BYTES: usize = 16 << 10;
/// The most that such a message has, since a field takes four bytes or more.
pub const PREPARED_FIELDS: usize = PREPARED_BYTES / 4;
/// Likewise, of the entries that make rows, which take two fields or more.
pub const PREPARED_ENTRIES: usize = PREPARED_FIELDS / 2;

/// A message from tags 8, 9 and 35 to tag 10. The three index slices have equal length.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub bytes: &'a [u8],
    pub tags: &'a [Tag],
    /// Where each value starts.
    pub starts: &'a [u32],
    /// Where each value's SOH is.
    pub ends: &'a [u32],
}

impl<'a> Message<'a> {
    #[inline]
    pub fn span(&self, index: usize) -> Range<usize> {
        self.starts[index] as usize..self.ends[index] as usize
    }

    #[inline]
    pub fn value(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.span(index)]
    }

    /// The value, if it is short enough to be worked on as one word.
    #[inline(always)]
    pub fn packed(&self, index: usize) -> Option<PackedDigits> {
        let Range { start, end } = self.span(index);
        PackedDigits::ending(self.bytes.get(..end)?.last_chunk()?, end.wrapping_sub(start))
    }

    #[inline(always)]
    pub fn unsigned(&self, index: usize) -> Option<u64> {
        self.packed(index)
            .and_then(PackedDigits::unsigned)
            .or_else(|| parse_unsigned(self.value(index)))
    }

    #[inline]
    pub fn position(&self, tag: Tag) -> Option<usize> {
        self.tags.iter().position(|&each| each == tag)
    }

    /// The first field with this tag, at any depth.
    #[inline]
    pub fn get(&self, tag: Tag) -> Option<&'a [u8]> {
        self.position(tag).map(|index| self.value(index))
    }

    #[inline]
    pub fn number(&self, tag: Tag) -> Option<u64> {
        self.unsigned(self.position(tag)?)
    }

    pub fn is_set(&self, flag: Tag) -> bool {
        self.get(flag) == Some(b"Y")
    }

    #[inline]
    pub fn begin_string(&self) -> &'a [u8] {
        self.value(0)
    }

    #[inline]
    pub fn msg_type(&self) -> &'a [u8] {
        self.value(2)
    }

    pub fn fields(&self) -> impl Iterator<Item = (Tag, &'a [u8])> {
        self.tags.iter().enumerate().map(|(index, &tag)| (tag, self.value(index)))
    }
}
