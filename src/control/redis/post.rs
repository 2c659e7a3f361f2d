//! Where a turn's replies go.

use super::batch::Batch;
use super::listeners::Ticket;
use super::request::Reply;
use super::unheard::Unheard;
use crate::base::clock::Now;
use crate::pipeline::Status;

pub struct Post {
    pub batch: Batch,
    pub unheard: Unheard,
    pub now: Now,
    /// Cids and their replies, which await [`Self::dispatch`].
    told: Vec<(String, String)>,
}

impl Post {
    pub fn new(batch: Batch) -> Self {
        Self { batch, unheard: Unheard::default(), now: Now::read(), told: Vec::new() }
    }

    pub fn tell(&mut self, cid: &str, reply: &Reply) {
        self.told.push((cid.to_owned(), reply.json()));
    }

    /// The last word on a request that got no reply.
    pub fn end(&mut self, journal: &str, ticket: &Ticket, status: Status, error: &str) {
        let reply = Reply::new(&ticket.cid, status).because(error);
        self.tell(&ticket.cid, &reply.about(ticket.fields().msg_type(), &ticket.message));
        self.batch.forget(journal, ticket);
    }

    /// Puts the replies in the batch. The last batch must have been concluded: only that shows
    /// which of its replies nobody heard, and a later one must not overtake those.
    pub fn dispatch(&mut self) {
        let Self { batch, unheard, now, told } = self;
        for (cid, reply) in told.drain(..) {
            if unheard.holds(&cid) {
                batch.store(&cid, &reply);
                unheard.keep(&cid, reply, now.mono);
            } else {
                batch.reply(cid, reply);
            }
        }
        batch.claimed_cids().for_each(|cid| unheard.drop_refusals(cid));
        unheard.offer(now.mono, |cid, reply| batch.repeat(cid, reply));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_waits_behind_one_that_was_found_unheard_after_it_was_told() {
        let mut post = Post::new(Batch::new("prefix:", "handler"));
        let later = Reply::new("cid", Status::Received);
        post.tell("cid", &later);
        post.unheard.keep("cid", "earlier".into(), post.now.mono);
        post.dispatch();
        assert_eq!(post.batch.seal().conclude(b"1").count(), 0, "it was published at once");
        assert_eq!(post.unheard.settle("cid", true, post.now.mono), [later.json()]);
    }
}
