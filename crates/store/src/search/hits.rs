//! Reading the best messages and their neighbours from the journal.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, Result};
use turngate_gateway::types::{Entry, Said};
use turngate_gateway::util::text::first_chars;

use super::index::MAX_SEQ;
use super::span::{Message, Spans};
use super::words;
use crate::tables;

pub(super) const MAX_HITS: usize = 5;
/// On either side of a hit.
pub(super) const NEIGHBOURS: usize = 2;
const MAX_CHARS: usize = 600;
/// How much of a cut message comes before the first word that was found.
const LEAD_CHARS: usize = 150;

pub(super) fn read(
    db: &Connection,
    spans: &Spans,
    best_first: &[i64],
    words: &[String],
) -> Result<Vec<Vec<Said>>> {
    let mut shown = HashSet::new();
    let mut hits = Vec::new();
    for id in best_first {
        if hits.len() == MAX_HITS {
            break;
        }
        if shown.contains(id) {
            continue;
        }
        let Some(found) = spans.around(db, *id, NEIGHBOURS)? else { continue };
        let mut hit = Vec::new();
        for message in found.before.iter().rev().chain([&found.own]).chain(&found.after) {
            if shown.insert(message.id) {
                hit.extend(said(db, message, words)?);
            }
        }
        if !hit.is_empty() {
            hits.push(hit);
        }
    }
    Ok(hits)
}

fn said(db: &Connection, message: &Message, words: &[String]) -> Result<Option<Said>> {
    let mut query = db.prepare_cached("SELECT seq, turn, at, event FROM events WHERE seq = ?")?;
    let entry = query.query_one([message.id & MAX_SEQ], tables::entry).optional()?.flatten();
    let Some(Entry { event, .. }) = entry else { return Ok(None) };
    Ok(event.said().map(|(_, text)| Said {
        at: message.at,
        author: event.author(),
        text: excerpt(text, words),
        taint: event.answer_taint(),
    }))
}

/// The text, or the part of it that has the most of `words`.
fn excerpt(text: &str, words: &[String]) -> String {
    if first_chars(text, MAX_CHARS).len() == text.len() {
        return text.into();
    }
    let found = text.floor_char_boundary(densest(text, words));
    let lead = text[..found].char_indices().rev().take(LEAD_CHARS).last();
    let start = lead.map_or(0, |(at, _)| at);
    let part = first_chars(&text[start..], MAX_CHARS);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{part}{}", mark(start > 0), mark(start + part.len() < text.len()))
}

/// The offset of the word that the most different ones closely follow.
fn densest(text: &str, words: &[String]) -> usize {
    let mut last_seen = vec![None; words.len()];
    let (mut most, mut best) = (0, 0);
    words::visit(text, |offset, word| {
        let Some(which) = words.iter().position(|it| it == word) else { return };
        last_seen[which] = Some(offset);
        let near =
            last_seen.iter().flatten().filter(|it| offset < *it + MAX_CHARS - 2 * LEAD_CHARS);
        if near.clone().count() > most {
            (most, best) = (near.clone().count(), near.min().copied().unwrap_or(offset));
        }
    });
    best
}
