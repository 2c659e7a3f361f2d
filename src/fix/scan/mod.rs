//! The scanner: one pass over a frame finds every field and sums the checksum.
//!
//! The SIMD scanners handle regular messages and give up on the rest: a data field, a secret, a
//! malformed or very long tag. The scalar scanner is the reference, and takes over from them.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod blocks;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;
mod special;
#[cfg(target_arch = "x86_64")]
mod sse2;
#[cfg(test)]
mod tests;

use special::SpecialTags;

use super::SOH;
use super::dictionary::Dictionaries;
use super::message::Message;
use super::tag::{self, Tag};

/// An implementation of the scanner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    Avx512,
    Avx2,
    /// SSE2 on x86-64, NEON on AArch64.
    Baseline,
    Scalar,
}

/// Fills the index and gives the field count and the sum of all bytes, or gives up. The bytes end
/// with SOH.
type FastScan = fn(&[u8], &SpecialTags, &mut Index) -> Option<(usize, u8)>;

impl Simd {
    /// Fastest first.
    pub const ALL: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Baseline, Self::Scalar];

    pub fn best() -> Self {
        Self::ALL.into_iter().find(|simd| simd.is_supported()).unwrap_or(Self::Scalar)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Baseline => "baseline",
            Self::Scalar => "scalar",
        }
    }

    pub fn is_supported(self) -> bool {
        self.implementation().is_some()
    }

    fn implementation(self) -> Option<FastScan> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx512::detect(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => avx2::detect(),
            #[cfg(target_arch = "x86_64")]
            Self::Baseline => Some(sse2::scan),
            #[cfg(target_arch = "aarch64")]
            Self::Baseline => Some(neon::scan),
            Self::Scalar => Some(|_, _, _| None),
            #[cfg(not(target_arch = "x86_64"))]
            _ => None,
        }
    }
}

/// Why bytes are not a well-formed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Garbled {
    #[error("{length} bytes that start no FIX message")]
    Junk { length: usize },
    #[error("the connection ended {length} bytes into a message")]
    CutShort { length: usize },
    #[error(
        "a message with BodyLength={declared} does not end within the limit of {limit} bytes (--limit.message)"
    )]
    TooLong { declared: u64, limit: usize },
    #[error("the field at byte {offset} has no numeric tag")]
    Tag { offset: usize },
    #[error("data field {tag} is not as long as its length field says")]
    DataLength { tag: Tag },
    #[error("Header Fields out of order")]
    HeaderOrder,
    #[error("the message does not end with a numeric CheckSum")]
    Trailer,
    #[error("Expected BodyLength={actual}, Received BodyLength={declared}")]
    BodyLength { actual: usize, declared: u64 },
    #[error("Expected CheckSum={actual}, Received CheckSum={declared}")]
    CheckSum { actual: u8, declared: u64 },
}

/// Scratch space for one message's fields. The three vectors have equal length.
#[derive(Default)]
struct Index {
    tags: Vec<Tag>,
    starts: Vec<u32>,
    ends: Vec<u32>,
}

impl Index {
    /// The shortest field is `1=` and SOH. The slack lets SIMD code store whole vectors.
    const fn slots_for(message_bytes: usize) -> usize {
        message_bytes / 3 + 64
    }

    #[inline]
    fn has_room_for(&self, bytes: &[u8]) -> bool {
        self.tags.len() >= Self::slots_for(bytes.len())
    }

    #[cold]
    fn grow(&mut self, slots: usize) {
        self.tags.resize(slots, Tag(0));
        self.starts.resize(slots, 0);
        self.ends.resize(slots, 0);
    }
}

pub struct Scanner {
    fast: FastScan,
    special: SpecialTags,
    index: Index,
}

#[derive(Clone, Copy, Debug)]
pub struct Scanned<'a> {
    pub message: Message<'a>,
    /// Whether the scalar scanner read it, in which case it may hold a secret.
    pub irregular: bool,
    sum: u8,
}

impl Scanner {
    /// The message length that the index is first sized for. It grows for longer ones.
    const USUAL_MESSAGE_BYTES: usize = 4 << 10;

    /// Makes a scanner for the data fields that the dictionaries define.
    pub fn new(simd: Simd, dictionaries: &Dictionaries) -> Self {
        let fast = simd.implementation().expect("the configuration refuses an unsupported scanner");
        let mut index = Index::default();
        index.grow(Index::slots_for(Self::USUAL_MESSAGE_BYTES));
        Self { fast, special: SpecialTags::new(dictionaries), index }
    }

    /// Makes room now for messages of this length.
    pub fn prepare(&mut self, message_bytes: usize) {
        self.index.grow(Index::slots_for(message_bytes).max(self.index.tags.len()));
    }

    /// Indexes one frame, which must be shorter than 2 GiB.
    #[inline(always)]
    pub fn scan<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Scanned<'a>, Garbled> {
        if bytes.last() != Some(&SOH) || i32::try_from(bytes.len()).is_err() {
            return Err(Garbled::Trailer);
        }
        if !self.index.has_room_for(bytes) {
            self.index.grow(Index::slots_for(bytes.len()).next_power_of_two());
        }
        let regular = (self.fast)(bytes, &self.special, &mut self.index);
        let (count, sum) = match regular {
            Some(found) => found,
            None => scalar::scan(bytes, &self.special, &mut self.index)?,
        };
        let Index { tags, starts, ends } = &self.index;
        let message =
            Message { bytes, tags: &tags[..count], starts: &starts[..count], ends: &ends[..count] };
        match *message.tags {
            [tag::BEGIN_STRING, tag::BODY_LENGTH, tag::MSG_TYPE, .., tag::CHECK_SUM] => {
                Ok(Scanned { message, irregular: regular.is_none(), sum })
            }
            [tag::BEGIN_STRING, tag::BODY_LENGTH, tag::MSG_TYPE, ..] => Err(Garbled::Trailer),
            _ => Err(Garbled::HeaderOrder),
        }
    }
}

impl Scanned<'_> {
    /// Checks BodyLength and CheckSum.
    #[inline(always)]
    pub fn check_integrity(&self) -> Result<(), Garbled> {
        let message = &self.message;
        let last = message.tags.len() - 1;
        let body_end = message.ends[last - 1] as usize;
        let actual = body_end - message.ends[1] as usize;
        let declared = message.unsigned(1).ok_or(Garbled::HeaderOrder)?;
        if declared != actual as u64 {
            return Err(Garbled::BodyLength { actual, declared });
        }
        let without =
            |trailer: &[u8]| trailer.iter().fold(self.sum, |sum, byte| sum.wrapping_sub(*byte));
        let trailer = &message.bytes[body_end + 1..];
        // The usual length is spelled out so that its sum is unrolled.
        let actual =
            <&[u8; 7]>::try_from(trailer).map_or_else(|_| without(trailer), |usual| without(usual));
        let declared = message.unsigned(last).ok_or(Garbled::Trailer)?;
        if declared != u64::from(actual) {
            return Err(Garbled::CheckSum { actual, declared });
        }
        Ok(())
    }
}
