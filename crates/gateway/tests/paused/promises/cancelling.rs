//! Promise 3: work stops when it should.

use std::ops::Range;
use std::time::Duration;

use turngate_gateway::SHUTDOWN_GRACE;
use turngate_gateway::types::{Event, OnNewMessage, TurnId};

use super::SLACK;
use super::periods::uncovered;
use super::run::{Call, Run, Spell, within};
use crate::world::Seen;

impl Run<'_> {
    /// A request, a download or a wait ends with its spell, or sorting the transcript had failed.
    pub(super) fn cancelling_reaches_everything(&self) {
        for spell in &self.spells {
            let outlived = self.outlived_a_stop(spell.turn, &spell.events);
            assert!(!outlived, "promise 3: {} outlived a stop", self.name(spell.turn));
            let outlived = spell.waits.iter().any(|(_, events)| events.end > spell.events.end);
            assert!(!outlived, "promise 3: a wait outlived {}", self.name(spell.turn));
            self.check_interrupted(spell);
        }
        for call in &self.calls {
            let outlived = self.outlived_a_stop(call.turn, &(call.admitted..call.events.end));
            assert!(!outlived, "promise 3: {:?} outlived a stop", call.query);
            self.check_ends_with_its_callers(call);
        }
    }

    fn outlived_a_stop(&self, turn: TurnId, work: &Range<usize>) -> bool {
        let stop = self.session_of(turn).stops.iter().find(|stop| work.contains(stop));
        stop.is_some_and(|stop| !self.follows_promptly(*stop, work.end))
            || self.end_of_grace(work.start).is_some_and(|end| end + SLACK < self.time(work.end))
    }

    /// When a shutdown of that event's process cancels what is left.
    pub(super) fn end_of_grace(&self, number: usize) -> Option<Duration> {
        Some(self.process(number).shutdown? + SHUTDOWN_GRACE)
    }

    /// A follow-up ends the spell, once no call is out that may not be interrupted. For one that
    /// steers, that is any call.
    fn check_interrupted(&self, spell: &Spell<'_>) {
        let Some(author) = self.turns[&spell.turn].author() else { return };
        let session = self.session_of(spell.turn);
        let later = session.messages.iter().map(|id| &self.turns[id]);
        // One that is refused at once interrupts nothing, even if a kill then loses that ending.
        let mut later = later.filter(|turn| {
            let mut meanwhile = within(&turn.recorded, &spell.events).iter();
            turn.ended().is_some_and(|it| it.0 > spell.events.end)
                && !meanwhile.any(|it| matches!(it.1, Event::Ended { .. }))
        });
        let follow_up = later.find_map(|turn| {
            let next = turn.received?;
            let follows = next.is_prompt() && next.message.author == *author;
            (follows && spell.events.contains(&next.number)).then_some(next.number)
        });
        let Some(since) = follow_up else { return };
        let was_set = |how| {
            self.agent_settings_during(spell.turn, since..spell.events.end)
                .any(|it| it.turn.on_new_message == how)
        };
        if was_set(OnNewMessage::Queue) {
            return;
        }
        let steers = was_set(OnNewMessage::Steer);
        let shields =
            self.waits_for_calls(spell).into_iter().filter(|it| steers || !it.0.interruptible);
        // `read_chat` is a call too.
        let reading = self.waits_to_read_the_chat(spell).into_iter().filter(|_| steers);
        let excused = shields.map(|(_, period)| period).chain(reading).chain(self.disk_waits());
        let late = uncovered(&self.period(&(since..spell.events.end)), excused);
        assert!(late <= SLACK, "promise 3: {} outlived a follow-up", self.name(spell.turn));
    }

    /// A call's outcome is due when its last caller goes. A call that may write and has timed out
    /// gets one more allowance, and one in the background gets what it would have had in its turn.
    fn check_ends_with_its_callers(&self, call: &Call<'_>) {
        let rules = self.rules(call);
        let outcome = call.outcome.unwrap_or(call.events.end).min(call.events.end);
        let time_detached = if rules.reads { Duration::ZERO } else { rules.allowance() };
        let timed_out = self.time(outcome) >= self.earliest_timeout(call);
        let latest =
            self.time(outcome) + SLACK + if timed_out { time_detached } else { Duration::ZERO };
        let in_background = self.background_timeout(call).map(|it| it.end + SLACK + time_detached);
        let latest = in_background.unwrap_or(latest);
        assert!(self.time(call.events.end) <= latest, "promise 3: {:?} ran on", call.query);
        let callers = std::iter::once(call.turn).chain(self.joiners(call));
        let leaves = |turn: TurnId| {
            let mut ends = self.turns[&turn].spells.iter().map(|it| self.spells[*it].events.end);
            ends.find(|end| *end > call.admitted).or(self.client_left(turn))
        };
        let last_left = callers.map(|turn| leaves(turn).unwrap_or(outcome)).max().unwrap();
        let outlived = self.time(last_left) + SLACK < self.time(outcome);
        assert!(!outlived, "promise 3: {:?} outlived its caller", call.query);
    }

    /// The other turns that shared this call.
    pub(super) fn joiners(&self, call: &Call<'_>) -> impl Iterator<Item = TurnId> {
        let recorded =
            within(&self.session_of(call.turn).recorded, &(call.admitted..call.events.end));
        recorded.iter().filter_map(|(number, event)| match (event, self.seen(*number)) {
            (Event::CallJoined { intent, .. }, Seen::Recorded(_, entry)) if call.is(intent) => {
                entry.turn.filter(|turn| *turn != call.turn)
            }
            _ => None,
        })
    }
}
