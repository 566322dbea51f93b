//! The copies of people's files under `attachments.save_to`, which go with the events that name them.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Result};
use tracing::warn;
use turngate_gateway::types::Event;

/// More than any path takes.
const MAX_EVENT_BYTES: u32 = 8192;

/// Call this for an event of `bytes` that is about to be erased.
pub(super) fn remove(db: &Connection, seq: i64, bytes: u32) -> Result<()> {
    if bytes > MAX_EVENT_BYTES {
        return Ok(());
    }
    let mut query = db.prepare_cached(
        r#"SELECT CAST(event AS BLOB) FROM events WHERE seq = ? AND event GLOB '{"saving":*'"#,
    )?;
    let json: Option<Vec<u8>> = query.query_one([seq], |row| row.get(0)).optional()?;
    let Some(Ok(Event::Saving { path })) = json.map(|it| serde_json::from_slice(&it)) else {
        return Ok(());
    };
    if let Err(error) = fs::remove_file(&path)
        && error.kind() != ErrorKind::NotFound
    {
        warn!("cannot erase {path}: {error}; remove it by hand");
    }
    // Each copy has a folder of its own, which stays if a tool has put more in it.
    _ = Path::new(&path).parent().map(fs::remove_dir);
    Ok(())
}
