//! Lets go of what no reader needs soon: its cached pages at once, and its segments as
//! `--journal.retain` allows.

use std::collections::VecDeque;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use super::sync::Syncer;
use crate::session::record::Position;
use crate::store::error::StoreError;
use crate::store::files::if_present;
use crate::store::journal::Journal;
use crate::store::journal::format::segment_path;
use crate::store::page_cache::{self, PIECE};
use crate::store::settings::Retention;

const INTERVAL: Duration = Duration::from_secs(1);
/// Deleting is slow, and syncs wait meanwhile.
const LONGEST_TURN: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Retainer {
    retain: Retention,
    /// The length and last change of each finished segment, from the journal's start.
    finished: VecDeque<(u64, SystemTime)>,
    finished_bytes: u64,
    next_turn: Instant,
    /// Pages before this have been read by all, and given back.
    read_to: Position,
    /// Pages before this have been given back, though a reader may have brought some in again.
    aged_to: Position,
}

impl Retainer {
    pub fn new(retain: Retention, opened_at: Position) -> Self {
        Self {
            retain,
            finished: VecDeque::new(),
            finished_bytes: 0,
            next_turn: Instant::now(),
            read_to: opened_at,
            aged_to: opened_at,
        }
    }

    /// Fails only if the mark cannot be synced.
    pub fn poll(
        &mut self,
        journal: &Journal,
        syncer: &mut Syncer,
        now: Instant,
    ) -> Result<(), StoreError> {
        self.release_pages(journal);
        if now < self.next_turn {
            return Ok(());
        }
        self.survey(journal, syncer.first_mapped());
        let mut began = None;
        while self.oldest_is_due(journal) {
            if began.is_some_and(|began: Instant| began.elapsed() > LONGEST_TURN) {
                return Ok(());
            }
            let oldest = segment_path(journal.dir(), journal.start().segment());
            if !journal.release_oldest() {
                break;
            }
            if began.is_none() {
                // Recovery starts at the mark, which must not name a removed segment.
                syncer.sync_mark()?;
                began = Some(Instant::now());
            }
            self.finished_bytes -= self.finished.pop_front().map_or(0, |(length, _)| length);
            if let Err(error) = if_present(fs::remove_file(&oldest)) {
                tracing::warn!("{} cannot be removed: {error}", oldest.display());
            }
        }
        self.next_turn = now + INTERVAL;
        Ok(())
    }

    /// A reader that is more than a segment behind goes to the disk. Keeping its pages would make
    /// the session take fresh ones for as long as the outage lasts.
    fn release_pages(&mut self, journal: &Journal) {
        let synced = journal.synced();
        self.read_to = release(journal, self.read_to, synced.min(journal.oldest_hold()));
        if let Some(previous) = synced.segment().checked_sub(1) {
            let aged = Position::new(previous, synced.offset());
            self.aged_to = release(journal, self.aged_to.max(self.read_to), aged);
        }
    }

    /// Learns of the segments before `first_mapped`, which are synced and have their final length.
    fn survey(&mut self, journal: &Journal, first_mapped: u32) {
        for number in journal.start().segment() + self.finished.len() as u32..first_mapped {
            let found = fs::metadata(segment_path(journal.dir(), number))
                .and_then(|file| Ok((file.len(), file.modified()?)))
                .unwrap_or((0, SystemTime::now()));
            self.finished_bytes += found.0;
            self.finished.push_back(found);
        }
    }

    fn oldest_is_due(&self, journal: &Journal) -> bool {
        self.finished.front().is_some_and(|(_, changed)| match self.retain {
            Retention::Bytes(most) => {
                self.finished_bytes + journal.written().offset() as u64 > most
            }
            Retention::Age(longest) => changed.elapsed().is_ok_and(|age| age > longest),
        })
    }
}

/// Gives back the whole pieces between two positions, and says where to go on from.
fn release(journal: &Journal, mut from: Position, to: Position) -> Position {
    let to = Position(to.0 / PIECE * PIECE);
    while from < to {
        let next = to.min(Position::new(from.segment() + 1, 0));
        if let Ok(file) = fs::File::open(segment_path(journal.dir(), from.segment())) {
            let start = from.offset() as u64;
            page_cache::release(&file, start..start + (next.0 - from.0));
        }
        from = next;
    }
    from
}
