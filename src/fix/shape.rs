//! Remembers what was worked out from a message's shape: its tags, in order, and its group counts.
//!
//! A counterparty writes each message type in a few shapes and varies only the values. Where every
//! field belongs follows from the shape alone, so the groups are walked once for each shape and not
//! once for each message. A hit compares every tag, so there are no false hits.

use super::message::{Message, PREPARED_FIELDS};
use super::tag::Tag;
use crate::base::memory::prefaulted;

/// Shapes with more fields than this share one slot.
const USUAL_FIELDS: usize = 256;
/// The slot for long shapes has this many fields for each other slot, so a small cache stays small.
const LONG_FIELDS_PER_SLOT: usize = 64;

pub struct ShapeCache<T> {
    /// A power of two of hashed slots, then one for long shapes.
    slots: Box<[Slot<T>]>,
    latest: usize,
}

pub struct Slot<T> {
    /// Tells apart the layouts or plans that share the cache.
    owner: usize,
    /// Empty while the slot holds nothing.
    tags: Vec<Tag>,
    /// Each count field's index and value.
    counts: Vec<(usize, Option<u64>)>,
    pub value: T,
}

impl<T> ShapeCache<T> {
    /// `value` is told how many fields to make room for.
    pub fn new(slots: usize, value: impl Fn(usize) -> T) -> Self {
        let slot = |fields| Slot {
            owner: 0,
            tags: prefaulted(fields),
            counts: prefaulted(fields / 4),
            value: value(fields),
        };
        let long = (slots * LONG_FIELDS_PER_SLOT).clamp(USUAL_FIELDS, PREPARED_FIELDS);
        let sizes = std::iter::repeat_n(USUAL_FIELDS, slots.next_power_of_two()).chain([long]);
        Self { slots: sizes.map(slot).collect(), latest: 0 }
    }

    /// The slot for the message's shape, and whether it holds that shape already.
    #[inline(always)]
    pub fn find(&mut self, owner: usize, message: &Message) -> (&mut Slot<T>, bool) {
        let hit =
            self.slots[self.latest].holds(owner, message) || self.look_further(owner, message);
        (&mut self.slots[self.latest], hit)
    }

    fn look_further(&mut self, owner: usize, message: &Message) -> bool {
        let (long, tags) = (self.slots.len() - 1, message.tags);
        let sum = tags.iter().fold(owner as i32, |sum, tag| sum.wrapping_add(tag.0));
        let hash =
            (u64::from(sum as u32) << 8 | tags.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.latest =
            if tags.len() > USUAL_FIELDS { long } else { (hash >> 40) as usize & (long - 1) };
        self.slots[self.latest].holds(owner, message)
    }
}

impl<T> Slot<T> {
    #[inline(always)]
    fn holds(&self, owner: usize, message: &Message) -> bool {
        self.owner == owner
            && Tag::are_equal(&self.tags, message.tags)
            && (self.counts.is_empty() || self.has_counts_of(message))
    }

    fn has_counts_of(&self, message: &Message) -> bool {
        self.counts.iter().all(|&(index, count)| message.unsigned(index) == count)
    }

    /// Empties the slot, to be filled by [`Self::note_count`] and then [`Self::store`].
    pub fn clear(&mut self) {
        self.tags.clear();
        self.counts.clear();
    }

    pub fn note_count(&mut self, message: &Message, index: usize) {
        self.counts.push((index, message.unsigned(index)));
    }

    pub fn store(&mut self, owner: usize, message: &Message) {
        self.owner = owner;
        self.tags.extend_from_slice(message.tags);
    }
}
