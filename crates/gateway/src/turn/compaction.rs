//! Keeping a request within the model's context.

use std::fmt::Write;

use tokio::time::{Instant, timeout_at};
use tracing::info;

use super::TurnContext;
use super::attempt::{self, Attempt};
use super::models::{Models, RetryPolicy};
use crate::policy::Agent;
use crate::ports::ModelRequest;
use crate::runtime::{Phase, SessionLog};
use crate::state::History;
use crate::state::shrink::{self, Cut, Keep};
use crate::types::{BYTES_PER_TOKEN, Event, Item, Shrink, TurnId};
use crate::util::text::first_bytes;

/// No text is denser than this. What a provider counts beyond it is files, or its own additions.
const MIN_BYTES_PER_1000_TOKENS: usize = 1500;
/// The count of a smaller request is mostly the provider's own additions.
const MIN_COUNTED_BYTES: usize = 3000;
/// Only a history that takes this part of the window is summarised for a count.
const MIN_SUMMARISED_SHARE: usize = 32;
const MAX_SUMMARY_BYTES: usize = 12_000;
/// A smaller history is always left to a model to summarise.
const MIN_HISTORY_BOUND: usize = 1 << 20;
/// Below this, a line of a transcript says nothing, and older lines go instead.
const MIN_LINE_BYTES: usize = 80;
const SUMMARISE: &str = "Summarise the conversation above for your own later use, in a few \
                         sentences. Keep names, facts, decisions and open tasks.";

/// Turns that end before they ask a model, as over a spent budget or in a flood, never make room.
/// So a history that has far outgrown every model's context loses its oldest turns to excerpts.
pub(crate) fn bound_history(log: &SessionLog, agent: &Agent, turn: TurnId) {
    let Some(bytes) = log.read(|state| state.history.bytes_if_uncompacted()) else { return };
    let tokens = agent.models.iter().map(|model| model.settings.context_tokens).max();
    let bound = tokens.unwrap_or(0).saturating_mul(2 * BYTES_PER_TOKEN).max(MIN_HISTORY_BOUND);
    if bytes > bound
        && let Some(cut) =
            log.read(|state| shrink::cut_to_fit(&state.history, bound / 16, Keep::NewestTurn))
    {
        let summary = transcript(&cut, MAX_SUMMARY_BYTES).into();
        let shrink = Shrink::Turns { keep_from: cut.keep_from, summary, excerpt: true };
        log.record(turn, Event::Shrunk(shrink));
    }
}

/// Compacts once the request would fill 80% of the context. It frees half of the room at a time, so
/// that the prefix, and with it the provider's cache, rarely changes.
pub(super) async fn make_room(
    turn: &TurnContext<'_>,
    models: &mut Models<'_>,
    preamble_bytes: usize,
) {
    let window = models.current().settings.context_tokens;
    let bytes = turn.history_bytes();
    let Room { bytes: room, is_counted_full } =
        turn.history(|it| Room::of(it, bytes, window, preamble_bytes));
    if bytes <= room && !is_counted_full {
        return;
    }
    summarise_oldest(turn, models, room, room.min(bytes), Keep::OpenTurns).await;
    if turn.history_bytes() > room {
        apply(turn, |it| shrink::with_shorter_earlier_results(it, room / 8 * 3, room / 8));
    }
    if turn.history_bytes() > room {
        apply(turn, |history| shrink::with_shorter_results(history, room / 4 * 3));
    }
}

/// What a history may take of a model's window.
struct Room {
    bytes: usize,
    /// By the provider's count it takes more already, whatever its bytes are.
    is_counted_full: bool,
}

impl Room {
    /// A count only ever takes room away, since some servers leave out what they cached or dropped.
    fn of(history: &History, history_bytes: usize, window: usize, preamble_bytes: usize) -> Self {
        let usable_tokens = window / 5 * 4;
        let mut bytes_per_1000 = BYTES_PER_TOKEN * 1000;
        let mut is_counted_full = false;
        if let Some(count) = history.last_count() {
            let tokens = usize::try_from(count.tokens).unwrap_or(usize::MAX).max(1);
            let counted = (preamble_bytes + history_bytes).saturating_sub(count.bytes_since);
            if counted >= MIN_COUNTED_BYTES {
                bytes_per_1000 =
                    (counted * 1000 / tokens).clamp(MIN_BYTES_PER_1000_TOKENS, bytes_per_1000);
            }
            let now = tokens.saturating_add(count.bytes_since * 1000 / bytes_per_1000);
            // A summary of a few lines frees nothing, whatever else the provider has counted.
            let is_worth_a_summary = || {
                history.has_media()
                    || history_bytes / BYTES_PER_TOKEN > window / MIN_SUMMARISED_SHARE
            };
            is_counted_full = now > usable_tokens
                && tokens > counted.div_ceil(BYTES_PER_TOKEN)
                && is_worth_a_summary();
        }
        let usable = usable_tokens.saturating_mul(bytes_per_1000) / 1000;
        // Even where the tools seem to fill the window, only the model can say that they do.
        Self { bytes: usable.saturating_sub(preamble_bytes).max(usable / 4), is_counted_full }
    }
}

/// Makes a history smaller that the model found too long, in the first way that works. False if
/// there is no way left.
pub(super) async fn shrink_after_overflow(turn: &TurnContext<'_>, models: &mut Models<'_>) -> bool {
    let bytes = turn.history_bytes();
    let room = bytes / 4 * 3;
    summarise_oldest(turn, models, room, room, Keep::OpenTurns).await
        || apply(turn, |history| shrink::with_shorter_results(history, bytes / 2))
        || summarise_oldest(turn, models, room, room, Keep::NewestTurn).await
        || apply(turn, shrink::with_pdfs_as_text)
        || apply(turn, shrink::without_media)
        || apply(turn, shrink::without_summary)
}

/// Shrinks the history as `choose` says. False if it finds nothing to do.
pub(super) fn apply(
    turn: &TurnContext<'_>,
    choose: impl FnOnce(&History) -> Option<Shrink>,
) -> bool {
    let Some(how) = turn.history(choose) else { return false };
    turn.record(Event::Shrunk(how));
    true
}

/// Puts a summary in place of the oldest turns, so that about half of `full` is left in use. The
/// summary and the request for it fit in `room`. False if no turn can go.
async fn summarise_oldest(
    turn: &TurnContext<'_>,
    models: &mut Models<'_>,
    room: usize,
    full: usize,
    keep: Keep,
) -> bool {
    let Some(cut) = turn.history(|history| shrink::cut_to_fit(history, full / 8 * 3, keep)) else {
        return false;
    };
    turn.progress.enter(Phase::Summarising);
    let max_bytes = MAX_SUMMARY_BYTES.min(room / 8);
    let written = ask_for_summary(turn, models, transcript(&cut, room / 4 * 3)).await;
    let excerpt = written.is_none();
    info!(items = cut.items.len(), excerpt, "compacted the conversation");
    let summary = match written {
        Some(text) => first_bytes(&text, max_bytes).into(),
        None => transcript(&cut, max_bytes).into(),
    };
    turn.record(Event::Shrunk(Shrink::Turns { keep_from: cut.keep_from, summary, excerpt }));
    true
}

/// The request gets a third of the time that is left, and is not made over a spent budget.
async fn ask_for_summary(
    turn: &TurnContext<'_>,
    models: &mut Models<'_>,
    transcript: String,
) -> Option<String> {
    let mut history = [Item::User(format!("{transcript}\n{SUMMARISE}").into())];
    let until = Instant::now() + turn.deadline.time_left() / 3;
    let mut policy = RetryPolicy::for_summary();
    while turn.budgets.limit_on_requests(&turn.payer).is_none() {
        let upload =
            timeout_at(until, attempt::prepare_upload(turn, &mut history, 0)).await.ok()?;
        let upload = Some(&upload);
        let request = ModelRequest {
            system: "",
            history: &history,
            tools: &[],
            may_call: false,
            has_fallback: false,
            upload,
        };
        let began = Instant::now();
        let attempt = Attempt::begin(turn, models.current(), transcript.len());
        match timeout_at(until, attempt.send(request)).await.ok()? {
            Ok(reply) => {
                attempt.summarised(reply.usage);
                return if reply.text.trim().is_empty() { None } else { Some(reply.text) };
            }
            Err(failure) => {
                attempt.failed(&failure, None);
                models.retry(turn, &mut policy, &failure, began.elapsed()).await.ok()?;
            }
        }
    }
    None
}

/// The turns that go, as plain text of at most `bytes`: every line is cut, and the oldest are left out
/// if that is not enough. It needs no model, so it also serves where no summary can be had.
fn transcript(cut: &Cut, bytes: usize) -> String {
    let mut text = first_bytes(&cut.earlier_summary, bytes / 3).to_owned();
    let lines = cut.items.iter().flat_map(|item| match item {
        Item::User(content) => vec![("User", &*content.text)],
        Item::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| (&*call.name, &*call.arguments));
            [("Assistant", &*reply.text)].into_iter().chain(calls).collect()
        }
        Item::Result { content, .. } => vec![("Result", &*content.text)],
    });
    let lines: Vec<_> = lines.filter(|(_, line)| !line.trim().is_empty()).collect();
    let least = |(speaker, line): &(&str, &str)| MIN_LINE_BYTES.min(speaker.len() + 3 + line.len());
    let mut reserved: usize = lines.iter().map(least).sum();
    let mut shown = &lines[..];
    while shown.len() > 1 && reserved > bytes - text.len() {
        reserved -= least(&shown[0]);
        shown = &shown[1..];
    }
    for (number, entry @ (speaker, line)) in shown.iter().enumerate() {
        // What a short line leaves over goes to the later ones.
        let left = bytes.saturating_sub(text.len());
        let share = left.min(least(entry) + left.saturating_sub(reserved) / (shown.len() - number));
        reserved -= least(entry);
        _ = write!(
            text,
            "\n{speaker}: {}",
            first_bytes(line, share.saturating_sub(speaker.len() + 3))
        );
    }
    text
}
