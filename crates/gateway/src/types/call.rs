//! A tool call as the journal stores it: what was meant, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Arguments, Content, Cost, Effect, Limit, Millis, StoredFile, is_viewable};
use crate::util::clock::between;

/// A clock that is set back by more than this was wrong, and is not being adjusted.
const MAX_CLOCK_STEP: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallIntent {
    pub tool: String,
    pub server: String,
    pub arguments: Arguments,
    pub effect: Effect,
    pub allowance: Millis,
    pub cost: Cost,
}

impl CallIntent {
    /// Whether it may have changed something without our knowing.
    pub(crate) fn is_left_in_doubt_by(&self, outcome: &Outcome) -> bool {
        outcome.kind == OutcomeKind::Unknown && self.effect != Effect::Reads
    }
}

/// What the caller of a tool is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub kind: OutcomeKind,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<StoredFile>,
    /// It is an identical call's, and nothing was sent for this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// What refused or cancelled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
}

impl Outcome {
    pub(crate) fn content(&self) -> Content {
        let viewable = self.media.iter().filter(|file| is_viewable(&file.mime));
        Content { text: Arc::clone(&self.text), media: viewable.cloned().collect() }
    }

    /// Whether the server itself answered.
    pub fn is_reply(&self) -> bool {
        matches!(self.kind, OutcomeKind::Done | OutcomeKind::Error)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    Done,
    /// The server replied that the call failed.
    Error,
    /// No such tool, or arguments that are no JSON object.
    Invalid,
    /// A limit forbade it.
    Refused,
    /// It needed an approval and got none.
    Denied,
    /// Its server could not be reached.
    NotSent,
    /// It was sent, and then timed out, lost its connection, or was cancelled.
    Unknown,
}

/// The same for the same tool and arguments, whatever their order and spacing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct CallKey {
    pub(crate) tool: String,
    arguments: Arc<str>,
}

impl CallKey {
    pub(crate) fn of(intent: &CallIntent) -> Self {
        let mut arguments = serde_json::Value::Object(intent.arguments.clone());
        arguments.sort_all_objects();
        Self { tool: intent.tool.clone(), arguments: arguments.to_string().into() }
    }
}

/// Recent unknown outcomes of calls that may write, for direct callers, who have no turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnknownOutcomes(Vec<UnknownOutcome>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct UnknownOutcome {
    call: CallKey,
    until: Timestamp,
    outcome: Outcome,
}

impl UnknownOutcomes {
    pub(crate) fn recall(
        &self,
        key: &CallKey,
        allowance: Duration,
        now: Timestamp,
    ) -> Option<&Outcome> {
        let doubt = self.0.iter().find(|doubt| doubt.call == *key && now < doubt.until)?;
        // One that a clock far ahead has dated would otherwise stand until that date.
        (between(now, doubt.until) <= allowance + MAX_CLOCK_STEP).then_some(&doubt.outcome)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.0.iter().flat_map(|doubt| &doubt.outcome.media)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn unexpired(&self, now: Timestamp) -> Self {
        Self(self.0.iter().filter(|doubt| now < doubt.until).cloned().collect())
    }

    pub(crate) fn learn(&mut self, intent: &CallIntent, outcome: &Outcome, now: Timestamp) {
        if intent.is_left_in_doubt_by(outcome) {
            let call = CallKey::of(intent);
            self.0.retain(|doubt| now < doubt.until && doubt.call != call);
            let until = now.checked_add(Duration::from(intent.allowance)).unwrap_or(Timestamp::MAX);
            self.0.push(UnknownOutcome { call, until, outcome: outcome.clone() });
        } else if outcome.is_reply() && !self.is_empty() {
            // Whoever retries in time gets the reply that came after all.
            let call = CallKey::of(intent);
            if let Some(doubt) = self.0.iter_mut().find(|doubt| doubt.call == call) {
                doubt.outcome.clone_from(outcome);
            }
        }
    }
}
