//! Hides `<think>` blocks, and tool calls written as text, wherever they are not merely talked about.

use super::Finished;
use super::code::Code;

const THOUGHTS: [(&str, &str); 6] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
];
/// How a leaked call begins and ends. One with no end runs to the end of the text.
const CALLS: [(&str, Option<&str>); 11] = [
    ("<tool_call>", Some("</tool_call>")),
    ("<tool_calls>", Some("</tool_calls>")),
    ("<function=", Some("</function>")),
    ("<function_calls>", Some("</function_calls>")),
    ("<invoke name=", Some("</invoke>")),
    ("<minimax:tool_call>", Some("</minimax:tool_call>")),
    ("<｜tool▁calls▁begin｜>", Some("<｜tool▁calls▁end｜>")),
    ("<｜tool▁call▁begin｜>", Some("<｜tool▁call▁end｜>")),
    ("<｜DSML｜", None),
    ("<|tool_calls_section_begin|>", Some("<|tool_calls_section_end|>")),
    ("[TOOL_CALLS]", None),
];

/// More than this between two tags is a thought, and no mention of them.
const MAX_MENTION_CHARS: usize = 12;
/// How far past a tag to look for the end of a tool's name or a code span.
const MAX_LOOKAHEAD_CHARS: usize = 256;

/// Waits wherever the text to come could change its mind, so it cannot matter how that is split.
///
/// `read` only moves forward, and what lies before it has been shown or hidden. In `Showing` a tag
/// begins `HidingUntil` its end, which leads back to `Showing`, or `HidingTheRest`, which is final.
/// A step that cannot decide yet consumes nothing. Once `is_complete` is set, every step decides.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub(super) struct Filter {
    input: String,
    /// How much of `input` has been judged.
    read: usize,
    /// For each of `THOUGHTS`, how far `input` has been searched in vain for its end.
    searched: [usize; THOUGHTS.len()],
    is_complete: bool,
    text: String,
    /// The last of `text` that is no space or tab. Searching for it at each tag would be quadratic.
    last_mark: Option<char>,
    has_words: bool,
    /// How far `input` is a pair of tags that is only talked about.
    mention_end: usize,
    mode: Mode,
    code: Code,
    has_thought: bool,
    leaked: bool,
}

/// What the unread input begins with.
enum Token {
    Text,
    Thought { end: &'static str },
    EndOfThought(&'static str),
    Call { end: Option<&'static str> },
    EndOfCall(&'static str),
}

#[derive(Clone, Copy, Default)]
enum Mode {
    #[default]
    Showing,
    HidingUntil(&'static str),
    HidingTheRest,
}

pub(super) fn knows(opening: &str) -> bool {
    THOUGHTS.iter().any(|(start, _)| *start == opening)
}

impl Filter {
    /// Returns the text that may now be shown.
    pub(super) fn push(&mut self, piece: &str) -> String {
        self.input.push_str(piece);
        let mut shown = String::new();
        while self.step(&mut shown).is_some() {}
        shown
    }

    pub(super) fn finish(mut self) -> Finished {
        self.is_complete = true;
        let rest = self.push("");
        Finished { rest, text: self.text, leaked: self.leaked }
    }

    /// `None`, here and below, means that more input is needed.
    fn step(&mut self, shown: &mut String) -> Option<()> {
        let rest = &self.input[self.read..];
        let c = rest.chars().next()?;
        match self.mode {
            Mode::HidingTheRest => return None,
            Mode::HidingUntil(end) if self.is_at(end)? => {
                self.read += end.len();
                self.mode = Mode::Showing;
            }
            Mode::HidingUntil(_) => self.read += c.len_utf8(),
            Mode::Showing => {
                self.code.read(c);
                let token = if matches!(c, '<' | '[') { self.token()? } else { Token::Text };
                self.take(&token, c, shown);
            }
        }
        Some(())
    }

    fn take(&mut self, token: &Token, first: char, shown: &mut String) {
        match *token {
            Token::Text => {
                self.read += first.len_utf8();
                if !(self.has_thought && self.text.is_empty() && first.is_whitespace()) {
                    self.text.push(first);
                    shown.push(first);
                    self.has_words |= !first.is_whitespace();
                    if !matches!(first, ' ' | '\t') {
                        self.last_mark = Some(first);
                    }
                }
            }
            Token::Thought { end } => {
                if !self.has_words {
                    self.clear();
                }
                self.mode = Mode::HidingUntil(end);
                self.has_thought = true;
            }
            Token::EndOfThought(tag) => {
                // Some templates write the opening tag into the prompt: all so far was reasoning.
                if !self.has_thought {
                    self.clear();
                }
                self.read += tag.len();
                self.code = Code::default();
                self.has_thought = true;
            }
            Token::Call { end } => {
                self.mode = end.map_or(Mode::HidingTheRest, Mode::HidingUntil);
                self.leaked = true;
            }
            Token::EndOfCall(tag) => self.read += tag.len(),
        }
    }

    fn clear(&mut self) {
        self.text.clear();
        self.last_mark = None;
        self.has_words = false;
    }

    fn token(&mut self) -> Option<Token> {
        if self.read < self.mention_end {
            return Some(Token::Text);
        }
        for (_, end) in THOUGHTS {
            if self.is_at(end)? && !self.is_in_code(end)? && !self.is_in_sentence(end)? {
                return Some(Token::EndOfThought(end));
            }
        }
        if self.code.open.is_some() {
            return Some(Token::Text);
        }
        for (kind, (start, end)) in THOUGHTS.into_iter().enumerate() {
            if self.is_at(start)? && (self.starts_line() || self.end_comes(kind)?) {
                if let length @ 1.. = self.mention_length(end)? {
                    self.mention_end = self.read + length;
                    return Some(Token::Text);
                }
                return Some(Token::Thought { end });
            }
        }
        for (start, end) in CALLS {
            if self.is_at(start)? && self.call_follows(start)? {
                return Some(Token::Call { end });
            }
            if let Some(end) = end
                && self.leaked
                && self.is_at(end)?
            {
                return Some(Token::EndOfCall(end));
            }
        }
        Some(Token::Text)
    }

    fn is_at(&self, tag: &str) -> Option<bool> {
        let rest = &self.input[self.read..];
        if rest.len() < tag.len() && tag.starts_with(rest) {
            return self.at_end(false);
        }
        Some(rest.starts_with(tag))
    }

    fn starts_line(&self) -> bool {
        self.last_mark.is_none_or(|c| c == '\n')
    }

    fn end_comes(&mut self, kind: usize) -> Option<bool> {
        let end = THOUGHTS[kind].1;
        let from = self.searched[kind].saturating_sub(end.len()).max(self.read);
        if self.input.as_bytes()[from..].windows(end.len()).any(|it| it == end.as_bytes()) {
            return Some(true);
        }
        self.searched[kind] = self.input.len();
        self.at_end(false)
    }

    /// A backtick that is never closed opens no span.
    fn is_in_code(&self, tag: &str) -> Option<bool> {
        let Some(open) = self.code.open else { return Some(false) };
        if open.is_fence() {
            return Some(true);
        }
        match self.after(tag).take(MAX_LOOKAHEAD_CHARS).find(|c| matches!(c, '`' | '\n')) {
            Some(c) => Some(c == '`'),
            None if self.after(tag).nth(MAX_LOOKAHEAD_CHARS).is_some() => Some(false),
            None => self.at_end(false),
        }
    }

    fn is_in_sentence(&self, tag: &str) -> Option<bool> {
        if self.is_mid_line() { self.ends_word(tag.len()) } else { Some(false) }
    }

    /// The bytes of a short pair of tags within a sentence, as in "use <think> and </think> tags".
    /// Zero for any other pair.
    fn mention_length(&self, end: &str) -> Option<usize> {
        let ends_line = |length: usize| self.input[self.read + length..].starts_with(['\r', '\n']);
        if !self.is_mid_line()
            || matches!(self.last_mark, Some('.' | '!' | '?')) && self.text.ends_with(' ')
        {
            return Some(0);
        }
        let line =
            self.after("").take(2 * end.len() + MAX_MENTION_CHARS).take_while(|c| *c != '\n');
        match line.collect::<String>().find(end).map(|at| at + end.len()) {
            Some(length) if self.ends_word(length)? || ends_line(length) => Some(length),
            _ => Some(0),
        }
    }

    fn is_mid_line(&self) -> bool {
        !self.starts_line() && self.text.ends_with([' ', '"', '\'', '(', '“'])
    }

    fn ends_word(&self, length: usize) -> Option<bool> {
        match self.input[self.read + length..].chars().next() {
            Some(c) => Some(" .,;:!?\"')”".contains(c)),
            None => self.at_end(true),
        }
    }

    /// Whether JSON, a tag or a new line comes next, after any name that is joined to the marker.
    fn call_follows(&self, marker: &str) -> Option<bool> {
        let mut after = self.after(marker).take(MAX_LOOKAHEAD_CHARS).peekable();
        if after.peek() != Some(&'.') {
            while after.next_if(|c| c.is_ascii_alphanumeric() || "_-.\">".contains(*c)).is_some() {}
        }
        match after.find(|c| *c != ' ') {
            Some(c) => Some(matches!(c, '{' | '[' | '<' | '\r' | '\n')),
            None if self.after(marker).nth(MAX_LOOKAHEAD_CHARS).is_some() => Some(false),
            None => self.at_end(self.starts_line()),
        }
    }

    fn after(&self, tag: &str) -> std::str::Chars<'_> {
        self.input[self.read + tag.len()..].chars()
    }

    fn at_end(&self, answer: bool) -> Option<bool> {
        if self.is_complete { Some(answer) } else { None }
    }
}
