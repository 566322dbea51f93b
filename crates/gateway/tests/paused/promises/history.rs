//! What a request carries of its session's past: all of it, however the session was loaded, but
//! nothing that was to be forgotten.

use std::collections::HashSet;
use std::ops::Range;

use turngate_gateway::types::{
    EndingKind, Event, FORGET_NOTE, FailureKind, Item, READ_CHAT, REMEMBER, Reading,
    SEARCH_HISTORY, TurnId,
};

use super::run::{Request, Run, Session, within};
use crate::world::{Asked, Seen};

/// A shorter text can turn up by chance.
const MIN_DISTINCT_BYTES: usize = 8;

impl<'a> Run<'a> {
    fn requests(&self, session: &Session<'_>) -> impl Iterator<Item = &Request<'a>> {
        session.spells.iter().flat_map(|spell| &self.spells[*spell].requests)
    }

    /// Each request begins with the one before it and its reply, unless the journal says why not.
    pub(super) fn a_history_only_grows(&self) {
        for session in self.sessions.values() {
            let requests: Vec<_> =
                self.requests(session).filter(|it| !it.asked.wants_summary()).collect();
            for pair in requests.windows(2) {
                let [earlier, later] = [pair[0], pair[1]];
                let turn = &self.turns[&earlier.asked.turn.unwrap()];
                // Each run or hook has a history of its own.
                let is_apart = turn.is_unattended() && earlier.asked.turn != later.asked.turn;
                if is_apart || self.may_have_changed(session, earlier, later) {
                    continue;
                }
                let name = || self.name(later.asked.turn.unwrap());
                let Some(added) = later.asked.history.strip_prefix(&earlier.asked.history[..])
                else {
                    panic!("the history of {} lost its beginning", name());
                };
                let mut after =
                    within(&turn.recorded, &(earlier.events.end..later.events.start)).iter();
                if let Some((number, Event::Replied { reply, .. })) =
                    after.find(|it| matches!(it.1, Event::Replied { .. }))
                    && self.outlasted(*number, later.events.start)
                {
                    let kept = matches!(added.first(), Some(Item::Assistant(it)) if it == reply);
                    assert!(kept, "the history of {} lost a reply", name());
                }
            }
        }
    }

    /// Whether the entry that was recorded at `number` was still known at event `later`.
    pub(super) fn outlasted(&self, number: usize, later: usize) -> bool {
        let Range { start: booted, end: killed } = self.process(number).events;
        if later < killed {
            return true;
        }
        let Seen::Recorded(session, entry) = self.seen(number) else { unreachable!() };
        // Entries of one instant can be equal, and are stored in order.
        let recorded = (booted..=number).filter(
            |it| matches!(self.seen(*it), Seen::Recorded(of, same) if same == entry && of == session),
        );
        let stored = (booted..killed).filter(
            |it| matches!(self.seen(*it), Seen::Stored(of, same) if same == entry && of == session),
        );
        stored.count() >= recorded.count()
    }

    fn may_have_changed(
        &self,
        session: &Session<'_>,
        earlier: &Request<'_>,
        later: &Request<'_>,
    ) -> bool {
        let between = earlier.events.start..later.events.start;
        let rewritten = within(&session.recorded, &between).iter().any(|(number, event)| {
            let Seen::Recorded(_, entry) = self.seen(*number) else { unreachable!() };
            let received = entry.turn.and_then(|turn| self.turns[&turn].received);
            match event {
                Event::Reset | Event::Shrunk(_) | Event::Withdrawn => true,
                // A crash has lost the entry which says that the model had been asked.
                Event::Recalled { .. } | Event::LinesShown(_) | Event::Briefed(_) => {
                    entry.turn == earlier.asked.turn
                        && self.process(between.start).events.end < *number
                        && !within(&self.turns[&entry.turn.unwrap()].stored, &(0..*number))
                            .iter()
                            .any(|it| *it.1 == Event::Asking)
                }
                Event::Started => received.is_some_and(|it| it.is_retry()),
                // The rest of an album came, and the question lost its signature. Or an edit replaced it.
                Event::Ended { ending, .. } => {
                    let is_edit =
                        |id: &TurnId| self.turns[id].received.unwrap().replaces == entry.turn;
                    received.is_some_and(|it| it.message.extras.more_follows)
                        || (*ending == EndingKind::Interrupted
                            && session.messages.iter().any(is_edit))
                }
                _ => false,
            }
        });
        // After a refusal, requests leave things out to learn whether that helps.
        let refused = [earlier, later].iter().any(|request| {
            let turn = &self.turns[&request.asked.turn.unwrap()];
            within(&turn.recorded, &(0..request.events.start))
                .iter()
                .any(|it| matches!(it.1, Event::AttemptFailed { kind: FailureKind::Permanent, .. }))
        });
        let before =
            within(&session.recorded, &(self.process(between.start).events.start..between.start));
        let mut shaping = before.iter().filter(|it| !matches!(it.1, Event::Asking));
        let lost = shaping.next_back().is_some_and(|it| !self.outlasted(it.0, between.end));
        let forgotten = session.forgotten.iter().any(|it| between.contains(it));
        let expired = self.settings_during(between).any(|it| it.session.retention.is_some());
        rewritten || refused || forgotten || lost || expired
    }

    /// After a reset or `forget`, nothing that was said, read or called before it comes back, unless
    /// the journal shows that it was fetched again from where it is meant to last.
    pub(super) fn what_is_forgotten_reaches_no_request(&self) {
        for (id, session) in &self.sessions {
            // A job has no conversation to reset, and keeps its last report.
            let resets =
                session.recorded.iter().filter(|it| *it.1 == Event::Reset && id.job().is_none());
            let resets = resets.map(|it| it.0).filter(|it| self.outlasted(*it, usize::MAX));
            for erased in resets.chain(session.forgotten.iter().copied()) {
                let (before, after) =
                    session.recorded.split_at(session.recorded.partition_point(|it| it.0 < erased));
                let mut gone: HashSet<_> =
                    before.iter().flat_map(|it| self.texts(it, erased)).collect();
                for text in after.iter().flat_map(|it| self.texts(it, usize::MAX)) {
                    gone.remove(text);
                }
                gone.retain(|text| text.len() >= MIN_DISTINCT_BYTES);
                // The first shows the whole history; only a load can bring more back.
                let spells = session.spells.iter().map(|spell| &self.spells[*spell].requests);
                let firsts =
                    spells.filter_map(|it| it.first()).filter(|it| it.events.start > erased);
                for Request { asked, events } in firsts {
                    let since = within(&session.recorded, &(erased..events.start));
                    let is_fetched = |text| since.iter().any(|it| self.fetches(it, text, erased));
                    let found = gone.iter().find(|text| carries(asked, text) && !is_fetched(text));
                    assert_eq!(
                        found,
                        None,
                        "promise 8: {} recalls it",
                        self.name(asked.turn.unwrap())
                    );
                }
            }
        }
    }

    /// Notes and search outlast a reset, and never `forget`. A group's lines outlast that too where the
    /// platform has them, or has handed the message over again.
    fn fetches(&self, (number, event): &(usize, &Event), text: &str, erased: usize) -> bool {
        let is_reset = !matches!(self.seen(erased), Seen::Forgotten(_));
        let line_lasts = || {
            let is_offered = |at| matches!(self.seen(at), Seen::Offered(it) | Seen::Overheard(it) if it.text == text);
            is_reset || self.has_history || (erased..*number).any(is_offered)
        };
        match event {
            Event::LinesShown(shown) => {
                shown.lines.iter().any(|line| line.text.contains(text)) && line_lasts()
            }
            Event::Briefed(news) => news.first_post.iter().any(|line| line.text.contains(text)),
            Event::CallEnded { outcome, .. } if outcome.text.contains(text) => {
                match self.call_ended_by(*number).map(|(_, intent)| &*intent.tool) {
                    Some(SEARCH_HISTORY | REMEMBER | FORGET_NOTE) => is_reset,
                    Some(READ_CHAT) => line_lasts(),
                    _ => false,
                }
            }
            _ => false,
        }
    }

    /// If a person is shut out before their turn, what they have said and had no reply to goes no
    /// further.
    pub(super) fn what_is_withdrawn_reaches_no_request(&self) {
        for session in self.sessions.values() {
            for (position, id) in session.messages.iter().enumerate() {
                let own = self.turns[id].received.unwrap();
                let Some((ended, EndingKind::Stopped)) = self.turns[id].ended() else { continue };
                let stopped = session.stops.iter().any(|stop| {
                    self.follows_promptly(*stop, ended) || (own.number..ended).contains(stop)
                });
                if stopped || !self.is_shut_out(&own, ended) {
                    continue;
                }
                let theirs = session.messages[..=position].iter().rev().map(|id| &self.turns[id]);
                let theirs = theirs.filter(|it| {
                    it.received
                        .is_some_and(|it| it.is_prompt() && it.message.author == own.message.author)
                });
                // An edit goes ahead of later messages, and may have answered those before it.
                let all = session.messages.iter().map(|id| &self.turns[id]);
                let replies = all
                    .filter(|turn| turn.author() == Some(&own.message.author))
                    .flat_map(|turn| within(&turn.recorded, &(0..ended)))
                    .filter(|it| matches!(it.1, Event::Replied { .. }));
                let last_reply = replies.map(|it| it.0).max();
                let unanswered = theirs.take_while(|turn| {
                    turn.ended().is_some_and(|(number, kind)| {
                        number == ended
                            || (kind == EndingKind::Interrupted && last_reply < Some(number))
                    }) && !turn.recorded.iter().any(|it| matches!(it.1, Event::Replied { .. }))
                });
                let texts = unanswered.map(|turn| &*turn.received.unwrap().message.text);
                // A command that means nothing here is a prompt, and is the same whoever sends it.
                let is_distinct = |text: &&str| {
                    let all = session.messages.iter().filter_map(|id| self.turns[id].received);
                    text.len() >= MIN_DISTINCT_BYTES
                        && !(text.starts_with('/')
                            && all.filter(|it| it.message.text == *text).count() > 1)
                };
                for text in texts.filter(is_distinct) {
                    let mut later = self.requests(session).filter(|it| it.events.start > ended);
                    let found = later.any(|request| {
                        // While its author is let in, it can be fetched as anything of theirs can.
                        let since = within(&session.recorded, &(0..request.events.start));
                        let is_fetched = |it: &(usize, &Event)| {
                            self.fetches(it, text, ended) && !self.is_shut_out(&own, it.0)
                        };
                        carries(request.asked, text) && !since.iter().any(is_fetched)
                    });
                    assert!(
                        !found,
                        "promise 8: {text:?} reached the model after its author was denied"
                    );
                }
            }
        }
    }

    /// The outside texts that an event brings into a history. A message counts only if it had its
    /// ending by `until`, since one that still waits belongs to the next conversation.
    fn texts(&self, (number, event): &(usize, &'a Event), until: usize) -> Vec<&'a str> {
        let Seen::Recorded(_, entry) = self.seen(*number) else { unreachable!() };
        match event {
            Event::Received { message, .. } => {
                let ended = self.turns[&entry.turn.unwrap()].ended();
                Vec::from_iter(ended.filter(|it| it.0 < until).map(|_| &*message.text))
            }
            // The note about a direct call that ends late quotes its arguments.
            Event::CallSent { .. } => {
                let received = self.turns[&entry.turn.unwrap()].received;
                let command = received.filter(|it| it.command() == Some("tool"));
                Vec::from_iter(command.and_then(|it| it.message.text.splitn(3, ' ').nth(2)))
            }
            Event::Read { reading: Reading::Text(text) | Reading::Speech(text), .. } => vec![text],
            Event::Replied { reply, .. } => {
                reply.calls.iter().map(|it| &*it.arguments).chain([&*reply.text]).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn carries(asked: &Asked, text: &str) -> bool {
    asked.history.iter().any(|item| match item {
        Item::User(content) | Item::Result { content, .. } => content.text.contains(text),
        Item::Assistant(reply) => {
            reply.text == text || reply.calls.iter().any(|it| it.arguments == text)
        }
    })
}
