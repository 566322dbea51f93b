//! Promise 9: a call goes to the background when it should, and its end is reported once.

use std::collections::{HashMap, HashSet};

use turngate_gateway::types::{EndedCall, EndingKind, Event, Item, TurnId};

use super::SLACK;
use super::run::{Call, Run, Spell, within};
use crate::world::Seen;

const MAX_IN_A_ROW: usize = 5;
/// While a session has this many calls that go on without their turn, no more are let go.
const MAX_DETACHED: usize = 16;

impl Run<'_> {
    pub(super) fn every_background_call_is_reported_once(&self) {
        let mut reports: HashMap<_, Vec<_>> = HashMap::new();
        for id in self.sessions.values().flat_map(|session| &session.occasions) {
            if let Some(call) = self.turns[id].ended_call() {
                reports.entry((call.turn, call.call)).or_default().push(*id);
            }
        }
        for call in &self.calls {
            self.check_goes_in_time(call);
            let Some(left) = call.backgrounded.filter(|it| self.outlasted(*it, usize::MAX)) else {
                continue;
            };
            let Seen::Recorded(_, entry) = self.seen(left) else { unreachable!() };
            let Event::LeftRunning { call: number, .. } = entry.event else { unreachable!() };
            match reports.remove(&(call.turn, number)).unwrap_or_default()[..] {
                [] => assert!(
                    self.needs_no_report(call, number),
                    "promise 9: the end of {:?} was never reported",
                    call.query
                ),
                [report] => self.check_report(call, report),
                _ => panic!("promise 9: the end of {:?} was reported twice", call.query),
            }
        }
        assert!(reports.is_empty(), "promise 9: {reports:?} report no background call");
        for spell in &self.spells {
            let in_a_row = self.turns_in_a_row(spell.turn);
            let has_tools = spell.requests.iter().any(|it| it.asked.tools > 0);
            let is_last =
                in_a_row > 0 && in_a_row.max(self.reports_since_a_message(spell)) >= MAX_IN_A_ROW;
            let is_allowed = in_a_row <= MAX_IN_A_ROW && !(is_last && has_tools);
            assert!(is_allowed, "promise 9: {} is turn {in_a_row} in a row", self.name(spell.turn));
        }
    }

    /// Calls that multiply get no more turns with tools than one chain of them does.
    pub(super) fn reports_since_a_message(&self, spell: &Spell<'_>) -> usize {
        let recorded = within(&self.session_of(spell.turn).recorded, &(0..spell.events.start));
        let starts = recorded.iter().rev().filter(|it| *it.1 == Event::Started);
        let turns =
            starts.filter(|it| self.outlasted(it.0, spell.events.start)).filter_map(
                |it| match self.seen(it.0) {
                    Seen::Recorded(_, entry) => entry.turn,
                    _ => None,
                },
            );
        let reports: HashSet<_> =
            turns.take_while(|it| self.turns[it].ended_call().is_some()).collect();
        reports.len()
    }

    pub(super) fn turns_in_a_row(&self, turn: TurnId) -> usize {
        self.turns[&turn].ended_call().map_or(0, |call| 1 + self.turns_in_a_row(call.turn))
    }

    /// After `background_after`, or when a new message meets a call that was approved.
    fn check_goes_in_time(&self, call: &Call<'_>) {
        let rules = self.rules(call);
        let is_awaited = call.spell.is_some() && !self.turns[&call.turn].is_unattended();
        let due = rules
            .background_after
            .map(|after| self.time(call.events.start) + after + self.time_paused(call));
        let Some(left) = call.backgrounded else {
            let waited_until = self.time(call.outcome.unwrap_or(usize::MAX).min(call.events.end));
            if is_awaited && due.is_some_and(|due| due + SLACK < waited_until) {
                let session = self.turns[&call.turn].session;
                let others = self.calls.iter().filter(|it| {
                    self.turns[&it.turn].session == session
                        && it.outcome.is_some_and(|it| Some(self.time(it)) <= due)
                        && it.events.end > call.events.start
                });
                assert!(others.count() >= MAX_DETACHED, "{:?} held its turn up", call.query);
            }
            return;
        };
        let was_met = rules.needs_approval && self.follow_ups(call.turn, left).next().is_some();
        let has_cause = was_met || due.is_some_and(|due| due <= self.time(left));
        assert!(is_awaited && has_cause, "{:?} went to the background without cause", call.query);
    }

    /// It was stopped, or its session was erased or left behind.
    fn needs_no_report(&self, call: &Call<'_>, number: usize) -> bool {
        let (session, left) = (self.session_of(call.turn), call.backgrounded.unwrap());
        let mut recorded = self.turns[&call.turn].recorded.iter();
        let end =
            recorded.rfind(|it| matches!(it.1, Event::LateOutcome { call, .. } if *call == number));
        let was_stopped = end.is_some_and(|(ended, event)| {
            matches!(event, Event::LateOutcome { starts_turn: false, .. })
                && self.was_stopped(call.turn, *ended)
        });
        let erased = session.forgotten.iter().find(|erased| **erased > left);
        was_stopped
            || erased
                .is_some_and(|erased| end.is_none_or(|it| self.follows_promptly(it.0, *erased)))
            || self.was_left_behind(session, left)
    }

    /// The model is told, after the call's end, what its server said.
    fn check_report(&self, call: &Call<'_>, id: TurnId) {
        let turn = &self.turns[&id];
        let EndedCall { intent, outcome, .. } = turn.ended_call().unwrap();
        let is_its_own = call.is(intent) && turn.chat() == self.turns[&call.turn].chat();
        assert!(
            is_its_own && call.events.end < turn.opened(),
            "promise 9: {} is not of {:?}",
            self.name(id),
            call.query
        );
        let replied = matches!(self.seen(call.events.end), Seen::CallReplied { .. });
        // A reply that is not yet stored goes with its process, or with its session's task.
        let mut failures = self.session_of(id).failures.iter();
        let is_lost = self.process(call.events.end).events.end < turn.opened()
            || failures.any(|it| (call.events.end..turn.opened()).contains(it));
        let is_true = replied == outcome.is_reply() || (replied && is_lost);
        assert!(is_true, "promise 9: {:?} is not how {:?} ended", outcome.text, call.query);
        // The turn that takes this one over goes next.
        let session = self.session_of(id);
        let reader = match turn.ended() {
            Some((ended, EndingKind::Interrupted)) => {
                within(&session.recorded, &(ended..usize::MAX)).iter().find_map(|(number, _)| {
                    match self.seen(*number) {
                        Seen::Recorded(_, entry) if entry.event == Event::Started => entry
                            .turn
                            .filter(|next| self.follow_ups(id, ended).next() == Some(*next)),
                        _ => None,
                    }
                })
            }
            _ => Some(id),
        };
        let spells = reader.iter().flat_map(|it| &self.turns[it].spells);
        let mut requests = spells.flat_map(|it| &self.spells[*it].requests);
        if let Some(request) = requests.find(|it| !it.asked.wants_summary()) {
            let tells =
                |item: &Item| matches!(item, Item::User(it) if it.text.contains(&*outcome.text));
            assert!(
                request.asked.history.iter().any(tells),
                "promise 9: the model was not told how {:?} ended",
                call.query
            );
        }
    }
}
