//! One turn: ask the model, run its calls, and go round until there is an answer.
//!
//! Every await here may be abandoned. Dropping the work is what cancels the model's stream and the
//! calls, and what stops typing.

mod ask;
mod attachments;
mod attempt;
pub(crate) mod context;
mod control;
mod phase;
mod upload;
mod waits;

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::audience::Audience;
use crate::door::{self, Asker, Caller, Origin};
use crate::ending::{Ending, Trouble};
use crate::gateway::Setup;
use crate::ports::{Model, Transcriber};
use crate::session::{Session, usher};
use crate::state::history::Next;
use crate::state::tally::Tally;
use crate::state::{JOIN_WAIT, OpenTurn};
use crate::types::{Catalogue, Cost, Event, Limit, ModelSettings, Settings, ToolCall, TurnId};
pub(crate) use control::{Cause, Control, Verdict};
pub(crate) use phase::Phase;

/// Rounds in which no call was sent, after which the turn concludes.
const MAX_BARREN_ROUNDS: usize = 2;
/// After this many in a row a turn waits for a lull, or each message of a flood would cost a request.
const MAX_INTERRUPTS: usize = 10;

const PREVIEW_AFTER: Duration = Duration::from_secs(1);

/// How far the turn's `Started` has got. No work begins before it is stored, so crashes are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Recorded,
    Stored,
}

struct Turn<'a> {
    id: TurnId,
    session: &'a Arc<Session>,
    control: &'a Control,
    settings: &'a Settings,
    catalogue: Arc<Catalogue>,
    system: String,
    /// What the system prompt and the tools take of every request.
    fixed_bytes: usize,
    /// In the order in which they are tried; never empty.
    models: Vec<(&'a ModelSettings, &'a dyn Model)>,
    transcriber: Option<&'a dyn Transcriber>,
    fallen_back: AtomicUsize,
    asker: Asker<'a>,
    payer: String,
    /// The episode was over before this turn began.
    toolless: bool,
}

pub(crate) async fn run(
    session: Arc<Session>,
    setup: Arc<Setup>,
    open: OpenTurn,
    start: Start,
    control: Arc<Control>,
) -> Ending {
    let slot = control.release_slot_on_drop();
    let ending = tokio::select! {
        biased;
        cause = control.cancelled() => cut_off(cause, &control.phase()),
        ending = prepare_and_work(&session, &setup, &open, start, &control) => ending,
        never = session.platform.keep_typing(&open.message.place, &control) => match never {},
        never = go_on_show(&session, &setup.settings, &control) => match never {},
    };
    drop(slot);
    let Ending::Answered(reply) = &ending else { return ending };
    // The answer is complete, so no deadline or new message takes it away. Only a stop does.
    let stopped = async {
        if control.cancelled().await != Cause::Stop {
            std::future::pending::<()>().await;
        }
    };
    let pieces = tokio::select! {
        biased;
        pieces = session.lay_out_long_answer(open.id, reply) => pieces,
        () = stopped => return Ending::Stopped,
    };
    pieces.map_or(ending, Ending::AnsweredAtLength)
}

async fn go_on_show(session: &Arc<Session>, settings: &Settings, control: &Control) -> Infallible {
    if settings.turn.stream && session.platform.capabilities.has_previews {
        sleep(PREVIEW_AFTER).await;
        control.begin_show();
        usher::dispatch(session);
    }
    std::future::pending().await
}

fn cut_off(cause: Cause, phase: &Phase) -> Ending {
    match cause {
        Cause::Interrupt => Ending::Interrupted,
        Cause::Stop => Ending::Stopped,
        Cause::Shutdown => Ending::Suspended,
        Cause::EpisodeTime => Ending::Failed(Trouble::EpisodeTime),
        Cause::Deadline if *phase == Phase::Waiting => Ending::Failed(Trouble::Crowded),
        Cause::Deadline if *phase == Phase::WaitingForMemory => Ending::Failed(Trouble::NoMemory),
        Cause::Deadline => Ending::Failed(Trouble::Deadline),
    }
}

async fn prepare_and_work(
    session: &Arc<Session>,
    setup: &Setup,
    open: &OpenTurn,
    start: Start,
    control: &Control,
) -> Ending {
    let (id, payer, settings) = (open.id, open.message.payer(), &*setup.settings);
    let asker = open.asker();
    let flooded = session.read(|state| state.interrupted >= MAX_INTERRUPTS);
    if open.message.extras.more_follows || flooded {
        sleep(JOIN_WAIT.saturating_sub(session.shared.clock.since(open.received_at))).await;
    }
    let fresh = !open.tally.has_begun();
    if let Some(limit) = session.token_or_cost_limit(&payer).filter(|_| fresh) {
        return Ending::Failed(Trouble::OverBudget(limit));
    }
    let toolless = fresh && session.report().reason.is_some();
    if start == Start::Recorded {
        session.commit().await;
    }
    let audience = Audience::of(session, Some(asker));
    let began = Instant::now();
    let all = waits::for_servers(session, settings, &open.tally, control).await;
    let (unconnected, discovery) = (all.unconnected(), began.elapsed());
    let catalogue = audience.view_of(all, settings);
    let in_time = waits::for_slot(session, settings, control).await;
    let waited = began.elapsed();
    if waited >= waits::NOTABLE_WAIT || !unconnected.is_empty() {
        let (discovery, slot) = (discovery.into(), waited.saturating_sub(discovery).into());
        session.record(id, Event::Delayed { discovery, slot, unconnected });
    }
    if let Err(trouble) = in_time {
        return Ending::Failed(trouble);
    }
    if session.shared.rank(&open.message, &open.membership).is_none() {
        return Ending::Stopped;
    }
    let chosen = session.read(|state| state.model.clone());
    let mut models: Vec<_> = settings.models().zip(setup.models.iter().map(Arc::as_ref)).collect();
    models.sort_by_key(|(model, _)| Some(&model.name) != chosen.as_ref());
    let (system, fallen_back) = (system_prompt(settings, &catalogue), AtomicUsize::new(0));
    let fixed_bytes =
        system.len() + catalogue.tools.iter().map(|it| it.prompt_bytes()).sum::<usize>();
    let turn = Turn {
        id,
        session,
        control,
        settings,
        catalogue,
        system,
        fixed_bytes,
        models,
        transcriber: setup.transcriber.as_deref(),
        fallen_back,
        asker,
        payer,
        toolless,
    };
    if open.tally.is_asking {
        turn.charge_request_lost_in_crash();
    }
    turn.work().await
}

fn system_prompt(settings: &Settings, catalogue: &Catalogue) -> String {
    let mut prompt = settings.system_prompt.clone();
    for (server, instructions) in &catalogue.instructions {
        _ = write!(prompt, "\n\nThe MCP server \"{server}\" says of its tools:\n{instructions}");
    }
    prompt.trim_start().into()
}

impl Turn<'_> {
    /// Each step is chosen from the history, so a resumed turn goes on where it was.
    async fn work(&self) -> Ending {
        if self.session.read(|state| !state.history.unread().is_empty()) {
            // Boxed, so that turns without files do not carry its future.
            Box::pin(self.read_attachments()).await;
        }
        if self.session.read(|state| state.history.is_blank()) {
            return Ending::Failed(Trouble::Unreadable);
        }
        loop {
            match self.session.read(|state| state.history.next()) {
                Next::Answer(reply) => return Ending::Answered(reply),
                Next::Call(calls) => self.call_tools(calls).await,
                Next::Ask => {
                    if let Err(trouble) = self.ask().await {
                        return Ending::Failed(trouble);
                    }
                }
            }
        }
    }

    async fn call_tools(&self, calls: Vec<(usize, ToolCall)>) {
        let known = calls.iter().filter_map(|(_, call)| self.catalogue.find(&call.name));
        let mut tools: Vec<_> = known.map(|tool| tool.name.clone()).collect();
        tools.sort();
        tools.dedup();
        self.control.enter(Phase::Calling(tools));
        let caller = Caller {
            session: self.session,
            turn: self.id,
            origin: Origin::Model,
            payer: &self.payer,
            asker: Some(self.asker),
            control: self.control,
            settings: self.settings,
            catalogue: &self.catalogue,
        };
        let calls =
            calls.iter().map(|(n, call)| door::call(&caller, *n, &call.name, &call.arguments));
        join_all(calls).await;
        if self.control.is_cancelled() {
            // An interrupt was waiting for these calls.
            std::future::pending::<()>().await;
        }
    }

    /// The limit that forbids further calls, recorded the first time that one does.
    fn concluding(&self) -> Option<Limit> {
        let tally = self.session.read(|state| Some(state.turn(self.id)?.tally.clone()))?;
        tally.concluding.or_else(|| {
            let limit = self.limit_reached(&tally)?;
            self.session.record(self.id, Event::Concluding(limit));
            Some(limit)
        })
    }

    fn limit_reached(&self, tally: &Tally) -> Option<Limit> {
        let limits = &self.settings.turn;
        let budget = self.session.budget_limit(&self.payer, Cost::ZERO).filter(|_| !self.toolless);
        (tally.refused_by.or(budget))
            .or((tally.barren_rounds() >= MAX_BARREN_ROUNDS).then_some(Limit::Repeats))
            .or((tally.rounds >= limits.max_rounds).then_some(Limit::Rounds))
            .or((tally.calls >= limits.max_tool_calls).then_some(Limit::ToolCalls))
            .or(self.control.is_past_last_call().then_some(Limit::Time))
    }
}
