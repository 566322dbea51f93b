//! Promises 1 and 7: a turn ends on time, and nothing is cut off sooner without a cause.

use std::collections::HashMap;
use std::time::Duration;

use turngate_gateway::types::{EndingKind, Event, OnNewMessage, TurnId};

use super::SLACK;
use super::periods::{Period, covered, length, uncovered};
use super::run::{Call, Request, Rules, Run, Spell, of_agent, within};
use crate::world::{Seen, Wait};

/// How long progress keeps a background call alive.
const MAX_RENEWED: Duration = Duration::from_hours(1);

impl Run<'_> {
    pub(super) fn turns_end_on_time(&self) {
        for spell in &self.spells {
            let whole = self.period(&spell.events);
            let clock = |at| uncovered(&(whole.start..at), spell.approvals.iter().cloned());
            let limits = &spell.settings.turn;
            let mut deadline = limits.timeout;
            for hold in self.holds(spell) {
                if clock(hold.start) <= deadline {
                    deadline = deadline.max(clock(hold.end) + limits.timeout / 5);
                }
            }
            let took = clock(whole.end);
            assert!(took <= deadline + SLACK, "promise 1: {} took {took:?}", self.name(spell.turn));
            self.check_ending_follows(spell);
        }
        for call in &self.calls {
            let Some(timeout) = self.rules(call).timeout else { continue };
            // After a reply, its outcome waits for the reply's files to be stored.
            let until = call.outcome.unwrap_or(usize::MAX).min(call.events.end);
            let waited = self.period(&(call.events.start..until));
            let limit = timeout + self.time_paused(call) + SLACK;
            assert!(length(&waited) <= limit, "{:?} passed its timeout", call.query);
        }
    }

    /// When a call with a written timeout waited for its server, was out, or shared one that was.
    fn holds(&self, spell: &Spell<'_>) -> Vec<Period> {
        let mut holds = Vec::new();
        for (wait, events) in &spell.waits {
            let Wait::Server(tool) = wait else { continue };
            let (rules, period) = (Rules::of(tool, spell.settings), self.period(events));
            let in_time = length(&period) <= rules.connect_timeout + SLACK;
            assert!(in_time, "{} waited for its server for too long", self.name(spell.turn));
            holds.extend(rules.timeout.map(|_| period));
        }
        let calls = self.waits_for_calls(spell).into_iter();
        holds.extend(calls.filter(|(rules, _)| rules.timeout.is_some()).map(|(_, period)| period));
        holds.sort_by_key(|hold| hold.start);
        holds
    }

    /// When the spell waited for a call that was at its server, be it its own or another's.
    pub(super) fn waits_for_calls(&self, spell: &Spell<'_>) -> Vec<(Rules, Period)> {
        let mut open = HashMap::new();
        let mut waits = Vec::new();
        for (number, event) in within(&self.turns[&spell.turn].recorded, &spell.events) {
            match event {
                Event::CallSent { call, intent } | Event::CallJoined { call, intent } => {
                    open.insert(call, waits.len());
                    waits.push((intent, *number..spell.events.end));
                }
                Event::CallEnded { call, .. } if open.contains_key(call) => {
                    waits[open[call]].1.end = *number;
                }
                _ => {}
            }
        }
        let session = self.turns[&spell.turn].session;
        let at_server = waits.into_iter().filter_map(|(intent, events)| {
            let sent = &self.calls[..self.calls.partition_point(|it| it.events.start < events.end)];
            let mut same = sent.iter().filter(|it| it.events.end > events.start && it.is(intent));
            let call = match same.clone().find(|it| it.admitted == events.start) {
                Some(own) => own,
                None => same.rfind(|it| {
                    it.admitted < events.start && self.turns[&it.turn].session == session
                })?,
            };
            let waited = events.start.max(call.events.start)..events.end.min(call.events.end);
            Some((Rules::of(&intent.tool, spell.settings), self.period(&waited)))
        });
        at_server.collect()
    }

    fn check_ending_follows(&self, spell: &Spell<'_>) {
        let rest = spell.events.end..self.process(spell.events.end).events.end;
        let mut later = within(&self.turns[&spell.turn].recorded, &rest).iter();
        let ended = later.find(|it| matches!(it.1, Event::Ended { .. } | Event::Suspended));
        let ended = ended.map_or(rest.end, |(number, _)| *number);
        let session = self.session_of(spell.turn);
        let failed = session.failures.iter().find(|it| rest.contains(it));
        let ended = failed.map_or(ended, |failed| ended.min(*failed));
        let prompt = rest.is_empty()
            || self.failed_at(session, rest.start)
            || self.follows_promptly(rest.start, ended);
        assert!(prompt, "promise 1: the ending of {} came late", self.name(spell.turn));
    }

    pub(super) fn nothing_is_cut_short(&self) {
        for spell in &self.spells {
            for request in &spell.requests {
                let dropped = matches!(self.seen(request.events.end), Seen::ModelDropped(_));
                assert!(
                    !dropped || self.had_cause_to_drop(spell, request),
                    "promise 7: a request of {} was cut after {:?}",
                    self.name(spell.turn),
                    length(&self.period(&request.events))
                );
            }
        }
        for call in &self.calls {
            let cancelled = matches!(self.seen(call.events.end), Seen::CallCancelled { .. });
            let rules = self.rules(call);
            let time_detached = if rules.reads { Duration::ZERO } else { rules.allowance() };
            let timeout = self.background_timeout(call).map(|it| it.start);
            let timeout = timeout.unwrap_or_else(|| self.earliest_timeout(call));
            let ran_out = self.time(call.events.end) >= timeout + time_detached;
            assert!(
                !cancelled || ran_out || self.had_cause_to_cancel(call),
                "promise 7: {:?} was cut short",
                call.query
            );
        }
    }

    /// The earliest and the latest time at which a background call's allowance is spent.
    pub(super) fn background_timeout(&self, call: &Call<'_>) -> Option<Period> {
        let (sent, left) = (self.time(call.events.start), self.time(call.backgrounded?));
        let rules = self.rules(call);
        if let Some(written) = rules.timeout {
            let end = sent + written + self.time_paused(call);
            return Some(end..end);
        }
        let every = call.arguments.get("progress").and_then(serde_json::Value::as_u64);
        let every = every.map_or(Duration::MAX, Duration::from_secs);
        let (silent, longest) = (left + rules.allowance(), sent + MAX_RENEWED);
        // The server reports no progress while its result waits for room.
        let (out, scarce) = (self.period(&call.events), self.when_room_was_scarce());
        let is_renewed = every < rules.allowance() && covered(&out, scarce).is_zero();
        let earliest = if is_renewed { longest } else { silent.min(longest) };
        Some(earliest..if every <= silent.saturating_sub(sent) { longest } else { earliest })
    }

    /// Only a written timeout carries a call past its caller's 80% mark.
    pub(super) fn earliest_timeout(&self, call: &Call<'_>) -> Duration {
        let rules = self.rules(call);
        let spent = self.time(call.events.start) + rules.allowance() + self.time_paused(call);
        if rules.timeout.is_some() {
            return spent;
        }
        let before = self.period(&(self.caller_began(call)..call.admitted));
        let paused = call.spell.map_or(Duration::ZERO, |spell| {
            covered(&before, self.spells[spell].approvals.iter().cloned())
        });
        // A direct caller takes its settings once its message is stored, and a reload can come between.
        let began = self.caller_began(call);
        let reloads = within(&self.configured, &(began..call.admitted)).iter();
        let reloads =
            reloads.filter(|it| call.spell.is_none() && self.follows_promptly(began, it.0));
        let timeouts = reloads
            .map(|(_, file)| of_agent(file, self.agent(call.turn, call.admitted)).turn.timeout);
        let timeout = timeouts.fold(self.settings_of(call).turn.timeout, Duration::min);
        let mark = before.start + paused + self.time_paused(call) + timeout * 4 / 5;
        spent.min(mark.saturating_sub(SLACK))
    }

    fn had_cause_to_drop(&self, spell: &Spell<'_>, request: &Request<'_>) -> bool {
        let Request { asked, events } = request;
        let clock = |number| {
            uncovered(&self.period(&(spell.events.start..number)), spell.approvals.iter().cloned())
        };
        let timeout = spell.settings.turn.timeout;
        let idle_timeout = spell.settings.models().nth(asked.model).unwrap().idle_timeout;
        let was_silent = asked.script.get().is_some_and(|script| script.streams.is_empty())
            && idle_timeout.is_some_and(|limit| length(&self.period(events)) >= limit);
        // A summary gets a third of the time that is left, for all of its attempts.
        let summary_ran_out = asked.wants_summary() && {
            let first = spell.requests.iter().find(|it| it.asked.wants_summary()).unwrap();
            let began = clock(first.events.start);
            clock(events.end) + SLACK >= began + timeout.saturating_sub(began) / 3
        };
        was_silent
            || summary_ran_out
            || clock(events.end) + SLACK >= timeout
            || self.was_stopped(spell.turn, events.end)
            || self.was_interrupted(spell.turn, events.end)
    }

    fn had_cause_to_cancel(&self, call: &Call<'_>) -> bool {
        let cancelled = call.events.end;
        let left_running = call.outcome.is_some_and(|it| self.time(it) < self.time(cancelled));
        let rules = self.rules(call);
        let mut settings = self.agent_settings_during(call.turn, call.admitted..cancelled);
        let outlives_a_message = rules.needs_approval
            || settings.all(|it| it.turn.on_new_message == OnNewMessage::Steer);
        let gave_up = |caller: TurnId| {
            let may_interrupt = rules.interruptible && !(outlives_a_message && caller == call.turn);
            self.client_left(caller).is_some_and(|left| self.follows_promptly(left, cancelled))
                || (may_interrupt && self.was_interrupted(caller, cancelled))
                || (caller != call.turn
                    && rules.timeout.is_none()
                    && self.reached_its_mark(caller, cancelled))
        };
        self.was_stopped(call.turn, cancelled)
            || (!left_running && std::iter::once(call.turn).chain(self.joiners(call)).any(gave_up))
    }

    /// Whether `turn` has stopped waiting for another's call at that event, at its own 80% mark.
    fn reached_its_mark(&self, turn: TurnId, number: usize) -> bool {
        let own = &self.turns[&turn];
        let timeouts = self.possible_settings(turn, own.opened()..number).map(|it| it.turn.timeout);
        let mark = self.time(own.opened()) + timeouts.min().unwrap() * 4 / 5;
        let gives_up = |(ended, event): &(usize, &Event)| {
            matches!(event, Event::CallEnded { .. }) && self.time(*ended) == self.time(number)
        };
        self.time(number) + SLACK >= mark && own.recorded.iter().any(gives_up)
    }

    /// Whether a person, the operator, the episode's time, a shutdown or a panic ended the work of
    /// `turn`'s session at that event.
    pub(super) fn was_stopped(&self, turn: TurnId, number: usize) -> bool {
        let session = self.session_of(turn);
        let (at, killed) = (self.time(number), self.process(number).events.end);
        let after = within(&session.recorded, &(0..killed)).iter().rev();
        let mut near =
            after.skip_while(|it| self.time(it.0) > at).take_while(|it| self.time(it.0) == at);
        // A kill at that instant may have come before the report.
        let episode_ran_out =
            self.settings_during(self.process(number).events.start + 2..number).any(|it| {
                let clients = it.clients.values().filter_map(|client| client.episode);
                clients.chain([it.episode]).any(|limits| limits.max_duration.is_some())
            }) && (self.time(killed) == at
                || near.any(|it| matches!(it.1, Event::EpisodeEnded(_))));
        session.stops.iter().any(|stop| self.follows_promptly(*stop, number))
            || self.end_of_grace(number) == Some(at)
            || self.panics.iter().any(|panic| self.time(*panic) == at)
            || self.failed_at(session, number)
            || episode_ran_out
    }

    /// Whether a follow-up from the author of `turn` ended it at that event.
    fn was_interrupted(&self, turn: TurnId, number: usize) -> bool {
        let own = &self.turns[&turn];
        let (at, killed) = (self.time(number), self.process(number).events.end);
        let ends = own.spells.iter().map(|it| self.spells[*it].events.end);
        let end = ends.rev().find(|end| *end <= killed && self.time(*end) <= at);
        let just_ended = end.is_some_and(|end| number < end || self.follows_promptly(end, number));
        // A kill can come before the ending is recorded.
        let as_interrupted = own
            .ended()
            .is_none_or(|(ended, kind)| kind == EndingKind::Interrupted || ended > killed);
        just_ended && as_interrupted && self.follow_ups(turn, number).next().is_some()
    }

    /// The prompts that the author of `turn` sent after it, and before that event.
    pub(super) fn follow_ups(&self, turn: TurnId, until: usize) -> impl Iterator<Item = TurnId> {
        let own = &self.turns[&turn];
        self.session_of(turn).messages.iter().copied().filter(move |id| {
            let next = self.turns[id].received.unwrap();
            (own.opened() + 2..until).contains(&next.number)
                && Some(&next.message.author) == own.author()
                && next.is_prompt()
        })
    }
}
