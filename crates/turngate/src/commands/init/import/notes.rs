//! Storing the other gateway's notes as those of a DM.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use turngate_gateway::ports::{MemoryStore, NewNote, NoteAdded};
use turngate_gateway::types::{MemoryScope, MemorySettings, SessionId};
use turngate_gateway::util::text::on_one_line;
use turngate_store::Store;

use super::Imported;
use crate::config::{Config, MAX_NOTE_CHARS};
use crate::support::runtime;
use crate::support::text::counted;

/// With more people, the notes are not about any one of them.
const MAX_PEOPLE: usize = 20;

impl Imported {
    /// The `max_chars` that leaves the usual room beside the notes. None if the usual is enough.
    pub(super) fn room_for_notes(&self) -> Option<usize> {
        let usual = MemorySettings::default().max_chars;
        let chars: usize = self.notes.iter().map(|note| note.chars().count()).sum();
        (chars > usual / 2).then(|| (chars + usual).next_multiple_of(1000).min(MAX_NOTE_CHARS))
    }

    /// Returns how many were stored. They go to the owner, or else to each who had them in a DM.
    /// Only on Telegram is a DM's id known beforehand.
    pub(super) fn store_notes(&mut self, written: &Config) -> usize {
        if self.notes.is_empty() {
            return 0;
        }
        let bots = self.bots.iter().filter(|bot| bot.platform == turngate_telegram::NAME);
        let heard = bots.flat_map(|bot| bot.access.direct.iter().copied());
        let people: Vec<_> =
            heard.filter(|id| self.owner.is_none_or(|owner| owner == *id)).collect();
        let stored = if (1..=MAX_PEOPLE).contains(&people.len()) {
            store(&self.notes, &people, written).map_err(|error| format!("{error:#}"))
        } else {
            Err("it is not known whose DM they belong to".into())
        };
        let count = stored.as_ref().copied().unwrap_or_default();
        if count < self.notes.len() {
            let cause = stored.err().unwrap_or_else(|| "there is no more room".into());
            let notes = counted(self.notes.len() - count, "note");
            self.leave(format!("{notes}: {cause}; send them to the bot, and ask it to remember"));
        }
        count
    }
}

fn store(notes: &[String], people: &[i64], written: &Config) -> Result<usize> {
    let store = Store::open(&written.data_dir)?;
    let settings = &written.settings;
    let stored = runtime::block_on(async {
        let mut least = notes.len();
        for person in people {
            let name = format!("{}:{person}", turngate_telegram::NAME);
            let mut stored = 0;
            for text in notes {
                let note = NewNote {
                    scope: MemoryScope { name: name.clone(), has_topics: true },
                    session: SessionId::new(name.clone()),
                    at: Timestamp::now(),
                    text: on_one_line(&settings.secrets.redact(text)),
                    taint: None,
                };
                stored += usize::from(
                    store.add_note(note, settings.memory.max_chars).await == NoteAdded::Yes,
                );
            }
            least = least.min(stored);
        }
        store.close().await;
        Ok(least)
    })?;
    give_to_owner(&written.data_dir)?;
    Ok(stored)
}

/// Under `sudo`, the service could not open the files that root has made in its folder.
fn give_to_owner(folder: &Path) -> std::io::Result<()> {
    let owner = folder.metadata()?;
    for entry in folder.read_dir()? {
        let entry = entry?;
        let made = entry.metadata()?;
        if made.is_file() && made.nlink() == 1 && made.uid() != owner.uid() {
            lchown(entry.path(), Some(owner.uid()), Some(owner.gid()))?;
        }
    }
    Ok(())
}
