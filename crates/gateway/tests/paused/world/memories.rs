//! Notes, search, kept lines and counted turns in memory, and the way to them.

use std::collections::{HashMap, HashSet};
use std::future::pending;

use async_trait::async_trait;
use jiff::Timestamp;
use turngate_gateway::ports::{
    Found, MemoryStore, NewNote, NotErased, NoteAdded, Search, SkillFiles, Unreadable,
};
use turngate_gateway::types::{
    Entry, Event, Id, Line, MAX_LINES, MemoryScope, Note, NotesVersion, Place, Said, SessionId,
    Skill, UsageQuery, UsageRow,
};

use super::disk::Memory;
use super::journal::{FakeJournal, now};
use super::{Planted, Seen};

#[derive(Default)]
pub(super) struct MemoryTables {
    version: i64,
    notes: Vec<StoredNote>,
    lines: HashMap<Place, Vec<Line>>,
    counted: Vec<(String, Timestamp)>,
    clean_posts: HashSet<(Id, Id)>,
}

struct StoredNote {
    note: NewNote,
    added: i64,
    removed: Option<i64>,
}

impl MemoryTables {
    pub(super) fn note(&mut self, entry: &Entry) {
        if let Event::Counted { payer } = &entry.event {
            self.counted.push((payer.clone(), entry.at));
        }
    }

    pub(super) fn forget(&mut self, session: &SessionId) {
        self.notes.retain(|it| it.note.session != *session);
        for (place, lines) in &mut self.lines {
            let names = |line: &Line| [place.to_string(), format!("{place}:{}", line.author)];
            lines.retain(|line| !names(line).contains(&session.to_string()));
        }
    }

    fn standing(&self, scope: &MemoryScope, version: i64) -> Vec<Note> {
        let stands =
            |it: &&StoredNote| it.added <= version && it.removed.is_none_or(|at| at > version);
        let own = self.notes.iter().filter(|it| it.note.scope == *scope);
        own.filter(stands)
            .map(|it| Note { text: it.note.text.clone(), taint: it.note.taint.clone() })
            .collect()
    }
}

#[async_trait]
impl MemoryStore for Memory {
    async fn notes(
        &self,
        scope: &MemoryScope,
        version: Option<NotesVersion>,
    ) -> Result<(Vec<Note>, NotesVersion), Unreadable> {
        let tables = self.notes_and_lines.lock();
        let version = version.unwrap_or(NotesVersion(tables.version));
        let first = tables.notes.first().filter(|_| self.has(Planted::NotesAreShared));
        Ok((tables.standing(first.map_or(scope, |it| &it.note.scope), version.0), version))
    }

    async fn add_note(&self, note: NewNote, max_chars: usize) -> NoteAdded {
        let note =
            NewNote { taint: note.taint.filter(|_| !self.has(Planted::NotesLoseMarks)), ..note };
        let mut tables = self.notes_and_lines.lock();
        let standing = tables.standing(&note.scope, tables.version);
        let used = standing.iter().map(|it| it.text.chars().count()).sum();
        if standing.iter().all(|it| it.text != note.text) {
            if used + note.text.chars().count() > max_chars {
                return NoteAdded::NoRoom { used };
            }
            tables.version += 1;
            let added = tables.version;
            tables.notes.push(StoredNote { note, added, removed: None });
        }
        NoteAdded::Yes
    }

    async fn remove_note(&self, scope: &MemoryScope, text: &str) -> bool {
        let MemoryTables { version, notes, .. } = &mut *self.notes_and_lines.lock();
        *version += 1;
        let mut standing = notes.iter_mut().filter(|it| it.removed.is_none());
        let found = standing.find(|it| it.note.scope == *scope && it.note.text == text);
        found.map(|it| it.removed = Some(*version)).is_some()
    }

    async fn erase_notes(&self, scope: &MemoryScope) -> Result<usize, NotErased> {
        let mut tables = self.notes_and_lines.lock();
        let stood = tables.standing(scope, tables.version).len();
        tables.notes.retain(|it| it.note.scope != *scope);
        Ok(stood)
    }

    fn keep_index(&self, _: bool) {}

    /// The latest messages that have any of the words, without neighbours.
    async fn search(&self, search: Search) -> Result<Found, Unreadable> {
        let sessions = self.sessions.lock();
        let is_searched = |id| search.scope.covers(id) || self.has(Planted::SearchLooksEverywhere);
        let entries = sessions.iter().filter(|(id, _)| is_searched(id)).flat_map(|(_, it)| it);
        let period = search.since.unwrap_or(Timestamp::MIN)..search.until.unwrap_or(Timestamp::MAX);
        let entries =
            entries.filter(|it| it.turn != Some(search.except) && period.contains(&it.at));
        let hits = entries.rev().filter_map(|entry| {
            let (_, text) = entry.event.said()?;
            let is_hit = search.query.split_whitespace().any(|word| text.contains(word));
            is_hit.then(|| {
                vec![Said {
                    at: entry.at,
                    author: entry.event.author(),
                    text: text.into(),
                    taint: entry.event.answer_taint(),
                }]
            })
        });
        Ok(Found { hits: hits.take(5).collect(), is_partial: false })
    }

    fn keep_line(&self, place: &Place, line: Line) {
        let mut tables = self.notes_and_lines.lock();
        let lines = tables.lines.entry(place.clone()).or_default();
        if lines.iter().all(|kept| kept.id != line.id) {
            lines.push(line);
            lines.drain(..lines.len().saturating_sub(MAX_LINES));
        }
    }

    async fn lines(&self, place: &Place) -> Result<Vec<Line>, Unreadable> {
        let topic = place.topic.clone().filter(|_| !self.has(Planted::TopicsReadTheirGroup));
        let place = Place { topic, ..place.clone() };
        Ok(self.notes_and_lines.lock().lines.get(&place).cloned().unwrap_or_default())
    }

    fn keep_clean_post(&self, place: &Place, id: &Id, _: Timestamp) {
        self.notes_and_lines.lock().clean_posts.insert((place.chat.clone(), id.clone()));
    }

    async fn is_clean_post(&self, place: &Place, id: &Id) -> Result<bool, Unreadable> {
        let is_kept =
            self.notes_and_lines.lock().clean_posts.contains(&(place.chat.clone(), id.clone()));
        Ok(is_kept || self.has(Planted::EveryPostIsClean))
    }

    async fn counted_turns(
        &self,
        since: Timestamp,
    ) -> Result<Vec<(String, Timestamp)>, Unreadable> {
        Ok(self
            .notes_and_lines
            .lock()
            .counted
            .iter()
            .filter(|(_, at)| *at >= since)
            .cloned()
            .collect())
    }

    async fn usage(&self, _: UsageQuery) -> Result<Vec<UsageRow>, Unreadable> {
        unreachable!("only the real store is asked for this")
    }
}

impl FakeJournal {
    /// Makes a change that its caller waits for, unless the process has died.
    async fn commit_change<T>(&self, change: impl FnOnce(&dyn MemoryStore) -> T) -> T {
        let disk = self.store_queued();
        if !self.seen.is_alive() {
            return pending().await;
        }
        let outcome = change(&*disk);
        self.wait_for_commit().await;
        outcome
    }
}

#[async_trait]
impl MemoryStore for FakeJournal {
    async fn notes(
        &self,
        scope: &MemoryScope,
        version: Option<NotesVersion>,
    ) -> Result<(Vec<Note>, NotesVersion), Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().notes(scope, version))
    }

    async fn add_note(&self, note: NewNote, max_chars: usize) -> NoteAdded {
        let noted = Seen::Noted(note.session.clone(), note.text.clone());
        self.commit_change(|disk| {
            let added = now(disk.add_note(note, max_chars));
            self.seen.add_together((added == NoteAdded::Yes).then_some(noted));
            added
        })
        .await
    }

    async fn remove_note(&self, scope: &MemoryScope, text: &str) -> bool {
        self.commit_change(|disk| now(disk.remove_note(scope, text))).await
    }

    async fn erase_notes(&self, scope: &MemoryScope) -> Result<usize, NotErased> {
        let erased = |_: &usize| self.seen.add(Seen::NotesErased(scope.name.clone()));
        self.commit_change(|disk| now(disk.erase_notes(scope)).inspect(erased)).await
    }

    fn keep_index(&self, wanted: bool) {
        self.disk().keep_index(wanted);
    }

    async fn search(&self, search: Search) -> Result<Found, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().search(search))
    }

    fn keep_line(&self, place: &Place, line: Line) {
        if self.seen.is_alive() {
            self.disk().keep_line(place, line);
        }
    }

    async fn lines(&self, place: &Place) -> Result<Vec<Line>, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().lines(place))
    }

    fn keep_clean_post(&self, place: &Place, id: &Id, at: Timestamp) {
        if self.seen.is_alive() {
            self.disk().keep_clean_post(place, id, at);
        }
    }

    async fn is_clean_post(&self, place: &Place, id: &Id) -> Result<bool, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().is_clean_post(place, id))
    }

    async fn counted_turns(
        &self,
        since: Timestamp,
    ) -> Result<Vec<(String, Timestamp)>, Unreadable> {
        now(self.store_queued().counted_turns(since))
    }

    async fn usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().usage(query))
    }
}

pub(super) struct FakeSkills;

#[async_trait]
impl SkillFiles for FakeSkills {
    async fn read(&self, skill: &Skill, file: Option<&str>) -> Result<String, String> {
        Ok(format!("{} of {}", file.unwrap_or("the instructions"), skill.name))
    }
}
