//! Ending a session's live work from outside it: `/stop`, a reset, the episode's time limit.
//!
//! Each goes in two steps. First everything is cancelled and awaited, so that no more is recorded for
//! it. Only then are the endings given, so that each can name the calls that may have taken effect.

use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;

use super::direct::{DirectCalls, EndedDirect};
use super::queue::TurnQueue;
use super::registry::Activity;
use super::slow_replies::SlowReplies;
use super::{EpisodeView, Session, commands, ending};
use crate::delivery::wording::{self, Reader};
use crate::ports::Position;
use crate::runtime::CancelCause;
use crate::state::OpenTurn;
use crate::turn::Ending;
use crate::types::{
    CallIntent, Effect, EndReason, EpisodeReport, Event, OutcomeKind, TurnError, TurnId,
};

/// The session's running turn, its direct calls, and the commands whose reply takes a while.
pub(super) struct LiveWork<'a> {
    pub(super) session: &'a Session,
    pub(super) turns: TurnQueue<'a>,
    pub(super) direct: DirectCalls<'a>,
    pub(super) replies: SlowReplies<'a>,
}

/// Work that has been cancelled, and has yet to get its endings.
struct Cancelled {
    ending: Option<Ending>,
    direct: Vec<EndedDirect>,
    detached: Vec<Arc<CallIntent>>,
}

/// What a stop ended.
struct Stopped {
    /// The turns that now need an ending, oldest first.
    turns: Vec<TurnId>,
    /// The tools that may have taken effect without saying so.
    in_doubt: Vec<String>,
    /// The background calls that had ended, and that those turns were to report.
    ended: Vec<(String, OutcomeKind)>,
    had_detached_calls: bool,
}

impl Stopped {
    /// The sentences to append to the notice; empty if no call needs one.
    fn about_calls(&self) -> String {
        let mut text = String::new();
        for (tool, outcome) in &self.ended {
            _ = write!(text, " {}", wording::ended_in_background(tool, *outcome));
        }
        text + &wording::calls_in_doubt(&self.in_doubt)
    }
}

impl<'a> LiveWork<'a> {
    pub(super) fn new(session: &'a Session, activity: Arc<Mutex<Activity>>) -> Self {
        Self {
            session,
            turns: TurnQueue::new(session, activity),
            direct: DirectCalls::new(session),
            replies: SlowReplies::new(&session.tasks),
        }
    }

    /// `/stop`, given as the turn `command`. Returns the reply.
    pub(super) async fn stop(&mut self, command: TurnId) -> String {
        let stopped = self.stop_before(command).await;
        if stopped.turns.is_empty() && !stopped.had_detached_calls {
            return "Nothing is running.".into();
        }
        format!("Stopped.{}", stopped.about_calls())
    }

    /// `/new`, given as the turn `command`. Returns the reply.
    pub(super) async fn start_afresh(&mut self, command: TurnId, reader: Reader) -> String {
        let stopped = self.stop_before(command).await;
        let_reports_go(self.session).await;
        let report = clear(self.session).filter(|report| report.steps > 0);
        let notice = format!("Started a new conversation.{}", stopped.about_calls());
        wording::with_report(&notice, report.as_ref(), reader)
    }

    /// The operator's reset. It has no message of its own, so the last turn that it stops tells of it.
    pub(super) async fn reset(&mut self) -> Option<EpisodeView> {
        let session = self.session;
        commands::episode(session)?;
        // Where there is a turn to end, its ending names the detached calls.
        let tells_chat = session.log.read(|state| state.open.is_empty());
        let cancelled = self.cancel(CancelCause::Stop, tells_chat).await;
        session.budgets.close_episode(EndReason::Reset);
        let Stopped { mut turns, mut in_doubt, ended, .. } = self.wind_up(cancelled, None).await;
        in_doubt.extend(ended.into_iter().map(|(tool, _)| tool));
        // Each of a hook's requests, and each `turngate send`, is about something else.
        let tells_of_each = session.log.id.is_unattended() && session.log.id.job().is_none();
        let told = turns.split_off(if tells_of_each { 0 } else { turns.len().saturating_sub(1) });
        self.end_silently(&turns).await;
        for turn in told {
            // Of several, only the oldest has made calls.
            let in_doubt = std::mem::take(&mut in_doubt);
            ending::finish(session, turn, &Ending::Failed(TurnError::Reset { in_doubt })).await;
        }
        let_reports_go(session).await;
        clear(session);
        commands::episode(session)
    }

    /// `episode.max_duration` is reached. What is queued goes on, without tools.
    pub(super) async fn end_episode_on_time(&mut self) {
        let Cancelled { ending, direct, .. } = self.cancel(CancelCause::EpisodeTime, true).await;
        self.session.budgets.close_episode(EndReason::MaxDuration);
        for ended in direct {
            self.direct.finish(ended).await;
        }
        if let Some(ending) = ending {
            self.turns.finish(&ending).await;
        }
    }

    async fn stop_before(&mut self, command: TurnId) -> Stopped {
        let cancelled = self.cancel(CancelCause::Stop, false).await;
        let stopped = self.wind_up(cancelled, Some(command)).await;
        self.end_silently(&stopped.turns).await;
        stopped
    }

    /// Cancels the turn and every call, and waits for them, which takes no time: they only drop.
    /// With `tells_chat`, each detached call posts a line about its own end.
    async fn cancel(&mut self, cause: CancelCause, tells_chat: bool) -> Cancelled {
        self.turns.cancel(cause);
        self.direct.cancel_all(cause);
        self.session.delivery.cancel_voice();
        let ending = if self.turns.is_running() { Some(self.turns.ended().await) } else { None };
        let mut direct = Vec::new();
        while let Some(ended) = self.direct.ended().await {
            direct.push(ended);
        }
        let (detached, recorded) = self.session.door.in_flight.stop_detached(tells_chat);
        if cause == CancelCause::Stop {
            // If a crash kept the stop and lost these ends, each call would start a turn after all.
            recorded.await;
        }
        Cancelled { ending, direct, detached }
    }

    /// Finds the turns that came before `command`. After a restart, later ones may be open too.
    /// A background call is earlier work even if it has ended since, so its report is among them.
    async fn wind_up(&mut self, cancelled: Cancelled, command: Option<TurnId>) -> Stopped {
        let Cancelled { ending, direct, detached } = cancelled;
        let writes = detached.iter().filter(|intent| intent.effect != Effect::Reads);
        let mut in_doubt: Vec<_> = writes.map(|intent| intent.tool.clone()).collect();
        match ending {
            None | Some(Ending::Interrupted | Ending::Stopped | Ending::Suspended) => {
                self.turns.discard();
            }
            // The turn was over before the stop came.
            Some(ending) => self.turns.finish(&ending).await,
        }
        for ended in direct {
            self.direct.finish(ended).await;
        }
        self.replies.cancel_all();
        self.turns.open_turns_for_ended_calls();
        self.session.log.read(|state| {
            let before =
                command.and_then(|id| state.turn(id)).map_or(usize::MAX, |turn| turn.number);
            let is_earlier =
                |turn: &&OpenTurn| turn.number < before || turn.trigger.ended_call().is_some();
            let earlier = || state.open.iter().filter(is_earlier);
            let ended = earlier().flat_map(|turn| turn.tally.to_report.clone()).collect();
            in_doubt.extend(earlier().flat_map(|turn| turn.tally.by_tool.in_doubt()));
            in_doubt.extend(earlier().flat_map(|turn| turn.tally.cut_off.clone()));
            in_doubt.sort();
            in_doubt.dedup();
            let turns = earlier().map(|turn| turn.id).collect();
            Stopped { turns, in_doubt, ended, had_detached_calls: !detached.is_empty() }
        })
    }

    async fn end_silently(&self, turns: &[TurnId]) {
        for turn in turns {
            ending::finish(self.session, *turn, &Ending::Stopped).await;
        }
    }
}

/// `session.idle_reset`: forgets the conversation as `/new` does, but silently.
pub(super) fn expire_if_idle(session: &Session, is_dm: bool) {
    let limits = session.services.settings.get().session;
    let limit = if is_dm { limits.idle_reset_dm } else { limits.idle_reset_group };
    let idle_since = session.log.read(|state| {
        state.last_active.filter(|_| state.open.is_empty() && state.late_calls.is_empty())
    });
    if let Some(limit) = limit
        && let Some(since) = idle_since
        && session.log.clock.since(since) >= limit
    {
        clear(session);
    }
}

/// A conversation that is begun afresh on purpose is not told of the reports before it.
async fn let_reports_go(Session { log, services, .. }: &Session) {
    if services.jobs.has_reports()
        && let Ok(Some(Position(until))) = services.jobs.store.last_report().await
    {
        log.record(None, Event::Recalled { reports: Vec::new(), until });
    }
}

/// Forgets the conversation. Returns the report of the episode, if this is what ends it.
fn clear(session: &Session) -> Option<EpisodeReport> {
    let report = session.budgets.close_episode(EndReason::Reset);
    session.log.record(None, Event::Reset);
    report
}
