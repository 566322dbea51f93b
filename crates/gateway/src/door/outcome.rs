//! What a caller is told about a call.

use std::time::Duration;

use serde_json::json;

use super::Origin;
use crate::ports::ToolOutput;
use crate::types::{ErrorForm, Limit, Outcome, OutcomeKind, Tool, with_note};
use crate::util::text::{HumanDuration, first_chars, shorten, with_cut_note};

/// How much is kept of a name that may be no tool's.
pub(crate) const NAME_CHARS: usize = 128;
const REPEAT_NOTE: &str =
    "A repeat: this call was not sent again. Here is the identical call's outcome.";

/// The server's reply, cut to `max_chars`.
pub(super) fn of_reply(output: &ToolOutput, max_chars: usize) -> Outcome {
    let kept = first_chars(&output.text, max_chars);
    let text = if kept.len() < output.text.len() || output.more_chars > 0 {
        let whole = output.text.chars().count() + output.more_chars;
        &with_cut_note(kept, max_chars, whole)
    } else if kept.trim().is_empty() {
        "[The tool's output was empty.]"
    } else {
        kept
    };
    let outcome = if output.is_error {
        Outcome::new(OutcomeKind::Error, with_note("The tool reported an error.", text))
    } else {
        Outcome::new(OutcomeKind::Done, text)
    };
    Outcome { taints: output.taints.clone(), ..outcome }
}

/// What an error adds for a model that has not been shown the tool. Empty without such a tool.
pub(super) fn schema_of(unseen: Option<&Tool>, max_chars: usize) -> String {
    let schema = |tool: &Tool| shorten(&json!(tool.schema).to_string(), max_chars / 2).into_owned();
    unseen
        .map(|tool| format!("The schema of the tool's arguments: {}", schema(tool)))
        .unwrap_or_default()
}

/// The outcome of a call that was out when the process ended.
pub(super) fn of_restart(tool: &str) -> Outcome {
    let unknown = CallError::unknown("the gateway restarted").outcome(tool, Duration::ZERO);
    Outcome { restarted: true, ..unknown }
}

/// What the model is told of a call that goes on in the background.
pub(super) fn of_background(tool: &str) -> Outcome {
    let text = format!(
        "[The call to {tool} is still running, in the background. Do not call it again or wait for \
         it: you will be given its outcome when it ends. Tell the user that it is under way.]"
    );
    Outcome::new(OutcomeKind::Running, text)
}

/// An identical call's outcome. A model is told so, that it may stop asking.
pub(super) fn as_repeat(outcome: Outcome, origin: Origin) -> Outcome {
    let text = match origin {
        Origin::Model if !outcome.repeat => with_note(REPEAT_NOTE, &outcome.text).into(),
        _ => outcome.text,
    };
    Outcome { text, repeat: true, ..outcome }
}

/// Any way for a call to end without a reply from its server.
#[derive(Clone, Debug)]
pub(crate) struct CallError {
    kind: OutcomeKind,
    message: String,
    timeout: Option<Duration>,
    refused_by: Option<Limit>,
}

impl CallError {
    pub(super) fn new(kind: OutcomeKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), timeout: None, refused_by: None }
    }

    pub(super) fn no_such_tool() -> Self {
        Self::new(OutcomeKind::Invalid, "There is no tool of that name.")
    }

    pub(super) fn refused(limit: Limit) -> Self {
        let message = format!("The tool did not run: {} is reached.", limit.label());
        Self { refused_by: Some(limit), ..Self::new(OutcomeKind::Refused, message) }
    }

    pub(super) fn denied(reason: &str) -> Self {
        Self::new(OutcomeKind::Denied, format!("The tool did not run: {reason}."))
    }

    pub(crate) fn not_sent(reason: &str) -> Self {
        Self::new(OutcomeKind::NotSent, format!("The tool did not run: {reason}."))
    }

    pub(crate) fn unknown(reason: &str) -> Self {
        let message = format!("Outcome unknown: {reason}. The call may have taken effect.");
        Self::new(OutcomeKind::Unknown, message)
    }

    /// Adds a sentence, unless it is empty.
    pub(super) fn and(self, sentence: &str) -> Self {
        Self { message: format!("{} {sentence}", self.message).trim_end().into(), ..self }
    }

    pub(super) fn after(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(crate) fn outcome(&self, tool: &str, spent: Duration) -> Outcome {
        let timeout = self.timeout.map(|timeout| HumanDuration(timeout).to_string());
        let form = ErrorForm {
            kind: self.kind,
            tool: shorten(tool, NAME_CHARS).into(),
            spent: HumanDuration(spent).to_string(),
            limit: timeout.or(self.refused_by.map(|limit| limit.label().into())),
            message: self.message.clone(),
        };
        Outcome { limit: self.refused_by, ..Outcome::new(self.kind, json!(form).to_string()) }
    }
}
