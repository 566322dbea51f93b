//! The port to what is stored beside the journal for knowing the place and the people: notes, the
//! index of what was said, the lines of groups, and what each person has used.

use async_trait::async_trait;
use jiff::Timestamp;

use super::{NotErased, Unreadable};
use crate::types::{
    Id, Line, MemoryScope, Note, NotesVersion, Place, Said, SessionId, Taint, TurnId, UsageQuery,
    UsageRow,
};

/// Operations take effect in one order with the [`super::Journal`]'s, which also writes here:
///
/// - Retention erases notes and lines by their age, and the index with its events.
/// - Forgetting a session erases the notes that were written in it, its part of the index, and the
///   lines of its place: those of its person if it is one person's, or else all.
/// - It keeps each [`crate::types::Event::Counted`] for a day, whatever is erased.
#[async_trait]
pub trait MemoryStore: Send + Sync {
    /// The notes as they stood at `version`, or stand now, oldest first. With them comes the version
    /// that gives the same notes again, less any that have been erased.
    async fn notes(
        &self,
        scope: &MemoryScope,
        version: Option<NotesVersion>,
    ) -> Result<(Vec<Note>, NotesVersion), Unreadable>;

    /// Returns once the note is committed. It is refused if the notes that stand would then have more
    /// than `max_chars`. One that already stands is not added again, and keeps its mark.
    async fn add_note(&self, note: NewNote, max_chars: usize) -> NoteAdded;

    /// Takes the note with exactly this text out of later versions. False if none stands.
    async fn remove_note(&self, scope: &MemoryScope, text: &str) -> bool;

    /// Erases the notes of every version from the disk, and returns how many stood.
    async fn erase_notes(&self, scope: &MemoryScope) -> Result<usize, NotErased>;

    /// Says whether anyone may search. Only while that is so are events indexed, the old ones too.
    fn keep_index(&self, wanted: bool);

    /// Looks through each [`crate::types::Event::said`] of the scope's sessions.
    /// A commit waits for one short step of indexing at most.
    async fn search(&self, search: Search) -> Result<Found, Unreadable>;

    /// Queues a line of a group whose platform has no history to read. A second copy is ignored, and
    /// only the last [`crate::types::MAX_LINES`] of each place are kept.
    fn keep_line(&self, place: &Place, line: Line);

    /// The lines that are kept of that place, oldest first.
    async fn lines(&self, place: &Place) -> Result<Vec<Line>, Unreadable>;

    /// Queues the id of a post of ours that was written without untrusted text. It expires with the ids
    /// of messages.
    fn keep_clean_post(&self, place: &Place, id: &Id, at: Timestamp);

    /// Whether that id was kept for the place's chat, in whichever topic.
    async fn is_clean_post(&self, place: &Place, id: &Id) -> Result<bool, Unreadable>;

    /// The payer and the time of each turn that was counted since then, oldest first.
    async fn counted_turns(&self, since: Timestamp)
    -> Result<Vec<(String, Timestamp)>, Unreadable>;

    /// The sums over the events that are stored: by date, or else the greatest use first. It holds
    /// up no commit.
    async fn usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, Unreadable>;
}

#[derive(Clone, Debug)]
pub struct NewNote {
    pub scope: MemoryScope,
    /// Where it was written. Forgetting that session erases it.
    pub session: SessionId,
    pub at: Timestamp,
    pub text: String,
    pub taint: Option<Taint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteAdded {
    Yes,
    /// The notes that stand have this many characters.
    NoRoom {
        used: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Search {
    pub scope: MemoryScope,
    /// As the model wrote it. Nothing in it is syntax.
    pub query: String,
    pub since: Option<Timestamp>,
    /// The first moment that is left out.
    pub until: Option<Timestamp>,
    /// The turn that searches, whose own message would otherwise be the best hit.
    pub except: TurnId,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// At most five hits, the best first. Each stands among up to two neighbours on either side, from
    /// its own session and in their order. No message comes twice, and a long one is cut around the
    /// words that were found.
    pub hits: Vec<Vec<Said>>,
    /// The index is still being built, so some of the past was not looked through.
    pub is_partial: bool,
}
