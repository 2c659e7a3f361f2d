//! The agent that exchanges requests and replies with Redis, a batch at a time. It gathers the next
//! batch while Redis runs the previous one.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::{Batch, PendingOperation, SealedBatch, live_claims};
use super::connection::{RETRY_INTERVAL, RedisConnection};
use super::inbox::Inbox;
use super::reply_buffer::ReplyBuffer;
use super::request::Arrival;
use super::session_requests::{AdmitError, SessionRequests};
use super::undelivered::REPEAT_INTERVAL;
use super::{DAY, RedisSettings};
use crate::base::clock::{Now, UnixNanos};
use crate::base::throttle::Throttle;
use crate::runtime::Agent;
use crate::runtime::mailbox::Mailbox;
use crate::runtime::wake::{WaitSet, Waker};
use crate::source::fix::Sessions;
use crate::stats::SessionState;

/// The most requests in a batch. Small batches let Redis, session and counterparty work at once.
const MAX_REQUESTS: usize = 12;
/// How long a request waits if its session is not logged on, so a logged-on handler claims first.
const STANDBY_DELAY: Duration = Duration::from_millis(250);
/// How often Redis is told that this handler's sessions exist.
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// One session's requests on their way to its queue.
#[derive(Default)]
struct PendingRequests {
    /// Requests, each with its arrival time.
    waiting: VecDeque<(Instant, Arrival)>,
    /// Claims that Redis has yet to answer. A lost claim frees its cid and its identifier.
    open_claims: usize,
    /// The first request is blocked until the open claims are answered.
    is_blocked: bool,
    /// The session's requests of earlier runs have been read from Redis.
    is_resumed: bool,
}

pub struct Worker {
    settings: Arc<RedisSettings>,
    sessions: Sessions,
    changes: Mailbox<Sessions>,
    /// The sessions of a reload. They wait for the open claims, which name sessions by index.
    next_sessions: Option<Sessions>,
    /// Requests that wait for `next_sessions`.
    unrouted: Vec<Arrival>,
    redis: RedisConnection,
    inbox: Inbox,
    /// Indexed by session, as is `pending`.
    requests: Vec<SessionRequests>,
    pending: Vec<PendingRequests>,
    replies: ReplyBuffer,
    /// A batch that Redis failed on. It is sent again as it is.
    unanswered: Option<SealedBatch>,
    /// Set after a failure, until the poll that tries again.
    retry_at: Option<Instant>,
    announcements: Throttle,
    /// Limits the warnings about requests with no cid.
    warnings: Throttle,
    /// The last poll gathered requests while Redis worked, so this one need not.
    has_gathered: bool,
    /// Woken by every journal. It is armed only while a reply is awaited, so an unused gateway costs
    /// a session no system call.
    journals: Waker,
    was_idle: bool,
    has_parked: std::cell::Cell<bool>,
}

impl Worker {
    pub fn new(
        settings: RedisSettings,
        name: &str,
        changes: Mailbox<Sessions>,
        inbox: Inbox,
    ) -> io::Result<Self> {
        let settings = Arc::new(settings);
        Ok(Self {
            redis: RedisConnection::new(&settings, "the gateway"),
            inbox,
            requests: Vec::new(),
            pending: Vec::new(),
            replies: ReplyBuffer::new(Batch::new(&settings.prefix, name)),
            unanswered: None,
            retry_at: None,
            announcements: Throttle::new(ANNOUNCE_INTERVAL),
            warnings: Throttle::new(WARNING_INTERVAL),
            has_gathered: false,
            journals: Waker::new()?,
            was_idle: false,
            has_parked: false.into(),
            settings,
            sessions: Sessions(Arc::default()),
            changes,
            next_sessions: None,
            unrouted: Vec::new(),
        })
    }

    fn is_changing(&mut self) -> bool {
        while let Some(sessions) = self.changes.take() {
            self.next_sessions = Some(sessions);
        }
        self.next_sessions.is_some()
    }

    /// Takes `next_sessions` once no claim is open, and every reply of a removed session is read.
    fn change_sessions(&mut self) {
        let is_settled = |next: &mut Sessions| {
            let is_kept =
                |it: &SessionRequests| next.all().iter().any(|session| it.is_for(session));
            self.unanswered.is_none()
                && self.pending.iter().all(|it| it.open_claims == 0)
                && self.requests.iter().all(|it| is_kept(it) || !it.has_more())
        };
        let Some(sessions) = self.next_sessions.take_if(is_settled) else { return };
        let mut earlier = Vec::from_iter(self.requests.drain(..).zip(self.pending.drain(..)));
        for session in sessions.all() {
            let (mut requests, pending) = match earlier.iter().position(|it| it.0.is_for(session)) {
                Some(index) => earlier.swap_remove(index),
                None => {
                    let (settings, waker) = (self.settings.clone(), self.journals.clone());
                    (
                        SessionRequests::new(session.clone(), settings, waker),
                        PendingRequests::default(),
                    )
                }
            };
            requests.update(session);
            self.requests.push(requests);
            self.pending.push(pending);
        }
        self.sessions = sessions;
        self.announcements = Throttle::new(ANNOUNCE_INTERVAL);
        for (mut removed, pending) in earlier {
            removed.note_progress(&mut self.replies.batch, pending.is_resumed);
            // The request may have named no session, and must not go to another.
            for (_, arrival) in pending.waiting {
                self.replies.batch.refuse(
                    &arrival,
                    Some(&removed.session.name),
                    "its session has been removed",
                );
                self.replies.batch.acknowledge(&arrival);
            }
        }
        std::mem::take(&mut self.unrouted).into_iter().for_each(|arrival| self.route(arrival));
    }

    /// Returns the work count, or None if Redis failed.
    fn step(&mut self) -> Option<usize> {
        if self.is_changing() {
            self.change_sessions();
        }
        if let Some(index) = self.pending.iter().position(|it| !it.is_resumed) {
            let requests = &mut self.requests[index];
            let key = |kind| format!("{}{kind}:{}", self.settings.prefix, requests.journal);
            let mut recall = redis::pipe();
            recall.zrange(key("live"), 0, -1).get(key("cursor"));
            let (members, answered): (Vec<String>, _) =
                self.redis.attempt(|it, health| recall.query(it).inspect(|_| health.working()))?;
            requests.resume(live_claims(&members), answered);
            self.pending[index].is_resumed = true;
            return Some(1);
        }
        if let Some(sealed) = self.unanswered.take() {
            return self.exchange(sealed, false);
        }
        let has_gathered = std::mem::take(&mut self.has_gathered);
        let arrivals = if has_gathered { 1 } else { self.gather() };
        self.complete();
        if self.replies.batch.is_empty() {
            let unread = self.requests.iter().filter(|it| it.has_more()).count();
            return Some(arrivals + unread + usize::from(self.is_changing()));
        }
        let sealed = self.replies.batch.seal();
        self.exchange(sealed, true)
    }

    fn exchange(&mut self, sealed: SealedBatch, is_first_try: bool) -> Option<usize> {
        let answers = self.redis.attempt(|it, _| sealed.send(it)).and_then(|()| {
            if is_first_try {
                self.gather();
                self.has_gathered = true;
            }
            self.redis.attempt(|it, health| sealed.answers(it).inspect(|_| health.working()))
        });
        let Some(answers) = answers else {
            self.unanswered = Some(sealed);
            // The connection may only have been idle for too long, so the second try is at once.
            return is_first_try.then_some(1);
        };
        self.conclude(sealed, &answers);
        Some(1)
    }

    /// When a request's delay ends, or an undelivered reply is published again.
    fn next_due(&self) -> Option<Instant> {
        let delayed =
            self.pending.iter().filter_map(|it| Some(it.waiting.front()?.0 + STANDBY_DELAY));
        delayed.chain(self.replies.undelivered.next_due()).min()
    }

    /// A Logon, which ends a request's delay, shows in the journal as a reply does.
    fn watches_journals(&self) -> bool {
        self.next_due().is_some() || self.requests.iter().any(SessionRequests::is_listening)
    }

    /// Does the work that cannot depend on the last batch's answers. Returns the requests taken.
    fn gather(&mut self) -> usize {
        self.replies.now = Now::read();
        self.requests.iter_mut().for_each(|requests| requests.follow(&mut self.replies));
        // Leave requests in the inbox while a session is blocked: `pending` is unbounded.
        let is_blocked = self.is_changing() || self.pending.iter().any(|it| it.is_blocked);
        let quota = if is_blocked { 0 } else { MAX_REQUESTS };
        let mut taken = 0;
        while taken < quota
            && let Some(arrival) = self.inbox.take()
        {
            match self.is_changing() {
                true => self.unrouted.push(arrival),
                false => self.route(arrival),
            }
            taken += 1;
        }
        (0..self.requests.len()).for_each(|index| self.admit(index));
        taken
    }

    /// Adds to the batch the operations that depend on the previous batch's answers.
    fn complete(&mut self) {
        let is_due = self.announcements.admit(self.replies.now.mono);
        if is_due {
            self.announce();
        }
        (0..self.requests.len()).for_each(|index| self.admit(index));
        self.replies.dispatch();
        self.requests.iter_mut().for_each(|it| it.note_progress(&mut self.replies.batch, is_due));
    }

    fn announce(&mut self) {
        for session in self.sessions.all() {
            let id = &session.settings.id;
            let names = [&session.name, &id.sender.comp_id, &id.target.comp_id];
            let unambiguous = names.into_iter().filter(|name| self.sessions.resolve(name).is_ok());
            unambiguous.for_each(|name| self.replies.batch.announce(name));
        }
    }

    fn route(&mut self, arrival: Arrival) {
        let ReplyBuffer { batch, now, .. } = &mut self.replies;
        // Any claim has expired, so a reply could wrongly say that the request was never sent.
        if arrival.time < UnixNanos(now.wall.0 - DAY.as_nanos() as i64) {
            let entry = arrival.entry.as_deref().unwrap_or_default();
            tracing::warn!("Redis: stream entry {entry} is passed over: its id is over a day old");
            return batch.acknowledge(&arrival);
        }
        let session = arrival.request.as_ref().map(|request| request.session.as_deref());
        let index = match session {
            Err(error) => Err(error.clone()),
            Ok(Some(name)) => self.sessions.resolve(name).map(|id| id.0),
            Ok(None) if self.requests.len() == 1 => Ok(0),
            Ok(None) => Err("`session` is needed where a handler has several".to_owned()),
        };
        match index {
            Ok(index) => self.pending[index].waiting.push_back((now.mono, arrival)),
            Err(error) => {
                // Without a cid the client has no reply channel, and may not read the error one.
                if arrival.cid.is_empty() && self.warnings.admit(now.mono) {
                    let prefix = &self.settings.prefix;
                    tracing::warn!(
                        "Redis: {error}; the channel {prefix}error has every such fault"
                    );
                }
                batch.refuse(&arrival, session.ok().flatten(), &error);
                batch.acknowledge(&arrival);
            }
        }
    }

    fn admit(&mut self, index: usize) {
        if self.next_sessions.is_some() {
            return;
        }
        let requests = &mut self.requests[index];
        let ReplyBuffer { batch, now, .. } = &mut self.replies;
        let is_logged_on = requests.session.stats.state.get() == SessionState::Active;
        let may_go =
            |(arrived, _): &mut (Instant, _)| is_logged_on || now.mono >= *arrived + STANDBY_DELAY;
        let pending = &mut self.pending[index];
        pending.is_blocked = false;
        while let Some((arrived, arrival)) = pending.waiting.pop_front_if(may_go) {
            let Ok(request) = &arrival.request else { continue };
            match requests.admit(&arrival, request, now.wall) {
                Ok(admitted) => {
                    pending.open_claims += 1;
                    batch.claim(&arrival, index, &requests.journal, admitted);
                }
                Err(AdmitError::Repeated | AdmitError::Blocked(_)) if pending.open_claims > 0 => {
                    pending.waiting.push_front((arrived, arrival));
                    pending.is_blocked = true;
                    break;
                }
                Err(AdmitError::Repeated) => {}
                Err(AdmitError::Blocked(error) | AdmitError::Invalid(error)) => {
                    batch.refuse(&arrival, None, &error);
                }
            }
            batch.acknowledge(&arrival);
        }
        batch.keep_claims(&requests.journal);
    }

    fn conclude(&mut self, sealed: SealedBatch, answers: &[u8]) {
        let replies = &mut self.replies;
        replies.now = Now::read();
        let mut won: Vec<_> = self.requests.iter().map(|_| Vec::new()).collect();
        for (operation, yes) in sealed.conclude(answers) {
            match (operation, yes) {
                (PendingOperation::Acknowledgement { entry }, _) => {
                    self.inbox.note_acknowledged(entry);
                }
                (PendingOperation::Claim { session, request }, is_won) => {
                    self.pending[session].open_claims -= 1;
                    match is_won {
                        true => won[session].push(request),
                        false => self.requests[session].withdraw(&request.claim),
                    }
                }
                (PendingOperation::Reply { cid, reply }, false) => {
                    replies.undelivered.keep(&cid, reply, replies.now.mono);
                }
                (PendingOperation::Refusal { cid, reply }, true) => {
                    replies.undelivered.keep_refusal(&cid, reply, replies.now.mono);
                }
                (PendingOperation::Reply { .. } | PendingOperation::Refusal { .. }, _) => {}
                (PendingOperation::Repeat { cid }, delivered) => {
                    let rest = replies.undelivered.settle(&cid, delivered, replies.now.mono);
                    rest.iter().for_each(|reply| replies.batch.publish(&cid, reply));
                }
            }
        }
        self.requests.iter_mut().zip(won).for_each(|(it, won)| it.submit_all(won, replies));
    }
}

impl Agent for Worker {
    fn poll(&mut self, now: Now) -> usize {
        if self.has_parked.take() {
            self.journals.clear();
        }
        self.retry_at = self.retry_at.filter(|&due| now.mono < due);
        if self.retry_at.is_some() {
            return 0;
        }
        // A park follows two idle polls, so the second looks at the journals with this armed.
        match self.was_idle && self.watches_journals() {
            true => self.journals.arm(),
            false => self.journals.disarm(),
        }
        let work = self.step().unwrap_or_else(|| {
            self.retry_at = Some(Instant::now() + RETRY_INTERVAL);
            0
        });
        self.was_idle = work == 0;
        work
    }

    fn wait_on(&self, waits: &mut WaitSet) {
        let now = Instant::now();
        if let Some(due) = self.retry_at {
            waits.until(due);
        } else if self.watches_journals() {
            self.has_parked.set(true);
            self.journals.wait_on(waits);
            waits.until(now + REPEAT_INTERVAL);
            self.next_due().inspect(|&due| waits.until(due));
        } else {
            waits.until(now + ANNOUNCE_INTERVAL);
        }
    }
}
