//! What a caller is told about a call.

use std::time::Duration;

use serde_json::json;

use super::Origin;
use crate::ports::ToolOutput;
use crate::types::{Limit, Outcome, OutcomeKind};
use crate::util::text::{HumanDuration, shorten};

/// How much is kept of a name that may be no tool's.
pub(crate) const NAME_CHARS: usize = 128;

/// The server's reply, cut to `max_chars`.
pub(super) fn of_reply(output: &ToolOutput, max_chars: usize) -> Outcome {
    let text = &output.text;
    let cut_here = text.char_indices().nth(max_chars).map(|(end, _)| end);
    let mut text = match cut_here.or((output.more_chars > 0).then_some(text.len())) {
        Some(end) => {
            let whole = text.chars().count() + output.more_chars;
            format!(
                "{}\n[Cut: these are the first {max_chars} of {whole} characters.]",
                &text[..end]
            )
        }
        None if text.trim().is_empty() => "[The tool's output was empty.]".into(),
        None => text.clone(),
    };
    if output.is_error {
        text.insert_str(0, "[The tool reported an error.]\n");
    }
    let kind = if output.is_error { OutcomeKind::Error } else { OutcomeKind::Done };
    Outcome { kind, text: text.into(), media: Vec::new(), repeat: false, limit: None }
}

/// An identical call's outcome. A model is told so, that it may stop asking.
pub(super) fn as_repeat(outcome: Outcome, origin: Origin) -> Outcome {
    const MARK: &str =
        "[A repeat: this call was not sent again. Here is the identical call's outcome.]";
    let text = match origin {
        Origin::Model if !outcome.repeat => format!("{MARK}\n{}", outcome.text).into(),
        _ => outcome.text,
    };
    Outcome { text, repeat: true, ..outcome }
}

/// Any way for a call to end without a reply from its server.
#[derive(Clone, Debug)]
pub(crate) struct Mishap {
    kind: OutcomeKind,
    message: String,
    timeout: Option<Duration>,
    refused_by: Option<Limit>,
}

impl Mishap {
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

    pub(crate) fn not_sent(reason: &str) -> Self {
        Self::new(OutcomeKind::NotSent, format!("The tool did not run: {reason}."))
    }

    pub(crate) fn unknown(reason: &str) -> Self {
        let message = format!("Outcome unknown: {reason}. The call may have taken effect.");
        Self::new(OutcomeKind::Unknown, message)
    }

    pub(super) fn after(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The one structured form in which a model hears of it.
    pub(crate) fn outcome(&self, tool: &str, spent: Duration) -> Outcome {
        let timeout = self.timeout.map(|timeout| HumanDuration(timeout).to_string());
        let form = json!({
            "kind": self.kind,
            "tool": shorten(tool, NAME_CHARS),
            "spent": HumanDuration(spent).to_string(),
            "limit": timeout.or(self.refused_by.map(|limit| limit.label().into())),
            "message": self.message,
        });
        Outcome {
            kind: self.kind,
            text: form.to_string().into(),
            media: Vec::new(),
            repeat: false,
            limit: self.refused_by,
        }
    }
}
