//! The calls that wait for someone to press a button. They live in memory only, so a press after
//! the turn has ended, or after a restart, finds nothing to run.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::ports::Button;
use crate::types::{Id, Message, Rank, TurnId};

const APPROVE: &str = "approve:";
const DENY: &str = "deny:";

#[derive(Default)]
pub(crate) struct Approvals(Mutex<HashMap<TurnId, Waiting>>);

struct Waiting {
    asker: Arc<Message>,
    decide: oneshot::Sender<Decision>,
    _closed: DropGuard,
}

#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub(crate) approved: bool,
    pub(crate) by: Id,
}

impl Approvals {
    /// `closed` is cancelled once the question is decided or closed.
    pub(crate) fn open(
        &self,
        id: TurnId,
        asker: &Arc<Message>,
        closed: CancellationToken,
    ) -> oneshot::Receiver<Decision> {
        let (decide, decision) = oneshot::channel();
        self.0
            .lock()
            .insert(id, Waiting { asker: Arc::clone(asker), decide, _closed: closed.drop_guard() });
        decision
    }

    pub(crate) fn close(&self, id: TurnId) {
        self.0.lock().remove(&id);
    }

    pub(crate) fn is_open(&self, id: TurnId) -> bool {
        self.0.lock().contains_key(&id)
    }

    pub(crate) fn buttons(id: TurnId) -> [Button; 2] {
        [
            Button { label: "Approve", data: format!("{APPROVE}{}", id.0), assents: true },
            Button { label: "Deny", data: format!("{DENY}{}", id.0), assents: false },
        ]
    }

    /// Acts on a press by someone of that rank, and returns what to tell them.
    pub(crate) fn press(&self, press: &Message, rank: Option<Rank>) -> &'static str {
        let approved = press.text.starts_with(APPROVE);
        let id = press.text.strip_prefix(if approved { APPROVE } else { DENY });
        let id = id.and_then(|id| id.parse().ok()).map(TurnId);
        let mut open = self.0.lock();
        let here = |id: &TurnId| {
            open.get(id).is_some_and(|it| it.asker.place.platform == press.place.platform)
        };
        let Some(id) = id.filter(here) else { return "This is no longer waiting for an answer." };
        let own = open.get(&id).is_some_and(|waiting| waiting.asker.author == press.author);
        if rank < Some(if own { Rank::Trusted } else { Rank::Admin }) {
            return "Only an admin can decide this, or the asker if named in allow.users.";
        }
        if let Some(waiting) = open.remove(&id) {
            _ = waiting.decide.send(Decision { approved, by: press.author.clone() });
        }
        if approved { "Approved." } else { "Denied." }
    }
}
