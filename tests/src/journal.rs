//! Journals on disk, reached past the store.

use std::path::Path;

use rusqlite::Connection;

/// Puts into `data_dir` a journal that a release wrote in format 1.
pub fn restore_format_1(data_dir: &Path) {
    let dump = include_str!("../fixtures/format-1.sql");
    open(data_dir).execute_batch(dump).expect("a restored journal");
}

/// Each event's JSON, as it is stored.
pub fn stored_events(data_dir: &Path) -> Vec<String> {
    let db = open(data_dir);
    let mut query = db.prepare("SELECT event FROM events").expect("a table of events");
    query.query_map([], |row| row.get(0)).and_then(Iterator::collect).expect("readable events")
}

fn open(data_dir: &Path) -> Connection {
    Connection::open(data_dir.join("journal.db")).expect("a database")
}
