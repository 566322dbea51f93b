//! Reasoning that a reply *begins* with, under any name. Each family of models has markers of its own,
//! so they are known by their form and by a word in them: `<reasoning>`, `◁think▷`, `<|START_THINKING|>`.
//!
//! A reply that begins with a *special token*, one in `<|` and `|>`, comes from a server that passes all
//! of them on. Those that follow divide it into thoughts, calls and the answer, and none is shown.

use std::mem::take;

use turngate_gateway::util::text::first_bytes;

/// The brackets around a marker's name. The first two make a special token.
const BRACKETS: [(&str, &str); 5] = [("<|", ">"), ("<｜", ">"), ("<", ">"), ("[", "]"), ("◁", "▷")];
const MAX_MARKER_BYTES: usize = 48;
/// For gpt-oss's `<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>`.
const MAX_HEADER_BYTES: usize = 256;
const THINKING: [&str; 7] =
    ["think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "monologue"];
const ENDS: [&str; 4] = ["end", "close", "suffix", "stop"];
/// Words of the special tokens that a reply may begin with, beside those of its reasoning.
const FRAMES: [&str; 8] =
    ["channel", "start", "begin", "open", "message", "content", "response", "text"];
/// What may follow a special token as a part of it.
const LABELS: [&str; 4] = ["assistant", "thought", "think", "response"];

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub(super) struct Opening {
    /// What has been neither passed on nor dropped.
    held: String,
    state: State,
    has_special_tokens: bool,
    has_hidden: bool,
    has_words: bool,
    leaked: bool,
    is_complete: bool,
}

/// A reply is `Showing` from its start. It becomes `Plain` at its first word, unless it has special
/// tokens. Both kinds of hiding lead back to `Showing`.
#[derive(Default)]
enum State {
    #[default]
    Showing,
    /// Up to and with this tag.
    HidingUntil(String),
    HidingUntilToken,
    Plain,
}

/// What the held text begins with.
enum Found {
    /// More text is needed to tell.
    Undecided,
    Text,
    /// This many bytes are a marker, which leads to that state.
    Marker(usize, State),
}

impl Opening {
    /// Returns the text to pass on.
    pub(super) fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let mut passed = String::new();
        while !self.held.is_empty() && self.step(&mut passed) {}
        passed
    }

    /// What was still held, and whether a call was written as text.
    pub(super) fn finish(mut self) -> (String, bool) {
        self.is_complete = true;
        (self.push(""), self.leaked)
    }

    /// False if more text is needed.
    fn step(&mut self, passed: &mut String) -> bool {
        match &self.state {
            State::Plain => passed.push_str(&take(&mut self.held)),
            State::HidingUntil(end) => {
                let Some(at) = self.held.find(end) else {
                    self.held.drain(
                        ..self.held.floor_char_boundary(self.held.len().saturating_sub(end.len())),
                    );
                    return false;
                };
                self.held.drain(..at + end.len());
                self.state = State::Showing;
            }
            State::Showing | State::HidingUntilToken => match self.found() {
                Found::Undecided => return false,
                Found::Text => self.take_text(passed),
                Found::Marker(length, next) => {
                    self.held.drain(..length);
                    self.has_hidden = true;
                    self.state = next;
                }
            },
        }
        true
    }

    fn take_text(&mut self, passed: &mut String) {
        let first = self.held.chars().next().unwrap_or_default();
        let is_shown = matches!(self.state, State::Showing);
        let length = if first.is_whitespace() && !self.has_words {
            self.held.len() - self.held.trim_start().len()
        } else if self.has_special_tokens {
            self.has_words |= is_shown;
            self.held
                .match_indices('<')
                .find(|(at, _)| *at > 0)
                .map_or(self.held.len(), |(at, _)| at)
        } else {
            self.state = State::Plain;
            return;
        };
        let text = self.held.drain(..length);
        if is_shown && (self.has_words || !self.has_hidden) {
            passed.push_str(text.as_str());
        }
    }

    fn found(&mut self) -> Found {
        let Some(&(open, close)) = BRACKETS.iter().find(|(open, _)| self.held.starts_with(open))
        else {
            return Found::Text;
        };
        let Some(end) = first_bytes(&self.held, MAX_MARKER_BYTES).find(close) else {
            return self.undecided_within(MAX_MARKER_BYTES);
        };
        let name = self.held[open.len()..end].to_owned();
        let length = end + close.len();
        // Gemma ends its thought with `<channel|>`.
        if open.len() > 1 && close == ">" || (self.has_special_tokens && name.ends_with('|')) {
            return self.special_token(&name, length);
        }
        let is_name = name.chars().all(|c| c.is_ascii_alphabetic() || "_-:|".contains(c));
        // Words in square brackets are common in answers, but not in capitals.
        let is_marker = is_name && (open != "[" || name == name.to_ascii_uppercase());
        let is_at_start = matches!(self.state, State::Showing) && !self.has_words;
        let is_left_to_tags = super::tags::knows(&self.held[..length]);
        if is_at_start && is_marker && !is_left_to_tags && has_word(&name, &THINKING) {
            Found::Marker(length, State::HidingUntil(format!("{open}/{name}{close}")))
        } else {
            Found::Text
        }
    }

    fn special_token(&mut self, name: &str, length: usize) -> Found {
        let is_known =
            self.has_special_tokens || has_word(name, &THINKING) || has_word(name, &FRAMES);
        // The markers of calls are left to the tags, which know where each ends.
        if !is_known || name.contains([' ', '<']) || name.contains("tool") || name.contains("DSML")
        {
            return Found::Text;
        }
        let after = &self.held[length..];
        if name == "channel|" && self.held.starts_with("<|") {
            let Some((header, _)) = first_bytes(after, MAX_HEADER_BYTES).split_once("<|message|>")
            else {
                return self.undecided_within(length + MAX_HEADER_BYTES);
            };
            let is_call = header.contains("to=");
            let is_hidden = is_call || header.starts_with("analysis");
            self.leaked |= is_call;
            let length = length + header.len() + "<|message|>".len();
            return self.token_of(length, is_hidden);
        }
        // Only these tokens take a label, so an answer keeps a first word that looks like one.
        let takes_label =
            ["start|", "begin|", "im_start|", "open|", "close|", "channel"].contains(&name);
        if takes_label
            && !self.is_complete
            && LABELS.iter().any(|it| it.len() > after.len() && it.starts_with(after))
        {
            return Found::Undecided;
        }
        let label =
            LABELS.into_iter().find(|it| takes_label && after.starts_with(it)).unwrap_or_default();
        let is_about_thinking = has_word(name, &THINKING) || has_word(label, &THINKING);
        let is_end = name.contains('/') || has_word(name, &ENDS);
        let is_inside = matches!(self.state, State::HidingUntilToken);
        let is_call = has_word(name, &["action"]) && !is_end;
        self.leaked |= is_call;
        // The same token may open a thought and close it, and `<|sep|>` only ends a label.
        let is_hidden = is_call
            || (name == "sep|" && is_inside)
            || (is_about_thinking && !is_end && !is_inside);
        self.token_of(length + label.len(), is_hidden)
    }

    fn token_of(&mut self, length: usize, hides: bool) -> Found {
        self.has_special_tokens = true;
        Found::Marker(length, if hides { State::HidingUntilToken } else { State::Showing })
    }

    fn undecided_within(&self, bytes: usize) -> Found {
        if self.is_complete || self.held.len() >= bytes { Found::Text } else { Found::Undecided }
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let mut own = name.split(|c: char| !c.is_ascii_alphabetic());
    own.any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}
