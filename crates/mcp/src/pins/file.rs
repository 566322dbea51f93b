//! One server's pins on disk, each with the definition that a later one is compared with. Every
//! function here blocks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{Definition, Pins};
use crate::catalogue::ServerTools;
use crate::server_file;

/// Beyond these, for one definition and for all of a server's, only the hash is stored.
const MAX_DEFINITION_BYTES: usize = 64 << 10;
const MAX_DEFINITIONS_BYTES: usize = 4 << 20;
/// More than is ever written.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct PinFile {
    pub path: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stored {
    pub pins: BTreeMap<Box<str>, StoredPin>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPin {
    sha256: String,
    pub definition: Option<Box<RawValue>>,
}

impl PinFile {
    pub(crate) fn new(data_dir: &Path, server: &str) -> Self {
        let name = server_file::escaped(server);
        Self { path: data_dir.join(format!("pins-{name}.json")) }
    }

    /// None if the server has never been seen.
    pub(crate) fn load(&self) -> io::Result<Option<Pins>> {
        let Some(stored) = self.read()? else { return Ok(None) };
        let pins = stored.pins.into_iter().map(|(key, pin)| {
            let mut hash = [0; 32];
            hex::decode_to_slice(pin.sha256, &mut hash).map_err(|_| server_file::damaged())?;
            Ok((key, hash))
        });
        Ok(Some(Pins(pins.collect::<io::Result<_>>()?)))
    }

    /// Each definition comes from `listed` or from the file, whichever has the pinned one.
    pub(crate) fn save(&self, pins: &Pins, listed: &ServerTools) -> io::Result<()> {
        let mut before = self.read().ok().flatten().unwrap_or_default();
        let current: BTreeMap<_, _> = Definition::all(listed).map(|it| (it.key(), it)).collect();
        let mut room = MAX_DEFINITIONS_BYTES;
        let mut stored = Stored::default();
        for (key, hash) in &pins.0 {
            let sha256 = hex::encode(hash);
            let definition = match current.get(&**key).filter(|it| it.hash() == *hash) {
                Some(definition) => Some(to_raw_value(&definition.to_value())?),
                None => before
                    .pins
                    .remove(key)
                    .filter(|it| it.sha256 == sha256)
                    .and_then(|it| it.definition),
            };
            let definition =
                definition.filter(|it| it.get().len() <= room.min(MAX_DEFINITION_BYTES));
            room -= definition.as_ref().map_or(0, |it| it.get().len());
            stored.pins.insert(key.clone(), StoredPin { sha256, definition });
        }
        server_file::replace(&self.path, ".pins-", |file| {
            let mut writer = io::BufWriter::new(file);
            serde_json::to_writer(&mut writer, &stored)?;
            writer.flush()
        })
    }

    pub(super) fn read(&self) -> io::Result<Option<Stored>> {
        server_file::read_json(&self.path, MAX_FILE_BYTES)
    }
}
