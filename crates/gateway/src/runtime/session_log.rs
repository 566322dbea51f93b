//! A session's state together with its part of the journal. Nothing else can change either.
//!
//! [`SessionLog::record`] applies an entry and queues it for the journal in one step, so whatever a
//! crash leaves of the journal is a state that the session really was in. Only a trigger is stored
//! before it is applied, because the journal alone knows whether it is a duplicate.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::debug;

use super::{CurrentSettings, IdleStates, StateOrigin};
use crate::ports::{
    Accepted, FileReader, Journal, LoadFrom, Measure, Meter, NotErased, Unreadable,
};
use crate::state::{OpenTurn, State};
use crate::types::{Entry, Event, FileId, Media, QUOTED_CHARS, SessionId, StoredFile, TurnId};
use crate::util::clock::Clock;
use crate::util::text::shorten;

const BURST: Duration = Duration::from_millis(5);
/// Replaying this much takes no time worth saving.
const CHEAP_REPLAY_BYTES: usize = 32 << 10;

pub(crate) struct SessionLog {
    pub(crate) id: SessionId,
    pub(crate) clock: Clock,
    state: Mutex<State>,
    journal: Arc<dyn Journal>,
    meter: Arc<dyn Meter>,
    settings: CurrentSettings,
    on_append: Notify,
    /// Entries that were appended, and how many of those are known to be committed. What the
    /// session had before it was loaded counts as one.
    appended: AtomicU64,
    committed: AtomicU64,
    has_accepted: AtomicBool,
    /// What the entries that were made since the session woke take in the journal.
    written_bytes: AtomicUsize,
}

impl SessionLog {
    pub(crate) fn new(
        id: SessionId,
        journal: Arc<dyn Journal>,
        meter: Arc<dyn Meter>,
        settings: CurrentSettings,
        clock: Clock,
    ) -> Self {
        Self {
            id,
            clock,
            state: Mutex::default(),
            journal,
            meter,
            settings,
            on_append: Notify::new(),
            appended: AtomicU64::new(1),
            committed: AtomicU64::new(0),
            has_accepted: AtomicBool::new(false),
            written_bytes: AtomicUsize::new(0),
        }
    }

    /// Takes the state that the session had when it went idle, or else loads it.
    pub(crate) async fn wake(&self, idle: &IdleStates) -> Result<StateOrigin, Unreadable> {
        let (state, mut origin) = idle.take(&self.id);
        if let Some(state) = state {
            *self.state.lock() = *state;
        } else {
            (origin.snapshot_bytes, origin.entry_bytes) = self.load().await?;
        }
        Ok(origin)
    }

    /// Reads the state back from the journal. Returns the bytes of the snapshot and of the entries.
    pub(crate) async fn load(&self) -> Result<(usize, usize), Unreadable> {
        let mut from = LoadFrom::Snapshot;
        let (mut snapshot_bytes, mut replayed) = (0, 0);
        loop {
            let page = self.journal.load(&self.id, from).await?;
            let mut state = self.state.lock();
            if let Some(json) = &page.snapshot {
                let Some(saved) = State::from_snapshot(json) else {
                    debug!(session = %self.id, "its snapshot is another release's, and is ignored");
                    from = LoadFrom::Beginning;
                    continue;
                };
                (*state, snapshot_bytes) = (saved, json.len());
            }
            for entry in &page.entries {
                state.apply(entry);
            }
            replayed += page.bytes;
            match page.more_after {
                Some(position) => from = LoadFrom::After(position),
                None => return Ok((snapshot_bytes, replayed)),
            }
        }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// A copy of the turn as it now stands. None once it has ended.
    pub(crate) fn open_turn(&self, id: TurnId) -> Option<OpenTurn> {
        self.read(|state| state.turn(id).cloned())
    }

    /// Stores and then applies a trigger's event, and any that follow it, in one commit. An entry
    /// that is recorded meanwhile is applied before these, though the journal has it after them.
    pub(crate) async fn accept(&self, turn: TurnId, events: Vec<Event>) -> Accepted {
        let entries: Vec<_> = events.into_iter().map(|event| self.entry(turn, event)).collect();
        let appended = self.appended.load(Ordering::Relaxed);
        // They are counted while the disk works.
        let count = async {
            for entry in &entries {
                self.count_bytes(entry);
            }
        };
        let (accepted, ()) =
            tokio::join!(biased; self.journal.accept(&self.id, entries.clone()), count);
        if accepted == Accepted::New {
            self.committed.fetch_max(appended, Ordering::Relaxed);
            self.has_accepted.store(true, Ordering::Relaxed);
            for entry in &entries {
                self.state.lock().apply(entry);
                self.append_redaction(entry);
            }
        }
        accepted
    }

    /// Whether a new trigger has been accepted since the session was loaded.
    pub(crate) fn has_accepted(&self) -> bool {
        self.has_accepted.load(Ordering::Relaxed)
    }

    /// Changes the state, and queues the entry for the journal.
    pub(crate) fn record(&self, turn: impl Into<Option<TurnId>>, event: Event) {
        let entry = self.entry(turn, event);
        self.append_redaction(&entry);
        let mut state = self.state.lock();
        state.apply(&entry);
        self.append(entry);
    }

    /// Queues the entry and leaves the state behind. Only for a session that has failed, whose
    /// state is loaded afresh before its next use.
    pub(crate) fn record_for_next_load(&self, turn: impl Into<Option<TurnId>>, event: Event) {
        self.append(self.entry(turn, event));
    }

    pub(crate) fn measure(&self, measure: Measure<'_>) {
        self.meter.measure(measure);
    }

    /// Waits until all that was recorded would survive a crash.
    pub(crate) async fn commit(&self) {
        let appended = self.appended.load(Ordering::Relaxed);
        if self.committed.load(Ordering::Relaxed) < appended {
            self.journal.commit().await;
            self.committed.fetch_max(appended, Ordering::Relaxed);
        }
    }

    /// Waits until all that was recorded would survive a power cut.
    pub(crate) async fn sync(&self) {
        self.journal.sync().await;
    }

    /// Sends entries that nobody waits for to the disk, after a moment in which more tend to come.
    pub(crate) async fn flush_after_bursts(&self) -> Infallible {
        loop {
            self.on_append.notified().await;
            sleep(BURST).await;
            self.journal.flush();
        }
    }

    /// The session's last step. Its state goes to `idle`, if a load would have a history to replay.
    pub(crate) fn go_idle(&self, mut origin: StateOrigin, idle: &IdleStates) {
        self.checkpoint(origin.entry_bytes);
        let mut state = self.state.lock();
        // Only a load finds out whether the journal has taken a snapshot.
        if !state.is_dirty
            && state.history.oldest().is_some()
            && !is_costly(origin.entry_bytes, &state)
        {
            origin.entry_bytes += self.written_bytes.load(Ordering::Relaxed);
            idle.keep(&self.id, std::mem::take(&mut state), origin);
        }
    }

    /// Records that nothing is left to do, if that is so and is news.
    fn checkpoint(&self, replayed: usize) {
        let state = self.state.lock();
        if !state.is_dirty || !state.is_settled() {
            return;
        }
        let checkpoint = Event::Checkpoint {
            keep_from: state.history.oldest(),
            episode: Box::new(state.episode.clone()),
            unknown_outcomes: state.unknown_outcomes.unexpired(self.clock.now()),
            model: state.model.clone(),
            recalled_until: state.recalled_until,
            lines_until: state.lines_until.clone(),
            taints: state.history.taints.clone(),
        };
        drop(state);
        self.record(None, checkpoint);
        self.save_snapshot_if_due(replayed);
    }

    /// The entries since the history's oldest turn can outgrow it without bound: commands, direct
    /// calls, retried answers and results that were cut. So once replaying them costs more than the
    /// history is worth, the state is saved as a snapshot, and the next load begins there.
    fn save_snapshot_if_due(&self, replayed: usize) {
        let state = self.state.lock();
        if is_costly(replayed, &state)
            && state.history.oldest().is_some()
            && let Some(json) = state.to_snapshot()
        {
            self.journal.save_snapshot(&self.id, json);
        }
    }

    /// Empties the state, and takes the session's entries out of every later load. The future that
    /// it returns erases them, and gives their number. After an error nothing has changed.
    pub(crate) async fn forget(
        &self,
    ) -> Result<impl Future<Output = Result<usize, NotErased>> + use<>, NotErased> {
        let state = std::mem::take(&mut *self.state.lock());
        match self.journal.begin_forget(&self.id).await {
            Ok(until) => {
                let journal = Arc::clone(&self.journal);
                let id = self.id.clone();
                Ok(async move { journal.finish_forget(&id, until).await })
            }
            Err(error) => {
                *self.state.lock() = state;
                Err(error)
            }
        }
    }

    /// Returns once the file is stored, and so may be named in an event.
    pub(crate) async fn store_file(&self, Media { name, mime, bytes }: Media) -> StoredFile {
        // A tool's file is named after its URI, which may hold a key.
        let name = self.settings.get().secrets.redact(&name).into_owned();
        let file = StoredFile { name, mime, id: FileId::random(), size: bytes.len(), text: None };
        self.journal.store_file(&self.id, file.id, bytes).await;
        file
    }

    pub(crate) fn files(&self) -> Arc<dyn FileReader> {
        Arc::clone(&self.journal) as _
    }

    fn entry(&self, turn: impl Into<Option<TurnId>>, event: Event) -> Entry {
        Entry { at: self.clock.now(), turn: turn.into(), event }
    }

    fn count_bytes(&self, entry: &Entry) {
        self.written_bytes.fetch_add(entry.event.stored_bytes(), Ordering::Relaxed);
    }

    fn append(&self, entry: Entry) {
        self.count_bytes(&entry);
        self.journal.append(&self.id, entry);
        self.appended.fetch_add(1, Ordering::Relaxed);
        self.on_append.notify_one();
    }

    /// `turngate explain` runs where the secrets may be unset, so it cannot remove them itself.
    fn append_redaction(&self, entry: &Entry) {
        if let Some((call, text)) = entry.event.quotable()
            && let Cow::Owned(text) = self.settings.get().secrets.redact(text)
        {
            let event = Event::Redacted { call, text: shorten(&text, QUOTED_CHARS).into() };
            self.append(Entry { at: entry.at, turn: entry.turn, event });
        }
    }
}

/// Tying it to the history's size keeps snapshots from taking more writing than entries do.
fn is_costly(replayed: usize, state: &State) -> bool {
    replayed > CHEAP_REPLAY_BYTES && replayed > state.history.bytes() / 2
}
