//! Notices when a server's tools are no longer the ones that were first seen, or last accepted.
//!
//! `definition` says what is hashed, `keeper` has the pins in a `file`, and `difference` shows a change.

mod definition;
mod difference;
mod file;
mod keeper;

use std::collections::BTreeMap;

use tracing::warn;

pub(crate) use self::definition::{Definition, Fingerprint, Hash, key_of};
pub(crate) use self::difference::version;
pub use self::difference::{Difference, ServerDifferences};
use self::file::PinFile;
pub(crate) use self::keeper::PinKeeper;
use crate::catalogue::ServerTools;
use crate::selection::ToolSelection;

/// The most pins of one server: as many tools as it may list, and its instructions.
const MAX_PINS: usize = crate::listing::MAX_TOOLS + 1;

/// The key of a server's instructions. No tool's name is empty.
pub(crate) const INSTRUCTIONS: &str = "";
/// How many changes a log line names.
const MAX_LOGGED: usize = 10;

/// Whether pins are written to the data folder. Only the holder of its lock may do that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PinAccess {
    ReadWrite,
    ReadOnly,
}

/// One server's accepted hashes, by [`Definition::key`].
#[derive(Clone, Default)]
pub(crate) struct Pins(BTreeMap<Box<str>, Hash>);

/// A tool, or a server's instructions, that differs from its pin or has none.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolChange {
    pub server: String,
    /// The server's own name for it, shortened if need be. None for the instructions.
    pub tool: Option<String>,
    pub is_new: bool,
    pub is_withheld: bool,
    pub(crate) hash: Hash,
}

impl ToolChange {
    pub(crate) fn key(&self) -> &str {
        self.tool.as_deref().unwrap_or(INSTRUCTIONS)
    }
}

impl Pins {
    pub(crate) fn of(listed: &ServerTools) -> Self {
        Self(Definition::all(listed).map(|it| (it.key().into(), it.hash())).collect())
    }

    /// In the order of their keys. A tool that is gone, or that `selection` leaves out, is no change.
    pub(crate) fn changes(
        &self,
        server: &str,
        listed: &ServerTools,
        selection: &ToolSelection,
    ) -> Vec<ToolChange> {
        let admits = selection.filter();
        let change = |definition: Definition| {
            let (key, hash) = (definition.key(), definition.hash());
            let pin = self.0.get(&*key);
            (pin != Some(&hash) && definition.tool().is_none_or(&admits)).then(|| ToolChange {
                server: server.into(),
                tool: definition.tool().map(|_| key.to_string()),
                is_new: pin.is_none(),
                is_withheld: selection.pin,
                hash,
            })
        };
        let mut changes: Vec<_> = Definition::all(listed).filter_map(change).collect();
        changes.sort_by(|a, b| a.key().cmp(b.key()));
        changes
    }

    /// The pins of tools that are gone stay while there is room, so that they may come back.
    pub(crate) fn accepting(mut self, changes: &[ToolChange], listed: &ServerTools) -> Self {
        self.0.extend(changes.iter().map(|change| (change.key().into(), change.hash)));
        if self.0.len() > MAX_PINS {
            let present = Self::of(listed);
            self.0.retain(|key, _| present.0.contains_key(key));
        }
        self
    }
}

/// Whether `changes`, which are in order, withhold what has this key.
pub(crate) fn withholds(changes: &[ToolChange], key: &str) -> bool {
    changes.binary_search_by(|it| it.key().cmp(key)).is_ok_and(|at| changes[at].is_withheld)
}

pub(crate) fn log(changes: &[ToolChange]) {
    let Some(ToolChange { server, is_withheld, .. }) = changes.first() else { return };
    let names =
        changes.iter().take(MAX_LOGGED).map(|it| it.tool.as_deref().unwrap_or("(instructions)"));
    let (tools, count) = (names.collect::<Vec<_>>().join(", "), changes.len());
    let state = if *is_withheld { "are withheld until" } else { "stay in use; see" };
    warn!(server, tools, count, "changed or new tools {state} `turngate tools --accept`");
}

#[cfg(test)]
mod tests;
