//! What the bot says when a tool asks something.

use std::fmt::Write;

use super::NAME_CHARS;
use crate::policy::{Answer, Question, SKIP};
use crate::types::Tool;
use crate::util::secrets::Secrets;
use crate::util::text::{fenced, literal, printable, shorten};

/// For the server's message, for a field's label, and for the choices that have no buttons.
const PART_CHARS: usize = 2000;

/// The server's words stand in a block, so that they cannot pass for ours. It is named in place of
/// its tool, since a question over stdio does not say which call it belongs to.
pub(crate) fn question(
    tool: &Tool,
    person: &str,
    message: &str,
    question: &Question,
    secrets: &Secrets,
) -> String {
    let field = question.field.as_ref();
    let default = question.default().map(|it| format!("{SKIP} leaves it at {it}"));
    let choices: Vec<_> =
        question.typed_choices().iter().map(|(label, _)| label.as_str()).collect();
    let parts = [
        message,
        field.map_or("", |it| &it.label),
        &choices.join(", "),
        &default.unwrap_or_default(),
    ]
    .map(|part| printable(&shorten(&secrets.redact(part.trim()), PART_CHARS), &['\n']));
    let words: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let person = literal(&shorten(person, NAME_CHARS));
    let mut text =
        format!("The server `{}` asks {person}:\n{}", tool.server, fenced(&words.join("\n\n")));
    if let Some(wanted) = question.wanted() {
        _ = write!(text, "\nReply with {wanted}, and never with a password or a key.");
    }
    text
}

pub(crate) fn typed_answer(answer: &Answer) -> String {
    match answer {
        Answer::Unfit(wanted) => format!("That needs {wanted}."),
        _ => "Noted.".into(),
    }
}
