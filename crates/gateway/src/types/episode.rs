//! A session's budget, from its first message or call after a reset.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    CallIntent, Cost, Entry, EpisodeLimits, Event, Limit, Millis, OutcomeKind, Usage, exceeds_cap,
};
use crate::util::clock::between;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub(crate) began: Option<Timestamp>,
    /// Usage goes on being counted after the end, since a chat that is out of steps still uses tokens.
    used: EpisodeReport,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ended: Option<EpisodeReport>,
    /// The limit that has refused a call. The end waits for the calls still running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    closing: Option<EndReason>,
    /// The episode has ended, and no ending has carried the report yet.
    #[serde(rename = "untold", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unreported: bool,
    /// The report of the episode before the last reset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) previous: Option<EpisodeReport>,
}

impl Episode {
    pub(crate) fn begun_at(moment: Timestamp) -> Self {
        Self { began: Some(moment), ..Self::default() }
    }

    /// `sent` is the call that a `CallEnded` ends, if it was sent.
    pub(crate) fn apply(&mut self, entry: &Entry, sent: Option<&CallIntent>) {
        match &entry.event {
            Event::Checkpoint { episode, .. } => self.clone_from(episode),
            Event::Reset => {
                let previous = self.ended().or(self.previous.as_ref()).cloned();
                *self = Self { previous, ..Self::default() };
            }
            Event::EpisodeEnded(report) => {
                self.ended = Some(report.clone());
                self.is_unreported = true;
            }
            Event::Ended { parts, .. } => self.is_unreported &= parts.is_empty(),
            event if event.is_trigger() || matches!(event, Event::Requested { .. }) => {
                // A beginning that a wrong clock put in the future would stop the time.
                self.began = Some(self.began.map_or(entry.at, |began| began.min(entry.at)));
            }
            Event::CallSent { intent, .. } => self.count_step(intent, 1, intent.cost),
            Event::CallEnded { outcome, took, .. } => match sent {
                Some(intent) if outcome.kind == OutcomeKind::NotSent => {
                    self.count_step(intent, -1, -intent.cost);
                }
                Some(intent) => self.count_time(intent, *took),
                None => self.closing = self.closing.or(outcome.limit.and_then(Limit::reason)),
            },
            Event::LateOutcome { intent, took, .. } => self.count_time(intent, *took),
            Event::Charged { cost, .. } => self.used.cost += *cost,
            event => {
                let Usage { input, output, cached, .. } = event.usage().unwrap_or_default();
                let used = &mut self.used;
                used.tokens = used.tokens.saturating_add(input).saturating_add(output);
                used.tokens_in = used.tokens_in.saturating_add(input);
                used.tokens_cached = used.tokens_cached.saturating_add(cached);
            }
        }
    }

    fn count_step(&mut self, intent: &CallIntent, steps: i64, cost: Cost) {
        if !intent.is_step() {
            return;
        }
        self.used.steps = self.used.steps.saturating_add_signed(steps);
        let share = self.used.tools.entry(intent.tool.clone()).or_default();
        share.calls = share.calls.saturating_add_signed(steps);
        share.cost += cost;
    }

    fn count_time(&mut self, intent: &CallIntent, took: Millis) {
        if let Some(share) = self.used.tools.get_mut(&intent.tool) {
            share.time_ms.0 += took.0;
        }
    }

    pub(crate) fn ended(&self) -> Option<&EpisodeReport> {
        self.ended.as_ref()
    }

    /// The limit that ended the episode, or that is reached, or that spending `more` would pass.
    pub(crate) fn limit(
        &self,
        limits: &EpisodeLimits,
        now: Timestamp,
        more: Cost,
    ) -> Option<EndReason> {
        let ended_by = self.ended().and_then(|report| report.reason);
        if let Some(reason) = ended_by.or(self.closing).or(self.spent(limits)) {
            Some(reason)
        } else if limits.max_steps.is_some_and(|max| self.used.steps >= max) {
            Some(EndReason::MaxSteps)
        } else if limits.max_duration.is_some_and(|max| self.age(now) >= max) {
            Some(EndReason::MaxDuration)
        } else if exceeds_cap(limits.max_cost, self.used.cost, more) {
            Some(EndReason::MaxCost)
        } else {
            None
        }
    }

    /// When the episode began, if it has begun and has not ended.
    pub(crate) fn running_since(&self) -> Option<Timestamp> {
        if self.ended.is_some() { None } else { self.began }
    }

    pub(crate) fn steps_left(&self, limits: &EpisodeLimits) -> Option<u64> {
        limits.max_steps.map(|max| max.saturating_sub(self.used.steps))
    }

    /// The limit on cost or tokens that is reached.
    pub(crate) fn spent(&self, limits: &EpisodeLimits) -> Option<EndReason> {
        if exceeds_cap(limits.max_cost, self.used.cost, Cost::ZERO) {
            Some(EndReason::MaxCost)
        } else if limits.max_tokens.is_some_and(|max| self.used.tokens >= max) {
            Some(EndReason::MaxTokens)
        } else {
            None
        }
    }

    fn age(&self, now: Timestamp) -> Duration {
        self.began.map(|began| between(began, now)).unwrap_or_default()
    }

    /// The stored report, or else the figures so far.
    pub(crate) fn report(&self, limits: &EpisodeLimits, now: Timestamp) -> EpisodeReport {
        self.ended().cloned().unwrap_or_else(|| {
            let age = self.age(now);
            // An idle session has no task to end its episode on time.
            let time_ms = limits.max_duration.map_or(age, |max| age.min(max)).into();
            EpisodeReport {
                reason: self.limit(limits, now, Cost::ZERO),
                time_ms,
                ..self.used.clone()
            }
        })
    }
}

/// What an episode has used: so far, or in all if it has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EpisodeReport {
    /// None while it can go on.
    pub reason: Option<EndReason>,
    /// Tool calls that were sent.
    pub steps: u64,
    pub time_ms: Millis,
    pub tokens: u64,
    /// Those of `tokens` that were input.
    #[serde(default)]
    pub tokens_in: u64,
    /// Those of `tokens_in` that the provider read from its cache.
    #[serde(default)]
    pub tokens_cached: u64,
    pub cost: Cost,
    pub tools: BTreeMap<String, ToolShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolShare {
    pub calls: u64,
    pub time_ms: Millis,
    pub cost: Cost,
}

/// Why an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    MaxSteps,
    MaxDuration,
    MaxTokens,
    MaxCost,
    Reset,
}

impl EndReason {
    /// The setting that was reached, or `reset`.
    pub fn label(self) -> &'static str {
        match self {
            Self::MaxSteps => "episode.max_steps",
            Self::MaxDuration => "episode.max_duration",
            Self::MaxTokens => "episode.max_tokens",
            Self::MaxCost => "episode.max_cost",
            Self::Reset => "reset",
        }
    }
}
