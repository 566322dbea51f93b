//! Getting one reply into the history, within the turn's limits.
//!
//! Once a limit is reached the turn *concludes*: the tools are still listed but forbidden, and if the
//! model calls one anyway they are left out. A request that the model refuses is sent again with
//! less in it, so that nothing in a history can spoil a session permanently. Any other failure is
//! for [`Models::retry`] to judge.

use tokio::time::Instant;

use super::attempt::{self, Attempt};
use super::models::{Models, RetryPolicy, RetryWith};
use super::{Preamble, TurnContext, TurnParts, briefing, compaction};
use crate::ports::ModelRequest;
use crate::runtime::Phase;
use crate::state::{History, Tally, shrink};
use crate::types::{Cost, Event, Failure, FailureKind, Item, Limit, Shrink, TurnError, TurnId};

/// Rounds in which no call was sent, after which the turn concludes.
const MAX_ROUNDS_WITHOUT_CALLS: usize = 2;
const TOO_MANY_REQUESTS: u16 = 429;

/// How a request offers the tools.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offer {
    Open,
    /// Listed but forbidden, so that the request begins as the last did.
    Forbidden,
    /// For a model that ignores the ban.
    Removed,
}

enum AttemptError {
    Failed(Failure),
    CalledWhenForbidden,
}

/// What has been tried with the current model.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
struct Tried {
    is_retry: bool,
    called_when_forbidden: bool,
    /// What is left out, to learn whether that is what the model refuses. It leaves the history only
    /// if that helps.
    without_pdfs: bool,
    without_media: bool,
    without_turns: LeftOut,
}

/// The turns that a request leaves out, in the order in which that is tried.
#[derive(Default, PartialEq)]
enum LeftOut {
    #[default]
    None,
    Refused(Vec<TurnId>),
    AllEarlier,
}

pub(super) async fn ask(
    parts: &TurnParts,
    turn: &TurnContext<'_>,
    models: &mut Models<'_>,
    preamble: &mut Preamble,
) -> Result<(), TurnError> {
    let mut tried = Tried::default();
    let mut policy = RetryPolicy::for_answer();
    loop {
        compaction::make_room(turn, models, preamble.bytes).await;
        briefing::renew_after_summary(parts, preamble).await;
        let limit = concluding(turn);
        let offer = match limit {
            None => Offer::Open,
            Some(_) if tried.called_when_forbidden => Offer::Removed,
            Some(_) => Offer::Forbidden,
        };
        turn.progress.enter(match limit {
            _ if tried.is_retry => Phase::Retrying,
            Some(_) => Phase::Concluding,
            None => Phase::Thinking,
        });
        let began = Instant::now();
        let failure = match request(turn, models, preamble, offer, &tried).await {
            Ok(()) => return Ok(()),
            Err(AttemptError::Failed(failure)) => failure,
            Err(AttemptError::CalledWhenForbidden) => {
                if let (Offer::Removed, Some(limit)) = (offer, limit) {
                    return Err(TurnError::NoConclusion(limit));
                }
                tried.called_when_forbidden = true;
                continue;
            }
        };
        let took = began.elapsed();
        if send_less(turn, models, &failure, &mut tried).await {
            continue;
        }
        tried.is_retry = true;
        if models.retry(turn, &mut policy, &failure, took).await? == RetryWith::NextModel {
            tried = Tried::default();
            policy = RetryPolicy::for_answer();
        }
    }
}

/// The limit that forbids further calls, recorded the first time that one does.
fn concluding(turn: &TurnContext<'_>) -> Option<Limit> {
    let tally = turn.log.read(|state| Some(state.turn(turn.id)?.tally.clone()))?;
    if tally.concluding.is_some() {
        return tally.concluding;
    }
    let limit = limit_reached(turn, &tally)?;
    turn.record(Event::Concluding(limit));
    Some(limit)
}

fn limit_reached(turn: &TurnContext<'_>, tally: &Tally) -> Option<Limit> {
    let limits = &turn.agent.settings.turn;
    if let Some(limit) = tally.refused_by {
        Some(limit)
    } else if !turn.is_episode_over
        && let Some(limit) = turn.budgets.limit_on_calls(&turn.payer, Cost::ZERO)
    {
        Some(limit)
    } else if tally.rounds_without_calls() >= MAX_ROUNDS_WITHOUT_CALLS {
        Some(Limit::Repeats)
    } else if tally.rounds >= limits.max_rounds {
        Some(Limit::Rounds)
    } else if turn.budgets.has_made_all_calls(turn.id, limits.max_tool_calls) {
        Some(Limit::ToolCalls)
    } else if turn.deadline.is_past_tool_cutoff() {
        Some(Limit::Time)
    } else {
        None
    }
}

/// Takes out of the next request what the model may have refused. False if there is nothing left to
/// take out, or the failure was no refusal.
async fn send_less(
    turn: &TurnContext<'_>,
    models: &mut Models<'_>,
    failure: &Failure,
    tried: &mut Tried,
) -> bool {
    match failure.kind {
        // The request is too large only for this account, so the fallback gets it whole.
        FailureKind::Overflow
            if failure.status == Some(TOO_MANY_REQUESTS) && models.has_fallback() =>
        {
            false
        }
        FailureKind::Overflow => compaction::shrink_after_overflow(turn, models).await,
        FailureKind::Permanent
            if !tried.without_pdfs && turn.history(History::has_pdf_with_text) =>
        {
            tried.without_pdfs = true;
            true
        }
        FailureKind::Permanent if !tried.without_media && turn.history(History::has_media) => {
            tried.without_media = true;
            true
        }
        FailureKind::Permanent => {
            let next = turn.history(|history| tried.without_turns.next(history));
            next.map(|next| tried.without_turns = next).is_some()
        }
        _ => false,
    }
}

impl LeftOut {
    /// One refusal may be the new message's fault, so nothing is left out before the second.
    fn next(&self, history: &History) -> Option<Self> {
        if *self == Self::AllEarlier || !history.was_refused_before() {
            return None;
        }
        let refused = history.refused_turns();
        if *self == Self::None && !refused.is_empty() {
            return Some(Self::Refused(refused));
        }
        let has_more = self.items(history).len() > history.open_items().len();
        if has_more { Some(Self::AllEarlier) } else { None }
    }

    fn items(&self, history: &History) -> Vec<Item> {
        match self {
            Self::None => history.items(),
            Self::Refused(turns) => history.items_without(turns),
            Self::AllEarlier => history.open_items(),
        }
    }

    fn for_good(&self, history: &History) -> Option<Shrink> {
        match self {
            Self::None => None,
            Self::Refused(turns) => Some(Shrink::Refused { turns: turns.clone() }),
            Self::AllEarlier => shrink::without_the_past(history),
        }
    }
}

/// Makes one request, and records its reply if the turn can use it.
async fn request(
    turn: &TurnContext<'_>,
    models: &Models<'_>,
    preamble: &Preamble,
    offer: Offer,
    tried: &Tried,
) -> Result<(), AttemptError> {
    let mut history = turn.history(|history| tried.without_turns.items(history));
    for item in &mut history {
        let (Item::User(content) | Item::Result { content, .. }) = item else { continue };
        if tried.without_pdfs {
            content.spell_out_pdfs();
        }
        if tried.without_media {
            content.drop_media();
        }
    }
    let upload = attempt::prepare_upload(turn, &mut history, preamble.bytes).await;
    let has_tools = offer != Offer::Removed && !turn.is_episode_over;
    let request = ModelRequest {
        system: &preamble.system_prompt,
        history: &history,
        tools: if has_tools { &preamble.tools.offer.tools } else { &[] },
        may_call: offer == Offer::Open,
        has_fallback: models.has_fallback(),
        upload: Some(&upload),
    };
    let attempt = Attempt::begin(turn, models.current(), preamble.bytes + turn.history_bytes());
    let mut reply = match attempt.send(request).await {
        Ok(reply) => reply,
        Err(failure) => {
            attempt.failed(&failure, None);
            // From `send`, this kind means that the model wrote a call which could not be read.
            if offer == Offer::Forbidden && failure.kind == FailureKind::NoAnswer {
                return Err(AttemptError::CalledWhenForbidden);
            }
            return Err(AttemptError::Failed(failure));
        }
    };
    let has_text = !reply.text.trim().is_empty();
    if offer == Offer::Removed && has_text && !reply.calls.is_empty() {
        reply.calls.clear();
        // What the provider added belongs with the calls.
        reply.provider = None;
    }
    if offer != Offer::Open && !reply.calls.is_empty() {
        let failure = Failure::new(FailureKind::NoAnswer, "it called tools when told not to");
        attempt.failed(&failure, reply.usage);
        return Err(AttemptError::CalledWhenForbidden);
    }
    if !has_text && reply.calls.is_empty() {
        let failure = Failure::of_empty(&reply);
        attempt.failed(&failure, reply.usage);
        return Err(AttemptError::Failed(failure));
    }
    compaction::apply(turn, |history| tried.without_turns.for_good(history));
    if tried.without_pdfs {
        compaction::apply(turn, shrink::with_pdfs_as_text);
    }
    if tried.without_media {
        compaction::apply(turn, shrink::without_media);
    }
    attempt.replied(reply);
    Ok(())
}
