//! Lays Markdown's blocks out as lines of styled text.

use std::{collections::HashSet, mem, ops::Range};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{
    inline::Inline,
    literal, nesting,
    styled::{Kind, Line, MAX_LAYOUT_BYTES, Slice, Style, Styled},
    table::Table,
};

/// Strikethrough is read with the other emphasis.
pub(crate) const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_TASKLISTS);
/// Deeper nesting is indented no further, which keeps the output linear in the input.
const MAX_INDENT_BYTES: usize = 24;
const MAX_LANGUAGE_BYTES: usize = 24;
const RULE: &str = "──────────";
/// Neither platform nests quotes, so the inner ones are drawn.
const INNER_QUOTE: &str = "│ ";

/// An address longer than `max_address` bytes is shown instead of linked.
///
/// `None` if it is nested too deeply, or its layout would be too long.
pub(crate) fn parse(source: &str, max_address: usize) -> Option<Styled> {
    if nesting::is_excessive(source) {
        return None;
    }
    let source = &literal::escape(source);
    let mut events = Parser::new_ext(source, OPTIONS).into_offset_iter();
    let mut layout = Layout { source, inline: Inline::new(source, max_address), ..<_>::default() };
    let mut used = HashSet::new();
    for (event, range) in events.by_ref() {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = &event {
            used.insert(dest_url.to_string());
        }
        layout.read(event, range);
        if layout.is_too_long {
            return None;
        }
    }

    // A definition is still here if its link turned out to be text, as in a formula.
    let definitions = events.reference_definitions().iter().map(|(_, definition)| definition);
    let mut unused: Vec<_> = definitions.filter(|it| !used.contains(&*it.dest)).collect();
    unused.sort_by_key(|definition| definition.span.start);
    for definition in unused {
        layout.inline.push(&source[definition.span.clone()], Kind::Source);
        layout.end_text(Line::Body);
        layout.gap = "\n";
    }
    if layout.is_too_long { None } else { Some(layout.out) }
}

#[derive(Default)]
struct Layout<'a> {
    source: &'a str,
    out: Styled,
    /// Something was left out, so `out` is of no use.
    is_too_long: bool,
    inline: Inline<'a>,
    /// What goes between the last block and the next, and whether a quote runs through it.
    gap: &'static str,
    gap_quoted: bool,
    /// What starts the next line: `indent`, but with the markers of items that have just begun.
    margin: String,
    indent: String,
    /// The length of `indent` outside each open item and inner quote.
    outer_indents: Vec<usize>,
    quotes: usize,
    lists: usize,
    code: Option<Style>,
    table: Option<Table>,
}

impl Layout<'_> {
    fn read(&mut self, event: Event, range: Range<usize>) {
        let Some(event) = self.read_inline(event, range.clone()) else { return };
        match event {
            Event::Start(tag) => {
                // The text of a tight list's item has no paragraph to end it.
                self.end_text(Line::Body);
                self.start(tag, range);
            }
            Event::End(tag) => self.end(tag, range),
            Event::Rule => {
                self.end_text(Line::Body);
                self.inline.push(RULE, Kind::Text);
                self.end_text(Line::Body);
            }
            _ => {}
        }
    }

    /// Gives back an event that is not part of a block's content.
    fn read_inline<'e>(&mut self, event: Event<'e>, range: Range<usize>) -> Option<Event<'e>> {
        match event {
            Event::Text(code) if self.code.is_some() => self.inline.push(&code, Kind::CodeBlock),
            // A cell has no other way to break a line.
            Event::InlineHtml(tag)
                if self.table.is_some() && matches!(&*tag, "<br>" | "<br/>" | "<br />") =>
            {
                self.inline.push("\n", Kind::Text);
            }
            event => return self.inline.read(event, range),
        }
        None
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::BlockQuote(_) => {
                self.quotes += 1;
                if self.quotes > 1 {
                    self.enter(INNER_QUOTE, INNER_QUOTE);
                }
            }
            Tag::List(_) => self.lists += 1,
            Tag::Item => {
                let marker = marker(&self.source[range]);
                self.enter(&marker, &" ".repeat(marker.chars().count()));
            }
            Tag::CodeBlock(kind) => {
                let (language, caption) = read_fence(&kind, &self.source[range]);
                self.inline.push(caption, Kind::Text);
                self.end_text(Line::Body);
                let target = language.map(Into::into);
                self.code = Some(Style { target, ..Style::of(Kind::CodeBlock) });
            }
            Tag::Table(alignments) => self.table = Some(Table::new(alignments)),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => {
                self.end_text(Line::Body);
                self.gap = "\n\n";
            }
            TagEnd::Heading(level) => self.end_text(Line::Heading(level as u8)),
            TagEnd::BlockQuote(_) => {
                self.quotes -= 1;
                if self.quotes > 0 {
                    self.leave();
                } else {
                    self.gap_quoted = false;
                }
            }
            TagEnd::Item => {
                self.end_text(Line::Body);
                self.leave();
            }
            TagEnd::List(_) => {
                self.lists -= 1;
                if self.lists == 0 {
                    self.gap = "\n\n";
                }
            }
            TagEnd::CodeBlock => {
                let mut code = self.inline.finish();
                code.styles.fill(self.code.take().unwrap_or_default());
                self.write(code.all());
            }
            TagEnd::Table => match self.table.take().and_then(Table::lay_out) {
                Some(table) => self.write(table.all()),
                None => self.is_too_long = true,
            },
            _ => match (tag, &mut self.table) {
                (TagEnd::TableCell, Some(table)) => table.end_cell(self.inline.finish(), range.end),
                (TagEnd::TableHead | TagEnd::TableRow, Some(table)) => {
                    table.end_row(&self.source[..range.end]);
                }
                _ => {}
            },
        }
    }

    fn enter(&mut self, marker: &str, indent: &str) {
        self.outer_indents.push(self.indent.len());
        self.margin.push_str(marker);
        if self.indent.len() < MAX_INDENT_BYTES {
            self.indent.push_str(indent);
        }
    }

    fn leave(&mut self) {
        self.write_lone_marker();
        self.indent.truncate(self.outer_indents.pop().unwrap_or(0));
        self.margin.clone_from(&self.indent);
    }

    fn end_text(&mut self, line: Line) {
        let mut text = self.inline.finish();
        if line != Line::Body {
            for style in &mut text.styles {
                style.line = line;
            }
        }
        self.write(text.all());
    }

    fn write(&mut self, block: Slice) {
        let block = block.trim_end();
        let Some(first) = block.styles.first() else { return };
        let mut content = Styled::default();
        if first.kind == Kind::CodeBlock {
            // Indentation would become part of the code.
            self.write_lone_marker();
            content.append(block);
        } else {
            for (index, line) in block.lines().enumerate() {
                if content.text.len() > MAX_LAYOUT_BYTES {
                    self.is_too_long = true;
                    return;
                }
                content.push(if index == 0 { "" } else { "\n" }, Style::default());
                let margin = mem::replace(&mut self.margin, self.indent.clone());
                content.push(&margin, Style::of(Kind::Margin));
                content.append(line);
            }
        }
        self.place(content);
    }

    /// Writes the marker of an item that has no text to put beside it, such as the answer `42.`.
    fn write_lone_marker(&mut self) {
        if self.margin != self.indent {
            let mut marker = Styled::default();
            marker.push(self.margin.trim_end(), Style::of(Kind::Margin));
            self.margin.clone_from(&self.indent);
            self.place(marker);
        }
    }

    fn place(&mut self, mut content: Styled) {
        let quoted = self.quotes > 0;
        for style in &mut content.styles {
            style.quoted = quoted;
        }
        self.out.push(self.gap, Style { quoted: self.gap_quoted, ..Style::default() });
        self.out.append(content.all());
        self.is_too_long |= self.out.text.len() > MAX_LAYOUT_BYTES;
        self.gap = if self.lists == 0 { "\n\n" } else { "\n" };
        self.gap_quoted = quoted;
    }
}

/// A number stays as written, and so does a `+`, which may be a sign.
fn marker(item: &str) -> String {
    let item = item.trim_start();
    let digits = item.bytes().take_while(u8::is_ascii_digit).count();
    match item.get(..=digits) {
        Some(written) if digits > 0 || written == "+" => format!("{written} "),
        _ => "• ".to_owned(),
    }
}

/// A fence's language, and what to show of its line. The parser's copy of that has lost escapes.
fn read_fence<'a>(kind: &CodeBlockKind, block: &'a str) -> (Option<&'a str>, &'a str) {
    if kind.is_indented() {
        return (None, "");
    }
    let (line, code) = block.split_once('\n').unwrap_or((block, ""));
    let info = line.trim_start().trim_start_matches(['`', '~']).trim();
    let (name, rest) = info.split_at(info.find([' ', '\t', ',', ':']).unwrap_or(info.len()));
    let has_code = code.contains(|c: char| !c.is_whitespace() && !"`~".contains(c));
    let is_language = (1..=MAX_LANGUAGE_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+-.#".contains(c));
    if !is_language || !has_code {
        (None, info)
    } else if rest.starts_with([',', ':']) {
        (Some(name), info)
    } else {
        (Some(name), rest.trim_start())
    }
}
