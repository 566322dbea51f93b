//! What the fakes saw, in order, on a clock that runs on across restarts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use turngate_gateway::types::{Entry, Event, Id, Piece};
use turngate_gateway::util::clock::Clock;
use turngate_gateway::util::memory::{BUDGET_BYTES, MAX_RESERVATION, MemoryBudget};

use super::{Asked, Seen, Wait, spans};

/// A request for approval: its chat, its text, and the data of Approve and Deny.
pub(crate) type ApprovalRequest = (Id, String, Vec<String>);

#[derive(Clone, Default)]
pub(crate) struct Transcript(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    events: Vec<(Duration, Seen)>,
    /// None while no process runs.
    clock: Option<Clock>,
    stopped_at: Timestamp,
    /// How far the machine's clock is ahead of the transcript's. None until it is first set.
    clock_lead: Option<SignedDuration>,
    /// What the machine's clock said when the process began, as far as the process can tell.
    anchor: Arc<Mutex<Timestamp>>,
    killed: CancellationToken,
    /// The process dies after this many more writes, posts and calls.
    fuse: Option<usize>,
    memory: MemoryBudget,
    room_is_scarce: bool,
}

impl Transcript {
    /// Returns the process's clock, and a token that its death cancels.
    pub(super) fn boot(&self) -> (Clock, CancellationToken) {
        let own = Clock::Anchored(Arc::new(self.now().into()), Instant::now());
        let (anchor, killed) = (Arc::new(self.wall_clock().into()), CancellationToken::new());
        let clock = Clock::Anchored(Arc::clone(&anchor), Instant::now());
        let mut record = self.0.lock();
        (record.clock, record.anchor, record.killed) = (Some(own), anchor, killed.clone());
        drop(record);
        spans::report_to(self);
        self.add(Seen::Boot);
        (clock, killed)
    }

    /// From now on, nothing that the process does has any effect.
    pub(super) fn kill(&self) {
        self.add(Seen::Killed);
        let now = self.now();
        let mut record = self.0.lock();
        (record.stopped_at, record.clock, record.fuse) = (now, None, None);
        record.killed.cancel();
    }

    /// Kills the next process right after its journal write, post or call of that number.
    pub(crate) fn kill_after(&self, effects: usize) {
        self.0.lock().fuse = Some(effects);
    }

    pub(crate) fn stay_down(&self, time: Duration) {
        self.0.lock().stopped_at += time;
    }

    pub(super) fn is_alive(&self) -> bool {
        self.0.lock().clock.is_some()
    }

    /// What the machine's clock says.
    pub(crate) fn wall_clock(&self) -> Timestamp {
        let now = self.now();
        now + self.0.lock().clock_lead.unwrap_or_default()
    }

    /// Sets the machine's clock, whether or not a process runs. Timers do not notice.
    pub(crate) fn set_clock(&self, to: Timestamp) {
        let by = to.duration_since(self.wall_clock());
        let mut record = self.0.lock();
        *record.clock_lead.get_or_insert_default() += by;
        *record.anchor.lock() += by;
        drop(record);
        self.note_clock();
    }

    /// Sets it forward, or back.
    pub(crate) fn jump_clock(&self, seconds: i64) {
        self.set_clock(self.wall_clock() + SignedDuration::from_secs(seconds));
    }

    pub(super) fn note_clock(&self) {
        let lead = self.0.lock().clock_lead;
        self.add_together(lead.map(Seen::ClockSet));
    }

    /// The transcript's own time, which never jumps.
    pub(crate) fn now(&self) -> Timestamp {
        let record = self.0.lock();
        record.clock.as_ref().map_or(record.stopped_at, Clock::now)
    }

    pub(crate) fn add(&self, seen: Seen) {
        self.add_together([seen]);
    }

    /// No kill comes between them.
    pub(super) fn add_together(&self, all: impl IntoIterator<Item = Seen>) {
        let mut record = self.0.lock();
        let Some(clock) = &record.clock else { return };
        let at = clock.now().as_duration().unsigned_abs();
        for seen in all {
            record.fuse = record.fuse.map(|left| left.saturating_sub(seen.is_effect().into()));
            record.events.push((at, seen));
        }
        if record.fuse.take_if(|left| *left == 0).is_some() {
            drop(record);
            self.kill();
        }
    }

    /// For when every task waits, and time is about to pass.
    pub(super) fn note_room(&self) {
        let mut record = self.0.lock();
        let is_scarce = record.memory.in_use() >= BUDGET_BYTES - MAX_RESERVATION;
        if record.clock.is_some() && record.room_is_scarce != is_scarce {
            record.room_is_scarce = is_scarce;
            drop(record);
            self.add(Seen::RoomIsScarce(is_scarce));
        }
    }

    pub(super) fn memory(&self) -> MemoryBudget {
        self.0.lock().memory.clone()
    }

    pub(crate) fn all(&self) -> Vec<(Duration, Seen)> {
        self.0.lock().events.clone()
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&[(Duration, Seen)]) -> T) -> T {
        read(&self.0.lock().events)
    }

    /// The number that the next event will have.
    pub(super) fn next_number(&self) -> usize {
        self.0.lock().events.len()
    }

    pub(crate) fn pick<T>(&self, mut pick: impl FnMut(Duration, &Seen) -> Option<T>) -> Vec<T> {
        self.0.lock().events.iter().filter_map(|(at, seen)| pick(*at, seen)).collect()
    }

    /// The whole seconds at which matching events happened.
    pub(crate) fn when(&self, wanted: impl Fn(&Seen) -> bool) -> Vec<u64> {
        self.pick(|at, seen| wanted(seen).then_some(at.as_secs()))
    }

    /// What the bot said to stay, and when: as a new message, or by editing an ending into a preview.
    fn said(&self) -> Vec<(u64, String)> {
        let mut endings = HashMap::new();
        self.pick(|at, seen| match seen {
            Seen::Recorded(_, Entry { turn, event: Event::Ended { parts, .. }, .. }) => {
                endings.insert(format!("{}-p", (*turn)?), parts.first()?.clone());
                None
            }
            Seen::Edited { nonce, text } => {
                let is_ending = matches!(endings.get(nonce)?, Piece::Text(first) if first == text);
                // Editing it in again changes nothing.
                (is_ending && endings.remove(nonce).is_some()).then(|| (at.as_secs(), text.clone()))
            }
            Seen::Posted { text, .. } => Some((at.as_secs(), text.clone())),
            _ => None,
        })
    }

    pub(crate) fn posts(&self) -> Vec<String> {
        self.said().into_iter().map(|(_, text)| text).collect()
    }

    /// The posts that were not edited into a preview.
    pub(crate) fn new_messages(&self) -> Vec<String> {
        self.pick(|_, seen| match seen {
            Seen::Posted { text, .. } => Some(text.clone()),
            _ => None,
        })
    }

    /// The messages that are left in the end, as nonce and text.
    pub(crate) fn left(&self) -> Vec<(String, String)> {
        let (mut deleted, mut edits) = (HashSet::new(), HashMap::new());
        let record = self.0.lock();
        let mut left = Vec::new();
        for (_, seen) in record.events.iter().rev() {
            match seen {
                Seen::Posted { nonce, text, .. }
                | Seen::Previewed { nonce, text }
                | Seen::ApprovalAsked { nonce, text, .. }
                    if !deleted.contains(nonce) =>
                {
                    left.push((nonce.clone(), edits.get(nonce).copied().unwrap_or(text).clone()));
                }
                Seen::Edited { nonce, text } => _ = edits.entry(nonce).or_insert(text),
                Seen::Deleted { nonce } => _ = deleted.insert(nonce),
                _ => {}
            }
        }
        left.reverse();
        left
    }

    /// Those of [`Self::left`] that were posted whole in that chat.
    pub(crate) fn left_in(&self, wanted: &Id) -> Vec<(String, String)> {
        let own = self.pick(|_, seen| match seen {
            Seen::Posted { chat, nonce, .. } if chat == wanted => Some(nonce.clone()),
            _ => None,
        });
        self.left().into_iter().filter(|(nonce, _)| own.contains(nonce)).collect()
    }

    pub(crate) fn visible(&self) -> Vec<String> {
        self.left().into_iter().map(|(_, text)| text).collect()
    }

    pub(crate) fn approval_requests(&self) -> Vec<ApprovalRequest> {
        self.pick(|_, seen| match seen {
            Seen::ApprovalAsked { chat, text, buttons, .. } if !buttons.is_empty() => {
                Some((chat.clone(), text.clone(), buttons.clone()))
            }
            _ => None,
        })
    }

    /// Who was pinged, and by which text.
    pub(crate) fn pings(&self) -> Vec<(Id, String)> {
        self.pick(|_, seen| match seen {
            Seen::Posted { ping, text, .. } => Some((ping.clone()?, text.clone())),
            _ => None,
        })
    }

    pub(crate) fn post_times(&self) -> Vec<u64> {
        self.said().into_iter().map(|(at, _)| at).collect()
    }

    #[track_caller]
    pub(crate) fn only_post(&self) -> String {
        let [post] = self.posts().try_into().expect("exactly one post");
        post
    }

    pub(crate) fn requests(&self) -> Vec<Arc<Asked>> {
        self.pick(|_, seen| match seen {
            Seen::Asked(asked) => Some(Arc::clone(asked)),
            _ => None,
        })
    }

    pub(crate) fn last_request(&self) -> Arc<Asked> {
        self.requests().pop().unwrap()
    }

    /// The queries of the calls that reached a server.
    pub(crate) fn calls(&self) -> Vec<String> {
        self.pick(|_, seen| match seen {
            Seen::Called { query, .. } => Some(query.clone()),
            _ => None,
        })
    }

    pub(crate) fn cancellations(&self) -> Vec<(u64, String)> {
        self.pick(|at, seen| match seen {
            Seen::CallCancelled { query, .. } => Some((at.as_secs(), query.clone())),
            _ => None,
        })
    }

    /// Waits for `time`, and adds both ends of that wait, however it ends.
    pub(super) async fn wait(&self, reason: Wait, time: Duration) {
        let _end = self.if_dropped(Seen::WaitEnded(self.next_number()));
        self.add(Seen::WaitBegan(reason, spans::current_turn()));
        tokio::time::sleep(time).await;
    }

    /// Adds `seen` if it is dropped before it is dismissed.
    pub(super) fn if_dropped(&self, seen: Seen) -> IfDropped<'_> {
        IfDropped(self, Some(seen))
    }
}

pub(super) struct IfDropped<'a>(&'a Transcript, Option<Seen>);

impl IfDropped<'_> {
    pub(super) fn dismiss(mut self) {
        self.1 = None;
    }
}

impl Drop for IfDropped<'_> {
    fn drop(&mut self) {
        if let Some(seen) = self.1.take() {
            if std::thread::panicking() {
                self.0.add(Seen::Panicked);
            }
            self.0.add(seen);
        }
    }
}
