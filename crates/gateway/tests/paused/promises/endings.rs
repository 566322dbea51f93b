//! Promise 1: every accepted message gets one ending, and one that says nothing has a reason.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use turngate_gateway::types::{
    EndingKind, Event, Id, Item, Listen, Message, OnNewMessage, Piece, Place, PlaceKind, Requester,
    SessionId, Settings, TurnId,
};

use super::run::{Received, Run, Turn, agent_for, of_agent, within};
use crate::world::{Seen, membership_of, thread_of, without_preface};

/// A message whose session fails this often under it is refused.
const MAX_OFFERS: usize = 2;
/// One notice speaks for a person's messages within this time.
const NOTICE_LASTS: Duration = Duration::from_mins(1);
/// The longest that the simulation's platform puts every send off.
const MAX_PLATFORM_PAUSE: Duration = Duration::from_secs(3);

impl Run<'_> {
    pub(super) fn every_message_gets_one_ending(&self) {
        self.check_acknowledgements();
        for session in self.sessions.values() {
            for (position, id) in session.messages.iter().enumerate() {
                let endings: Vec<_> = self.turns[id].endings().collect();
                if endings.is_empty() && self.was_left_behind(session, self.turns[id].recorded[0].0)
                {
                    continue;
                }
                let [(_, ending, parts)] = endings[..] else {
                    panic!("promise 1: {} has {} endings", self.name(*id), endings.len());
                };
                self.check_files_read(*id, &self.turns[id]);
                let (earlier, later) = session.messages.split_at(position);
                match (ending, parts) {
                    (EndingKind::Interrupted, []) => self.check_taken_over(*id, &later[1..]),
                    (EndingKind::Stopped, []) => self.check_stopped(*id),
                    (EndingKind::Refused, []) => self.check_told_of_refusal(*id, earlier),
                    (_, []) => panic!("promise 1: {} ended in silence", self.name(*id)),
                    (_, [first, ..]) => self.check_no_panic(*id, first),
                }
            }
        }
    }

    /// What is acknowledged is stored, once, unless its author was not allowed.
    fn check_acknowledgements(&self) {
        let mut stored = HashMap::new();
        for received in
            self.turns.values().filter_map(|turn| turn.received).filter(|it| it.replaces.is_none())
        {
            let id = &received.message.id;
            assert!(stored.insert(id, received.number).is_none(), "promise 1: {id} came twice");
        }
        let mut offers = HashMap::new();
        for (number, seen) in self.numbered() {
            match seen {
                Seen::Offered(message) | Seen::Overheard(message) => {
                    offers.insert(&message.id, (number, &**message));
                }
                Seen::Acknowledged(id) => {
                    let (offered, message) = offers[id];
                    let is_allowed = self.is_to_be_answered(offered);
                    let is_stored = stored.get(id).is_some_and(|at| *at < number);
                    assert!(
                        is_stored
                            || !is_allowed
                            || self.was_refused_in_words(message, &(offered..number)),
                        "promise 1: message {id} was acknowledged and not stored"
                    );
                }
                _ => {}
            }
        }
    }

    /// For an `Offered` or an `Overheard`: its author is allowed, and it has a mention or needs none.
    fn is_to_be_answered(&self, number: usize) -> bool {
        let (Seen::Offered(message) | Seen::Overheard(message)) = self.seen(number) else {
            unreachable!()
        };
        let (file, author) =
            (self.settings(number), Requester::of(message, membership_of(message)));
        let agent = of_agent(file, agent_for(file, &author));
        let is_heard = agent.listen == Listen::All
            || (agent.threads && message.place_info.kind == PlaceKind::OwnThread);
        let is_addressed = matches!(self.seen(number), Seen::Offered(_));
        (is_addressed || (is_heard && !message.text.is_empty()))
            && self.rank_of(&author, number).is_some()
    }

    /// Its session was out of order, and a notice outside the journal has said so, unless the process
    /// ended first.
    fn was_refused_in_words(&self, message: &Message, offer: &Range<usize>) -> bool {
        let thread = Place { chat: thread_of(&message.id), ..message.place.clone() };
        let in_thread = Message { place: thread, ..message.clone() };
        [message, &in_thread].iter().any(|it| self.was_refused_there(it, offer))
    }

    fn was_refused_there(&self, message: &Message, offer: &Range<usize>) -> bool {
        let id = SessionId::of(message, self.settings(offer.start).session.scope);
        let Some(session) = self.sessions.get(&id) else { return false };
        let failed = self.outages(session).any(|it| it.start < offer.end && offer.start < it.end)
            || session.failures.iter().filter(|it| offer.contains(it)).count() >= MAX_OFFERS;
        failed && self.had_notice(&message.place.chat, offer.end)
    }

    /// Whether a notice in that chat speaks for that event, or the process ended first.
    pub(super) fn had_notice(&self, place: &Id, number: usize) -> bool {
        let process = &self.process(number).events;
        let at = self.time(number);
        let told = self.events[process.clone()].iter().any(|(when, seen)| match seen {
            Seen::Posted { chat, nonce, .. } | Seen::SendFailed { chat, nonce, .. } => {
                chat == place && !nonce.contains('-') && at <= *when + NOTICE_LASTS
            }
            _ => false,
        });
        told || self.time(process.end) <= at + MAX_PLATFORM_PAUSE
    }

    fn received(&self, id: TurnId) -> (Received<'_>, usize) {
        let turn = &self.turns[&id];
        (turn.received.unwrap(), turn.ended().unwrap().0)
    }

    /// Its author had written again, and the model then saw both messages.
    fn check_taken_over(&self, id: TurnId, later: &[TurnId]) {
        let (own, ended) = self.received(id);
        let mut edits = later
            .iter()
            .map(|it| &self.turns[it])
            .filter(|it| it.received.unwrap().replaces == Some(id));
        if let Some(edit) = edits.find(|it| it.ended().is_none_or(|(number, _)| ended < number)) {
            return self.check_replaced(id, edit);
        }
        let successor = later.iter().map(|it| &self.turns[it]).find(|turn| {
            let next = turn.received.unwrap();
            next.is_prompt()
                && next.message.author == own.message.author
                && next.number < ended
                && turn.ended().is_none_or(|(number, _)| ended < number)
        });
        let Some(successor) = successor else {
            panic!("promise 1: nobody took over {}", self.name(id));
        };
        let interrupts = |it: &Settings| it.turn.on_new_message != OnNewMessage::Queue;
        let since = successor.received.unwrap().number;
        assert!(
            own.message.extras.more_follows
                || self.agent_settings_during(id, since..ended).any(interrupts),
            "promise 1: {} was interrupted, though messages are to queue",
            self.name(id)
        );
        self.check_files_read(id, successor);
        let text = own.message.text.trim_start();
        let first = successor.spells.iter().flat_map(|it| &self.spells[*it].requests);
        for request in first.filter(|it| !it.asked.wants_summary() && !own.is_retry()) {
            let begins = |it: &str| without_preface(it).starts_with(text);
            let has = |item: &Item| matches!(item, Item::User(it) if begins(&it.text));
            let kept = request.asked.history.iter().rev().any(has);
            assert!(kept, "promise 1: {} was dropped", self.name(id));
        }
    }

    /// The model sees the edit, and no longer the message as it was.
    fn check_replaced(&self, id: TurnId, edit: &Turn<'_>) {
        let Received { message: new, number, .. } = edit.received.unwrap();
        let all = self.session_of(id).messages.iter().map(|it| self.turns[it].received.unwrap());
        let mut versions = all.filter(|it| it.message.id == new.id && it.number < number);
        let old = versions.next_back().expect("promise 1: an edit of nothing").message;
        assert!(old.text != new.text, "promise 1: {} gave way to the same text", self.name(id));
        let requests = edit.spells.iter().flat_map(|it| &self.spells[*it].requests);
        for request in requests.filter(|it| !it.asked.wants_summary()).take(1) {
            let says = |text: &str| {
                let is_it = |item: &Item| matches!(item, Item::User(it) if without_preface(&it.text).starts_with(text));
                request.asked.history.iter().any(is_it)
            };
            assert!(says(&new.text), "promise 1: the edit of {} was dropped", self.name(id));
            assert!(old.text.is_empty() || !says(&old.text), "{} was not replaced", self.name(id));
        }
    }

    /// Each file of the message `id` was read, or found unreadable, before `reader` asked the model.
    fn check_files_read(&self, id: TurnId, reader: &Turn<'_>) {
        let files = self.turns[&id].received.unwrap().message.extras.attachments.len();
        let mut requests = reader.spells.iter().flat_map(|it| &self.spells[*it].requests);
        let Some(request) = requests.next().filter(|_| files > 0) else { return };
        let before = within(&self.session_of(id).recorded, &(0..request.events.start)).iter();
        let read = before.filter(|it| matches!(it.1, Event::Read { of, .. } if *of == id)).count();
        assert!(read >= files, "promise 1: a file of {} was dropped", self.name(id));
    }

    fn check_stopped(&self, id: TurnId) {
        let (own, ended) = self.received(id);
        // A crash can come between a withdrawal and its ending.
        let withdrawals = self.turns[&id].recorded.iter().filter(|it| *it.1 == Event::Withdrawn);
        // A stalled disk can come between the end of its work and its ending.
        let work_ended = self.turns[&id].spells.last().map(|it| self.spells[*it].events.end);
        let is_denied = |number| self.rank(own.message, own.membership, number).is_none();
        assert!(
            self.was_ended_by_a_stop(id)
                || withdrawals.map(|it| it.0).chain(work_ended).chain([ended]).any(is_denied),
            "promise 1: nobody stopped {}",
            self.name(id)
        );
    }

    pub(super) fn was_ended_by_a_stop(&self, id: TurnId) -> bool {
        let turn = &self.turns[&id];
        let (ended, _) = turn.ended().unwrap();
        let session = self.session_of(id);
        // A command that a restart has cut off stops the reports of the calls that it cut off too.
        let is_open_stop = |command: &Turn<'_>| {
            command.received.is_some_and(|it| it.is_stop() && it.number < ended)
                && command.ended().is_none_or(|(number, _)| ended < number)
        };
        if turn.ended_call().is_some()
            && session.messages.iter().any(|it| is_open_stop(&self.turns[it]))
        {
            return true;
        }
        // The operator's order may have waited behind the trigger.
        session.stops.iter().any(|stop| {
            *stop < ended && (turn.opened() < *stop || self.follows_promptly(*stop, ended))
        })
    }

    /// The same person has had a refusal in words.
    fn check_told_of_refusal(&self, id: TurnId, earlier: &[TurnId]) {
        let author = &self.received(id).0.message.author;
        let told = earlier.iter().rev().map(|it| &self.turns[it]).any(|turn| {
            turn.received.unwrap().message.author == *author
                && turn.endings().any(|it| matches!(it, (_, EndingKind::Refused, [_, ..])))
        });
        assert!(told, "promise 1: {} was refused in silence", self.name(id));
    }

    pub(super) fn check_no_panic(&self, id: TurnId, first: &Piece) {
        if matches!(first, Piece::Text(text) if text.contains("fault of my own")) {
            let (opened, (ended, _)) = (self.turns[&id].opened(), self.turns[&id].ended().unwrap());
            let scripted = self.panics.iter().any(|it| (opened..ended).contains(it))
                || self.may_give_up_work(self.session_of(id), ended);
            assert!(scripted, "{} panicked", self.name(id));
        }
    }

    /// Access is judged by the newest settings: at the door, at each start, and for each call.
    pub(super) fn nothing_is_done_for_those_who_are_not_allowed(&self) {
        let mut offered = HashMap::new();
        for (number, seen) in self.numbered() {
            if let Seen::Offered(message) | Seen::Overheard(message) = seen {
                offered.entry(&message.id).or_insert_with(Vec::new).push(number);
            }
        }
        for (id, turn) in &self.turns {
            let is_allowed = |number: usize| match turn.received {
                Some(received) => !self.is_shut_out(&received, number),
                None => turn.occasion.is_none() || self.has_rights(turn, number),
            };
            let offers = turn.received.and_then(|it| offered.get(&it.message.id));
            let let_in = offers.is_none_or(|offers| {
                let is_heard =
                    |at| matches!(self.seen(at), Seen::Offered(_)) || self.is_to_be_answered(at);
                offers.iter().any(|at| is_allowed(*at) && is_heard(*at))
            });
            let starts = turn.spells.iter().map(|it| self.spells[*it].events.start);
            let calls = turn.recorded.iter();
            let calls = calls.filter(|it| matches!(it.1, Event::CallSent { .. })).map(|it| it.0);
            let allowed = let_in && starts.chain(calls).all(is_allowed);
            assert!(allowed, "{} was served without access", self.name(*id));
        }
    }
}
