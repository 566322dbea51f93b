//! Promise 1: what is stored to be said is shown, in order, and any further copy is marked.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Entry, Event, Id, Piece, SendOutcome, SessionId, TurnId};

use super::periods::Period;
use super::run::{Fault, Run, Turn, within};
use crate::world::{Action, Seen, SendFault, UNASKED_GAP};

const MARK: &str = "(possible repeat)\n";
const LATE_MARK: &str = "(late)\n";
/// An unasked post that has waited this long has that mark.
const LATE_AFTER: Duration = Duration::from_mins(5);
/// For how long an unasked post is tried, at least.
const UNASKED_PATIENCE: Duration = Duration::from_hours(72);
/// How long one fault can hold a chat up: the timeout of an upload, and the wait to retry.
const MAX_DELAY: Duration = Duration::from_secs(150);

struct Post<'a> {
    number: usize,
    chat: &'a Id,
    text: &'a str,
}

/// An ending or an announcement.
struct Speech<'a> {
    session: &'a SessionId,
    turn: TurnId,
    stored: usize,
    /// None for a message that was received before the transcript began.
    chat: Option<&'a Id>,
    parts: &'a [Piece],
}

impl<'a> Run<'a> {
    pub(super) fn what_is_stored_is_shown_once_and_in_order(&self) {
        let mut posts: HashMap<&str, Vec<Post<'_>>> = HashMap::new();
        let mut speeches = Vec::new();
        for (number, seen) in self.numbered() {
            match seen {
                Seen::Posted { chat, text, nonce, .. } => {
                    posts.entry(nonce).or_default().push(Post { number, chat, text });
                }
                Seen::Stored(session, entry) => {
                    speeches.extend(self.speech(number, session, entry));
                }
                _ => {}
            }
        }
        let mut latest = HashMap::new();
        for speech in &speeches {
            let shown = self.check_speech(speech, &mut posts);
            for number in shown {
                let before = latest.insert(speech.session, number);
                assert!(before < Some(number), "promise 1: {} came early", self.name(speech.turn));
            }
        }
        for (id, turn) in self.turns.iter().filter(|(_, turn)| turn.chat().is_some()) {
            let parts = turn.endings().map(|(.., parts)| parts.len()).sum::<usize>();
            let stray = posts.contains_key(&*format!("{id}-{parts}"));
            assert!(!stray, "promise 1: {} posted what is not stored", self.name(*id));
        }
    }

    fn speech(
        &self,
        stored: usize,
        session: &'a SessionId,
        entry: &'a Entry,
    ) -> Option<Speech<'a>> {
        let turn = entry.turn?;
        let (chat, parts) = match &entry.event {
            Event::Ended { parts, .. } => (self.turns[&turn].chat(), parts),
            Event::Announced { place, parts } => (Some(&place.chat), parts),
            _ => return None,
        };
        Some(Speech { session, turn, stored, chat, parts })
    }

    /// Returns when its parts were posted.
    fn check_speech(
        &self,
        speech: &Speech<'_>,
        posts: &mut HashMap<&str, Vec<Post<'_>>>,
    ) -> Vec<usize> {
        let mut shown = Vec::new();
        for (index, part) in speech.parts.iter().enumerate() {
            let nonce = format!("{}-{index}", speech.turn);
            let copies = posts.remove(&*nonce).unwrap_or_default();
            let expected = match part {
                Piece::Text(text) => text.clone(),
                Piece::File(file) => format!("<{}>", file.name),
            };
            let preview = self.left.get(&*format!("{}-p", speech.turn));
            if index == 0 && self.was_edited_in(speech.turn) {
                let is_right = preview.map_or(speech.chat.is_none(), |text| *text == expected);
                assert!(is_right, "promise 1: the preview of {nonce} shows {preview:?}");
                assert!(copies.is_empty(), "promise 1: {nonce} was edited in and posted");
                continue;
            }
            for (copy, post) in copies.iter().enumerate() {
                let unmarked = post.text.strip_prefix(MARK);
                assert!(
                    speech.stored < post.number,
                    "promise 1: {nonce} went before it was stored"
                );
                let text = unmarked.unwrap_or_else(|| self.without_late_mark(speech, index, post));
                assert_eq!(text, expected, "promise 1: the text of {nonce}");
                // By a clock that was set back, the platform still seems to know the nonce.
                let is_misled = || {
                    let mut recorded = self.turns[&speech.turn].recorded.iter();
                    let first = recorded.find(|it| *it.1 == Event::Sending { part: index });
                    first.is_some_and(|(tried, _)| {
                        !self.clock_jumps(&(*tried..post.number)).1.is_zero()
                    })
                };
                assert!(
                    copy == 0 || unmarked.is_some() || is_misled(),
                    "promise 1: {nonce} was doubled unmarked"
                );
                assert!(self.belongs_in(speech, post), "promise 1: {nonce} went to {}", post.chat);
            }
            shown.extend(copies.first().map(|post| post.number));
            if self.was_given_up(speech, index) {
                return shown;
            }
            assert!(
                !copies.is_empty() || self.was_skipped(&nonce, part),
                "promise 1: part {index} of {} was never shown",
                self.name(speech.turn)
            );
        }
        shown
    }

    /// The first part of an unasked post has the mark if it is late by the machine's clock.
    fn without_late_mark<'p>(&self, speech: &Speech<'_>, index: usize, post: &Post<'p>) -> &'p str {
        if !speech.session.is_unattended() || index > 0 {
            return post.text;
        }
        let Seen::Stored(_, entry) = self.seen(speech.stored) else { unreachable!() };
        let is_late = self.wall_clock(post.number) >= entry.at + LATE_AFTER;
        let unmarked = post.text.strip_prefix(LATE_MARK);
        assert_eq!(unmarked.is_some(), is_late, "the mark of {}", self.name(speech.turn));
        unmarked.unwrap_or(post.text)
    }

    pub(super) fn was_edited_in(&self, turn: TurnId) -> bool {
        let stored = &self.turns[&turn].stored;
        stored
            .iter()
            .any(|it| matches!(it.1, Event::SendEnded { outcome: SendOutcome::Edited, .. }))
    }

    pub(super) fn faults(&self, nonce: &str) -> &[Fault<'a>] {
        self.faults.get(nonce).map_or(&[], Vec::as_slice)
    }

    /// Where the platform last said that the chat of this session's sends now is, or else in the chat
    /// of its message. A move is known to the sends that were waiting then, unless a crash lost it.
    fn belongs_in(&self, speech: &Speech<'_>, post: &Post<'_>) -> bool {
        let since = self.turns[&speech.turn]
            .recorded
            .iter()
            .rfind(|it| matches!(it.1, Event::Ended { .. } | Event::Announced { .. }));
        let waiting =
            within(&self.sessions[speech.session].recorded, &(since.unwrap().0..post.number));
        let Some(mut chat) = speech.chat else { return true };
        for (number, event) in waiting {
            let Event::SendEnded { part, outcome: SendOutcome::Moved(to), .. } = event else {
                continue;
            };
            let Seen::Recorded(_, entry) = self.seen(*number) else { unreachable!() };
            let faults = self.faults(&format!("{}-{part}", entry.turn.unwrap()));
            let was_said = faults.iter().rfind(|it| it.number < *number).is_some_and(|it| {
                it.chat == chat
                    && matches!(it.kind, SendFault::Answer(Sent::Moved(said)) if said == to)
            });
            if was_said && self.outlasted(*number, post.number) {
                chat = to;
            }
        }
        chat == post.chat
    }

    /// The platform refused this file permanently or five times, refused this text for what it holds,
    /// or left two attempts in doubt.
    fn was_skipped(&self, nonce: &str, part: &Piece) -> bool {
        let faults = self.faults(nonce).iter();
        let lost = faults.clone().filter(|it| matches!(it.kind, SendFault::Answer(Sent::Maybe(_))));
        let keeps_failing = faults.len() >= 5
            && faults
                .clone()
                .next_back()
                .is_some_and(|it| matches!(it.kind, SendFault::Answer(Sent::ServerError(_))));
        let is_file_refused = keeps_failing || faults.clone().any(Fault::is_final);
        lost.count() >= 2
            || faults.clone().any(|it| matches!(it.kind, SendFault::Answer(Sent::Filtered(_))))
            || (matches!(part, Piece::File(_)) && is_file_refused)
    }

    /// Whether the speech may end with this part, shown or not.
    fn was_given_up(&self, speech: &Speech<'_>, index: usize) -> bool {
        let turn = &self.turns[&speech.turn];
        let faults = self.faults(&format!("{}-{index}", speech.turn));
        let edits = self.faults(&format!("{}-p", speech.turn)).iter().filter(|_| index == 0);
        let ended = turn
            .recorded
            .iter()
            .rfind(|it| matches!(it.1, Event::Ended { .. } | Event::Announced { .. }));
        let ended = ended.unwrap().0;
        let too_old = |fault: &Fault<'_>| {
            let booted = self.time(self.process(fault.number).events.start);
            let (skipped, _) = self.clock_jumps(&(ended..self.process(fault.number).events.end));
            let by_the_clock = self.time(fault.number).saturating_sub(self.time(ended)) + skipped;
            let waited = by_the_clock.min(self.time(fault.number).saturating_sub(booted));
            let least =
                if speech.session.is_unattended() { UNASKED_PATIENCE } else { Duration::ZERO };
            waited + fault.takes() >= self.settings(fault.number).session.catch_up.max(least)
        };
        let is_text = matches!(speech.parts[index], Piece::Text(_));
        let is_done = |it: &(usize, &Event)| matches!(it.1, Event::SendEnded { part, outcome: SendOutcome::Posted | SendOutcome::Skipped, .. } if *part == index);
        let session = &self.sessions[speech.session];
        let abandoned = |it: &(usize, &Event)| {
            matches!(it.1, Event::SendEnded { outcome: SendOutcome::Abandoned, .. })
                && self.may_give_up_work(session, it.0)
        };
        let was_lost = || {
            turn.recorded.iter().any(abandoned)
                || self.was_left_behind(session, ended)
                || self.was_erased_unsent(speech.session, ended)
        };
        (is_text && faults.iter().any(Fault::is_final))
            || faults.iter().chain(edits).any(too_old)
            || (!turn.stored.iter().any(is_done) && was_lost())
    }

    /// When the chat has had as many posts and edits as its limits allow.
    pub(super) fn when_chat_is_full(&self, wanted: &Id) -> Vec<Period> {
        let mut own = HashSet::new();
        let mut times = Vec::new();
        for (at, seen) in self.events {
            let is_own = match seen {
                Seen::Posted { chat, nonce, .. } | Seen::ApprovalAsked { chat, nonce, .. } => {
                    own.extend((chat == wanted).then_some(nonce));
                    chat == wanted
                }
                Seen::Previewed { nonce, .. } => {
                    let is_of_chat = |(id, turn): (&TurnId, &Turn<'_>)| {
                        turn.chat() == Some(wanted) && *nonce == format!("{id}-p")
                    };
                    own.extend(self.turns.iter().any(is_of_chat).then_some(nonce));
                    own.contains(nonce)
                }
                Seen::Edited { nonce, .. } => own.contains(nonce),
                Seen::SendFailed { chat, .. } | Seen::Spoken { chat, .. } => chat == wanted,
                // A panic at `Sending` comes after the post has been counted.
                Seen::SessionFailed(id) => self.sessions.get(id).is_some_and(|session| {
                    session.messages.iter().any(|it| self.turns[it].chat() == Some(wanted))
                }),
                _ => false,
            };
            times.extend(is_own.then_some(*at));
        }
        let full = self.rates_in_chat.iter().flat_map(|rate| {
            times.windows(rate.requests).map(|it| it[it.len() - 1]..it[0] + rate.per)
        });
        full.filter(|it| !it.is_empty()).collect()
    }

    /// The longest that the pace alone keeps the next unasked post waiting.
    pub(super) fn gap_between_unasked_posts(&self) -> Duration {
        let in_chat = self.rates_in_chat.first().map(|it| it.per);
        in_chat.unwrap_or_default().max(2 * UNASKED_GAP)
    }

    /// Whether the session was erased after event `since`, while a fault, the disk, a lack of room or
    /// the pace of unasked posts held its sends up, or while a new message was waiting for it.
    pub(super) fn was_erased_unsent(&self, session: &SessionId, since: usize) -> bool {
        let is_paced = session.is_unattended();
        let session = &self.sessions[session];
        let places = || session.messages.iter().filter_map(|it| self.turns[it].place());
        let chats = || {
            session.messages.iter().chain(&session.occasions).filter_map(|it| self.turns[it].chat())
        };
        session.forgotten.iter().filter(|erased| since < **erased).any(|erased| {
            let at = self.time(*erased);
            let holds_up = |fault: &Fault<'_>| {
                let is_here = chats().any(|it| it == fault.chat)
                    || matches!(fault.kind, SendFault::Answer(Sent::Wait { everywhere: true, .. }));
                is_here && fault.number < *erased && at <= self.time(fault.number) + MAX_DELAY
            };
            let ordered = session.forgets.iter().rfind(|it| *it < erased).unwrap_or(erased);
            let is_awaited = (*ordered..*erased).any(|number| {
                matches!(self.seen(number), Seen::Offered(new) | Seen::Overheard(new) if places().any(|it| it == new.place))
            });
            let mut just_before = (0..*erased).rev().take_while(|it| at <= self.time(*it) + self.gap_between_unasked_posts());
            let is_full = |chat: &Id| self.when_chat_is_full(chat).iter().any(|it| it.start <= at && at <= it.end);
            is_awaited
                || chats().any(is_full)
                || (is_paced && just_before.any(|it| matches!(self.seen(it), Seen::Posted { .. })))
                || self.when_room_was_scarce().iter().any(|it| it.start <= at && at <= it.end)
                || self.faults.values().flatten().any(holds_up)
                || self.disk_waits().any(|wait| wait.start <= at && self.time(since) <= wait.end)
        })
    }
}

impl Fault<'_> {
    fn is_final(&self) -> bool {
        self.action == Action::Post && matches!(self.kind, SendFault::Answer(Sent::Never(_)))
    }

    /// How long the request took to fail, at most.
    fn takes(&self) -> Duration {
        if matches!(self.kind, SendFault::Hang) { MAX_DELAY } else { Duration::ZERO }
    }
}
