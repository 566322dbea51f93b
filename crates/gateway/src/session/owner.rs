//! The loop that owns a session: accepts its messages, and runs its turns one at a time.

use std::future::pending;
use std::iter::once;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use super::direct::Direct;
use super::{Request, Session, Speech, courier, usher};
use crate::ending::{self, Ending, Trouble};
use crate::ports::Accepted;
use crate::state::history::Next;
use crate::state::{OpenTurn, State};
use crate::turn::{self, Control, Start};
use crate::types::command::{self, Command, Intent};
use crate::types::{EndingKind, Entry, Event, Membership, Message, OnNewMessage, TurnId};
use crate::util::clock::between;
use crate::{door, wording};

/// One person's messages that may wait behind the running turn.
const MAX_QUEUED: usize = 32;
/// Everyone's together, in a session that people share.
const MAX_QUEUED_IN_ALL: usize = 256;
/// Endings that may wait for a chat that takes none.
const MAX_UNDELIVERED: usize = 64;
/// A turn that was running in this many crashes may be their cause.
const MAX_CRASHES: usize = 2;

pub(super) struct Owner<'a> {
    pub(super) session: Arc<Session>,
    pub(super) running: Option<Running>,
    pub(super) direct: FuturesUnordered<Direct>,
    pub(super) requests: &'a mut mpsc::Receiver<Request>,
    /// The bytes of the entries that loading the session took.
    replayed: usize,
}

pub(super) struct Running {
    pub(super) id: TurnId,
    pub(super) control: Arc<Control>,
    task: AbortOnDropHandle<Ending>,
}

impl<'a> Owner<'a> {
    pub(super) fn new(
        session: Arc<Session>,
        requests: &'a mut mpsc::Receiver<Request>,
        replayed: usize,
    ) -> Self {
        Self { session, running: None, direct: FuturesUnordered::new(), requests, replayed }
    }

    pub(super) async fn run(mut self) {
        self.recover().await;
        let session = Arc::clone(&self.session);
        loop {
            self.start_next_turn().await;
            let (open, running) = (session.read(|it| it.prompts().count()), self.running.is_some());
            session.shared.note_queue(&session.id, open.saturating_sub(running.into()));
            let between_turns = self.running.is_none() && self.direct.is_empty();
            // With nothing to cancel, the next turn or call closes the episode and carries its report.
            let live = !between_turns || !session.flights.is_empty();
            let episode_left = session.episode_time_left().filter(|_| live);
            tokio::select! {
                biased;
                ending = ended(self.running.as_mut()) => self.finish(&ending).await,
                Some(Some(finished)) = self.direct.next() => self.finish_direct(finished).await,
                Some(request) = self.requests.recv() => self.handle(request).await,
                () = session.tasks.wait(), if between_turns => {
                    if session.shared.retire(&session.id, self.requests, || self.rest()) {
                        return;
                    }
                }
                () = sleep(episode_left.unwrap_or_default()), if episode_left.is_some() => {
                    self.end_episode_on_time().await;
                }
            }
        }
    }

    async fn handle(&mut self, request: Request) {
        match request {
            Request::Message { message, membership, stored } => {
                self.expire_if_idle(message.is_dm);
                self.accept(message, membership, stored).await;
            }
            Request::Call(call) => self.client_call(call),
            Request::ShowEpisode(reply) => _ = reply.send(self.episode()),
            Request::Reset(reply) => {
                let view = self.reset().await;
                self.session.commit().await;
                _ = reply.send(view);
            }
            Request::Forget(reply) => self.erase(reply).await,
            Request::Wake => {}
        }
    }

    /// Settles what the last run of the process left half done. Its turns then run like any other.
    async fn recover(&mut self) {
        door::close_calls_cut_off(&self.session);
        courier::dispatch(&self.session);
        usher::dispatch(&self.session);
        let open: Vec<_> = self.session.read(|state| state.open.iter().cloned().collect());
        for turn in open.iter().filter(|turn| turn.intent() != Intent::Prompt) {
            self.act_on(turn.id).await;
        }
    }

    fn rest(&self) {
        let now = self.session.shared.clock.now();
        let rested = self.session.read(|state| {
            (state.stirred && state.is_settled()).then(|| Event::Checkpoint {
                keep_from: state.history.oldest(),
                episode: Box::new(state.episode.clone()),
                unknown_outcomes: state.unknown_outcomes.unexpired(now),
                model: state.model.clone(),
            })
        });
        if let Some(rested) = rested {
            self.session.record(None, rested);
            self.session.save_snapshot_if_due(self.replayed);
        }
    }

    async fn accept(
        &mut self,
        message: Arc<Message>,
        membership: Arc<Membership>,
        stored: oneshot::Sender<()>,
    ) {
        let (session, id) = (Arc::clone(&self.session), TurnId::random());
        let entry = |event| Entry { at: session.shared.clock.now(), turn: Some(id), event };
        // Most messages find nothing in their way, and then their start needs no commit of its own.
        let started = self.is_free_for(&message).then(|| entry(Event::Started));
        let clock_lead = session.platform.clock_lead().map(Into::into);
        let received = entry(Event::Received { message, membership, clock_lead });
        let entries = once(received.clone()).chain(started.clone()).collect();
        let accepted = session.shared.journal.accept(&session.id, entries).await;
        _ = stored.send(());
        if accepted == Accepted::Duplicate {
            return;
        }
        session.has_accepted.store(true, Ordering::Relaxed);
        session.state.lock().apply(&received);
        session.record_redaction(&received);
        match started.zip(session.read(|state| state.turn(id).cloned())) {
            Some((started, turn)) => {
                session.state.lock().apply(&started);
                self.run_or_end(turn, Start::Stored).await;
            }
            None => self.act_on(id).await,
        }
    }

    fn is_free_for(&self, message: &Message) -> bool {
        Intent::of(message) == Intent::Prompt
            && !command::is_retry(&message.text)
            && self.session.read(State::is_settled)
            && self.session.flights.is_empty()
            && !self.session.shared.closing.is_cancelled()
    }

    async fn act_on(&mut self, id: TurnId) {
        let Some(turn) = self.session.read(|state| state.turn(id).cloned()) else { return };
        let queue_full = self.session.read(|state| {
            let own = state.prompts().filter(|it| it.message.author == turn.message.author);
            own.count() > MAX_QUEUED + 1 || state.prompts().count() > MAX_QUEUED_IN_ALL + 1
        });
        let outbox_full = self.session.read(|state| state.outbox.endings() >= MAX_UNDELIVERED);
        let reply = match turn.intent() {
            Intent::Prompt if queue_full || outbox_full => return self.refuse(&turn).await,
            Intent::Prompt if command::is_retry(&turn.message.text) && self.has_no_past() => {
                wording::NOTHING_TO_RETRY.into()
            }
            Intent::Prompt | Intent::Command(Command::Retry) => {
                return self.interrupt_if_superseded();
            }
            Intent::Nothing => wording::HINT.into(),
            Intent::Command(Command::Stop) => self.stop(id).await,
            // As in "/new york weather", which is no reason to forget a conversation.
            Intent::Command(Command::New) if command::argument(&turn.message.text).is_some() => {
                wording::NEW_ALONE.into()
            }
            Intent::Command(Command::New) => self.start_afresh(id).await,
            Intent::Command(Command::Status) => self.status(),
            Intent::Command(Command::Usage) => self.usage(&turn.message),
            Intent::Command(Command::Tools) => self.tools(&turn),
            Intent::Command(Command::Tool) if outbox_full => return self.refuse(&turn).await,
            Intent::Command(Command::Tool) => match self.tool_command(&turn) {
                Some(reply) => reply,
                None => return,
            },
            Intent::Command(Command::Model) => {
                self.choose_model(command::argument(&turn.message.text))
            }
            Intent::Command(Command::Help) => wording::help(),
        };
        if outbox_full {
            self.refuse(&turn).await;
        } else {
            self.session.end(id, EndingKind::Command, None, Speech::Markdown(reply)).await;
        }
    }

    fn has_no_past(&self) -> bool {
        self.session.read(|state| state.history.turns() == 0 && state.prompts().count() == 1)
    }

    async fn refuse(&self, turn: &OpenTurn) {
        let told = self.session.read(|state| state.told_of_overflow.contains(&turn.message.author));
        let speech =
            if told { Speech::Silence } else { Speech::Markdown(wording::OVERFLOW.into()) };
        self.session.end(turn.id, EndingKind::Refused, None, speech).await;
    }

    fn interrupt_if_superseded(&self) {
        if let Some(running) = self.running.as_ref().filter(|turn| self.is_superseded(turn.id)) {
            running.control.interrupt();
        }
    }

    /// Whether the person who asked has written again, and that is to interrupt, or to be joined.
    fn is_superseded(&self, id: TurnId) -> bool {
        let interrupts =
            self.session.shared.settings().turn.on_new_message == OnNewMessage::Interrupt;
        self.session.read(|state| {
            state.turn(id).is_some_and(|turn| {
                state.successor(turn).is_some_and(|next| interrupts || turn.goes_on_in(next))
            })
        })
    }

    async fn start_next_turn(&mut self) {
        while self.running.is_none() && !self.session.shared.closing.is_cancelled() {
            let Some(turn) = self.session.read(|state| state.prompts().next().cloned()) else {
                return;
            };
            // Even a turn that ends at once starts, so that its text enters the history.
            if self.is_allowed(&turn) {
                self.session.record(turn.id, Event::Started);
            }
            self.run_or_end(turn, Start::Recorded).await;
        }
    }

    /// `turn` is as it was before its start.
    async fn run_or_end(&mut self, turn: OpenTurn, start: Start) {
        if self.is_allowed(&turn) {
            turn::context::bound_history(&self.session, turn.id);
        }
        match self.ending_without_running(&turn) {
            Some(ending) => ending::finish(&self.session, turn.id, &ending).await,
            None => self.running = Some(self.start(turn, start)),
        }
    }

    /// Access may have been withdrawn while the message waited.
    fn is_allowed(&self, turn: &OpenTurn) -> bool {
        !turn.withdrawn && self.session.shared.rank(&turn.message, &turn.membership).is_some()
    }

    fn ending_without_running(&self, turn: &OpenTurn) -> Option<Ending> {
        if !self.is_allowed(turn) {
            Some(Ending::Stopped)
        } else if self.is_superseded(turn.id) {
            Some(Ending::Interrupted)
        } else if let Next::Answer(reply) = self.session.read(|state| state.history.next()) {
            // It had its answer when the process ended.
            Some(Ending::Answered(reply))
        } else if turn.runs >= MAX_CRASHES {
            Some(Ending::Failed(Trouble::Crashes))
        } else if self.is_stale(turn) {
            Some(Ending::Failed(Trouble::Stale))
        } else {
            None
        }
    }

    /// Whether it grew older than `catch_up` while we were away. Waiting in the queue is no reason.
    pub(super) fn is_stale(&self, turn: &OpenTurn) -> bool {
        let shared = &self.session.shared;
        let age = between(turn.message.sent_at, turn.received_at.max(shared.started_at()));
        age.saturating_sub(turn.clock_lead) > shared.settings().session.catch_up
    }

    fn start(&self, turn: OpenTurn, start: Start) -> Running {
        let (session, id) = (Arc::clone(&self.session), turn.id);
        session.close_episode_if_due(Some(id));
        let setup = session.shared.setup();
        let control = Arc::new(Control::new(&session.token, &setup.settings.turn));
        session.shared.note_turn(&session.id, Some((id, Arc::clone(&control))));
        let span = info_span!("turn", session = %session.id, turn = %id);
        let work = turn::run(session, setup, turn, start, Arc::clone(&control)).instrument(span);
        Running { id, control, task: AbortOnDropHandle::new(self.session.tasks.spawn(work)) }
    }

    pub(super) async fn finish(&mut self, ending: &Ending) {
        let Some(running) = self.take_running() else { return };
        if matches!(ending, Ending::Interrupted)
            && let Some(turn) = self.session.read(|state| state.turn(running.id).cloned())
        {
            self.session.flights.interrupt_overtime(&turn.message.author);
        }
        ending::finish(&self.session, running.id, ending).await;
    }

    pub(super) fn take_running(&mut self) -> Option<Running> {
        self.session.shared.note_turn(&self.session.id, None);
        self.running.take()
    }
}

/// The running turn's ending; never, if there is none.
pub(super) async fn ended(running: Option<&mut Running>) -> Ending {
    match running {
        Some(running) => (&mut running.task).await.unwrap_or(Ending::Failed(Trouble::Bug)),
        None => pending().await,
    }
}
