//! Keeps a window of disk space and of buffers ahead of a journal's writer.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::buffer_pool::BufferPool;
use super::error::StoreError;
use super::format::{AFTER_CHECKPOINT, MAX_SEGMENT};
use super::handle::Journal;
use super::segment::{HEADROOM, Segment};
use super::settings::JournalSettings;
use super::writer_shared::{MIN_WINDOW, WriterShared};
use crate::base::clock::mono_now;
use crate::base::ids::Position;
use crate::base::mutex::lock;

const MAX_WINDOW: usize = 16 << 20;
/// The window is sized to last this long at the present rate.
const LEAD: Duration = Duration::from_millis(25);
/// Up to this size the window lasts ten times `LEAD`, because many journals at a moderate rate are
/// cheaper to prepare in a few large pieces.
const AMPLE_WINDOW: usize = 2 << 20;
/// The most that one step prepares, so that a busy journal delays neither its writer nor others.
const STEP: usize = 2 << 20;

#[derive(Debug)]
pub struct Preparer {
    shared: Arc<WriterShared>,
    next_segments: rtrb::Producer<Arc<Segment>>,
    buffers: BufferPool,
    segment_bytes: usize,
    /// The window of a quiet journal, which must absorb the start of a burst.
    min_window: usize,
    /// When the rate was last measured, and where the writer was.
    measured: (Instant, Position),
    /// The window is being refilled.
    filling: bool,
}

impl Preparer {
    pub fn new(
        journal: &Journal,
        shared: Arc<WriterShared>,
        next_segments: rtrb::Producer<Arc<Segment>>,
        buffers: BufferPool,
        settings: &JournalSettings,
    ) -> Self {
        Self {
            shared,
            next_segments,
            buffers,
            segment_bytes: settings.segment_bytes.min(MAX_SEGMENT),
            min_window: settings
                .lead_bytes
                .min(settings.segment_bytes)
                .clamp(MIN_WINDOW, MAX_WINDOW),
            measured: (mono_now(), journal.written()),
            filling: true,
        }
    }

    /// Goes from the least window, which a nearly full disk can give, to that of the settings.
    pub fn widen_window(&mut self) {
        self.shared.window.store(self.min_window, Ordering::Relaxed);
    }

    /// Whether the writer has asked for a step, or the last one left more to do.
    pub fn is_due(&self) -> bool {
        self.filling || self.shared.requested.load(Ordering::Acquire)
    }

    /// Takes one step. Returns whether to call again at once.
    pub fn poll(&mut self, journal: &Journal, now: Instant) -> bool {
        let requested = self.shared.requested.swap(false, Ordering::Acquire);
        let (at, bytes) = self.shared.demand(journal.written());
        self.fit_window(at, now);
        let was_full = self.shared.full.load(Ordering::Relaxed);
        let flushed = journal.flush();
        let is_unwritable = flushed.is_err();
        let was_unwritable = self.shared.is_unwritable.swap(is_unwritable, Ordering::Release);
        let buffers = flushed.and_then(|()| self.buffers.poll(journal, now));
        let has_new_buffer = matches!(buffers, Ok(true));
        let outcome = buffers.and(self.step(journal, at, bytes));
        match &outcome {
            Ok(false) if was_full => {
                tracing::info!("{} has room again", journal.dir().display());
                self.shared.full.store(false, Ordering::Release);
            }
            Ok(_) => {}
            Err(error) => {
                if !was_full {
                    tracing::error!("the journal cannot grow: {error}");
                }
                self.min_window = MIN_WINDOW;
                self.shared.window.store(MIN_WINDOW, Ordering::Relaxed);
                self.shared.full.store(true, Ordering::Release);
            }
        }
        self.filling = matches!(outcome, Ok(true));
        if requested && !was_full
            || self.filling
            || has_new_buffer
            || was_full != outcome.is_err()
            || is_unwritable != was_unwritable
        {
            self.shared.wakers.writer.wake();
        }
        self.retire(journal);
        self.filling
    }

    fn fit_window(&mut self, at: Position, now: Instant) {
        let (then, was_at) = self.measured;
        let segments = at.segment().saturating_sub(was_at.segment()) as usize;
        let written = (segments * self.segment_bytes + at.offset()).saturating_sub(was_at.offset());
        let (window, elapsed) = (self.shared.window.load(Ordering::Relaxed), now - then);
        if written >= window / 2 || elapsed >= 4 * LEAD {
            let wanted = (written as f64 * LEAD.div_duration_f64(elapsed)) as usize;
            let wanted = wanted.max(wanted.saturating_mul(10).min(AMPLE_WINDOW));
            let window = wanted.clamp(window / 2, window * 4);
            self.shared.window.store(window.clamp(self.min_window, MAX_WINDOW), Ordering::Relaxed);
            self.measured = (now, at);
        }
    }

    /// Returns whether there was anything to prepare.
    fn step(&mut self, journal: &Journal, at: Position, bytes: usize) -> Result<bool, StoreError> {
        let spool = journal.spool();
        let Some(current) = spool.segment(at.segment()) else { return Ok(false) };
        let next = spool.segment(at.segment() + 1);
        // Refilling starts once a quarter is used, so that it happens in large pieces.
        let window = self.shared.window.load(Ordering::Relaxed);
        let ahead = if self.filling { window } else { window / 4 * 3 };
        let end = at.offset() + bytes;
        let fits = end <= current.limit;
        if self.extend(journal, &current, if fits { end + ahead } else { at.offset() })? {
            return Ok(true);
        }
        if end + ahead <= current.limit {
            return Ok(false);
        }
        let wanted = if fits { end + ahead - current.limit } else { bytes + ahead };
        if let Some(next) = next {
            return self.extend(journal, &next, AFTER_CHECKPOINT + wanted);
        }
        // The writer has taken `current`, so the ring is empty.
        let limit = self.segment_bytes.max(AFTER_CHECKPOINT + bytes);
        let next = Segment::create(journal.dir(), journal.id(), current.number + 1, limit)?;
        self.extend(journal, &next, AFTER_CHECKPOINT)?;
        let next = Arc::new(next);
        lock(&spool.segments).push_back(next.clone());
        self.next_segments.push(next).expect("one segment is handed over at a time");
        Ok(true)
    }

    /// Prepares one step of the space that reservations up to `end` need. False if none was
    /// missing.
    #[cfg_attr(not(test), expect(unused_variables, reason = "tests fill the disk through it"))]
    fn extend(&self, journal: &Journal, segment: &Segment, end: usize) -> Result<bool, StoreError> {
        let (prepared, target) = (segment.prepared(), end.min(segment.limit) + HEADROOM);
        if prepared >= target {
            return Ok(false);
        }
        #[cfg(test)]
        journal.check_disk()?;
        let is_busy = self.shared.window.load(Ordering::Relaxed) > MIN_WINDOW;
        segment.prepare(target.min(prepared + STEP), is_busy).map(|()| true)
    }

    /// Closes and trims the segments that are sealed and synced.
    fn retire(&mut self, journal: &Journal) {
        let synced = journal.synced().segment();
        loop {
            let oldest =
                lock(&journal.spool().segments).pop_front_if(|oldest| oldest.number < synced);
            let Some(segment) = oldest.and_then(Arc::into_inner) else { return };
            let length = segment.sealed_length();
            if let Err(error) = segment.trim(length) {
                tracing::warn!("unused journal space cannot be given back: {error}");
            }
        }
    }

    /// Frees all unused space, unless the writer still exists or records are left in its buffers.
    pub fn finish(mut self, journal: &Journal) -> Result<(), StoreError> {
        self.retire(journal);
        if !self.next_segments.is_abandoned() || journal.flush().is_err() {
            return Ok(());
        }
        drop(self.next_segments);
        self.buffers.finish(journal);
        let end = journal.written();
        let open = std::mem::take(&mut *lock(&journal.spool().segments));
        for segment in open.into_iter().filter_map(Arc::into_inner) {
            if segment.number == end.segment() {
                segment.trim(end.offset())?;
            } else if segment.number > end.segment() {
                segment.discard()?;
            }
        }
        Ok(())
    }
}
