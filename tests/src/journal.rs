//! Journals on disk, reached past the store.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::Connection;

/// Puts into `data_dir` a journal that a release wrote in format 1.
pub fn restore_format_1(data_dir: &Path) {
    let dump = include_str!("../fixtures/format-1.sql");
    open(data_dir).execute_batch(dump).expect("a restored journal");
}

/// A file as format 1 holds it within an event.
pub fn inline_file(name: &str, mime: &str, bytes: &[u8]) -> String {
    format!(r#"{{"name":"{name}","mime":"{mime}","base64":"{}"}}"#, BASE64_STANDARD.encode(bytes))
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
