//! What people, an `/mcp` client and the operator do while one process runs.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::{join_all, join5};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use turngate_gateway::types::{Attachment, Event, Id, Message, SessionId, Settings, Writer};

use super::cast::{ADMIN, Dice, PEOPLE};
use super::community::{DENIED, STRANGER, reload};
use crate::world::{IsFatal, Life, PLATFORM, PNG, Seen, World, quoting, replying, secs};

/// Entries that a session's own task, its deliveries or its previews make.
const FATAL: &[IsFatal] = &[
    |event| matches!(event, Event::Started),
    |event| matches!(event, Event::Ended { .. }),
    |event| matches!(event, Event::Sending { .. }),
    |event| matches!(event, Event::SendEnded { .. }),
    |event| matches!(event, Event::PreviewBegun | Event::TemporaryDeleted { .. }),
];

/// A platform serves a message again until it has been acknowledged, and now and then after. Each comes
/// with whether it addresses the bot.
pub(super) type Unconfirmed = VecDeque<(Message, bool)>;

pub(super) async fn play(
    world: &World,
    life: &Life<'_>,
    dice: &mut Dice,
    unconfirmed: &mut Unconfirmed,
) {
    let agent = agent(world, life, dice.fork());
    let operator = operator(world, life, dice.fork());
    let unasked = super::unasked::play(world, life, dice.fork());
    let admin = careless_admin(world, life, dice.fork());
    join5(people(world, life, dice, unconfirmed), agent, operator, unasked, admin).await;
}

async fn people(world: &World, life: &Life<'_>, dice: &mut Dice, unconfirmed: &mut Unconfirmed) {
    // People meet only in the group, so now and then all of them are there.
    let group_odds = dice.pick(&[1, 2, 4]);
    for _ in 0..dice.rng.usize(1..12) {
        let in_group = dice.one_in(group_odds);
        unconfirmed.extend(dice.asides(world).into_iter().map(|it| (it, false)));
        let burst = dice.burst(world, in_group);
        let gap = Duration::from_millis(dice.pick(&[0, 0, 300, 2000]));
        let last = burst.len() - 1;
        for (number, message) in burst.into_iter().enumerate() {
            unconfirmed.push_back((message, true));
            while let Some((message, is_addressed)) = unconfirmed.front() {
                if *is_addressed {
                    life.hand_over(message.clone()).await;
                } else {
                    life.overhear(message.clone()).await;
                }
                if !dice.one_in(10) {
                    unconfirmed.pop_front();
                }
            }
            if number < last {
                sleep(gap).await;
            }
        }
        sleep(dice.pause()).await;
        for request in world.seen.approval_requests().into_iter().rev().take(dice.rng.usize(0..4)) {
            let presser = if dice.one_in(2) { ADMIN } else { dice.rng.u64(PEOPLE) };
            if dice.one_in(2) || life.approve_round(&request, presser).is_none() {
                life.press_on(request, presser, !dice.one_in(4));
            }
        }
    }
}

/// Someone who approves whatever is asked, so that instructions get as far as notes and jobs.
async fn careless_admin(world: &World, life: &Life<'_>, mut dice: Dice) {
    let mut seen = world.seen.approval_requests().len();
    for _ in 0..if dice.has_guard { dice.pick(&[0, 30, 60]) } else { 0 } {
        sleep(secs(3)).await;
        for request in world.seen.approval_requests().into_iter().skip(seen) {
            life.press_on(request, ADMIN, true);
            seen += 1;
        }
    }
}

async fn agent(world: &World, life: &Life<'_>, mut dice: Dice) {
    let callers: Vec<_> = (0..dice.rng.usize(0..4)).map(|_| dice.fork()).collect();
    let calls = callers.into_iter().map(async |mut dice| {
        sleep(dice.pause()).await;
        let (tool, arguments) = dice.direct_call(world);
        _ = timeout(dice.pause() * 4, life.call(&tool, arguments)).await;
    });
    join_all(calls).await;
}

async fn operator(world: &World, life: &Life<'_>, mut dice: Dice) {
    for _ in 0..dice.pick(&[0, 0, 1, 2, 4]) {
        sleep(dice.pause()).await;
        let sessions = sessions(world);
        let Some(session) = dice.rng.choice(sessions) else { continue };
        // A session that has been made to fail refuses the operator too.
        match dice.rng.u8(..if dice.has_community { 15 } else { 11 }) {
            0 | 1 => _ = life.gateway.forget(&session).await,
            2 => _ = life.gateway.reset(&session).await,
            3 | 4 => world.journal.stall(dice.pause() * 4),
            5 | 6 => reload(life, |settings| dice.set_limits(settings)),
            7 | 8 => reload(life, |settings| dice.change_access(settings)),
            9 => *world.journal.unloadable.lock() = Some(session),
            11.. => reload(life, |settings| dice.change_community(settings)),
            10 => {
                *world.journal.panics.lock() =
                    Some((dice.pick(FATAL), dice.pick(&[1, 1, 2, 3, 6])));
            }
        }
    }
}

/// A `/retry` in a session that is loaded again depends on more of its snapshot than any other message.
pub(super) async fn retry_everywhere(world: &World, life: &Life<'_>) {
    for person in PEOPLE {
        life.hand_over(world.message(person, "/retry")).await;
        life.hand_over(world.group_message(person, "/retry")).await;
    }
    life.settle().await;
}

/// All that have had an entry.
pub(super) fn sessions(world: &World) -> Vec<SessionId> {
    let mut sessions = Vec::new();
    world.seen.read(|events| {
        for (_, seen) in events {
            if let Seen::Recorded(session, _) = seen
                && !sessions.contains(session)
            {
                sessions.push(session.clone());
            }
        }
    });
    sessions
}

impl Dice {
    /// One message as a rule, but also an album, a flood or edits, all from one person.
    fn burst(&mut self, world: &World, in_group: bool) -> Vec<Message> {
        let person =
            if self.has_community && self.one_in(20) { ADMIN } else { self.rng.u64(PEOPLE) };
        let blank = self.blank(world, person, in_group);
        let next = |text: &str| Message {
            id: world.message(person, "").id,
            text: text.into(),
            ..blank.clone()
        };
        if self.has_community && self.one_in(7) {
            return self.memory_commands().iter().copied().map(next).collect();
        }
        let is_album = self.one_in(12);
        let is_flood = self.one_in(300);
        let count = match (is_flood, is_album) {
            (true, _) => 40,
            (false, true) => self.rng.usize(2..4),
            (false, false) => 1,
        };
        let write = |_| {
            let mut message = next("");
            message.extras.more_follows = is_album;
            if is_flood {
                message.text = self.name('m');
            } else if is_album || self.one_in(10) {
                message.text = if self.one_in(2) { self.name('m') } else { String::new() };
                message.extras.attachments =
                    (0..self.rng.usize(1..3)).map(|_| self.file()).collect();
            } else {
                message.text = self.text(world);
            }
            if is_flood || message.text.starts_with('/') || !self.one_in(8) {
                return message;
            }
            if self.one_in(2) {
                let posts = world.seen.left_in(&message.place.chat);
                let Some(post) = self.rng.choice(&posts) else { return message };
                return replying(message, post);
            }
            let stranger = Writer::Person(Id::new(STRANGER));
            quoting(message, self.pick(&[None, None, Some(stranger), Some(Writer::Outsider)]))
        };
        let mut burst: Vec<_> = (0..count).map(write).collect();
        if !is_flood && !burst[0].text.starts_with('/') && self.one_in(6) {
            for _ in 0..self.pick(&[1, 1, 2]) {
                burst.push(world.edited(&burst[0], &self.name('m')));
            }
        }
        burst
    }

    fn text(&mut self, world: &World) -> String {
        match self.rng.u8(..23) {
            0 | 1 => "/stop".into(),
            2 => "/new".into(),
            3 => self.pick(&["/status", "/usage", "/help", "/model 2", ""]).into(),
            4 | 5 => {
                let (tool, arguments) = self.direct_call(world);
                format!("/tool {tool} {arguments}")
            }
            6 | 7 => "/retry".into(),
            8 => self.job_command(world),
            _ => self.name('m'),
        }
    }

    fn file(&mut self) -> Attachment {
        let (mime, source) = match self.rng.u8(..9) {
            0 => ("", "slow".into()),
            1 => ("", "\0".into()),
            2 => ("audio/ogg", self.name('v')),
            3 | 4 => ("text/plain", self.name('t')),
            5 => (
                "",
                format!("%PDF-1.7 {}", self.pick(&["encrypted", "scanned", "endless", "a lease"])),
            ),
            _ => ("image/png", format!("{PNG}{}", self.name('p'))),
        };
        // One of unknown size takes room for the largest, and so does one that understates it.
        let size = match mime {
            "image/png" => self.pick(&[0, 1, 100, 250_000, 1 << 30]),
            _ => self.pick(&[0, source.len() as u64]),
        };
        Attachment { name: self.name('i'), mime: mime.into(), size, source }
    }

    /// Now and then the same as the last call that reached the server, whoever made that.
    fn direct_call(&mut self, world: &World) -> (String, Value) {
        let last = world.seen.read(|events| {
            events.iter().rev().find_map(|(_, seen)| match seen {
                Seen::Called { tool, arguments, .. } => {
                    Some((tool.clone(), arguments.clone().into()))
                }
                _ => None,
            })
        });
        match last {
            Some(last) if self.one_in(4) => last,
            _ => {
                let (tool, arguments) = self.call();
                (tool.into(), arguments)
            }
        }
    }

    /// Denies one person, or lets them in again.
    fn change_access(&mut self, settings: &mut Settings) {
        let denied = &mut settings.access.get_mut(PLATFORM).unwrap().deny.users;
        if denied.extract_if(.., |it| *it != Id::new(DENIED)).count() == 0 {
            denied.insert(Id::new(self.rng.u64(PEOPLE)));
        }
    }
}
