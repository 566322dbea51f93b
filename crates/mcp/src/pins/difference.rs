//! How definitions differ from their pins, as lines of `path: value`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};
use turngate_gateway::util::text::first_bytes;

use super::{Definition, PinFile, ToolChange};
use crate::catalogue::ServerTools;

/// How much is shown of one definition, and of all of a server's.
const MAX_DEFINITION_BYTES: usize = 256 << 10;
const MAX_SERVER_BYTES: usize = 8 << 20;

pub struct ServerDifferences {
    pub server: String,
    /// Names exactly these changes, so that no later one is accepted with them.
    pub version: String,
    pub differences: Vec<Difference>,
}

pub struct Difference {
    pub change: ToolChange,
    /// None if the earlier definition was not stored. `added` then has all of the new one.
    pub removed: Option<Vec<String>>,
    pub added: Vec<String>,
    /// The definition is too long to show whole.
    pub is_cut: bool,
}

pub(crate) fn version(changes: &[ToolChange]) -> String {
    let hasher = changes.iter().fold(Sha256::new(), |hasher, it| hasher.chain_update(it.hash));
    hex::encode(hasher.finalize())
}

/// Blocks, to read the earlier definitions.
pub(crate) fn differences(
    file: &PinFile,
    listed: &ServerTools,
    changes: Vec<ToolChange>,
) -> Vec<Difference> {
    let stored = file.read().ok().flatten().unwrap_or_default();
    let current: BTreeMap<_, _> = Definition::all(listed).map(|it| (it.key(), it)).collect();
    let mut room = MAX_SERVER_BYTES;
    let difference = |change: ToolChange| {
        let earlier = stored.pins.get(change.key()).and_then(|pin| pin.definition.as_ref());
        let earlier = earlier.and_then(|json| serde_json::from_str(json.get()).ok());
        let is_known = change.is_new || earlier.is_some();
        let limit = room.min(MAX_DEFINITION_BYTES);
        let old = Lines::of(earlier.filter(|_| !change.is_new), limit);
        let new = Lines::of(current.get(change.key()).map(|it| it.to_value()), limit);
        let removed: Vec<_> = old.set.difference(&new.set).cloned().collect();
        let added: Vec<_> = new.set.difference(&old.set).cloned().collect();
        room = room.saturating_sub(removed.iter().chain(&added).map(String::len).sum());
        Difference {
            change,
            removed: is_known.then_some(removed),
            added,
            is_cut: old.is_cut || new.is_cut,
        }
    };
    changes.into_iter().map(difference).collect()
}

struct Lines {
    set: BTreeSet<String>,
    room: usize,
    is_cut: bool,
}

impl Lines {
    fn of(definition: Option<Value>, room: usize) -> Self {
        let mut lines = Self { set: BTreeSet::new(), room, is_cut: false };
        if let Some(definition) = definition {
            lines.add("", &definition);
        }
        lines
    }

    fn add(&mut self, path: &str, value: &Value) {
        match value {
            _ if path.len() >= self.room => self.is_cut = true,
            Value::Object(members) if !members.is_empty() => {
                let dot = if path.is_empty() { "" } else { "." };
                for (key, member) in members {
                    // In quotes, a key cannot pass for a path or a value.
                    let is_plain = !key.is_empty()
                        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c));
                    let key = if is_plain { key.clone() } else { Value::from(&**key).to_string() };
                    self.add(&format!("{path}{dot}{key}"), member);
                }
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                for (index, item) in items.iter().enumerate() {
                    self.add(&format!("{path}[{index}]"), item);
                }
            }
            _ => {
                let line = format!("{path}: {value}");
                let kept = first_bytes(&line, self.room);
                self.is_cut |= kept.len() < line.len();
                self.room -= kept.len();
                self.set.insert(kept.into());
            }
        }
    }
}
