//! What waits in one session's queue, and which ids have been used.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::{Command, NotQueued, Order, Report, Rings, Status};
use crate::base::clock::{NANOS_PER_DAY, UnixNanos};
use crate::base::smooth_map::SmoothMap;
use crate::base::wake::Waker;
use crate::pipeline::scribe::Logbook;
use crate::session::record::Position;
use crate::store::{Hold, Journal, Step, StoreError};

/// Waiting messages are also in memory.
pub const MOST_BYTES: usize = 1 << 30;
/// The ids of messages that have left are kept for a day, and at most this many, which bounds
/// both memory and start-up time.
const REMEMBERED_IDS: usize = 100_000;
const RING_SLOTS: usize = 512;
/// Steps for each turn, so that a caller never waits long for the lock.
const QUOTA: usize = 256;

enum Known {
    Waiting(Arc<Order>),
    Left(Status),
}

pub struct Ledger {
    limit: usize,
    journal: Journal,
    /// From the oldest waiting message on.
    hold: Option<Hold>,
    known: SmoothMap<Arc<str>, Known>,
    waiting: BTreeMap<u64, Arc<Order>>,
    waiting_bytes: usize,
    deadlines: BTreeSet<(UnixNanos, u64)>,
    /// Oldest first.
    left: VecDeque<(UnixNanos, Arc<str>)>,
    next_serial: u64,
    /// The stage has been given the waiting messages before this one.
    next_ready: u64,
    /// Commands that the ring has no slot for yet.
    backlog: VecDeque<Command>,
    commands: rtrb::Producer<Command>,
    ready: rtrb::Producer<Arc<Order>>,
    reports: rtrb::Consumer<Report>,
    stage: Waker,
    log: Logbook,
}

impl Ledger {
    /// Reads the queue back from the journal. Call it before retention starts.
    pub fn open(
        journal: Journal,
        limit: usize,
        stage: Waker,
        clerk: Waker,
        log: Logbook,
    ) -> Result<(Self, Rings), StoreError> {
        let (commands, command_rx) = rtrb::RingBuffer::new(RING_SLOTS);
        let (ready, ready_rx) = rtrb::RingBuffer::new(RING_SLOTS);
        let (report_tx, reports) = rtrb::RingBuffer::new(2 * RING_SLOTS);
        let mut ledger = Self {
            limit,
            journal,
            hold: None,
            known: SmoothMap::default(),
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            deadlines: BTreeSet::new(),
            left: VecDeque::new(),
            next_serial: 0,
            next_ready: 0,
            backlog: VecDeque::new(),
            commands,
            ready,
            reports,
            stage,
            log,
        };
        ledger.recover(UnixNanos::now())?;
        Ok((ledger, Rings { commands: command_rx, ready: ready_rx, reports: report_tx, clerk }))
    }

    fn recover(&mut self, now: UnixNanos) -> Result<(), StoreError> {
        let mut newest_first = Vec::new();
        let lost = self.journal.queue_history().recall(|at, record| {
            let remembers = self.left.len() < REMEMBERED_IDS && !is_forgotten(record.time, now);
            if record.step == Step::Queued {
                let order = order(record.id, record.bytes.into(), record.validated, at);
                newest_first.push(Order { expires: record.expires, stored: true.into(), ..order });
            } else if remembers {
                let id = Arc::<str>::from(record.id);
                self.left.push_front((record.time, id.clone()));
                self.known.insert(id, Known::Left(Status::after(record.step)));
            }
            remembers
        })?;
        if lost > 0 {
            self.log.warn(format!("{lost} queued messages are no longer in the journal"));
        }
        if !newest_first.is_empty() {
            self.log.tell(format!("{} queued messages wait to be sent", newest_first.len()));
        }
        newest_first.into_iter().rev().for_each(|order| drop(self.enter(order)));
        self.feed_stage();
        Ok(())
    }

    /// How many messages wait, and since when the oldest has.
    pub fn depth(&self) -> (usize, Option<UnixNanos>) {
        (self.waiting.len(), self.waiting.values().next().map(|order| order.validated))
    }

    pub fn find(&self, id: &str) -> Option<Status> {
        self.known.get(id).map(|known| match *known {
            Known::Waiting(_) => Status::Queued,
            Known::Left(status) => status,
        })
    }

    /// The id is not known. [`Self::feed_stage`] sends it on its way.
    pub fn submit(
        &mut self,
        id: &str,
        fields: Box<[u8]>,
        validated: UnixNanos,
        expires: Option<UnixNanos>,
    ) -> Result<(), NotQueued> {
        if self.commands.is_abandoned() {
            return Err(NotQueued::Stopping);
        } else if self.waiting.len() >= self.limit {
            return Err(NotQueued::Full(self.waiting.len()));
        } else if self.waiting_bytes + fields.len() > MOST_BYTES {
            return Err(NotQueued::TooBulky);
        }
        let order = Order { expires, ..order(id, fields, validated, self.journal.written()) };
        let order = self.enter(order);
        self.backlog.push_back(Command::Journal(Step::Queued, order));
        Ok(())
    }

    /// Not while the stage is behind: invalid messages must not be able to fill memory. Nor under
    /// a known id, whose own message it would hide.
    pub fn store_refusal(&mut self, id: &str, account: Box<[u8]>, time: UnixNanos) {
        if self.backlog.is_empty() && self.known.get(id).is_none() {
            let order = order(id, account, time, Position::default());
            self.command(Command::Journal(Step::Refused, Arc::new(order)));
        }
    }

    /// False if the message is not waiting.
    pub fn cancel(&mut self, id: &str) -> bool {
        match self.known.get(id) {
            Some(Known::Waiting(order)) if order.claim() => {
                self.command(Command::Journal(Step::Cancelled, order.clone()));
                true
            }
            _ => false,
        }
    }

    pub fn command(&mut self, command: Command) {
        if !self.commands.is_abandoned() {
            self.backlog.push_back(command);
            self.feed_stage();
        }
    }

    pub fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    /// Returns when the next message expires.
    pub fn poll(&mut self, now: UnixNanos) -> Option<UnixNanos> {
        let reported = self.reports.slots().min(QUOTA);
        for _ in 0..reported {
            match self.reports.pop() {
                Ok(Report::Order(order, Some(step))) => self.journaled(&order, step, now),
                Ok(Report::Answer(answer, asker)) => drop(asker.send(answer)),
                Ok(Report::Order(_, None)) | Err(_) => {}
            }
        }
        self.expire(now);
        while let Some((_, id)) = {
            let is_crowded = self.left.len() > REMEMBERED_IDS;
            self.left.pop_front_if(|(time, _)| is_crowded || is_forgotten(*time, now))
        } {
            self.known.remove(&id);
        }
        // The stage stops when it has no slot for a report.
        if reported == QUOTA {
            self.stage.wake();
        }
        self.feed_stage();
        self.deadlines.first().map(|deadline| deadline.0)
    }

    /// Once the stage has gone: lets go of whoever waits for an answer.
    pub fn close(&mut self) {
        while self.has_reports() {
            self.poll(UnixNanos::now());
        }
        self.backlog.clear();
    }

    fn enter(&mut self, order: Order) -> Arc<Order> {
        let order = Arc::new(Order { serial: self.next_serial, ..order });
        self.next_serial += 1;
        self.hold.get_or_insert_with(|| self.journal.hold(order.from));
        self.known.insert(order.id.clone(), Known::Waiting(order.clone()));
        self.waiting.insert(order.serial, order.clone());
        self.waiting_bytes += order.bytes.len();
        self.deadlines.extend(order.expires.map(|expires| (expires, order.serial)));
        order
    }

    fn journaled(&mut self, order: &Order, step: Step, now: UnixNanos) {
        if !matches!(step, Step::Sent | Step::Cancelled | Step::Expired) {
            return;
        }
        self.waiting.remove(&order.serial);
        self.waiting_bytes -= order.bytes.len();
        if let Some(expires) = order.expires {
            self.deadlines.remove(&(expires, order.serial));
        }
        self.known.insert(order.id.clone(), Known::Left(Status::after(step)));
        self.left.push_back((now, order.id.clone()));
        match self.waiting.values().next().zip(self.hold.as_ref()) {
            Some((oldest, hold)) => hold.advance(oldest.from),
            None => self.hold = None,
        }
    }

    fn expire(&mut self, now: UnixNanos) {
        let mut expired = 0;
        while expired < QUOTA
            && let Some(&(_, serial)) = self.deadlines.first().filter(|due| due.0 <= now)
        {
            self.deadlines.pop_first();
            if let Some(order) = self.waiting.get(&serial).filter(|order| order.claim()) {
                self.backlog.push_back(Command::Journal(Step::Expired, order.clone()));
                expired += 1;
            }
        }
        if expired > 0 {
            self.log.warn(format!("{expired} queued messages expired unsent"));
        }
    }

    pub fn feed_stage(&mut self) {
        let commands = self.commands.slots().min(self.backlog.len());
        self.backlog.drain(..commands).for_each(|command| drop(self.commands.push(command)));
        let first = self.next_ready;
        for (serial, order) in self.waiting.range(first..).take(self.ready.slots()) {
            drop(self.ready.push(order.clone()));
            self.next_ready = serial + 1;
        }
        if commands > 0 || self.next_ready > first {
            self.stage.wake();
        }
    }
}

fn order(id: &str, bytes: Box<[u8]>, validated: UnixNanos, from: Position) -> Order {
    let (stored, claimed) = (false.into(), false.into());
    Order { id: id.into(), bytes, validated, expires: None, stored, claimed, serial: 0, from }
}

fn is_forgotten(left: UnixNanos, now: UnixNanos) -> bool {
    now.0.saturating_sub(left.0) > NANOS_PER_DAY
}
