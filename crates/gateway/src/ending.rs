//! How a turn ends, and the one function that acts on it.

use std::sync::Arc;

use tracing::info;

use crate::session::{Session, Speech};
use crate::types::command::Intent;
use crate::types::{EndReason, EndingKind, Event, FailureKind, Limit, Piece, Reply, TurnId};
use crate::util::text::HumanDuration;
use crate::wording;

#[derive(Debug)]
pub(crate) enum Ending {
    Answered(Arc<Reply>),
    /// With a long answer that is already laid out.
    AnsweredAtLength(Vec<Piece>),
    Failed(Trouble),
    /// The next turn answers for this one.
    Interrupted,
    /// The command's own notice speaks for this one, or its author is no longer allowed.
    Stopped,
    /// Not an end: the next start of the process takes it up.
    Suspended,
}

#[derive(Debug)]
pub(crate) enum Trouble {
    /// The model failed in a way that trying again cannot mend.
    Model(FailureKind),
    /// The model failed until this limit was reached.
    GaveUp(FailureKind, Limit),
    Deadline,
    /// No slot came free in time.
    Crowded,
    /// No room in the memory budget came free before the deadline.
    NoMemory,
    /// At this limit the model would still only call tools.
    NoConclusion(Limit),
    /// A cap on tokens or cost was reached before the turn began.
    OverBudget(Limit),
    EpisodeTime,
    /// The operator reset the session, cutting these tools off.
    Reset {
        in_doubt: Vec<String>,
    },
    /// The message had nothing but files that could not be read.
    Unreadable,
    /// The message is older than `session.catch_up`.
    Stale,
    Crashes,
    /// The turn panicked.
    Bug,
}

/// Journals the ending, logs the turn's one line, and has what there is to say delivered.
pub(crate) async fn finish(session: &Arc<Session>, id: TurnId, ending: &Ending) {
    let Some(turn) = session.read(|state| state.turn(id).cloned()) else { return };
    let tally = &turn.tally;
    let (kind, speech) = match ending {
        Ending::Answered(reply) => {
            (EndingKind::Answered, Speech::Markdown(wording::answer(reply, tally)))
        }
        Ending::AnsweredAtLength(pieces) => (EndingKind::Answered, Speech::LaidOut(pieces.clone())),
        Ending::Failed(trouble) => {
            (EndingKind::Failed, Speech::Markdown(wording::failure(id, trouble, tally)))
        }
        Ending::Interrupted => (EndingKind::Interrupted, Speech::Silence),
        Ending::Stopped => (EndingKind::Stopped, Speech::Silence),
        Ending::Suspended => return session.record(id, Event::Suspended),
    };
    // The turn that takes over from an interrupted one sees to both.
    if kind != EndingKind::Interrupted
        && turn.intent() == Intent::Prompt
        && session.shared.rank(&turn.message, &turn.membership).is_none()
    {
        session.record(id, Event::Withdrawn);
    }
    let limit = match ending {
        Ending::Failed(Trouble::Deadline | Trouble::Crowded | Trouble::NoMemory) => {
            Some(Limit::Time)
        }
        Ending::Failed(Trouble::GaveUp(_, limit) | Trouble::OverBudget(limit)) => Some(*limit),
        Ending::Failed(Trouble::EpisodeTime) => Some(Limit::Episode(EndReason::MaxDuration)),
        _ => tally.concluding,
    };
    session.end(id, kind, limit, speech).await;
    info!(
        session = %session.id,
        turn = %id,
        ending = %kind.label(),
        took = %HumanDuration(session.shared.clock.since(turn.received_at)),
        rounds = tally.rounds,
        calls = tally.calls,
        repeats = tally.repeats,
        tools = tally.by_tool.to_string(),
        model_time = %HumanDuration(tally.model_time),
        failed_attempts = tally.failed_attempts,
        tokens_in = tally.tokens_in,
        tokens_out = tally.tokens_out,
        cost = f64::from(tally.cost),
        limit = limit.map(|limit| tracing::field::display(limit.label())),
        "turn ended"
    );
}
