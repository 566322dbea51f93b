//! What the bot says of a turn that gave no answer.

use std::fmt::Write;
use std::time::Duration;

use super::input::unreadable;
use super::{FORGOT, Reader, calls_in_doubt, ended_in_background, one_line};
use crate::state::Tally;
use crate::types::{FailureKind, Limit, TurnError, TurnId};
use crate::util::text::HumanDuration;

/// What happened, where the time went, which setting to raise, and the id to look it up by.
pub(crate) fn failure(turn: TurnId, error: &TurnError, tally: &Tally, reader: Reader) -> String {
    let forgot = if tally.forgot { FORGOT } else { "" };
    let mut text = String::new();
    for (tool, outcome) in &tally.to_report {
        _ = write!(text, "{} ", ended_in_background(tool, *outcome));
    }
    let cut_off = calls_in_doubt(&tally.cut_off);
    let cause = cause_for_member(error, reader).unwrap_or_else(|| cause_and_fix(error, tally));
    format!("{text}{cause}{cut_off} (turn {}){forgot}", turn.short())
}

/// None where a member is told what anyone is.
pub(super) fn cause_for_member(error: &TurnError, reader: Reader) -> Option<String> {
    if reader != Reader::Member {
        return None;
    }
    let cause = match *error {
        TurnError::OverBudget(Limit::Episode(_)) | TurnError::EpisodeTime => {
            "This conversation has reached its limit."
        }
        TurnError::OverBudget(Limit::UserSpend) => {
            "You have used up your share for today. It resets at 00:00 UTC."
        }
        TurnError::OverBudget(_) => "I have used up my budget for today. It resets at 00:00 UTC.",
        TurnError::TooManyTurns(_, wait) => {
            return Some(format!(
                "You have reached your limit of messages for now. {}",
                try_again_in(wait)
            ));
        }
        TurnError::Model(kind) | TurnError::GaveUp(kind, _) => match kind {
            FailureKind::Overflow => "This is too long for me. Send less.",
            FailureKind::OutputLimit => {
                "I could not answer within my limit on length. Try asking for less."
            }
            FailureKind::Oversized => return None,
            FailureKind::Unauthorized | FailureKind::Quota => {
                "I cannot reach my model, and only my operator can fix that."
            }
            FailureKind::Permanent => "The model refused the request.",
            _ => "I could not get a reply from the model. Try again in a moment.",
        },
        TurnError::Deadline | TurnError::NoConclusion(_) => {
            "I could not finish this in time. Try again, or ask for less at once."
        }
        TurnError::NoSlot => "I was too busy with others to finish this. Try again in a moment.",
        _ => return None,
    };
    Some(cause.into())
}

fn try_again_in(wait: Duration) -> String {
    let minutes = wait.as_secs().div_ceil(60).max(1);
    match minutes {
        1 => "Try again in a minute.".into(),
        2..120 => format!("Try again in {minutes} minutes."),
        _ => format!("Try again in {} hours.", minutes.div_ceil(60)),
    }
}

pub(super) fn cause_and_fix(error: &TurnError, tally: &Tally) -> String {
    match *error {
        TurnError::OverBudget(limit @ Limit::Episode(_)) => {
            format!("This conversation has reached `{}`.", limit.label())
        }
        TurnError::OverBudget(limit) => {
            format!("Today's `{}` is used up. It resets at 00:00 UTC.", limit.label())
        }
        TurnError::TooManyTurns(limit, wait) => {
            format!("`{}` is used up. {}", limit.label(), try_again_in(wait))
        }
        TurnError::EpisodeTime => {
            format!("This conversation's time is up. {}", where_time_went(tally))
        }
        TurnError::Reset { ref in_doubt } => {
            format!("The operator reset this conversation.{}", calls_in_doubt(in_doubt))
        }
        TurnError::Model(kind) => model_failure(kind).into(),
        TurnError::GaveUp(kind, Limit::Time) => {
            format!("{} No time was left to retry. {}", model_failure(kind), raise(Limit::Time))
        }
        TurnError::GaveUp(kind, _) => format!("{} Try again in a moment.", model_failure(kind)),
        TurnError::Deadline if !tally.queue_time.is_zero() => format!(
            "I ran out of time, after waiting {} in the queue behind others. {} To allow more, \
             raise `turn.max_concurrent` or `turn.timeout`.",
            HumanDuration(tally.queue_time),
            where_time_went(tally)
        ),
        TurnError::Deadline => {
            format!("I ran out of time. {} {}", where_time_went(tally), raise(Limit::Time))
        }
        TurnError::NoConclusion(limit) => {
            format!(
                "The model kept calling tools and gave no answer. {} {}",
                where_time_went(tally),
                raise(limit)
            )
        }
        TurnError::NoSlot if tally.has_begun() => {
            "I was too busy with others to finish this: its time ran out in the queue. The calls \
             that I made stand, and `/retry` goes on from them. To allow more at once, raise \
             `turn.max_concurrent`."
                .into()
        }
        TurnError::NoSlot => {
            "I was too busy with others to start on this: its time ran out in the \
                             queue. Try again, or raise `turn.max_concurrent`."
                .into()
        }
        TurnError::NoMemory => {
            "I ran out of time while I was busy with other large files and requests. Try again."
                .into()
        }
        TurnError::Crashes => {
            "I went down twice while working on this, so I have given it up.".into()
        }
        TurnError::Unreadable => unreadable(&tally.input),
        TurnError::Stale => {
            "I was away for too long to answer this in time, or else my clock is wrong. Ask again \
             if you still need it."
                .into()
        }
        TurnError::MayNotSchedule => "Its maker may no longer have jobs here.".into(),
        TurnError::Watch(ref why) => format!("Its `watch` gave no result: {}", one_line(why)),
        TurnError::RolesUnknown => {
            "I could not look up its maker's roles; the log says why.".into()
        }
        TurnError::HookRemoved => "It was removed from my configuration while this waited.".into(),
        TurnError::Undeliverable => "The chat refused its last reports.".into(),
        TurnError::JobUnreadable => "I could not read it from my journal; the log says why.".into(),
        TurnError::Bug => "I hit a fault of my own; the log has the details. Try again.".into(),
    }
}

fn raise(limit: Limit) -> String {
    match limit {
        Limit::Repeats => {
            "It only repeated itself; if a tool must be polled, set `repeatable`.".into()
        }
        _ => format!("To allow more, raise `{}`.", limit.label()),
    }
}

pub(super) fn model_failure(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Transient | FailureKind::Cancelled => {
            "I could not get a reply from the model."
        }
        FailureKind::Permanent => {
            "The model refused the request; the log says why. `/new` may help."
        }
        FailureKind::Unauthorized => "The model's provider refused my key. Check `model.api_key`.",
        FailureKind::Quota => "The model's provider says that my credit or quota is used up.",
        FailureKind::Overflow => {
            "This is too long for the model. Send less, or lower `model.context_tokens` to match it."
        }
        FailureKind::ProxyGaveUp => {
            "The proxy in front of the model used up its own time or budget."
        }
        FailureKind::Silent => "The model went silent for longer than `model.idle_timeout`.",
        FailureKind::NoAnswer => "The model replied with nothing.",
        FailureKind::OutputLimit => {
            "The model could not answer within its output limit. Ask for less, or change \
             `max_tokens` in `model.params`."
        }
        FailureKind::Oversized => "The model's reply did not end, so I cut it off. Ask for less.",
    }
}

fn where_time_went(tally: &Tally) -> String {
    let model = format!("The model took {}", HumanDuration(tally.model_time));
    match tally.by_tool.slowest() {
        Some((name, used)) => format!("{model}, and `{name}` took {}.", HumanDuration(used.time)),
        None => format!("{model}."),
    }
}
