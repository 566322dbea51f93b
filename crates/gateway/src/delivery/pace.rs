//! Keeps a platform's limits: over all chats, and in each chat over all its sessions and topics.
//!
//! Every request is counted. What is sent in bulk waits for room. A short answer comes no faster than
//! people write, and platforms allow such bursts, so it waits only for a strict limit, or for a while
//! after the platform has asked for a wait. Typing and previews never wait, and leave a quarter of
//! each limit to the rest.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Mutex as Queue;
use tokio::time::{Instant, sleep_until};

use super::chat_queues::ChatQueues;
use crate::ports::{Capabilities, Rate};
use crate::types::Id;

/// How long short answers wait for room too, after a wait that the platform has asked for.
const CAUTION: Duration = Duration::from_mins(1);
/// One chat's longer wait is no reason to slow the others for all of it.
const MAX_CAUTIOUS_WAIT: Duration = Duration::from_mins(5);
/// The bounds of a [`Rate`], and so of what has to be remembered.
const LARGEST_RATE: usize = 64;
const LONGEST_RATE: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    /// One message or request, for a person who waits.
    Short,
    /// A part of a long answer, a file, or a post that nobody has asked for.
    Bulk,
}

/// A chat, and the platform's limits there.
pub(super) type ChatLimits<'a> = (&'a Id, &'a [Rate]);

pub(super) struct Pace {
    rate: Option<Rate>,
    is_strict: bool,
    /// Only the first request in a chat's queue joins that for all chats, so a busy chat delays no other.
    queue: Queue<()>,
    chat_queues: ChatQueues,
    state: Mutex<State>,
}

struct State {
    /// The platform asked us to send nothing, anywhere, before this.
    paused_until: Instant,
    cautious_until: Instant,
    all: Recent,
    by_chat: HashMap<Id, Recent>,
    /// Twice the chats that the last sweep left.
    sweep_at: usize,
}

/// The times of the last requests, the newest last.
#[derive(Default)]
struct Recent {
    times: VecDeque<Instant>,
}

impl Pace {
    pub(super) fn new(capabilities: &Capabilities) -> Self {
        let now = Instant::now();
        Self {
            rate: capabilities.rate,
            is_strict: capabilities.is_rate_strict,
            queue: Queue::default(),
            chat_queues: ChatQueues::default(),
            state: Mutex::new(State {
                paused_until: now,
                cautious_until: now,
                all: Recent::default(),
                by_chat: HashMap::new(),
                sweep_at: 0,
            }),
        }
    }

    /// Returns when one more request may go, in the order of asking, and counts it. Each wait is set
    /// once, so that short answers cannot put it off for ever.
    pub(super) async fn wait(&self, chat: Option<ChatLimits<'_>>, load: Load) {
        let waits = load == Load::Bulk || Instant::now() < self.state.lock().cautious_until;
        let _first_in_chat = match chat {
            Some((chat, rates)) if waits && !rates.is_empty() => {
                let first = self.chat_queues.reach_front(chat).await;
                let due = self.state.lock().by_chat.get(chat).and_then(|it| it.room_at(rates));
                until(due).await;
                Some(first)
            }
            _ => None,
        };
        if self.rate.is_some() && (waits || self.is_strict) {
            let _first = self.queue.lock().await;
            // The queue stands still during a pause, or it would all go out at the end of it.
            self.until_unpaused().await;
            let due = self.state.lock().all.room_at(self.rate.as_slice());
            until(due).await;
        }
        self.count(chat.map(|(chat, _)| chat));
    }

    pub(super) fn count(&self, chat: Option<&Id>) {
        let State { all, by_chat, sweep_at, .. } = &mut *self.state.lock();
        all.add();
        let Some(chat) = chat else { return };
        if by_chat.len() >= *sweep_at {
            by_chat.retain(|_, recent| recent.count_within(LONGEST_RATE) > 0);
            *sweep_at = 2 * by_chat.len();
        }
        by_chat.entry(chat.clone()).or_default().add();
    }

    /// Whether a request that may be skipped has room now: typing, or with `chat` a preview.
    pub(super) fn has_spare_room(&self, chat: Option<ChatLimits<'_>>) -> bool {
        if self.pause().is_some() || self.queue.try_lock().is_err() {
            return false;
        }
        let state = self.state.lock();
        self.rate.is_none_or(|rate| state.all.count_within(rate.per) < spare(rate))
            && chat.is_none_or(|(chat, rates)| {
                let fits = |recent: &Recent| rates.iter().all(|rate| recent.fits_preview(*rate));
                self.chat_queues.is_empty(chat) && state.by_chat.get(chat).is_none_or(fits)
            })
    }

    /// The platform has asked for a wait.
    pub(super) fn note_wait(&self, time: Duration, everywhere: bool) {
        let until = Instant::now() + time;
        let mut state = self.state.lock();
        let caution = CAUTION + time.min(MAX_CAUTIOUS_WAIT);
        state.cautious_until = state.cautious_until.max(Instant::now() + caution);
        if everywhere {
            state.paused_until = state.paused_until.max(until);
        }
    }

    pub(super) async fn until_unpaused(&self) {
        while let Some(until) = self.pause() {
            sleep_until(until).await;
        }
    }

    fn pause(&self) -> Option<Instant> {
        Some(self.state.lock().paused_until).filter(|until| *until > Instant::now())
    }
}

impl Recent {
    fn add(&mut self) {
        if self.times.len() == LARGEST_RATE {
            self.times.pop_front();
        }
        self.times.push_back(Instant::now());
    }

    /// When all of `rates` allow one more request. None if they do already.
    fn room_at(&self, rates: &[Rate]) -> Option<Instant> {
        let of = |rate: &Rate| Some(*self.times.iter().nth_back(rate.requests - 1)? + rate.per);
        rates.iter().filter_map(of).max().filter(|at| *at > Instant::now())
    }

    fn count_within(&self, time: Duration) -> usize {
        let now = Instant::now();
        self.times.len() - self.times.partition_point(|at| *at + time <= now)
    }

    /// The first few changes come quickly. The others are spread evenly, so that a preview never
    /// uses up its share and then stands still.
    fn fits_preview(&self, rate: Rate) -> bool {
        let (used, quick) = (self.count_within(rate.per), rate.requests / 6);
        let gap = rate.per / u32::try_from(spare(rate) - quick).unwrap_or(u32::MAX);
        used < quick || (used < spare(rate) && self.count_within(gap) == 0)
    }
}

/// How many of its requests may be typing and previews.
fn spare(rate: Rate) -> usize {
    rate.requests - rate.requests / 4
}

async fn until(due: Option<Instant>) {
    if let Some(due) = due {
        sleep_until(due).await;
    }
}
