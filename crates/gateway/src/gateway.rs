//! The running gateway: takes messages in, and owns a task for each session that has work.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, info, warn};

use crate::access::Verdict;
use crate::chat::{Chat, Intake, Link, Message, NotAccepted, Standing};
use crate::clock::Clock;
use crate::journal::{Journal, SessionId, Unreadable};
use crate::model::Model;
use crate::platform::Platform;
use crate::session::{self, Request};
use crate::settings::Settings;
use crate::tools::Tools;

/// How long running turns get to finish at shutdown.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// How much longer a send that is under way gets.
const LAST_SENDS: Duration = Duration::from_secs(1);
/// Requests that a session's task has yet to look at.
const MAILBOX: usize = 256;

/// What a gateway is made of.
pub struct Parts {
    pub settings: watch::Receiver<Arc<Settings>>,
    /// By platform name.
    pub chats: Vec<(String, Arc<dyn Chat>)>,
    pub model: Arc<dyn Model>,
    pub tools: Arc<dyn Tools>,
    pub journal: Arc<dyn Journal>,
    pub clock: Clock,
}

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

/// What all sessions have in common.
pub(crate) struct Shared {
    settings: watch::Receiver<Arc<Settings>>,
    pub(crate) platforms: BTreeMap<String, Arc<Platform>>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) tools: Arc<dyn Tools>,
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) clock: Clock,
    pub(crate) started: Instant,
    /// One for each turn that may run at once.
    pub(crate) slots: Semaphore,
    /// The root of the token tree: work stops, and is left for the next start.
    pub(crate) halt: CancellationToken,
    /// Drops whatever `halt` has not ended.
    pub(crate) abort: CancellationToken,
    closing: CancellationToken,
    mailboxes: Mutex<HashMap<SessionId, mpsc::Sender<Request>>>,
    sessions: TaskTracker,
}

impl Gateway {
    pub fn new(parts: Parts) -> Self {
        let slots = parts.settings.borrow().turn.max_concurrent.min(Semaphore::MAX_PERMITS);
        let platforms = parts.chats.into_iter();
        Self(Arc::new(Shared {
            settings: parts.settings,
            platforms: platforms.map(|(name, chat)| (name, Platform::new(chat).into())).collect(),
            model: parts.model,
            tools: parts.tools,
            journal: parts.journal,
            clock: parts.clock,
            started: Instant::now(),
            slots: Semaphore::new(slots),
            halt: CancellationToken::new(),
            abort: CancellationToken::new(),
            closing: CancellationToken::new(),
            mailboxes: Mutex::default(),
            sessions: open_ended_tracker(),
        }))
    }

    /// Takes up what the last run left unfinished, on the platforms that are still configured.
    pub async fn resume(&self) -> Result<(), Unreadable> {
        for id in self.0.journal.unfinished().await? {
            if let Err(error) = self.0.submit(&id, Request::Wake) {
                warn!(session = %id, "left unfinished: {}", error.0);
            }
        }
        Ok(())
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

    fn hears(&self, message: &Message, standing: &Standing) -> bool {
        let (platform, user, chat) =
            (&message.place.platform, &message.author, &message.place.chat);
        let settings = self.0.settings();
        let access = settings.access.get(platform);
        match access.map_or(Verdict::NotAllowed, |access| access.judge(message, standing)) {
            Verdict::Heard => return true,
            Verdict::Denied => info!(%user, %chat, "ignored someone listed under {platform}.deny"),
            Verdict::NotAllowed => warn!(
                %user, name = ?message.author_name, %chat,
                "ignored someone who is not allowed; to let them in, add `users: [{user}]` under \
                 {platform}.allow"
            ),
        }
        false
    }
}

#[async_trait]
impl Intake for Gateway {
    async fn receive(&self, message: Message, standing: Standing) -> Result<(), NotAccepted> {
        if !self.hears(&message, &standing) {
            return Ok(());
        }
        let (stored, receipt) = oneshot::channel();
        self.0.submit(&SessionId::of(&message), Request::Message { message, stored })?;
        receipt.await.map_err(|_| NotAccepted("the journal did not take it".into()))
    }

    fn report(&self, platform: &str, link: Link) {
        let Some(known) = self.0.platforms.get(platform) else { return };
        let mut current = known.link.lock();
        if *current != link {
            match &link {
                Link::Connecting => debug!(platform, "connecting"),
                Link::Up => info!(platform, "connected"),
                Link::Down(reason) => warn!(platform, "not connected: {reason}"),
            }
            *current = link;
        }
    }
}

impl Shared {
    pub(crate) fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.borrow())
    }

    /// Hands a request to the session's task, starting one if the session is idle.
    fn submit(self: &Arc<Self>, id: &SessionId, mut request: Request) -> Result<(), NotAccepted> {
        if self.closing.is_cancelled() {
            return Err(NotAccepted("shutting down".into()));
        }
        let mut mailboxes = self.mailboxes.lock();
        if let Some(mailbox) = mailboxes.get(id) {
            match mailbox.try_send(request) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Full(_)) => return Err(NotAccepted(format!("{id} is flooded"))),
                // Its task could not load the session; a new one tries again.
                Err(TrySendError::Closed(unsent)) => request = unsent,
            }
        }
        let platform = self.platforms.get(id.platform()).cloned();
        let platform = platform.ok_or_else(|| NotAccepted("its platform is off".into()))?;
        let (mailbox, requests) = mpsc::channel(MAILBOX);
        _ = mailbox.try_send(request);
        mailboxes.insert(id.clone(), mailbox);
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
        let mut mailboxes = self.mailboxes.lock();
        let unwanted = requests.is_empty();
        if unwanted {
            mailboxes.remove(id);
            last_words();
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
