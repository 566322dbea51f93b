//! Pairs emphasis delimiters the way they are meant in chat.
//!
//! CommonMark's rules leave the asterisks in `**注意：**这是` and `**done 🎉**now`, yet take them out
//! of `2*3*4`, take the underscores out of `https://example.com/__init__.py`, and know no spoilers.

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
                // `__init__` is a name far more often than it is bold.
                if delimiter != "__" || !is_name(&text[self.tokens[opener].end..start]) {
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

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.chars().all(|c| c.is_ascii_lowercase() || c == '_')
}

fn can_open(delimiter: &str, before: char, after: char) -> bool {
    let follows_operand = before.is_ascii_alphanumeric() || before == ')';
    !after.is_whitespace()
        && !is_quoted(before, after)
        && match delimiter {
            "**" => !(follows_operand && after.is_ascii_digit()),
            "~~" => true,
            "_" | "__" => !before.is_alphanumeric(),
            _ => !follows_operand,
        }
}

fn can_close(delimiter: &str, before: char, after: char) -> bool {
    !before.is_whitespace()
        && !is_quoted(before, after)
        && !"([{".contains(before)
        && match delimiter {
            "**" | "~~" | "||" => true,
            "_" | "__" => !after.is_alphanumeric(),
            _ => !after.is_ascii_alphanumeric() && before != '/',
        }
}

/// As in `"*"` and `src/**/mod.rs`.
fn is_quoted(before: char, after: char) -> bool {
    before == after && "\"'/".contains(before)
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
