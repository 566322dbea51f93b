//! The bounded text that every reader writes, and its layout.

use std::collections::HashSet;
use std::mem;

use crate::{Refusal, Text};

const CELL_BORDER: &str = " | ";
/// A table inside a cell must not seem to add columns to the outer one.
const INNER_CELL_BORDER: &str = "; ";
/// As many as a sheet has columns.
pub(crate) const MAX_COLUMNS: usize = 1 << 14;
const MAX_HEADING_LEVEL: usize = 6;

pub(crate) const HIDDEN_SHEET: &str = "A hidden sheet is left out.";
pub(crate) const HIDDEN_CELLS: &str = "Hidden rows or columns are left out.";

pub(crate) type Step<T = ()> = Result<T, Stop>;

/// Why a reader ends early.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Stop {
    Full,
    Refused(Refusal),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

#[derive(Default)]
pub(crate) struct Output {
    text: String,
    max_bytes: usize,
    /// Breaks and cell borders wait for text, so that empty lines and last cells leave nothing.
    gap: String,
    /// A bullet or a heading's sign, which also waits for text.
    marker: String,
    /// How many rows and asides are open. Each keeps to one line.
    one_line_depth: usize,
    has_words: bool,
    has_picture: bool,
    sections: HashSet<String>,
}

impl Output {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ..Self::default() }
    }

    pub(crate) fn finish(self, ending: Step) -> Result<Text, Refusal> {
        let is_cut = match ending {
            Ok(()) if self.has_words => false,
            Ok(()) if self.has_picture => return Err(Refusal::Scanned),
            Ok(()) => return Err(Refusal::Empty),
            Err(Stop::Full) => true,
            Err(Stop::Refused(Refusal::TooLarge)) if self.has_words => true,
            Err(Stop::Refused(refusal)) => return Err(refusal),
        };
        Ok(Text { text: self.text, is_cut })
    }

    pub(crate) fn has_words(&self) -> bool {
        self.has_words
    }

    /// Writes the document's own words.
    pub(crate) fn words(&mut self, words: &str) -> Step {
        if words.trim().is_empty() {
            if !self.gap.is_empty() || self.text.is_empty() {
                return Ok(());
            }
        } else {
            self.has_words = true;
        }
        self.remark(words)
    }

    /// Writes words of ours, which alone do not make a document worth reading.
    pub(crate) fn remark(&mut self, remark: &str) -> Step {
        let gap = mem::take(&mut self.gap);
        let marker = mem::take(&mut self.marker);
        self.append(if self.text.is_empty() { gap.trim_start() } else { &gap })?;
        self.append(&marker)?;
        for character in remark.chars() {
            match character {
                '\n' | '\t' if self.one_line_depth > 0 => self.append(" ")?,
                '\u{ad}' => {}
                _ if character.is_control() && !matches!(character, '\n' | '\t') => {}
                _ => self.append(character.encode_utf8(&mut [0; 4]))?,
            }
        }
        Ok(())
    }

    fn append(&mut self, text: &str) -> Step {
        let end = text.floor_char_boundary(self.max_bytes - self.text.len());
        self.text.push_str(&text[..end]);
        if end < text.len() { Err(Stop::Full) } else { Ok(()) }
    }

    pub(crate) fn end_line(&mut self) {
        if self.one_line_depth == 0 {
            self.gap.clear();
            self.gap.push('\n');
        } else if self.gap.is_empty() {
            self.gap.push(' ');
        }
    }

    pub(crate) fn end_paragraph(&mut self) {
        self.end_line();
        self.marker.clear();
    }

    pub(crate) fn mark(&mut self, marker: &str) {
        self.marker.push_str(marker);
    }

    pub(crate) fn mark_heading(&mut self, level: usize) {
        if self.one_line_depth == 0 {
            self.mark(&format!("{} ", "#".repeat(level.clamp(1, MAX_HEADING_LEVEL))));
        }
    }

    /// Writes a line such as `[Slide 2]`.
    pub(crate) fn title(&mut self, title: &str) -> Step {
        self.end_paragraph();
        self.remark(&format!("[{title}]"))?;
        self.end_line();
        Ok(())
    }

    pub(crate) fn picture(&mut self, description: &str) -> Step {
        self.saw_picture();
        match description.trim() {
            "" => self.remark("[Picture]"),
            description => self.remark(&format!("[Picture: {}]", description.replace('\n', " "))),
        }
    }

    pub(crate) fn saw_picture(&mut self) {
        self.has_picture = true;
    }

    /// Adds a link's address, unless its label has just shown it.
    pub(crate) fn address(&mut self, address: &str) -> Step {
        let shown = address.trim_start_matches("mailto:").trim_end_matches('/');
        if address.starts_with('#') || self.text.trim_end_matches(['/', ' ']).ends_with(shown) {
            return Ok(());
        }
        self.remark(&format!(" ({address})"))
    }

    /// Writes `[label: …]` within the current line.
    pub(crate) fn aside(&mut self, label: &str, write: impl FnOnce(&mut Self) -> Step) -> Step {
        self.remark(&format!("[{label}:"))?;
        self.one_line_depth += 1;
        self.end_line();
        write(self)?;
        self.one_line_depth -= 1;
        self.gap.clear();
        self.append("]")
    }

    /// Writes a titled section, unless it is empty.
    pub(crate) fn section(&mut self, title: &str, write: impl FnOnce(&mut Self) -> Step) -> Step {
        let before = self.text.len();
        self.title(title)?;
        if self.written_by(write)?.is_empty() {
            self.text.truncate(before);
        }
        self.end_paragraph();
        Ok(())
    }

    /// Like [`Self::section`], but also drops a repeat, as of a header on odd and even pages.
    pub(crate) fn section_once(
        &mut self,
        title: &str,
        write: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        let before = self.text.len();
        let section = self.written_by(|out| out.section(title, write))?;
        if !self.sections.insert(section) {
            self.text.truncate(before);
        }
        Ok(())
    }

    /// Runs `write`, and returns what it wrote after any break or border that was waiting.
    pub(crate) fn written_by(&mut self, write: impl FnOnce(&mut Self) -> Step) -> Step<String> {
        let gap = if self.text.is_empty() { self.gap.trim_start() } else { &self.gap };
        let start = self.text.len() + gap.len();
        write(self)?;
        Ok(self.text.get(start..).unwrap_or_default().to_owned())
    }

    pub(crate) fn row(&mut self, write: impl FnOnce(&mut Self) -> Step) -> Step {
        self.end_paragraph();
        self.one_line_depth += 1;
        write(self)?;
        self.one_line_depth -= 1;
        self.end_paragraph();
        Ok(())
    }

    /// Moves `count` cells to the right.
    pub(crate) fn end_cells(&mut self, count: usize) {
        let border = if self.one_line_depth > 1 { INNER_CELL_BORDER } else { CELL_BORDER };
        for _ in 0..count.min(MAX_COLUMNS.saturating_sub(self.gap.len() / border.len())) {
            let is_spaced = self.gap.ends_with([' ', '\n']);
            self.gap.push_str(if is_spaced { border.trim_start() } else { border });
        }
    }
}
