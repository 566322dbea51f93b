//! The requests that wait for a person: approvals of calls, and the questions of tools. They live in
//! memory only, so a press after the turn has ended, or after a restart, finds nothing to run.

use std::collections::HashMap;

use compact_str::CompactString;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Answer, Question};
use crate::ports::{Button, ButtonStyle};
use crate::types::{Id, Rank, Requester, TurnId};
use crate::util::text::shorten;

const APPROVE: &str = "approve:";
const DENY: &str = "deny:";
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
    platform: CompactString,
    /// None for a job in the file or a hook, which any trusted person may speak for.
    asker: Option<Id>,
    wanted: Wanted,
    _closed: DropGuard,
}

pub(crate) enum Wanted {
    Decision(oneshot::Sender<Decision>),
    Answer(Question, oneshot::Sender<Answer>),
}

#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub(crate) approved: bool,
    pub(crate) by: Id,
}

impl ApprovalId {
    pub(crate) fn random() -> Self {
        Self(TurnId::random())
    }

    /// The request that a button's data names, and the button's place among its buttons.
    fn of_button(data: &str) -> Option<(Self, usize)> {
        let (id, button) = match data.strip_prefix(ANSWER) {
            Some(rest) => rest.split_once(':')?,
            None if let Some(id) = data.strip_prefix(APPROVE) => (id, "0"),
            None => (data.strip_prefix(DENY)?, "1"),
        };
        Some((Self(TurnId(id.parse().ok()?)), button.parse().ok()?))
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
            Self::Decision(_) => vec![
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

impl Approvals {
    /// `closed` is cancelled once the request is decided or closed.
    pub(crate) fn open(
        &self,
        id: ApprovalId,
        platform: CompactString,
        asker: Option<Id>,
        wanted: Wanted,
        closed: CancellationToken,
    ) {
        self.0.lock().insert(id, Waiting { platform, asker, wanted, _closed: closed.drop_guard() });
    }

    pub(crate) fn close(&self, id: ApprovalId) {
        self.0.lock().remove(&id);
    }

    pub(crate) fn is_open(&self, id: ApprovalId) -> bool {
        self.0.lock().contains_key(&id)
    }

    /// Acts on a press of the button with that `data`, and returns what to tell the presser.
    pub(crate) fn press(
        &self,
        data: &str,
        presser: &Requester,
        rank: Option<Rank>,
    ) -> &'static str {
        let Some((id, button)) = ApprovalId::of_button(data) else { return NOT_WAITING };
        let mut open = self.0.lock();
        let Some(Waiting { platform, asker, wanted, .. }) = open.get(&id) else {
            return NOT_WAITING;
        };
        if *platform != presser.place.platform {
            return NOT_WAITING;
        }
        let is_asker = asker.as_ref().is_none_or(|asker| *asker == presser.user);
        match wanted {
            Wanted::Decision(_)
                if rank < Some(if is_asker { Rank::Trusted } else { Rank::Admin }) =>
            {
                return "Only an admin can decide this, or the asker if they are trusted.";
            }
            Wanted::Answer(..) if !is_asker || rank.is_none() => {
                return "This question is for someone else.";
            }
            _ => {}
        }
        match open.remove(&id).map(|waiting| waiting.wanted) {
            Some(Wanted::Decision(decide)) => {
                let approved = button == 0;
                _ = decide.send(Decision { approved, by: presser.user.clone() });
                if approved { "Approved." } else { "Denied." }
            }
            Some(Wanted::Answer(question, send)) => {
                _ = send.send(
                    question.buttons().into_iter().nth(button).map_or(Answer::Decline, |it| it.2),
                );
                "Noted."
            }
            None => NOT_WAITING,
        }
    }

    /// Takes what `author` has typed for the answer to that request, if it is a question for them. A text
    /// that can be no answer withdraws the question, since they have gone on to something else.
    pub(crate) fn answer(&self, id: ApprovalId, author: &Id, text: &str) -> Option<Answer> {
        let mut open = self.0.lock();
        let is_theirs = |it: &Waiting| {
            matches!(it.wanted, Wanted::Answer(..)) && it.asker.as_ref() == Some(author)
        };
        open.get(&id).filter(|it| is_theirs(it))?;
        let Wanted::Answer(question, send) = open.remove(&id)?.wanted else { return None };
        let answer = question.read(text)?;
        _ = send.send(answer.clone());
        Some(answer)
    }
}
