//! Appends to a journal on the hot thread, by copying records into its buffers.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::buffer::{Buffer, Digest};
use super::checkpoint::{self, State};
use super::format::{
    self, AFTER_CHECKPOINT, CHECKPOINT_AT, CHECKPOINT_SIZE, END_SIZE, MAX_SEGMENT, RecordHeader,
};
use super::handle::Journal;
use super::segment::{HEADROOM, Segment};
use super::settings::SyncPolicy;
use super::writer_shared::WriterShared;
use crate::base::clock::UnixNanos;
use crate::base::ids::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Ready,
    /// Space has been requested. The preparer wakes the writer's thread with the result.
    Wait,
    /// Only the emergency reserve is left. Lasts until the preparer can prepare space again.
    DiskFull,
}

/// Appends records. It never allocates, locks or blocks. Dropping it publishes.
#[derive(Debug)]
pub struct Writer<S: State> {
    segment: Arc<Segment>,
    /// The offset of the next record.
    at: usize,
    /// None until the first has been prepared.
    buffer: Option<Arc<Buffer>>,
    /// The offsets in the segment that the buffer stands for.
    buffered: Range<usize>,
    digest: Digest,
    /// The last generation of buffers that [`Self::renew_buffer`] has seen.
    generation: u64,
    /// Reservations up to this offset skip the space check.
    fast_path_end: usize,
    /// Records may end up to this offset, which leaves prepared space for an end record.
    writable_until: usize,
    /// The state after the last record.
    pub state: S,
    /// The time of the latest record, which stamps the next checkpoint.
    time: UnixNanos,
    published: Position,
    disk_full: bool,
    /// A record was dropped for lack of space, so a checkpoint must be written before any other.
    state_pending: bool,
    next_segments: rtrb::Consumer<Arc<Segment>>,
    next_buffers: rtrb::Consumer<Arc<Buffer>>,
    shared: Arc<WriterShared>,
    journal: Journal,
}

impl<S: State> Writer<S> {
    pub(super) fn new(
        journal: Journal,
        shared: Arc<WriterShared>,
        segment: Arc<Segment>,
        next_segments: rtrb::Consumer<Arc<Segment>>,
        next_buffers: rtrb::Consumer<Arc<Buffer>>,
        time: UnixNanos,
    ) -> Self {
        let (end, state) = journal.snapshot();
        Self {
            segment,
            at: end.offset(),
            buffer: None,
            buffered: end.offset()..end.offset(),
            digest: Digest::default(),
            generation: 0,
            fast_path_end: 0,
            writable_until: 0,
            state,
            time,
            published: end,
            disk_full: false,
            state_pending: false,
            next_segments,
            next_buffers,
            shared,
            journal,
        }
    }

    /// The end of what is appended.
    #[inline]
    pub fn position(&self) -> Position {
        Position::new(self.segment.number, self.at)
    }

    /// `Ready` means that 16 records whose payloads total `bytes` fit, with a reserve of 64 KiB
    /// behind them. It publishes any record that it writes itself, since its caller may append none.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Space {
        if self.at.saturating_add(bytes) <= self.fast_path_end && !self.is_unwritable() {
            return Space::Ready;
        }
        self.find_space(bytes)
    }

    /// Whether one record of `bytes` fits without a reservation. It does not if the disk was
    /// already full at start-up, or the emergency reserve is used up.
    pub fn fits(&self, bytes: usize) -> bool {
        self.has_space(format::record_size(bytes))
    }

    /// Appends a record whose payload is `parts`, and gives where it starts. The caller then applies
    /// it to `state`. A record that was not reserved for and does not [fit](Self::fits) is left
    /// out, and the state is journaled once there is space.
    #[inline(always)]
    pub fn append<const N: usize>(&mut self, header: RecordHeader, parts: [&[u8]; N]) -> Position {
        let start = self.position();
        let size = format::size_of_parts(parts);
        if self.at + size <= self.writable_until || self.admit(size) {
            self.put(size, |out| format::put_record(out, header, parts));
        }
        self.time = header.time();
        start
    }

    pub fn time(&self) -> UnixNanos {
        self.time
    }

    /// Journals a change of state that no record makes. `change` is given the checkpoint's position.
    pub fn change_state(&mut self, time: UnixNanos, change: impl FnOnce(&mut S, Position)) {
        let admitted = self.admit(CHECKPOINT_SIZE);
        let at = self.position();
        change(&mut self.state, at);
        self.time = time;
        if admitted {
            self.put_state();
        }
    }

    /// Makes everything appended visible to readers and the workers.
    #[inline]
    pub fn publish(&mut self) {
        let end = self.position();
        if end == self.published {
            return;
        }
        self.published = end;
        self.publish_buffer();
        self.journal.publish(end, self.state.to_checkpoint());
        if self.journal.policy() == SyncPolicy::Always {
            self.shared.wakers.sync.wake();
        }
    }

    /// Whether records cannot reach the segments. Every reservation then fails.
    #[inline]
    pub fn is_unwritable(&self) -> bool {
        self.shared.is_unwritable.load(Ordering::Acquire)
    }

    /// Leaves a buffer that the kernel would soon write-protect. Call it often, and never between
    /// a reservation and its records.
    #[inline]
    pub fn renew_buffer(&mut self) {
        let generation = self.shared.generation.load(Ordering::Acquire);
        if std::mem::replace(&mut self.generation, generation) != generation
            && self.buffer.as_ref().is_some_and(|buffer| buffer.generation < generation)
            && let Some(next) = self.take_buffer(0)
        {
            self.publish_buffer();
            self.begin_buffer(next);
        }
    }

    #[inline(never)]
    fn find_space(&mut self, bytes: usize) -> Space {
        self.fast_path_end = 0;
        if bytes > MAX_SEGMENT {
            return Space::DiskFull;
        }
        let full = self.shared.full.load(Ordering::Acquire);
        if self.disk_full && full || self.is_unwritable() {
            self.disk_full = true;
            return Space::DiskFull;
        }
        if self.at + bytes > self.segment.limit {
            self.rotate(bytes);
        } else if self.at + bytes + HEADROOM > self.buffered.end
            && let Some(next) = self.take_buffer(bytes)
        {
            self.publish_buffer();
            self.begin_buffer(next);
        }
        let end = self.at + bytes;
        let allocated = self.segment.prepared().saturating_sub(HEADROOM);
        let ready_until = self.room_end().saturating_sub(HEADROOM);
        let window = self.shared.window.load(Ordering::Relaxed);
        let next_is_ready = allocated == self.segment.limit && !self.next_segments.is_empty();
        if end > ready_until || (end + window / 2 > allocated && !next_is_ready) {
            self.shared.request_space(self.position(), bytes);
        }
        self.disk_full = full && end > ready_until;
        if end > ready_until {
            return if full { Space::DiskFull } else { Space::Wait };
        }
        self.writable_until = self.room_end() - END_SIZE;
        if std::mem::take(&mut self.state_pending) {
            self.put_state();
            self.publish();
            return self.find_space(bytes);
        }
        self.fast_path_end = ready_until.min(end + window / 8);
        Space::Ready
    }

    /// Moves to the next segment, if it is there and so is a buffer for a reservation of `bytes`.
    fn rotate(&mut self, bytes: usize) {
        if self.next_segments.is_empty() || self.at + END_SIZE > self.segment.prepared() {
            return;
        }
        if self.at + END_SIZE > self.buffered.end {
            let Some(first) = self.take_buffer(0) else { return };
            self.begin_buffer(first);
        }
        let Some(buffer) = self.take_buffer(CHECKPOINT_SIZE + bytes) else { return };
        let next = self.next_segments.pop().expect("it is not empty");
        assert!(next.prepared() >= AFTER_CHECKPOINT + HEADROOM);
        self.writable_until = self.at + END_SIZE;
        self.put(END_SIZE, format::put_end);
        self.publish_buffer();
        self.segment.seal(self.at);
        // The spool still refers to the old segment, so this closes nothing.
        self.segment = next;
        self.at = CHECKPOINT_AT;
        self.begin_buffer(buffer);
        self.writable_until = self.room_end() - END_SIZE;
        self.state_pending = false;
        self.put_state();
        self.publish();
    }

    /// Takes the next buffer that is young, and holds a reservation of `bytes`.
    fn take_buffer(&mut self, bytes: usize) -> Option<Arc<Buffer>> {
        let (capacity, generation) = (bytes + HEADROOM, self.generation);
        let mut ready = std::iter::from_fn(|| self.next_buffers.pop().ok());
        let found = ready.find(|it| it.capacity() >= capacity && it.generation >= generation);
        if found.is_none() {
            self.shared.buffer_bytes.fetch_max(capacity, Ordering::Relaxed);
            self.shared.request_space(self.position(), bytes);
        }
        found
    }

    fn begin_buffer(&mut self, next: Arc<Buffer>) {
        next.begin(self.position());
        self.digest = Digest::new(self.journal.id(), self.position());
        self.buffered = self.at..self.at + next.capacity();
        self.fast_path_end = 0;
        self.writable_until = 0;
        // The spool still refers to the old buffer, so this unmaps nothing.
        self.buffer = Some(next);
        // Only now can the preparer reuse the old buffer, where it would have had to make a file.
        // While more are left, its own timer is soon enough and saves a system call.
        if self.next_buffers.slots() <= 1 {
            self.shared.request_space(self.position(), 0);
        }
    }

    #[inline]
    fn publish_buffer(&self) {
        if let Some(buffer) = &self.buffer {
            buffer.publish(self.at - self.buffered.start, self.digest);
        }
    }

    /// The offset up to which there is both disk space and buffer.
    fn room_end(&self) -> usize {
        self.segment.prepared().min(self.buffered.end)
    }

    fn has_space(&self, size: usize) -> bool {
        !self.state_pending && self.at + size + END_SIZE <= self.room_end()
    }

    /// Whether a record fits that no reservation is known to cover.
    #[cold]
    fn admit(&mut self, size: usize) -> bool {
        if self.has_space(size) {
            self.writable_until = self.room_end() - END_SIZE;
            return true;
        }
        // The position now stops advancing, so state that the journal lacks stays unpublished.
        self.publish();
        self.state_pending = true;
        self.fast_path_end = 0;
        self.writable_until = 0;
        false
    }

    fn put_state(&mut self) {
        let (state, time) = (self.state, self.time);
        self.put(CHECKPOINT_SIZE, |out| checkpoint::put(out, &state, time));
    }

    /// Adds the record that `encode` writes into the next `size` bytes.
    #[inline(always)]
    fn put(&mut self, size: usize, encode: impl FnOnce(&mut [u8])) {
        let start = self.at - self.buffered.start;
        self.at += size;
        assert!(self.at <= self.writable_until);
        let buffer = self.buffer.as_ref().expect("there is no room without one");
        // SAFETY: only this writer touches the bytes past those that it has published.
        let record = unsafe { buffer.bytes_mut(start, size) };
        encode(record);
        self.digest.add(record);
        buffer.prefetch(start);
    }
}

impl<S: State> Drop for Writer<S> {
    fn drop(&mut self) {
        if self.state_pending {
            self.reserve(0);
        }
        self.publish();
    }
}
