//! What a turn is doing. The turn writes it; its preview, its typing and `/status` read it.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::ports::CallProgress;
use crate::util::text::first_bytes;

/// More than any platform's message holds.
const DRAFT_BYTES: usize = 16_384;

pub(crate) struct Progress {
    began: Instant,
    current: Mutex<Current>,
    /// What each of the turn's calls that wait for a person waits for.
    awaited: watch::Sender<Vec<Phase>>,
    /// Notified when typing has been cleared, and is due again at once.
    pub(crate) typing_due: Notify,
}

struct Current {
    phase: Phase,
    since: Instant,
    /// The beginning of what the model is writing.
    draft: String,
    /// Those of this round.
    calls: Vec<Weak<CallProgress>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    /// For one of `turn.max_concurrent` slots.
    WaitingForSlot,
    /// For room in the memory budget.
    WaitingForMemory,
    Reading,
    Summarising,
    Thinking,
    /// Asking again, or backing off in order to.
    Retrying,
    Calling(Vec<String>),
    AwaitingApproval,
    /// To what a tool has asked.
    AwaitingAnswer,
    Concluding,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let began = Instant::now();
        Self {
            began,
            current: Current {
                phase: Phase::Starting,
                since: began,
                draft: String::new(),
                calls: Vec::new(),
            }
            .into(),
            awaited: watch::Sender::default(),
            typing_due: Notify::new(),
        }
    }

    pub(crate) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// The draft stays while the calls that came with it run.
    pub(crate) fn enter(&self, phase: Phase) {
        let mut current = self.current.lock();
        if !matches!(phase, Phase::Calling(_)) {
            current.draft.clear();
        }
        current.calls.clear();
        current.phase = phase;
        current.since = Instant::now();
    }

    pub(crate) fn phase(&self) -> Phase {
        self.awaited.borrow().first().cloned().unwrap_or_else(|| self.current.lock().phase.clone())
    }

    pub(crate) fn time_in_phase(&self) -> Duration {
        self.current.lock().since.elapsed()
    }

    pub(crate) fn add_to_draft(&self, text: &str) {
        let draft = &mut self.current.lock().draft;
        if draft.len() < DRAFT_BYTES {
            draft.push_str(first_bytes(text, DRAFT_BYTES));
        }
    }

    pub(crate) fn draft(&self) -> String {
        self.current.lock().draft.clone()
    }

    /// For a call that is about to go out. Its words are shown for as long as it lives.
    pub(crate) fn add_call(&self) -> Arc<CallProgress> {
        let call = Arc::default();
        self.current.lock().calls.push(Arc::downgrade(&call));
        call
    }

    /// What the server of a running call last said of its progress.
    pub(crate) fn call_text(&self) -> Option<String> {
        self.current.lock().calls.iter().find_map(|call| call.upgrade()?.text())
    }

    /// The turn is in that phase for as long as the guard lives.
    pub(crate) fn await_person(&self, phase: Phase) -> AwaitingPerson<'_> {
        self.awaited.send_modify(|open| open.push(phase.clone()));
        AwaitingPerson(self, phase)
    }

    pub(crate) fn is_awaiting_person(&self) -> bool {
        !self.awaited.borrow().is_empty()
    }

    pub(crate) async fn until_awaiting_person(&self) {
        _ = self.awaited.subscribe().wait_for(|open| !open.is_empty()).await;
    }
}

pub(crate) struct AwaitingPerson<'a>(&'a Progress, Phase);

impl Drop for AwaitingPerson<'_> {
    fn drop(&mut self) {
        self.0.awaited.send_modify(|open| _ = open.extract_if(.., |it| *it == self.1).next());
        self.0.current.lock().since = Instant::now();
        self.0.typing_due.notify_one();
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "starting",
            Self::WaitingForSlot => "waiting for a free slot",
            Self::WaitingForMemory => "waiting for other large files and requests",
            Self::Reading => "reading your files",
            Self::Summarising => "summarising the conversation",
            Self::Thinking => "thinking",
            Self::Retrying => "retrying",
            Self::Calling(tools) => return write!(f, "calling `{}`", tools.join("`, `")),
            Self::AwaitingApproval => "waiting for approval",
            Self::AwaitingAnswer => "waiting for an answer",
            Self::Concluding => "concluding",
        })
    }
}
