//! What a chat may see of a model's text: no reasoning, and no tool calls written as text.

mod code;
mod opening;
mod tags;

use turngate_gateway::types::{Failure, FailureKind, Fix};

use self::opening::Opening;
use self::tags::Filter;

/// It cannot matter to the result how the text is split.
#[derive(Default)]
pub(crate) struct Visible {
    opening: Opening,
    tags: Filter,
}

pub(crate) struct Finished {
    /// What `push` still held back.
    pub(crate) rest: String,
    /// The reply's text. It lacks reasoning that was shown because only its end had a tag.
    pub(crate) text: String,
    /// Whether a tool call was written as text.
    pub(crate) leaked: bool,
}

/// For a reply whose only tool call was written as text.
pub(crate) fn leaked_call() -> Failure {
    let fix = "check the server's tool-call parser (vLLM: --enable-auto-tool-choice and \
               --tool-call-parser; llama.cpp: --jinja)";
    Failure::new(FailureKind::NoAnswer, "the model wrote a tool call as text")
        .with_fix(Fix::new(fix))
}

impl Visible {
    /// Returns the text that may now be shown.
    pub(crate) fn push(&mut self, piece: &str) -> String {
        self.tags.push(&self.opening.push(piece))
    }

    pub(crate) fn finish(mut self) -> Finished {
        let (held, leaked) = self.opening.finish();
        let shown = self.tags.push(&held);
        let end = self.tags.finish();
        Finished { rest: shown + &end.rest, leaked: leaked || end.leaked, ..end }
    }
}

#[cfg(test)]
mod tests;
