//! Telling a turn where it runs, which servers are down, and what its notes say.
//!
//! Each is recorded only when the history does not have it already, so a request begins as the last did.

use tracing::warn;

use super::{Preamble, TurnParts};
use crate::types::command::TriggerKind;
use crate::types::{
    Briefing, Event, LinesFrom, MemoryScope, Note, NotesVersion, Principal, Trigger,
};

/// Puts the notes in the system prompt, and adds what else is news to the input, unless the model has
/// had that as it stands.
pub(super) async fn brief(parts: &TurnParts, preamble: &mut Preamble) {
    add_news(parts, preamble, !parts.open.tally.has_asked).await;
}

/// A summary may have taken the place of the turns that held the briefings. It has spoiled the
/// provider's cache anyway.
pub(super) async fn renew_after_summary(parts: &TurnParts, preamble: &mut Preamble) {
    if parts.log.read(|state| {
        state.turn(parts.open.id).is_some_and(|it| it.tally.summaries > preamble.summaries)
    }) {
        Box::pin(add_news(parts, preamble, true)).await;
    }
}

async fn add_news(parts: &TurnParts, preamble: &mut Preamble, may_add: bool) {
    let TurnParts { open, agent, log, router, .. } = parts;
    let mut news = Briefing::default();
    // A `/retry` has no input of its own to add to.
    if may_add && open.trigger.kind == TriggerKind::Prompt {
        if open.trigger.place_info.is_thread() {
            Box::pin(add_first_post(parts, &mut news)).await;
        }
        let told = log.read(|state| state.history.told(|it| it.place.clone()));
        // A trigger that does not know the place's name would only tell less.
        let may_be_news = told.is_none() || !open.trigger.place_info.name.is_empty();
        news.place =
            may_be_news.then(|| place(&open.trigger)).filter(|it| Some(it) != told.as_ref());

        let told = log.read(|state| state.history.told(|it| it.servers_down.clone()));
        let down = router.servers_down(&agent.settings);
        news.servers_down = Some(down).filter(|down| *down != told.unwrap_or_default());
    }
    let told = log.read(|state| state.history.told(|it| it.notes));
    let (notes, version) = notes(parts, told).await.unzip();
    let notes = notes.unwrap_or_default();
    if told.is_none() {
        news.notes = version;
        news.taints = notes.iter().filter_map(Note::passed_on).collect();
    }
    if news != Briefing::default() {
        log.record(open.id, Event::Briefed(news.into()));
    }
    preamble.set_notes(&notes);
    preamble.summaries = log.read(|state| state.turn(open.id).map_or(0, |it| it.tally.summaries));
}

/// Such as `the channel "general" on Discord`.
fn place(trigger: &Trigger) -> String {
    let place = match trigger.principal.requester() {
        None => "a chat".into(),
        Some(person) if person.is_dm => "a private chat".into(),
        Some(_) => trigger.place_info.for_model(),
    };
    let mut letters = trigger.place.platform.chars();
    let initial = letters.next().unwrap_or_default().to_uppercase();
    format!("{place} on {initial}{}", letters.as_str())
}

async fn add_first_post(
    TurnParts { open, agent, log, lines, .. }: &TurnParts,
    news: &mut Briefing,
) {
    if log.read(|state| state.history.told(|it| it.is_thread_looked_up.then_some(()))).is_some() {
        return;
    }
    // A thread that was opened for this turn begins with its input.
    if open.trigger.opened_from.is_none() {
        // The post is what the thread is about, so anyone's is read unless the operator says whose.
        let from = agent.settings.channel_history.map_or(LinesFrom::Everyone, |it| it.from);
        let post = match lines.first_post(&open.trigger.place, from).await {
            Ok(post) => post,
            Err(cause) => return warn!("the turn goes without the thread's first post: {cause}"),
        };
        news.first_post =
            post.filter(|post| !log.read(|state| state.history.has_message(&post.id)));
    }
    news.is_thread_looked_up = true;
}

async fn notes(
    parts: &TurnParts,
    version: Option<NotesVersion>,
) -> Option<(Vec<Note>, NotesVersion)> {
    let TurnParts { open, agent, log, memories, .. } = parts;
    let Principal::Person(person) = &open.trigger.principal else { return None };
    if !agent.settings.memory.notes || version == Some(NotesVersion::EMPTY) {
        return None;
    }
    let found = memories.notes(&MemoryScope::of(&log.id, person), version).await;
    found.inspect_err(|cause| warn!("the turn goes without its notes: {cause}")).ok()
}
