//! A segment that is mapped for writing.
//!
//! The mapping covers all that the segment may grow to, and the file only what is prepared.
//! Touching the rest would raise SIGBUS, so [`Segment::prepared`] bounds every write.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

use super::format::{self, CHECKPOINT_AT, END_SIZE, SEGMENT_HEADER, STATE_SIZE};
use crate::session::record::Position;
use crate::store::error::{InFile, StoreError};
use crate::store::files;

/// What is prepared behind the bytes of a reservation: the overhead of 16 records, the emergency
/// reserve, and the end record.
pub const HEADROOM: usize = 16 * STATE_SIZE + (64 << 10) + END_SIZE;
/// A multiple of every page size.
const GRAIN: usize = 64 << 10;
/// A busy journal takes its disk space in aligned pieces as large as the largest folio. ext4 reads
/// a folio that spans two extents block by block, which doubles the kernel's work in a catch-up.
const EXTENT: usize = 2 << 20;
static ZEROS: [u8; 256 << 10] = [0; _];

#[derive(Debug)]
pub struct Segment {
    pub number: u32,
    /// No reservation passes this offset.
    pub limit: usize,
    path: PathBuf,
    file: File,
    map: MmapRaw,
    prepared: AtomicUsize,
    /// The final length, once the writer has moved on.
    sealed: AtomicUsize,
}

impl Segment {
    /// Opens the segment whose file stops at `end`.
    pub fn resume(dir: &Path, end: Position, limit: usize) -> Result<Self, StoreError> {
        let path = format::segment_path(dir, end.segment());
        let file = File::options().read(true).write(true).open(&path).in_file(&path)?;
        Self::map(path, file, end, limit.max(end.offset()))
    }

    pub fn create(dir: &Path, id: u64, number: u32, limit: usize) -> Result<Self, StoreError> {
        let path = format::segment_path(dir, number);
        let file = files::open_or_create(&path).in_file(&path)?;
        SEGMENT_HEADER.write(&file, 0, [id, number.into()]).in_file(&path)?;
        Self::map(path, file, Position::new(number, CHECKPOINT_AT), limit)
    }

    fn map(path: PathBuf, file: File, end: Position, limit: usize) -> Result<Self, StoreError> {
        let map = MmapOptions::new().len(limit + HEADROOM).map_raw(&file).in_file(&path)?;
        // `--memory.lock` must not keep finished pages from going back to the kernel.
        map.unlock().in_file(&path)?;
        let (prepared, sealed) = (end.offset().into(), 0.into());
        Ok(Self { number: end.segment(), limit, path, file, map, prepared, sealed })
    }

    /// Everything before this offset has disk space.
    #[inline]
    pub fn prepared(&self) -> usize {
        self.prepared.load(Ordering::Acquire)
    }

    /// Allocates and faults in the space before `end`. Only one thread may prepare.
    pub fn prepare(&self, end: usize, is_busy: bool) -> Result<(), StoreError> {
        let (start, end) = (self.prepared(), end.next_multiple_of(GRAIN).min(self.map.len()));
        if end <= start {
            return Ok(());
        }
        let taken = if is_busy { end.next_multiple_of(EXTENT).min(self.map.len()) } else { end };
        let (fd, length) = (self.file.as_raw_fd(), taken - start);
        // SAFETY: posix_fallocate takes no pointers, and the descriptor is open.
        match unsafe { libc::posix_fallocate(fd, start as _, length as _) } {
            0 if is_busy => self.cache(start..end).and_then(|()| self.populate(start..end)),
            0 => self.populate(start..end),
            code => Err(io::Error::from_raw_os_error(code)),
        }
        .map_err(|error| StoreError::at(&self.path, start as u64, error))?;
        self.prepared.store(end, Ordering::Release);
        Ok(())
    }

    /// Written zeros enter the page cache in large folios, which halves the kernel's work for each
    /// byte from here to write-back. A sync writes whole folios, so a quiet journal is better off
    /// with the single pages that faults give it.
    fn cache(&self, range: Range<usize>) -> io::Result<()> {
        let mut at = range.start;
        while at < range.end {
            let end = (at + 1).next_multiple_of(ZEROS.len()).min(range.end);
            self.file.write_all_at(&ZEROS[..end - at], at as u64)?;
            at = end;
        }
        Ok(())
    }

    fn populate(&self, range: Range<usize>) -> io::Result<()> {
        match self.map.advise_range(Advice::PopulateWrite, range.start, range.len()) {
            // Before Linux 5.14 the writer takes the page faults itself.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            other => other,
        }
    }

    /// # Safety
    /// The range lies before [`Self::prepared`], and nothing else refers to its bytes.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the caller vouches for exclusive use")]
    pub unsafe fn bytes_mut(&self, at: usize, size: usize) -> &mut [u8] {
        // SAFETY: prepared space lies within both the mapping and the file.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().add(at), size) }
    }

    pub fn seal(&self, length: usize) {
        self.sealed.store(length, Ordering::Release);
    }

    pub fn sealed_length(&self) -> usize {
        self.sealed.load(Ordering::Acquire)
    }

    /// Starts writing a range that the writer has finished. A later sync is sound without it.
    pub fn start_sync(&self, range: Range<usize>) {
        // Unmapping the finished pages in one call spares write-back from write-protecting them
        // one by one, and keeps them out of the resident set.
        let (from, to) = (range.start / GRAIN * GRAIN, range.end / GRAIN * GRAIN);
        let (fd, length) = (self.file.as_raw_fd(), range.len());
        // SAFETY: the mapping is shared, so the bytes stay in the file, and no one refers to them.
        // sync_file_range takes no pointers.
        unsafe {
            let _ = self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, from, to - from);
            libc::sync_file_range(fd, range.start as _, length as _, libc::SYNC_FILE_RANGE_WRITE);
        }
    }

    /// Puts a range that the writer has finished on the disk.
    pub fn sync(&self, range: Range<usize>) -> Result<(), StoreError> {
        let synced = self.map.flush_range(range.start, range.len());
        synced.map_err(|error| StoreError::at(&self.path, range.start as u64, error))
    }

    /// A sync write-protects the page that the writer is on. This takes the fault in its place.
    pub fn rearm(&self, at: usize) {
        if at < self.prepared() {
            // On failure the writer takes the fault after all.
            let _ = self.populate(at..at + 1);
        }
    }

    /// Unmaps the segment and gives back the space past `length`.
    pub fn trim(self, length: usize) -> Result<(), StoreError> {
        drop(self.map);
        self.file.set_len(length as u64).in_file(&self.path)
    }

    /// Deletes a segment that was never written.
    pub fn discard(self) -> Result<(), StoreError> {
        std::fs::remove_file(&self.path).in_file(&self.path)
    }
}

/// Makes a file size limit an error like a full disk, where by default it kills the process.
pub fn ignore_file_size_signal() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}
