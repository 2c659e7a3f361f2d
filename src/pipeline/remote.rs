//! A handle onto running sessions, for any thread that may block.

use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use super::queue::{Command, Ledger, NotQueued, Operation, Status, Submission, Submitted, Vetter};
use super::scribe::Logbook;
use super::stats::SessionStats;
use crate::base::clock::UnixNanos;
use crate::base::mutex::lock;
use crate::base::wake::Waker;
use crate::session::record::Position;
use crate::session::settings::{SessionId, SessionSettings};
use crate::store::{Item, Journal, Reader, StoreError};

/// How long a session may take over a command.
const PATIENCE: Duration = Duration::from_secs(20);
/// On a full disk a command is done at once, or waits behind one that needs room.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(2);

/// Cheap to clone. It may outlive the handler, and then refuses.
#[derive(Clone)]
pub struct Remote(pub(super) Arc<[SessionRemote]>);

impl Remote {
    /// In the session file's order.
    pub fn sessions(&self) -> &[SessionRemote] {
        &self.0
    }

    /// The index of the session with this full name, or of the only one with this CompID.
    pub fn resolve(&self, name: &str) -> Result<usize, String> {
        SessionId::find(self.0.iter().map(|session| &session.settings.id), name)
    }
}

pub struct SessionRemote {
    /// In full.
    pub name: String,
    pub settings: SessionSettings,
    pub stats: Arc<SessionStats>,
    pub journal: Journal,
    pub log: Logbook,
    pub(super) vetter: Mutex<Vetter>,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    /// `--journal.sync always`
    pub(super) sync_first: bool,
}

/// Why an operation was not done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotDone {
    #[error("{0}")]
    Refused(&'static str),
    #[error("the handler is stopping")]
    Stopping,
    #[error("it did not answer in time, and may yet do it")]
    TimedOut,
    #[error(
        "the journal's disk is full; it will be done once there is room, unless the handler stops \
         first"
    )]
    DiskFull,
}

impl SessionRemote {
    /// Validates and queues without waiting for the session. The message is safe from a kill once
    /// a [`Feed`] has shown it, or [`Operation::Flush`] has been answered.
    pub fn submit(&self, submission: &Submission) -> Result<Submitted, NotQueued> {
        let Submission { id, fields, ttl } = *submission;
        let now = UnixNanos::now();
        let fields = self.vet(id, fields, now);
        let nanos = ttl.map(|ttl| i64::try_from(ttl.as_nanos()).unwrap_or(i64::MAX));
        let expires = nanos.map(|nanos| UnixNanos(now.0.saturating_add(nanos)));
        self.submitter().submit(id, fields, now, expires)
    }

    /// Every other use of the queue waits until it is dropped.
    pub fn submitter(&self) -> Submitter<'_> {
        Submitter { ledger: lock(&self.ledger), stats: &self.stats }
    }

    /// A refusal is stored, but not on a full disk, where every later command would wait behind it.
    pub fn vet(&self, id: &str, fields: &str, now: UnixNanos) -> Vetted {
        Vetter::check_id(id)?;
        let checked = lock(&self.vetter).check(fields, now);
        if let Err(reason) = &checked
            && !self.stats.view.is_disk_full()
        {
            lock(&self.ledger).store_refusal(id, Vetter::account(reason, fields), now);
        }
        checked
    }

    /// The status of a message that waits or left lately.
    pub fn find(&self, id: &str) -> Option<Status> {
        lock(&self.ledger).find(id)
    }

    /// Whether this call took it out of the queue. Waits until that is journaled.
    pub fn cancel(&self, id: &str) -> Result<bool, NotDone> {
        let cancelled = lock(&self.ledger).cancel(id);
        self.operate(Operation::Flush).map(|()| cancelled)
    }

    /// How many messages wait, and since when the oldest has.
    pub fn queue_depth(&self) -> (usize, Option<UnixNanos>) {
        lock(&self.ledger).depth()
    }

    /// Waits until it is done, and as safe as `--journal.sync` makes anything that is sent.
    pub fn operate(&self, operation: Operation) -> Result<(), NotDone> {
        let ((asker, answer), deadline) = (mpsc::channel(), Instant::now() + PATIENCE);
        lock(&self.ledger).command(Command::Operate(operation, asker));
        let end = loop {
            match answer.recv_timeout(FULL_DISK_PATIENCE) {
                Ok(answer) => break answer.map_err(NotDone::Refused)?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(NotDone::Stopping),
                Err(_) if self.stats.view.is_disk_full() => return Err(NotDone::DiskFull),
                Err(_) if Instant::now() > deadline => return Err(NotDone::TimedOut),
                Err(_) => {}
            }
        };
        while self.sync_first && self.journal.durable() < end {
            if Instant::now() > deadline {
                return Err(NotDone::TimedOut);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// All that the session journals from now on. A `waker` is woken whenever there is more, for
    /// as long as the handler runs; that costs the session a system call if its thread is parked.
    pub fn follow(&self, waker: Option<Waker>) -> Feed {
        let (journal, sync_first) = (self.journal.clone(), self.sync_first);
        let feed = Feed { reader: journal.reader(journal.written()), journal, sync_first };
        match waker {
            Some(waker) if sync_first => self.journal.watch_durable(waker),
            Some(waker) => lock(&self.ledger).command(Command::Watch(waker)),
            None => {}
        }
        feed
    }
}

/// The fields as they would be queued, or what is wrong with them.
pub type Vetted = Result<Box<[u8]>, String>;

/// Takes messages, and wakes the session once for them all when it is dropped.
pub struct Submitter<'a> {
    ledger: MutexGuard<'a, Ledger>,
    stats: &'a SessionStats,
}

impl Submitter<'_> {
    pub fn submit(
        &mut self,
        id: &str,
        fields: Vetted,
        now: UnixNanos,
        expires: Option<UnixNanos>,
    ) -> Result<Submitted, NotQueued> {
        if let Some(status) = self.ledger.find(id) {
            return Ok(Submitted::Known(status));
        } else if self.stats.view.is_disk_full() {
            return Err(NotQueued::DiskFull);
        }
        self.ledger.submit(id, fields.map_err(NotQueued::Invalid)?, now, expires)?;
        Ok(Submitted::New)
    }
}

impl Drop for Submitter<'_> {
    fn drop(&mut self) {
        self.ledger.feed_stage();
    }
}

/// A session's messages and its queue's steps, in the order that they happened: a message's
/// [`Step::Sent`](crate::store::Step::Sent), with its MsgSeqNum, comes before any reply to it.
/// It holds nothing back from retention.
pub struct Feed {
    reader: Reader,
    journal: Journal,
    sync_first: bool,
}

impl Feed {
    pub fn position(&self) -> Position {
        self.reader.position()
    }

    /// To a position that a feed of this journal has had.
    pub fn seek(&mut self, to: Position) {
        self.reader.seek(to);
    }

    pub fn skip_to_end(&mut self) {
        self.seek(self.position().max(self.limit()));
    }

    pub fn has_more(&self) -> bool {
        self.reader.position() < self.limit()
    }

    /// None when it has caught up. After an error it carries on from the journal's end.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, StoreError> {
        let limit = self.limit();
        self.reader.next_item_or_skip(limit)
    }

    fn limit(&self) -> Position {
        if self.sync_first { self.journal.durable() } else { self.journal.written() }
    }
}
