//! The loop that owns a session: it accepts its triggers, and runs its turns one at a time.
//!
//! The loop waits for the journal, for work that it has just cancelled, and briefly for the last
//! endings of a session that is erased. It never waits for a model or a tool, so `/stop` is always
//! read at once. Its branches are tried in order:
//!
//! 1. A turn, a direct call or a slow reply that has ended comes first, so that a later request finds
//!    its ending recorded.
//! 2. Then the next request.
//! 3. A background call that has ended opens a turn, and a run that waited for the last report to
//!    be delivered starts.
//! 4. With no work left and all delivered, the session records a checkpoint and retires.
//! 5. The episode's time limit cancels whatever still runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::registry::Mailbox;
use super::stop::{self, LiveWork};
use super::{Receipt, Session, SessionRequest, commands, ending, memory_commands};
use crate::delivery::wording;
use crate::policy::{Answer, ApprovalId};
use crate::ports::{Accepted, NotErased};
use crate::runtime::StateOrigin;
use crate::state::{OpenTurn, State};
use crate::turn::Ending;
use crate::types::command::{Command, TriggerKind};
use crate::types::{Event, Input, Quote, Trigger, TurnId, Writer};

/// One person's triggers that may wait behind the running turn.
const MAX_QUEUED: usize = 32;
/// Everyone's together, in a session that people share.
const MAX_QUEUED_IN_ALL: usize = 256;
/// Endings that may wait for a chat that takes none.
const MAX_UNDELIVERED: usize = 64;
/// How long a session that is to be erased waits for its last endings, whose parts may be paced.
const LAST_ENDINGS: Duration = Duration::from_secs(10);
/// How often it looks for other requests meanwhile.
const LAST_ENDINGS_STEP: Duration = Duration::from_millis(100);

pub(super) struct SessionTask<'a> {
    session: &'a Session,
    mailbox: &'a mut Mailbox,
    work: LiveWork<'a>,
    origin: StateOrigin,
}

impl<'a> SessionTask<'a> {
    pub(super) fn new(session: &'a Session, mailbox: &'a mut Mailbox, origin: StateOrigin) -> Self {
        let work = LiveWork::new(session, Arc::clone(&mailbox.activity));
        Self { session, mailbox, work, origin }
    }

    /// The steps are boxed, so that a session takes no room for them while it only waits.
    pub(super) async fn run(mut self) {
        let session = self.session;
        Box::pin(self.recover()).await;
        loop {
            self.work.turns.open_turns_for_ended_calls();
            Box::pin(self.work.turns.start_next()).await;
            let is_between_turns = !self.work.turns.is_running()
                && self.work.direct.is_empty()
                && self.work.replies.is_empty();
            // With nothing to cancel, the next turn or call closes the episode and reports it.
            let episode_left = if is_between_turns && session.door.in_flight.is_empty() {
                None
            } else {
                session.budgets.episode_time_left()
            };
            let is_waiting_for_delivery = self.work.turns.is_waiting_for_delivery();
            tokio::select! {
                biased;
                ending = self.work.turns.ended() => {
                    Box::pin(self.work.turns.finish(&ending)).await;
                }
                Some(ended) = self.work.direct.ended() => {
                    Box::pin(self.work.direct.finish(ended)).await;
                }
                Some((command, reply)) = self.work.replies.next() => {
                    Box::pin(ending::answer_command(session, command, None, reply)).await;
                }
                Some(request) = self.mailbox.requests.recv() => {
                    Box::pin(self.handle(*request)).await;
                }
                () = session.door.on_call_to_report.notified() => {}
                () = session.delivery.on_attempt.notified(), if is_waiting_for_delivery => {}
                () = session.idle(), if is_between_turns => {
                    let idle_states = &session.services.idle_states;
                    if self.mailbox.retire(|| session.log.go_idle(self.origin, idle_states)) {
                        return;
                    }
                }
                () = sleep(episode_left.unwrap_or_default()), if episode_left.is_some() => {
                    Box::pin(self.work.end_episode_on_time()).await;
                }
            }
        }
    }

    /// Settles what the last run of the process left half done. Its turns then run like any other.
    async fn recover(&mut self) {
        self.session.door.close_calls_cut_off();
        self.session.delivery.wake();
        memory_commands::erase_if_confirmed(self.session);
        for turn in self.session.log.read(|state| state.open.clone()) {
            // A `/retry` may have been stored, and not yet refused.
            let is_refused =
                !turn.tally.has_asked && commands::refusal(self.session, &turn.trigger).is_some();
            if (!turn.trigger.kind.needs_model() || is_refused)
                && let Some(turn) = self.session.log.open_turn(turn.id)
            {
                self.act_on(&turn).await;
            }
        }
    }

    async fn handle(&mut self, request: SessionRequest) {
        match request {
            SessionRequest::Trigger { trigger, stored, .. } if self.has_no_room_for(&trigger) => {
                _ = stored.send(Receipt::Full);
            }
            SessionRequest::Trigger { trigger, mut event, stored } => {
                // Any other edit is a new message if its id is new, and otherwise a second copy.
                if let Event::Received { message, circumstances, .. } = &mut event
                    && message.extras.edited_at.is_some()
                {
                    circumstances.replaces = self.session.log.read(|it| it.edited_by(&trigger));
                }
                if let Event::Received { message, circumstances, .. } = &mut event
                    && let Some(Quote { writer: Writer::Us(id), .. }) = &message.extras.quote
                    && self.session.log.read(|it| it.is_preview(id))
                {
                    circumstances.quoted = None;
                }
                if !trigger.is_unattended() {
                    stop::expire_if_idle(self.session, trigger.is_dm);
                }
                self.accept(&trigger, event, stored).await;
            }
            SessionRequest::Call(call) => self.work.direct.start_for_client(call),
            SessionRequest::ShowEpisode(reply) => _ = reply.send(commands::episode(self.session)),
            SessionRequest::Reset(reply) => {
                let view = self.work.reset().await;
                self.session.log.commit().await;
                _ = reply.send(view);
            }
            SessionRequest::Forget(reply) => self.erase(reply).await,
            SessionRequest::Wake => {}
        }
    }

    /// A hook's sender can try again, so it is turned away before it is stored. Runs that wait are
    /// merged, and so never pile up.
    fn has_no_room_for(&self, trigger: &Trigger) -> bool {
        trigger.is_unattended()
            && trigger.run().is_none()
            && self.session.log.read(|state| {
                state.open.len() > MAX_QUEUED || state.outbox.endings() >= MAX_UNDELIVERED
            })
    }

    async fn accept(&mut self, trigger: &Trigger, event: Event, stored: oneshot::Sender<Receipt>) {
        let log = &self.session.log;
        let id = TurnId::random();
        // Most prompts find nothing in their way, and then their start needs no commit of its own.
        let starts_now = self.is_free_for(trigger);
        let events = if starts_now { vec![event, Event::Started] } else { vec![event] };
        let accepted = log.accept(id, events).await;
        if accepted == Accepted::Duplicate {
            _ = stored.send(Receipt::Duplicate);
            return;
        }
        _ = stored.send(Receipt::Stored(id));
        if starts_now {
            self.work.turns.run_or_end(id).await;
        } else if let Some(turn) = log.open_turn(id).filter(|_| !trigger.is_unattended()) {
            self.act_on(&turn).await;
        }
    }

    fn is_free_for(&self, trigger: &Trigger) -> bool {
        trigger.kind == TriggerKind::Prompt
            && self.session.log.read(State::is_settled)
            && self.session.door.in_flight.is_empty()
            && !self.session.services.tasks.is_closing()
    }

    /// Answers a command at once, and leaves a prompt in the queue if there is room.
    async fn act_on(&mut self, turn: &OpenTurn) {
        let session = self.session;
        let is_outbox_full = session.log.read(|state| state.outbox.endings() >= MAX_UNDELIVERED);
        let reply = match turn.trigger.kind {
            _ if let Some(refusal) = commands::refusal(session, &turn.trigger) => refusal,
            TriggerKind::Prompt if let Some(answer) = self.take_as_answer(&turn.trigger) => {
                wording::typed_answer(&answer)
            }
            TriggerKind::Prompt | TriggerKind::Retry
                if is_outbox_full || self.is_queue_full(turn) =>
            {
                return ending::refuse(session, turn).await;
            }
            // It would interrupt the person's last turn, and then get no answer either.
            TriggerKind::Prompt | TriggerKind::Retry
                if let Some(error) = session.services.turn_limit(&turn.trigger.principal) =>
            {
                return ending::finish(session, turn.id, &Ending::Failed(error)).await;
            }
            TriggerKind::Retry if self.has_no_past() => wording::NOTHING_TO_RETRY.into(),
            TriggerKind::Prompt | TriggerKind::Retry => {
                return self.work.turns.interrupt_if_superseded();
            }
            TriggerKind::Nothing => {
                wording::nothing_to_read(turn.trigger.input.extras.withheld).into()
            }
            // Their replies may come later, and would then pass the bound.
            TriggerKind::Command(Command::Tool | Command::Memory | Command::Usage)
                if is_outbox_full =>
            {
                return ending::refuse(session, turn).await;
            }
            TriggerKind::Command(command) => {
                match commands::run(&mut self.work, command, turn).await {
                    Some(reply) => reply,
                    None => return,
                }
            }
        };
        // A command such as `/stop` has taken effect even where its reply finds no room.
        if is_outbox_full {
            ending::refuse(session, turn).await;
        } else {
            ending::answer_command(session, turn.id, None, reply).await;
        }
    }

    /// A question is among the temporary messages only once it is posted, so a message that was
    /// written before it is not mistaken for its answer.
    fn take_as_answer(&self, trigger: &Trigger) -> Option<Answer> {
        let Session { log, services, .. } = self.session;
        let Input { text, extras, .. } = &*trigger.input;
        let has_file = !extras.attachments.is_empty() && extras.quote.is_none();
        let is_new_message = trigger.occasion.is_none() && extras.edited_at.is_none();
        if !is_new_message || has_file || text.trim().is_empty() {
            return None;
        }
        let posted: Vec<_> =
            log.read(|state| state.temporary.iter().map(|it| ApprovalId(it.owner)).collect());
        posted.into_iter().find_map(|id| services.approvals.answer(id, trigger.author(), text))
    }

    /// The counts include the running turn, and `turn` itself.
    fn is_queue_full(&self, turn: &OpenTurn) -> bool {
        self.session.log.read(|state| {
            let own = state.prompts().filter(|it| it.trigger.author() == turn.trigger.author());
            own.count() > MAX_QUEUED + 1 || state.prompts().count() > MAX_QUEUED_IN_ALL + 1
        })
    }

    fn has_no_past(&self) -> bool {
        self.session.log.read(|state| state.history.turns() == 0 && state.prompts().count() == 1)
    }

    /// `turngate forget`: a reset, after which nothing of the session is left in memory or on disk.
    async fn erase(&mut self, reply: oneshot::Sender<Result<usize, NotErased>>) {
        self.session.delivery.expect_erasure();
        self.work.reset().await;
        // A request that waits for this task may keep its whole platform waiting.
        let until = Instant::now() + LAST_ENDINGS;
        while timeout(LAST_ENDINGS_STEP, self.session.idle()).await.is_err()
            && Instant::now() < until
            && self.mailbox.requests.is_empty()
        {}
        self.session.delivery.cancel_sending();
        self.session.forget(reply).await;
        // If the journal could not forget the session, its outbox is back.
        self.session.delivery.wake();
    }
}
