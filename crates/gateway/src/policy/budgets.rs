//! The one place that checks and charges budgets: a turn's calls, the session's episode, and the
//! day's spend.
//!
//! An episode begins with the session's first trigger or call, and reaching a limit only forbids
//! more work. It *ends*, and gets its one report, when no work is left that could still add to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::info;

use super::Ledger;
use crate::runtime::{CurrentSettings, SessionLog};
use crate::types::{
    CallIntent, Cost, Day, EndReason, EpisodeLimits, EpisodeReport, Event, Limit, TurnError, TurnId,
};
use crate::util::text::HumanDuration;

/// One session's budgets.
pub(crate) struct Budgets {
    log: Arc<SessionLog>,
    /// Shared by all sessions.
    ledger: Arc<Mutex<Ledger>>,
    settings: CurrentSettings,
}

/// A call that is about to be sent, as the budgets see it.
pub(crate) struct CallToAdmit<'a> {
    pub(crate) turn: TurnId,
    pub(crate) number: usize,
    pub(crate) intent: &'a Arc<CallIntent>,
    pub(crate) payer: &'a str,
    /// The turn's `max_tool_calls`.
    pub(crate) max_calls: usize,
}

impl Budgets {
    pub(crate) fn new(
        log: Arc<SessionLog>,
        ledger: Arc<Mutex<Ledger>>,
        settings: CurrentSettings,
    ) -> Self {
        Self { log, ledger, settings }
    }

    /// Checks the call and, if no limit forbids it, counts and charges it. The gateway has one
    /// thread and this never waits, so no other call can come between the check and the charge.
    pub(crate) fn admit(&self, call: &CallToAdmit<'_>) -> Result<(), Limit> {
        self.check(call)?;
        let intent = Arc::clone(call.intent);
        self.log.record(call.turn, Event::CallSent { call: call.number, intent });
        self.charge(call.turn, call.payer, call.intent.cost);
        Ok(())
    }

    /// Whether [`Self::admit`] would take the call now.
    pub(crate) fn check(&self, call: &CallToAdmit<'_>) -> Result<(), Limit> {
        if !call.intent.is_step() {
            return Ok(());
        }
        if let Some(limit) = self.limit_on_calls(call.payer, call.intent.cost) {
            return Err(limit);
        }
        if self.has_made_all_calls(call.turn, call.max_calls) {
            return Err(Limit::ToolCalls);
        }
        Ok(())
    }

    pub(crate) fn has_made_all_calls(&self, turn: TurnId, max_calls: usize) -> bool {
        self.calls_made(turn) >= max_calls
    }

    /// How many more calls the turn may make, by its own limit and the episode's steps.
    pub(crate) fn calls_left(&self, turn: TurnId, max_calls: usize) -> u64 {
        let in_turn = max_calls.saturating_sub(self.calls_made(turn)) as u64;
        let limits = self.episode_limits();
        let in_episode = self.log.read(|state| state.episode.steps_left(&limits));
        in_turn.min(in_episode.unwrap_or(u64::MAX))
    }

    pub(crate) fn searches_made(&self, turn: TurnId) -> usize {
        self.log.read(|state| state.turn(turn).map_or(0, |turn| turn.tally.searches))
    }

    fn calls_made(&self, turn: TurnId) -> usize {
        self.log.read(|state| state.turn(turn).map_or(0, |turn| turn.tally.calls))
    }

    /// The limit of the episode or the day that forbids `payer` a call that costs `more`.
    pub(crate) fn limit_on_calls(&self, payer: &str, more: Cost) -> Option<Limit> {
        let limits = self.episode_limits();
        let now = self.log.clock.now();
        let episode = self.log.read(|state| state.episode.limit(&limits, now, more));
        episode.map(Limit::Episode).or_else(|| self.spend_cap(payer, more))
    }

    /// The limit on tokens or cost that forbids even asking the model.
    pub(crate) fn limit_on_requests(&self, payer: &str) -> Option<Limit> {
        let limits = self.episode_limits();
        let episode = self.log.read(|state| state.episode.spent(&limits));
        episode.map(Limit::Episode).or_else(|| self.spend_cap(payer, Cost::ZERO))
    }

    /// Counts the turn toward its payer's limits on turns, if there are any and they allow it.
    pub(crate) fn count_turn(&self, turn: TurnId, payer: &str) -> Result<(), TurnError> {
        let limits = self.settings.get().spend;
        if limits.turns_per_user_per_hour.is_none() && limits.turns_per_user_per_day.is_none() {
            return Ok(());
        }
        let (now, turns) = (self.log.clock.now(), &mut self.ledger.lock().turns);
        if let Some((limit, wait)) = turns.limit(payer, now, &limits) {
            return Err(TurnError::TooManyTurns(limit, wait));
        }
        turns.count(payer, now);
        self.log.record(turn, Event::Counted { payer: payer.into() });
        Ok(())
    }

    fn spend_cap(&self, payer: &str, more: Cost) -> Option<Limit> {
        self.ledger.lock().cap(self.today(), payer, more, &self.settings.get().spend)
    }

    pub(crate) fn charge(&self, turn: TurnId, payer: &str, cost: Cost) {
        if cost != Cost::ZERO {
            self.ledger.lock().charge(self.today(), payer, cost);
            self.log.record(turn, Event::Charged { payer: payer.into(), cost });
        }
    }

    pub(crate) fn spent_today(&self, payer: &str) -> Cost {
        self.ledger.lock().spent_by(self.today(), payer)
    }

    fn today(&self) -> Day {
        Day::of(self.log.clock.now())
    }

    pub(crate) fn episode_limits(&self) -> EpisodeLimits {
        let settings = self.settings.get();
        let client = self.log.id.client().and_then(|name| settings.clients.get(name));
        client.and_then(|client| client.episode).unwrap_or(settings.episode)
    }

    pub(crate) fn report(&self) -> EpisodeReport {
        let limits = self.episode_limits();
        self.log.read(|state| state.episode.report(&limits, self.log.clock.now()))
    }

    /// The time until `max_duration` ends the episode.
    pub(crate) fn episode_time_left(&self) -> Option<Duration> {
        let max = self.episode_limits().max_duration?;
        let began = self.log.read(|state| state.episode.running_since())?;
        Some(max.saturating_sub(self.log.clock.since(began)))
    }

    /// Ends an episode that has reached a limit, once no work is left to count but `closer`'s own.
    pub(crate) fn close_episode_if_due(&self, closer: Option<TurnId>) {
        let is_busy = self.log.read(|state| {
            !state.calls_out.is_empty()
                || state.prompts().any(|turn| turn.runs > 0 && Some(turn.id) != closer)
        });
        if !is_busy && let Some(reason) = self.report().reason {
            self.close_episode(reason);
        }
    }

    /// Stores the episode's one report, with `reason` unless the episode has reached a limit. None
    /// if it has not begun, or has its report already.
    pub(crate) fn close_episode(&self, reason: EndReason) -> Option<EpisodeReport> {
        self.log.read(|state| state.episode.running_since())?;
        let mut report = self.report();
        let reason = *report.reason.get_or_insert(reason);
        self.log.record(None, Event::EpisodeEnded(report.clone()));
        info!(
            session = %self.log.id,
            reason = %reason.label(),
            steps = report.steps,
            time = %HumanDuration(report.time_ms.into()),
            tokens = report.tokens,
            cost = f64::from(report.cost),
            "episode ended"
        );
        Some(report)
    }
}
