//! Discord's subset of Markdown.

use std::{fmt::Write, ops::Range};

use crate::{
    emphasis::is_address,
    escape::{ActiveDelimiters, block_marker},
    spans::{Span, Step, nest},
    styled::{Kind, Line, Mark, Slice, Style},
};

/// A zero-width space. It separates delimiters where Discord has no escape for them.
const SEPARATOR: char = '\u{200B}';

/// `part` as one message, if it fits.
pub(crate) fn render(part: Slice, limit: usize) -> Option<String> {
    let active = ActiveDelimiters::of(part);
    let mut out = String::new();
    for (quoted, group) in part.group_by(|style| style.quoted) {
        let mut writer = Writer { active: &active, out: String::new(), bare_address: None };
        // A UTF-16 unit takes three bytes at most.
        writer.blocks(group, limit.saturating_mul(3).checked_sub(out.len())?)?;
        if quoted {
            out.extend(["> ", &writer.out.replace('\n', "\n> ")]);
        } else {
            out.push_str(&writer.out);
        }
    }
    if out.encode_utf16().count() <= limit { Some(out) } else { None }
}

struct Writer<'a> {
    active: &'a ActiveDelimiters,
    out: String,
    /// An address in `out` with no whitespace after it yet.
    bare_address: Option<Range<usize>>,
}

impl Writer<'_> {
    /// Gives up past `max_bytes`, since each line may reopen a long link.
    fn blocks(&mut self, slice: Slice, max_bytes: usize) -> Option<()> {
        for (is_code, group) in slice.group_by(|style| style.kind == Kind::CodeBlock) {
            if is_code {
                let language = group.styles[0].target.as_deref().unwrap_or_default();
                self.out.extend([
                    "```",
                    language,
                    "\n",
                    &separate_backticks(group.text, 2),
                    "\n```",
                ]);
                continue;
            }
            for (index, line) in group.lines().enumerate() {
                self.out.push_str(if index == 0 { "" } else { "\n" });
                self.line(line);
                if self.out.len() > max_bytes {
                    return None;
                }
            }
        }
        Some(())
    }

    /// Spans end with their line, since Discord's headings, lists and quotes do.
    fn line(&mut self, line: Slice) {
        let margin = line.styles.iter().take_while(|style| style.kind == Kind::Margin).count();
        let rest = line.text[margin..].trim_start();
        let (margin, _) = line.text.split_at(line.text.len() - rest.len());
        let body = line.skip(margin.len());
        let prefix = match body.styles.first().map(|style| style.line) {
            Some(Line::Heading(1)) => "# ",
            Some(Line::Heading(2)) => "## ",
            Some(Line::Heading(3)) => "### ",
            Some(Line::Subtext) => "-# ",
            _ => "",
        };
        if prefix.is_empty() {
            self.out.push_str(&margin.replace('•', "-"));
        } else {
            self.out.extend([prefix, margin.trim_start()]);
        }

        let mut marker = if prefix.is_empty() { block_marker(body.text) } else { None };
        let mut previous = None;
        for step in nest(body, shows) {
            match step {
                Step::Write(text, style) => self.write(text, style, marker),
                Step::Open(span) => self.open(span, matches!(previous, Some(Step::Close(_)))),
                Step::Close(span) => self.close(span),
            }
            marker = None;
            previous = Some(step);
        }
        self.bare_address = None;
    }

    fn open(&mut self, span: Span, after_closing: bool) {
        self.end_address();
        match span {
            Span::Mark(mark) => self.delimit(delimiter(mark), after_closing),
            Span::Link(_) => self.out.push('['),
        }
    }

    fn close(&mut self, span: Span) {
        self.bare_address = None;
        match span {
            Span::Mark(mark) => self.delimit(delimiter(mark), false),
            Span::Link(address) => self.out.extend(["](", &encode(address), ")"]),
        }
    }

    /// Keeps `delimiter` from merging with the one before, except for stars, which may touch while
    /// they all open or all close.
    fn delimit(&mut self, delimiter: &str, after_closing: bool) {
        let may_touch = delimiter.starts_with('*') && !after_closing;
        if !may_touch && self.out.ends_with(&delimiter[..1]) {
            self.out.push(SEPARATOR);
        }
        self.out.push_str(delimiter);
    }

    fn write(&mut self, text: &str, style: &Style, marker: Option<usize>) {
        match style.kind {
            Kind::Code => self.code(text),
            Kind::Atom if is_address(text) => {
                self.end_address();
                self.bare_address = Some(self.out.len()..self.out.len() + text.len());
                self.out.push_str(text);
            }
            Kind::Atom if text.starts_with('<') && text.ends_with('>') => {
                self.bare_address = None;
                self.out.push_str(text);
            }
            _ => self.text(text, style, marker),
        }
    }

    fn code(&mut self, code: &str) {
        self.end_address();
        let fence = if code.contains('`') { "``" } else { "`" };
        let pad = |touches| if touches { " " } else { "" };
        self.delimit(fence, false);
        let left = pad(code.starts_with('`'));
        let right = pad(code.ends_with('`'));
        self.out.extend([left, &separate_backticks(code, 1), right, fence]);
    }

    fn text(&mut self, text: &str, style: &Style, marker: Option<usize>) {
        for (at, c) in text.char_indices() {
            let after = &text[at + c.len_utf8()..];
            if c.is_whitespace() {
                self.bare_address = None;
            } else if marker == Some(at) || self.active.needs_escape(&self.out, c, after, style) {
                self.end_address();
                self.out.push('\\');
            }
            self.out.push(c);
        }
    }

    /// An address runs on to the next whitespace, so it is bracketed before it swallows markup.
    fn end_address(&mut self) {
        if let Some(address) = self.bare_address.take() {
            self.out.insert(address.end, '>');
            self.out.insert(address.start, '<');
        }
    }
}

fn delimiter(mark: Mark) -> &'static str {
    match mark {
        Mark::Bold => "**",
        Mark::Italic => "*",
        Mark::Strike => "~~",
        Mark::Spoiler => "||",
    }
}

/// Discord looks for a span's end even inside code and addresses, so one that holds the span's
/// delimiter, or a backslash to hide it, stays outside the span.
fn shows(text: &str, style: &Style, mark: Mark) -> bool {
    let clashes = || match mark {
        Mark::Bold | Mark::Italic => text.contains('*') || text.ends_with('\\'),
        Mark::Strike | Mark::Spoiler => text.contains(delimiter(mark)),
    };
    (style.has(mark) || (mark == Mark::Bold && style.is_minor_heading()))
        && (style.kind == Kind::Text || !clashes())
}

/// Leaves no more than `max_run` backticks in a row, since more would end the code.
fn separate_backticks(code: &str, max_run: usize) -> String {
    let mut out = String::new();
    let mut row = 0;
    for c in code.chars() {
        row = if c == '`' { row + 1 } else { 0 };
        if row > max_run {
            out.push(SEPARATOR);
            row = 1;
        }
        out.push(c);
    }
    out
}

/// Percent-encodes what would end a link, or a span around it.
fn encode(address: &str) -> String {
    let mut out = String::new();
    for c in address.chars() {
        if "()<>*|`\\\"".contains(c) || (c == '~' && out.ends_with('~')) {
            let _ = write!(out, "%{:02X}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}
