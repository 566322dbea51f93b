//! Pairs emphasis delimiters the way they are meant in chat.
//!
//! CommonMark's rules leave the asterisks in `**注意：**这是` and `**done 🎉**now`, yet take them out
//! of `2*3*4`, take the underscores out of `https://example.com/__init__.py`, and know no spoilers.

use unicode_width::UnicodeWidthChar;

use crate::styled::{Kind, Mark, Slice, Style, Styled};

/// No mention, timestamp, custom emoji or command is longer.
const MAX_TAG_BYTES: usize = 128;
/// No name like `__init__` is longer. Each closer would otherwise read all that it encloses.
const MAX_NAME_BYTES: usize = 64;

/// Replaces each [`Kind::Source`] stretch of `block` with marked text and atoms.
pub(crate) fn read(block: Slice) -> Styled {
    let mut scan = Scan { block, tokens: Vec::new(), open: Default::default() };
    let mut start = 0;
    for (kind, group) in block.group_by(|style| style.kind) {
        let end = start + group.text.len();
        if kind == Kind::Source {
            scan.read(start, end);
        }
        start = end;
    }

    let mut out = Styled::default();
    let mut depths = [0_usize; Mark::ALL.len()];
    let mut copy = |slice: Slice, atom: bool, depths: [usize; Mark::ALL.len()]| {
        for (text, style) in slice.runs() {
            let kind = match style.kind {
                Kind::Source if atom => Kind::Atom,
                Kind::Source => Kind::Text,
                kind => kind,
            };
            out.push(text, Style { kind, marks: depths.map(|depth| depth > 0), ..style.clone() });
        }
    };
    let mut done = 0;
    for Token { start, end, role } in scan.tokens {
        copy(block.get(done..start), false, depths);
        match role {
            Role::Opens(mark) => depths[mark as usize] += 1,
            Role::Closes(mark) => depths[mark as usize] -= 1,
            Role::Atom => copy(block.get(start..end), true, depths),
            Role::Unpaired => copy(block.get(start..end), false, depths),
        }
        done = end;
    }
    copy(block.skip(done), false, depths);
    out
}

pub(crate) fn is_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

struct Token {
    start: usize,
    end: usize,
    role: Role,
}

enum Role {
    Opens(Mark),
    Closes(Mark),
    Unpaired,
    Atom,
}

const DELIMITERS: [(&str, Mark); 6] = [
    ("**", Mark::Bold),
    ("*", Mark::Italic),
    ("__", Mark::Bold),
    ("_", Mark::Italic),
    ("~~", Mark::Strike),
    ("||", Mark::Spoiler),
];

struct Scan<'a> {
    block: Slice<'a>,
    tokens: Vec<Token>,
    /// For each of [`DELIMITERS`], the tokens that wait for a partner.
    open: [Vec<usize>; DELIMITERS.len()],
}

impl Scan<'_> {
    fn read(&mut self, mut at: usize, end: usize) {
        while let Some(first) = self.block.text[at..end].chars().next() {
            let rest = &self.block.text[at..end];
            at += if let Some(len) = self.address_len(rest).or_else(|| tag_len(rest)) {
                self.tokens.push(Token { start: at, end: at + len, role: Role::Atom });
                len
            } else if "*_~|".contains(first) {
                let len = rest.len() - rest.trim_start_matches(first).len();
                self.read_delimiters(at, at + len);
                len
            } else {
                first.len_utf8()
            };
        }
    }

    fn address_len(&self, text: &str) -> Option<usize> {
        if !is_address(text) {
            return None;
        }
        let ends = |&(at, c): &(usize, char)| {
            !(c.is_ascii_graphic() || c.is_alphanumeric())
                || "<>\"`".contains(c)
                || ["**", "~~", "||"].iter().any(|pair| text[at..].starts_with(pair))
        };
        let address = &text[..text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)];
        let bracketed = address.contains(['(', '[']);
        let awaited = |c| {
            let mut delimiters = DELIMITERS.iter().zip(&self.open);
            delimiters.any(|((delimiter, _), open)| delimiter.starts_with(c) && !open.is_empty())
        };
        let trails = |c| ".,:;!?'".contains(c) || (!bracketed && ")]".contains(c)) || awaited(c);
        Some(address.trim_end_matches(trails).len())
    }

    /// Reads a run of one character: `***` holds two delimiters, and `*****` is only text.
    fn read_delimiters(&mut self, mut start: usize, end: usize) {
        if end - start > 4 {
            return;
        }
        let text = self.block.text;
        let before = self.neighbour(text[..start].char_indices().next_back());
        let after = self.neighbour(text[end..].chars().next().map(|c| (end, c)));
        let run_start = start;
        let alone = end - start == 1;
        while let Some(index) = DELIMITERS.iter().position(|d| text[start..end].starts_with(d.0)) {
            let (delimiter, mark) = DELIMITERS[index];
            // The third star of `***` goes where the other two go.
            let like = if delimiter == "*" && !alone { "**" } else { delimiter };
            let mut role = Role::Unpaired;
            let partner = self.open[index].last().copied();
            let partner = partner.filter(|&opener| self.tokens[opener].end < run_start);
            if let Some(opener) = partner
                && can_close(like, before, after)
            {
                self.open[index].pop();
                let Token { start: opener_start, end: opener_end, .. } = self.tokens[opener];
                let (outside, inside) = (&text[..opener_start], &text[opener_end..start]);
                if is_emphasis(like, outside, inside, &text[end..]) {
                    self.tokens[opener].role = Role::Opens(mark);
                    role = Role::Closes(mark);
                }
            } else if can_open(like, before, after) {
                self.open[index].push(self.tokens.len());
            }
            self.tokens.push(Token { start, end: start + delimiter.len(), role });
            start += delimiter.len();
        }
    }

    /// A character beside a delimiter, as it was written: code ends in a backtick.
    fn neighbour(&self, found: Option<(usize, char)>) -> char {
        match found {
            Some((at, _)) if self.block.styles[at].kind == Kind::Code => '`',
            Some((_, c)) => c,
            None => ' ',
        }
    }
}

/// Whether a pair of `delimiter` marks what is `inside` it, or is part of a name, glob or sum.
fn is_emphasis(delimiter: &str, before: &str, inside: &str, after: &str) -> bool {
    // A blank to fill in, as in `__/__/__`.
    let is_drawing = || inside.bytes().take(MAX_NAME_BYTES).all(|byte| b"._/-:, ".contains(&byte));
    match delimiter {
        "__" => !is_name(inside) && !is_drawing(),
        "_" => !is_drawing(),
        // `*.rs,*.md` and `*test*.py`.
        "*" => !is_drawing() && !is_extension(inside) && !is_extension(after),
        // `**/target/**`.
        "**" if inside.starts_with('/') => {
            !inside.starts_with("/*") && !inside.ends_with('/') && !after.starts_with(['/', '\\'])
        }
        // `un**believ**able` is bold, unlike `x**n + y**n`.
        "**" if before.trim_end_matches('*').ends_with(is_operand)
            && inside.starts_with(|c: char| c.is_ascii()) =>
        {
            inside.chars().all(char::is_alphabetic)
        }
        _ => true,
    }
}

/// `__init__` and `__FILE__` are names far more often than they are bold.
fn is_name(text: &str) -> bool {
    let is_in = |case: fn(&u8) -> bool| {
        text.bytes().all(|byte| case(&byte) || byte.is_ascii_digit() || byte == b'_')
    };
    text.len() <= MAX_NAME_BYTES && (is_in(u8::is_ascii_lowercase) || is_in(u8::is_ascii_uppercase))
}

fn is_extension(text: &str) -> bool {
    let name = text.strip_prefix('.').unwrap_or_default();
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '{')
}

/// Wide scripts put no space between words, so emphasis may start after any of their letters.
fn is_operand(c: char) -> bool {
    (c.is_alphanumeric() && c.width() == Some(1)) || ")]}".contains(c)
}

fn can_open(delimiter: &str, before: char, after: char) -> bool {
    // As in `.*`, `/*`, `x^*` and `self._a`.
    let continues_code = is_operand(before) || "./^=".contains(before);
    !after.is_whitespace()
        && !is_quoted(before, after)
        && before != '\\'
        && match delimiter {
            "**" => !(is_operand(before) && after.is_ascii_digit()),
            "~~" => true,
            "_" | "__" => !before.is_alphanumeric() && !continues_code,
            "*" => !continues_code,
            _ => !before.is_ascii_alphanumeric() && before != ')',
        }
}

fn can_close(delimiter: &str, before: char, after: char) -> bool {
    !before.is_whitespace()
        && !is_quoted(before, after)
        && !"([{".contains(before)
        && match delimiter {
            "**" | "~~" | "||" => true,
            "_" | "__" => !after.is_alphanumeric(),
            _ => !after.is_ascii_alphanumeric() && before != '/' && after != '(',
        }
}

/// As in `"*"`, `src/**/mod.rs` and `-_-`.
fn is_quoted(before: char, after: char) -> bool {
    before == after && "\"'/-".contains(before)
}

/// The length of a leading `<@1>`, `<#1>`, `<t:1:R>`, `<:name:1>`, `</command:1>` or `<https://…>`.
fn tag_len(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('<')?;
    let len = if is_address(inside) {
        inside.find(|c: char| c.is_whitespace() || "<>".contains(c))?
    } else if ["@", "#", ":", "/", "a:", "t:", "id:"].iter().any(|it| inside.starts_with(it)) {
        let in_tag = |byte: &u8| byte.is_ascii_alphanumeric() || b"@#:/!&_-".contains(byte);
        inside.bytes().take(MAX_TAG_BYTES).take_while(in_tag).count()
    } else {
        return None;
    };
    if inside[len..].starts_with('>') { Some(len + 2) } else { None }
}
