//! The running gateway, which owns a task for each session that has work.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::approvals::Approvals;
use crate::failures::Failures;
use crate::ledger::Ledger;
use crate::outside::RunningTurn;
use crate::pairing::Pairing;
use crate::platform::{NoChat, Platform};
use crate::ports::{
    Chat, Expiry, Journal, Meter, Model, NotAccepted, Outgoing, Tools, Transcriber, Unreadable,
};
use crate::session::{self, Request};
use crate::slots::Slots;
use crate::turn::{Control, Phase};
use crate::types::{Catalogue, Day, Health, Place, ReplyTo, SessionId, Settings, TurnId};
use crate::util::clock::Clock;
use crate::util::memory::MemoryBudget;

/// How long running turns get to finish at shutdown.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// How much longer a send that is under way gets.
const LAST_SENDS: Duration = Duration::from_secs(1);
/// Requests that a session's task has yet to look at.
const MAILBOX: usize = 1024;
/// How long after start-up work may still wait for discovery.
const DISCOVERY_GRACE: Duration = Duration::from_secs(2);

const RETENTION_SWEEP: Duration = Duration::from_hours(1);
/// Longer than Telegram keeps an update, and than a day's spend counts.
const KEEP_GUARDS: Duration = Duration::from_hours(48);

/// What a gateway is made of.
pub struct Parts {
    pub setup: Setup,
    /// By platform name.
    pub chats: Vec<(String, Arc<dyn Chat>)>,
    pub tools: Arc<dyn Tools>,
    pub journal: Arc<dyn Journal>,
    pub meter: Arc<dyn Meter>,
    /// Shared with the tools, which reserve room for their results.
    pub memory: MemoryBudget,
    pub clock: Clock,
}

/// What a reload replaces. A turn keeps the one that it began with.
pub struct Setup {
    pub settings: Arc<Settings>,
    /// One for each of [`Settings::models`], in that order.
    pub models: Vec<Arc<dyn Model>>,
    pub transcriber: Option<Arc<dyn Transcriber>>,
}

#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Shared>);

/// What all sessions have in common.
pub(crate) struct Shared {
    setup: watch::Sender<Arc<Setup>>,
    pub(crate) platforms: BTreeMap<String, Arc<Platform>>,
    pub(crate) approvals: Approvals,
    pub(crate) pairing: Mutex<Pairing>,
    pub(crate) tools: Arc<dyn Tools>,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) meter: Arc<dyn Meter>,
    pub(crate) memory: MemoryBudget,
    pub(crate) clock: Clock,
    pub(crate) started: Instant,
    pub(crate) ledger: Mutex<Ledger>,
    /// Held from checking a call's budgets to counting it.
    pub(crate) door: Mutex<()>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) failures: Failures,
    /// The root of the token tree: work stops, and is left for the next start.
    pub(crate) halt: CancellationToken,
    /// Drops whatever `halt` has not ended.
    pub(crate) abort: CancellationToken,
    /// No new message is taken, and no new turn starts.
    pub(crate) closing: CancellationToken,
    busy: Mutex<HashMap<SessionId, Busy>>,
    sessions: TaskTracker,
}

/// A session that has a task.
struct Busy {
    mailbox: mpsc::Sender<Request>,
    turn: Option<(TurnId, Arc<Control>)>,
    /// Messages that wait behind that turn.
    queued: usize,
}

impl Gateway {
    pub fn new(parts: Parts) -> Self {
        let slots = Slots::new(parts.setup.settings.turn.max_concurrent);
        let platforms = parts.chats.into_iter();
        Self(Arc::new(Shared {
            setup: watch::Sender::new(parts.setup.into()),
            platforms: platforms.map(|(name, chat)| (name, Platform::new(chat).into())).collect(),
            approvals: Approvals::default(),
            pairing: Mutex::default(),
            tools: parts.tools,
            journal: parts.journal,
            meter: parts.meter,
            memory: parts.memory,
            clock: parts.clock,
            started: Instant::now(),
            ledger: Mutex::default(),
            door: Mutex::default(),
            slots: slots.into(),
            failures: Failures::default(),
            halt: CancellationToken::new(),
            abort: CancellationToken::new(),
            closing: CancellationToken::new(),
            busy: Mutex::default(),
            sessions: open_ended_tracker(),
        }))
    }

    /// Takes up the pairings, the day's spend, and what the last run left unfinished on the
    /// platforms that are still configured. It comes before any message or call.
    pub async fn resume(&self) -> Result<(), Unreadable> {
        self.load_pairings().await?;
        let today = Day::of(self.0.clock.now());
        for (payer, cost) in self.0.journal.spent_on(today).await? {
            self.0.ledger.lock().charge(today, &payer, cost);
        }
        for id in self.0.journal.unfinished().await? {
            if let Err(error) = self.0.submit(&id, Request::Wake) {
                warn!(session = %id, "left unfinished: {}", error.0);
            }
        }
        Ok(())
    }

    /// Access changes at once, and the rest from each session's next turn.
    pub fn reconfigure(&self, setup: Setup) {
        self.0.slots.resize(setup.settings.turn.max_concurrent);
        self.0.setup.send_replace(setup.into());
    }

    /// The newest.
    pub fn settings(&self) -> Arc<Settings> {
        self.0.settings()
    }

    /// Applies `session.retention` for as long as it is polled.
    pub async fn run_retention(&self) -> Infallible {
        let mut reloads = self.0.setup.subscribe();
        loop {
            let (session, clock) = (self.0.settings().session, self.0.clock);
            if let Some(retention) = session.retention {
                let guards = clock.ago(retention.max(session.catch_up).max(KEEP_GUARDS));
                self.0.journal.erase(Expiry { content: clock.ago(retention), guards }).await;
            }
            let half = session.retention.map_or(RETENTION_SWEEP, |retention| retention / 2);
            _ = timeout(half.clamp(Duration::from_secs(1), RETENTION_SWEEP), reloads.changed())
                .await;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.0.sessions.is_empty()
    }

    /// Returns once no session has work.
    pub async fn idle(&self) {
        self.0.sessions.wait().await;
    }

    /// Takes no more messages, lets turns finish for [`SHUTDOWN_GRACE`], and cancels the rest.
    pub async fn shut_down(&self) {
        self.0.closing.cancel();
        _ = timeout(SHUTDOWN_GRACE, self.idle()).await;
        self.0.halt.cancel();
        _ = timeout(LAST_SENDS, self.idle()).await;
        self.0.abort.cancel();
        self.idle().await;
    }
}

impl Shared {
    pub(crate) fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.setup.borrow().settings)
    }

    pub(crate) fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.setup.borrow())
    }

    /// Runs `work` on a task that shutdown waits for.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.sessions.spawn(self.halt.clone().run_until_cancelled_owned(work));
    }

    /// The catalogue, after a short wait at start-up for servers that have not been tried yet.
    pub(crate) async fn discovered(&self) -> Arc<Catalogue> {
        let (mut catalogue, grace) = (self.tools.catalogue(), self.started + DISCOVERY_GRACE);
        if Instant::now() < grace {
            _ = timeout_at(grace, catalogue.wait_for(|now| now.is_settled())).await;
        }
        Arc::clone(&catalogue.borrow())
    }

    /// For a call that a restart cut off: waits until its tool is listed or every server that may
    /// have it has been tried, within the longest `connect_timeout` from `since`. Its caller
    /// `went_without` some servers, and so cannot have meant those.
    pub(crate) async fn wait_for_tool(&self, name: &str, since: Instant, went_without: &[String]) {
        let longest = self.settings().servers.values().map(|it| it.connect_timeout).max();
        let may_have_it = |(server, link): &(String, Health)| {
            *link == Health::Connecting && !went_without.contains(server)
        };
        let known =
            |now: &Arc<Catalogue>| now.find(name).is_some() || !now.servers.iter().any(may_have_it);
        let mut catalogue = self.tools.catalogue();
        _ = timeout_at(since + longest.unwrap_or_default(), catalogue.wait_for(known)).await;
    }

    /// When this run of the process began, by the time of day.
    pub(crate) fn started_at(&self) -> Timestamp {
        self.clock.ago(self.started.elapsed())
    }

    /// One attempt, outside any session and the journal.
    pub(crate) fn say_once(&self, place: &Place, answers: Option<ReplyTo>, markdown: &str) {
        let Some(platform) = self.platforms.get(&place.platform).cloned() else { return };
        let parts = platform.render(markdown).unwrap_or_default();
        let place = place.clone();
        self.spawn(async move {
            for text in parts {
                let nonce = TurnId::random().to_string();
                let outgoing = Outgoing {
                    answers: answers.as_ref(),
                    ..Outgoing::plain(&place, &text, &nonce)
                };
                platform.send(outgoing, platform.clearance().await).await;
            }
        });
    }

    pub(crate) fn note_turn(&self, id: &SessionId, turn: Option<(TurnId, Arc<Control>)>) {
        if let Some(busy) = self.busy.lock().get_mut(id) {
            busy.turn = turn;
        }
    }

    pub(crate) fn note_queue(&self, id: &SessionId, queued: usize) {
        if let Some(busy) = self.busy.lock().get_mut(id) {
            busy.queued = queued;
        }
    }

    /// Messages that wait, behind their session's turn or for a slot.
    pub(crate) fn queued(&self) -> usize {
        let lacks_slot = |busy: &Busy| {
            busy.turn.as_ref().is_some_and(|(_, control)| control.phase() == Phase::Waiting)
        };
        self.busy.lock().values().map(|busy| busy.queued + usize::from(lacks_slot(busy))).sum()
    }

    pub(crate) fn turn_of(&self, id: &SessionId) -> Option<(TurnId, Arc<Control>)> {
        self.busy.lock().get(id)?.turn.clone()
    }

    /// How many sessions have work, and their running turns.
    pub(crate) fn running_turns(&self) -> (usize, Vec<RunningTurn>) {
        let busy = self.busy.lock();
        let turns = busy.iter().filter_map(|(session, busy)| {
            let (turn, control) = busy.turn.as_ref()?;
            let (phase, age) = (control.phase().to_string(), control.age());
            Some(RunningTurn { session: session.clone(), turn: *turn, phase, age })
        });
        (self.sessions.len(), turns.collect())
    }

    /// Hands a request to the session's task, starting one if the session is idle.
    pub(crate) fn submit(
        self: &Arc<Self>,
        id: &SessionId,
        mut request: Request,
    ) -> Result<(), NotAccepted> {
        if self.closing.is_cancelled() {
            return Err(NotAccepted("shutting down".into()));
        }
        let mut busy = self.busy.lock();
        if let Some(Busy { mailbox, .. }) = busy.get(id) {
            match mailbox.try_send(request) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Full(_)) => return Err(NotAccepted(format!("{id} is flooded"))),
                // Its task has ended without retiring; a new one takes over.
                Err(TrySendError::Closed(unsent)) => request = unsent,
            }
        }
        let platform = match id.client() {
            Some(_) => Some(Arc::new(Platform::new(Arc::new(NoChat)))),
            None => self.platforms.get(id.platform()).cloned(),
        };
        let platform = platform.ok_or_else(|| NotAccepted("its platform is off".into()))?;
        let (mailbox, requests) = mpsc::channel(MAILBOX);
        _ = mailbox.try_send(request);
        busy.insert(id.clone(), Busy { mailbox, turn: None, queued: 0 });
        self.sessions.spawn(session::serve(Arc::clone(self), id.clone(), platform, requests));
        Ok(())
    }

    /// Forgets a session's task, unless a request has just arrived. `last_words` runs before any
    /// successor can start.
    pub(crate) fn retire(
        &self,
        id: &SessionId,
        requests: &mpsc::Receiver<Request>,
        last_words: impl FnOnce(),
    ) -> bool {
        let mut busy = self.busy.lock();
        let unwanted = requests.is_empty();
        if unwanted {
            last_words();
            busy.remove(id);
        }
        unwanted
    }
}

/// A tracker whose `wait` returns whenever it is empty. Closing one does not stop it spawning.
pub(crate) fn open_ended_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}
