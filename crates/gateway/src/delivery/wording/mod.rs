//! What the bot says in its own voice, as Markdown. A provider's words never appear here.

mod approval;
mod failure;
mod guard;
mod input;
mod question;
mod unasked;
mod usage;

use std::fmt::Write;
use std::time::Duration;

use crate::runtime::Phase;
use crate::state::Tally;
use crate::types::{
    ErrorForm, Outcome, OutcomeKind, Rank, Reply, command::CommandSpec, without_note,
};
use crate::util::text::{HumanDuration, code, fenced, literal, on_one_line, shorten};
pub(crate) use approval::{Request, spelled_out};
pub(crate) use failure::failure;
pub(crate) use guard::{guard_status, note_mark, sources};
pub(crate) use input::nothing_to_read;
pub(crate) use question::*;
pub(crate) use unasked::*;
pub(crate) use usage::*;

const NAME_CHARS: usize = 64;
const DRAFT_ABOVE_STATUS_CHARS: usize = 1000;
const LINE_CHARS: usize = 200;

const FORGOT: &str =
    "\n\n(I have forgotten most of our earlier conversation, to be able to go on.)";
pub(crate) const FILTERED: &str = "This chat refused a message of mine for what it held, so some of \
                                   my answer is missing. Ask me to put it differently.";
pub(crate) const OVERFLOW: &str = "Too many messages are waiting, so I am skipping the latest. \
                                   Send them again once I have answered, or use `/stop`.";
pub(crate) const UNSHOWABLE: &str = "The model's answer had nothing that I can show. Ask again.";

pub(crate) const SESSION_FAILED: &str = "Something is wrong with this conversation, so I could not \
                                         take your message. Try again later, or start afresh with \
                                         `/new`. My operator's log says why.";
pub(crate) const NOT_DELIVERED: &str =
    "I hit a fault of my own, and could not send all of my answer. Use `/retry` to get another.";
pub(crate) const NOTHING_TO_RETRY: &str = "There is nothing to retry yet.";
pub(crate) const NEW_ALONE: &str =
    "To forget this conversation, send `/new` with nothing after it.";
pub(crate) const TOOL_USAGE: &str =
    "Write `/tool NAME {\"key\": \"value\"}`. `/tools` lists the names.";
pub(crate) const TOO_MANY_CALLS: &str = "Too many calls are under way in this session.";

pub(crate) const PAIRED: &str = "You are in. What can I do for you?";

/// Whom a text is for. A member can change no setting, and so is told of none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    Member,
    Trusted,
}

pub(crate) fn command_needs(name: &str, rank: Rank) -> String {
    let who = if rank == Rank::Admin { "admins" } else { "admins and trusted people" };
    format!("`/{name}` is for {who} here.")
}

pub(crate) fn pairing_code(code: &str, life: Duration) -> String {
    format!(
        "I do not know you yet. Ask my operator to run `turngate pair {code}`. \
         A code lasts {} from when it is first given.",
        HumanDuration(life)
    )
}

pub(crate) fn help(commands: &[CommandSpec]) -> String {
    let mut text = String::from("Write to me here; in a group, mention me or reply to me.\n");
    for CommandSpec { name, purpose, .. } in commands {
        _ = write!(text, "\n- `/{name}`: {purpose}");
    }
    text
}

pub(crate) fn answer(reply: &Reply, tally: &Tally) -> String {
    let mut text = reply.text.clone();
    if reply.cut_short {
        text.push_str("\n\n(The model's output was cut off here.)");
    }
    if tally.dropped_media {
        text.push_str("\n\n(The model could not take an image or file, and answered without it.)");
    }
    if tally.dropped_refused {
        text.push_str("\n\n(I have forgotten an earlier request, which the model refused.)");
    }
    if tally.forgot {
        text.push_str(FORGOT);
    }
    for note in input::notes(tally) {
        _ = write!(text, "\n\n({note})");
    }
    if !tally.cut_off.is_empty() {
        _ = write!(text, "\n\n({})", calls_in_doubt(&tally.cut_off).trim_start());
    }
    text
}

pub(crate) fn file_not_posted(name: &str) -> String {
    format!("I could not post the file {}.", literal(&shorten(name, NAME_CHARS)))
}

/// None where typing says as much, and no preview is posted yet.
pub(crate) fn preview(
    draft: &str,
    phase: &Phase,
    call_text: Option<&str>,
    age: Duration,
    is_posted: bool,
) -> Option<String> {
    let draft = draft.trim();
    match phase {
        Phase::Thinking | Phase::Retrying | Phase::Concluding if !draft.is_empty() => {
            Some(draft.into())
        }
        Phase::Calling(tools) if !tools.is_empty() => {
            // The time is shown more coarsely as it grows, so that a long call costs few edits.
            let seconds = age.as_secs() - if age.as_secs() > 10 { age.as_secs() % 5 } else { 0 };
            let time = if seconds == 0 { String::new() } else { format!(" {seconds}s") };
            let draft = shorten(draft, DRAFT_ABOVE_STATUS_CHARS);
            let said = call_text.map(|text| format!(" {}", one_line(text))).unwrap_or_default();
            Some(format!("{draft}\n\n*{phase}…{time}*{said}"))
        }
        Phase::Calling(_) => None,
        Phase::Retrying | Phase::Summarising | Phase::WaitingForSlot | Phase::WaitingForMemory => {
            Some(format!("*{phase}…*"))
        }
        _ if is_posted => Some(format!("*{phase}…*")),
        _ => None,
    }
}

/// A sentence to append about cancelled calls; empty if there are none.
pub(crate) fn calls_in_doubt(tools: &[String]) -> String {
    if tools.is_empty() {
        return String::new();
    }
    format!(" A call to `{}` was cut off and may have taken effect.", tools.join("`, `"))
}

/// A server's words, as one short line that shows them as they are.
pub(crate) fn one_line(text: &str) -> String {
    literal(&shorten(&on_one_line(text), LINE_CHARS))
}

/// How a write ended that had timed out.
pub(crate) fn ended_late(tool: &str, outcome: &Outcome) -> String {
    let how = match outcome.kind {
        OutcomeKind::Done => "has finished after all",
        OutcomeKind::Error => "has finished with an error",
        _ => "has ended without a result. It may have taken effect",
    };
    format!("The call to `{tool}` that had timed out {how}.")
}

pub(crate) fn direct_result(outcome: &Outcome, reader: Reader) -> String {
    match (outcome.kind, reader) {
        (OutcomeKind::Refused, Reader::Member) => {
            "I did not make that call, since a limit is reached.".into()
        }
        (OutcomeKind::Unknown, Reader::Member) => {
            "That call gave no result. It may have taken effect.".into()
        }
        (OutcomeKind::Done, _) => fenced(&outcome.text),
        (OutcomeKind::Error, _) => {
            format!("The tool reported an error:\n{}", fenced(without_note(&outcome.text)))
        }
        _ => ErrorForm::read(&outcome.text)
            .map_or_else(|| fenced(&outcome.text), |it| not_replied(&it)),
    }
}

/// Why a call has no reply from its server.
fn not_replied(ErrorForm { kind, tool, limit, message, .. }: &ErrorForm) -> String {
    // A refusal is in our own words. The others may quote a server or an argument.
    let mut text = if *kind == OutcomeKind::Refused { message.clone() } else { literal(message) };
    _ = match (kind, limit) {
        (OutcomeKind::Invalid, _) => {
            write!(text, " I did not call {}. {TOOL_USAGE}", code(&shorten(tool, NAME_CHARS)))
        }
        (OutcomeKind::Unknown, Some(timeout)) => write!(text, " Its timeout is {timeout}."),
        _ => Ok(()),
    };
    text
}
