//! The ways in which a history gets smaller, and how to choose among them.

use super::History;
use super::exchange::Exchange;
use crate::types::{Item, Shrink, TurnId};

/// Below this a result says too little to be worth cutting further.
const MIN_RESULT: usize = 200;
/// What a turn keeps beside its text.
const TURN_OVERHEAD_BYTES: usize = 256;
const CUT: &str = "\n[Cut to save room.]";

/// The oldest turns, which could give way to a summary.
pub(crate) struct Cut {
    pub(crate) keep_from: TurnId,
    pub(crate) earlier_summary: String,
    pub(crate) items: Vec<Item>,
}

impl History {
    pub(super) fn shrink(&mut self, how: &Shrink) {
        match how {
            Shrink::Turns { keep_from, summary, .. } => {
                let kept = self.turns.iter().position(|turn| turn.id == *keep_from);
                self.turns.drain(..kept.unwrap_or(0));
                self.summary.clone_from(summary);
            }
            Shrink::Results { bytes } => {
                let contents = self.turns.iter_mut().flat_map(Exchange::contents_mut);
                for (content, _) in
                    contents.filter(|(it, result)| *result && it.text.len() > *bytes)
                {
                    let end = content.text.floor_char_boundary(bytes.saturating_sub(CUT.len()));
                    content.text = format!("{}{CUT}", &content.text[..end]).into();
                }
            }
            Shrink::Media => self.turns.iter_mut().for_each(Exchange::drop_media),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.summary.len() + self.turns.iter().map(size).sum::<usize>()
    }

    /// About the memory that it takes, if the turn before the running one had no reply. Otherwise
    /// the request for that reply has just kept it within the model's context.
    pub(crate) fn bytes_if_uncompacted(&self) -> Option<usize> {
        if self.turns.iter().rev().nth(1)?.has_reply() {
            return None;
        }
        let texts = self.turns.iter().flat_map(Exchange::items).map(|item| item.text_bytes());
        Some(texts.sum::<usize>() + self.turns.len() * TURN_OVERHEAD_BYTES)
    }

    pub(crate) fn has_media(&self) -> bool {
        self.items().iter().filter_map(Item::content).any(|content| !content.media.is_empty())
    }

    /// What has to go so that `bytes` are enough. The newest turn always stays, and if `whole`, so
    /// do those that it took over. None if nothing would go.
    pub(crate) fn cut_to_fit(&self, bytes: usize, whole: bool) -> Option<Cut> {
        let mut total = 0;
        let fitting = self.turns.iter().rev().take_while(|turn| {
            total += size(turn);
            total <= bytes
        });
        // A `/retry` has no question of its own.
        let newest = self.turns.iter().rposition(Exchange::has_question)?;
        let latest = if whole { self.first_open() } else { newest };
        let first = (self.turns.len() - fitting.count()).min(latest);
        let kept = (first..=latest).find(|&at| self.turns[at].has_question())?;
        (kept > 0).then(|| Cut {
            keep_from: self.turns[kept].id,
            earlier_summary: self.summary.to_string(),
            items: self.turns.range(..kept).flat_map(Exchange::items).collect(),
        })
    }

    /// Drops all but the running turn and those that it took over. None if there is no more.
    pub(crate) fn without_the_past(&self) -> Option<Shrink> {
        self.only_from(self.first_open())
    }

    /// None also where it is too small a part to be what does not fit.
    pub(crate) fn without_summary(&self) -> Option<Shrink> {
        self.only_from(0).filter(|_| self.summary.len() * 4 > self.bytes())
    }

    fn only_from(&self, first: usize) -> Option<Shrink> {
        let keep_from = self.turns.get(first).filter(|_| first > 0 || !self.summary.is_empty())?.id;
        Some(Shrink::Turns { keep_from, summary: "".into(), excerpt: true })
    }

    /// The length to cut results to so that `bytes` are enough, or as nearly as can be. None if no
    /// result would get shorter.
    pub(crate) fn result_cap_to_fit(&self, bytes: usize) -> Option<usize> {
        let results = self.items().into_iter().filter(|item| matches!(item, Item::Result { .. }));
        let lengths: Vec<_> = results.filter_map(|item| Some(item.content()?.text.len())).collect();
        let (excess, longest) = (self.bytes().saturating_sub(bytes), *lengths.iter().max()?);
        let saves =
            |cap: usize| lengths.iter().map(|length| length.saturating_sub(cap)).sum::<usize>();
        let mut caps = std::iter::successors(Some(longest), |cap| Some(cap / 4 * 3));
        let cap = caps.find(|cap| *cap <= MIN_RESULT || saves(*cap) >= excess)?.max(MIN_RESULT);
        (cap < longest).then_some(cap)
    }
}

fn size(turn: &Exchange) -> usize {
    turn.items().map(|item| item.bytes()).sum()
}
