//! Fingerprints of trades. Two reports are of the same trade event if their IDs and all other
//! fields are equal, apart from those that only describe the delivery.
//!
//! Journals store fingerprints, so a change to how they are made is a change of format.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::base::memory::prefaulted;
use crate::fix::message::{Message, PREPARED_BYTES};
use crate::fix::msg_type;
use crate::fix::shape::ShapeCache;
use crate::fix::tag::{self, Tag};

const SHAPES: usize = 16;
const USUAL_RUNS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Trade {
    pub fingerprint: Fingerprint,
    /// It is marked as possibly sent before, or answers a request.
    pub may_be_repeat: bool,
    /// It has a TransactTime or a TradeDate, so no trade of another day can look like it.
    pub is_dated: bool,
}

/// Whether a field may differ between a report and its repeat.
fn is_incidental(tag: Tag) -> bool {
    tag.is_set_by_session()
        || matches!(
            tag.0,
            // PossResend, signatures, encryption, hops and the rest of a header's own times.
            97 | 89..=91 | 93 | 369 | 370 | 627..=630
            // Text.
            | 58 | 354 | 355
            // The request that a report answers, and its place among the answers.
            | 263 | 325 | 568 | 570 | 584 | 748 | 790 | 797 | 911 | 912
            // Application sequencing.
            | 1180 | 1181 | 1350 | 1352
        )
}

/// Where the fields that matter are, in the messages of one shape.
struct Plan {
    /// Runs of fields that are not incidental.
    runs: Vec<Range<usize>>,
    ids: Vec<usize>,
    /// Fields whose `Y` says that the report may have been sent before.
    repeat_flags: Vec<usize>,
    answers_request: bool,
    is_dated: bool,
}

impl Plan {
    fn new() -> Self {
        Self {
            runs: prefaulted(USUAL_RUNS),
            ids: prefaulted(USUAL_RUNS),
            repeat_flags: prefaulted(USUAL_RUNS),
            answers_request: false,
            is_dated: false,
        }
    }

    fn fill(&mut self, tags: &[Tag]) {
        self.runs.clear();
        self.ids.clear();
        self.repeat_flags.clear();
        self.answers_request = tags.contains(&tag::TRADE_REQUEST_ID);
        self.is_dated = tags.contains(&tag::TRANSACT_TIME) || tags.contains(&tag::TRADE_DATE);
        for (index, &tag) in tags.iter().enumerate() {
            match tag {
                tag::EXEC_ID | tag::TRADE_REPORT_ID | tag::TRADE_ID => self.ids.push(index),
                tag::POSS_DUP_FLAG | tag::POSS_RESEND | tag::PREVIOUSLY_REPORTED => {
                    self.repeat_flags.push(index)
                }
                _ => {}
            }
            match self.runs.last_mut() {
                _ if is_incidental(tag) => {}
                Some(run) if run.end == index => run.end += 1,
                _ => self.runs.push(index..index + 1),
            }
        }
    }
}

pub struct Fingerprinter {
    plans: ShapeCache<Plan>,
    joined: Vec<u8>,
}

impl Default for Fingerprinter {
    fn default() -> Self {
        Self { plans: ShapeCache::new(SHAPES, |_| Plan::new()), joined: prefaulted(PREPARED_BYTES) }
    }
}

impl Fingerprinter {
    #[inline]
    pub fn read(&mut self, message: &Message) -> Trade {
        let (shape, is_known) = self.plans.find(0, message);
        if !is_known {
            shape.clear();
            shape.value.fill(message.tags);
            shape.store(0, message);
        }
        let plan = &shape.value;
        // BeginString is incidental, so every run has a field before it.
        let bytes_of = |run: &Range<usize>| {
            &message.bytes[message.ends[run.start - 1] as usize..message.ends[run.end - 1] as usize]
        };
        let has_id = plan.ids.iter().any(|&index| is_id(message.value(index)));
        let hash = match &plan.runs[..] {
            [only] if has_id => xxh3_64(bytes_of(only)),
            runs => {
                self.joined.clear();
                runs.iter().for_each(|run| self.joined.extend_from_slice(bytes_of(run)));
                if !has_id {
                    push_first_sending(message, &mut self.joined);
                }
                xxh3_64(&self.joined)
            }
        };
        let is_report = message.msg_type() == msg_type::TRADE_CAPTURE_REPORT;
        let is_flagged = plan.repeat_flags.iter().any(|&index| message.value(index) == b"Y");
        Trade {
            fingerprint: Fingerprint(hash ^ u64::from(is_report)),
            may_be_repeat: is_flagged || plan.answers_request,
            is_dated: plan.is_dated,
        }
    }
}

/// Whether the value is a real ID, and not a venue's placeholder for none.
#[inline]
fn is_id(value: &[u8]) -> bool {
    let placeholders: [&[u8]; 4] = [b"NONE", b"N/A", b"NA", b"-1"];
    !(value.iter().all(|&byte| byte == b'0')
        || placeholders.iter().any(|it| it.eq_ignore_ascii_case(value)))
}

/// Appends the original MsgSeqNum and SendingTime, which a resend keeps. Without an ID, two equal
/// reports may be two trades, so only a resend counts as a repeat.
#[cold]
fn push_first_sending(message: &Message, joined: &mut Vec<u8>) {
    let seq = message.number(tag::MSG_SEQ_NUM).unwrap_or(0);
    let original =
        message.get(tag::ORIG_SENDING_TIME).filter(|_| message.is_set(tag::POSS_DUP_FLAG));
    joined.extend(seq.to_le_bytes());
    joined.extend(original.or(message.get(tag::SENDING_TIME)).unwrap_or_default());
}
