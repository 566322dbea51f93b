//! The loop that owns a session: accepts its messages, and runs its turns one at a time.

use std::future::pending;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use super::{Request, Session, courier};
use crate::chat::Message;
use crate::command::{Command, Intent};
use crate::door;
use crate::ending::{self, Ending, Trouble};
use crate::event::{EndingKind, Event};
use crate::journal::{Entry, Novelty, TurnId};
use crate::settings::OnNewMessage;
use crate::state::OpenTurn;
use crate::turn::{self, Control};
use crate::wording;

/// Messages that may wait behind the running turn.
const MOST_QUEUED: usize = 32;
/// Endings that may wait for a chat that takes none.
const MOST_UNDELIVERED: usize = 64;
/// A turn that was running in this many crashes may be their cause.
const MOST_CRASHES: usize = 2;

pub(super) struct Owner {
    pub(super) session: Arc<Session>,
    pub(super) running: Option<Running>,
    requests: mpsc::Receiver<Request>,
}

pub(super) struct Running {
    pub(super) id: TurnId,
    pub(super) control: Arc<Control>,
    task: AbortOnDropHandle<Ending>,
}

impl Owner {
    pub(super) fn new(session: Arc<Session>, requests: mpsc::Receiver<Request>) -> Self {
        Self { session, running: None, requests }
    }

    pub(super) async fn run(mut self) {
        self.recover().await;
        let session = Arc::clone(&self.session);
        loop {
            self.start_next_turn();
            let between_turns = self.running.is_none();
            tokio::select! {
                biased;
                ending = ended(self.running.as_mut()) => self.finish(&ending),
                Some(request) = self.requests.recv() => match request {
                    Request::Message { message, stored } => self.accept(message, stored).await,
                    Request::Wake => {}
                },
                () = session.tasks.wait(), if between_turns => {
                    if session.shared.retire(&session.id, &self.requests, || self.rest()) {
                        return;
                    }
                }
            }
        }
    }

    /// Settles what the last run of the process left half done. Its turns then run like any other.
    async fn recover(&mut self) {
        door::close_calls_cut_off(&self.session);
        courier::dispatch(&self.session);
        let open: Vec<_> = self.session.read(|state| state.open.iter().cloned().collect());
        for turn in open.iter().filter(|turn| turn.intent() != Intent::Prompt) {
            self.act_on(turn.id, &turn.message).await;
        }
    }

    fn rest(&self) {
        let (settled, keep_from) =
            self.session.read(|state| (state.is_settled(), state.history.oldest()));
        if settled {
            self.session.record(None, Event::Rested { keep_from });
        }
    }

    async fn accept(&mut self, message: Message, stored: oneshot::Sender<()>) {
        let (session, id, message) = (&self.session, TurnId::random(), Arc::new(message));
        let event = Event::Received(Arc::clone(&message));
        let entry = Entry { at: session.shared.clock.now(), turn: Some(id), event };
        let novelty = session.shared.journal.accept(&session.id, entry.clone()).await;
        _ = stored.send(());
        if novelty == Novelty::New {
            session.state.lock().apply(&entry);
            self.act_on(id, &message).await;
        }
    }

    async fn act_on(&mut self, id: TurnId, message: &Message) {
        let (queue_full, outbox_full) = self.session.read(|state| {
            (state.prompts().count() > MOST_QUEUED + 1, state.outbox.endings() >= MOST_UNDELIVERED)
        });
        let reply = match Intent::of(&message.text) {
            Intent::Prompt if queue_full || outbox_full => return self.refuse(id),
            Intent::Prompt => return self.interrupt_if_superseded(),
            Intent::Nothing => wording::HINT.into(),
            Intent::Command(Command::Stop) => self.stop().await,
            Intent::Command(Command::New) => self.start_afresh().await,
            Intent::Command(Command::Status) => self.status(),
            Intent::Command(Command::Help) => wording::help(),
        };
        if outbox_full {
            self.refuse(id);
        } else {
            self.session.end(id, EndingKind::Command, None, Some(&reply));
        }
    }

    fn refuse(&self, id: TurnId) {
        let told = self.session.read(|state| state.told_of_overflow);
        self.session.end(id, EndingKind::Refused, None, (!told).then_some(wording::OVERFLOW));
    }

    fn interrupt_if_superseded(&self) {
        if let Some(running) = self.running.as_ref().filter(|turn| self.is_superseded(turn.id)) {
            running.control.interrupt();
        }
    }

    /// Whether the person who asked has written again, and that is to interrupt.
    fn is_superseded(&self, id: TurnId) -> bool {
        self.session.shared.settings().turn.on_new_message == OnNewMessage::Interrupt
            && self.session.read(|state| {
                let mut prompts = state.prompts().skip_while(|turn| turn.id != id);
                let asker = prompts.next().map(|turn| &turn.message.author);
                prompts.any(|later| Some(&later.message.author) == asker)
            })
    }

    fn start_next_turn(&mut self) {
        while self.running.is_none() && !self.session.token.is_cancelled() {
            let Some(turn) = self.session.read(|state| state.prompts().next().cloned()) else {
                return;
            };
            // Even a turn that ends at once starts, so that its text enters the history.
            self.session.record(turn.id, Event::Started);
            match self.ending_without_running(&turn) {
                Some(ending) => ending::finish(&self.session, turn.id, &ending),
                None => self.running = Some(self.start(turn)),
            }
        }
    }

    fn ending_without_running(&self, turn: &OpenTurn) -> Option<Ending> {
        if self.is_superseded(turn.id) {
            Some(Ending::Interrupted)
        } else if turn.runs >= MOST_CRASHES {
            Some(Ending::Failed(Trouble::Crashes))
        } else {
            None
        }
    }

    fn start(&self, turn: OpenTurn) -> Running {
        let (session, id) = (Arc::clone(&self.session), turn.id);
        let settings = session.shared.settings();
        let control = Arc::new(Control::new(&session.token, settings.turn.timeout));
        let span = info_span!("turn", session = %session.id, turn = %id);
        let work = turn::run(session, settings, turn, Arc::clone(&control)).instrument(span);
        Running { id, control, task: AbortOnDropHandle::new(self.session.tasks.spawn(work)) }
    }

    pub(super) fn finish(&mut self, ending: &Ending) {
        if let Some(running) = self.running.take() {
            ending::finish(&self.session, running.id, ending);
        }
    }
}

/// The running turn's ending; never, if there is none.
pub(super) async fn ended(running: Option<&mut Running>) -> Ending {
    match running {
        Some(running) => (&mut running.task).await.unwrap_or(Ending::Failed(Trouble::Bug)),
        None => pending().await,
    }
}
