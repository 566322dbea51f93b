//! Tables, which neither platform has: a grid in a code block, or one record for each row.

use std::mem;

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use crate::styled::{Kind, MAX_LAYOUT_BYTES, Mark, Style, Styled};

/// The columns of fixed-width text that a phone shows before it wraps or scrolls.
const MAX_GRID_WIDTH: usize = 44;
/// After the first record, a heading is cut to this, which keeps the output linear in the input.
const MAX_LABEL_BYTES: usize = 80;
const DIVIDER: &str = " | ";

pub(crate) struct Table {
    alignments: Vec<Alignment>,
    /// The headings come first.
    rows: Vec<Vec<Styled>>,
    row: Vec<Styled>,
    /// Where the latest cell ended in the source.
    cell_end: usize,
}

impl Table {
    pub(crate) fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, rows: Vec::new(), row: Vec::new(), cell_end: 0 }
    }

    pub(crate) fn end_cell(&mut self, cell: Styled, end: usize) {
        self.row.push(cell);
        self.cell_end = end;
    }

    /// The parser drops cells that have no heading, so they are taken from `source`, which ends
    /// where the row does.
    pub(crate) fn end_row(&mut self, source: &str) {
        let surplus = source.get(self.cell_end..).unwrap_or_default();
        let surplus = surplus.trim_matches(|c: char| c == '|' || c.is_whitespace());
        if let Some(last) = self.row.last_mut()
            && !surplus.is_empty()
        {
            last.push(&format!("{DIVIDER}{surplus}"), Style::default());
        }
        self.rows.push(mem::take(&mut self.row));
    }

    /// `None` if it would be too long.
    pub(crate) fn lay_out(self) -> Option<Styled> {
        let mut widths = vec![1; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        let total: usize = widths.iter().map(|width| width + DIVIDER.len()).sum();
        if total <= MAX_GRID_WIDTH + DIVIDER.len()
            && self.rows.iter().flatten().all(is_plain_enough_for_code)
        {
            if total * self.rows.len() <= MAX_LAYOUT_BYTES {
                Some(self.grid(&widths))
            } else {
                None
            }
        } else {
            self.records()
        }
    }

    fn grid(&self, widths: &[usize]) -> Styled {
        let line = |row: &Vec<Styled>| {
            let columns = row.iter().zip(widths).zip(&self.alignments);
            let cells = columns.map(|((cell, &width), &side)| pad(&cell.text, width, side));
            cells.collect::<Vec<_>>().join(DIVIDER).trim_end().to_owned()
        };
        let mut lines: Vec<_> = self.rows.iter().map(line).collect();
        let rules: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
        lines.insert(lines.len().min(1), rules.join("-+-"));
        let mut out = Styled::default();
        out.push(&lines.join("\n"), Style::of(Kind::CodeBlock));
        out
    }

    fn records(&self) -> Option<Styled> {
        let mut out = Styled::default();
        let Some((headings, rows)) = self.rows.split_first() else { return Some(out) };
        // The first record names every heading, even over an empty cell, so that none is lost.
        for (column, heading) in headings.iter().enumerate() {
            let cell = rows.first().and_then(|row| row.get(column));
            field(&mut out, heading, usize::MAX, cell.unwrap_or(&Styled::default()));
        }
        for row in rows.iter().skip(1) {
            out.push("\n", Style::default());
            for (heading, cell) in headings.iter().zip(row).filter(|it| !it.1.text.is_empty()) {
                field(&mut out, heading, MAX_LABEL_BYTES, cell);
            }
            if out.text.len() > MAX_LAYOUT_BYTES {
                return None;
            }
        }
        Some(out)
    }
}

/// Whether `cell` means the same without its styles.
fn is_plain_enough_for_code(cell: &Styled) -> bool {
    !cell.text.contains(['\n', '\t'])
        && cell.styles.iter().all(|style| {
            style.target.is_none()
                && style.kind != Kind::Atom
                && !style.has(Mark::Spoiler)
                && !style.has(Mark::Strike)
        })
}

fn pad(text: &str, width: usize, alignment: Alignment) -> String {
    let spare = width - text.width();
    let left = match alignment {
        Alignment::None | Alignment::Left => 0,
        Alignment::Center => spare / 2,
        Alignment::Right => spare,
    };
    format!("{}{text}{}", " ".repeat(left), " ".repeat(spare - left))
}

fn field(out: &mut Styled, heading: &Styled, max_label: usize, cell: &Styled) {
    let label = heading.all().get(0..heading.text.floor_char_boundary(max_label));
    let start = out.text.len();
    out.append(label);
    for style in &mut out.styles[start..] {
        style.marks[Mark::Bold as usize] = true;
    }
    if label.text.len() < heading.text.len() {
        out.push("…", Style::default());
    }
    if !label.text.is_empty() && !cell.text.is_empty() {
        out.push(": ", Style::default());
    }
    out.append(cell.all());
    out.push("\n", Style::default());
}
