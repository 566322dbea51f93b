//! What a caller is told about a call.

use std::time::Duration;

use serde_json::json;

use crate::event::{Outcome, OutcomeKind};
use crate::text::{Span, shorten};
use crate::tools::Output;

const NAME_CHARS: usize = 128;

/// The server's reply, cut to `most_chars`.
pub(super) fn of_reply(output: &Output, most_chars: usize) -> Outcome {
    let text = &output.text;
    let mut text = match text.char_indices().nth(most_chars) {
        Some((end, _)) => {
            let whole = text.chars().count();
            format!(
                "{}\n[Cut: these are the first {most_chars} of {whole} characters.]",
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
    Outcome { kind, text: text.into() }
}

/// Any way for a call to end without a reply from its server.
#[derive(Clone, Debug)]
pub(super) struct Mishap {
    kind: OutcomeKind,
    message: String,
    limit: Option<Duration>,
}

impl Mishap {
    pub(super) fn new(kind: OutcomeKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), limit: None }
    }

    pub(super) fn no_such_tool() -> Self {
        Self::new(OutcomeKind::Invalid, "There is no tool of that name.")
    }

    pub(super) fn refused(message: &str) -> Self {
        Self::new(OutcomeKind::Refused, message)
    }

    pub(super) fn not_sent(reason: &str) -> Self {
        Self::new(OutcomeKind::NotSent, format!("The tool did not run: {reason}."))
    }

    pub(super) fn unknown(reason: &str) -> Self {
        let message = format!("Outcome unknown: {reason}. The call may have taken effect.");
        Self::new(OutcomeKind::Unknown, message)
    }

    pub(super) fn at_limit(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// The one structured form in which a model hears of it.
    pub(super) fn outcome(&self, tool: &str, spent: Duration) -> Outcome {
        let form = json!({
            "kind": self.kind,
            "tool": shorten(tool, NAME_CHARS),
            "spent": Span(spent).to_string(),
            "limit": self.limit.map(|limit| Span(limit).to_string()),
            "message": self.message,
        });
        Outcome { kind: self.kind, text: form.to_string().into() }
    }
}
