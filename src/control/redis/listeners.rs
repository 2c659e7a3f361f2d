//! One session's live requests, and which of them a received message answers.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::identifier::{Fields, identifier_tags};
use crate::base::clock::UnixNanos;
use crate::base::smooth_map::SmoothMap;
use crate::fix::message::Message;
use crate::fix::msg_type;
use crate::fix::tag::{self, Tag};
use crate::session::record::SeqNum;

/// A claimed request. Redis keeps it in this form for the next start.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub cid: String,
    /// With `{id}` filled in.
    pub message: String,
    /// Nanoseconds since 1970.
    pub expires: i64,
    /// Nanoseconds after it is sent.
    pub listen: i64,
    /// All that the journal says of it lies past this position.
    pub from: u64,
    #[serde(skip)]
    pub identifier: OnceCell<Option<Identifier>>,
}

type Identifier = (Tag, Vec<u8>);

impl Ticket {
    pub fn fields(&self) -> Fields<'_> {
        Fields(&self.message)
    }

    fn key(&self) -> Option<&Identifier> {
        let read = || self.fields().identifier().map(|(tag, value)| (tag, value.into()));
        self.identifier.get_or_init(read).as_ref()
    }

    /// No reply counts after this, however late it was sent.
    pub fn latest_end(&self) -> UnixNanos {
        UnixNanos(self.expires.saturating_add(self.listen))
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers always make JSON")
    }
}

/// The session's reset count and a MsgSeqNum.
pub type Number = (u32, u64);

struct Listener {
    ticket: Rc<Ticket>,
    /// Its number, and when its listening ends.
    sent: Option<(Number, UnixNanos)>,
}

#[derive(Default)]
pub struct Listeners {
    by_cid: SmoothMap<String, Listener>,
    by_identifier: SmoothMap<Identifier, Rc<Ticket>>,
    by_number: BTreeMap<Number, Rc<Ticket>>,
    by_end: BTreeSet<(UnixNanos, Number)>,
}

fn hold_identifier(holders: &mut SmoothMap<Identifier, Rc<Ticket>>, ticket: &Rc<Ticket>) {
    if let Some(key) = ticket.key() {
        holders.insert(key.clone(), ticket.clone());
    }
}

impl Listeners {
    pub fn count(&self) -> usize {
        self.by_cid.len()
    }

    pub fn get(&self, cid: &str) -> Option<&Rc<Ticket>> {
        self.by_cid.get(cid).map(|listener| &listener.ticket)
    }

    /// The tag of its identifier, if a live request has the same one.
    pub fn clash(&self, ticket: &Ticket) -> Option<Tag> {
        ticket.key().filter(|&key| self.by_identifier.get(key).is_some()).map(|key| key.0)
    }

    pub fn add(&mut self, ticket: Rc<Ticket>) {
        hold_identifier(&mut self.by_identifier, &ticket);
        self.by_cid.insert(ticket.cid.clone(), Listener { ticket, sent: None });
    }

    pub fn mark_sent(&mut self, cid: &str, epoch: u32, seq: SeqNum, time: UnixNanos) {
        let Some(Listener { ticket, sent: sent @ None }) = self.by_cid.get_mut(cid) else { return };
        let (number, end) = ((epoch, seq.0), UnixNanos(time.0.saturating_add(ticket.listen)));
        *sent = Some((number, end));
        // Read back after a restart, several may have had the identifier, one after the other.
        hold_identifier(&mut self.by_identifier, ticket);
        self.by_end.insert((end, number));
        // An operator may have wound the numbers back.
        if let Some(earlier) = self.by_number.insert(number, ticket.clone()) {
            self.remove(&earlier.cid);
        }
    }

    pub fn remove(&mut self, cid: &str) {
        let Some(Listener { ticket, sent }) = self.by_cid.remove(cid) else { return };
        let is_own = |holder: Option<&Rc<Ticket>>| holder.is_some_and(|it| Rc::ptr_eq(it, &ticket));
        if let Some(key) = ticket.key().filter(|&key| is_own(self.by_identifier.get(key))) {
            self.by_identifier.remove(key);
        }
        if let Some((number, end)) = sent {
            self.by_end.remove(&(end, number));
            if is_own(self.by_number.get(&number)) {
                self.by_number.remove(&number);
            }
        }
    }

    /// Drops those whose listening ended before `now`.
    pub fn sweep(&mut self, now: UnixNanos) {
        while let Some(&(_, number)) = self.by_end.first().filter(|first| first.0 < now) {
            self.by_end.pop_first();
            if let Some(ticket) = self.by_number.get(&number).cloned() {
                self.remove(&ticket.cid);
            }
        }
    }

    /// The requests that a message received at `time` answers, each once.
    pub fn answered_by(&self, message: &Message, epoch: u32, time: UnixNanos) -> Vec<&Ticket> {
        let is_listening = |ticket: &&Rc<Ticket>| {
            self.by_cid.get(&ticket.cid).and_then(|it| it.sent).is_some_and(|sent| time <= sent.1)
        };
        let holder =
            |tag, value: &[u8]| self.by_identifier.get(&(tag, value.into())).filter(is_listening);
        let mut found: Vec<&Ticket> = Vec::new();
        if let msg_type::REJECT | msg_type::BUSINESS_MESSAGE_REJECT = message.msg_type() {
            let by_number =
                message.number(tag::REF_SEQ_NUM).and_then(|seq| self.by_number.get(&(epoch, seq)));
            // 379 does not say which tag it quotes, and two tags may have had the same value.
            let by_reference = || {
                let (value, kind) =
                    (message.get(tag::BUSINESS_REJECT_REF_ID)?, message.get(tag::REF_MSG_TYPE));
                let mut holders = identifier_tags().filter_map(|tag| holder(tag, value));
                holders.find(|it| kind.is_none_or(|kind| kind == it.fields().msg_type().as_bytes()))
            };
            found.extend(by_number.or_else(by_reference).filter(is_listening).map(|it| &**it));
            return found;
        }
        for (tag, value) in
            message.fields().filter(|field| identifier_tags().any(|it| it == field.0))
        {
            if let Some(ticket) =
                holder(tag, value).filter(|it| found.iter().all(|had| had.cid != it.cid))
            {
                found.push(ticket);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fix::testing::{message, scanner};

    fn ticket(cid: &str, message: &str) -> Rc<Ticket> {
        Rc::new(Ticket {
            cid: cid.into(),
            message: message.into(),
            expires: 0,
            listen: 10,
            from: 0,
            identifier: OnceCell::new(),
        })
    }

    /// Sent at time 0 in epoch 1, and numbered from 2.
    fn sent(requests: &[(&str, &str)]) -> Listeners {
        let mut listeners = Listeners::default();
        for ((cid, message), seq) in requests.iter().zip(2..) {
            listeners.add(ticket(cid, message));
            listeners.mark_sent(cid, 1, SeqNum(seq), UnixNanos(0));
        }
        listeners
    }

    fn answered(listeners: &Listeners, kind: &str, body: &str, epoch: u32, time: i64) -> String {
        let (bytes, mut scanner) = (message(kind, body), scanner());
        let found =
            listeners.answered_by(&scanner.scan(&bytes).unwrap().message, epoch, UnixNanos(time));
        found.iter().map(|ticket| &*ticket.cid).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn a_reply_is_matched_by_identifier_by_379_or_by_number() {
        let listeners = sent(&[("order", "35=D|11=x"), ("quote", "35=R|131=x"), ("news", "35=B")]);
        for (kind, body, expected) in [
            ("S", "131=x|", "quote"),
            ("S", "131=y|117=x|58=131=x|", ""),
            ("N", "73=2|11=x|11=x|", "order"),
            ("AI", "131=x|11=x|", "quote,order"),
            ("j", "372=R|379=x|", "quote"),
            ("j", "372=V|379=x|", ""),
            ("j", "45=4|372=B|", "news"),
            ("3", "45=2|", "order"),
            ("3", "45=9|", ""),
            ("8", "45=2|", ""),
        ] {
            assert_eq!(answered(&listeners, kind, body, 1, 0), expected, "{kind} {body}");
        }
        assert_eq!(answered(&listeners, "3", "45=2|", 2, 0), "", "the numbers were reset");
    }

    #[test]
    fn a_request_hears_only_from_its_sending_to_the_end_of_its_listening() {
        let mut listeners = sent(&[("sent", "35=R|131=a")]);
        listeners.add(ticket("waiting", "35=R|131=b"));
        assert_eq!(answered(&listeners, "S", "131=b|", 1, 0), "");
        assert_eq!([10, 11].map(|time| answered(&listeners, "S", "131=a|", 1, time)), ["sent", ""]);

        let again = ticket("again", "35=R|131=a");
        listeners.sweep(UnixNanos(10));
        assert_eq!(listeners.clash(&again), Some(Tag(131)));
        listeners.sweep(UnixNanos(11));
        assert_eq!((listeners.clash(&again), listeners.count()), (None, 1));
        listeners.remove("waiting");
        assert_eq!(
            listeners.by_identifier.len() + listeners.by_number.len() + listeners.by_end.len(),
            0
        );
    }

    #[test]
    fn an_identifier_or_number_that_is_used_again_belongs_to_the_later_request() {
        let mut listeners = sent(&[("first", "35=R|131=a")]);
        listeners.add(ticket("second", "35=R|131=a"));
        listeners.mark_sent("second", 1, SeqNum(2), UnixNanos(20));
        listeners.sweep(UnixNanos(21));
        assert_eq!(answered(&listeners, "S", "131=a|", 1, 21), "second");
        assert_eq!(
            (answered(&listeners, "3", "45=2|", 1, 21), listeners.count()),
            ("second".into(), 1)
        );
    }
}
