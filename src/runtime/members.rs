//! The agents of one thread, which other threads may add to and remove from while it runs.

use std::sync::atomic::{AtomicU64, Ordering};

use super::agent::Agent;
use super::mailbox::{self, Address, Call, Mailbox, Reply};
use super::wake::{WaitSet, Waker};
use crate::base::clock::Now;

/// After this much work in one poll, an agent's output is taken before its peers add theirs.
const BULK_WORK: usize = 64;

/// Carries a stopped agent back to the thread that removed it.
type Stopped = Option<Box<dyn Agent>>;

enum Change {
    Add(Member),
    Remove(u64, Call<Stopped>),
}

struct Member {
    id: u64,
    /// Agents are polled in the order of their ranks.
    rank: u8,
    agent: Box<dyn Agent>,
    removal: Option<Call<Stopped>>,
}

pub struct Members {
    members: Vec<Member>,
    changes: Mailbox<Change>,
    has_removals: bool,
}

/// Adds agents to one thread, before or after it starts.
#[derive(Clone)]
pub struct ThreadHandle(Address<Change>);

/// Removes one agent. If this is dropped, the agent runs for as long as its thread.
pub struct AgentHandle {
    id: u64,
    thread: ThreadHandle,
}

/// An agent that is stopping.
#[must_use]
pub struct Removal(Reply<Stopped>);

impl ThreadHandle {
    pub fn waker(&self) -> &Waker {
        &self.0.waker
    }

    pub fn add(&self, agent: impl Agent + 'static) -> AgentHandle {
        self.add_ranked(0, Box::new(agent))
    }

    /// In each cycle the agent is polled after those of lower rank, which may then feed it.
    pub fn add_ranked(&self, rank: u8, agent: Box<dyn Agent>) -> AgentHandle {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        self.0.send(Change::Add(Member { id, rank, agent, removal: None }));
        AgentHandle { id, thread: self.clone() }
    }
}

impl AgentHandle {
    /// Stops the agent as a shutdown would.
    pub fn remove(self) -> Removal {
        let (call, reply) = mailbox::call(None);
        self.thread.0.send(Change::Remove(self.id, call));
        Removal(reply)
    }
}

impl Removal {
    /// Waits until the agent has stopped, and drops it on this thread.
    pub fn wait(self) {
        self.0.wait();
    }
}

impl Members {
    pub fn new(waker: &Waker) -> (Self, ThreadHandle) {
        let (changes, address) = Mailbox::new(waker);
        (Self { members: Vec::new(), changes, has_removals: false }, ThreadHandle(address))
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Returns how many agents were added, or began to stop.
    #[inline]
    pub fn apply_changes(&mut self) -> usize {
        std::iter::from_fn(|| self.changes.take().map(|change| self.apply(change))).count()
    }

    #[cold]
    fn apply(&mut self, change: Change) {
        match change {
            Change::Add(new) => {
                let at = self.members.partition_point(|member| member.rank <= new.rank);
                self.members.insert(at, new);
            }
            Change::Remove(id, call) => {
                if let Some(member) = self.members.iter_mut().find(|member| member.id == id) {
                    member.removal = Some(call);
                    self.has_removals = true;
                }
            }
        }
    }

    /// Polls every agent, and then tries to stop those that are being removed.
    #[inline]
    pub fn poll(&mut self, now: Now) -> usize {
        let mut work = 0;
        for index in 0..self.members.len() {
            let done = self.members[index].agent.poll(now);
            work += done + if done >= BULK_WORK { self.poll_fed_by(index, now) } else { 0 };
        }
        work + if self.has_removals { self.stop(false) } else { 0 }
    }

    /// Polls the agents of higher rank out of turn, while their input is still in the cache.
    fn poll_fed_by(&mut self, index: usize, now: Now) -> usize {
        let rank = self.members[index].rank;
        let fed = self.members.partition_point(|member| member.rank <= rank);
        let are_next = fed == index + 1;
        let early = if are_next { &mut [] } else { &mut self.members[fed..] };
        early.iter_mut().map(|member| member.agent.poll(now)).sum()
    }

    /// Tries to stop all agents, or those that are being removed. Returns how many stopped.
    #[cold]
    pub fn stop(&mut self, all: bool) -> usize {
        let before = self.members.len();
        let has_stopped = |it: &mut Member| (all || it.removal.is_some()) && it.agent.stop();
        for Member { agent, removal, .. } in self.members.extract_if(.., has_stopped) {
            if let Some(mut removal) = removal {
                *removal.value = Some(agent);
                removal.finish();
            }
        }
        self.has_removals = self.members.iter().any(|member| member.removal.is_some());
        before - self.members.len()
    }

    pub fn wait_on(&self, waits: &mut WaitSet) {
        self.members.iter().for_each(|member| member.agent.wait_on(waits));
    }

    /// The agents, for a test that polls them itself.
    #[cfg(test)]
    pub fn agents(&mut self) -> impl ExactSizeIterator<Item = &mut Box<dyn Agent>> {
        self.apply_changes();
        self.members.iter_mut().map(|member| &mut member.agent)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    struct Named(char, usize, mpsc::Sender<char>);

    impl Agent for Named {
        fn poll(&mut self, _: Now) -> usize {
            self.2.send(self.0).map_or(0, |()| self.1)
        }
    }

    #[test]
    fn later_stages_follow_each_busy_source_and_end_the_cycle() {
        let (mut members, thread) = Members::new(&Waker::new().unwrap());
        let (sender, polls) = mpsc::channel();
        let busy = BULK_WORK;
        for (name, rank, work) in
            [('P', 1, busy), ('Q', 2, 1), ('a', 0, busy), ('b', 0, 1), ('c', 0, busy)]
        {
            thread.add_ranked(rank, Box::new(Named(name, work, sender.clone())));
        }
        members.apply_changes();
        assert_eq!(members.poll(Now::read()), 4 * busy + 3);
        assert_eq!(String::from_iter(polls.try_iter()), "aPQbcPQ");
    }
}
