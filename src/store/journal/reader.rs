//! Reads records with `pread`, verifying each.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Journal;
use super::format::{self, AFTER_CHECKPOINT, Kind, RECORD_HEADER, SEGMENT_HEADER};
use super::queue::QueueRecord;
use super::state::State;
use crate::session::record::{Position, Record};
use crate::store::error::{Cause, StoreError};
use crate::store::files::if_present;

const FIRST_BUFFER: usize = 16 << 10;
/// Small enough that a record is still in the L2 cache when it is used.
const LONGEST_READ: usize = 256 << 10;

#[derive(Debug)]
pub struct Reader {
    journal_id: u64,
    /// None during recovery.
    journal: Option<Journal>,
    position: Position,
    /// The open segment, or the last one tried.
    path: PathBuf,
    file: Option<(u32, File)>,
    buffer: Vec<u8>,
    /// What `buffer` holds. Always within one segment.
    buffered: Range<u64>,
    read_ahead: usize,
}

/// A message, or a step of the outbound queue. A queued message that is sent shows as its step.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Message(Record<'a>),
    Queue(QueueRecord<'a>),
}

/// A verified record that lies in the reader's buffer until its next step.
pub(super) struct Entry {
    pub at: Position,
    pub kind: Kind,
    bytes: Range<usize>,
}

impl Reader {
    pub(super) fn new(dir: &Path, id: u64, journal: Option<Journal>, from: Position) -> Self {
        Self {
            journal_id: id,
            journal,
            position: from,
            path: format::segment_path(dir, from.segment()),
            file: None,
            buffer: Vec::new(),
            buffered: 0..0,
            read_ahead: LONGEST_READ,
        }
    }

    /// For one that jumps about.
    pub(super) fn reading_ahead(self, read_ahead: usize) -> Self {
        Self { read_ahead, ..self }
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.position
    }

    pub fn seek(&mut self, to: Position) {
        self.position = to;
    }

    /// For one that may rest long: a file that is open keeps its space after retention removes it.
    #[inline]
    pub fn close(&mut self) {
        (self.file, self.buffered) = (None, 0..0);
    }

    /// The next message before `limit`, which is a position that the writer has had.
    /// After an error the position is that of the bad record.
    // A record that is returned through memory stalls the loads that copy it.
    #[inline(always)]
    pub fn next(&mut self, limit: Position) -> Result<Option<Record<'_>>, StoreError> {
        while let Some(entry) = self.step(limit)? {
            if let Kind::Message(verdict) = entry.kind {
                return Ok(Some(format::get_message(self.bytes(&entry), verdict)));
            }
        }
        Ok(None)
    }

    /// As [`Self::next`], with the outbound queue's records too. An error moves it to `limit`.
    pub fn next_item_or_skip(&mut self, limit: Position) -> Result<Option<Item<'_>>, StoreError> {
        while let Some(entry) = self.step(limit).inspect_err(|_| self.position = limit)? {
            if let Kind::Message(_) | Kind::Queue = entry.kind {
                let bytes = self.bytes(&entry);
                return Ok(match (format::get_queued(bytes), entry.kind) {
                    (None, Kind::Message(verdict)) => {
                        Some(Item::Message(format::get_message(bytes, verdict)))
                    }
                    (queued, _) => queued.map(|(record, _)| Item::Queue(record)),
                });
            }
        }
        Ok(None)
    }

    /// The state at the start of a segment. Leaves the reader just after it.
    pub(super) fn checkpoint(&mut self, segment: u32) -> Result<State, StoreError> {
        self.seek(Position::start_of(segment));
        match self.step(Position::new(segment, AFTER_CHECKPOINT))? {
            Some(entry) if entry.kind == Kind::State => Ok(format::get_state(self.bytes(&entry))),
            _ => Err(self.error(Cause::Damaged("the segment has no checkpoint"))),
        }
    }

    /// Passes over one record of any kind.
    #[inline(always)]
    pub(super) fn step(&mut self, limit: Position) -> Result<Option<Entry>, StoreError> {
        let at = self.position;
        if at >= limit {
            return Ok(None);
        }
        let header = self.load(RECORD_HEADER, limit)?;
        let bytes = self.load(format::declared_size(&self.buffer[header]), limit)?;
        let kind = format::check(&self.buffer[bytes.clone()]).map_err(|cause| self.fail(cause))?;
        self.position = match kind {
            Kind::End => Position::start_of(at.segment().saturating_add(1)),
            _ => Position(at.0 + bytes.len() as u64),
        };
        Ok(Some(Entry { at, kind, bytes }))
    }

    #[inline]
    pub(super) fn bytes(&self, entry: &Entry) -> &[u8] {
        &self.buffer[entry.bytes.clone()]
    }

    /// Where in the buffer the `size` bytes at the position are.
    #[inline]
    fn load(&mut self, size: usize, limit: Position) -> Result<Range<usize>, StoreError> {
        let at = self.position.0;
        if at < self.buffered.start || at.saturating_add(size as u64) > self.buffered.end {
            self.fill(size, limit).map_err(|cause| self.fail(cause))?;
        }
        let start = (at - self.buffered.start) as usize;
        Ok(start..start + size)
    }

    #[inline(never)]
    fn fill(&mut self, size: usize, limit: Position) -> Result<(), Cause> {
        let at = self.position;
        self.open(at.segment())?;
        let Some((_, file)) = &self.file else { unreachable!("it was just opened") };
        let end = if limit.segment() == at.segment() { limit.offset() } else { u32::MAX as usize };
        let available = end - at.offset();
        if size > available {
            return Err(Cause::Damaged("the record runs past the end of the journal"));
        }
        self.buffered = 0..0;
        let wanted = available.min(size.max(self.read_ahead));
        let mut filled = 0;
        while filled < size {
            // The buffer grows for bytes that are there, never for a length that a record declares.
            if filled == self.buffer.len() {
                self.buffer.resize((2 * filled).max(FIRST_BUFFER), 0);
            }
            let room = filled..wanted.min(self.buffer.len());
            match file.read_at(&mut self.buffer[room], (at.offset() + filled) as u64)? {
                0 => return Err(Cause::Damaged("the record runs past the end of the file")),
                read => filled += read,
            }
        }
        if filled == self.buffer.len() && filled < LONGEST_READ {
            self.buffer.resize(LONGEST_READ, 0);
        }
        self.buffered = at.0..at.0 + filled as u64;
        Ok(())
    }

    /// Lets go of the file, so that another try finds one that has been restored meanwhile.
    #[cold]
    fn fail(&mut self, cause: Cause) -> StoreError {
        let error = self.error(cause);
        self.close();
        error
    }

    fn open(&mut self, segment: u32) -> Result<(), Cause> {
        if self.file.as_ref().is_some_and(|(open, _)| *open == segment) {
            return Ok(());
        }
        self.close();
        self.path.pop();
        format::push_segment_name(&mut self.path, segment);
        let file = if_present(File::open(&self.path))?;
        if self.journal.as_ref().is_some_and(|journal| segment < journal.start().segment()) {
            return Err(Cause::Removed);
        }
        let Some(file) = file else {
            // Another process's retention does not move this handle's start.
            let left = self.path.parent().and_then(|dir| format::list_segments(dir).ok());
            let removed = left.is_some_and(|left| left.first().is_some_and(|&old| segment < old));
            return Err(if removed {
                Cause::Removed
            } else {
                Cause::Damaged("the file is missing")
            });
        };
        if SEGMENT_HEADER.read(&file, 0)? != [self.journal_id, segment.into()] {
            return Err(Cause::Damaged("the segment belongs elsewhere"));
        }
        self.file = Some((segment, file));
        Ok(())
    }

    #[cold]
    pub(super) fn error(&self, cause: Cause) -> StoreError {
        let offset = self.file.as_ref().map_or(0, |_| self.position.offset());
        StoreError::at(&self.path, offset as u64, cause)
    }
}
