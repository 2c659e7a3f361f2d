//! Sessions that no session file describes, known only by their messages' headers.

use std::collections::HashMap;
use std::sync::Arc;

use super::rows::Rows;
use crate::fix::dictionary::{Dictionaries, Dictionary};
use crate::fix::message::Message;
use crate::fix::version::ApplVersion;
use crate::fix::{msg_type, tag};
use crate::table::rows::Feed;

/// Past this many they are forgotten, and met afresh.
const MOST_FEEDS: usize = 512;
const LONGEST_ID: usize = 256;

pub(super) struct Strangers {
    /// `--dictionary`
    given: Option<Arc<Dictionary>>,
    standard: HashMap<ApplVersion, Arc<Dictionary>>,
    /// What the last FIXT Logon named.
    default_version: ApplVersion,
    feeds: Vec<Feed>,
    /// By name, with a byte for the version after it.
    places: HashMap<Vec<u8>, usize>,
    last: (Vec<u8>, usize),
}

impl Strangers {
    pub fn new(given: Option<Arc<Dictionary>>) -> Self {
        Self {
            given,
            standard: HashMap::new(),
            default_version: ApplVersion::Fix50Sp2,
            feeds: Vec::new(),
            places: HashMap::new(),
            last: (Vec::new(), 0),
        }
    }

    pub fn dictionary(&mut self, version: ApplVersion) -> Arc<Dictionary> {
        let standard = || Arc::new(Dictionary::standard(version));
        let given = self.given.clone();
        given.unwrap_or_else(|| self.standard.entry(version).or_insert_with(standard).clone())
    }

    /// The session is named as its receiver would name it.
    #[inline]
    pub fn feed_of(&mut self, message: &Message, rows: &mut Rows) -> usize {
        let version = self.version_of(message);
        let id = |tag| message.get(tag).unwrap_or_default();
        let (sender, target) = (id(tag::SENDER_COMP_ID), id(tag::TARGET_COMP_ID));
        let parts = [message.begin_string(), b":", target, b"->", sender, &[version as u8]];
        let rest = parts.into_iter().try_fold(&self.last.0[..], <[u8]>::strip_prefix);
        if rest != Some(b"") {
            self.last.0.clear();
            for part in parts {
                self.last.0.extend_from_slice(&part[..part.len().min(LONGEST_ID)]);
            }
            let known = self.places.get(&self.last.0).copied();
            self.last.1 = known.unwrap_or_else(|| self.meet(version, rows));
        }
        self.last.1
    }

    #[inline]
    fn version_of(&mut self, message: &Message) -> ApplVersion {
        if let [b'F', b'I', b'X', b'.', b'4', b'.', minor @ b'0'..=b'4'] = *message.begin_string() {
            return ApplVersion::NAMES[usize::from(minor - b'0')].0;
        }
        let named_by = |tag| message.get(tag).and_then(ApplVersion::from_id);
        if message.msg_type() == msg_type::LOGON {
            self.default_version =
                named_by(tag::DEFAULT_APPL_VER_ID).unwrap_or(self.default_version);
        }
        named_by(tag::APPL_VER_ID).unwrap_or(self.default_version)
    }

    #[cold]
    fn meet(&mut self, version: ApplVersion, rows: &mut Rows) -> usize {
        if self.feeds.len() == MOST_FEEDS {
            self.feeds.clear();
            self.places.clear();
        }
        let key = self.last.0.clone();
        let name = String::from_utf8_lossy(&key[..key.len() - 1]).into_owned();
        let dictionaries = Dictionaries::only(self.dictionary(version));
        self.places.insert(key, self.feeds.len());
        self.feeds.push(Feed { name, dictionaries, tables: None });
        rows.set_feeds(&self.feeds);
        self.feeds.len() - 1
    }
}
