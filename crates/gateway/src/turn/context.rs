//! Keeping a request within the model's context.

use std::fmt::Write;

use tokio::time::{Instant, timeout_at};
use tracing::info;

use super::attempt::Attempt;
use super::{Phase, Turn};
use crate::ports::{Measure, ModelRequest};
use crate::session::Session;
use crate::state::history::Cut;
use crate::types::{Event, FailureKind, Item, Shrink, TurnId};

/// Low for English and about right for code and CJK, so estimates err on the safe side.
const BYTES_PER_TOKEN: usize = 3;
const MAX_SUMMARY: usize = 12_000;
/// A smaller history is always left to a model to summarise.
const MIN_HISTORY_BOUND: usize = 1 << 20;
/// Below this, a line of a transcript says nothing, and older lines go instead.
const MIN_LINE: usize = 80;
const SUMMARISE: &str = "Summarise the conversation above for your own later use, in a few \
                         sentences. Keep names, facts, decisions and open tasks.";

/// An estimate, for text that no provider has counted.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// Turns that end before they ask a model, as over a spent budget or in a flood, never make room.
/// So a history that has far outgrown every model's context loses its oldest turns to excerpts.
pub(crate) fn bound_history(session: &Session, turn: TurnId) {
    let Some(bytes) = session.read(|state| state.history.bytes_if_uncompacted()) else { return };
    let tokens = session.shared.settings().models().map(|model| model.context_tokens).max();
    let bound = tokens.unwrap_or(0).saturating_mul(2 * BYTES_PER_TOKEN).max(MIN_HISTORY_BOUND);
    if bytes > bound
        && let Some(cut) = session.read(|state| state.history.cut_to_fit(bound / 16, false))
    {
        let summary = transcript(&cut, MAX_SUMMARY).into();
        let shrink = Shrink::Turns { keep_from: cut.keep_from, summary, excerpt: true };
        session.record(turn, Event::Shrunk(shrink));
    }
}

impl Turn<'_> {
    pub(super) fn request_bytes(&self) -> usize {
        self.fixed_bytes + self.history_bytes()
    }

    fn history_bytes(&self) -> usize {
        self.session.read(|state| state.history.bytes())
    }

    /// Compacts once the request would fill 80% of the context. It frees half of the room at a
    /// time, so that the prefix, and with it the provider's cache, rarely changes.
    pub(super) async fn make_room(&self) {
        let usable = self.model().0.context_tokens.saturating_mul(BYTES_PER_TOKEN) / 5 * 4;
        // Even where the tools seem to fill the window, only the model can say that they do.
        let room = usable.saturating_sub(self.fixed_bytes).max(usable / 4);
        if self.history_bytes() > room {
            self.summarise_oldest(room, true).await;
        }
        if self.history_bytes() > room {
            self.cut_results(room / 4 * 3);
        }
    }

    /// Makes a history smaller that the model found too long. False if there is no way left.
    pub(super) async fn shrink_history(&self) -> bool {
        let bytes = self.history_bytes();
        self.summarise_oldest(bytes / 4 * 3, true).await
            || self.cut_results(bytes / 2)
            || self.summarise_oldest(bytes / 4 * 3, false).await
            || self.drop_media()
            || self.drop_summary()
    }

    pub(super) fn drop_media(&self) -> bool {
        self.shrink(self.session.read(|state| state.history.has_media()).then_some(Shrink::Media))
    }

    fn drop_summary(&self) -> bool {
        self.shrink(self.session.read(|state| state.history.without_summary()))
    }

    fn cut_results(&self, room: usize) -> bool {
        let cap = self.session.read(|state| state.history.result_cap_to_fit(room));
        self.shrink(cap.map(|bytes| Shrink::Results { bytes }))
    }

    pub(super) fn shrink(&self, how: Option<Shrink>) -> bool {
        how.map(|how| self.session.record(self.id, Event::Shrunk(how))).is_some()
    }

    /// Puts a summary in place of the oldest turns, so that about half of `room` is left in use.
    async fn summarise_oldest(&self, room: usize, whole: bool) -> bool {
        let Some(cut) = self.session.read(|state| state.history.cut_to_fit(room / 8 * 3, whole))
        else {
            return false;
        };
        self.control.enter(Phase::Summarising);
        let most = MAX_SUMMARY.min(room / 8);
        let written = self.ask_for_summary(transcript(&cut, room / 4 * 3)).await;
        let excerpt = written.is_none();
        info!(items = cut.items.len(), excerpt, "compacted the conversation");
        let summary =
            written.map_or_else(|| transcript(&cut, most), |text| clip(&text, most).into());
        self.shrink(Some(Shrink::Turns {
            keep_from: cut.keep_from,
            summary: summary.into(),
            excerpt,
        }))
    }

    /// In a third of the time that is left, and not at all over a spent budget.
    async fn ask_for_summary(&self, transcript: String) -> Option<String> {
        let mut history = [Item::User(format!("{transcript}\n{SUMMARISE}").into())];
        let (until, mut retried) = (Instant::now() + self.control.time_left() / 3, false);
        while self.session.token_or_cost_limit(&self.payer).is_none() {
            let upload = timeout_at(until, self.prepare_upload(&mut history, 0)).await.ok()?;
            let upload = Some(&upload);
            let request =
                ModelRequest { system: "", history: &history, tools: &[], may_call: false, upload };
            let attempt = Attempt::begin(self, transcript.len());
            let failure = match timeout_at(until, attempt.send(request)).await.ok()? {
                Ok(reply) => {
                    attempt.summarised(reply.usage);
                    return Some(reply.text).filter(|text| !text.trim().is_empty());
                }
                Err(failure) => failure,
            };
            attempt.failed(&failure, None);
            match failure.kind {
                FailureKind::Transient if !retried && failure.retry_after.is_none() => {
                    retried = true;
                    self.session.measure(Measure::Retry { model: &self.model().0.name });
                }
                FailureKind::Quota | FailureKind::Unauthorized | FailureKind::Transient
                    if self.has_fallback() =>
                {
                    self.fall_back();
                }
                _ => break,
            }
        }
        None
    }
}

/// The turns that go as plain text of at most `bytes`: every line clipped, and the oldest left out
/// if that is not enough. It needs no model, so it also serves where no summary can be had.
fn transcript(cut: &Cut, bytes: usize) -> String {
    let mut text = clip(&cut.earlier_summary, bytes / 3).to_owned();
    let lines = cut.items.iter().flat_map(|item| match item {
        Item::User(content) => vec![("User", &*content.text)],
        Item::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| (&*call.name, &*call.arguments));
            [("Assistant", &*reply.text)].into_iter().chain(calls).collect()
        }
        Item::Result { content, .. } => vec![("Result", &*content.text)],
    });
    let lines: Vec<_> = lines.filter(|(_, line)| !line.trim().is_empty()).collect();
    let room = bytes - text.len();
    let shown = &lines[lines.len().saturating_sub((room / MIN_LINE).max(1))..];
    for (number, (speaker, line)) in shown.iter().enumerate() {
        // What a short line leaves over goes to the later ones.
        let share = bytes.saturating_sub(text.len()) / (shown.len() - number);
        _ = write!(text, "\n{speaker}: {}", clip(line, share.saturating_sub(speaker.len() + 3)));
    }
    text
}

fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
