//! Telegram's HTML.

use crate::{
    emphasis::is_address,
    spans::{Span, Step, nest},
    styled::{Kind, Line, Mark, Slice, Style},
};

/// Telegram refuses a text of over 32,768 bytes, markup included. The rest is room for the sender
/// to mute every `@name` in it.
const MAX_RAW_BYTES: usize = 28_000;
/// Telegram silently drops the entities after these.
const MAX_ENTITIES: usize = 100;
/// Small enough that a link, however much of it is escaped, fits in [`MAX_RAW_BYTES`].
pub(crate) const MAX_ADDRESS_BYTES: usize = 2048;

/// `part` as one message, if it fits.
pub(crate) fn render(part: Slice, limit: usize) -> Option<String> {
    let mut html = Html::default();
    for (quoted, group) in part.group_by(|style| style.quoted) {
        if quoted {
            html.open("blockquote", "");
        }
        for step in nest(group, shows) {
            match step {
                Step::Open(Span::Link(address)) => html.open("a", &attribute("href", address)),
                Step::Open(Span::Mark(mark)) => html.open(tag(mark), ""),
                Step::Close(Span::Link(_)) => html.close("a"),
                Step::Close(Span::Mark(mark)) => html.close(tag(mark)),
                Step::Write(text, style) => html.write(text, style),
            }
        }
        if quoted {
            html.close("blockquote");
        }
    }
    let fits = html.shown <= limit && html.entities <= MAX_ENTITIES;
    if fits && html.out.len() <= MAX_RAW_BYTES { Some(html.out) } else { None }
}

/// Undoes [`render`], in whose output every `<` starts a tag and every `>` ends one.
pub(crate) fn plain(html: &str) -> String {
    let text: String = html.split(['<', '>']).step_by(2).collect();
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Code can neither hold nor be part of another span, so a link or a spoiler takes its place.
fn is_code(style: &Style) -> bool {
    style.kind == Kind::Code && style.target.is_none() && !style.has(Mark::Spoiler)
}

fn shows(_: &str, style: &Style, mark: Mark) -> bool {
    let by_line = matches!(
        (style.line, mark),
        (Line::Heading(_), Mark::Bold) | (Line::Subtext, Mark::Italic)
    );
    (style.has(mark) || by_line) && !is_code(style)
}

fn tag(mark: Mark) -> &'static str {
    match mark {
        Mark::Bold => "b",
        Mark::Italic => "i",
        Mark::Strike => "s",
        Mark::Spoiler => "tg-spoiler",
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn attribute(name: &str, value: &str) -> String {
    format!(" {name}=\"{}\"", escape(value).replace('"', "&quot;"))
}

#[derive(Default)]
struct Html {
    out: String,
    /// In UTF-16 units.
    shown: usize,
    entities: usize,
}

impl Html {
    fn write(&mut self, text: &str, style: &Style) {
        match (style.kind, &style.target) {
            (Kind::CodeBlock, Some(language)) => {
                self.open("pre", "");
                self.wrap("code", &attribute("class", &format!("language-{language}")), text);
                self.close("pre");
            }
            (Kind::CodeBlock, None) => self.wrap("pre", "", text),
            (Kind::Code, _) if is_code(style) => self.wrap("code", "", text),
            (Kind::Atom, _) => {
                let inside = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
                self.text(inside.filter(|it| is_address(it) && !it.contains('>')).unwrap_or(text));
            }
            _ => self.text(text),
        }
    }

    fn wrap(&mut self, tag: &str, attributes: &str, text: &str) {
        self.open(tag, attributes);
        self.text(text);
        self.close(tag);
    }

    fn open(&mut self, tag: &str, attributes: &str) {
        self.entities += 1;
        self.out.extend(["<", tag, attributes, ">"]);
    }

    fn close(&mut self, tag: &str) {
        self.out.extend(["</", tag, ">"]);
    }

    fn text(&mut self, text: &str) {
        self.shown += text.encode_utf16().count();
        self.out.push_str(&escape(text));
    }
}
