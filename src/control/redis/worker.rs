//! The thread that settles requests and replies with Redis, a batch at a time. It gathers the next
//! while Redis works on the last.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use redis::{Connection, RedisResult};

use super::batch::{Batch, Sealed, Sequel, live_tickets};
use super::desk::{Desk, Unadmitted};
use super::link::{Link, RETRY_INTERVAL};
use super::post::Post;
use super::request::Arrival;
use super::unheard::REPEAT_INTERVAL;
use super::{DAY, RedisSettings};
use crate::base::clock::{Now, UnixNanos};
use crate::base::wake::Waker;
use crate::pipeline::{Remote, SessionState, Shift};

/// Requests for each turn. Small batches let Redis, the session and the counterparty work at once.
const QUOTA: usize = 12;
/// How long a request for a session that is not logged on is left to a handler where it is.
const STANDBY_DELAY: Duration = Duration::from_millis(250);
/// How often Redis is told that this handler's sessions exist.
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// One session's requests on their way to its queue.
#[derive(Default)]
struct Line {
    /// Each with the time it came.
    waiting: VecDeque<(Instant, Arrival)>,
    /// Claims that Redis has yet to answer. One that is lost frees its cid and its identifier.
    open_claims: usize,
    /// Its first request's fate may hang on those.
    is_held_up: bool,
}

pub struct Worker<'a> {
    settings: &'a RedisSettings,
    remote: &'a Remote,
    link: Link,
    inbox: Receiver<Arrival>,
    /// One that was taken while looking for work.
    taken: Option<Arrival>,
    desks: Vec<Desk<'a>>,
    /// One for each desk.
    lines: Vec<Line>,
    post: Post,
    announced: Option<Instant>,
    /// Of a request with no cid.
    warned: Option<Instant>,
    /// Woken by requests and by every journal. It is armed only while a reply is awaited, so an
    /// unused gateway costs a session no system call.
    busy: Waker,
}

impl<'a> Worker<'a> {
    pub fn new(
        settings: &'a RedisSettings,
        name: &str,
        remote: &'a Remote,
        inbox: Receiver<Arrival>,
        busy: Waker,
    ) -> Self {
        let sessions = remote.sessions();
        let batch = Batch::new(&settings.prefix, name);
        Self {
            settings,
            remote,
            link: Link::new(settings, "the gateway"),
            inbox,
            taken: None,
            desks: sessions.iter().map(|it| Desk::new(it, settings, busy.clone())).collect(),
            lines: sessions.iter().map(|_| Line::default()).collect(),
            post: Post::new(batch),
            announced: None,
            warned: None,
            busy,
        }
    }

    pub fn run(mut self, shift: &Shift) {
        for desk in &mut self.desks {
            let key = |kind| format!("{}{kind}:{}", self.settings.prefix, desk.journal);
            let mut recall = redis::pipe();
            recall.zrange(key("live"), 0, -1).get(key("cursor"));
            let recalled = persist(&mut self.link, shift, |connection| recall.query(connection));
            let Some((members, told)): Option<(Vec<String>, _)> = recalled else { return };
            desk.resume(live_tickets(&members), told);
        }
        self.gather();
        while !shift.is_over() {
            self.complete();
            if self.post.batch.is_empty() {
                self.rest(shift);
                self.gather();
                continue;
            }
            let sealed = self.post.batch.seal();
            let Some(answers) = self.exchange(&sealed, shift) else { return };
            self.conclude(sealed, &answers);
        }
    }

    /// None if the shift ends first.
    fn exchange(&mut self, sealed: &Sealed, shift: &Shift) -> Option<Vec<u8>> {
        let first_try = self.link.attempt(|connection, _| sealed.send(connection)).and_then(|()| {
            self.gather();
            self.link.attempt(|it, health| sealed.answers(it).inspect(|_| health.working()))
        });
        let again = |it: &mut Connection| sealed.send(it).and_then(|()| sealed.answers(it));
        first_try.or_else(|| persist(&mut self.link, shift, again))
    }

    /// The part of a turn that cannot depend on the last one's answers.
    fn gather(&mut self) {
        self.post.now = Now::read();
        self.desks.iter_mut().for_each(|desk| desk.follow(&mut self.post));
        // The inbox is bounded, and the lines are not.
        let quota = if self.lines.iter().any(|line| line.is_held_up) { 0 } else { QUOTA };
        for _ in 0..quota {
            let Some(arrival) = self.taken.take().or_else(|| self.inbox.try_recv().ok()) else {
                break;
            };
            self.route(arrival);
        }
        (0..self.desks.len()).for_each(|index| self.admit(index));
    }

    /// The rest of it.
    fn complete(&mut self) {
        let now = self.post.now.mono;
        let is_due = self.announced.is_none_or(|when| now >= when + ANNOUNCE_INTERVAL);
        if is_due {
            self.announce();
        }
        (0..self.desks.len()).for_each(|index| self.admit(index));
        self.post.dispatch();
        self.desks.iter_mut().for_each(|desk| desk.note_progress(&mut self.post.batch, is_due));
    }

    fn announce(&mut self) {
        self.announced = Some(self.post.now.mono);
        for session in self.remote.sessions() {
            let id = &session.settings.id;
            let names = [&session.name, &id.sender.comp_id, &id.target.comp_id];
            let unambiguous = names.into_iter().filter(|name| self.remote.resolve(name).is_ok());
            unambiguous.for_each(|name| self.post.batch.announce(name));
        }
    }

    fn route(&mut self, arrival: Arrival) {
        let Post { batch, now, .. } = &mut self.post;
        // Its claim, if it had one, has lapsed, so its client could be told that it was never sent.
        if arrival.time < UnixNanos(now.wall.0 - DAY.as_nanos() as i64) {
            let entry = arrival.entry.as_deref().unwrap_or_default();
            tracing::warn!("Redis: stream entry {entry} is passed over: its id is over a day old");
            return batch.acknowledge(&arrival);
        }
        let session = arrival.request.as_ref().map(|request| request.session.as_deref());
        let desk = match session {
            Err(error) => Err(error.clone()),
            Ok(Some(name)) => self.remote.resolve(name),
            Ok(None) if self.desks.len() == 1 => Ok(0),
            Ok(None) => Err("`session` is needed where a handler has several".to_owned()),
        };
        match desk {
            Ok(index) => self.lines[index].waiting.push_back((now.mono, arrival)),
            Err(error) => {
                // Its sender has no channel of its own, and may not know of the shared one.
                let is_due = self.warned.is_none_or(|when| now.mono >= when + WARNING_INTERVAL);
                if arrival.cid.is_empty() && is_due {
                    self.warned = Some(now.mono);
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
        let (desk, Post { batch, now, .. }) = (&mut self.desks[index], &mut self.post);
        let is_logged_on = desk.session.stats.view.get() == SessionState::Active;
        let may_go =
            |(came, _): &mut (Instant, _)| is_logged_on || now.mono >= *came + STANDBY_DELAY;
        let line = &mut self.lines[index];
        line.is_held_up = false;
        while let Some((came, arrival)) = line.waiting.pop_front_if(may_go) {
            let Ok(request) = &arrival.request else { continue };
            match desk.admit(&arrival, request, now.wall) {
                Ok(admitted) => {
                    line.open_claims += 1;
                    batch.claim(&arrival, index, &desk.journal, admitted);
                }
                Err(Unadmitted::Repeated | Unadmitted::Blocked(_)) if line.open_claims > 0 => {
                    line.waiting.push_front((came, arrival));
                    line.is_held_up = true;
                    break;
                }
                Err(Unadmitted::Repeated) => {}
                Err(Unadmitted::Blocked(error) | Unadmitted::Invalid(error)) => {
                    batch.refuse(&arrival, None, &error);
                }
            }
            batch.acknowledge(&arrival);
        }
        batch.keep_tickets(&desk.journal);
    }

    fn conclude(&mut self, sealed: Sealed, answers: &[u8]) {
        let post = &mut self.post;
        post.now = Now::read();
        let mut won: Vec<_> = self.desks.iter().map(|_| Vec::new()).collect();
        for (sequel, yes) in sealed.conclude(answers) {
            match (sequel, yes) {
                (Sequel::Claim { desk, request }, is_won) => {
                    self.lines[desk].open_claims -= 1;
                    match is_won {
                        true => won[desk].push(request),
                        false => self.desks[desk].withdraw(&request.ticket),
                    }
                }
                (Sequel::Reply { cid, reply }, false) => {
                    post.unheard.keep(&cid, reply, post.now.mono);
                }
                (Sequel::Refusal { cid, reply }, true) => {
                    post.unheard.keep_refusal(&cid, reply, post.now.mono);
                }
                (Sequel::Reply { .. } | Sequel::Refusal { .. }, _) => {}
                (Sequel::Repeat { cid }, heard) => {
                    let rest = post.unheard.settle(&cid, heard, post.now.mono);
                    rest.iter().for_each(|reply| post.batch.publish(&cid, reply));
                }
            }
        }
        self.desks.iter_mut().zip(won).for_each(|(desk, won)| desk.submit_all(won, post));
    }

    fn rest(&mut self, shift: &Shift) {
        let standbys =
            self.lines.iter().filter_map(|line| Some(line.waiting.front()?.0 + STANDBY_DELAY));
        let due = standbys.chain(self.post.unheard.next_due()).min();
        let left =
            due.map_or(ANNOUNCE_INTERVAL, |due| due.saturating_duration_since(Instant::now()));
        let has_work = || {
            self.taken = self.inbox.try_recv().ok();
            self.taken.is_some() || self.desks.iter().any(Desk::has_more)
        };
        // A logon, which ends a standby's delay, also shows in the journal.
        match due.is_some() || self.desks.iter().any(Desk::is_listening) {
            // The end of the shift does not wake this one.
            true => self.busy.park_unless(left.min(REPEAT_INTERVAL), has_work),
            false => shift.rest(left, has_work),
        }
    }
}

/// Tries until it works. None if the shift ends first.
fn persist<T>(
    link: &mut Link,
    shift: &Shift,
    work: impl Fn(&mut Connection) -> RedisResult<T>,
) -> Option<T> {
    loop {
        let done =
            link.attempt(|connection, health| work(connection).inspect(|_| health.working()));
        if done.is_some() || shift.is_over() {
            return done;
        }
        shift.rest(RETRY_INTERVAL, || false);
    }
}
