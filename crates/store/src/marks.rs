//! The column that says which outside text a note or a line came from.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn write(mark: Option<&impl Serialize>) -> Option<String> {
    mark.map(|mark| serde_json::json!(mark).to_string())
}

/// A mark that cannot be read is still a mark, and counts as `unknown`.
pub(crate) fn read<T: DeserializeOwned>(json: Option<String>, unknown: T) -> Option<T> {
    json.map(|json| serde_json::from_str(&json).unwrap_or(unknown))
}
