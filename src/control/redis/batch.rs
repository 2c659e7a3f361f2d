//! A turn's operations on Redis, as a call of batch.lua, which explains each.

use std::collections::HashSet;
use std::sync::LazyLock;

use redis::{Cmd, Connection, ErrorKind, RedisResult, Script, ServerErrorKind};

use super::DAY;
use super::desk::Admitted;
use super::listeners::Ticket;
use super::request::{Arrival, Reply};
use crate::base::clock::UnixNanos;
use crate::pipeline::Status;
use crate::session::record::Position;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("batch.lua")));

/// How long other handlers hold back from a published request that one has refused.
const REFUSAL_SECONDS: u64 = 5;

/// What to do with an operation's answer.
pub enum Sequel {
    Claim { desk: usize, request: Admitted },
    Reply { cid: String, reply: String },
    Refusal { cid: String, reply: String },
    Repeat { cid: String },
}

pub struct Batch {
    header: [String; 3],
    serial: u64,
    call: Cmd,
    sequels: Vec<Option<Sequel>>,
    /// The score of the tickets that await [`Self::keep_tickets`].
    unkept: Option<i64>,
}

impl Batch {
    pub fn new(prefix: &str, handler: &str) -> Self {
        let run = format!("{:016x}", fastrand::u64(..));
        let header = [prefix.to_owned(), handler.to_owned(), run];
        Self { header, serial: 0, call: Cmd::new(), sequels: Vec::new(), unkept: None }
    }

    pub fn is_empty(&self) -> bool {
        self.sequels.is_empty()
    }

    fn operation(&mut self, name: &str, sequel: Option<Sequel>) -> &mut Cmd {
        if self.is_empty() {
            self.serial += 1;
            self.call.clear();
            self.call
                .arg("EVALSHA")
                .arg(SCRIPT.get_hash())
                .arg(0)
                .arg(&self.header)
                .arg(self.serial);
        }
        self.sequels.push(sequel);
        self.call.arg(name)
    }

    /// Leaves it empty, for the next turn.
    pub fn seal(&mut self) -> Sealed {
        Sealed { call: self.call.get_packed_command(), sequels: std::mem::take(&mut self.sequels) }
    }

    pub fn claimed_cids(&self) -> impl Iterator<Item = &str> {
        self.sequels.iter().filter_map(|sequel| match sequel {
            Some(Sequel::Claim { request, .. }) => Some(&*request.ticket.cid),
            _ => None,
        })
    }

    pub fn reply(&mut self, cid: String, reply: String) {
        let sequel = Sequel::Reply { cid: cid.clone(), reply: reply.clone() };
        self.operation("reply", Some(sequel)).arg(cid).arg(reply);
    }

    pub fn store(&mut self, cid: &str, reply: &str) {
        self.operation("store", None).arg(cid).arg(reply);
    }

    pub fn publish(&mut self, cid: &str, reply: &str) {
        self.operation("publish", None).arg(cid).arg(reply);
    }

    pub fn repeat(&mut self, cid: &str, reply: &str) {
        self.operation("publish", Some(Sequel::Repeat { cid: cid.to_owned() })).arg(cid).arg(reply);
    }

    /// [`Self::keep_tickets`] must follow a journal's last claim.
    pub fn claim(&mut self, arrival: &Arrival, desk: usize, journal: &str, request: Admitted) {
        let ticket = &request.ticket;
        if self.unkept != Some(score(ticket)) {
            self.keep_tickets(journal);
            self.unkept = Some(score(ticket));
        }
        let entry = Reply::new(&ticket.cid, Status::Queued);
        let entry = entry.about(ticket.fields().msg_type(), &ticket.message).json();
        let stored = ticket.json();
        let call = self.operation("claim", Some(Sequel::Claim { desk, request }));
        call.arg(&arrival.cid).arg(&arrival.fingerprint).arg(entry).arg(stored);
    }

    pub fn keep_tickets(&mut self, journal: &str) {
        if let Some(score) = self.unkept.take() {
            self.operation("keep", None).arg(journal).arg(score);
        }
    }

    pub fn forget(&mut self, journal: &str, ticket: &Ticket) {
        self.operation("forget", None).arg(journal).arg(score(ticket)).arg(ticket.json());
    }

    /// `foreign` is a session that this handler lacks; another that has it will answer.
    pub fn refuse(&mut self, arrival: &Arrival, foreign: Option<&str>, error: &str) {
        let Arrival { cid, fingerprint, entry, .. } = arrival;
        let reply = Reply::new(cid, Status::SendError).because(error).json();
        let seconds = if entry.is_some() { DAY.as_secs() } else { REFUSAL_SECONDS };
        let sequel = Sequel::Refusal { cid: cid.clone(), reply: reply.clone() };
        let call = self.operation("refuse", Some(sequel));
        call.arg(cid).arg(fingerprint).arg(seconds).arg(foreign.unwrap_or_default()).arg(reply);
    }

    pub fn acknowledge(&mut self, arrival: &Arrival) {
        if let Some(entry) = &arrival.entry {
            self.operation("acknowledge", None).arg(entry);
        }
    }

    /// All that the journal held at `time`, and all before `position`, has been dealt with.
    pub fn advance(&mut self, journal: &str, position: Position, time: UnixNanos) {
        self.operation("advance", None).arg(journal).arg(position.0).arg(millis(time));
    }

    pub fn announce(&mut self, session: &str) {
        self.operation("announce", None).arg(session);
    }
}

/// A batch on its way. It is safe to send again after any error, until a later one has been sent.
pub struct Sealed {
    call: Vec<u8>,
    sequels: Vec<Option<Sequel>>,
}

impl Sealed {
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

    /// Pairs each sequel with its answer.
    pub fn conclude(self, answers: &[u8]) -> impl Iterator<Item = (Sequel, bool)> {
        let sequels = self.sequels.into_iter().enumerate();
        sequels.filter_map(|(at, sequel)| Some((sequel?, answers.get(at) == Some(&b'1'))))
    }
}

fn read_answers(connection: &mut Connection) -> RedisResult<Vec<u8>> {
    Ok(redis::from_redis_value(connection.recv_response()?.extract_error()?)?)
}

/// The tickets that the members of `live:` hold, less those that were forgotten.
pub fn live_tickets(members: &[String]) -> impl Iterator<Item = Ticket> {
    let forgotten: HashSet<_> = members.iter().filter_map(|it| it.strip_prefix('-')).collect();
    let kept = members.iter().filter(|it| !it.starts_with('-')).flat_map(|it| it.lines());
    let live = kept.filter(move |line| !forgotten.contains(line));
    live.filter_map(|line| serde_json::from_str(line).ok())
}

/// When Redis may let it go: at a whole second, so that a turn's tickets mostly share a member.
fn score(ticket: &Ticket) -> i64 {
    (millis(ticket.latest_end()) / 1000 + 1) * 1000
}

/// A score is a double, which cannot hold nanoseconds.
fn millis(time: UnixNanos) -> i64 {
    time.0 / 1_000_000
}
