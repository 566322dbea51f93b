//! Whether the other gateway still runs, by the record that it keeps of its process.

use std::path::Path;

use serde_json::Value;

/// Where `/proc/PID/stat` has the time of the start, counted from the field after the name.
const START_FIELD: usize = 19;

/// A record outlives a crash, and its id may since be another process's. The start tells them apart.
pub(super) fn process_in(record: &Path) -> Option<u64> {
    let record: Value = serde_json::from_str(&crate::config::read_text(record).ok()?).ok()?;
    let pid = record["pid"].as_u64().or(record.as_u64())?;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let started: u64 =
        stat.rsplit_once(')')?.1.split_whitespace().nth(START_FIELD)?.parse().ok()?;
    let recorded = record["start_time"].as_u64().or(record["startTime"].as_u64());
    recorded.is_none_or(|recorded| recorded == started).then_some(pid)
}
