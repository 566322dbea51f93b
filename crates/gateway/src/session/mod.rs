//! One conversation, for as long as it has work.

mod budget;
mod commands;
mod courier;
mod direct;
mod owner;
mod stopping;
pub(crate) mod usher;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::error;

use crate::chat::{Message, Place, Standing};
use crate::door::Flights;
use crate::event::{EndingKind, Event, Limit, Piece};
use crate::gateway::{Shared, open_ended_tracker};
use crate::journal::{Entry, Hazard, SessionId, TurnId};
use crate::model::Media;
use crate::outside::EpisodeView;
use crate::platform::Platform;
use crate::state::State;
use crate::wording;
pub(crate) use direct::ClientCall;
use owner::Owner;

/// An answer that needs more messages goes as its beginning and a file.
const MOST_MESSAGES: usize = 12;
const BEGINNING_MESSAGES: usize = 2;
const ANSWER_FILE: &str = "answer.md";
/// More than `MOST_MESSAGES` hold on any platform; no more is ever rendered.
const MOST_RENDERED_BYTES: usize = 200_000;

pub(crate) enum Request {
    /// `stored` is answered once the journal has the message.
    Message {
        message: Arc<Message>,
        standing: Arc<Standing>,
        stored: oneshot::Sender<()>,
    },
    Call(ClientCall),
    ShowEpisode(oneshot::Sender<Option<EpisodeView>>),
    Reset(oneshot::Sender<Option<EpisodeView>>),
    /// Only loads the session, which then finishes what is open.
    Wake,
}

/// What a session's task shares with the turn, the calls and the deliveries that it owns.
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) shared: Arc<Shared>,
    pub(crate) platform: Arc<Platform>,
    pub(crate) token: CancellationToken,
    pub(crate) flights: Flights,
    state: Mutex<State>,
    /// A task is emptying the outbox.
    delivering: Mutex<bool>,
    /// A task is looking after the placards.
    ushering: Mutex<bool>,
    usher_needed: Notify,
    /// Held while a request for approval is posted.
    pub(crate) asking: tokio::sync::Mutex<()>,
    preview: tokio::sync::Mutex<usher::Preview>,
    tasks: TaskTracker,
}

/// The session's task.
pub(crate) async fn serve(
    shared: Arc<Shared>,
    id: SessionId,
    platform: Arc<Platform>,
    requests: mpsc::Receiver<Request>,
) {
    let abort = shared.abort.clone();
    let session = Arc::new(Session {
        id,
        platform,
        token: shared.halt.child_token(),
        shared,
        flights: Flights::default(),
        state: Mutex::default(),
        delivering: Mutex::new(false),
        ushering: Mutex::new(false),
        usher_needed: Notify::new(),
        asking: tokio::sync::Mutex::default(),
        preview: tokio::sync::Mutex::default(),
        tasks: open_ended_tracker(),
    });
    let work = async {
        match session.shared.journal.load(&session.id).await {
            Ok(entries) => {
                for entry in entries {
                    session.state.lock().apply(&entry);
                }
                Owner::new(Arc::clone(&session), requests).run().await;
            }
            Err(error) => error!(session = %session.id, "{error}"),
        }
    };
    abort.run_until_cancelled(work).await;
    session.tasks.wait().await;
}

impl Session {
    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    /// The only way the state changes. The journal gets entries in the same order, so whatever a
    /// crash leaves of it is a state that the session really was in.
    pub(crate) fn record(&self, turn: impl Into<Option<TurnId>>, event: Event) {
        let entry = Entry { at: self.shared.clock.now(), turn: turn.into(), event };
        let mut state = self.state.lock();
        state.apply(&entry);
        self.shared.journal.append(&self.id, entry);
    }

    /// Waits until all that was recorded would survive that.
    pub(crate) async fn secure(&self, against: Hazard) {
        self.shared.journal.secure(against).await;
    }

    /// Runs `work` on a task that the session waits for before it rests.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.shared.abort.clone().run_until_cancelled_owned(work));
    }

    /// Gives a message its ending, and has `markdown` delivered if there is any. The episode's
    /// report rides on the first such ending after it is stored, and on any that its limit caused.
    pub(crate) fn end(
        self: &Arc<Self>,
        turn: TurnId,
        ending: EndingKind,
        limit: Option<Limit>,
        markdown: Option<&str>,
    ) {
        let Some(open) = self.read(|state| state.turn(turn).cloned()) else { return };
        let parts = markdown.map_or_else(Vec::new, |markdown| {
            self.close_episode_if_due(Some(turn));
            let due =
                limit.and_then(Limit::reason).is_some() || self.read(|state| state.episode.untold);
            let mut parts =
                self.pieces(&wording::with_report(markdown, due.then(|| self.report()).as_ref()));
            parts.extend(open.files.into_iter().map(Piece::File));
            parts
        });
        if parts.is_empty() {
            let platform = Arc::clone(&self.platform);
            self.spawn(
                async move { platform.dismiss(&open.message.place, &open.message.id).await },
            );
        }
        self.record(turn, Event::Ended { ending, limit, parts });
        courier::dispatch(self);
        usher::dispatch(self);
    }

    /// Says something that ends no message.
    pub(crate) fn announce(self: &Arc<Self>, place: &Place, markdown: &str) {
        let event = Event::Announced { place: place.clone(), parts: self.pieces(markdown) };
        self.record(TurnId::random(), event);
        courier::dispatch(self);
    }

    /// The platform would not take this file. A long answer goes on in messages after all.
    fn make_up_for(self: &Arc<Self>, place: &Place, file: &Media) {
        let answer = file.decode().ok().filter(|_| file.name == ANSWER_FILE);
        let answer = answer.and_then(|bytes| String::from_utf8(bytes).ok());
        let Some(answer) = answer.filter(|text| text.len() <= MOST_RENDERED_BYTES) else {
            return self.announce(place, &wording::file_not_posted(&file.name));
        };
        let parts =
            self.render(&answer).into_iter().skip(BEGINNING_MESSAGES).map(Piece::Text).collect();
        self.record(TurnId::random(), Event::Announced { place: place.clone(), parts });
    }

    fn pieces(&self, markdown: &str) -> Vec<Piece> {
        let rich = self.platform.habits.is_rich();
        let markdown = self.shared.settings().secrets.redact(markdown).into_owned();
        let end =
            if rich { markdown.floor_char_boundary(MOST_RENDERED_BYTES) } else { markdown.len() };
        let mut pieces: Vec<_> =
            self.render(&markdown[..end]).into_iter().map(Piece::Text).collect();
        if rich && (pieces.len() > MOST_MESSAGES || end < markdown.len()) {
            pieces.truncate(BEGINNING_MESSAGES);
            pieces.push(Piece::File(Media::new(ANSWER_FILE, "text/markdown", markdown.as_bytes())));
        }
        pieces
    }

    fn render(&self, markdown: &str) -> Vec<String> {
        let settings = self.shared.settings();
        let parts = self.platform.render(&settings.secrets.redact(markdown));
        parts.or_else(|| self.platform.render(wording::UNSHOWABLE)).unwrap_or_default()
    }
}
