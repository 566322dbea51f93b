//! Chooses what a history can do without. Nothing changes until the choice is recorded as a
//! [`Shrink`], which the history then applies like any other event.

use super::History;
use super::exchange::Exchange;
use crate::types::{Item, Shrink, TurnId};

/// Below this a result says too little to be worth cutting further.
const MIN_RESULT_BYTES: usize = 200;

/// The oldest turns, which could be replaced by a summary.
pub(crate) struct Cut {
    pub(crate) keep_from: TurnId,
    pub(crate) earlier_summary: String,
    pub(crate) items: Vec<Item>,
}

/// The turns that a cut never takes.
#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// The running turn, and those that it took over.
    OpenTurns,
    NewestTurn,
}

/// What has to go so that `bytes` are enough. None if nothing would go.
pub(crate) fn cut_to_fit(history: &History, bytes: usize, keep: Keep) -> Option<Cut> {
    let turns = &history.turns;
    let mut total = 0;
    let mut fitting = 0;
    for turn in turns.iter().rev() {
        total += turn.bytes();
        if total > bytes {
            break;
        }
        fitting += 1;
    }
    // A `/retry` has no input of its own.
    let newest = turns.iter().rposition(Exchange::has_input)?;
    let latest = match keep {
        Keep::OpenTurns => history.first_open(),
        Keep::NewestTurn => newest,
    };
    let first = (turns.len() - fitting).min(latest);
    let kept = (first..=latest).find(|&at| turns[at].has_input())?;
    if kept == 0 {
        return None;
    }
    Some(Cut {
        keep_from: turns[kept].id,
        earlier_summary: history.summary.to_string(),
        items: turns.range(..kept).flat_map(Exchange::items).collect(),
    })
}

/// Drops all but the running turn and those that it took over. None if there is no more.
pub(crate) fn without_the_past(history: &History) -> Option<Shrink> {
    only_from(history, history.first_open())
}

/// None if there is no summary, or it is too small a part to be what does not fit.
pub(crate) fn without_summary(history: &History) -> Option<Shrink> {
    if history.summary.len() * 4 > history.bytes() { only_from(history, 0) } else { None }
}

pub(crate) fn with_pdfs_as_text(history: &History) -> Option<Shrink> {
    history.has_pdf_with_text().then_some(Shrink::Pdfs)
}

pub(crate) fn without_media(history: &History) -> Option<Shrink> {
    if history.has_media() { Some(Shrink::Media) } else { None }
}

fn only_from(history: &History, first: usize) -> Option<Shrink> {
    if first == 0 && history.summary.is_empty() {
        return None;
    }
    let keep_from = history.turns.get(first)?.id;
    Some(Shrink::Turns { keep_from, summary: "".into(), excerpt: true })
}

/// Cuts tools' results so that `bytes` are enough, or as nearly as can be. None if no result would
/// get shorter.
pub(crate) fn with_shorter_results(history: &History, bytes: usize) -> Option<Shrink> {
    let excess = history.bytes().saturating_sub(bytes);
    Some(Shrink::Results { bytes: length_that_saves(excess, &result_lengths(history))? })
}

/// The same for the results that the model has read, which keep at least `min_bytes` between them.
pub(crate) fn with_shorter_earlier_results(
    history: &History,
    bytes: usize,
    min_bytes: usize,
) -> Option<Shrink> {
    let mut lengths = result_lengths(history);
    lengths.truncate(lengths.len().saturating_sub(history.unread_results()));
    let spare = lengths.iter().sum::<usize>().saturating_sub(min_bytes);
    let excess = history.bytes().saturating_sub(bytes).min(spare);
    Some(Shrink::EarlierResults { bytes: length_that_saves(excess, &lengths)? })
}

fn result_lengths(history: &History) -> Vec<usize> {
    let results = history.items().into_iter().filter(|item| matches!(item, Item::Result { .. }));
    results.filter_map(|item| Some(item.content()?.text.len())).collect()
}

fn length_that_saves(excess: usize, lengths: &[usize]) -> Option<usize> {
    let longest = *lengths.iter().max()?;
    let saves = |cap: usize| lengths.iter().map(|length| length.saturating_sub(cap)).sum::<usize>();
    let mut cap = longest;
    while cap > MIN_RESULT_BYTES && saves(cap) < excess {
        cap = cap / 4 * 3;
    }
    let cap = cap.max(MIN_RESULT_BYTES);
    if cap < longest { Some(cap) } else { None }
}
