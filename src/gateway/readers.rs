//! The two threads that wait for requests: one on the channel, one on the stream.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};
use std::{io, thread};

use redis::streams::StreamReadOptions;
use redis::{Commands, Connection, RedisResult};

use super::connection::{Health, RETRY_INTERVAL, RedisConnection};
use super::inbox::{self, Inbox, InboxSender, MAX_PUBLISHED_BYTES};
use super::request::Arrival;
use super::{DAY, RedisSettings};
use crate::base::clock::UnixNanos;
use crate::base::throttle::Throttle;
use crate::runtime::wake::{Flag, Waker};

const MAX_ENTRIES_PER_READ: usize = 256;
/// How long one read of the stream waits.
const BLOCK: Duration = Duration::from_millis(500);
const TRIM_INTERVAL: Duration = Duration::from_secs(60);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

const DROPPING: &str = "Redis: requests are published faster than they can even be refused, so \
    some are dropped with no reply; send bulk through the stream";
const CLOSED: &str = "Redis closed the subscription, so published requests that were not yet read \
    are lost. If it did not stop, its `client-output-buffer-limit pubsub` may have been passed";

#[derive(Clone)]
struct Reader {
    prefix: String,
    /// The handler's name, and so its consumer group's.
    name: String,
    stopped: Flag,
    inbox: InboxSender,
    worker: Waker,
    /// The entries that were passed on and are not yet acknowledged. Redis lists them as pending,
    /// and one that is passed on twice could be refused twice.
    taken: HashSet<String>,
}

/// A stream entry's id and fields. The client library's own type refuses a name that is not UTF-8,
/// and with it the whole read, quoting every entry in its error.
type Entry = (String, HashMap<Vec<u8>, Vec<u8>>);
type Streams = Vec<(String, Vec<Entry>)>;

type Task = fn(&mut Reader, &mut Connection, &mut Health) -> RedisResult<()>;

/// Starts both threads. They end once the flag is raised, and hold nothing that needs saving.
pub fn start(settings: &RedisSettings, name: &str, worker: Waker) -> io::Result<(Flag, Inbox)> {
    let stopped = Flag::default();
    let (inbox, arrivals) = inbox::open(MAX_PUBLISHED_BYTES);
    let prefix = settings.prefix.clone();
    let (name, taken) = (name.to_owned(), HashSet::new());
    let reader = Reader { prefix, name, stopped: stopped.clone(), inbox, worker, taken };
    reader.clone().spawn(settings, "channel", Reader::read_channel)?;
    reader.spawn(settings, "stream", Reader::read_stream)?;
    Ok((stopped, arrivals))
}

impl Reader {
    fn spawn(mut self, settings: &RedisSettings, source: &str, task: Task) -> io::Result<()> {
        let mut redis = RedisConnection::new(settings, &format!("the request {source}"));
        let run = move || {
            while redis.attempt(|connection, health| task(&mut self, connection, health)).is_none()
                && !self.stopped.is_raised()
            {
                thread::sleep(RETRY_INTERVAL);
            }
        };
        crate::runtime::spawn(&format!("redis-{source}"), run).map(drop)
    }

    fn read_channel(
        &mut self,
        connection: &mut Connection,
        health: &mut Health,
    ) -> RedisResult<()> {
        let mut channel = connection.as_pubsub();
        channel.subscribe(format!("{}request", self.prefix))?;
        health.working();
        let mut warnings = Throttle::new(WARNING_INTERVAL);
        while !self.stopped.is_raised() {
            match channel.get_message() {
                Ok(message) => {
                    let arrival = Arrival::new(message.get_payload_bytes(), None, UnixNanos::now());
                    if !self.inbox.add_published(arrival) && warnings.admit(Instant::now()) {
                        tracing::error!("{DROPPING}");
                    }
                    self.worker.wake();
                }
                // A ping tells a quiet channel from a dead connection.
                Err(error) if error.is_timeout() => channel.ping()?,
                Err(error) if error.is_connection_dropped() => {
                    return Err(io::Error::other(CLOSED).into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Each handler has a group of its own, because a shared one would hand a request to a
    /// handler that lacks its session.
    fn read_stream(&mut self, connection: &mut Connection, health: &mut Health) -> RedisResult<()> {
        let stream = format!("{}requests", self.prefix);
        match connection.xgroup_create_mkstream(&stream, &self.name, 0) {
            Err(error) if error.code() == Some("BUSYGROUP") => {}
            outcome => outcome?,
        }
        let options = StreamReadOptions::default().group(&self.name, &self.name);
        let options = options.count(MAX_ENTRIES_PER_READ).block(BLOCK.as_millis() as usize);
        // First come the entries that were read before and never acknowledged.
        let mut after = "0".to_owned();
        // A stopped gateway's last read may yet take an entry under this name, as at a switch-over.
        let mut read_again_at = Some(Instant::now() + 3 * BLOCK);
        let mut trims = Throttle::new(TRIM_INTERVAL);
        while !self.stopped.is_raised() {
            // This precedes the read, whose answer may list an entry that is acknowledged meanwhile.
            self.inbox.take_acknowledged().iter().for_each(|id| _ = self.taken.remove(id));
            let (read, (seconds, micros)): (Streams, (i64, i64)) = redis::pipe()
                .xread_options(&[&stream], &[&after], &options)
                .cmd("TIME")
                .query(connection)?;
            health.working();
            let server_millis = seconds.saturating_mul(1000).saturating_add(micros / 1000);
            let mut entries: Vec<_> = read.into_iter().flat_map(|(_, entries)| entries).collect();
            if after != ">" {
                after = entries.last().map_or(">", |(id, _)| id).to_owned();
            } else if read_again_at.take_if(|due| Instant::now() >= *due).is_some() {
                after = "0".to_owned();
            }
            entries.retain(|(id, _)| self.taken.insert(id.clone()));
            let oldest = server_millis.saturating_sub(DAY.as_millis() as i64).max(0);
            for entry in entries {
                self.take_entry(entry, server_millis);
            }
            if trims.admit(Instant::now()) {
                redis::cmd("XTRIM").arg(&stream).arg("MINID").arg(oldest).exec(connection)?;
            }
        }
        Ok(())
    }

    /// Passes on an entry. Its age is measured by Redis's clock, which also made its id.
    fn take_entry(&self, (id, fields): Entry, server_millis: i64) {
        let added = id.split('-').next().and_then(|millis| millis.parse().ok());
        let age = server_millis.saturating_sub(added.unwrap_or(server_millis)).max(0);
        let time = UnixNanos(UnixNanos::now().0.saturating_sub(age.saturating_mul(1_000_000)));
        let payload = fields.get(&b"request"[..]).map(Vec::as_slice);
        let mut arrival = Arrival::new(payload.unwrap_or_default(), Some(id), time);
        if payload.is_none() {
            arrival.request = Err("a stream entry must have the field `request`".to_owned());
        }
        self.inbox.add_entry(arrival);
        self.worker.wake();
    }
}
