//! Requests on their way from the two readers to the worker.
//!
//! A stream's entries wait in Redis while the worker is behind. Published requests cannot: Redis
//! closes a subscriber that falls behind, and discards all that it held for it. So they wait here.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex};

use super::request::Arrival;
use crate::base::mutex::lock;

/// Beyond this many, entries wait in the stream.
const MAX_STREAM_ENTRIES: usize = 4096;
/// The limit on waiting published requests. As much again is allowed for refused requests' cids.
pub const MAX_PUBLISHED_BYTES: usize = 128 << 20;

const REFUSAL: &str = "too many published requests wait; send bulk through the stream";

pub struct Inbox {
    entries: Receiver<Arrival>,
    published: Receiver<Arrival>,
    published_bytes: Arc<AtomicUsize>,
    acknowledged: Arc<Mutex<Vec<String>>>,
    /// Alternates between the sources, so that a burst on one cannot expire the other's requests.
    prefers_stream: bool,
}

#[derive(Clone)]
pub struct InboxSender {
    entries: SyncSender<Arrival>,
    published: Sender<Arrival>,
    published_bytes: Arc<AtomicUsize>,
    acknowledged: Arc<Mutex<Vec<String>>>,
    limit: usize,
}

/// `limit` bounds the bytes of published requests.
pub fn open(limit: usize) -> (InboxSender, Inbox) {
    let (entries_in, entries) = mpsc::sync_channel(MAX_STREAM_ENTRIES);
    let (published_in, published) = mpsc::channel();
    let published_bytes = Arc::new(AtomicUsize::new(0));
    let sender = InboxSender {
        entries: entries_in,
        published: published_in,
        published_bytes: published_bytes.clone(),
        acknowledged: Arc::default(),
        limit,
    };
    let acknowledged = sender.acknowledged.clone();
    (sender, Inbox { entries, published, published_bytes, acknowledged, prefers_stream: false })
}

// A send fails only once the worker has gone, when the gateway stops.
impl InboxSender {
    /// Waits for room.
    pub fn add_entry(&self, arrival: Arrival) {
        let _ = self.entries.send(arrival);
    }

    /// The ids of the entries that Redis has taken an acknowledgement for, since the last call.
    pub fn take_acknowledged(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.acknowledged))
    }

    /// Never blocks. Past the limit the request is refused, and past twice that dropped (false).
    pub fn add_published(&self, mut arrival: Arrival) -> bool {
        let waiting = self.published_bytes.load(Ordering::Relaxed);
        if waiting >= 2 * self.limit {
            return false;
        }
        if waiting >= self.limit {
            arrival.request = Err(REFUSAL.to_owned());
        }
        self.published_bytes.fetch_add(bytes_of(&arrival), Ordering::Relaxed);
        let _ = self.published.send(arrival);
        true
    }
}

impl Inbox {
    pub fn note_acknowledged(&self, entry: String) {
        lock(&self.acknowledged).push(entry);
    }

    pub fn take(&mut self) -> Option<Arrival> {
        self.prefers_stream = !self.prefers_stream;
        let entry = || self.entries.try_recv().ok();
        let published = || {
            let arrival = self.published.try_recv().ok()?;
            self.published_bytes.fetch_sub(bytes_of(&arrival), Ordering::Relaxed);
            Some(arrival)
        };
        if self.prefers_stream { entry().or_else(published) } else { published().or_else(entry) }
    }
}

fn bytes_of(arrival: &Arrival) -> usize {
    let text = match &arrival.request {
        Ok(request) => request.message.len() + request.session.as_ref().map_or(0, String::len),
        Err(cause) => cause.len(),
    };
    size_of::<Arrival>() + arrival.fingerprint.len() + arrival.cid.len() + text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::clock::UnixNanos;

    fn arrival(cid: usize) -> Arrival {
        let payload = serde_json::json!({"cid": cid, "message": "x".repeat(1000)});
        Arrival::new(payload.to_string().as_bytes(), None, UnixNanos(0))
    }

    #[test]
    fn past_the_limit_a_published_request_is_refused_by_its_cid_until_there_is_room() {
        let (sender, mut inbox) = open(10 * bytes_of(&arrival(0)));
        let kept = (0..1000).take_while(|&cid| sender.add_published(arrival(cid))).count();
        let taken: Vec<_> = std::iter::from_fn(|| inbox.take()).collect();
        assert!((30..1000).contains(&kept) && taken.len() == kept, "{kept}");
        for (cid, arrival) in taken.into_iter().enumerate() {
            assert_eq!(arrival.cid, cid.to_string());
            assert_eq!(arrival.request.err().as_deref(), (cid >= 10).then_some(REFUSAL));
        }
        assert!(sender.add_published(arrival(0)) && inbox.take().unwrap().request.is_ok());
    }

    #[test]
    fn the_stream_and_the_channel_take_turns() {
        let (sender, mut inbox) = open(MAX_PUBLISHED_BYTES);
        (1..=3).for_each(|cid| assert!(sender.add_published(arrival(cid))));
        (7..=8).for_each(|cid| sender.add_entry(arrival(cid)));
        let cids: String = std::iter::from_fn(|| inbox.take()).map(|it| it.cid).collect();
        assert_eq!(cids, "71823");
    }
}
