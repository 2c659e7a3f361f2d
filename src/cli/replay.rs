//! `fixfeed replay`: journals to sinks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use clap::Args;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use serde::Serialize;

use super::backfill::BackfillFlags;
use super::signals::Termination;
use super::{Failure, logging, print_summary, settings_or_refuse};
use crate::base::problem::Problem;
use crate::config;
use crate::fix::time;
use crate::pipeline::replay::{Bound, ReplayError, Replayed, Selection, replay};
use crate::pipeline::settings::{HandlerSettings, SessionSetup};
use crate::session::record::SeqNum;
use crate::session::settings::SessionId;
use crate::sink::WriteError;

#[derive(Args)]
pub struct Arguments {
    /// A session, in full or by a CompID that only it has. Repeatable [default: every session]
    #[arg(long = "session", value_name = "SESSION")]
    sessions: Vec<String>,
    /// Where to start: an inbound sequence number, a date, or a time such as 2027-01-04T09:00:00Z
    /// (UTC unless it has an offset) [default: the oldest message kept]
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| bound(text, false))]
    from: Option<Bound>,
    /// The last sequence number or date, or the time to stop before [default: the journal's end]
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| bound(text, true))]
    to: Option<Bound>,
    /// Count sequence numbers from this reset, as messageId numbers it [default: the latest]
    #[arg(long, value_name = "N")]
    reset_count: Option<u32>,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    backfill: BackfillFlags,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let _log = logging::init(&arguments.backfill.logging)?;
    let termination = Termination::catch_once()?;
    let mut settings = settings_or_refuse(config::load_replay(&arguments.backfill.handler()?))?;
    settings.engine.sessions =
        choose(&settings.engine.sessions, &arguments.sessions).map_err(Problem::new)?;
    let selection = selection(arguments, settings.engine.sessions.len()).map_err(Problem::new)?;

    let mut interrupted = false;
    let should_stop = || {
        interrupted = termination.has_come();
        interrupted
    };
    let replayed = match replay(&settings, &selection, should_stop) {
        Err(ReplayError::Sink(WriteError::OutputClosed)) => return Ok(()),
        other => other.map_err(Failure::failed)?,
    };
    let report = Report::of(&settings, &replayed, !interrupted);
    print_summary(&report, arguments.json, &settings.sinks)?;
    if interrupted {
        return Err(Failure::failed("interrupted; the sinks have the rows that were reported"));
    }
    Ok(())
}

fn choose(sessions: &[SessionSetup], names: &[String]) -> Result<Vec<SessionSetup>, String> {
    let find = |name: &String| SessionId::find(sessions.iter().map(|it| &it.protocol.id), name);
    let chosen: BTreeSet<_> = match names {
        [] => (0..sessions.len()).collect(),
        _ => names.iter().map(find).collect::<Result<_, _>>()?,
    };
    Ok(chosen.into_iter().map(|index| sessions[index].clone()).collect())
}

fn selection(arguments: &Arguments, sessions: usize) -> Result<Selection, &'static str> {
    let Arguments { from, to, reset_count, .. } = *arguments;
    let selection = Selection { from, to, epoch: reset_count };
    match (from, to) {
        (Some(Bound::Seq(from)), Some(Bound::Seq(to))) if from > to => Err("--from is after --to"),
        (Some(Bound::Time(from)), Some(Bound::Time(to))) if from >= to => {
            Err("--from is not before --to")
        }
        _ if selection.is_numbered() && sessions > 1 => {
            Err("sequence numbers belong to one session; name it with --session")
        }
        _ if reset_count.is_some() && !selection.is_numbered() => {
            Err("--reset-count needs a sequence number in --from or --to")
        }
        _ => Ok(selection),
    }
}

/// A date at the end stands for the whole of that day.
fn bound(text: &str, is_end: bool) -> Result<Bound, String> {
    let text = text.trim();
    if let Ok(seq) = text.parse() {
        return if seq > 0 {
            Ok(Bound::Seq(SeqNum(seq)))
        } else {
            Err("numbers start at 1".into())
        };
    }
    if let Some(time) = time::parse_timestamp(text.as_bytes()).and_then(time::DateTime::unix) {
        return Ok(Bound::Time(time));
    }
    let in_utc = |_| match Date::strptime("%Y-%m-%d", text) {
        Ok(date) if is_end => Offset::UTC.to_timestamp(date.tomorrow()?.into()),
        _ => Offset::UTC.to_timestamp(text.parse::<DateTime>()?),
    };
    // jiff would drop a named zone that has no offset.
    let time = text.parse::<jiff::Timestamp>().or_else(in_utc).ok().filter(|_| !text.contains('['));
    let time = time.ok_or({
        "give a sequence number, a date such as 2027-01-04, or a time such as \
         2027-01-04T09:00:00Z or 20270104-09:00:00"
    })?;
    Ok(Bound::Time(time.into()))
}

#[derive(Serialize)]
struct Report<'a> {
    /// False if a signal ended it.
    complete: bool,
    rows: u64,
    sessions: Vec<SessionReport<'a>>,
    sinks: Vec<&'a str>,
}

#[derive(Serialize)]
struct SessionReport<'a> {
    id: String,
    rows: u64,
    first_seq: Option<u64>,
    last_seq: Option<u64>,
    tables: BTreeMap<&'a str, u64>,
}

impl<'a> Report<'a> {
    fn of(settings: &'a HandlerSettings, replayed: &[Replayed], complete: bool) -> Self {
        let tables = || settings.schema.tables.iter().map(|table| table.name.as_str());
        let session = |(setup, replayed): (&SessionSetup, &Replayed)| SessionReport {
            id: setup.protocol.id.to_string(),
            rows: replayed.rows.iter().sum(),
            first_seq: replayed.seqs.map(|seqs| seqs.0.0),
            last_seq: replayed.seqs.map(|seqs| seqs.1.0),
            tables: tables().zip(replayed.rows.iter().copied()).collect(),
        };
        let sessions: Vec<_> = settings.engine.sessions.iter().zip(replayed).map(session).collect();
        let sinks = settings.sinks.iter().map(|sink| sink.name.as_str()).collect();
        Self { complete, rows: sessions.iter().map(|it| it.rows).sum(), sessions, sinks }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for SessionReport { id, rows, first_seq, last_seq, tables } in &self.sessions {
            if *rows == 0 {
                writeln!(f, "{id}: no message in the range makes rows")?;
                continue;
            }
            match first_seq.zip(*last_seq) {
                Some((first, last)) => writeln!(f, "{id}: inbound messages {first} to {last}")?,
                None => writeln!(f, "{id}: sent messages only")?,
            }
            tables.iter().try_for_each(|(table, rows)| writeln!(f, "  {table:<20} {rows} rows"))?;
        }
        write!(f, "{} rows to {}", self.rows, self.sinks.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_read_as_users_write_it() {
        let at = |time: &str| Ok(Bound::Time(time.parse::<jiff::Timestamp>().unwrap().into()));
        for text in [
            "2027-01-04T09:00:00.5Z",
            "2027-01-04T04:00:00.5-05:00",
            "2027-01-04 09:00:00.500",
            "20270104-09:00:00.500",
        ] {
            assert_eq!(bound(text, true), at("2027-01-04T09:00:00.5Z"), "{text}");
        }
        assert_eq!(bound("2027-01-04", false), at("2027-01-04T00:00Z"));
        assert_eq!(bound("2027-01-04", true), at("2027-01-05T00:00Z"));
        assert_eq!(bound("22", true), Ok(Bound::Seq(SeqNum(22))));
        for text in ["0", "-1", "", "09:00", "2027-02-30", "2027-01-04T09:00[Europe/Paris]"] {
            assert!(bound(text, false).is_err(), "{text}");
        }
    }
}
