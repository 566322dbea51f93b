//! Words and lines from placed glyphs. Drawing order is kept, since it usually follows columns.

use unicode_normalization::UnicodeNormalization;

use super::glyphs::Glyph;
use crate::output::{Output, Step};

// Distances are in font heights.
const MIN_LINE_DISTANCE: f64 = 0.6;
const MIN_SPACE: f64 = 0.15;
const MAX_LETTER_SPACING: f64 = 0.6;
const MIN_COLUMN_GAP: f64 = 1.5;
/// Bold is sometimes made by drawing a glyph twice, this close.
const MAX_OVERPRINT_DISTANCE: f64 = 0.08;

pub(super) fn write(mut glyphs: Vec<Glyph>, out: &mut Output) -> Step {
    glyphs.dedup_by(|next, last| {
        next.text == last.text
            && next.start.distance(last.start) < MAX_OVERPRINT_DISTANCE * last.em.length()
    });
    for line in glyphs.chunk_by_mut(is_on_one_line) {
        for piece in pieces(line) {
            // Ligatures and Arabic letter shapes become the letters that they stand for.
            if piece.starts_with(|c| matches!(c, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}'))
            {
                out.words(&piece.nfkc().collect::<String>())?;
            } else {
                out.words(piece)?;
            }
        }
        out.end_line();
    }
    Ok(())
}

fn is_on_one_line(last: &Glyph, next: &Glyph) -> bool {
    let across = last.em.normalize().cross(next.start - last.start).abs();
    across < MIN_LINE_DISTANCE * last.em.length().max(next.em.length())
}

/// The line's glyphs and the gaps between them, in reading order.
fn pieces(line: &mut [Glyph]) -> Vec<&str> {
    let right_to_left = line.iter().filter(|glyph| is_right_to_left(&glyph.text)).count();
    if right_to_left > 0 {
        let direction = line[0].em;
        let place = |glyph: &Glyph| direction.dot(glyph.start.to_vec2());
        line.sort_by(|a, b| place(a).total_cmp(&place(b)));
    }
    let mut pieces = Vec::new();
    let mut last: Option<&Glyph> = None;
    for word in line.split_inclusive(|glyph| glyph.text == " ") {
        // Where spaces are drawn, a distance that all letters of a word keep is no space.
        let distances = word.windows(2).map(|pair| distance(&pair[0], &pair[1]));
        let spacing = if word.len() < line.len() && word.len() > 2 {
            distances.fold(MAX_LETTER_SPACING, f64::min).max(0.0)
        } else {
            0.0
        };
        for glyph in word {
            pieces.extend(last.and_then(|last| gap(last, glyph, spacing)));
            pieces.push(&glyph.text);
            last = Some(glyph);
        }
    }
    if right_to_left * 2
        > pieces.iter().filter(|piece| piece.starts_with(char::is_alphabetic)).count()
    {
        pieces.reverse();
        reverse_runs(&mut pieces, is_left_to_right, is_right_to_left);
    } else if right_to_left > 0 {
        reverse_runs(&mut pieces, is_right_to_left, is_left_to_right);
    }
    pieces
}

fn distance(last: &Glyph, next: &Glyph) -> f64 {
    last.em.dot(next.start - last.end) / last.em.length_squared()
}

fn gap(last: &Glyph, next: &Glyph, letter_spacing: f64) -> Option<&'static str> {
    let distance = distance(last, next);
    let is_spaced = last.text.ends_with(' ') || next.text.starts_with(' ');
    if distance.abs() > MIN_COLUMN_GAP {
        Some("\t")
    } else if distance > letter_spacing + MIN_SPACE && !is_spaced {
        Some(" ")
    } else {
        None
    }
}

/// Reverses each stretch that begins and ends with a member and has no `is_end` piece inside.
fn reverse_runs(pieces: &mut [&str], is_member: fn(&str) -> bool, is_end: fn(&str) -> bool) {
    for run in pieces.split_mut(|piece| is_end(piece)) {
        if let Some(first) = run.iter().position(|piece| is_member(piece))
            && let Some(last) = run.iter().rposition(|piece| is_member(piece))
        {
            run[first..=last].reverse();
        }
    }
}

fn is_right_to_left(piece: &str) -> bool {
    piece.starts_with(|c: char| {
        matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
            && !c.is_numeric()
    })
}

fn is_left_to_right(piece: &str) -> bool {
    piece.starts_with(char::is_alphanumeric) && !is_right_to_left(piece)
}
