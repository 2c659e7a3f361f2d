//! Cuts received bytes into TLS records.

use std::io::{self, Read};
use std::ops::Range;

use rustls::{ContentType, InvalidMessage};

pub const HEADER_BYTES: usize = 5;
pub const MAX_PLAINTEXT: usize = 1 << 14;
/// The limit of TLS 1.2, which is the larger.
const MAX_BODY: usize = MAX_PLAINTEXT + 2048;

pub fn header(kind: ContentType, length: usize) -> [u8; HEADER_BYTES] {
    let [high, low] = (length as u16).to_be_bytes();
    [kind.into(), 3, 3, high, low]
}

pub struct Received {
    pub bytes: Box<[u8]>,
    unread: Range<usize>,
}

impl Received {
    pub fn new() -> Self {
        // Ones, since zeroed memory would not be faulted in until the first read.
        Self { bytes: vec![1; 2 * (HEADER_BYTES + MAX_BODY)].into(), unread: 0..0 }
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    /// Takes the next record if it is whole, and says where it lies until the next `fill`.
    pub fn next_record(&mut self) -> Result<Option<Range<usize>>, InvalidMessage> {
        let Some(&[kind, major, _, high, low]) = self.unread().first_chunk() else {
            return Ok(None);
        };
        let length = usize::from(u16::from_be_bytes([high, low]));
        if matches!(kind.into(), ContentType::Unknown(_)) {
            return Err(InvalidMessage::InvalidContentType);
        } else if major != 3 {
            return Err(InvalidMessage::UnknownProtocolVersion);
        } else if length > MAX_BODY {
            return Err(InvalidMessage::MessageTooLarge);
        }
        let record = self.unread.start..self.unread.start + HEADER_BYTES + length;
        if record.end > self.unread.end {
            return Ok(None);
        }
        self.unread.start = record.end;
        Ok(Some(record))
    }

    /// Reads once, when no whole record is left. Gives 0 once the peer has closed.
    pub fn fill(&mut self, wire: &mut dyn Read) -> io::Result<usize> {
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let count = wire.read(&mut self.bytes[self.unread.end..])?;
        self.unread.end += count;
        Ok(count)
    }
}
