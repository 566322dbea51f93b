//! Gathers the text, code and links of one block.

use std::{mem, ops::Range};

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::{
    emphasis,
    styled::{Kind, Line, Style, Styled, is_visible},
};

const SUBTEXT: &str = "-# ";

#[derive(Default)]
pub(crate) struct Inline<'a> {
    source: &'a str,
    max_address: usize,
    content: Styled,
    links: Vec<Link>,
    /// Where the latest text ended in the source.
    text_end: usize,
}

struct Link {
    address: String,
    title: String,
    label_start: usize,
    form: Form,
}

enum Form {
    Labelled,
    /// `<https://example.com>`, or the end of `Vec<std::fs::File>`.
    Angled,
}

impl<'a> Inline<'a> {
    pub(crate) fn new(source: &'a str, max_address: usize) -> Self {
        Self { source, max_address, ..Self::default() }
    }

    /// Gives back an event that belongs to the structure of blocks.
    pub(crate) fn read<'e>(&mut self, event: Event<'e>, range: Range<usize>) -> Option<Event<'e>> {
        match event {
            Event::Text(text) => self.text(&text, range),
            Event::Code(code) => self.push(&code, Kind::Code),
            Event::Html(html) | Event::InlineHtml(html) => self.push(&html, Kind::Source),
            Event::SoftBreak | Event::HardBreak => self.push("\n", Kind::Text),
            Event::TaskListMarker(done) => self.push(if done { "☑ " } else { "☐ " }, Kind::Text),
            // The delimiters are put back for `emphasis`, which pairs them by its own rules.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => {
                self.push(&self.source[range][..1], Kind::Source);
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => {
                self.push(&self.source[range][..2], Kind::Source);
            }
            Event::Start(
                Tag::Link { link_type, dest_url, title, .. }
                | Tag::Image { link_type, dest_url, title, .. },
            ) => self.start_link(link_type, dest_url.into_string(), title.into_string()),
            Event::End(TagEnd::Link | TagEnd::Image) => self.end_link(),
            event => return Some(event),
        }
        None
    }

    pub(crate) fn push(&mut self, text: &str, kind: Kind) {
        self.content.push(text, Style::of(kind));
    }

    /// Takes all that was gathered, with its emphasis and subtext read.
    pub(crate) fn finish(&mut self) -> Styled {
        let content = mem::take(&mut self.content);
        let mut marked = Styled::default();
        for (index, line) in content.all().lines().enumerate() {
            marked.push(if index == 0 { "" } else { "\n" }, Style::default());
            let subtext = line.text.starts_with(SUBTEXT)
                && line.styles[..SUBTEXT.len()].iter().all(|style| style.kind == Kind::Source);
            let start = marked.text.len();
            marked.append(line.skip(if subtext { SUBTEXT.len() } else { 0 }));
            if subtext {
                for style in &mut marked.styles[start..] {
                    style.line = Line::Subtext;
                }
            }
        }
        emphasis::read(marked.all())
    }

    /// A character that was written with a backslash is never a delimiter. An entity stays as
    /// written, since a model that wants the character writes the character.
    fn text(&mut self, text: &str, range: Range<usize>) {
        let escaped = range.start > self.text_end && self.source[..range.start].ends_with('\\');
        self.text_end = range.end;
        let written = &self.source[range];
        let text = if written.starts_with('&') { written } else { text };
        let literal = if written == text { escaped.into() } else { text.len() };
        let (literal, rest) = text.split_at(text.floor_char_boundary(literal));
        self.push(literal, Kind::Text);
        self.push(rest, Kind::Source);
    }

    fn start_link(&mut self, link_type: LinkType, address: String, title: String) {
        let (form, opening) = match link_type {
            LinkType::Autolink | LinkType::Email => (Form::Angled, "<"),
            _ => (Form::Labelled, ""),
        };
        self.push(opening, Kind::Source);
        self.links.push(Link { address, title, label_start: self.content.text.len(), form });
    }

    fn end_link(&mut self) {
        let Some(Link { address, title, label_start, form }) = self.links.pop() else { return };
        let label = &self.content.text[label_start..];
        let outermost = self.links.is_empty();
        match form {
            Form::Angled => self.push(">", Kind::Source),
            Form::Labelled if address.is_empty() || label == address => {}
            Form::Labelled if label.is_empty() => self.push_address(&address),
            // A label that looks like an address must not hide a different one.
            Form::Labelled
                if outermost
                    && address.len() <= self.max_address
                    && is_web_address(&address)
                    && is_visible(label)
                    && !label.contains("://") =>
            {
                let target = Some(address.into());
                for style in &mut self.content.styles[label_start..] {
                    style.target.clone_from(&target);
                }
            }
            Form::Labelled => {
                self.push(" (", Kind::Text);
                self.push_address(&address);
                self.push(")", Kind::Text);
            }
        }
        // Neither platform has a tooltip.
        if !title.is_empty() {
            self.push(&format!(" \"{title}\""), Kind::Text);
        }
    }

    fn push_address(&mut self, address: &str) {
        let whole = emphasis::is_address(address) && !address.contains(char::is_whitespace);
        self.push(address, if whole { Kind::Atom } else { Kind::Text });
    }
}

/// Whether both platforms link to `address`. Telegram silently drops a link to a host without a
/// dot, and its own `tg:` scheme can notify people.
pub(crate) fn is_web_address(address: &str) -> bool {
    let host = address.split(['/', '?', '#']).nth(2).unwrap_or_default();
    emphasis::is_address(address)
        && host.trim_matches('.').contains('.')
        && host.chars().all(|c| c.is_alphanumeric() || "-._:".contains(c))
        && !address.contains(|c: char| c.is_whitespace() || c.is_control())
}
