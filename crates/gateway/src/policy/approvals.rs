//! The requests that wait for a person: approvals of calls, and the questions of tools. They live in
//! memory only, so a press after the turn has ended, or after a restart, finds nothing to run.

use std::collections::HashMap;

use compact_str::CompactString;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Answer, Question};
use crate::ports::{Button, ButtonStyle};
use crate::types::{Approvers, Id, Rank, Requester, TurnId};
use crate::util::text::shorten;

const APPROVE: &str = "approve:";
const DENY: &str = "deny:";
const APPROVE_ROUND: &str = "approve-all:";
const DENY_ROUND: &str = "deny-all:";
/// The id and the number of the button follow.
const ANSWER: &str = "answer:";
/// Discord takes 80.
const LABEL_CHARS: usize = 60;
const NOT_WAITING: &str = "This is no longer waiting for an answer.";

#[derive(Default)]
pub(crate) struct Approvals(Mutex<HashMap<ApprovalId, Waiting>>);

/// Names one request. The journal groups the request's messages under the id inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ApprovalId(pub(crate) TurnId);

struct Waiting {
    /// Only one round of a turn has requests at a time.
    turn: TurnId,
    platform: CompactString,
    /// None for a job in the file or a hook, which any trusted person may speak for.
    asker: Option<Id>,
    /// None once it is given. The request stays open until its caller has recorded that.
    wanted: Option<Wanted>,
    posting: Posting,
    /// The other requests that its buttons for the round cover.
    above: Vec<ApprovalId>,
    _closed: DropGuard,
}

/// How far a request has got into its chat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Posting {
    Due,
    Whole,
    /// Its last message may or may not be there.
    Unconfirmed,
}

enum Press {
    Decide {
        approved: bool,
        is_for_round: bool,
    },
    /// The button's place among those of its question.
    Answer(usize),
}

pub(crate) enum Wanted {
    Decision(Approvers, oneshot::Sender<Decision>),
    Answer(Question, oneshot::Sender<Answer>),
}

#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub(crate) approved: bool,
    pub(crate) by: Id,
    pub(crate) by_name: String,
}

impl ApprovalId {
    pub(crate) fn random() -> Self {
        Self(TurnId::random())
    }

    /// The request that a button's data names, and what the button does.
    fn of_button(data: &str) -> Option<(Self, Press)> {
        let (kind, rest) = data.split_at(data.find(':')? + 1);
        let decide = |approved, is_for_round| (rest, Press::Decide { approved, is_for_round });
        let (id, press) = match kind {
            APPROVE => decide(true, false),
            DENY => decide(false, false),
            APPROVE_ROUND => decide(true, true),
            DENY_ROUND => decide(false, true),
            ANSWER => {
                let (id, button) = rest.split_once(':')?;
                (id, Press::Answer(button.parse().ok()?))
            }
            _ => return None,
        };
        Some((Self(TurnId(id.parse().ok()?)), press))
    }
}

impl Wanted {
    pub(crate) fn buttons(&self, ApprovalId(TurnId(id)): ApprovalId) -> Vec<Button> {
        let button = |label: &str, style, data| Button {
            label: shorten(label, LABEL_CHARS).into(),
            data,
            style,
        };
        match self {
            Self::Decision(..) => vec![
                button("Approve", ButtonStyle::Assent, format!("{APPROVE}{id}")),
                button("Deny", ButtonStyle::Refusal, format!("{DENY}{id}")),
            ],
            Self::Answer(question, _) => {
                let buttons = question.buttons().into_iter().enumerate();
                buttons
                    .map(|(at, (label, style, _))| {
                        button(&label, style, format!("{ANSWER}{id}:{at}"))
                    })
                    .collect()
            }
        }
    }
}

impl Waiting {
    fn decide(
        &mut self,
        approved: bool,
        presser: &Requester,
        rank: Option<Rank>,
    ) -> Result<(), &'static str> {
        let Some(Wanted::Decision(approvers, _)) = self.wanted else { return Err(NOT_WAITING) };
        if !approvers.admit(self.asker.as_ref(), &presser.user, rank) {
            return Err(match approvers {
                Approvers::Asker => {
                    "Only an admin can decide this, or the asker if they are trusted."
                }
                Approvers::Admins => "Only an admin other than the asker can decide this.",
            });
        }
        if let Some(Wanted::Decision(_, decide)) = self.wanted.take() {
            let (by, by_name) = (presser.user.clone(), presser.name.clone());
            _ = decide.send(Decision { approved, by, by_name });
        }
        Ok(())
    }

    fn answer(&mut self, button: usize, presser: &Requester, rank: Option<Rank>) -> &'static str {
        if rank.is_none() || self.asker.as_ref().is_some_and(|asker| *asker != presser.user) {
            return "This question is for someone else.";
        }
        if let Some(Wanted::Answer(question, send)) = self.wanted.take() {
            _ = send.send(
                question.buttons().into_iter().nth(button).map_or(Answer::Decline, |it| it.2),
            );
        }
        "Noted."
    }

    fn awaits_decision(&self) -> bool {
        matches!(self.wanted, Some(Wanted::Decision(..)))
    }
}

impl Approvals {
    /// `closed` is cancelled once the request is closed.
    pub(crate) fn open(
        &self,
        id: ApprovalId,
        turn: TurnId,
        platform: CompactString,
        asker: Option<Id>,
        wanted: Wanted,
        closed: CancellationToken,
    ) {
        let waiting = Waiting {
            turn,
            platform,
            asker,
            wanted: Some(wanted),
            posting: Posting::Due,
            above: Vec::new(),
            _closed: closed.drop_guard(),
        };
        self.0.lock().insert(id, waiting);
    }

    pub(crate) fn close(&self, id: ApprovalId) {
        self.0.lock().remove(&id);
    }

    pub(crate) fn is_open(&self, id: ApprovalId) -> bool {
        self.0.lock().contains_key(&id)
    }

    pub(crate) fn note_posting(&self, id: ApprovalId, posting: Posting) {
        if let Some(waiting) = self.0.lock().get_mut(&id) {
            waiting.posting = posting;
        }
    }

    /// The last request of a round to be posted gets buttons for the whole round. They cover only the
    /// requests that are known to stand above it, so that nobody approves what they were not shown.
    pub(crate) fn buttons_for_round(&self, id: ApprovalId) -> Vec<Button> {
        let mut open = self.0.lock();
        let Some(turn) = open.get(&id).filter(|it| it.awaits_decision()).map(|it| it.turn) else {
            return Vec::new();
        };
        let mut above = Vec::new();
        for (other, it) in open.iter().filter(|(other, it)| **other != id && it.turn == turn) {
            match it.posting {
                Posting::Due if it.awaits_decision() => return Vec::new(),
                Posting::Whole if it.awaits_decision() => above.push(*other),
                _ => {}
            }
        }
        let Some(last) = open.get_mut(&id).filter(|_| !above.is_empty()) else { return Vec::new() };
        let count = above.len() + 1;
        last.above = above;
        let button = |verb, prefix| Button {
            label: format!("{verb} all {count}"),
            data: format!("{prefix}{}", id.0.0),
            style: ButtonStyle::Round,
        };
        vec![button("Approve", APPROVE_ROUND), button("Deny", DENY_ROUND)]
    }

    /// Acts on a press of the button with that `data`, and returns what to tell the presser.
    pub(crate) fn press(
        &self,
        data: &str,
        presser: &Requester,
        rank: Option<Rank>,
    ) -> &'static str {
        let Some((id, press)) = ApprovalId::of_button(data) else { return NOT_WAITING };
        let mut open = self.0.lock();
        let Some(waiting) = open.get_mut(&id).filter(|it| it.platform == presser.place.platform)
        else {
            return NOT_WAITING;
        };
        let (approved, is_for_round) = match (press, &waiting.wanted) {
            (Press::Answer(button), Some(Wanted::Answer(..))) => {
                return waiting.answer(button, presser, rank);
            }
            (Press::Decide { approved, is_for_round }, Some(Wanted::Decision(..))) => {
                (approved, is_for_round)
            }
            _ => return NOT_WAITING,
        };
        let mut ids = if is_for_round { waiting.above.clone() } else { Vec::new() };
        ids.push(id);
        let (mut has_decided, mut refusal) = (false, None);
        for id in ids {
            match open
                .get_mut(&id)
                .filter(|it| it.awaits_decision())
                .map(|it| it.decide(approved, presser, rank))
            {
                Some(Ok(())) => has_decided = true,
                Some(Err(why)) => refusal = Some(why),
                None => {}
            }
        }
        match refusal {
            Some(_) if has_decided => "Done for those that you may decide. The others still wait.",
            Some(why) => why,
            None if approved => "Approved.",
            None => "Denied.",
        }
    }

    /// Takes what `author` has typed for the answer to that request, if it is a question for them. A text
    /// that can be no answer withdraws the question, since they have gone on to something else.
    pub(crate) fn answer(&self, id: ApprovalId, author: &Id, text: &str) -> Option<Answer> {
        let mut open = self.0.lock();
        let theirs = open.get_mut(&id).filter(|it| it.asker.as_ref() == Some(author))?;
        let wanted = theirs.wanted.take_if(|wanted| matches!(wanted, Wanted::Answer(..)));
        let Some(Wanted::Answer(question, send)) = wanted else { return None };
        let answer = question.read(text)?;
        _ = send.send(answer.clone());
        Some(answer)
    }
}
