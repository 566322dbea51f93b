//! One checker for the seven promises. It reads a finished run: the last process has settled.
//!
//! Every message and every call's `query` must be unique, but for deliberate repeats. The journal
//! tells the checker which turn is whose and how it claims to have ended; the effects must agree.

mod calls;
mod endings;
mod measures;
mod placards;
mod time;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use turngate_gateway::chat::Message;
use turngate_gateway::event::Event;
use turngate_gateway::journal::{Entry, SessionId, TurnId};
use turngate_gateway::settings::{Approval, Settings};

use crate::world::{SERVER, Seen, World};

/// Time for a few journal commits.
const SLACK: Duration = Duration::from_millis(500);

struct Run<'a> {
    settings: &'a Settings,
    events: Vec<(Duration, Seen)>,
    /// The messages that are left, as nonce and text.
    left: Vec<(String, String)>,
    /// In the order in which they were accepted.
    messages: Vec<Accepted>,
    sessions: HashMap<String, SessionId>,
    /// Each time that a turn started: its message's number, and those of its first and last events.
    spells: Vec<(usize, usize, usize)>,
}

struct Accepted {
    at: Duration,
    session: SessionId,
    turn: TurnId,
    message: Arc<Message>,
}

impl Accepted {
    fn is_prompt(&self) -> bool {
        !self.message.text.is_empty() && !self.message.text.starts_with('/')
    }

    fn is_stop(&self) -> bool {
        matches!(&*self.message.text, "/stop" | "/new")
    }
}

pub(crate) fn check(world: &World) {
    let run = Run::of(world);
    run.every_message_gets_one_ending();
    run.typing_lasts_as_long_as_the_turn();
    run.cancelling_reaches_everything();
    run.no_tool_runs_twice();
    run.every_call_is_counted_once();
    run.servers_delay_no_turn();
    run.turns_end_on_time_and_no_sooner();
    run.previews_and_cards_leave_no_stump();
    run.nothing_runs_unapproved();
    run.everything_is_measured_once(&world.meter.0.lock());
}

impl<'a> Run<'a> {
    fn of(world: &'a World) -> Self {
        let (mut messages, mut sessions) = (Vec::new(), HashMap::new());
        let events = world.seen.all();
        for (at, seen) in &events {
            let Seen::Stored(session, Entry { turn: Some(turn), event, .. }) = seen else {
                continue;
            };
            sessions.insert(turn.to_string(), session.clone());
            if let Event::Received { message, .. } = event {
                let (session, message) = (session.clone(), Arc::clone(message));
                messages.push(Accepted { at: *at, session, turn: *turn, message });
            }
        }
        let mut run = Self {
            settings: &world.settings,
            events,
            left: world.seen.left(),
            messages,
            sessions,
            spells: Vec::new(),
        };
        run.spells = (0..run.events.len()).filter_map(|first| run.spell_from(first)).collect();
        run
    }

    fn spell_from(&self, first: usize) -> Option<(usize, usize, usize)> {
        let Seen::Recorded(_, Entry { turn: Some(turn), event: Event::Started, .. }) =
            self.events[first].1
        else {
            return None;
        };
        let asker = self.messages.iter().position(|it| it.turn == turn).unwrap();
        Some((asker, first, self.end_of(turn, first).0))
    }

    fn needs_approval(&self, tool: &str) -> bool {
        let rules = self.settings.servers[SERVER].tools.get(tool.trim_start_matches("kit__"));
        rules.is_some_and(|rules| rules.approval == Some(Approval::Always))
    }

    fn stored(&self) -> impl Iterator<Item = (&SessionId, &Entry)> {
        self.events.iter().filter_map(|(_, seen)| match seen {
            Seen::Stored(session, entry) => Some((session, entry)),
            _ => None,
        })
    }

    /// The first event after number `from` that is `wanted`, or else the end of that process.
    fn next(&self, from: usize, wanted: impl Fn(&Seen) -> bool) -> (usize, Duration, &Seen) {
        let mut later = self.events.iter().enumerate().skip(from + 1);
        let found = later.find(|(_, (_, seen))| wanted(seen) || matches!(seen, Seen::Killed));
        found.map(|(number, (at, seen))| (number, *at, seen)).unwrap()
    }

    /// The first end of `turn`'s work after event number `from`.
    fn end_of(&self, turn: TurnId, from: usize) -> (usize, Duration, &Seen) {
        self.next(from, |seen| {
            matches!(seen, Seen::Recorded(_, entry) if entry.turn == Some(turn)
                && matches!(entry.event, Event::Ended { .. } | Event::Suspended))
        })
    }

    fn spells(&self) -> impl Iterator<Item = (&Accepted, usize, usize)> {
        self.spells.iter().map(|&(asker, first, last)| (&self.messages[asker], first, last))
    }
}
