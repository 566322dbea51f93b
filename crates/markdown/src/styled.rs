//! The document between parsing and rendering: the text that a reader sees, and its styles.

use std::{iter, ops::Range, rc::Rc};

/// The most text that a layout may have. Indentation and tables can multiply it by forty, and each
/// byte has a style.
pub(crate) const MAX_LAYOUT_BYTES: usize = 1 << 19;

/// Text with one style for each byte, so that any range of it is a document too.
#[derive(Default)]
pub(crate) struct Styled {
    pub text: String,
    pub styles: Vec<Style>,
}

#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub text: &'a str,
    pub styles: &'a [Style],
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Style {
    pub kind: Kind,
    pub line: Line,
    pub quoted: bool,
    /// Indexed by [`Mark`].
    pub marks: [bool; Mark::ALL.len()],
    /// A code block's language; for anything else, the address that it links to.
    pub target: Option<Rc<str>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Text,
    /// Text whose emphasis has not been read yet. It never reaches a dialect.
    Source,
    /// A bare address, a mention or the like, which one added character would break.
    Atom,
    /// The indentation, bullet or number that starts a line.
    Margin,
    Code,
    CodeBlock,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Line {
    #[default]
    Body,
    Heading(u8),
    Subtext,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Spoiler,
    Strike,
    Bold,
    Italic,
}

impl Mark {
    pub(crate) const ALL: [Self; 4] = [Self::Spoiler, Self::Strike, Self::Bold, Self::Italic];
}

impl Style {
    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(crate) fn has(&self, mark: Mark) -> bool {
        self.marks[mark as usize]
    }

    /// Discord has three levels of heading; the others are shown in bold.
    pub(crate) fn is_minor_heading(&self) -> bool {
        matches!(self.line, Line::Heading(4..))
    }
}

impl Styled {
    pub(crate) fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), styles: vec![Style::default(); text.len()] }
    }

    pub(crate) fn push(&mut self, text: &str, style: Style) {
        self.text.push_str(text);
        self.styles.extend(iter::repeat_n(style, text.len()));
    }

    pub(crate) fn append(&mut self, slice: Slice) {
        self.text.push_str(slice.text);
        self.styles.extend_from_slice(slice.styles);
    }

    pub(crate) fn all(&self) -> Slice<'_> {
        Slice { text: &self.text, styles: &self.styles }
    }
}

impl<'a> Slice<'a> {
    pub(crate) fn get(self, range: Range<usize>) -> Self {
        Self { text: &self.text[range.clone()], styles: &self.styles[range] }
    }

    pub(crate) fn skip(self, bytes: usize) -> Self {
        self.get(bytes..self.text.len())
    }

    pub(crate) fn trim_end(self) -> Self {
        self.get(0..self.text.trim_end().len())
    }

    pub(crate) fn lines(self) -> impl Iterator<Item = Self> {
        self.text.split('\n').scan(0, move |start, line| {
            let range = *start..*start + line.len();
            *start = range.end + 1;
            Some(self.get(range))
        })
    }

    /// The longest stretches, never empty, over which `key` stays the same.
    pub(crate) fn group_by<K: PartialEq>(
        self,
        key: impl Fn(&'a Style) -> K,
    ) -> impl Iterator<Item = (K, Self)> {
        let mut rest = self;
        iter::from_fn(move || {
            let first = key(rest.styles.first()?);
            let len = rest.styles.iter().take_while(|style| key(style) == first).count();
            let group = rest.get(0..len);
            rest = rest.skip(len);
            Some((first, group))
        })
    }

    pub(crate) fn runs(self) -> impl Iterator<Item = (&'a str, &'a Style)> {
        self.group_by(|style| style).map(|(style, run)| (run.text, style))
    }
}

/// Whether `text` shows anything. Platforms refuse a message of blanks and zero-width characters.
pub(crate) fn is_visible(text: &str) -> bool {
    !text.chars().all(|c| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '\u{AD}' | '\u{180E}' | '\u{2800}' | '\u{3164}' | '\u{FEFF}')
            || matches!(c, '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}')
            || matches!(c, '\u{2060}'..='\u{2069}' | '\u{FE00}'..='\u{FE0F}')
    })
}
