//! Every trigger gets exactly one ending, and it is recorded here unless the session has failed.
//! The same entry holds the rendered messages, which from then on are the outbox's to deliver.

use std::sync::Arc;

use tracing::info;

use super::{Session, unattended_ending};
use crate::delivery::{VoiceOrder, wording};
use crate::ports::Measure;
use crate::state::{Next, OpenTurn};
use crate::turn::Ending;
use crate::types::{
    EndingKind, EpisodeReport, Event, Limit, Piece, Principal, Report, SpeakWhen, TurnError, TurnId,
};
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
    let Some((kind, text)) = kind_and_text(session, &turn, ending).await else {
        return log.record(id, Event::Suspended);
    };
    // An interrupted turn is withdrawn together with the turn that takes it over.
    if kind != EndingKind::Interrupted
        && turn.trigger.kind.needs_model()
        && !turn.trigger.is_unattended()
        && !session.services.permissions.allows(&turn.trigger.principal)
    {
        log.record(id, Event::Withdrawn);
    }
    let limit = match ending {
        Ending::Failed(error) => error.limit().or(tally.concluding),
        _ => tally.concluding,
    };
    end(session, id, kind, limit, text).await;
    if kind == EndingKind::Answered {
        read_aloud(session, &turn);
    }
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

/// Has a voice note follow the answer to a person, where `speech` asks for one.
fn read_aloud(session: &Session, turn: &OpenTurn) {
    let Session { log, delivery, budgets, services, .. } = session;
    let OpenTurn { id, trigger, tally, .. } = turn;
    let Some(speech) = services.settings.get().speech else { return };
    if (speech.when == SpeakWhen::Always || tally.input.has_speech)
        && !trigger.is_unattended()
        && delivery.platform(&trigger.place).capabilities.has_voice_notes
        && let Some(speaker) = services.agents.default().speaker.clone()
        && let Next::Answer(reply) = log.read(|state| state.history.next())
    {
        delivery.speak(VoiceOrder {
            turn: *id,
            trigger: Arc::clone(trigger),
            reply,
            speaker,
            price_per_million_chars: speech.price_per_million_chars,
            budgets: Arc::clone(budgets),
        });
    }
}

/// None for a turn that a shutdown has cut off, and so has not ended.
async fn kind_and_text(
    session: &Session,
    turn: &OpenTurn,
    ending: &Ending,
) -> Option<(EndingKind, Text)> {
    let OpenTurn { trigger, tally, .. } = turn;
    let occasion = trigger.occasion.as_deref();
    let markdown = |text: Option<String>| text.map_or(Text::Nothing, Text::Markdown);
    Some(match ending {
        Ending::Answered(reply) => {
            (EndingKind::Answered, Text::Markdown(wording::answer(reply, tally)))
        }
        Ending::AnsweredAtLength(pieces) => (EndingKind::Answered, Text::LaidOut(pieces.clone())),
        Ending::Said => (
            EndingKind::Answered,
            markdown(occasion.map(|it| unattended_ending::words(session, it))),
        ),
        Ending::Missed => {
            (EndingKind::Missed, markdown(occasion.map(|it| wording::missed(it, tally))))
        }
        Ending::Failed(error) => {
            (EndingKind::Failed, markdown(failure(session, turn, error).await))
        }
        // A person who is no longer allowed is only ignored, but a hook's sender has had its 202.
        Ending::Stopped
            if matches!(trigger.principal, Principal::Hook(_))
                && !session.services.permissions.allows(&trigger.principal) =>
        {
            (EndingKind::Failed, markdown(failure(session, turn, &TurnError::HookRemoved).await))
        }
        Ending::Stopped => (EndingKind::Stopped, Text::Nothing),
        Ending::Interrupted => (EndingKind::Interrupted, Text::Nothing),
        Ending::Quiet => (EndingKind::Quiet, Text::Nothing),
        Ending::Merged => (EndingKind::Merged, Text::Nothing),
        Ending::Suspended => return None,
    })
}

async fn failure(session: &Session, turn: &OpenTurn, error: &TurnError) -> Option<String> {
    match turn.trigger.occasion.as_deref().filter(|_| turn.trigger.is_unattended()) {
        Some(occasion) => {
            Box::pin(unattended_ending::failure(session, turn, occasion, error)).await
        }
        None => Some(wording::failure(
            turn.id,
            error,
            &turn.tally,
            session.services.reader(&turn.trigger.principal),
        )),
    }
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
    let files = turn.files.iter().cloned().map(Piece::File);
    let report = report(session, &turn, ending, &text);
    let reader = session.services.reader(&trigger.principal);
    let mut parts = match text {
        Text::Nothing => Vec::new(),
        Text::Markdown(markdown) => {
            let markdown = wording::with_report(
                &markdown,
                due_episode_report(session, id, limit).as_ref(),
                reader,
            );
            composer.ending(markdown).await.into_iter().chain(files).collect()
        }
        Text::LaidOut(mut pieces) => {
            if let Some(report) = due_episode_report(session, id, limit) {
                let report = wording::with_report("", Some(&report), reader);
                if !report.is_empty() {
                    pieces.extend(composer.ending(report.trim_start().into()).await);
                }
            }
            pieces.into_iter().chain(files).collect()
        }
    };
    unattended_ending::make_room_for_ping(session, &turn, &mut parts).await;
    if parts.is_empty()
        && let Some(message) = &trigger.reply_to
    {
        delivery.dismiss(trigger.place.clone(), message.id.clone());
    }
    log.record(id, Event::Ended { ending, limit, parts, report });
    if let Some(occasion) = &trigger.occasion {
        log.measure(Measure::Occasion { source: unattended_ending::source(occasion), ending });
    }
    if ending == EndingKind::Failed && trigger.run().is_some() {
        // That may have paused the job.
        session.services.jobs.on_change.notify_one();
    }
    log.measure(Measure::Turn { ending, limit, took: log.clock.since(turn.received_at) });
    delivery.wake();
}

/// What later turns are told of an ending that nobody had asked for.
fn report(
    session: &Session,
    turn: &OpenTurn,
    ending: EndingKind,
    text: &Text,
) -> Option<Box<Report>> {
    let occasion = turn.trigger.occasion.as_deref().filter(|_| turn.trigger.is_unattended())?;
    let report =
        |text: &str| Box::new(unattended_ending::report(session, turn, occasion, ending, text));
    match (text, session.log.read(|state| state.history.next())) {
        (Text::Markdown(markdown), _) => Some(report(markdown)),
        (Text::LaidOut(_), Next::Answer(reply)) => Some(report(&reply.text)),
        _ => None,
    }
}

/// The episode's report goes with the first ending that says anything after the report is stored, and
/// with every ending that one of the episode's limits caused. A run's episode ends with it, unreported.
fn due_episode_report(
    session: &Session,
    turn: TurnId,
    limit: Option<Limit>,
) -> Option<EpisodeReport> {
    let Session { log, budgets, .. } = session;
    if log.id.is_unattended() {
        return None;
    }
    budgets.close_episode_if_due(Some(turn));
    if limit.and_then(Limit::reason).is_some() || log.read(|state| state.episode.is_unreported) {
        Some(budgets.report())
    } else {
        None
    }
}
