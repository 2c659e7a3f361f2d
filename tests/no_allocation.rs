//! Once warm, the hot threads do not allocate: in a gap, a resend and a reconnection too.
#![allow(unsafe_code)]

#[macro_use]
#[allow(dead_code, unused_imports, reason = "this test needs only part of it")]
#[path = "end_to_end/support/mod.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use clap::Parser;
use fixfeed::app::Handler;
use fixfeed::config::{self, HandlerFlags};
use serde_json::json;
use support::*;

const HOT_THREADS: [&str; 5] = ["pipeline", "session-0", "parser", "batcher", "publisher"];
static CALLS: [AtomicUsize; 5] = [const { AtomicUsize::new(0) }; _];
static FREES: AtomicUsize = AtomicUsize::new(0);
/// The counts are the whole process's.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

/// Asks the kernel for the thread's name, since asking std may allocate.
fn count(is_free: bool) {
    let mut name = [0u8; 16];
    // SAFETY: PR_GET_NAME writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    if let Some(thread) = HOT_THREADS.iter().position(|hot| name.starts_with(hot.as_bytes())) {
        if is_free { &FREES } else { &CALLS[thread] }.fetch_add(1, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(false);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(true);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The threads that have allocated since last asked, and how often.
fn take_calls() -> Vec<(&'static str, usize)> {
    let calls = CALLS.iter().map(|calls| calls.swap(0, Relaxed));
    HOT_THREADS.into_iter().zip(calls).filter(|&(_, calls)| calls > 0).collect()
}

const SMALL: &str = "--db.pub_delay 1 --journal.segment 256KiB --limit.backlog 128KiB";

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: HandlerFlags,
}

fn start(folder: &Folder, kdb: &Kdb, flags: &str) -> Handler {
    let words = format!("run {flags} {SMALL} --sink {}", kdb.url());
    let mut flags = Arguments::parse_from(words.split(' ')).flags;
    flags.engine.session_file = Some(folder.path("session.cfg"));
    flags.schema_file = Some(folder.path("schema.xml"));
    flags.mapping_file = Some(folder.path("mapping.json"));
    let mut settings = config::inspect_handler(&flags, &|_| None).settings.unwrap();
    let sessions = settings.engine.sessions.iter_mut().map(|session| &mut session.paths);
    for paths in sessions.chain(settings.engine.feeds.iter_mut().map(|feed| &mut feed.paths)) {
        (paths.store_dir, paths.log_dir) = (folder.path("store"), Some(folder.path("log")));
    }
    Handler::start(&settings).unwrap()
}

/// Beside the plain tables, one that uses the schema's additions and one of sent messages.
fn add_tables(folder: &Folder) {
    let lookup = folder.path("symbols.csv");
    let more = format!(
        "<table name='Book' rowGroup='268' pairBy='269' filter='55'>
           <column name='sym' type='SymbolAtom' fid='48;55' lookup='{}'/>
           <column name='ask' type='FloatAtom' fid='270' where='269=1'/>
           <column name='at' type='TimestampAtom' fid='272+273;52' carry='true'/>
         </table>
         <table name='Sent' direction='out'><column name='id' type='LongAtom' fid='112'/></table>",
        lookup.display()
    );
    folder.write("schema.xml", format!("{SCHEMA}{more}"));
    folder.write("symbols.csv", "VENUE,EURUSD,EUR/USD");
    folder.write("mapping.json", r#"{"Execution": "8", "Quote": "W", "Book": "W", "Sent": "0"}"#);
}

/// Rows of every table, heartbeats and test requests.
fn traffic(venue: &mut Peer, ids: RangeInclusive<u64>) {
    for id in ids {
        venue.send_all([&snapshot(id), &execution(id), "35=0"]);
        if id % 100 == 0 {
            venue.settle();
        }
    }
}

fn wait_for_executions(venue: &mut Peer, kdb: &Kdb, count: usize) {
    wait_until("every row", || {
        venue.settle();
        kdb.count("Execution") == count
    });
}

on_every_layout_and_backend!(the_warm_hot_path_makes_no_allocation);
fn the_warm_hot_path_makes_no_allocation(flags: &str) {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    take_calls();
    let (folder, kdb) = (Folder::new(), Kdb::start());
    add_tables(&folder);
    let handler = start(&folder, &kdb, flags);
    let mut venue = Peer::new("VENUE", "CLIENT");
    venue.logon = "35=A|98=0|108=2".to_owned();
    venue.log_on(folder.port);
    traffic(&mut venue, 1..=100);
    wait_for_executions(&mut venue, &kdb, 100);
    let watched = if flags.contains("compact") { 1 } else { 4 };
    assert_eq!(take_calls().len(), watched, "starting a thread allocates, so each is seen");
    FREES.store(0, Relaxed);

    // Fifty times the warm-up, and over several journal segments.
    traffic(&mut venue, 101..=3000);
    // The sink queues batches, leaves the live stream, catches up and rejoins.
    kdb.set(Mood::NotReading);
    traffic(&mut venue, 3001..=5000);
    kdb.set(Mood::Working);
    venue.read_until("a timed heartbeat", |it| it.is("0") && it.get(112).is_none());
    wait_for_executions(&mut venue, &kdb, 5000);
    assert_eq!((take_calls(), FREES.load(Relaxed)), (vec![], 0));

    // Messages wait behind a gap, and are read back from the journal.
    venue.compose(&execution(5001));
    venue.send_all((5002..=7000).map(execution));
    venue.expect("2");
    wait_for_executions(&mut venue, &kdb, 7000);
    venue.send("35=2|7=1|16=0");
    venue.read_until("a gap fill", |it| it.is("4"));
    assert_eq!((take_calls(), FREES.load(Relaxed)), (vec![], 0));
    // The old connection's few small objects are freed where it closes.
    venue.log_out();
    venue.log_on(folder.port);
    traffic(&mut venue, 7001..=7100);
    wait_for_executions(&mut venue, &kdb, 7100);
    assert_eq!(take_calls(), []);
    assert_eq!(json!(kdb.rows("Book")[4000][..2]), json!(["EUR/USD", 1.75]));
    assert!(kdb.count("Sent") >= 40);
    venue.log_out();
    handler.stop().unwrap();
}

/// Has the handler accept TLS, and gives a venue that trusts it.
fn secure_venue(folder: &Folder, version: &'static rustls::SupportedProtocolVersion) -> Peer {
    let issued = rcgen::generate_simple_self_signed(["handler.test".to_owned()]).unwrap();
    folder.write("handler.pem", issued.cert.pem() + &issued.signing_key.serialize_pem());
    let file = folder.path("handler.pem");
    folder.append("session.cfg", &format!("ServerCertificateFile={}\n", file.display()));
    let mut roots = rustls::RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the handler uses")]
    let config = rustls::ClientConfig::builder_with_protocol_versions(&[version]);
    let mut venue = Peer::new("VENUE", "CLIENT");
    venue.tls = Some(config.with_root_certificates(roots).with_no_client_auth().into());
    venue
}

on_every_layout_and_backend!(tls_makes_no_allocation_for_a_record_a_new_key_or_a_failure);
fn tls_makes_no_allocation_for_a_record_a_new_key_or_a_failure(flags: &str) {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    for version in [&rustls::version::TLS13, &rustls::version::TLS12] {
        let (folder, kdb) = (Folder::new(), Kdb::start());
        let mut venue = secure_venue(&folder, version);
        let handler = start(&folder, &kdb, flags);
        venue.log_on(folder.port);
        traffic(&mut venue, 1..=1);
        wait_for_executions(&mut venue, &kdb, 1);
        assert_ne!(take_calls(), [], "starting a thread allocates, so it is seen");

        traffic(&mut venue, 2..=500);
        let renewed = venue.tls_connection.as_mut().unwrap().refresh_traffic_keys();
        assert_eq!(renewed.is_ok(), version == &rustls::version::TLS13);
        venue.send_all((501..=1500).map(execution));
        venue.settle();
        venue.tls_connection = None;
        venue.send_raw("not a record");
        venue.wait_for_hang_up();
        venue.log_on(folder.port);
        traffic(&mut venue, 1501..=1600);
        wait_for_executions(&mut venue, &kdb, 1600);
        assert_eq!(take_calls(), []);
        wait_until("the cause", || folder.read(EVENT_LOG).contains("the TLS stream failed"));
        venue.log_out();
        handler.stop().unwrap();
    }
}

/// A snapshot of nearly `bytes`, with short entries.
fn book(bytes: usize) -> String {
    let entries = (bytes - 200) / 23;
    let levels =
        (0..entries).map(|level| format!("|269={}|270={}.25|271=100", level % 2, level % 9 + 1));
    format!("35=W|262=1|55=EURUSD|268={entries}{}", String::from_iter(levels))
}

on_every_layout_and_backend!(only_a_message_above_16_kib_makes_a_buffer_grow);
fn only_a_message_above_16_kib_makes_a_buffer_grow(flags: &str) {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let (folder, kdb) = (Folder::new(), Kdb::start());
    add_tables(&folder);
    let handler = start(&folder, &kdb, flags);
    let mut venue = folder.log_on();
    traffic(&mut venue, 1..=1);
    wait_for_executions(&mut venue, &kdb, 1);
    take_calls();

    let long_text =
        |id| format!("35=8|37=o|17={id}|150=F|39=2|55={}|54=1|151=0|14=1|6=1", "x".repeat(16_000));
    let sizes = (1..=16).chain([16; 16]).zip(2..);
    venue.send_all(sizes.flat_map(|(kib, id)| [book(kib << 10), long_text(id)]));
    wait_for_executions(&mut venue, &kdb, 33);
    assert_eq!(take_calls(), []);
    venue.send_all([book(256 << 10), execution(34)]);
    wait_for_executions(&mut venue, &kdb, 34);
    assert_ne!(take_calls(), []);
    venue.log_out();
    handler.stop().unwrap();
}

#[test]
fn a_feed_makes_no_allocation_in_gaps_that_are_filled_or_given_up() {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let (folder, kdb, feed) = (Folder::new(), Kdb::start(), FeedPeer::new());
    folder.write("session.cfg", feed.section("FileStorePath=store"));
    let handler = start(&folder, &kdb, "--cpu.layout compact");
    let wait_for_orders = |last: u64| {
        let is_there = |row: &Vec<serde_json::Value>| row[5] == last;
        wait_until("rows", || kdb.rows("itch_order_delete").last().is_some_and(is_there));
    };
    feed.send(0, 1..25);
    wait_for_orders(5);
    assert_eq!(take_calls().len(), 1, "starting a thread allocates, so it is seen");

    for first in (25..20_025).step_by(400) {
        feed.send(0, first + 200..first + 400);
        feed.send(1, first..first + 300);
        wait_for_orders((first + 395) / 4);
    }
    feed.send(0, 20_029..20_033);
    wait_for_orders(5007);
    assert_eq!(take_calls(), []);
    handler.stop().unwrap();
}
