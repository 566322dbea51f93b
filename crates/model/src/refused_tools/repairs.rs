//! What is done to the tools for one provider, and the next thing to try after each complaint.
//!
//! A tool that is complained of first gets a plain schema, and is then left out. Where no tool is
//! named, all get plain schemas, and then the culprit is found by halving: the *trial* is the group that
//! is being offered, and the other *suspects* wait outside the request. A refused trial is split, and
//! an accepted one is innocent. The turn is answered as soon as any request is accepted, and the
//! following requests go on with the search.

use std::sync::Arc;

use turngate_gateway::types::{Failure, Tool};
use turngate_gateway::util::text::some_of;

use super::Complaint;

/// With this many tools complained of, the rest are likely to be too.
const MAX_PLAIN_BY_NAME: usize = 3;
/// The refusals that one attempt spends on halving. They find one culprit among 4,096 tools.
const MAX_HALVINGS: usize = 12;
/// The most that are remembered as left out. The oldest are then tried again.
const MAX_LEFT_OUT: usize = 1024;
const MAX_NAMES_SHOWN: usize = 5;

type Tools = Vec<Arc<Tool>>;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Repairs {
    max_tools: Option<usize>,
    plain: Tools,
    are_all_plain: bool,
    left_out: Tools,
    suspects: Vec<Tools>,
    /// An unclear refusal was cured by leaving all tools out, so the next is about tools too.
    are_tools_blamed: bool,
    /// The provider's latest words.
    cause: String,
    attempt: Attempt,
}

/// What lasts for one attempt only.
#[derive(Clone, Default, PartialEq)]
struct Attempt {
    trial: Tools,
    halvings: usize,
    offers_none: bool,
}

impl Repairs {
    /// The tools to offer. The list's end is what a limit cuts off, and the built-in tools come first.
    pub(super) fn choose(&self, tools: &[Arc<Tool>]) -> Tools {
        let limit = if self.attempt.offers_none { 0 } else { self.max_tools.unwrap_or(usize::MAX) };
        let is_out =
            |tool| self.left_out.contains(tool) || self.suspects.iter().any(|it| it.contains(tool));
        // A suspect keeps its place, so that no untried tool moves up from beyond the limit.
        tools.iter().take(limit).filter(|tool| !is_out(tool)).cloned().collect()
    }

    pub(super) fn is_plain(&self, tool: &Arc<Tool>) -> bool {
        self.are_all_plain || self.plain.contains(tool)
    }

    pub(super) fn try_next_suspects(&mut self) {
        self.attempt.trial = self.suspects.pop().unwrap_or_default();
    }

    pub(super) fn offer_none_once(&mut self) {
        self.attempt.offers_none = true;
    }

    pub(super) fn answer(&mut self, complaint: Complaint, sent: &[Arc<Tool>], failure: &Failure) {
        self.cause = failure.to_string();
        match complaint {
            Complaint::TakesNone => self.max_tools = Some(0),
            Complaint::TakesNoBan => self.offer_none_once(),
            Complaint::TooMany(limit) => self.max_tools = Some(limit),
            Complaint::About(tools) => {
                let (plain, other): (Tools, Tools) =
                    tools.into_iter().partition(|it| self.is_plain(it));
                self.leave_out(plain);
                self.plain.extend(other);
                self.are_all_plain |= self.plain.len() > MAX_PLAIN_BY_NAME;
            }
            Complaint::Unnamed | Complaint::Unclear if !self.are_all_plain => {
                self.are_all_plain = true;
            }
            Complaint::Unclear if !self.are_tools_blamed => {
                self.are_tools_blamed = true;
                self.offer_none_once();
            }
            Complaint::Unnamed | Complaint::Unclear => self.halve(sent),
        }
    }

    fn halve(&mut self, sent: &[Arc<Tool>]) {
        let mut group = std::mem::take(&mut self.attempt.trial);
        group.retain(|tool| sent.contains(tool));
        if group.is_empty() {
            group = sent.to_vec();
        }
        self.attempt.halvings += 1;
        if self.attempt.halvings > MAX_HALVINGS {
            self.suspects.push(group);
        } else if group.len() == 1 {
            self.leave_out(group);
            self.try_next_suspects();
        } else {
            self.suspects.push(group.split_off(group.len() / 2));
            self.attempt.trial = group;
        }
    }

    fn leave_out(&mut self, tools: Tools) {
        self.left_out.extend(tools);
        self.left_out.drain(..self.left_out.len().saturating_sub(MAX_LEFT_OUT));
    }

    /// What to keep once a request is accepted. Unless that `is_proof` that the tools were the cause,
    /// no tool is blamed on our own guess.
    pub(super) fn accepted(self, before: &Self, is_proof: bool) -> Self {
        if is_proof || self.max_tools == Some(0) {
            let are_tools_blamed =
                self.are_tools_blamed && (self.attempt.offers_none || !self.suspects.is_empty());
            Self { are_tools_blamed, attempt: Attempt::default(), ..self }
        } else {
            Self { are_tools_blamed: self.are_tools_blamed, ..before.clone() }
        }
    }

    /// Whether it differs in more than how far the search has come.
    pub(super) fn is_news_after(&self, before: &Self) -> bool {
        (self.max_tools, self.are_all_plain, self.plain.len(), self.left_out.len())
            != (before.max_tools, before.are_all_plain, before.plain.len(), before.left_out.len())
    }

    pub(super) fn describe(&self) -> Option<String> {
        let mut changes = Vec::new();
        match self.max_tools {
            Some(0) => changes.push("none is offered".into()),
            Some(limit) => changes.push(format!(
                "only the first {limit} are offered (set tool_search, or narrow them with include)"
            )),
            None => {}
        }
        if !self.left_out.is_empty() {
            changes.push(format!("these are left out: {}", names(&self.left_out)));
        }
        if let count @ 1.. = self.suspects.iter().map(Vec::len).sum::<usize>() {
            changes.push(format!("{count} are left out until the cause is found among them"));
        }
        let plain: Tools =
            self.plain.iter().filter(|it| !self.left_out.contains(it)).cloned().collect();
        if self.are_all_plain {
            changes.push("all have simplified schemas".into());
        } else if !plain.is_empty() {
            changes.push(format!("these have simplified schemas: {}", names(&plain)));
        }
        if self.are_tools_blamed && self.suspects.is_empty() {
            changes.push("one request went without any".into());
        }
        if changes.is_empty() {
            return None;
        }
        Some(format!("{}. It said: {}", changes.join("; "), self.cause))
    }
}

fn names(tools: &[Arc<Tool>]) -> String {
    some_of(tools.iter().map(|tool| &tool.name), MAX_NAMES_SHOWN)
}
