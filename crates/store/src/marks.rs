//! What the guard keeps: which outside text a note or a line came from, and which posts came from none.

use jiff::Timestamp;
use rusqlite::{Connection, Result, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use turngate_gateway::types::{Id, Place};

pub(crate) fn write(mark: Option<&impl Serialize>) -> Option<String> {
    mark.map(|mark| serde_json::json!(mark).to_string())
}

/// A mark that cannot be read is still a mark, and counts as `unknown`.
pub(crate) fn read<T: DeserializeOwned>(json: Option<String>, unknown: T) -> Option<T> {
    json.map(|json| serde_json::from_str(&json).unwrap_or(unknown))
}

/// Among the ids of messages, so that it expires with them.
pub(crate) fn keep_clean_post(
    db: &Connection,
    place: &Place,
    id: &Id,
    at: Timestamp,
) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO messages VALUES (?, ?, ? || ' clean', ?)")?
        .execute(params![
            place.platform.as_str(),
            place.chat.as_str(),
            id.as_str(),
            at.as_millisecond()
        ])
        .map(drop)
}

pub(crate) fn is_clean_post(db: &Connection, place: &Place, id: &Id) -> Result<bool> {
    db.prepare_cached(
        "SELECT 1 FROM messages WHERE platform = ? AND chat = ? AND id = ? || ' clean'",
    )?
    .exists([place.platform.as_str(), place.chat.as_str(), id.as_str()])
}
