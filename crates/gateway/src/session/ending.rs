//! Every trigger gets exactly one ending, and it is recorded here unless the session has failed.
//! The same entry holds the rendered messages, which from then on are the outbox's to deliver.

use tracing::info;

use super::Session;
use crate::delivery::wording;
use crate::ports::Measure;
use crate::state::OpenTurn;
use crate::turn::Ending;
use crate::types::{EndingKind, EpisodeReport, Event, Limit, Piece, TurnId};
use crate::util::text::HumanDuration;

/// What an ending says.
enum Text {
    Nothing,
    Markdown(String),
    LaidOut(Vec<Piece>),
}

/// Ends a turn that needed the model or was stopped, and logs its one line.
pub(super) async fn finish(session: &Session, id: TurnId, ending: &Ending) {
    let log = &session.log;
    let Some(turn) = log.open_turn(id) else { return };
    let tally = &turn.tally;
    let (kind, text) = match ending {
        Ending::Answered(reply) => {
            (EndingKind::Answered, Text::Markdown(wording::answer(reply, tally)))
        }
        Ending::AnsweredAtLength(pieces) => (EndingKind::Answered, Text::LaidOut(pieces.clone())),
        Ending::Failed(error) => {
            (EndingKind::Failed, Text::Markdown(wording::failure(id, error, tally)))
        }
        Ending::Interrupted => (EndingKind::Interrupted, Text::Nothing),
        Ending::Stopped => (EndingKind::Stopped, Text::Nothing),
        Ending::Suspended => return log.record(id, Event::Suspended),
    };
    // An interrupted turn is withdrawn together with the turn that takes it over.
    if kind != EndingKind::Interrupted
        && turn.trigger.kind.needs_model()
        && !session.services.permissions.allows(&turn.trigger.principal)
    {
        log.record(id, Event::Withdrawn);
    }
    let limit = match ending {
        Ending::Failed(error) => error.limit().or(tally.concluding),
        _ => tally.concluding,
    };
    end(session, id, kind, limit, text).await;
    info!(
        session = %log.id,
        turn = %id,
        ending = %kind.label(),
        took = %HumanDuration(log.clock.since(turn.received_at)),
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

/// Ends a command with its reply. `limit` is what refused the call of a `/tool`.
pub(super) async fn answer_command(
    session: &Session,
    id: TurnId,
    limit: Option<Limit>,
    reply: String,
) {
    end(session, id, EndingKind::Command, limit, Text::Markdown(reply)).await;
}

/// Ends a trigger for which there is no room. Its author is told once, until the queue moves.
pub(super) async fn refuse(session: &Session, turn: &OpenTurn) {
    let was_told = session.log.read(|state| state.told_of_overflow.contains(turn.trigger.author()));
    let text = if was_told { Text::Nothing } else { Text::Markdown(wording::OVERFLOW.into()) };
    end(session, turn.id, EndingKind::Refused, None, text).await;
}

async fn end(session: &Session, id: TurnId, ending: EndingKind, limit: Option<Limit>, text: Text) {
    let Session { log, delivery, .. } = session;
    let Some(turn) = log.open_turn(id) else { return };
    let trigger = &turn.trigger;
    let composer = delivery.composer(&trigger.place);
    let files = turn.files.into_iter().map(Piece::File);
    let parts = match text {
        Text::Nothing => Vec::new(),
        Text::Markdown(markdown) => {
            let markdown = wording::with_report(&markdown, due_report(session, id, limit).as_ref());
            composer.ending(markdown).await.into_iter().chain(files).collect()
        }
        Text::LaidOut(mut pieces) => {
            if let Some(report) = due_report(session, id, limit) {
                let report = wording::with_report("", Some(&report));
                pieces.extend(composer.ending(report.trim_start().into()).await);
            }
            pieces.into_iter().chain(files).collect()
        }
    };
    if parts.is_empty()
        && let Some(message) = &trigger.reply_to
    {
        delivery.dismiss(trigger.place.clone(), message.id.clone());
    }
    log.record(id, Event::Ended { ending, limit, parts });
    log.measure(Measure::Turn { ending, limit, took: log.clock.since(turn.received_at) });
    delivery.wake();
}

/// The episode's report goes with the first ending that says anything after the report is stored, and
/// with every ending that one of the episode's limits caused.
fn due_report(session: &Session, turn: TurnId, limit: Option<Limit>) -> Option<EpisodeReport> {
    let Session { log, budgets, .. } = session;
    budgets.close_episode_if_due(Some(turn));
    if limit.and_then(Limit::reason).is_some() || log.read(|state| state.episode.is_unreported) {
        Some(budgets.report())
    } else {
        None
    }
}
