//! The `parquet:` sink. A file cannot be read before its footer is written, so it grows in a hidden
//! folder. A commit finishes it, and it is moved into place once that commit is stored. Until then
//! its rows are safe in the journal.

mod columns;
mod part;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::part::{Part, Spare};
use super::destination::{Commit, Destination, InFile, Provenance, Style};
use super::{folder, text};
use crate::base::clock::UnixNanos;
use crate::table::batch::{Batch, TableRows};
use crate::table::schema::{Schema, Table};

/// Readers of data sets pass over names that start with a dot.
const HIDDEN: &str = ".pending";
/// Rows that all files together hold in memory before the largest share becomes a row group.
const BUFFER_BYTES: usize = 16 << 20;
/// Past either of these, the files are finished before their time.
const ROLL_BYTES: usize = 512 << 20;
const OPEN_FILES: usize = 256;

pub struct Parquet {
    folder: PathBuf,
    roll: Duration,
    tables: Vec<Table>,
    partitioned: bool,
    /// By table and day.
    parts: BTreeMap<(usize, Option<i32>), Part>,
    spare: Spare,
    /// None while there are no parts.
    roll_at: Option<Instant>,
    /// Of rows since the last commit, before compression.
    bytes: usize,
    /// The time in the last file's name.
    last_named: UnixNanos,
}

impl Parquet {
    /// Comes after recovery, so what is still hidden belongs to no commit.
    pub fn open(
        folder: PathBuf,
        roll: Duration,
        schema: &Schema,
        style: Style,
    ) -> io::Result<Self> {
        let hidden = folder.join(HIDDEN);
        folder::create(&hidden)?;
        for entry in fs::read_dir(&hidden).in_file(&hidden)? {
            let path = entry.in_file(&hidden)?.path();
            fs::remove_file(&path).in_file(&path)?;
        }
        Ok(Self {
            folder,
            roll,
            tables: schema.tables.clone(),
            partitioned: style.partitioned,
            parts: BTreeMap::new(),
            spare: Spare::new(),
            roll_at: None,
            bytes: 0,
            last_named: UnixNanos::default(),
        })
    }

    fn append(&mut self, table: usize, day: Option<i32>, rows: &TableRows) -> io::Result<()> {
        let part = match self.parts.entry((table, day)) {
            Entry::Occupied(part) => part.into_mut(),
            Entry::Vacant(vacant) => {
                self.last_named = UnixNanos::now().max(UnixNanos(self.last_named.0 + 1));
                let mut place = PathBuf::from(&self.tables[table].name);
                place.extend(day.map(|day| format!("date={}", text::date(day))));
                place.push(self.last_named.utc().strftime("%Y%m%dT%H%M%S-%9f.parquet").to_string());
                let hidden = hidden_path(&self.folder, &place);
                vacant.insert(Part::create(&hidden, place, &self.tables[table])?)
            }
        };
        part.append(rows, &mut self.spare);
        Ok(())
    }
}

impl Destination for Parquet {
    fn write(&mut self, batch: &Batch, provenance: Provenance) -> io::Result<()> {
        let day = self.partitioned.then_some(provenance.day);
        for (table, rows) in batch.tables.iter().enumerate().filter(|(_, rows)| rows.rows > 0) {
            self.append(table, day, rows)?;
        }
        while self.parts.values().map(Part::buffered).sum::<usize>() >= BUFFER_BYTES
            && let Some(largest) = self.parts.values_mut().max_by_key(|part| part.buffered())
        {
            largest.write_row_group(&mut self.spare)?;
        }
        self.bytes += batch.bytes();
        let is_full = self.bytes >= ROLL_BYTES || self.parts.len() >= OPEN_FILES;
        let now = Instant::now();
        self.roll_at = Some(if is_full { now } else { self.roll_at.unwrap_or(now + self.roll) });
        Ok(())
    }

    fn gathers_until(&self) -> Option<Instant> {
        self.roll_at
    }

    fn commit(&mut self) -> io::Result<Commit> {
        let parts = std::mem::take(&mut self.parts).into_values();
        let finished = parts.map(|part| part.finish(&mut self.spare));
        let finished: Vec<_> = finished.collect::<io::Result<_>>()?;
        if !finished.is_empty() {
            folder::sync(&self.folder.join(HIDDEN))?;
        }
        (self.roll_at, self.bytes) = (None, 0);
        Ok(Commit { finished, ..Commit::default() })
    }
}

/// Moves finished files to their places. One that is no longer hidden was moved before a crash.
pub fn show(folder: &Path, places: &[PathBuf]) -> io::Result<()> {
    for place in places {
        let path = folder.join(place);
        let partition = path.parent().unwrap_or(folder);
        folder::create(partition)?;
        match fs::rename(hidden_path(folder, place), &path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other.in_file(&path)?,
        }
        folder::sync(partition)?;
    }
    Ok(())
}

/// Without the extension, so that no pattern such as `**/*.parquet` finds it.
fn hidden_path(folder: &Path, place: &Path) -> PathBuf {
    folder.join(HIDDEN).join(place.file_stem().unwrap_or_default())
}
