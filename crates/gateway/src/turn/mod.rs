//! One turn: ask the model, run its calls, and go round until there is an answer.
//!
//! No step hands its result to the next. [`ask::ask`] and the door *record* a reply or an outcome,
//! the session's state folds that into the history, and [`Turn::work`] reads from the history what to
//! do next. That is how a turn resumes after a crash: it finds the history where the last run
//! left it.
//!
//! Every await here may be abandoned. Dropping the work is what cancels the model's stream and the
//! calls, and what stops typing. A turn only returns its [`Ending`]; the session acts on it.

mod ask;
mod attachments;
mod attempt;
mod briefing;
mod compaction;
mod context;
mod maker;
mod models;
mod preamble;
mod prepare;
mod recall;
mod recent_lines;
mod unattended;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::chat_lines::ChatLines;
use crate::delivery::{Composer, Delivery, keep_typing, wording};
use crate::door::{Caller, Door, Origin, ToolRouter, Verdicts};
use crate::jobs::Jobs;
use crate::policy::{Agent, Agents, Budgets, Permissions};
use crate::ports::{Documents, MemoryStore};
use crate::runtime::{CancelCause, Deadline, Phase, Progress, SessionLog, Slots};
use crate::state::{History, Next, OpenTurn};
use crate::toolset::Toolset;
use crate::types::{Asker, Piece, Principal, Reply, Resource, ToolCall, TurnError};
use crate::util::memory::MemoryBudget;
pub(crate) use compaction::bound_history;
use context::TurnContext;
use models::Models;
use preamble::Preamble;

const PREVIEW_AFTER: Duration = Duration::from_secs(1);

/// All that a turn is given when it starts.
#[derive(Clone)]
pub(crate) struct TurnParts {
    /// The turn as it stood at its start.
    pub(crate) open: OpenTurn,
    pub(crate) agent: Arc<Agent>,
    pub(crate) deadline: Arc<Deadline>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) log: Arc<SessionLog>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) door: Arc<Door>,
    pub(crate) router: Arc<ToolRouter>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) permissions: Permissions,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) memories: Arc<dyn MemoryStore>,
    pub(crate) documents: Arc<dyn Documents>,
    pub(crate) lines: Arc<ChatLines>,
    pub(crate) slots: Arc<Slots>,
    /// A run or a hook needs one of these too, so that people always find a slot.
    pub(crate) unattended_slots: Arc<Slots>,
    pub(crate) memory: MemoryBudget,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Answered(Arc<Reply>),
    /// The answer is long, and is already laid out.
    AnsweredAtLength(Vec<Piece>),
    /// The trigger's own words are posted, and no model was asked.
    Said,
    /// A run or a hook has nothing to report.
    Quiet,
    /// A run is too late to be of use.
    Missed,
    /// A later run stands in for this one.
    Merged,
    Failed(TurnError),
    /// The next turn answers for this one.
    Interrupted,
    /// The command's own notice speaks for this turn, or its principal is no longer allowed.
    Stopped,
    /// Not an end: the next start of the process takes the turn up.
    Suspended,
}

pub(crate) async fn run(parts: TurnParts) -> Ending {
    let TurnParts { open, deadline, progress, delivery, .. } = &parts;
    let place = &open.trigger.place;
    let is_awaited = !open.trigger.is_unattended();
    let ending = tokio::select! {
        biased;
        cause = deadline.cancelled() => cut_off(cause, &progress.phase()),
        ending = prepare_and_work(&parts) => ending,
        never = keep_typing(delivery.platform(place), place, progress), if is_awaited => match never {},
        never = enable_preview(&parts), if is_awaited => match never {},
    };
    match ending {
        Ending::Answered(reply) if Composer::is_long_answer(&reply.text) => {
            Box::pin(lay_out_long_answer(&parts, reply)).await
        }
        // A stalled disk or a lookup of roles has used up its time. Its words are posted however late.
        Ending::Failed(TurnError::Deadline | TurnError::EpisodeTime)
            if unattended::only_posts(&open.trigger) =>
        {
            Ending::Said
        }
        ending => ending,
    }
}

async fn prepare_and_work(parts: &TurnParts) -> Ending {
    let with_current_roles;
    let mut parts = parts;
    if parts.open.trigger.is_unattended() {
        with_current_roles = Box::pin(maker::with_current_roles(parts)).await;
        parts = with_current_roles.as_deref().unwrap_or(parts);
        if let Err(ending) = Box::pin(unattended::before_model(parts)).await {
            return ending;
        }
    }
    match prepare::prepare(parts).await {
        Ok(prepared) => Turn::new(parts, prepared).work().await,
        Err(ending) => ending,
    }
}

async fn enable_preview(parts: &TurnParts) -> Infallible {
    let TurnParts { open, agent, progress, delivery, .. } = parts;
    if agent.settings.turn.stream
        && delivery.platform(&open.trigger.place).capabilities.has_previews
    {
        sleep(PREVIEW_AFTER).await;
        delivery.enable_preview(open.id, Arc::clone(progress));
    }
    pending().await
}

fn cut_off(cause: CancelCause, phase: &Phase) -> Ending {
    match (cause, phase) {
        (CancelCause::Interrupt, _) => Ending::Interrupted,
        (CancelCause::Stop, _) => Ending::Stopped,
        (CancelCause::Shutdown, _) => Ending::Suspended,
        (CancelCause::EpisodeTime, _) => Ending::Failed(TurnError::EpisodeTime),
        (CancelCause::Deadline, Phase::WaitingForSlot) => Ending::Failed(TurnError::NoSlot),
        (CancelCause::Deadline, Phase::WaitingForMemory) => Ending::Failed(TurnError::NoMemory),
        (CancelCause::Deadline, _) => Ending::Failed(TurnError::Deadline),
    }
}

/// This runs in the turn's own task, so that the session goes on taking messages meanwhile. The
/// answer is complete, so no deadline or new message takes it away. Only a stop does.
async fn lay_out_long_answer(parts: &TurnParts, reply: Arc<Reply>) -> Ending {
    let TurnParts { open, deadline, log, delivery, .. } = parts;
    let answer = log.read(|state| Some(wording::answer(&reply, &state.turn(open.id)?.tally)));
    let Some(answer) = answer else { return Ending::Answered(reply) };
    let composer = delivery.composer(&open.trigger.place);
    tokio::select! {
        biased;
        pieces = composer.long_answer(answer) => Ending::AnsweredAtLength(pieces),
        CancelCause::Stop = deadline.cancelled() => Ending::Stopped,
    }
}

struct Turn<'a> {
    parts: &'a TurnParts,
    context: TurnContext<'a>,
    allowed: Arc<Toolset>,
    preamble: Preamble,
    models: Models<'a>,
    verdicts: Verdicts,
    /// None from a wait for a person until the next request.
    slot: Option<prepare::HeldSlots>,
}

impl<'a> Turn<'a> {
    fn new(parts: &'a TurnParts, prepared: prepare::Prepared) -> Self {
        let prepare::Prepared { allowed, slot, is_episode_over } = prepared;
        let chosen = parts.log.read(|state| state.model.clone());
        Self {
            parts,
            context: TurnContext::new(parts, is_episode_over),
            preamble: Preamble::new(&parts.agent, &allowed),
            allowed,
            models: Models::new(parts.agent.models_in_order(chosen.as_deref())),
            verdicts: Verdicts::default(),
            slot: Some(slot),
        }
    }

    /// Each step is chosen from the history, so a resumed turn goes on where it was.
    async fn work(mut self) -> Ending {
        if self.parts.open.tally.is_asking {
            let bytes = self.preamble.bytes + self.context.history_bytes();
            attempt::charge_request_lost_in_crash(&self.context, self.models.current(), bytes);
        }
        if self.context.history(|history| !history.unread().is_empty()) {
            // Boxed, so that turns without files do not carry its future.
            Box::pin(attachments::read_all(self.parts, &self.context, self.models.current())).await;
        }
        if self.context.history(History::is_blank) {
            return Ending::Failed(TurnError::Unreadable);
        }
        if self.parts.jobs.has_reports() {
            Box::pin(recall::recall_reports(self.parts)).await;
        }
        Box::pin(briefing::brief(self.parts, &mut self.preamble)).await;
        if self.parts.agent.settings.channel_history.is_some() {
            Box::pin(recent_lines::show(self.parts)).await;
        }
        loop {
            match self.context.history(History::next) {
                Next::Answer(reply) => return Ending::Answered(reply),
                Next::Call(calls) => self.call_tools(calls).await,
                Next::Ask if self.has_nothing_to_report() => return Ending::Quiet,
                Next::Ask => {
                    if let Err(error) = self.ask().await {
                        return Ending::Failed(error);
                    }
                }
            }
        }
    }

    fn has_nothing_to_report(&self) -> bool {
        let TurnParts { open, log, .. } = self.parts;
        log.read(|state| state.turn(open.id).is_some_and(|turn| turn.tally.is_quiet))
    }

    async fn ask(&mut self) -> Result<(), TurnError> {
        if self.slot.is_none() {
            let _timed = self.context.time_wait(Resource::Slot);
            self.slot = Some(prepare::wait_for_slot(self.parts).await?);
        }
        ask::ask(self.parts, &self.context, &mut self.models, &mut self.preamble).await
    }

    async fn call_tools(&mut self, calls: Vec<(usize, ToolCall)>) {
        let TurnParts { open, agent, deadline, progress, door, .. } = self.parts;
        let known = calls.iter().filter_map(|(_, call)| self.allowed.find(&call.name));
        let mut tools: Vec<_> = known.map(|tool| tool.name.clone()).collect();
        tools.sort();
        tools.dedup();
        progress.enter(Phase::Calling(tools));
        let asker = match &open.trigger.principal {
            Principal::Person(person) => {
                let turns_in_a_row = open.trigger.call_turns() + 1;
                Some(Asker { person: Arc::clone(person), turns_in_a_row })
            }
            _ => None,
        };
        let caller = Caller {
            turn: open.id,
            origin: Origin::Model,
            principal: &open.trigger.principal,
            place: Some(&open.trigger.place),
            asker: asker.as_ref(),
            agent,
            allowed: &self.allowed,
            deadline,
            progress,
            verdicts: &self.verdicts,
        };
        let calls =
            calls.iter().map(|(n, call)| door.call(&caller, *n, &call.name, &call.arguments));
        // A person may take minutes, so a wait for one gives the slot to the next turn.
        let release_slot = async {
            progress.until_awaiting_person().await;
            self.slot = None;
            pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            _ = join_all(calls) => {}
            never = release_slot => match never {},
        }
        if deadline.is_cancelled() {
            // An interrupt was waiting for these calls, and `run` is about to see it.
            pending::<()>().await;
        }
    }
}
