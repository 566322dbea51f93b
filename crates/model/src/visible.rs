//! What a chat may see of a model's text: no `<think>` blocks, and no tool calls written as text.

use turngate_gateway::model::{Failure, FailureKind};

const THINK: (&str, &str) = ("<think>", "</think>");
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

/// Reads one character at a time, so it cannot matter how the text is split.
#[derive(Default)]
pub(crate) struct Filter {
    text: String,
    /// How much of `text` has been handed out.
    shown: usize,
    /// The beginning of what may be a tag.
    held: String,
    mode: Mode,
    code: Code,
    has_thought: bool,
    leaked: bool,
}

#[derive(Clone, Copy, Default)]
enum Mode {
    #[default]
    Showing,
    HidingUntil(&'static str),
    HidingTheRest,
}

pub(crate) struct Finished {
    /// What `push` still held back.
    pub(crate) rest: String,
    /// The reply's text. It lacks reasoning that was shown because only its end had a tag.
    pub(crate) text: String,
    /// Whether a tool call was written as text.
    pub(crate) leaked: bool,
}

/// For a reply whose only tool call was written as text.
pub(crate) fn leaked_call() -> Failure {
    let detail = "the model wrote a tool call as text; check the server's tool-call parser \
                  (vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)";
    Failure::new(FailureKind::NoAnswer, detail)
}

impl Filter {
    /// Returns the text that may now be shown.
    pub(crate) fn push(&mut self, piece: &str) -> String {
        let mut shown = String::new();
        for c in piece.chars() {
            self.read(c);
            shown.push_str(&self.text[self.shown..]);
            self.shown = self.text.len();
        }
        shown
    }

    pub(crate) fn finish(mut self) -> Finished {
        let rest = if matches!(self.mode, Mode::Showing) { self.held } else { String::new() };
        self.text.push_str(&rest);
        Finished { rest, text: self.text, leaked: self.leaked }
    }

    fn read(&mut self, c: char) {
        match self.mode {
            Mode::Showing => self.read_shown(c),
            Mode::HidingTheRest => {}
            Mode::HidingUntil(end) => {
                self.held.push(c);
                if self.held == end {
                    self.mode = Mode::Showing;
                    self.held.clear();
                }
                while !end.starts_with(&self.held) {
                    self.held.remove(0);
                }
            }
        }
    }

    fn read_shown(&mut self, c: char) {
        if !self.held.is_empty() {
            self.held.push(c);
            if self.take_tag() || tags().any(|tag| tag.starts_with(&self.held)) {
                self.code.read(c);
                return;
            }
            self.held.pop();
            self.text.push_str(&self.held);
            self.held.clear();
        }
        self.code.read(c);
        if matches!(c, '<' | '[') && self.code.open.is_none() {
            self.held.push(c);
        } else if !(self.has_thought && self.text.is_empty() && c.is_whitespace()) {
            self.text.push(c);
        }
    }

    /// Acts on what is held, if that is a whole tag.
    fn take_tag(&mut self) -> bool {
        if self.held == THINK.0 || self.held == THINK.1 {
            let opens = self.held == THINK.0;
            // Some templates write the opening tag into the prompt: all so far was reasoning.
            if (!opens && !self.has_thought) || self.text.trim_start().is_empty() {
                self.text.clear();
                self.shown = 0;
            }
            if opens {
                self.mode = Mode::HidingUntil(THINK.1);
            }
            self.has_thought = true;
        } else if let Some((_, end)) = CALLS.iter().find(|(start, _)| *start == self.held) {
            self.mode = end.map_or(Mode::HidingTheRest, Mode::HidingUntil);
            self.leaked = true;
        } else if !(self.leaked && CALLS.iter().any(|(_, end)| *end == Some(&self.held))) {
            return false;
        }
        self.held.clear();
        true
    }
}

fn tags() -> impl Iterator<Item = &'static str> {
    let calls = CALLS.iter().flat_map(|(start, end)| [Some(*start), *end]).flatten();
    calls.chain([THINK.0, THINK.1])
}

/// Follows Markdown's code spans and fences, in which a tag is only being talked about.
#[derive(Default)]
struct Code {
    open: Option<Run>,
    run: Option<Run>,
    line_has_text: bool,
}

/// Backticks or tildes in a row.
#[derive(Clone, Copy)]
struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

impl Run {
    fn is_fence(self) -> bool {
        self.starts_line && self.length >= 3
    }

    fn closes(self, open: Self) -> bool {
        self.mark == open.mark
            && (self.length == open.length || (open.is_fence() && self.length > open.length))
            && (self.starts_line || !open.is_fence())
    }
}

impl Code {
    fn read(&mut self, c: char) {
        if let Some(run) = self.run.take_if(|run| run.mark != c) {
            match self.open {
                Some(open) if run.closes(open) => self.open = None,
                None if run.mark == '`' || run.is_fence() => self.open = Some(run),
                _ => {}
            }
        }
        if matches!(c, '`' | '~') {
            let starts_line = !self.line_has_text;
            self.run.get_or_insert(Run { mark: c, length: 0, starts_line }).length += 1;
        }
        if c == '\n' {
            // A stray backtick must not uncover the rest of the reply.
            self.open = self.open.filter(|open| open.is_fence());
        }
        self.line_has_text = c != '\n' && (self.line_has_text || !c.is_whitespace());
    }
}

#[cfg(test)]
mod tests;
