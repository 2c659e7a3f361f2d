//! One Parquet file while it grows.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::columns;
use crate::sink::destination::InFile;
use crate::table::batch::{ColumnData, TableRows};
use crate::table::schema::Table;

/// A column is held in pieces of this size, and written in pages of about the same.
const PIECE_BYTES: usize = 64 << 10;
/// Enough for some 10,000 symbols. A column of ids or times fills it early and goes on without.
const DICTIONARY_BYTES: usize = 128 << 10;

/// Empty pieces, kept for the next row group. The allocator is slow to give freed memory back, so
/// taking it afresh for each would raise the peak the longer the sink runs.
pub type Spare = Vec<Vec<u8>>;

pub struct Part {
    /// Errors name this. The file's name is new at each retry, so each would be logged as news.
    hidden_folder: PathBuf,
    /// Where in the sink's folder it will be shown.
    place: PathBuf,
    writer: SerializedFileWriter<File>,
    /// The next row group: each column's pieces.
    columns: Vec<Vec<ColumnData>>,
    buffered: usize,
}

impl Part {
    pub fn create(hidden: &Path, place: PathBuf, table: &Table) -> io::Result<Self> {
        let hidden_folder = hidden.parent().unwrap_or(hidden).to_owned();
        let file = File::create_new(hidden).in_file(&hidden_folder)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_data_page_size_limit(PIECE_BYTES)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .build();
        let writer = SerializedFileWriter::new(file, columns::schema(table)?, Arc::new(properties));
        let writer = writer.in_file(&hidden_folder)?;
        let columns = table.columns.iter().map(|_| Vec::new()).collect();
        Ok(Self { hidden_folder, place, writer, columns, buffered: 0 })
    }

    pub fn append(&mut self, rows: &TableRows, spare: &mut Spare) {
        for (pieces, more) in self.columns.iter_mut().zip(&rows.columns) {
            self.buffered += more.bytes.len();
            match pieces.last_mut() {
                Some(last) if last.bytes.len() + more.bytes.len() <= PIECE_BYTES => {
                    last.bytes.extend_from_slice(&more.bytes)
                }
                last => {
                    // The first starts small, since most of many tables get few rows.
                    let mut bytes = match last {
                        None => Vec::new(),
                        Some(_) => spare.pop().unwrap_or_else(|| Vec::with_capacity(PIECE_BYTES)),
                    };
                    bytes.extend_from_slice(&more.bytes);
                    pieces.push(ColumnData::holding(more.kind, bytes));
                }
            }
        }
    }

    pub fn buffered(&self) -> usize {
        self.buffered
    }

    pub fn write_row_group(&mut self, spare: &mut Spare) -> io::Result<()> {
        self.buffered = 0;
        let mut write = || {
            let mut group = self.writer.next_row_group()?;
            for pieces in &mut self.columns {
                let mut chunk = group.next_column()?.expect("the file has the table's columns");
                for (index, mut piece) in pieces.drain(..).enumerate() {
                    columns::write(&piece, &mut chunk)?;
                    if index > 0 && piece.bytes.capacity() == PIECE_BYTES {
                        piece.bytes.clear();
                        spare.push(piece.bytes);
                    }
                }
                chunk.close()?;
            }
            group.close().map(drop)
        };
        write().in_file(&self.hidden_folder)
    }

    /// Makes it whole and durable, and gives its place.
    pub fn finish(mut self, spare: &mut Spare) -> io::Result<PathBuf> {
        if self.buffered() > 0 {
            self.write_row_group(spare)?;
        }
        let file = self.writer.into_inner().in_file(&self.hidden_folder)?;
        file.sync_data().in_file(&self.hidden_folder)?;
        Ok(self.place)
    }
}
