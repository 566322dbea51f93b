//! Turns flat styles into well-nested spans.

use std::cmp::Reverse;

use crate::styled::{Kind, Mark, Slice, Style};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span<'a> {
    Mark(Mark),
    Link(&'a str),
}

#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Open(Span<'a>),
    Close(Span<'a>),
    Write(&'a str, &'a Style),
}

/// The steps that write `slice` with the marks that `shows` grants to each run. No span begins or
/// ends with whitespace, and every span is closed.
pub(crate) fn nest(slice: Slice, shows: impl Fn(&str, &Style, Mark) -> bool) -> Vec<Step> {
    let spans = |text, style| spans_of(style, |mark| shows(text, style, mark));
    let runs: Vec<_> =
        slice.runs().map(|(text, style)| (text, style, spans(text, style))).collect();
    let mut steps = Vec::new();
    let mut open: Vec<Span> = Vec::new();
    let mut blanks = Vec::new();
    for (index, &(text, style, ref wanted)) in runs.iter().enumerate() {
        let kept = open.iter().take_while(|span| wanted.contains(span)).count();
        steps.extend(open.drain(kept..).rev().map(Step::Close));

        let (before, core, after) =
            if style.kind == Kind::Text { split_blanks(text) } else { ("", text, "") };
        blanks.push(Step::Write(before, style));
        if core.is_empty() {
            continue;
        }
        steps.append(&mut blanks);

        // What lasts longest goes outside, so that it need not be reopened.
        let mut new: Vec<_> = wanted.iter().copied().filter(|span| !open.contains(span)).collect();
        new.sort_by_cached_key(|span| {
            Reverse(runs[index..].iter().take_while(|(.., later)| later.contains(span)).count())
        });
        steps.extend(new.iter().copied().map(Step::Open));
        open.extend(new);
        steps.push(Step::Write(core, style));
        blanks.push(Step::Write(after, style));
    }
    steps.extend(open.into_iter().rev().map(Step::Close));
    steps.append(&mut blanks);
    steps.retain(|step| !matches!(step, Step::Write("", _)));
    steps
}

fn spans_of(style: &Style, shows: impl Fn(Mark) -> bool) -> Vec<Span<'_>> {
    let marks = Mark::ALL.into_iter().filter(|&mark| shows(mark)).map(Span::Mark);
    let link = if style.kind == Kind::CodeBlock { None } else { style.target.as_deref() };
    marks.chain(link.map(Span::Link)).collect()
}

fn split_blanks(text: &str) -> (&str, &str, &str) {
    let (before, rest) = text.split_at(text.len() - text.trim_start().len());
    let (core, after) = rest.split_at(rest.trim_end().len());
    (before, core, after)
}
