//! FIX messages in, rows out.

use serde_json::json;

use crate::support::*;

on_every_layout_and_backend!(messages_become_rows_in_every_sink);
fn messages_become_rows_in_every_sink(flags: &str) {
    let (folder, kdb) = (Folder::new(), Kdb::start());
    let handler = folder.run(&format!("{flags} --sink ndjson:rows.ndjson --sink {}", kdb.url()));
    let mut venue = folder.log_on();
    venue.send(&snapshot(7));
    venue.send_all((1..=5000).map(execution));

    assert_eq!(kdb.wait_for_ids("Execution", 5000), Vec::from_iter(1..=5000));
    // A batch is a call for each table, so the earlier message's rows may come second.
    kdb.wait_for_ids("Quote", 7);
    assert_eq!(json!(kdb.rows("Quote")), json!([[7, "0", 1.5], [7, "1", 1.75]]));
    assert_eq!(json!(kdb.rows("Execution")[0]), json!([1, "EURUSD", 1.25]));
    let (executions, quotes): (Vec<_>, Vec<_>) = (folder.wait_for_rows("rows.ndjson", 5002))
        .into_iter()
        .partition(|row| row["_table"] == "Execution");
    assert_eq!(ids(&executions), Vec::from_iter(1..=5000));
    assert_eq!(quotes[1], json!({"_table": "Quote", "id": 7, "side": "1", "price": 1.75}));
    venue.log_out();
    handler.stop();
}

on_every_layout_and_backend!(an_initiator_dials_again_and_recovers_what_it_missed);
fn an_initiator_dials_again_and_recovers_what_it_missed(flags: &str) {
    let (folder, kdb) = (Folder::with_keys("ConnectionType=initiator"), Kdb::start());
    let (listener, mut venue) = (listen(folder.port), Peer::new("VENUE", "CLIENT"));
    let _handler = folder.run(&format!("{flags} --sink {}", kdb.url()));
    venue.accept_logon(&listener);
    venue.send_all((1..=10).map(execution));
    venue.settle();
    venue.hang_up();
    venue.send_all((11..=20).map(execution));
    venue.accept_logon(&listener);
    venue.send_all((21..=30).map(execution));
    venue.settle();
    assert_eq!(kdb.wait_for_ids("Execution", 30), Vec::from_iter(1..=30));
}

#[test]
fn the_simulated_venue_feeds_the_handler() {
    let folder = Folder::new();
    let handler = folder.run("--sink ndjson:rows.ndjson");
    let venue = folder.sim("--rate 0 --count 300");
    // A third of its messages are executions, and a third snapshots of four entries.
    folder.wait_for_rows("rows.ndjson", 500);
    venue.stop();
    handler.stop();
    assert_eq!(folder.ndjson("rows.ndjson").len(), 500);
}
