//! `fixfeed init` and `fixfeed check`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const FIXFEED: &str = env!("CARGO_BIN_EXE_fixfeed");

/// Runs a shell script in which `fixfeed` is the program under test.
fn shell(dir: &Path, script: &str) -> Output {
    let path = format!("{}:/usr/bin:/bin", Path::new(FIXFEED).parent().unwrap().display());
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", path).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

fn initialised(preset: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    assert!(shell(dir.path(), &format!("fixfeed init . --preset {preset}")).status.success());
    dir
}

fn check(dir: &TempDir, flags: &str) -> Output {
    shell(dir.path(), &format!(". ./fixfeed.env; fixfeed check {flags}"))
}

fn report(dir: &TempDir, flags: &str) -> Value {
    serde_json::from_slice(&check(dir, &format!("--json {flags}")).stdout).unwrap()
}

#[test]
fn every_preset_checks_clean_and_points_at_this_host() {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap();
    for preset in ["trades", "fx", "lmax", "ctrader", "binance", "coinbase", "deribit"] {
        let dir = initialised(preset);
        let write = |name, text: &str| fs::write(dir.path().join(name), text).unwrap();
        write("binance-key.pem", &key.serialize_pem());
        write("coinbase-secret.txt", "c2VjcmV0\n");
        write("deribit-secret.txt", "secret\n");
        // Stands in for the system's roots, which a bare container lacks.
        write("roots.pem", &certificate.pem());
        let script = ". ./fixfeed.env; SSL_CERT_FILE=roots.pem fixfeed check --json";
        let report: Value = serde_json::from_slice(&shell(dir.path(), script).stdout).unwrap();
        assert_eq!((&report["errors"], &report["warnings"]), (&json!([]), &json!([])), "{preset}");
        let session = &report["sessions"][0];
        assert!(session["addresses"][0].as_str().unwrap().starts_with("127.0.0.1:"));
        assert_eq!(session["tls"], !["trades", "fx"].contains(&preset));
    }
}

#[test]
fn the_commands_that_init_prints_work_for_any_folder_name() {
    let dir = TempDir::new().unwrap();
    let printed = shell(dir.path(), r#"fixfeed init -- "-it's \$(a b)""#).stdout;
    let up_to_check: Vec<_> =
        text(&printed).lines().filter(|it| it.starts_with("  ")).take(3).collect();
    let output = shell(dir.path(), &up_to_check.join("\n"));
    assert!(text(&output.stdout).contains("FIX.4.4:CLIENT->VENUE"), "{output:?}");
}

#[test]
fn init_writes_nothing_where_one_of_its_files_exists() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("mapping.json"), "mine").unwrap();
    assert_eq!(shell(dir.path(), "fixfeed init .").status.code(), Some(2));
    assert_eq!(fs::read_to_string(dir.path().join("mapping.json")).unwrap(), "mine");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn check_writes_nothing_and_a_flag_beats_its_variable() {
    let dir = initialised("trades");
    let report = report(&dir, "--fix.session.file=venue.cfg --logging.file app.log");
    assert_eq!(report["sessions"][0]["id"], "FIX.4.4:VENUE->CLIENT");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 5);
}

#[test]
fn check_prints_the_tables_as_q_definitions() {
    let dir = initialised("trades");
    let trade = "Trade:([] time:`timespan$(); sym:`symbol$(); tradeReportId:(); price:`float$();";
    assert!(text(&check(&dir, "--q").stdout).starts_with(trade));
    let output =
        shell(dir.path(), ". ./fixfeed.env; sed -i s/price/last/ schema.xml; fixfeed check --q");
    assert!(text(&output.stdout).starts_with("Trade:flip (`time`sym`tradeReportId`last`size"));
}

#[test]
fn a_fault_exits_2_and_goes_to_standard_error() {
    let dir = TempDir::new().unwrap();
    let output = shell(dir.path(), "fixfeed check --logging.level loud");
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(2), ""));
    assert_eq!(text(&output.stderr).matches("error: the option --").count(), 4);
    assert!(text(&output.stderr).contains("run `. ./fixfeed.env` first"));
    let bare = shell(dir.path(), "fixfeed");
    assert!(bare.status.code() == Some(2) && text(&bare.stderr).contains("Usage: fixfeed"));
}

#[test]
fn demo_and_sim_leave_the_handlers_sinks_and_sessions_alone() {
    let dir = initialised("trades");
    let sim = shell(dir.path(), ". ./fixfeed.env; timeout 30 fixfeed sim");
    assert!(text(&sim.stderr).contains("--fix.session.file is required"), "{sim:?}");
    let script = "FIXFEED_SINK=csv:live fixfeed demo --dir demo --duration 1s --rate 100";
    shell(dir.path(), script);
    assert!(dir.path().join("demo/rows.ndjson").exists() && !dir.path().join("live").exists());
}

#[test]
fn a_demo_with_a_bad_sink_leaves_nothing_and_its_json_counts_the_rows_of_its_file() {
    let dir = TempDir::new().unwrap();
    let demo = "fixfeed demo --dir demo --duration 2s --rate 500 --json";
    let refused = shell(dir.path(), &format!("{demo} --sink nowhere:x"));
    assert!(refused.status.code() == Some(2) && !dir.path().join("demo").exists(), "{refused:?}");
    let summary: Value = serde_json::from_slice(&shell(dir.path(), demo).stdout).unwrap();
    let rows = fs::read_to_string(summary["file"].as_str().unwrap()).unwrap();
    assert_eq!(summary["rows"], rows.lines().count());
    assert!(summary["latency"]["p50_us"].as_f64().unwrap() > 0.0);
}

#[test]
fn ctl_finds_the_socket_without_the_sessions_passwords() {
    let script = ". ./fixfeed.env; sed -i s/^#Password/Password/ session.cfg; fixfeed ctl status";
    let output = shell(initialised("trades").path(), script);
    assert_eq!(output.status.code(), Some(3));
    assert!(text(&output.stderr).contains("store/fixfeed.sock: none is listening"), "{output:?}");
}

#[test]
fn a_tilde_that_no_shell_expands_is_pointed_out() {
    let dir = initialised("trades");
    let script = ". ./fixfeed.env; sed -i s,=store,=~/store, session.cfg; \
        fixfeed check --sink csv:~/rows";
    let output = shell(dir.path(), script);
    assert!(text(&output.stderr).contains("FileStorePath is a folder of that name; write ${HOME}"));
    assert!(text(&output.stderr).contains("error: --sink URL 1: ~ is not expanded"), "{output:?}");
}

#[test]
fn a_sinks_password_is_never_printed() {
    let dir = initialised("trades");
    for flags in
        ["--help", "", "--json", "$URL", "--q=$URL", "--cpu.layout $URL", "--db.config.file $URL"]
    {
        let script = format!(
            ". ./fixfeed.env; URL=kdb://me:canary@127.0.0.1:1; FIXFEED_SINK=$URL fixfeed check {flags}"
        );
        let output = shell(dir.path(), &script);
        let printed = [text(&output.stdout), text(&output.stderr)].concat();
        assert!(!printed.is_empty() && !printed.contains("canary"), "{printed}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Command::new(FIXFEED).arg("--help").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
}

#[test]
fn a_buffered_log_file_gets_warnings_at_once_and_the_rest_at_the_end() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("logs/app.log");
    let flags = fixfeed::config::LoggingFlags {
        logging_file: Some(file.clone()),
        logging_level: Some("INFO".to_owned()),
        logging_auto_flush: Some("false".to_owned()),
    };
    let last_words = || -> Vec<String> {
        let log = fs::read_to_string(&file).unwrap();
        log.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect()
    };
    let guard = fixfeed::cli::logging::init(&flags).unwrap();
    tracing::warn!("urgent");
    tracing::debug!("filtered");
    tracing::info!("routine");
    assert_eq!(last_words(), ["urgent"]);
    drop(guard);
    assert_eq!(last_words(), ["urgent", "routine"]);
}

mod outside_data {
    use std::os::unix::fs::symlink;
    use std::path::PathBuf;

    use fixfeed::fix::dictionary::{Dictionary, Spec};

    use super::*;

    fn data(path: &str) -> PathBuf {
        let root = std::env::var_os("FIXFEED_TEST_DATA").expect("FIXFEED_TEST_DATA is not set");
        Path::new(&root).join(path).canonicalize().unwrap()
    }

    #[test]
    #[ignore = "needs the outside test data; tests/interop.sh runs it"]
    fn every_dictionary_loads_and_compiles() {
        let transport = Spec::load(&data("dictionaries/FIXT11.xml")).unwrap();
        let entries =
            ["dictionaries", "venues"].into_iter().flat_map(|it| data(it).read_dir().unwrap());
        let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        let files: Vec<_> =
            files.iter().filter(|it| it.extension() == Some("xml".as_ref())).collect();
        assert!(files.len() >= 14);
        for file in files {
            let spec = Spec::load(file).unwrap();
            let transport = spec.version().starts_with("FIX.5").then_some(&transport);
            let dictionary = Dictionary::compile(transport, &spec).unwrap();
            assert!(dictionary.type_id(b"A").is_some(), "{} has no Logon", file.display());
        }
    }

    #[test]
    #[ignore = "needs the outside test data; tests/interop.sh runs it"]
    fn the_acceptance_suites_settings_load() {
        let dir = initialised("trades");
        let (files, suite) = (dir.path().display(), data("acceptance"));
        let script = format!(
            "fixfeed check --json --fix.session.file at.cfg --db.schema.file '{files}/schema.xml' \
             --fix.eventTableMapping.file '{files}/mapping.json'"
        );
        let report: Value = serde_json::from_slice(&shell(&suite, &script).stdout).unwrap();
        assert_eq!(report["warnings"], json!([]));
        assert_eq!(report["sessions"].as_array().unwrap().len(), 10);
    }

    /// Each file, the sessions it makes, and the start of each kind of error that stops it.
    const OTHER_ENGINES: [(&str, usize, &[&str]); 7] = [
        ("coinbase-prime-go", 0, &["file does not exist for the option SSLCAFile"]),
        ("ctrader-quickfixn", 1, &[]),
        ("darwinex-java", 2, &[]),
        (
            "go-acceptor-tls",
            0,
            &["ConnectionType is required", "FileStorePath is required", "file does not exist"],
        ),
        ("quickfixj-dynamic-acceptor", 0, &["sessions made on demand"]),
        ("quickfixj-failover", 1, &[]),
        ("quickfixn-fix5-initiator", 0, &["file does not exist for the option"]),
    ];

    #[test]
    #[ignore = "needs the outside test data; tests/interop.sh runs it"]
    fn other_engines_session_files_work_or_name_the_cause() {
        let dir = initialised("trades");
        let link = |target: &str, name: &str| symlink(data(target), dir.path().join(name)).unwrap();
        for minor in 0..=4 {
            link(&format!("dictionaries/FIX4{minor}.xml"), &format!("FIX4{minor}.xml"));
        }
        link("venues/ctrader-FIX44-CSERVER.xml", "FIX44-CSERVER.xml");
        fs::create_dir(dir.path().join("specs")).unwrap();
        link("dictionaries/FIX44.xml", "specs/FIX44-1.7_mod.xml");
        assert_eq!(data("configs").read_dir().unwrap().count(), OTHER_ENGINES.len());

        for (name, sessions, expected) in OTHER_ENGINES {
            link(&format!("configs/{name}.cfg"), name);
            let report = report(&dir, &format!("--fix.session.file {name}"));
            let errors = report["errors"].as_array().unwrap();
            let causes: Vec<_> = errors.iter().map(|it| it["cause"].as_str().unwrap()).collect();
            let is_expected = |cause: &&str| expected.iter().any(|start| cause.starts_with(start));
            let is_reported = |start: &&str| causes.iter().any(|cause| cause.starts_with(start));
            assert!(causes.iter().all(is_expected), "{name}: {causes:?}");
            assert!(expected.iter().all(is_reported), "{name}: {causes:?}");
            assert_eq!(report["sessions"].as_array().map_or(0, Vec::len), sessions, "{name}");
        }
    }
}
