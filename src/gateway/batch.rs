//! A batch of Redis operations, sent as one call of batch.lua, which explains each.

use std::collections::HashSet;
use std::sync::LazyLock;

use redis::{Cmd, Connection, ErrorKind, RedisResult, Script, ServerErrorKind};

use super::DAY;
use super::listeners::{Admitted, ClaimedRequest};
use super::request::{Arrival, Reply};
use crate::base::clock::UnixNanos;
use crate::base::ids::Position;
use crate::source::fix::Status;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("batch.lua")));

/// How long other handlers ignore a published request that one handler has refused.
const REFUSAL_SECONDS: u64 = 5;

/// An operation whose answer the worker needs.
pub enum PendingOperation {
    Claim { session: usize, request: Admitted },
    Reply { cid: String, reply: String },
    Refusal { cid: String, reply: String },
    Repeat { cid: String },
    Acknowledgement { entry: String },
}

pub struct Batch {
    header: [String; 3],
    serial: u64,
    call: Cmd,
    operations: Vec<Option<PendingOperation>>,
    /// The score of the claims that await [`Self::keep_claims`].
    unsaved_score: Option<i64>,
}

impl Batch {
    pub fn new(prefix: &str, handler: &str) -> Self {
        let run = format!("{:016x}", fastrand::u64(..));
        let header = [prefix.to_owned(), handler.to_owned(), run];
        Self { header, serial: 0, call: Cmd::new(), operations: Vec::new(), unsaved_score: None }
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    fn operation(&mut self, name: &str, operation: Option<PendingOperation>) -> &mut Cmd {
        if self.is_empty() {
            self.serial += 1;
            self.call.clear();
            self.call.arg("EVALSHA").arg(SCRIPT.get_hash()).arg(0);
            self.call.arg(&self.header).arg(self.serial);
        }
        self.operations.push(operation);
        self.call.arg(name)
    }

    /// Takes the operations for sending, and leaves the batch empty.
    pub fn seal(&mut self) -> SealedBatch {
        let operations = std::mem::take(&mut self.operations);
        SealedBatch { call: self.call.get_packed_command(), operations }
    }

    pub fn claimed_cids(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().filter_map(|operation| match operation {
            Some(PendingOperation::Claim { request, .. }) => Some(&*request.claim.cid),
            _ => None,
        })
    }

    pub fn reply(&mut self, cid: String, reply: String) {
        let operation = PendingOperation::Reply { cid: cid.clone(), reply: reply.clone() };
        self.operation("reply", Some(operation)).arg(cid).arg(reply);
    }

    pub fn store(&mut self, cid: &str, reply: &str) {
        self.operation("store", None).arg(cid).arg(reply);
    }

    pub fn publish(&mut self, cid: &str, reply: &str) {
        self.operation("publish", None).arg(cid).arg(reply);
    }

    pub fn repeat(&mut self, cid: &str, reply: &str) {
        let operation = PendingOperation::Repeat { cid: cid.to_owned() };
        self.operation("publish", Some(operation)).arg(cid).arg(reply);
    }

    /// [`Self::keep_claims`] must follow a journal's last claim.
    pub fn claim(&mut self, arrival: &Arrival, session: usize, journal: &str, request: Admitted) {
        let claim = &request.claim;
        if self.unsaved_score != Some(score(claim)) {
            self.keep_claims(journal);
            self.unsaved_score = Some(score(claim));
        }
        let entry = Reply::new(&claim.cid, Status::Queued);
        let entry = entry.about(claim.fields().msg_type(), &claim.message).json();
        let stored = claim.json();
        let call = self.operation("claim", Some(PendingOperation::Claim { session, request }));
        call.arg(&arrival.cid).arg(&arrival.fingerprint).arg(entry).arg(stored);
    }

    pub fn keep_claims(&mut self, journal: &str) {
        if let Some(score) = self.unsaved_score.take() {
            self.operation("keep", None).arg(journal).arg(score);
        }
    }

    pub fn forget(&mut self, journal: &str, claim: &ClaimedRequest) {
        self.operation("forget", None).arg(journal).arg(score(claim)).arg(claim.json());
    }

    /// Refuses a request. `foreign` names a session that this handler lacks; a handler that has it
    /// answers instead.
    pub fn refuse(&mut self, arrival: &Arrival, foreign: Option<&str>, error: &str) {
        let Arrival { cid, fingerprint, entry, .. } = arrival;
        let reply = Reply::new(cid, Status::SendError).because(error).json();
        let seconds = if entry.is_some() { DAY.as_secs() } else { REFUSAL_SECONDS };
        let operation = PendingOperation::Refusal { cid: cid.clone(), reply: reply.clone() };
        let call = self.operation("refuse", Some(operation));
        call.arg(cid).arg(fingerprint).arg(seconds).arg(foreign.unwrap_or_default()).arg(reply);
    }

    pub fn acknowledge(&mut self, arrival: &Arrival) {
        if let Some(entry) = &arrival.entry {
            let operation = PendingOperation::Acknowledgement { entry: entry.clone() };
            self.operation("acknowledge", Some(operation)).arg(entry);
        }
    }

    /// Records that the journal is processed up to `position`, and up to `time`.
    pub fn advance(&mut self, journal: &str, position: Position, time: UnixNanos) {
        self.operation("advance", None).arg(journal).arg(position.0).arg(millis(time));
    }

    pub fn announce(&mut self, session: &str) {
        self.operation("announce", None).arg(session);
    }
}

/// An encoded batch. It is safe to send again after any error, until a later one has been sent.
pub struct SealedBatch {
    call: Vec<u8>,
    operations: Vec<Option<PendingOperation>>,
}

impl SealedBatch {
    pub fn send(&self, connection: &mut Connection) -> RedisResult<()> {
        connection.send_packed_command(&self.call)
    }

    /// Waits for the answers to [`Self::send`].
    pub fn answers(&self, connection: &mut Connection) -> RedisResult<Vec<u8>> {
        match read_answers(connection) {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                SCRIPT.load(connection)?;
                self.send(connection)?;
                read_answers(connection)
            }
            outcome => outcome,
        }
    }

    /// Pairs each pending operation with its answer.
    pub fn conclude(self, answers: &[u8]) -> impl Iterator<Item = (PendingOperation, bool)> {
        let operations = self.operations.into_iter().enumerate();
        operations.filter_map(|(at, operation)| Some((operation?, answers.get(at) == Some(&b'1'))))
    }
}

fn read_answers(connection: &mut Connection) -> RedisResult<Vec<u8>> {
    Ok(redis::from_redis_value(connection.recv_response()?.extract_error()?)?)
}

/// Parses the claims in the members of `live:`, without those that were forgotten.
pub fn live_claims(members: &[String]) -> impl Iterator<Item = ClaimedRequest> {
    let forgotten: HashSet<_> = members.iter().filter_map(|it| it.strip_prefix('-')).collect();
    let kept = members.iter().filter(|it| !it.starts_with('-')).flat_map(|it| it.lines());
    let live = kept.filter(move |claim| !forgotten.contains(claim));
    live.filter_map(|claim| serde_json::from_str(claim).ok())
}

/// When Redis may drop a claim, rounded up to a second so that a batch's claims share a member.
fn score(claim: &ClaimedRequest) -> i64 {
    (millis(claim.latest_end()) / 1000 + 1) * 1000
}

/// A score is a double, which cannot hold nanoseconds.
fn millis(time: UnixNanos) -> i64 {
    time.0 / 1_000_000
}
