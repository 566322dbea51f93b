//! A tool call as the journal stores it: what was meant, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Arguments, BUILT_IN, Content, Cost, Effect, FIND_TOOLS, Limit, Millis, Outside, StoredFile,
    Taint, is_viewable,
};
use crate::util::clock::{MAX_CLOCK_STEP, between};

/// Entries that were stored before `Outcome::restarted` existed, as all of format 1 were, mark a call
/// that a restart cut off by this message alone.
const FORMAT_1_RESTART: &str =
    "Outcome unknown: the gateway restarted. The call may have taken effect.";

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
    /// Whether the call counts towards the limits on calls. A search for tools only leads to one.
    pub(crate) fn is_step(&self) -> bool {
        self.tool != FIND_TOOLS
    }

    /// The outside text that a reader of `outcome` takes in.
    pub(crate) fn taints(&self, outcome: &Outcome) -> Vec<Taint> {
        let is_servers = outcome.is_reply() && self.server != BUILT_IN;
        let own = is_servers.then(|| Outside::Tool(self.tool.clone()).into());
        outcome.taints.iter().cloned().chain(own).collect()
    }

    /// Whether the call may have changed something without our knowing.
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
    /// The outcome is an identical call's, and nothing was sent for this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat: bool,
    /// The limit that refused or cancelled the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// The outside text that a built-in tool has passed on. A repeat also names its own tool here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) taints: Vec<Taint>,
    /// Read it through [`Outcome::is_cut_off_by_restart`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) restarted: bool,
}

/// The JSON that is an outcome's text where no server replied. It is stored, so keep its fields.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorForm {
    pub kind: OutcomeKind,
    pub tool: String,
    pub spent: String,
    /// The timeout that passed, or the setting that refused the call.
    pub limit: Option<String>,
    pub message: String,
}

impl ErrorForm {
    /// None for a text that is no such form, or only the beginning of one.
    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(without_note(text)).ok()
    }
}

/// An outcome's text with a line of our own above it, for the model's sake.
pub(crate) fn with_note(note: &str, text: &str) -> String {
    format!("[{note}]\n{text}")
}

/// An outcome's text without the line that the door put above an error or a repeat.
pub fn without_note(text: &str) -> &str {
    text.strip_prefix('[').and_then(|it| it.split_once("]\n")).map_or(text, |(_, rest)| rest)
}

impl Outcome {
    /// `call` is None for a repeat, whose outcome names its tool itself.
    pub(crate) fn taints_from(&self, call: Option<&CallIntent>) -> Vec<Taint> {
        call.map_or_else(|| self.taints.clone(), |intent| intent.taints(self))
    }

    pub(crate) fn new(kind: OutcomeKind, text: impl Into<Arc<str>>) -> Self {
        Self {
            kind,
            text: text.into(),
            media: Vec::new(),
            repeat: false,
            limit: None,
            taints: Vec::new(),
            restarted: false,
        }
    }

    /// Whether the process ended while the call was out, so that the next start wrote this.
    pub fn is_cut_off_by_restart(&self) -> bool {
        self.restarted
            || (self.kind == OutcomeKind::Unknown
                && ErrorForm::read(&self.text).is_some_and(|it| it.message == FORMAT_1_RESTART))
    }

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
    /// It goes on in the background, and its end starts a turn.
    Running,
}

/// Tells identical calls: it is the same for the same tool and arguments, whatever their order and spacing.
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
        let unknown = self.0.iter().find(|unknown| unknown.call == *key && now < unknown.until)?;
        // An outcome that a clock far ahead has dated would otherwise stand until that date.
        if between(now, unknown.until) > allowance + MAX_CLOCK_STEP {
            return None;
        }
        Some(&unknown.outcome)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.0.iter().flat_map(|unknown| &unknown.outcome.media)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn unexpired(&self, now: Timestamp) -> Self {
        Self(self.0.iter().filter(|unknown| now < unknown.until).cloned().collect())
    }

    pub(crate) fn learn(&mut self, intent: &CallIntent, outcome: &Outcome, now: Timestamp) {
        if intent.is_left_in_doubt_by(outcome) {
            let call = CallKey::of(intent);
            self.0.retain(|unknown| now < unknown.until && unknown.call != call);
            let until = now.checked_add(Duration::from(intent.allowance)).unwrap_or(Timestamp::MAX);
            self.0.push(UnknownOutcome { call, until, outcome: outcome.clone() });
        } else if outcome.is_reply() && !self.is_empty() {
            // Whoever retries in time gets the reply that came after all.
            let call = CallKey::of(intent);
            if let Some(unknown) = self.0.iter_mut().find(|unknown| unknown.call == call) {
                unknown.outcome.clone_from(outcome);
            }
        }
    }
}
