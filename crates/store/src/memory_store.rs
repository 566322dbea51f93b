//! [`MemoryStore`], in one order with the journal's writes.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use tracing::warn;
use turngate_gateway::ports::{
    Found, MemoryStore, NewNote, NotErased, NoteAdded, Search, Unreadable,
};
use turngate_gateway::types::{
    Id, Line, MemoryScope, Note, NotesVersion, Place, UsageQuery, UsageRow,
};

use crate::usage::Sums;
use crate::writer::{Job, Write};
use crate::{Store, counted, erasing, lines, marks, notes, search};

#[async_trait]
impl MemoryStore for Store {
    async fn notes(
        &self,
        scope: &MemoryScope,
        version: Option<NotesVersion>,
    ) -> Result<(Vec<Note>, NotesVersion), Unreadable> {
        let scope = scope.name.clone();
        self.query(move |db| notes::read(db, &scope, version)).await
    }

    async fn add_note(&self, note: NewNote, max_chars: usize) -> NoteAdded {
        self.write(|reply| Write::Note(note, max_chars, reply)).await
    }

    async fn remove_note(&self, scope: &MemoryScope, text: &str) -> bool {
        self.write(|reply| Write::RemoveNote(scope.clone(), text.into(), reply)).await
    }

    async fn erase_notes(&self, scope: &MemoryScope) -> Result<usize, NotErased> {
        erasing::notes::erase(self, scope.name.clone()).await
    }

    fn keep_index(&self, wanted: bool) {
        self.submit(Job::Query(Box::new(move |db| {
            db.indexing.set_wanted(wanted);
            Ok(())
        })));
    }

    async fn search(&self, search: Search) -> Result<Found, Unreadable> {
        search::run(self, search).await
    }

    fn keep_line(&self, place: &Place, line: Line) {
        let Ok(room) = Arc::clone(&self.room_for_lines).try_acquire_owned() else {
            return warn!(%place, "a line is not kept, since the journal is behind with its writes");
        };
        self.submit(Job::Write(Write::Line { place: place.clone(), line, _room: room }));
    }

    async fn lines(&self, place: &Place) -> Result<Vec<Line>, Unreadable> {
        let place = place.clone();
        self.query(move |db| lines::of_place(db, &place)).await
    }

    fn keep_clean_post(&self, place: &Place, id: &Id, at: Timestamp) {
        // It goes with the entry that says that the post was sent.
        self.buffered.lock().push(Job::Write(Write::CleanPost(place.clone(), id.clone(), at)));
    }

    async fn is_clean_post(&self, place: &Place, id: &Id) -> Result<bool, Unreadable> {
        let (place, id) = (place.clone(), id.clone());
        self.query(move |db| marks::is_clean_post(db, &place, &id)).await
    }

    async fn counted_turns(
        &self,
        since: Timestamp,
    ) -> Result<Vec<(String, Timestamp)>, Unreadable> {
        self.query(move |db| counted::since(db, since)).await
    }

    async fn usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, Unreadable> {
        let mut sums = self.query(move |db| Sums::begin(db, query)).await?;
        while !sums.is_complete() {
            sums = self.read_aside(move |db| sums.add_page(db).map(|()| sums)).await?;
        }
        Ok(sums.into_rows())
    }
}
