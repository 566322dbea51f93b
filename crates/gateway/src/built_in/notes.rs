//! The tools `remember` and `forget_note`.
//!
//! The system prompt has the notes as they stood when the history began, so an error lists those that
//! stand now.

use jiff::Timestamp;
use tracing::error;

use super::arguments;
use crate::ports::{Admitted, CallContext, MemoryStore, NewNote, NoteAdded, Unreadable};
use crate::types::{MemoryScope, Note, Principal, Taints, list_notes};
use crate::util::text::on_one_line;

pub(super) async fn remember(
    store: &dyn MemoryStore,
    call: &Admitted,
    now: Timestamp,
    taints: &mut Taints,
) -> Result<String, String> {
    let CallContext { session, settings, taint, .. } = &call.context;
    let scope = scope(&call.context)?;
    // So that no note can pass for another part of the prompt.
    let text = on_one_line(&settings.secrets.redact(arguments::required(&call.arguments, "text")?));
    let (chars, max_chars) = (text.chars().count(), settings.memory.max_chars);
    if chars > max_chars {
        return Err(format!(
            "Nothing was saved: all notes together may have {max_chars} characters."
        ));
    }
    let (session, taint) = (session.clone(), taint.clone());
    let note = NewNote { scope: scope.clone(), session, at: now, text, taint };
    match store.add_note(note, max_chars).await {
        NoteAdded::Yes => Ok("Saved.".into()),
        NoteAdded::NoRoom { used } => Err(format!(
            "Nothing was saved: your notes are full, with {used} of {max_chars} characters, and this \
             one has {chars}. Make room with `forget_note`, and then save it again. Your notes:\n{}",
            list(&standing(store, &scope).await?, taints)
        )),
    }
}

pub(super) async fn forget(
    store: &dyn MemoryStore,
    call: &Admitted,
    taints: &mut Taints,
) -> Result<String, String> {
    let scope = scope(&call.context)?;
    let wanted = on_one_line(arguments::required(&call.arguments, "text")?);
    let notes = standing(store, &scope).await?;
    // Models copy a note with its dash.
    let words = wanted.strip_prefix("- ").unwrap_or(&wanted).to_lowercase();
    let mut found: Vec<_> =
        notes.iter().filter(|note| note.text.to_lowercase().contains(&words)).collect();
    if let Some(exact) =
        notes.iter().find(|note| note.text == wanted || note.text.to_lowercase() == words)
    {
        found = vec![exact];
    }
    let cause = match found[..] {
        [note] => {
            // If it has just been removed from another topic, it is gone all the same.
            store.remove_note(&scope, &note.text).await;
            taints.extend(note.passed_on());
            return Ok(format!("Removed: {}", note.text));
        }
        [] if notes.is_empty() => return Err("You have no notes.".into()),
        [] => "no note has",
        _ => "several notes have",
    };
    Err(format!("Nothing was removed: {cause} those words. Your notes:\n{}", list(&notes, taints)))
}

fn list(notes: &[Note], taints: &mut Taints) -> String {
    taints.extend(notes.iter().filter_map(Note::passed_on));
    list_notes(notes)
}

pub(super) fn scope(context: &CallContext) -> Result<MemoryScope, String> {
    match &context.principal {
        Principal::Person(person) => Ok(MemoryScope::of(&context.session, person)),
        _ => Err("There is no memory here.".into()),
    }
}

async fn standing(store: &dyn MemoryStore, scope: &MemoryScope) -> Result<Vec<Note>, String> {
    Ok(store.notes(scope, None).await.map_err(unreadable)?.0)
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
pub(super) fn unreadable(cause: Unreadable) -> String {
    error!("{cause}");
    "Your memory cannot be read just now.".into()
}
