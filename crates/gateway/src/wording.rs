//! What the bot says in its own voice, as Markdown. A provider's words never appear here.

use std::fmt::Write;

use crate::command;
use crate::ending::Trouble;
use crate::event::Limit;
use crate::model::{FailureKind, Reply};
use crate::state::tally::Tally;
use crate::text::Span;

pub(crate) const HINT: &str = "I found no text in that message. Write me a question, or `/help`.";
pub(crate) const OVERFLOW: &str = "Too many messages are waiting, so I am skipping the latest. \
                                   Send them again once I have answered, or use `/stop`.";
pub(crate) const UNSHOWABLE: &str = "The model's answer had nothing that I can show. Ask again.";

pub(crate) fn help() -> String {
    let mut text = String::from("Write to me here; in a group, mention me or reply to me.\n");
    for (_, name, purpose) in command::TABLE {
        _ = write!(text, "\n- `/{name}`: {purpose}");
    }
    text
}

pub(crate) fn answer(reply: &Reply) -> String {
    let note = if reply.cut_short { "\n\n(The model reached its output limit here.)" } else { "" };
    format!("{}{note}", reply.text)
}

/// A sentence to append about cancelled calls; empty if there are none.
pub(crate) fn doubts(tools: &[String]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    format!(" A call to `{}` was cut off and may have taken effect.", tools.join("`, `"))
}

/// What happened, where the time went, and which setting to raise.
pub(crate) fn failure(trouble: Trouble, tally: &Tally) -> String {
    let raise = |limit: Limit| format!("To allow more, raise `{}`.", limit.label());
    match trouble {
        Trouble::Model(kind) => model_failure(kind).into(),
        Trouble::GaveUp(kind, Limit::Time) => {
            format!("{} No time was left to retry. {}", model_failure(kind), raise(Limit::Time))
        }
        Trouble::GaveUp(kind, _) => format!("{} Try again in a moment.", model_failure(kind)),
        Trouble::Deadline => {
            format!("I ran out of time. {} {}", time_sink(tally), raise(Limit::Time))
        }
        Trouble::NoConclusion(limit) => {
            format!(
                "The model kept calling tools and gave no answer. {} {}",
                time_sink(tally),
                raise(limit)
            )
        }
        Trouble::Crowded => "I was too busy with others to start on this. Try again, or raise \
                             `turn.max_concurrent`."
            .into(),
        Trouble::Crashes => {
            "I went down twice while working on this, so I have given it up.".into()
        }
        Trouble::Bug => "I hit a fault of my own; the log has the details. Try again.".into(),
    }
}

fn model_failure(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Passing | FailureKind::Cancelled => "I could not get a reply from the model.",
        FailureKind::Permanent => {
            "The model refused the request; the log says why. `/new` may help."
        }
        FailureKind::Unauthorized => "The model's provider refused my key. Check `model.api_key`.",
        FailureKind::Quota => "The model's provider says that my credit or quota is used up.",
        FailureKind::Overflow => {
            "This is too long for the model. Send less, or lower `model.context_tokens` to match it."
        }
        FailureKind::ProxyGaveUp => {
            "The proxy in front of the model used up its own time or budget."
        }
        FailureKind::NoAnswer => "The model replied with nothing.",
    }
}

fn time_sink(tally: &Tally) -> String {
    let model = format!("The model took {}", Span(tally.model_time));
    match tally.by_tool.slowest() {
        Some((name, used)) => format!("{model}, and `{name}` took {}.", Span(used.time)),
        None => format!("{model}."),
    }
}
