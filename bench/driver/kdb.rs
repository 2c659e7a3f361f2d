//! The least of a kdb+ server. While the clock runs it counts rows and acknowledges them; it keeps
//! what it read, and decodes that afterwards.

use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::Result;
use crate::corpus::Kind;
use crate::link::unless_blocked;

const HEADER_BYTES: usize = 8;
const SYNC: u8 = 1;
const CAPABILITY: u8 = 3;
const LIST: u8 = 0;
const SYMBOL: u8 = 11;
const SYMBOL_ATOM: u8 = SYMBOL.wrapping_neg();
/// The response `::`.
const DONE: &[u8] = b"\x01\x02\0\0\x0a\0\0\0\x65\0";
/// The response `'nyi`, for all but an update. Handlers carry on without the table's `meta`.
const REFUSED: &[u8] = b"\x01\x02\0\0\x0d\0\0\0\x80nyi\0";
/// More than any row of the corpus takes, and than any call's header.
const ROW_BYTES: usize = 128;
const CALL_BYTES: usize = 128;
/// A run with more calls than this has many rows in each.
const SMALL_CALLS: usize = 1 << 20;

pub struct Receiver {
    stream: TcpStream,
    bytes: Vec<u8>,
    pub filled: usize,
    parsed: usize,
    greeted: bool,
    owed: Vec<u8>,
    pub rows: usize,
}

impl Receiver {
    /// Room for `rows`, touched now so that no page fault is timed.
    pub fn space(rows: usize) -> Vec<u8> {
        vec![1; rows * ROW_BYTES + rows.min(SMALL_CALLS) * CALL_BYTES + 4096]
    }

    pub fn new(stream: TcpStream, bytes: Vec<u8>) -> Self {
        Self { stream, bytes, filled: 0, parsed: 0, greeted: false, owed: Vec::new(), rows: 0 }
    }

    pub fn hang_up(&self) -> Result<()> {
        Ok(self.stream.shutdown(Shutdown::Both)?)
    }

    pub fn start_again(&mut self, stream: TcpStream) {
        *self = Self::new(stream, std::mem::take(&mut self.bytes));
    }

    /// Reads what has come, without interpreting it. Returns the total so far.
    pub fn fill(&mut self) -> Result<usize> {
        match unless_blocked(self.stream.read(&mut self.bytes[self.filled..]))? {
            Some(0) => return Err("the handler left kdb+, or sent it too much".into()),
            Some(count) => self.filled += count,
            None => {}
        }
        Ok(self.filled)
    }

    /// Answers the calls of the previous poll, so that the caller has timed them first, then
    /// counts the rows that have come since.
    pub fn poll(&mut self) -> Result<usize> {
        self.answer()?;
        self.fill()?;
        if !self.greeted {
            let Some(end) = self.bytes[..self.filled].iter().position(|&byte| byte == 0) else {
                return Ok(0);
            };
            self.bytes.copy_within(end + 1..self.filled, 0);
            self.filled -= end + 1;
            self.greeted = true;
            self.owed.push(CAPABILITY);
        }
        while let Some(call) = whole_call(&self.bytes[self.parsed..self.filled]) {
            self.parsed += call.len();
            let mut reader = Reader(&call[HEADER_BYTES..]);
            if reader.update().is_none() {
                self.owed.extend(REFUSED);
            } else if call[1] == SYNC {
                self.rows += reader.vector().ok_or("an update with no columns")?.1;
                self.owed.extend(DONE);
            } else {
                return Err("the handler asked for no acknowledgement".into());
            }
        }
        Ok(self.rows)
    }

    pub fn answer(&mut self) -> Result<()> {
        self.stream.write_all(&self.owed)?;
        self.owed.clear();
        Ok(())
    }

    /// Each covers every type and value but the receive time, however the rows were batched.
    pub fn row_hashes(&self, kind: &Kind) -> Result<Vec<u64>> {
        let mut hashes = Vec::with_capacity(self.rows);
        let mut rest = &self.bytes[..self.parsed];
        while let Some(call) = whole_call(rest) {
            rest = &rest[call.len()..];
            let mut reader = Reader(&call[HEADER_BYTES..]);
            if let Some(columns) = reader.update() {
                let rows = reader.hash_rows(kind).filter(|_| columns == kind.columns.len());
                let rows = rows.ok_or("an update does not have the table's columns")?;
                hashes.extend(rows.iter().map(Hasher::finish));
            }
        }
        Ok(hashes)
    }
}

fn whole_call(bytes: &[u8]) -> Option<&[u8]> {
    let length = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?) as usize;
    bytes.get(..length.max(HEADER_BYTES))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// The type and length from a vector's header.
    fn vector(&mut self) -> Option<(u8, usize)> {
        let header = self.take(6)?;
        Some((header[0], u32::from_le_bytes(*header.last_chunk()?) as usize))
    }

    fn symbol(&mut self) -> Option<&'a [u8]> {
        self.take(self.0.iter().position(|&byte| byte == 0)? + 1)
    }

    /// A symbol or a string: q calls a function named by either.
    fn name(&mut self) -> Option<&'a [u8]> {
        if self.0.first() == Some(&SYMBOL_ATOM) {
            self.take(1)?;
            return self.symbol()?.strip_suffix(b"\0");
        }
        let (_, length) = self.vector()?;
        self.take(length)
    }

    /// If this is `(.u.upd; table; columns)`, moves to the first column and returns their number.
    fn update(&mut self) -> Option<usize> {
        if self.vector()? != (LIST, 3) || self.name()? != b".u.upd" {
            return None;
        }
        self.name()?;
        Some(self.vector()?.1)
    }

    fn hash_rows(&mut self, kind: &Kind) -> Option<Vec<DefaultHasher>> {
        let mut rows = vec![DefaultHasher::new(); Reader(self.0).vector()?.1];
        for column in &kind.columns {
            let (wire_type, _) = self.vector().filter(|&(_, length)| length == rows.len())?;
            for row in &mut rows {
                let value = match column.letter {
                    's' => self.symbol()?,
                    'C' => self.vector().and_then(|(_, length)| self.take(length))?,
                    'c' => self.take(1)?,
                    'i' | 'd' => self.take(4)?,
                    _ => self.take(8)?,
                };
                row.write_u8(wire_type);
                if column.tag != 0 {
                    row.write_usize(value.len());
                    row.write(value);
                }
            }
        }
        self.0.is_empty().then_some(rows)
    }
}
