//! One conversation, for as long as it has work.

mod budget;
mod cleanup;
mod commands;
mod courier;
mod direct;
mod files;
mod loading;
mod owner;
mod speech;
mod stopping;
mod supervisor;
pub(crate) mod usher;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::door::Flights;
use crate::gateway::{Shared, open_ended_tracker};
use crate::outside::EpisodeView;
use crate::platform::Platform;
use crate::ports::{Measure, NotErased};
use crate::state::State;
use crate::types::{Entry, Event, Id, Membership, Message, SessionId, TurnId};
use crate::util::text::shorten;
pub(crate) use direct::ClientCall;
pub(crate) use speech::Speech;
pub(crate) use supervisor::serve;

/// How much of an outside text is stored only so that an operator can be shown it.
const QUOTED_CHARS: usize = 1000;

pub(crate) enum Request {
    /// `stored` is answered once the journal has the message.
    Message {
        message: Arc<Message>,
        membership: Arc<Membership>,
        stored: oneshot::Sender<()>,
    },
    Call(ClientCall),
    ShowEpisode(oneshot::Sender<Option<EpisodeView>>),
    Reset(oneshot::Sender<Option<EpisodeView>>),
    /// Answered with the number of entries that were erased.
    Forget(oneshot::Sender<Result<usize, NotErased>>),
    /// Only loads the session, which then finishes what is open.
    Wake,
}

/// What a session's task shares with the turn, the calls and the deliveries that it owns.
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) shared: Arc<Shared>,
    pub(crate) platform: Arc<Platform>,
    pub(crate) token: CancellationToken,
    /// Drops all of its tasks: at the end of a shutdown, or when one of them has panicked.
    abort: CancellationToken,
    pub(crate) flights: Flights,
    state: Mutex<State>,
    recorded: Notify,
    /// It has taken a new message since it was loaded.
    has_accepted: AtomicBool,
    /// A task is emptying the outbox.
    delivering: Mutex<bool>,
    /// Cancelled, and replaced, when the outbox is erased under that task.
    erased: Mutex<CancellationToken>,
    /// A task is keeping the preview current.
    ushering: Mutex<bool>,
    usher_needed: Notify,
    /// The placards that a task is deleting.
    deleting: Mutex<BTreeSet<Id>>,
    /// Held while a request for approval is posted.
    pub(crate) asking: tokio::sync::Mutex<()>,
    preview: tokio::sync::Mutex<usher::Preview>,
    tasks: TaskTracker,
}

impl Session {
    fn new(shared: &Arc<Shared>, id: &SessionId, platform: &Arc<Platform>) -> Arc<Self> {
        Arc::new(Self {
            id: id.clone(),
            shared: Arc::clone(shared),
            platform: Arc::clone(platform),
            token: shared.halt.child_token(),
            abort: shared.abort.child_token(),
            flights: Flights::default(),
            state: Mutex::default(),
            recorded: Notify::new(),
            has_accepted: AtomicBool::new(false),
            delivering: Mutex::new(false),
            erased: Mutex::default(),
            ushering: Mutex::new(false),
            usher_needed: Notify::new(),
            deleting: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
            preview: tokio::sync::Mutex::default(),
            tasks: open_ended_tracker(),
        })
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// Changes the state. The journal gets entries in the same order, so whatever a
    /// crash leaves of it is a state that the session really was in.
    pub(crate) fn record(&self, turn: impl Into<Option<TurnId>>, event: Event) {
        let entry = Entry { at: self.shared.clock.now(), turn: turn.into(), event };
        self.record_redaction(&entry);
        let mut state = self.state.lock();
        state.apply(&entry);
        self.shared.journal.append(&self.id, entry);
        self.recorded.notify_one();
    }

    pub(crate) fn measure(&self, measure: Measure<'_>) {
        self.shared.meter.measure(measure);
    }

    /// `turngate explain` runs where the secrets may be unset, so it cannot remove them itself.
    fn record_redaction(&self, entry: &Entry) {
        if let Some((call, text)) = entry.event.quotable()
            && let Cow::Owned(text) = self.shared.settings().secrets.redact(text)
        {
            let event = Event::Redacted { call, text: shorten(&text, QUOTED_CHARS).into() };
            self.shared.journal.append(&self.id, Entry { at: entry.at, turn: entry.turn, event });
            self.recorded.notify_one();
        }
    }

    /// Entries that nobody waits for go to the disk once the tasks that are ready have had their
    /// turn, since those tend to add more.
    async fn flush_after_bursts(&self) -> Infallible {
        loop {
            self.recorded.notified().await;
            yield_now().await;
            self.shared.journal.flush();
        }
    }

    /// Waits until all that was recorded would survive a crash.
    pub(crate) async fn commit(&self) {
        self.shared.journal.commit().await;
    }

    /// Runs `work` on a task that the session waits for before it rests.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Unboxed, it would take its room again in each future that wraps it.
        let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
        let abort = self.abort.clone();
        self.tasks.spawn(async move {
            if let Some(Err(_panic)) = abort.run_until_cancelled(work).await {
                abort.cancel();
            }
        });
    }

    /// Takes the session out of every later load, and has it erased beside its task: its next
    /// message would otherwise keep the platform waiting. False if the journal still has it.
    async fn forget_in_journal(&self, reply: oneshot::Sender<Result<usize, NotErased>>) -> bool {
        let (journal, id) = (Arc::clone(&self.shared.journal), self.id.clone());
        match journal.begin_forget(&id).await {
            Ok(until) => {
                self.shared
                    .spawn(async move { _ = reply.send(journal.finish_forget(&id, until).await) });
                true
            }
            Err(error) => {
                _ = reply.send(Err(error));
                false
            }
        }
    }
}
