//! Promises 6 and 8: whenever a turn waits, the transcript shows what for. So neither a server that
//! it does not call nor a person who does not press a button can hold it up.

use std::ops::Range;
use std::time::Duration;

use turngate_gateway::ports::Sent;
use turngate_gateway::types::{
    EndingKind, Event, READ_CHAT, SendOutcome, Settings, Shrink, TurnId,
};

use super::SLACK;
use super::periods::{Period, gaps, length, uncovered};
use super::run::{Run, Session, Spell, within};
use crate::world::{SERVER, Seen, SendFault, secs};

const DISCOVERY_GRACE: Duration = Duration::from_secs(2);
/// For the rest of an album, or for a lull in a flood.
const JOIN_WAIT: Duration = Duration::from_millis(1500);
const MAX_INTERRUPTS: usize = 10;
const MAX_RETRY_WAIT: Duration = Duration::from_secs(8);
/// For the last endings of a session that is to be forgotten.
pub(super) const FAREWELL: Duration = Duration::from_secs(10);

impl Run<'_> {
    pub(super) fn no_turn_waits_without_cause(&self) {
        let scarce = self.when_room_was_scarce();
        let held: Vec<_> = self.spells.iter().map(|spell| self.slot_held(spell, &scarce)).collect();
        let full = self.when_all_slots_are_taken(&held, |it| it.turn.max_concurrent);
        // Runs and hooks share half of the slots.
        let shares = self.spells.iter().zip(&held).map(|(spell, held)| {
            if self.turns[&spell.turn].is_unattended() { held.clone() } else { Vec::new() }
        });
        let shares: Vec<_> = shares.collect();
        let half_full =
            self.when_all_slots_are_taken(&shares, |it| (it.turn.max_concurrent / 2).max(1));
        let (unsettled, unlisted) = self.discovery();
        for ((spell, held), share) in self.spells.iter().zip(&held).zip(&shares) {
            let turn = &self.turns[&spell.turn];
            let whole = self.period(&spell.events);
            let mut excused = self.work(spell);
            excused.extend(self.disk_waits());
            excused.extend(full.iter().flat_map(|full| gaps(full, held.iter().cloned())));
            if turn.is_unattended() {
                excused.extend(half_full.iter().flat_map(|full| gaps(full, share.iter().cloned())));
            }
            let booted = self.time(self.process(spell.events.start).events.start);
            excused
                .extend(unsettled.iter().map(|it| it.start..it.end.min(booted + DISCOVERY_GRACE)));
            if turn.is_unattended()
                || turn.stored.first().is_none_or(|it| self.time(it.0) <= booted)
            {
                let patience = spell.settings.servers.get(SERVER).map(|it| it.connect_timeout);
                let until = whole.start + patience.unwrap_or_default();
                excused.extend(unlisted.iter().map(|it| it.start..it.end.min(until)));
            }
            if !scarce.is_empty() && self.needs_room(spell) {
                excused.extend(scarce.iter().cloned());
            }
            excused.extend(self.waits_for_the_platform(spell));
            if self.waits_for_more(spell) {
                excused.push(whole.start..whole.start + JOIN_WAIT);
            }
            let idle = gaps(&whole, excused).into_iter().find(|gap| length(gap) > SLACK);
            assert_eq!(idle, None, "promise 6: {} was kept waiting", self.name(spell.turn));
        }
        for session in self.sessions.values() {
            self.check_queue_moves(session);
        }
    }

    /// When the spell had something of its own to wait for.
    fn work(&self, spell: &Spell<'_>) -> Vec<Period> {
        let mut work = spell.approvals.clone();
        work.extend(spell.waits.iter().map(|(_, events)| self.period(events)));
        work.extend(self.waits_for_calls(spell).into_iter().map(|(_, period)| period));
        for request in &spell.requests {
            let mut period = self.period(&request.events);
            let result = request.asked.script.get().map(|script| &script.result);
            let rest = request.events.end..spell.events.end;
            let mut after = within(&self.turns[&spell.turn].recorded, &rest).iter();
            let verdict = after.find(|it| !matches!(it.1, Event::Charged { .. }));
            if matches!(verdict, Some((_, Event::AttemptFailed { .. }))) {
                let asked = result.and_then(|it| it.as_ref().err()?.retry_after);
                period.end += MAX_RETRY_WAIT.max(asked.unwrap_or_default());
            }
            work.push(period);
        }
        work
    }

    /// When it waited to read its chat's history or first post, as the platform asked. Outside a call
    /// of `read_chat`, that is before its first request, or in a thread after a summary.
    fn waits_for_the_platform(&self, spell: &Spell<'_>) -> Vec<Period> {
        let turn = &self.turns[&spell.turn];
        let is_in_thread = turn.received.is_some_and(|it| it.message.place_info.is_thread());
        let is_in_dm = turn.person().is_some_and(|it| it.is_dm);
        let reads = !is_in_dm && (is_in_thread || spell.settings.channel_history.is_some());
        let summaries =
            within(&turn.recorded, &spell.events).iter().filter_map(|(number, event)| {
                (is_in_thread && matches!(event, Event::Shrunk(Shrink::Turns { .. })))
                    .then_some(*number)
            });
        let mut waits = self.waits_to_read_the_chat(spell);
        for since in summaries.chain([spell.events.start]).filter(|_| reads) {
            let requests = spell.requests.iter().filter(|it| !it.asked.wants_summary());
            let asked = requests.map(|it| it.events.start).find(|it| *it > since);
            waits.extend(self.platform_waits_during(&(since..asked.unwrap_or(spell.events.end))));
        }
        waits
    }

    /// When a call of `read_chat` was out, and the platform had asked for a wait.
    pub(super) fn waits_to_read_the_chat(&self, spell: &Spell<'_>) -> Vec<Period> {
        let recorded = within(&self.turns[&spell.turn].recorded, &spell.events);
        let calls = recorded.iter().filter_map(|(sent, event)| {
            let Event::CallSent { call, intent } = event else { return None };
            let is_its_end = |it: &&(usize, &Event)| matches!(it.1, Event::CallEnded { call: ended, .. } if ended == call);
            let ended = recorded.iter().find(is_its_end).map_or(spell.events.end, |it| it.0);
            (intent.tool == READ_CHAT).then_some(*sent..ended)
        });
        calls.flat_map(|events| self.platform_waits_during(&events)).collect()
    }

    fn platform_waits_during(&self, events: &Range<usize>) -> Vec<Period> {
        let during = self.period(events);
        let faults = self.faults.values().flatten().filter(|_| self.has_history);
        let waits = faults.filter_map(|fault| match fault.kind {
            SendFault::Answer(Sent::Wait { time, everywhere: true }) => {
                let asked = self.time(fault.number);
                Some(asked.max(during.start)..(asked + *time).min(during.end))
            }
            _ => None,
        });
        waits.filter(|wait| !wait.is_empty()).collect()
    }

    fn waits_for_more(&self, spell: &Spell<'_>) -> bool {
        let before = within(&self.session_of(spell.turn).recorded, &(0..spell.events.start));
        let endings = before.iter().rev().filter_map(|(number, event)| match event {
            Event::Ended { ending: EndingKind::Command | EndingKind::Refused, .. } => None,
            Event::Ended { ending, .. } if self.outlasted(*number, spell.events.start) => {
                Some(*ending)
            }
            _ => None,
        });
        let interrupts = endings.take(MAX_INTERRUPTS).filter(|it| *it == EndingKind::Interrupted);
        self.turns[&spell.turn].received.is_some_and(|it| it.message.extras.more_follows)
            || interrupts.count() == MAX_INTERRUPTS
    }

    /// When some server had not been tried yet, and when the tools were not known.
    fn discovery(&self) -> (Vec<Period>, Vec<Period>) {
        let (mut unsettled, mut unlisted) = (Vec::new(), Vec::new());
        let mut until = self.time(self.events.len() - 1);
        for (at, seen) in self.events.iter().rev() {
            if let Seen::Discovered { listed, settled } = seen {
                unsettled.extend((!settled).then_some(*at..until));
                unlisted.extend((!listed).then_some(*at..until));
                until = *at;
            }
        }
        (unsettled, unlisted)
    }

    /// When it first did what needs a slot, which a watch's read does not.
    fn first_work(&self, spell: &Spell<'_>) -> Duration {
        let first = if self.turns[&spell.turn].is_watching(spell.events.start) {
            spell.requests.first().map(|it| self.time(it.events.start))
        } else {
            self.work(spell).iter().map(|it| it.start).min()
        };
        first.unwrap_or(self.time(spell.events.end))
    }

    /// From its first work until it ends or waits for an approval, and again from its next request.
    /// A turn with files may also hold it while it waits for room, and any while it waits for the
    /// platform, which no fake sees.
    fn slot_held(&self, spell: &Spell<'_>, scarce: &[Period]) -> Vec<Period> {
        let whole = self.period(&spell.events);
        let first = self.first_work(spell);
        let given_back = spell.approvals.iter().map(|wait| {
            // A request and a wait can both take no time, and then only their order tells.
            let mut recorded = self.turns[&spell.turn].recorded.iter();
            let decided = recorded.rfind(|it| {
                matches!(it.1, Event::Decided { .. } | Event::Questioned { .. })
                    && self.time(it.0) == wait.end
            });
            let next = spell.requests.iter().map(|it| &it.events).find(|events| {
                let period = self.period(events);
                period.start >= wait.end
                    && (period.end > wait.start || decided.is_some_and(|it| it.0 < events.start))
            });
            wait.start..next.map_or(whole.end, |it| self.time(it.start))
        });
        // A call waits for its server before it waits for its approval.
        let for_servers = || spell.waits.iter().map(|(_, events)| self.period(events));
        let given_back = given_back.flat_map(|it| gaps(&it, for_servers()));
        let before = gaps(&(whole.start..first), self.waits_for_the_platform(spell));
        let mut without: Vec<_> = given_back.chain(before).collect();
        if !scarce.is_empty() && self.needs_room(spell) {
            without = without.iter().flat_map(|it| gaps(it, scarce.iter().cloned())).collect();
            without.extend(spell.approvals.iter().cloned());
        }
        gaps(&whole, without)
    }

    fn when_all_slots_are_taken(
        &self,
        held: &[Vec<Period>],
        slots: fn(&Settings) -> usize,
    ) -> Vec<Period> {
        enum Change {
            Taken,
            Freed,
            Resized(usize),
        }
        let resizes = self
            .configured
            .iter()
            .map(|(number, settings)| (self.time(*number), Change::Resized(slots(settings))));
        let uses = held.iter().flatten();
        let uses = uses.flat_map(|it| [(it.start, Change::Taken), (it.end, Change::Freed)]);
        let mut changes: Vec<_> = resizes.chain(uses).collect();
        changes.sort_by_key(|(at, _)| *at);
        let mut full = Vec::new();
        let (mut taken, mut slots, mut since) = (0, usize::MAX, Duration::ZERO);
        for (at, change) in changes {
            if taken >= slots && since < at {
                full.push(since..at);
            }
            match change {
                Change::Taken => taken += 1,
                Change::Freed => taken -= 1,
                Change::Resized(to) => slots = to,
            }
            since = at;
        }
        full
    }

    /// While a trigger waits to begin, another turn of its session works, or its job's last post is on
    /// its way.
    fn check_queue_moves(&self, session: &Session<'_>) {
        let mut excused: Vec<_> = self.disk_waits().collect();
        excused.extend(session.spells.iter().map(|it| self.period(&self.spells[*it].events)));
        excused.extend(
            session.forgets.iter().map(|it| self.time(*it)..self.time(*it) + FAREWELL + secs(1)),
        );
        excused.extend(self.processes.windows(2).map(|pair| {
            pair[0].shutdown.unwrap_or(self.time(pair[0].events.end))
                ..self.time(pair[1].events.start)
        }));
        excused.extend(self.outages(session).map(|outage| self.period(&outage)));
        if session.occasions.first().is_some_and(|it| self.turns[it].job_run().is_some()) {
            excused.extend(self.deliveries(session));
        }
        let whole = Duration::ZERO..self.time(self.events.len() - 1);
        let idle = gaps(&whole, excused);
        for id in session.messages.iter().chain(&session.occasions) {
            let turn = &self.turns[id];
            // `/tool` waits for its call.
            if turn.received.is_some_and(|it| it.command() == Some("tool")) {
                continue;
            }
            let mut since = turn.opened();
            for (ended, _) in turn.recorded.iter().filter(|it| matches!(it.1, Event::Ended { .. }))
            {
                let open = self.period(&(since..*ended));
                let idle = idle[idle.partition_point(|it| it.end <= open.start)..].iter();
                let idle = idle.take_while(|it| it.start < open.end);
                let mut idle = idle.map(|it| it.start.max(open.start)..it.end.min(open.end));
                let idle = idle.find(|it| length(it) > SLACK);
                assert_eq!(idle, None, "promise 6: {} was left in the queue", self.name(*id));
                // If a kill loses this ending, the message is open again.
                since = self.process(*ended).events.end;
            }
        }
    }

    /// From each ending or announcement until the last attempt to post it is over.
    fn deliveries(&self, session: &Session<'_>) -> impl Iterator<Item = Period> {
        session.recorded.iter().filter_map(|(number, event)| {
            let (Event::Ended { .. } | Event::Announced { .. }) = event else { return None };
            let Seen::Recorded(_, entry) = self.seen(*number) else { unreachable!() };
            let recorded = &self.turns[&entry.turn?].recorded;
            let is_attempt = |it: &&(usize, &Event)| {
                matches!(it.1, Event::Sending { .. } | Event::SendEnded { .. })
            };
            let Some((last, event)) = recorded.iter().rfind(is_attempt) else {
                // A kill or an erasure can take an ending while its first part is paced.
                let erased = session.forgotten.iter().find(|it| *it > number);
                let killed = self.process(*number).events.end;
                let unsent = match erased {
                    Some(&erased) if erased < killed || self.outlasted(*number, erased) => {
                        self.process(erased).events.start.max(*number)..erased
                    }
                    _ if self.outlasted(*number, usize::MAX) => return None,
                    _ => *number..killed,
                };
                let unsent = self.period(&unsent);
                return self.is_paced(entry.turn?, &unsent).then_some(unsent);
            };
            // An erasure drops the attempt that is under way, or due.
            let erased = session.forgotten.iter().find(|it| *it > last);
            let is_open = matches!(
                event,
                Event::Sending { .. } | Event::SendEnded { outcome: SendOutcome::Refused, .. }
            );
            let last = erased.filter(|_| is_open).unwrap_or(last);
            Some(self.period(&(*number..*last)))
        })
    }

    /// Whether earlier posts, or a wait that the platform asked for, explain all of `unsent`.
    fn is_paced(&self, turn: TurnId, unsent: &Period) -> bool {
        let gap = self.gap_between_unasked_posts();
        let after_posts = self.events.iter().filter_map(|(at, seen)| match seen {
            Seen::Posted { .. } | Seen::SendFailed { .. } => Some(*at..*at + gap),
            _ => None,
        });
        let asked_for = self.faults.values().flatten().filter_map(|fault| {
            let SendFault::Answer(Sent::Wait { time, .. }) = fault.kind else { return None };
            Some(self.time(fault.number)..self.time(fault.number) + *time)
        });
        let full = self.turns[&turn].chat().into_iter().flat_map(|it| self.when_chat_is_full(it));
        uncovered(unsent, after_posts.chain(asked_for).chain(full)) <= SLACK
    }

    /// Slots that a reload takes away go only as their turns end.
    pub(super) fn requests_stay_within_the_slots(&self) {
        let requests = self.spells.iter().flat_map(|spell| {
            spell.requests.iter().map(|request| (request.events.clone(), spell.events.start))
        });
        let mut requests: Vec<_> = requests.collect();
        requests.sort_by_key(|(events, _)| events.start);
        let mut open: Vec<(usize, usize)> = Vec::new();
        for (events, began) in requests {
            open.retain(|(end, _)| *end > events.start);
            open.push((events.end, began));
            let oldest = open.iter().map(|(_, began)| *began).min().unwrap();
            let slots = self.settings_during(oldest..events.start).map(|it| it.turn.max_concurrent);
            let at = self.time(events.start);
            assert!(open.len() <= slots.max().unwrap(), "too many requests at once, at {at:?}");
        }
    }
}
