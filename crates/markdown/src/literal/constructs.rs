//! Parses the source once, to find its code and the constructs that were written by accident.

use std::{collections::HashSet, ops::Range};

use pulldown_cmark::{Event, LinkType, Parser, Tag, TagEnd};

use super::Plan;
use crate::{inline::is_web_address, parse::OPTIONS};

pub(super) fn mark(plan: &mut Plan) {
    let source = plan.source;
    let mut events = Parser::new_ext(source, OPTIONS).into_offset_iter();
    let mut reading = Reading::default();
    for (event, range) in events.by_ref() {
        reading.read(plan, &event, range);
    }

    // Markdown hides definitions, but `[1]: https://…` and `[^1]: Ibid.` are meant to be read.
    for id in &reading.references {
        if let Some(definition) = events.reference_definitions().get(id) {
            plan.leave(definition.span.start, definition.span.end);
        }
    }
    for (at, _) in source.match_indices("]:") {
        plan.escape(at + 1);
    }
}

#[derive(Default)]
struct Reading {
    /// How far the events so far account for the source.
    read_to: usize,
    quotes: usize,
    /// Where the latest list that stands alone ends. A list that starts earlier is inside it.
    list_end: usize,
    /// For each open link, whether it was meant as one.
    links: Vec<bool>,
    /// The definitions that links like `[label][id]` use.
    references: HashSet<String>,
}

impl Reading {
    fn read(&mut self, plan: &mut Plan, event: &Event, range: Range<usize>) {
        let written = &plan.source[range.clone()];
        match event {
            Event::Code(_) | Event::InlineHtml(_) => plan.leave(range.start, range.end),
            Event::Start(tag) => self.start(plan, tag, range.clone()),
            Event::End(TagEnd::BlockQuote(_)) => self.quotes -= 1,
            Event::End(TagEnd::Link | TagEnd::Image) => self.end_link(plan, range.end),
            // Cells that have no heading are shown from the source.
            Event::End(TagEnd::TableRow) => plan.leave(self.read_to, range.end),
            // The schedule `* * * * *`.
            Event::Rule if written.trim_start().starts_with("* * * *") => {
                escape_first(plan, range.start);
            }
            _ => {}
        }
        self.read_to = if matches!(event, Event::Start(_)) { range.start } else { range.end };
    }

    fn start(&mut self, plan: &mut Plan, tag: &Tag, range: Range<usize>) {
        let written = &plan.source[range.clone()];
        match tag {
            Tag::CodeBlock(_) | Tag::HtmlBlock => plan.leave(range.start, range.end),
            Tag::Table(_) => leave_bars(plan, range),
            Tag::Heading { .. } => heading(plan, range),
            Tag::BlockQuote(_) => {
                self.quotes += 1;
                if self.quotes == 1 {
                    quote(plan, range);
                }
            }
            Tag::List(None) if range.start >= self.list_end => {
                self.list_end = range.end;
                bullets(plan, range);
            }
            Tag::List(_) => self.list_end = self.list_end.max(range.end),
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id } => {
                let in_word = plan.source[..range.start]
                    .ends_with(|c: char| c.is_ascii_alphanumeric() || "])".contains(c));
                let is_web = is_web_address(dest_url);
                let is_citation =
                    written[1..].starts_with(|c: char| c.is_ascii_digit() || c == '^');
                match link_type {
                    LinkType::Autolink | LinkType::Email => plan.leave(range.start, range.end),
                    LinkType::Reference | LinkType::Collapsed
                        if is_web && title.is_empty() && !in_word && !is_citation =>
                    {
                        self.references.insert(id.to_string());
                    }
                    _ => {}
                }
                // `handlers[name](event)` and `[a, b](c)` lead nowhere.
                let is_place = dest_url.contains(['/', '.', '#', ':']) && !dest_url.contains('\\');
                self.links.push(*link_type != LinkType::Inline || is_web || (is_place && !in_word));
            }
            _ => {}
        }
    }

    fn end_link(&mut self, plan: &mut Plan, end: usize) {
        let is_meant = self.links.pop().unwrap_or(true);
        let tail = plan.source.get(self.read_to..end).unwrap_or_default();
        let Some(address) = tail.find("](").map(|at| self.read_to + at + 1) else { return };
        if is_meant {
            plan.leave(address, end);
        } else {
            plan.escape(address);
        }
    }
}

/// In a table a bar divides cells, and `\|` is always an escape.
fn leave_bars(plan: &mut Plan, table: Range<usize>) {
    for (at, _) in plan.source[table.clone()].match_indices('|') {
        let at = table.start + at;
        plan.leave(at - usize::from(plan.source[..at].ends_with('\\')), at + 1);
    }
}

/// Keeps a `#` that ends the line, and a lone `=` or `-` under a line.
fn heading(plan: &mut Plan, range: Range<usize>) {
    let written = plan.source[range.clone()].trim_end();
    let text = written.trim_end_matches(['=', '-']);
    if written.contains('\n') {
        if written.len() - text.len() < 3 {
            plan.escape(range.start + text.len());
        }
    } else if let Some(before) = written.strip_suffix('#')
        && !before.ends_with('\\')
    {
        plan.escape(range.start + before.len());
    }
}

/// `> 5`, `>= 5` and `>>> print(1)` are no quotes, unless another of their lines is one.
fn quote(plan: &mut Plan, range: Range<usize>) {
    let written = &plan.source[range.clone()];
    let is_quoted = |line: &str| {
        let Some(text) = line.trim_start().strip_prefix("> ") else { return false };
        let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_item = after_number.starts_with(". ") || after_number.starts_with(") ");
        !text.trim().is_empty() && (is_item || !starts_with_number(text))
    };
    if written.lines().any(is_quoted) {
        return;
    }
    let mut at = range.start;
    for line in written.split_inclusive('\n') {
        if line.trim_start().starts_with('>') {
            escape_first(plan, at);
        }
        at += line.len();
    }
}

/// A list of one line is none if it is a sign, as in `- 5`, a schedule, as in `* * * * * run`, or
/// the old half of a diff.
fn bullets(plan: &mut Plan, range: Range<usize>) {
    let written = plan.source[range.clone()].trim();
    let text = written.get(1..).unwrap_or_default().trim_start();
    let is_diff = plan.source[range.end..].starts_with("+ ");
    let is_text = is_diff || text.is_empty() || starts_with_number(text) || text.starts_with("* ");
    if is_text && !written.contains('\n') && !written.starts_with('+') {
        escape_first(plan, range.start);
        if is_diff {
            plan.escape(range.end);
        }
    }
}

fn starts_with_number(text: &str) -> bool {
    text.trim_start_matches(['-', '$', '€', '£']).starts_with(|c: char| c.is_ascii_digit())
}

/// Escapes the first character from `start` that is not blank.
fn escape_first(plan: &mut Plan, start: usize) {
    plan.escape(plan.source.len() - plan.source[start..].trim_start().len());
}
