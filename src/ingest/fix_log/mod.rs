//! FIX logs, as JSON objects or as the rows that a live session would have made.

mod clock;
mod finder;
mod json;
mod marks;
mod rows;
mod sequence;
mod sessions;
mod splitter;
mod strangers;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

pub use marks::{Delimiter, PIPE, SOH};

use super::output::Output;
use super::report::{Report, Unit};
use super::window::{pump, text};
use crate::base::clock::UnixNanos;
use crate::base::problem::Problem;
use crate::fix::dictionary::{Dictionaries, Dictionary, Spec};
use crate::fix::message::Message;
use crate::fix::scan::Simd;
use crate::fix::tag;
use crate::fix::version::ApplVersion;
use crate::pipeline::settings::SessionSetup;
use crate::table::rows::Origin;
use crate::table::schema::{Direction, Schema};
use clock::Clock;
use finder::{Finder, Found};
use json::Json;
use rows::Rows;
use sessions::Sessions;
use strangers::Strangers;

pub struct Settings {
    /// None decides for each message.
    pub delimiter: Option<Delimiter>,
    /// A wrong length or checksum is an error.
    pub is_strict: bool,
    /// The longest message, and the longest line without one. At least 1 KiB.
    pub limit: usize,
    pub simd: Simd,
    /// Of the lines' times. None is UTC.
    pub zone: Option<TimeZone>,
    /// Takes the place of the sessions' and the built-in ones.
    pub dictionary: Option<Arc<Dictionary>>,
    /// With none, each message counts as received, once.
    pub sessions: Vec<SessionSetup>,
    /// With none, messages become documents.
    pub schema: Option<Schema>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            delimiter: None,
            is_strict: false,
            limit: super::DEFAULT_LIMIT,
            simd: Simd::best(),
            zone: None,
            dictionary: None,
            sessions: Vec::new(),
            schema: None,
        }
    }
}

/// A FIX 5 dictionary is put over the standard transport.
pub fn load_dictionary(file: &Path) -> Result<Arc<Dictionary>, Problem> {
    let spec = Spec::load(file)?;
    let transport = spec.version().starts_with("FIX.5").then(Spec::standard_transport);
    Dictionary::compile(transport.as_ref(), &spec).map(Arc::new)
}

/// A message's origin, and where the log has it.
#[derive(Clone, Copy)]
struct Arrival {
    origin: Origin,
    line: u64,
}

/// Sequence numbers carry over from one input to the next, as they do across rotated logs.
pub struct FixLog {
    finder: Finder,
    clock: Clock,
    senders: Senders,
    product: Product,
}

enum Senders {
    Known(Box<Sessions>),
    Unknown(Strangers),
}

enum Product {
    Documents(Json),
    Rows(Box<Rows>),
}

impl FixLog {
    pub fn new(mut settings: Settings) -> Self {
        if let Some(dictionary) = &settings.dictionary {
            for setup in &mut settings.sessions {
                setup.protocol.dictionaries = Dictionaries::only(dictionary.clone());
            }
        }
        let (senders, dictionaries, feeds) = if settings.sessions.is_empty() {
            let mut strangers = Strangers::new(settings.dictionary.clone());
            let widest = Dictionaries::only(strangers.dictionary(ApplVersion::Fix50Sp2));
            (Senders::Unknown(strangers), widest, Vec::new())
        } else {
            let sessions = Sessions::new(&settings);
            let (dictionaries, feeds) = (sessions::dictionaries(&settings), sessions.feeds());
            (Senders::Known(Box::new(sessions)), dictionaries, feeds)
        };
        Self {
            finder: Finder::new(&settings, &dictionaries),
            clock: Clock::new(settings.zone),
            senders,
            product: match settings.schema {
                Some(schema) => Product::Rows(Box::new(Rows::new(schema, &feeds))),
                None => Product::Documents(Json::default()),
            },
        }
    }

    pub fn schema(&self) -> Option<&Schema> {
        if let Product::Rows(rows) = &self.product { Some(&rows.schema) } else { None }
    }

    /// Fails only if the output does. The input's name may say which session it is of.
    pub fn read(
        &mut self,
        name: &str,
        input: &mut dyn Read,
        output: &mut dyn Output,
    ) -> io::Result<Report> {
        let Self { finder, clock, senders, product } = self;
        finder.start_input();
        clock.start_input();
        if let Senders::Known(sessions) = senders {
            sessions.start_input(name);
        }
        let mut has_messages = false;
        pump(&mut text(input), Unit::Line, |window, report| {
            let taken = finder.find(window, report, |found: &Found, report: &mut Report| {
                let message = &found.message;
                has_messages = true;
                let origin = Origin {
                    feed: 0,
                    direction: Direction::In,
                    received: match product {
                        Product::Rows(_) => clock.received(found, report),
                        Product::Documents(_) => UnixNanos::default(),
                    },
                    epoch: 0,
                    seq: message.number(tag::MSG_SEQ_NUM).unwrap_or(0),
                    appl_version: None,
                };
                let mut arrival = Arrival { origin, line: found.line };
                match senders {
                    Senders::Known(sessions) => {
                        sessions.add(found, arrival, report, product, output)
                    }
                    Senders::Unknown(strangers) => {
                        if let Product::Rows(rows) = product {
                            arrival.origin.feed = strangers.feed_of(message, rows);
                        }
                        product.add(message, &arrival, report, output)
                    }
                }
            })?;
            if window.is_last
                && !has_messages
                && report.errors.count() == 0
                && report.warnings.count() > 0
            {
                report.error("the input holds no FIX message", 1);
            }
            product.flush(output)?;
            Ok((taken, finder.line))
        })
    }

    /// Comes after the last input, and adds to its report the messages that still wait behind a gap.
    pub fn finish(&mut self, report: &mut Report, output: &mut dyn Output) -> io::Result<()> {
        if let Senders::Known(sessions) = &mut self.senders {
            sessions.give_up_on_gaps(report, &mut self.product, output)?;
        }
        self.product.flush(output)
    }
}

impl Product {
    #[inline]
    fn add(
        &mut self,
        message: &Message,
        arrival: &Arrival,
        report: &mut Report,
        output: &mut dyn Output,
    ) -> io::Result<()> {
        report.successes += 1;
        match self {
            Self::Documents(json) => json.add(message),
            Self::Rows(rows) => rows.add(message, arrival, report, output)?,
        }
        Ok(())
    }

    fn flush(&mut self, output: &mut dyn Output) -> io::Result<()> {
        match self {
            Self::Documents(json) if json.lines.is_empty() => Ok(()),
            Self::Documents(json) => output.documents(json.lines.drain(..).as_slice()),
            Self::Rows(rows) => rows.flush(output),
        }
    }
}
