//! The Redis gateway: clients ask a counterparty something through Redis, and get its replies.
//!
//! Two threads block on the request channel and stream. A third, the [`Worker`], takes turns: it
//! gathers requests and journaled replies, settles them with Redis in one script call, and queues
//! the requests whose cid it won. Sessions never wait for any of them: while Redis is away, replies
//! stay in the journal.

mod batch;
mod desk;
mod identifier;
mod intake;
mod link;
mod listeners;
mod post;
mod request;
mod settings;
mod unheard;
mod worker;

use std::io;
use std::time::Duration;

pub use settings::{RedisFlags, RedisSettings};

use crate::base::wake::Waker;
use crate::pipeline::{Housekeeper, Remote};
use intake::Intake;
use worker::Worker;

/// How long a cid is spent and its list kept, and the most that `ttl_ms` and `listen_ms` may be.
const DAY: Duration = Duration::from_secs(86_400);

pub struct Gateway {
    intake: Intake,
    worker: Housekeeper,
}

impl Gateway {
    /// Does not wait for Redis.
    pub fn start(settings: RedisSettings, remote: Remote) -> io::Result<Self> {
        // It stays the same for as long as the store does, and no two running handlers share it.
        let name = format!("handler-{:016x}", remote.sessions()[0].journal.id());
        let (idle, busy) = (Waker::new()?, Waker::new()?);
        let (intake, inbox) = Intake::start(&settings, &name, [idle.clone(), busy.clone()])?;
        let worker = Housekeeper::spawn("redis", idle, move |shift| {
            Worker::new(&settings, &name, &remote, inbox, busy).run(shift);
        })?;
        Ok(Self { intake, worker })
    }

    /// What is left undone is in Redis and the journal, for the next start.
    pub fn stop(self) {
        self.intake.stop();
        Housekeeper::dismiss([self.worker], Duration::from_secs(2));
    }
}
