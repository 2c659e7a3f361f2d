//! The gateway's dealings with one session: requests in, and what its journal says of them out.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::RedisSettings;
use super::batch::Batch;
use super::listeners::{Listeners, Ticket};
use super::post::Post;
use super::request::{Arrival, Reply, Request};
use crate::base::clock::UnixNanos;
use crate::base::wake::Waker;
use crate::control::messages::readable;
use crate::fix::scan::{Scanner, Simd};
use crate::fix::time::TimeText;
use crate::pipeline::{Feed, NotQueued, SessionRemote, Status, Submitted, Submitter, Vetted};
use crate::session::record::{Position, Verdict};
use crate::store::{Item, Step};

const MOST_LIVE: usize = 2_000_000;
/// Journal records for each turn.
const QUOTA: usize = 1024;
const EXPIRED: &str = "it could not be sent within ttl_ms";

/// A request that holds its identifier, and is yet to be queued.
pub struct Admitted {
    pub ticket: Rc<Ticket>,
    fields: Vetted,
}

pub enum Unadmitted {
    /// Its cid is live already.
    Repeated,
    /// A live request is in its way.
    Blocked(String),
    Invalid(String),
}

pub struct Desk<'a> {
    pub session: &'a SessionRemote,
    settings: &'a RedisSettings,
    /// Names this store's keys in Redis.
    pub journal: String,
    feed: Feed,
    scanner: Scanner,
    listeners: Listeners,
    /// When the last batch was completed.
    was_listening: bool,
    /// The journal's end when this run began.
    began: Position,
    /// Every reply before this has been put in a batch. It always lies just after an item.
    told: Position,
    /// The feed has shown all that the journal held at this time.
    seen: UnixNanos,
    /// An earlier run's requests of which the journal has so far shown no trace.
    untraced: HashMap<String, Rc<Ticket>>,
    last_id: i64,
}

impl<'a> Desk<'a> {
    pub fn new(session: &'a SessionRemote, settings: &'a RedisSettings, waker: Waker) -> Self {
        let feed = session.follow(Some(waker));
        Self {
            session,
            settings,
            journal: format!("{:016x}", session.journal.id()),
            began: feed.position(),
            told: Position::default(),
            feed,
            scanner: Scanner::new(Simd::best(), &session.settings.dictionaries),
            listeners: Listeners::default(),
            was_listening: false,
            seen: UnixNanos(0),
            untraced: HashMap::new(),
            last_id: 0,
        }
    }

    /// Takes up an earlier run's requests. The journal is read again from the first of them, which
    /// shows which were queued or sent, and holds any reply that Redis never got.
    pub fn resume(&mut self, tickets: impl Iterator<Item = Ticket>, told: Option<u64>) {
        self.told = Position(told.unwrap_or(0)).min(self.began);
        for ticket in tickets {
            self.feed.seek(Position(ticket.from).min(self.feed.position()));
            let ticket = Rc::new(ticket);
            self.listeners.add(ticket.clone());
            self.untraced.insert(ticket.cid.clone(), ticket);
        }
    }

    pub fn is_listening(&self) -> bool {
        self.listeners.count() > 0
    }

    pub fn has_more(&self) -> bool {
        self.is_listening() && self.feed.has_more()
    }

    /// Holds the request's identifier for it.
    pub fn admit(
        &mut self,
        arrival: &Arrival,
        request: &Request,
        now: UnixNanos,
    ) -> Result<Admitted, Unadmitted> {
        if self.listeners.get(&arrival.cid).is_some() {
            return Err(Unadmitted::Repeated);
        }
        let ticket = Ticket {
            cid: arrival.cid.clone(),
            message: self.fill_in(&request.message, now),
            expires: arrival.time.0 + request.ttl.as_nanos() as i64,
            listen: request.listen.as_nanos() as i64,
            from: self.feed.position().max(self.began).0,
            identifier: OnceCell::new(),
        };
        let vetted = self.session.vet(&self.queue_id(&ticket.cid), &ticket.message, now);
        let fields = Ok(vetted.map_err(Unadmitted::Invalid)?);
        let msg_type = ticket.fields().msg_type();
        if self.settings.allowed.as_ref().is_some_and(|all| all.iter().all(|it| it != msg_type)) {
            let error = format!("--redis.allow does not list message type {msg_type}");
            return Err(Unadmitted::Invalid(error));
        } else if let Some(tag) = self.listeners.clash(&ticket) {
            let error =
                format!("the value of tag {tag} is live under another cid; {{id}} makes a new one");
            return Err(Unadmitted::Blocked(error));
        } else if self.listeners.count() >= MOST_LIVE {
            let error = format!("{MOST_LIVE} requests are live on this session; lower listen_ms");
            return Err(Unadmitted::Blocked(error));
        }
        let ticket = Rc::new(ticket);
        self.listeners.add(ticket.clone());
        Ok(Admitted { ticket, fields })
    }

    fn fill_in(&mut self, message: &str, now: UnixNanos) -> String {
        // Microseconds, so that it is new after a restart, and short enough for any venue.
        self.last_id = (self.last_id + 1).max(now.0 / 1000);
        let message = message.replace("{id}", itoa::Buffer::new().format(self.last_id));
        if !message.contains("{now}") {
            return message;
        }
        message.replace("{now}", TimeText::new(now, self.session.settings.time_digits()).as_str())
    }

    fn queue_id(&self, cid: &str) -> String {
        [&self.settings.prefix, cid].concat()
    }

    /// For a request whose cid was spent, or went to another handler.
    pub fn withdraw(&mut self, ticket: &Ticket) {
        self.listeners.remove(&ticket.cid);
    }

    /// For requests whose cids this handler has claimed.
    pub fn submit_all(&mut self, requests: Vec<Admitted>, post: &mut Post) {
        if !requests.is_empty() {
            let mut submitter = self.session.submitter();
            for request in requests {
                self.submit(request, &mut submitter, post);
            }
        }
    }

    fn submit(&mut self, request: Admitted, submitter: &mut Submitter, post: &mut Post) {
        let (Admitted { ticket, fields }, now) = (request, post.now.wall);
        let (id, expires) = (self.queue_id(&ticket.cid), UnixNanos(ticket.expires));
        let submitted = (now <= expires).then(|| submitter.submit(&id, fields, now, Some(expires)));
        let (status, error) = match submitted {
            // A handler that is stopping leaves the ticket to its next start.
            Some(Ok(Submitted::New) | Err(NotQueued::Stopping)) => return,
            Some(Ok(Submitted::Known(Status::Queued))) => return,
            // Redis lost its claims, and the queue did not.
            Some(Ok(Submitted::Known(status))) => (status, "this cid was used before".into()),
            Some(Err(refusal)) => (Status::SendError, refusal.to_string()),
            None => (Status::Expired, EXPIRED.into()),
        };
        post.end(&self.journal, &ticket, status, &error);
        self.withdraw(&ticket);
    }

    /// Reads on in the journal.
    pub fn follow(&mut self, post: &mut Post) {
        if !self.is_listening() {
            self.feed.skip_to_end();
        }
        for _ in 0..QUOTA {
            if !self.read_record(post) {
                return self.caught_up(post);
            }
            self.told = self.told.max(self.feed.position());
        }
    }

    fn caught_up(&mut self, post: &mut Post) {
        self.seen = post.now.wall;
        self.listeners.sweep(self.seen);
        if !self.untraced.is_empty() && self.feed.position() >= self.began {
            // The last run died between claiming these and queueing them.
            let unqueued = self.untraced.drain().map(|(cid, ticket)| ((ticket.from, cid), ticket));
            let requests = unqueued.collect::<BTreeMap<_, _>>().into_values().map(|ticket| {
                let id = self.queue_id(&ticket.cid);
                let fields = self.session.vet(&id, &ticket.message, post.now.wall);
                Admitted { ticket, fields }
            });
            self.submit_all(requests.collect(), post);
        }
    }

    /// Has Redis note how far the replies in this batch reach, if that may have changed.
    pub fn note_progress(&mut self, batch: &mut Batch, is_due: bool) {
        let is_listening = self.is_listening();
        let was_listening = std::mem::replace(&mut self.was_listening, is_listening);
        if is_due || ((was_listening || is_listening) && !batch.is_empty()) {
            batch.advance(&self.journal, self.told, self.seen);
        }
    }

    /// False once there is none.
    fn read_record(&mut self, post: &mut Post) -> bool {
        let at = self.feed.position();
        match self.feed.next_item() {
            Ok(None) => return false,
            Ok(Some(Item::Message(record)))
                if record.verdict == Verdict::Accepted && at >= self.told =>
            {
                let Ok(scanned) = self.scanner.scan(record.bytes) else { return true };
                for ticket in
                    self.listeners.answered_by(&scanned.message, record.epoch, record.time)
                {
                    let text = readable(record.bytes);
                    let msg_type = String::from_utf8_lossy(scanned.message.msg_type());
                    post.tell(
                        &ticket.cid,
                        &Reply::new(&ticket.cid, Status::Received).about(&msg_type, &text),
                    );
                }
            }
            Ok(Some(Item::Message(_))) => {}
            Ok(Some(Item::Queue(record))) => {
                if matches!(record.step, Step::Written | Step::Refused) {
                    return true;
                }
                let cid = record.id.strip_prefix(&self.settings.prefix).unwrap_or_default();
                // A power loss may have cut the journal back to before the ticket's start.
                let is_its_own = |ticket: &&Rc<Ticket>| Position(ticket.from).min(self.began) <= at;
                let Some(ticket) = self.listeners.get(cid).filter(is_its_own).cloned() else {
                    return true;
                };
                self.untraced.remove(cid);
                let error = match record.step {
                    Step::Expired => EXPIRED,
                    Step::Cancelled => "an operator cancelled it",
                    Step::Sent => {
                        self.listeners.mark_sent(cid, record.epoch, record.seq, record.time);
                        return true;
                    }
                    _ => return true,
                };
                post.end(&self.journal, &ticket, Status::after(record.step), error);
                self.listeners.remove(cid);
            }
            Err(error) => {
                tracing::error!(
                    "Redis: {}: replies may have been missed: {error}",
                    self.session.name
                );
                // They may have been sent, so they must not be queued again.
                for (cid, ticket) in self.untraced.drain() {
                    let error = "the journal no longer shows whether it was sent";
                    post.end(&self.journal, &ticket, Status::SendError, error);
                    self.listeners.remove(&cid);
                }
            }
        }
        true
    }
}
