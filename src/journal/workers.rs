//! The two agents that do every journal's blocking work. One prepares space and the other syncs, so
//! that a slow sync never leaves a writer without space.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::error::StoreError;
use super::handle::Journal;
use super::prepare::Preparer;
use super::retain::RetentionTask;
use super::settings::SyncPolicy;
use super::sync::{Syncer, TICK};
use super::writer_shared::JournalWakers;
use crate::base::clock::{Now, mono_now};
use crate::base::mutex::lock;
use crate::runtime::mailbox::{self, Address, Call, Mailbox};
use crate::runtime::wake::WaitSet;
use crate::runtime::{Agent, AgentGroup};

/// The workers' part of one open journal.
pub struct JournalTasks {
    pub(super) journal: Journal,
    pub(super) preparer: Preparer,
    pub(super) syncer: Syncer,
    pub(super) retention: RetentionTask,
}

/// For a clean stop, drop the writers, then stop `sync`, then `prepare`. That syncs everything, and
/// trims the files to what was written.
pub struct JournalWorkers {
    pub sync: AgentGroup,
    pub prepare: AgentGroup,
    pub outcome: StopOutcome,
}

/// Gives journals to the workers, and takes them away.
pub struct JournalRegistry {
    sync: Address<Change<(Syncer, RetentionTask)>>,
    prepare: Address<Change<Preparer>>,
}

enum Change<T> {
    Add(Journal, T),
    /// Finishes the journal, and answers with the outcome.
    Remove(Journal, Call<Result<(), StoreError>>),
}

impl JournalRegistry {
    /// Retention begins at once, so open the cursors and the message log before this.
    pub fn add(&self, JournalTasks { journal, preparer, syncer, retention }: JournalTasks) {
        self.prepare.send(Change::Add(journal.clone(), preparer));
        self.sync.send(Change::Add(journal, (syncer, retention)));
    }

    /// Syncs and trims a journal whose writer is gone, and unlocks its store.
    pub fn remove(&self, journal: &Journal) -> Result<(), StoreError> {
        let synced = remove(&self.sync, journal);
        synced.and(remove(&self.prepare, journal))
    }
}

fn remove<T>(worker: &Address<Change<T>>, journal: &Journal) -> Result<(), StoreError> {
    let (call, reply) = mailbox::call(Ok(()));
    worker.send(Change::Remove(journal.clone(), call));
    reply.wait().map_or(Ok(()), |outcome| *outcome)
}

/// `finish` is given each journal that is removed.
fn apply_changes<T>(
    changes: &Mailbox<Change<T>>,
    journals: &mut Vec<(Journal, T)>,
    finish: fn(Journal, T) -> Result<(), StoreError>,
) {
    while let Some(change) = changes.take() {
        match change {
            Change::Add(journal, task) => journals.push((journal, task)),
            Change::Remove(gone, mut call) => {
                let mut removed = journals.extract_if(.., |(journal, _)| *journal == gone);
                *call.value = removed.try_for_each(|(journal, task)| finish(journal, task));
                call.finish();
            }
        }
    }
}

/// The first error that occurred while the workers stopped.
#[derive(Clone, Default)]
pub struct StopOutcome(Arc<Mutex<Option<StoreError>>>);

impl StopOutcome {
    pub fn take(&self) -> Result<(), StoreError> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }

    fn add(&self, outcome: Result<(), StoreError>) {
        let mut first = lock(&self.0);
        *first = first.take().or(outcome.err());
    }
}

impl JournalWorkers {
    pub fn new(wakers: &JournalWakers, policy: SyncPolicy) -> (Self, JournalRegistry) {
        let (outcome, next_round) = (StopOutcome::default(), mono_now());
        let tick = if let SyncPolicy::Every(interval) = policy { interval.min(TICK) } else { TICK };
        let (changes, prepare_address) = Mailbox::new(&wakers.prepare);
        let prepare =
            PrepareWorker { journals: Vec::new(), changes, next_round, outcome: outcome.clone() };
        let (changes, sync_address) = Mailbox::new(&wakers.sync);
        let sync = SyncWorker {
            journals: Vec::new(),
            changes,
            tick,
            next_round,
            outcome: outcome.clone(),
        };
        let workers = Self {
            sync: AgentGroup::new("journal-sync", wakers.sync.clone()).with(sync),
            prepare: AgentGroup::new("journal-prepare", wakers.prepare.clone()).with(prepare),
            outcome,
        };
        (workers, JournalRegistry { sync: sync_address, prepare: prepare_address })
    }
}

struct PrepareWorker {
    journals: Vec<(Journal, Preparer)>,
    changes: Mailbox<Change<Preparer>>,
    next_round: Instant,
    outcome: StopOutcome,
}

impl Agent for PrepareWorker {
    fn poll(&mut self, now: Now) -> usize {
        apply_changes(&self.changes, &mut self.journals, |journal, it| it.finish(&journal));
        let is_round = now.mono >= self.next_round;
        if is_round {
            self.next_round = now.mono + TICK;
        }
        // Serving every journal at any one's request would copy them all in small pieces.
        let due = self.journals.iter_mut().filter(|(_, it)| is_round || it.is_due());
        due.map(|(journal, preparer)| preparer.poll(journal, mono_now())).count()
    }

    fn wait_on(&self, waits: &mut WaitSet) {
        waits.until(self.next_round);
    }

    fn stop(&mut self) -> bool {
        for (journal, preparer) in self.journals.drain(..) {
            self.outcome.add(preparer.finish(&journal));
        }
        true
    }
}

struct SyncWorker {
    journals: Vec<(Journal, (Syncer, RetentionTask))>,
    changes: Mailbox<Change<(Syncer, RetentionTask)>>,
    tick: Duration,
    next_round: Instant,
    outcome: StopOutcome,
}

impl SyncWorker {
    fn run_round(&mut self, now: Instant) -> Result<(), StoreError> {
        self.journals.iter_mut().for_each(|(journal, (syncer, _))| syncer.start(journal, now));
        for (journal, (syncer, retention)) in &mut self.journals {
            syncer.poll(journal, now)?;
            retention.poll(journal, syncer, now)?;
        }
        Ok(())
    }
}

impl Agent for SyncWorker {
    fn poll(&mut self, now: Now) -> usize {
        apply_changes(&self.changes, &mut self.journals, |journal, mut it| it.0.finish(&journal));
        let is_urgent =
            self.journals.iter().any(|(journal, (syncer, _))| syncer.is_urgent(journal));
        if now.mono < self.next_round && !is_urgent {
            return 0;
        }
        self.next_round = now.mono + self.tick;
        if let Err(error) = self.run_round(now.mono) {
            // The kernel may have dropped the pages, so a later sync would prove nothing.
            tracing::error!("the journal cannot be synced: {error}");
            std::process::exit(1);
        }
        1
    }

    fn wait_on(&self, waits: &mut WaitSet) {
        waits.until(self.next_round);
    }

    fn stop(&mut self) -> bool {
        for (journal, (syncer, _)) in &mut self.journals {
            self.outcome.add(syncer.finish(journal));
        }
        true
    }
}
