//! Flags, the session file, and the schema and mapping files, read into settings.
//!
//! Loading opens no socket and writes nothing. It carries on past a fault, to report them all.

mod coverage;
mod findings;
mod flags;
mod ingest;
mod json;
mod mapping;
mod options;
pub(crate) mod q_name;
mod schema;
mod session;
mod sink;
#[cfg(test)]
mod tests;
mod values;

pub use findings::Loaded;
pub use flags::{ControlFlags, EngineFlags, HandlerFlags, HostFlags, LoggingFlags, SINK_HELP};
pub use ingest::{IngestSettings, load_ingest};
pub use options::{LogLevel, LoggingSettings};
pub use sink::{check_sinks, sinks_in_variables};
pub use values::{parse_duration, without_credentials};

use std::path::PathBuf;

use crate::base::problem::Problem;
use crate::pipeline::settings::{EngineSettings, HandlerSettings};
use crate::table::schema::Schema;
use findings::Findings;
use options::{Options, given};

const SOURCE_THE_VARIABLES: &str =
    "in a folder that `fixfeed init` wrote, run `. ./fixfeed.env` first";

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn process_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn load_logging(flags: &LoggingFlags) -> Loaded<LoggingSettings> {
    let findings = Findings::default();
    let settings = Options(&findings).logging(flags);
    findings.conclude(settings)
}

/// Sessions with no tables behind them.
pub fn load_engine(flags: &EngineFlags) -> Loaded<EngineSettings> {
    let findings = Findings::default();
    let settings = engine(flags, None, &process_variable, &findings);
    findings.conclude(settings)
}

/// As [`load_engine`], but with no session file there are no sessions, and no error.
pub fn inspect_engine(flags: &EngineFlags) -> Loaded<EngineSettings> {
    let findings = Findings::default();
    let file = Options(&findings).file("--fix.session.file", &flags.session_file);
    let settings = engine_from(file, flags, None, &process_variable, &findings);
    findings.conclude(settings)
}

/// Reads the session file only if the socket is not named, and then only the store's place: an
/// operator's shell need not hold the sessions' passwords.
pub fn load_control_socket(flags: &ControlFlags) -> Loaded<PathBuf> {
    let (findings, mut store) = (Findings::default(), None);
    if given(&flags.control_socket).is_none() {
        if given(&flags.session_file).is_none() {
            findings.error(Problem::new(format!(
                "the option --control.socket is required but missing (--fix.session.file would \
                 do too); {SOURCE_THE_VARIABLES}"
            )));
        }
        let file = Options(&findings).file("--fix.session.file", &flags.session_file);
        store = file.and_then(|file| session::first_store(file, &process_variable, &findings));
    }
    findings.conclude(options::control_socket(&flags.control_socket, store.as_deref()))
}

pub fn load_handler(flags: &HandlerFlags) -> Loaded<HandlerSettings> {
    let findings = Findings::default();
    if !sink::any_named(flags, &process_variable) {
        let cause = "the option --sink is required but missing (--db.config.file would do too)";
        findings.error(Problem::new(cause));
    }
    let settings = handler(flags, &process_variable, &findings);
    findings.conclude(settings)
}

/// As [`load_handler`], but only flags name sinks.
pub fn load_replay(flags: &HandlerFlags) -> Loaded<HandlerSettings> {
    let findings = Findings::default();
    if !flags.names_a_sink() {
        findings.error(Problem::new(
            "the option --sink is required but missing; to repeat rows in the handler's own \
             sinks, give --sinks-from-env",
        ));
    }
    let variables = |name: &str| process_variable(name).filter(|_| name != flags::SINK_VARIABLE);
    let settings = handler(flags, &variables, &findings);
    findings.conclude(settings)
}

/// As [`load_handler`], but content with no sink.
pub fn inspect_handler(flags: &HandlerFlags, variables: Variables) -> Loaded<HandlerSettings> {
    let findings = Findings::default();
    let settings = handler(flags, variables, &findings);
    findings.conclude(settings)
}

/// `tables` are the names that a session's `Tables` may use, where they are known.
fn engine(
    flags: &EngineFlags,
    tables: Option<&[&str]>,
    variables: Variables,
    findings: &Findings,
) -> EngineSettings {
    let file = Options(findings).required_file("--fix.session.file", &flags.session_file);
    engine_from(file, flags, tables, variables, findings)
}

fn engine_from(
    file: Option<&std::path::Path>,
    flags: &EngineFlags,
    tables: Option<&[&str]>,
    variables: Variables,
    findings: &Findings,
) -> EngineSettings {
    let options = Options(findings);
    let mut sessions =
        file.map(|file| session::load(file, tables, variables, findings)).unwrap_or_default();
    options.apply_to_sessions(flags, &mut sessions);
    let backend = options.backend(&flags.host);
    EngineSettings {
        sessions,
        set_aside: Vec::new(),
        cpu: options.cpu(&flags.host),
        backend,
        busy_poll: options.busy_poll(&flags.host, backend),
        lock_memory: options.lock_memory(&flags.host),
        journal: options.journal(flags),
        rotation: options.rotation(flags),
    }
}

/// Tables and sessions are each checked against the other. `load_engine` gets the tables' names.
fn schema_and_engine(
    flags: &HandlerFlags,
    findings: &Findings,
    load_engine: impl FnOnce(Option<&[&str]>) -> EngineSettings,
) -> (Schema, EngineSettings) {
    let options = Options(findings);
    let schema_file = options.required_file("--db.schema.file", &flags.schema_file);
    let mapping_file = options.required_file("--fix.eventTableMapping.file", &flags.mapping_file);
    let defined = schema_file.and_then(|file| schema::load(file, findings));
    let mapping = mapping_file.and_then(|file| mapping::load(file, findings));
    let names: Option<Vec<_>> = defined.as_ref().map(|file| file.table_names().collect());
    let engine = load_engine(names.as_deref());

    let mut schema = Schema { max_nesting: options.max_nesting(flags), ..Schema::default() };
    if let Some((defined, mapping)) = defined.as_ref().zip(mapping) {
        mapping.apply(defined, &mut schema, findings);
        coverage::warn(&schema, defined, &mapping, &engine.sessions, findings);
    }
    (schema, engine)
}

fn handler(flags: &HandlerFlags, variables: Variables, findings: &Findings) -> HandlerSettings {
    let options = Options(findings);
    let (schema, engine) = schema_and_engine(flags, findings, |tables| {
        engine(&flags.engine, tables, variables, findings)
    });
    let files = [&flags.schema_file, &flags.mapping_file, &flags.engine.session_file];
    if files.into_iter().all(|file| given(file).is_none()) {
        findings.error(Problem::new(format!("no configuration is named; {SOURCE_THE_VARIABLES}")));
    }
    let store = engine.sessions.first().map(|first| first.paths.store_dir.as_path());
    HandlerSettings {
        control_socket: options::control_socket(&flags.control_socket, store),
        metrics_listen: options.metrics_listen(flags),
        engine,
        schema,
        sinks: sink::load(flags, variables, findings),
        publish_delay: options.publish_delay(flags),
        live_backlog_bytes: options.live_backlog(flags),
    }
}
