//! Which characters of literal text Discord would read as markup.

use crate::styled::{Kind, Mark, Slice, Style};

/// The delimiters that could find a partner in one message. The others need no escape.
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub(crate) struct ActiveDelimiters {
    star: bool,
    tilde: bool,
    bar: bool,
    bracket: bool,
    double_underscore: bool,
    last_underscore: bool,
    every_underscore: bool,
}

impl ActiveDelimiters {
    pub(crate) fn of(part: Slice) -> Self {
        let runs: Vec<_> = part.runs().collect();
        let uses = |mark| runs.iter().any(|(_, style)| style.has(mark));
        let twice = |delimiter| part.text.matches(delimiter).nth(1).is_some();
        // Code and addresses take no escapes, so what would close in them must never open.
        let closes_in_verbatim = runs.iter().any(|&(text, style)| {
            (style.kind != Kind::Text && closes_underscore(text))
                || style.target.as_deref().is_some_and(closes_underscore)
        });
        let headed = runs.iter().any(|(_, style)| style.is_minor_heading());
        Self {
            star: twice("*") || uses(Mark::Bold) || uses(Mark::Italic) || headed,
            tilde: twice("~~") || uses(Mark::Strike),
            bar: twice("||") || uses(Mark::Spoiler),
            bracket: runs.iter().any(|(text, style)| style.target.is_some() && !is_paired(text)),
            double_underscore: twice("__"),
            last_underscore: twice("_"),
            every_underscore: closes_in_verbatim,
        }
    }

    /// Whether `c` needs a backslash between `before`, which is already written, and `after`, the
    /// rest of its run. Anything may follow the run.
    pub(crate) fn needs_escape(&self, before: &str, c: char, after: &str, style: &Style) -> bool {
        let doubled = before.ends_with(c) || after.starts_with(c);
        match c {
            '`' => true,
            '\\' => !after.starts_with(|next: char| next.is_ascii_alphanumeric() || next == ' '),
            '*' => {
                let spaced = before.ends_with(' ') && after.starts_with(' ');
                self.star && (!spaced || style.has(Mark::Italic))
            }
            '~' => self.tilde && (doubled || after.is_empty()),
            '|' => self.bar && (doubled || after.is_empty()),
            '_' => {
                self.every_underscore
                    || (self.double_underscore && doubled)
                    || (self.last_underscore && ends_word(after))
                    || before.ends_with("~~")
            }
            '[' | ']' => self.bracket && style.target.is_some(),
            '(' => before.ends_with(']') && (after.is_empty() || after.starts_with(['<', 'h'])),
            _ => false,
        }
    }
}

/// Where a backslash stops `line` from being read as a heading, subtext, quote or list item.
pub(crate) fn block_marker(line: &str) -> Option<usize> {
    let (word, _) = line.split_once([' ', '\t'])?;
    if matches!(word, "#" | "##" | "###" | "-#" | "-" | "*" | ">" | ">>>") {
        return Some(0);
    }
    let digits = word.strip_suffix('.')?;
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        Some(digits.len())
    } else {
        None
    }
}

/// A link's label may hold brackets in pairs, as a citation like `[1]` does.
fn is_paired(label: &str) -> bool {
    label.matches(['[', ']']).collect::<Vec<_>>().chunks(2).all(|pair| pair == ["[", "]"])
}

/// Any underscore opens italics, but only one that ends a word closes them.
fn closes_underscore(text: &str) -> bool {
    text.contains("__") || text.match_indices('_').any(|(at, _)| ends_word(&text[at..]))
}

fn ends_word(rest: &str) -> bool {
    !rest.trim_start_matches('_').starts_with(|c: char| c.is_ascii_alphanumeric())
}
