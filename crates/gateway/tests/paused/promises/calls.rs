//! Promises 4 and 5: no call runs twice by accident, and each is counted once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use turngate_gateway::types::{EndingKind, Event, FIND_TOOLS, OutcomeKind, SessionId, TurnId};

use super::run::{Call, Rules, Run, within};
use super::{MAX_CLOCK_STEP, SLACK};
use crate::world::Seen;

/// A session's calls since its last reset.
#[derive(Default)]
struct Steps {
    counted: u64,
    arrived: u64,
}

impl Run<'_> {
    pub(super) fn no_tool_runs_twice(&self) {
        let tasks = self.tasks();
        let mut last = HashMap::new();
        for call in self.calls.iter().filter(|call| !self.rules(call).reads) {
            let mut arguments = serde_json::Value::Object(call.arguments.clone());
            arguments.sort_all_objects();
            let key = (self.turns[&call.turn].session, call.tool, arguments.to_string());
            if let Some(earlier) = last.insert(key, call) {
                let task = |call: &Call<'_>| tasks.get(&call.turn).copied().unwrap_or(call.turn);
                let reported = self.turns[&task(call)].ended_call();
                let Seen::Recorded(_, sent) = self.seen(earlier.admitted) else { unreachable!() };
                let is_reported = reported.is_some_and(|it| {
                    it.turn == earlier.turn
                        && matches!(sent.event, Event::CallSent { call, .. } if call == it.call)
                });
                let same_task = task(earlier) == task(call) || is_reported;
                let allowed = self.may_go_again(earlier, call, same_task);
                assert!(allowed, "promise 4: {:?} ran twice", call.query);
            }
        }
    }

    /// For each turn that has started, the first of those that it took over, or else itself.
    fn tasks(&self) -> HashMap<TurnId, TurnId> {
        let mut tasks = HashMap::new();
        let mut last: HashMap<&SessionId, TurnId> = HashMap::new();
        // Only a `/retry` takes over from a turn whose successor was withdrawn.
        let mut withdrawn = HashSet::new();
        for (_, seen) in self.numbered() {
            let Seen::Stored(session, entry) = seen else { continue };
            match (&entry.event, entry.turn) {
                (Event::Reset, _) => _ = last.remove(session),
                (Event::Withdrawn, _) => withdrawn.extend(last.get(session).copied()),
                (Event::Started, Some(id)) if !tasks.contains_key(&id) => {
                    let is_retry = self.turns[&id].received.is_some_and(|it| it.is_retry());
                    let taken_over = last.insert(session, id).filter(|before| {
                        let mut endings = self.turns[before].endings();
                        is_retry
                            || (endings.any(|it| it.1 == EndingKind::Interrupted)
                                && !withdrawn.contains(before))
                    });
                    tasks.insert(id, taken_over.map_or(id, |before| tasks[&before]));
                }
                _ => {}
            }
        }
        tasks
    }

    /// Within one task, a call that may write goes again only if its reply came, and it is
    /// repeatable or a call has since been let through that may have changed it. A direct call whose
    /// outcome is unknown is held back for one allowance, as far as the machine's clock can tell.
    fn may_go_again(&self, earlier: &Call<'_>, call: &Call<'_>, same_task: bool) -> bool {
        let rules = self.rules(call);
        let is_over = earlier.events.end < call.admitted;
        let replied = is_over && matches!(self.seen(earlier.events.end), Seen::CallReplied { .. });
        if !is_over {
            return rules.repeatable && earlier.outcome.is_none_or(|it| it > call.admitted);
        }
        if same_task {
            let since = earlier.admitted + 1..call.admitted;
            let changed = within(&self.session_of(call.turn).recorded, &since).iter().any(|it| {
                matches!(it.1, Event::CallSent { intent, .. } if !Rules::of(&intent.tool, self.settings_of(call)).reads)
            });
            return call.spell.is_some() && replied && (rules.repeatable || changed);
        }
        let in_doubt_since = earlier.outcome.unwrap_or(earlier.events.end).min(earlier.events.end);
        let held_back_until = self.time(in_doubt_since) + self.rules(earlier).allowance();
        let since = earlier.admitted..call.admitted;
        call.spell.is_some()
            || replied
            || self.time(call.admitted) + self.clock_jumps(&since).0 + SLACK >= held_back_until
            || self.clock_jumps(&since).1 > MAX_CLOCK_STEP
            || self.session_of(call.turn).forgotten.iter().any(|it| since.contains(it))
    }

    pub(super) fn every_call_is_counted_once(&self) {
        let syncs: Vec<_> = self.numbered().filter(|it| matches!(it.1, Seen::Synced)).collect();
        for call in &self.calls {
            let stored =
                within(&self.turns[&call.turn].stored, &(call.admitted..call.events.start));
            let Seen::Recorded(_, intent) = self.seen(call.admitted) else { unreachable!() };
            let Some((stored, _)) = stored.iter().find(|it| *it.1 == intent.event) else {
                panic!("promise 5: {:?} went before it was stored", call.query);
            };
            let synced = !within(&syncs, &(*stored..call.events.start)).is_empty();
            assert!(
                synced || self.rules(call).reads,
                "promise 4: a power cut would forget {:?}",
                call.query
            );
        }
        self.check_steps();
        for call in &self.calls {
            self.check_late_end_is_told(call);
        }
    }

    /// If a call goes on after its outcome, the journal learns of its end, and so does the chat, unless
    /// someone was waiting for it or has stopped it. A turn tells of a background call.
    fn check_late_end_is_told(&self, call: &Call<'_>) {
        let Some(outcome) = call.outcome.filter(|it| self.time(*it) < self.time(call.events.end))
        else {
            return;
        };
        let (turn, session) = (&self.turns[&call.turn], self.session_of(call.turn));
        let is_its_end = |it: &&(usize, &Event)| matches!(it.1, Event::LateOutcome { intent, .. } if call.is(intent));
        let Some((ended, Event::LateOutcome { joined, starts_turn, .. })) =
            within(&turn.recorded, &(call.events.end..usize::MAX)).iter().find(is_its_end)
        else {
            let is_gone =
                !self.outlasted(outcome, usize::MAX) || self.was_left_behind(session, outcome);
            return assert!(is_gone, "the end of {:?} was never recorded", call.query);
        };
        let next = within(&session.recorded, &(ended + 1..usize::MAX)).first();
        let told = matches!(next, Some((_, Event::Announced { .. })));
        let stopped = session.stops.iter().any(|stop| self.follows_promptly(*stop, *ended));
        assert!(
            told || *starts_turn || *joined || stopped || turn.chat().is_none(),
            "nobody was told how {:?} ended",
            call.query
        );
    }

    /// A report's steps are the calls that its server got, and those that a crash left in doubt.
    fn check_steps(&self) {
        let mut sessions: BTreeMap<&SessionId, Steps> = BTreeMap::new();
        let mut out = BTreeSet::new();
        let mut arrivals = self.calls.iter().peekable();
        for (number, seen) in self.numbered() {
            if let Some(call) = arrivals.next_if(|call| call.events.start == number) {
                sessions.entry(self.turns[&call.turn].session).or_default().arrived += 1;
            }
            if let Seen::Forgotten(session) = seen {
                sessions.remove(session);
            }
            let Seen::Stored(session, entry) = seen else { continue };
            let steps = sessions.entry(session).or_default();
            match &entry.event {
                Event::CallSent { intent, .. } if intent.tool == FIND_TOOLS => {}
                Event::CallSent { call, .. } => {
                    steps.counted += 1;
                    assert!(out.insert((entry.turn, *call)), "promise 5: counted twice");
                    let most = self.max_steps(session, entry.turn.unwrap(), &entry.event, number);
                    assert!(steps.counted <= most, "promise 5: {session} passed its budget");
                }
                Event::CallEnded { call, outcome, .. } => {
                    let was_out = out.remove(&(entry.turn, *call));
                    if was_out && outcome.kind == OutcomeKind::NotSent {
                        steps.counted = steps.counted.saturating_sub(1);
                    }
                }
                Event::EpisodeEnded(report) => {
                    assert_eq!(report.steps, steps.counted, "promise 5: the steps of {session}");
                    assert!(steps.arrived <= report.steps, "promise 5: {session} made a free call");
                }
                Event::Reset => *steps = Steps::default(),
                // Each run or hook has an episode of its own.
                Event::Ended { .. } if session.is_unattended() => {
                    let stored = &self.turns[&entry.turn.unwrap()].stored;
                    if stored.iter().any(|it| *it.1 == Event::Started) {
                        *steps = Steps::default();
                    }
                }
                _ => {}
            }
        }
        out.retain(|(turn, _)| {
            let turn = &self.turns[&turn.unwrap()];
            !self.was_left_behind(&self.sessions[turn.session], turn.recorded[0].0)
        });
        assert!(out.is_empty(), "promise 5: calls without an outcome: {out:?}");
    }

    /// By the settings at the moment when the call was let through.
    fn max_steps(&self, session: &SessionId, turn: TurnId, sent: &Event, stored: usize) -> u64 {
        let recorded = within(&self.turns[&turn].recorded, &(0..stored));
        let settings = self.settings(recorded.iter().rfind(|it| it.1 == sent).unwrap().0);
        let client = session.as_str().strip_prefix("mcp:").and_then(|it| settings.clients.get(it));
        client.and_then(|it| it.episode).unwrap_or(settings.episode).max_steps.unwrap_or(u64::MAX)
    }
}
