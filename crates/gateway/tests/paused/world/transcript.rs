//! What the fakes saw, in order, on a clock that runs on across restarts.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use turngate_gateway::chat::Id;
use turngate_gateway::clock::Clock;
use turngate_gateway::journal::{Entry, SessionId};

use super::Asked;

#[derive(Clone, Debug)]
pub(crate) enum Seen {
    Boot,
    /// SIGTERM.
    Shutdown,
    Killed,
    /// An `/mcp` client stopped waiting for a call.
    ClientLeft,
    /// The platform was told that we have this message.
    Acknowledged(Id),
    /// Given to the journal.
    Recorded(SessionId, Entry),
    /// Safe from a crash.
    Stored(SessionId, Entry),
    /// All that is stored is safe from a power cut.
    Synced,
    Typing(Id),
    Posted {
        chat: Id,
        text: String,
        nonce: String,
    },
    /// A preview. A message's id is its nonce.
    Previewed {
        text: String,
        nonce: String,
    },
    /// A request for approval, with its buttons' data.
    Carded {
        chat: Id,
        text: String,
        nonce: String,
        buttons: Vec<String>,
    },
    Edited {
        nonce: String,
        text: String,
    },
    Deleted {
        nonce: String,
    },
    /// Someone was told that they have approved this card.
    Approved {
        text: String,
    },
    Asked(Arc<Asked>),
    ModelDone(Arc<Asked>),
    /// The gateway hung up on a model request.
    ModelDropped(Arc<Asked>),
    Called {
        tool: String,
        query: String,
        turn: String,
    },
    CallReplied {
        query: String,
    },
    CallLost {
        query: String,
    },
    CallCancelled {
        query: String,
    },
}

impl Seen {
    /// Whether it outlasts the process.
    pub(crate) fn is_effect(&self) -> bool {
        matches!(
            self,
            Self::Stored(..)
                | Self::Posted { .. }
                | Self::Called { .. }
                | Self::Previewed { .. }
                | Self::Carded { .. }
                | Self::Edited { .. }
                | Self::Deleted { .. }
        )
    }
}

#[derive(Clone, Default)]
pub(crate) struct Transcript(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    events: Vec<(Duration, Seen)>,
    /// None while no process runs.
    clock: Option<Clock>,
    stopped_at: Timestamp,
    killed: CancellationToken,
    /// The process dies after this many more writes, posts and calls.
    fuse: Option<usize>,
}

impl Transcript {
    /// Returns the process's clock, and a token that its death cancels.
    pub(super) fn boot(&self) -> (Clock, CancellationToken) {
        let (clock, killed) =
            (Clock::Anchored(self.now(), Instant::now()), CancellationToken::new());
        let mut record = self.0.lock();
        (record.clock, record.killed) = (Some(clock), killed.clone());
        drop(record);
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

    pub(crate) fn now(&self) -> Timestamp {
        let record = self.0.lock();
        record.clock.map_or(record.stopped_at, |clock| clock.now())
    }

    pub(crate) fn add(&self, seen: Seen) {
        if !self.is_alive() {
            return;
        }
        let at = self.now().as_duration().unsigned_abs();
        let effect = seen.is_effect();
        let mut record = self.0.lock();
        record.events.push((at, seen));
        record.fuse = record.fuse.map(|left| left - usize::from(effect));
        if record.fuse.take_if(|left| *left == 0).is_some() {
            drop(record);
            self.kill();
        }
    }

    pub(crate) fn all(&self) -> Vec<(Duration, Seen)> {
        self.0.lock().events.clone()
    }

    pub(crate) fn pick<T>(&self, mut pick: impl FnMut(Duration, &Seen) -> Option<T>) -> Vec<T> {
        self.0.lock().events.iter().filter_map(|(at, seen)| pick(*at, seen)).collect()
    }

    /// The whole seconds at which matching events happened.
    pub(crate) fn when(&self, wanted: impl Fn(&Seen) -> bool) -> Vec<u64> {
        self.pick(|at, seen| wanted(seen).then_some(at.as_secs()))
    }

    pub(crate) fn posts(&self) -> Vec<String> {
        self.pick(|_, seen| match seen {
            Seen::Posted { text, .. } => Some(text.clone()),
            _ => None,
        })
    }

    /// The messages that are left in the end, as nonce and text.
    pub(crate) fn left(&self) -> Vec<(String, String)> {
        let mut left = Vec::new();
        for (_, seen) in self.0.lock().events.iter().cloned() {
            match seen {
                Seen::Posted { nonce, text, .. }
                | Seen::Previewed { nonce, text }
                | Seen::Carded { nonce, text, .. } => left.push((nonce, text)),
                Seen::Edited { nonce, text } => {
                    left.iter_mut()
                        .filter(|it| it.0 == nonce)
                        .for_each(|it| it.1.clone_from(&text));
                }
                Seen::Deleted { nonce } => left.retain(|it| it.0 != nonce),
                _ => {}
            }
        }
        left
    }

    pub(crate) fn visible(&self) -> Vec<String> {
        self.left().into_iter().map(|(_, text)| text).collect()
    }

    /// Each request for approval: its chat, its text, and the data of Approve and Deny.
    pub(crate) fn cards(&self) -> Vec<(Id, String, Vec<String>)> {
        self.pick(|_, seen| match seen {
            Seen::Carded { chat, text, buttons, .. } => {
                Some((chat.clone(), text.clone(), buttons.clone()))
            }
            _ => None,
        })
    }

    pub(crate) fn post_times(&self) -> Vec<u64> {
        self.when(|seen| matches!(seen, Seen::Posted { .. }))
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
            self.0.add(seen);
        }
    }
}
