//! The session's episode and the day's spend, as the door and the turn consult them.

use std::time::Duration;

use tracing::info;

use super::Session;
use crate::types::{Cost, Day, EndReason, EpisodeLimits, EpisodeReport, Event, Limit, TurnId};
use crate::util::text::HumanDuration;

impl Session {
    pub(crate) fn episode_limits(&self) -> EpisodeLimits {
        let settings = self.shared.settings();
        let client = self.id.client().and_then(|name| settings.clients.get(name));
        client.and_then(|client| client.episode).unwrap_or(settings.episode)
    }

    /// The limit that forbids `payer` a call that costs `more`.
    pub(crate) fn budget_limit(&self, payer: &str, more: Cost) -> Option<Limit> {
        let (limits, now) = (self.episode_limits(), self.shared.clock.now());
        let episode = self.read(|state| state.episode.limit(&limits, now, more));
        episode.map(Limit::Episode).or_else(|| self.spend_cap(payer, more))
    }

    /// The limit that forbids even asking the model.
    pub(crate) fn token_or_cost_limit(&self, payer: &str) -> Option<Limit> {
        let limits = self.episode_limits();
        let episode = self.read(|state| state.episode.spent(&limits));
        episode.map(Limit::Episode).or_else(|| self.spend_cap(payer, Cost::ZERO))
    }

    fn spend_cap(&self, payer: &str, more: Cost) -> Option<Limit> {
        let (today, caps) = (Day::of(self.shared.clock.now()), self.shared.settings().spend);
        self.shared.ledger.lock().cap(today, payer, more, &caps)
    }

    pub(crate) fn charge(&self, turn: TurnId, payer: &str, cost: Cost) {
        if cost != Cost::ZERO {
            self.shared.ledger.lock().charge(Day::of(self.shared.clock.now()), payer, cost);
            self.record(turn, Event::Charged { payer: payer.into(), cost });
        }
    }

    pub(crate) fn report(&self) -> EpisodeReport {
        let limits = self.episode_limits();
        self.read(|state| state.episode.report(&limits, self.shared.clock.now()))
    }

    /// The time until `max_duration` ends the episode.
    pub(super) fn episode_time_left(&self) -> Option<Duration> {
        let most = self.episode_limits().max_duration?;
        let began =
            self.read(|state| state.episode.began.filter(|_| state.episode.ended().is_none()))?;
        Some(most.saturating_sub(self.shared.clock.since(began)))
    }

    /// Ends an episode that has reached a limit, once no work is left to count but `closer`'s own.
    pub(crate) fn close_episode_if_due(&self, closer: Option<TurnId>) {
        let busy = self.read(|state| {
            !state.calls_out.is_empty()
                || state.prompts().any(|turn| turn.runs > 0 && Some(turn.id) != closer)
        });
        if let Some(reason) = self.report().reason.filter(|_| !busy) {
            self.close_episode(reason);
        }
    }

    /// Stores the episode's one report, with `reason` unless it has reached a limit. None if it has
    /// not begun, or has one already.
    pub(super) fn close_episode(&self, reason: EndReason) -> Option<EpisodeReport> {
        self.read(|state| state.episode.began.filter(|_| state.episode.ended().is_none()))?;
        let mut report = self.report();
        let reason = *report.reason.get_or_insert(reason);
        self.record(None, Event::EpisodeEnded(report.clone()));
        info!(
            session = %self.id,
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
