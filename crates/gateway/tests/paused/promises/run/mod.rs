//! A transcript, sorted by session, turn, request and call, so that no check has to search it.
//!
//! A `usize` that names an event is its number. What a kill cut off ends with that kill.

mod agents;
mod build;
mod failures;
mod rules;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use turngate_gateway::types::{
    Arguments, CallIntent, Cause, EndedCall, EndingKind, Event, Id, Membership, Message, Occasion,
    Piece, Place, SessionId, Settings, TurnId,
};

use super::SLACK;
use super::periods::{Period, length, uncovered};
use crate::world::{Action, Asked, Seen, SendFault, Wait};
pub(super) use agents::{agent_for, of_agent};
pub(super) use rules::Rules;

#[derive(Default)]
pub(super) struct Run<'a> {
    pub(super) events: &'a [(Duration, Seen)],
    /// The text of each message that is left in a chat, by nonce.
    pub(super) left: HashMap<&'a str, &'a str>,
    /// The platform keeps what was written in its groups, whatever we erase.
    pub(super) has_history: bool,
    pub(super) rates_in_chat: &'static [turngate_gateway::ports::Rate],
    pub(super) processes: Vec<Process>,
    pub(super) configured: Vec<(usize, &'a Settings)>,
    /// Each `ClockSet`.
    pub(super) clock_leads: Vec<(usize, SignedDuration)>,
    pub(super) sessions: BTreeMap<&'a SessionId, Session<'a>>,
    pub(super) turns: BTreeMap<TurnId, Turn<'a>>,
    pub(super) spells: Vec<Spell<'a>>,
    pub(super) calls: Vec<Call<'a>>,
    /// When somebody was waiting for a slow disk.
    disk_waits: Vec<Period>,
    /// By the nonce of the message that they concerned.
    pub(super) faults: HashMap<&'a str, Vec<Fault<'a>>>,
    pub(super) panics: Vec<usize>,
    /// Each `ClientLeft`, by its `ClientCalled`.
    clients_left: HashMap<usize, usize>,
}

pub(super) struct Process {
    pub(super) events: Range<usize>,
    /// When a shutdown began.
    pub(super) shutdown: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Session<'a> {
    pub(super) recorded: Vec<(usize, &'a Event)>,
    /// The turns of its messages, in the order of their receipt.
    pub(super) messages: Vec<TurnId>,
    /// The same for the stored turns that no message started.
    pub(super) occasions: Vec<TurnId>,
    pub(super) spells: Vec<usize>,
    /// `/stop`, `/new`, `/forget yes`, and the operator's reset and `forget`.
    pub(super) stops: Vec<usize>,
    pub(super) forgets: Vec<usize>,
    pub(super) forgotten: Vec<usize>,
    pub(super) failures: Vec<usize>,
    loads: Vec<usize>,
}

/// All that is under one id: a trigger, a client's call, an announcement or a request for approval.
pub(super) struct Turn<'a> {
    pub(super) session: &'a SessionId,
    pub(super) received: Option<Received<'a>>,
    /// Its trigger, if that is no message. The end of a call is one even before it is stored.
    pub(super) occasion: Option<&'a Occasion>,
    pub(super) recorded: Vec<(usize, &'a Event)>,
    pub(super) stored: Vec<(usize, &'a Event)>,
    pub(super) spells: Vec<usize>,
    /// The `ClientCalled` that it came from.
    ordered: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Received<'a> {
    pub(super) number: usize,
    pub(super) message: &'a Message,
    pub(super) membership: &'a Membership,
    /// It names a command that does not exist everywhere, and did then.
    has_command: bool,
    /// It names a command for which its author lacked the rank that `commands` asks for.
    is_barred: bool,
    /// The thread that was opened from it.
    pub(super) thread: Option<&'a Id>,
    /// The turn whose message it is an edit of.
    pub(super) replaces: Option<TurnId>,
}

/// One stretch of work of a turn that asks the model. A restart begins another.
pub(super) struct Spell<'a> {
    pub(super) turn: TurnId,
    pub(super) events: Range<usize>,
    pub(super) agent: &'a str,
    /// Those of its agent, when it began.
    pub(super) settings: &'a Settings,
    pub(super) requests: Vec<Request<'a>>,
    pub(super) waits: Vec<(&'a Wait, Range<usize>)>,
    /// When it waited for an approval, or for the answer to a tool's question.
    pub(super) approvals: Vec<Period>,
}

pub(super) struct Request<'a> {
    pub(super) asked: &'a Asked,
    pub(super) events: Range<usize>,
}

/// A call at its server.
pub(super) struct Call<'a> {
    pub(super) turn: TurnId,
    pub(super) tool: &'a str,
    pub(super) query: &'a str,
    pub(super) arguments: &'a Arguments,
    pub(super) events: Range<usize>,
    /// The `CallSent` that announced it, and the `CallEnded` that gave its caller an outcome.
    pub(super) admitted: usize,
    pub(super) outcome: Option<usize>,
    /// None for a direct call.
    pub(super) spell: Option<usize>,
    /// The `LeftRunning` with which it went to the background.
    pub(super) backgrounded: Option<usize>,
    /// While its server waited for the answer to a form, and so its clock stood still.
    pub(super) form: Option<Range<usize>>,
    pub(super) is_watch: bool,
}

pub(super) struct Fault<'a> {
    pub(super) number: usize,
    pub(super) chat: &'a Id,
    pub(super) action: Action,
    pub(super) kind: &'a SendFault,
}

impl<'a> Run<'a> {
    pub(super) fn time(&self, number: usize) -> Duration {
        self.events[number].0
    }

    /// What the machine's clock said.
    pub(super) fn wall_clock(&self, number: usize) -> Timestamp {
        let lead = within(&self.clock_leads, &(0..number + 1)).last().map(|it| it.1);
        Timestamp::UNIX_EPOCH + self.time(number) + lead.unwrap_or_default()
    }

    /// How far the machine's clock was set forward during these events, and how far back.
    pub(super) fn clock_jumps(&self, events: &Range<usize>) -> (Duration, Duration) {
        let (mut forward, mut back) = (Duration::ZERO, Duration::ZERO);
        for (number, _) in within(&self.clock_leads, events) {
            let by = self.clock_jump(*number);
            *(if by.is_positive() { &mut forward } else { &mut back }) += by.unsigned_abs();
        }
        (forward, back)
    }

    /// For the number of a `ClockSet`.
    pub(super) fn clock_jump(&self, number: usize) -> SignedDuration {
        let lead = |end| within(&self.clock_leads, &(0..end)).last().map(|it| it.1);
        lead(number + 1).unwrap_or_default() - lead(number).unwrap_or_default()
    }

    pub(super) fn period(&self, events: &Range<usize>) -> Period {
        self.time(events.start)..self.time(events.end)
    }

    pub(super) fn seen(&self, number: usize) -> &'a Seen {
        &self.events[number].1
    }

    pub(super) fn numbered(&self) -> impl Iterator<Item = (usize, &'a Seen)> + use<'a> {
        self.events.iter().map(|(_, seen)| seen).enumerate()
    }

    pub(super) fn process(&self, number: usize) -> &Process {
        &self.processes[self.processes.partition_point(|it| it.events.end < number)]
    }

    pub(super) fn settings(&self, number: usize) -> &'a Settings {
        self.configured[self.configured.partition_point(|(since, _)| *since <= number) - 1].1
    }

    /// All that were in force at some time during these events.
    pub(super) fn settings_during(
        &self,
        events: Range<usize>,
    ) -> impl Iterator<Item = &'a Settings> {
        let first = self.settings(events.start);
        let later = within(&self.configured, &events).iter().map(|(_, settings)| *settings);
        std::iter::once(first).chain(later)
    }

    pub(super) fn session_of(&self, turn: TurnId) -> &Session<'a> {
        &self.sessions[self.turns[&turn].session]
    }

    /// The `CallSent` of the call that this `CallEnded` ends. None if it was not sent.
    pub(super) fn call_ended_by(&self, number: usize) -> Option<(usize, &'a CallIntent)> {
        let Seen::Recorded(_, entry) = self.seen(number) else { unreachable!() };
        let Event::CallEnded { call: ended, .. } = &entry.event else { unreachable!() };
        let mut earlier = within(&self.turns[&entry.turn?].recorded, &(0..number)).iter().rev();
        earlier.find_map(|(sent, event)| match event {
            Event::CallSent { call, intent } if call == ended && self.outlasted(*sent, number) => {
                Some((*sent, &**intent))
            }
            _ => None,
        })
    }

    /// When the client that asked for `turn` stopped waiting for it.
    pub(super) fn client_left(&self, turn: TurnId) -> Option<usize> {
        self.clients_left.get(&self.turns[&turn].ordered?).copied()
    }

    pub(super) fn time_paused(&self, call: &Call<'_>) -> Duration {
        call.form.as_ref().map_or(Duration::ZERO, |form| length(&self.period(form)))
    }

    pub(super) fn disk_waits(&self) -> impl Iterator<Item = Period> {
        self.disk_waits.iter().cloned()
    }

    /// Whether nothing but the disk came between a cause and its effect.
    pub(super) fn follows_promptly(&self, cause: usize, effect: usize) -> bool {
        cause < effect && uncovered(&self.period(&(cause..effect)), self.disk_waits()) <= SLACK
    }

    /// For the message of a failed check.
    pub(super) fn name(&self, turn: TurnId) -> String {
        let text = self.turns[&turn].received.map(|it| &*it.message.text);
        let text = text.or(self.turns[&turn].occasion.map(Occasion::text)).unwrap_or_default();
        format!("turn {} ({:?})", turn.0, &text[..text.floor_char_boundary(60)])
    }
}

/// The items whose numbers lie in `events`.
pub(super) fn within<'a, T>(items: &'a [(usize, T)], events: &Range<usize>) -> &'a [(usize, T)] {
    let first = items.partition_point(|(number, _)| *number < events.start);
    let end = items.partition_point(|(number, _)| *number < events.end);
    &items[first..end.max(first)]
}

impl<'a> Turn<'a> {
    /// Where its ending goes. None if it has no trigger.
    pub(super) fn chat(&self) -> Option<&'a Id> {
        let place = self.received.map(|it| &it.message.place);
        let chat = place.or(self.occasion.map(|it| &it.place)).map(|place| &place.chat);
        self.received.and_then(|it| it.thread).or(chat)
    }

    pub(super) fn place(&self) -> Option<Place> {
        self.occasion.map(|it| it.place.clone()).or_else(|| Some(self.person()?.place))
    }

    /// The person who waits for it.
    pub(super) fn author(&self) -> Option<&'a Id> {
        let asker = self.ended_call().map(|call| &call.asker.person.user);
        self.received.map(|it| &it.message.author).or(asker)
    }

    pub(super) fn ended_call(&self) -> Option<&'a EndedCall> {
        match &self.occasion?.cause {
            Cause::CallEnded(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn job_run(&self) -> Option<&'a turngate_gateway::types::Run> {
        match &self.occasion?.cause {
            Cause::Run(run) => Some(run),
            _ => None,
        }
    }

    /// Whether it is a run, a hook or `turngate send`.
    pub(super) fn is_unattended(&self) -> bool {
        self.occasion.is_some() && self.ended_call().is_none()
    }

    /// Whether it is a run whose watch has yet to be read, as of that event.
    pub(super) fn is_watching(&self, number: usize) -> bool {
        let is_read = |it: &(usize, &Event)| matches!(it.1, Event::Watched { .. });
        self.job_run().is_some_and(|run| run.watch.is_some())
            && !within(&self.stored, &(0..number)).iter().any(is_read)
    }

    /// What its watch found, if it has read it.
    pub(super) fn watch_changed(&self) -> Option<bool> {
        self.stored.iter().find_map(|(_, event)| match event {
            Event::Watched { changed, .. } => Some(*changed),
            _ => None,
        })
    }

    /// The number of its first entry.
    pub(super) fn opened(&self) -> usize {
        self.recorded[0].0
    }

    /// With the number at which each was stored.
    pub(super) fn endings(&self) -> impl Iterator<Item = (usize, EndingKind, &'a [Piece])> {
        self.stored.iter().filter_map(|(number, event)| match event {
            Event::Ended { ending, parts, .. } => Some((*number, *ending, &parts[..])),
            _ => None,
        })
    }

    /// When the ending that stands was decided.
    pub(super) fn ended(&self) -> Option<(usize, EndingKind)> {
        self.recorded.iter().rev().find_map(|(number, event)| match event {
            Event::Ended { ending, .. } => Some((*number, *ending)),
            _ => None,
        })
    }
}

impl Received<'_> {
    pub(super) fn command(&self) -> Option<&str> {
        let name = self.message.text.split_whitespace().next()?.strip_prefix('/')?;
        let is_known = name == "start" || turngate_gateway::types::command::exists(name);
        let is_optional = matches!(name, "jobs" | "memory" | "forget");
        (if is_optional { self.has_command } else { is_known }).then_some(name)
    }

    pub(super) fn is_retry(&self) -> bool {
        self.command() == Some("retry") && !self.is_barred
    }

    pub(super) fn is_prompt(&self) -> bool {
        let Message { text, extras, .. } = self.message;
        let is_empty =
            text.trim().is_empty() && extras.attachments.is_empty() && extras.quote.is_none();
        self.is_retry() || (!is_empty && self.command().is_none())
    }

    pub(super) fn is_stop(&self) -> bool {
        !self.is_barred && (self.command() == Some("stop") || self.message.text.trim() == "/new")
    }
}

impl Call<'_> {
    pub(super) fn is(&self, intent: &CallIntent) -> bool {
        self.tool == intent.tool && *self.arguments == intent.arguments
    }
}
