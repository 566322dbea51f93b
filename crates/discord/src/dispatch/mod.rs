//! Hands live and missed messages to the gateway, in the order in which each chat wrote them.
//!
//! A live message goes from the queue of events to its chat's gap if there is one, and otherwise to
//! the backlog. The loop prefers closing gaps to reading events, and reading events to handing
//! over the backlog, so that a quiet chat's message is seen behind a flood. It stops reading while
//! the gaps or the backlog are full. The backlog is emptied before a new session or guild opens
//! gaps, since a gap begins at the journal's last message.
//!
//! The gateway may ask Discord for a thread before it takes a channel's message. Such a hand-over
//! goes on beside the loop, and only its own chat waits for it, except while the backlog is emptied.

mod backlog;

use std::future::ready;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serenity::model::id::ChannelId;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::PlaceKind;

use self::backlog::Backlog;
use crate::NAME;
use crate::catch_up::Gaps;
use crate::catch_up::source::HistorySource;
use crate::incoming::{Directory, Event, Incoming, Post, Standing, addressing};

/// A message that has waited for longer says nothing about the clock.
const MAX_LIVE_WAIT: Duration = Duration::from_secs(10);
/// The journal alone takes a message sooner.
const SLOW_HANDOVER: Duration = Duration::from_millis(20);

/// At most one for each chat, which it ends with.
type SlowHandovers<'a> = FuturesUnordered<BoxFuture<'a, ChannelId>>;

/// Takes one message of a chat at a time, so that none overtakes another.
pub(crate) async fn hand_over_all(
    mut inbox: mpsc::Receiver<Event>,
    source: &impl HistorySource,
    intake: &dyn Intake,
    directory: &watch::Sender<Directory>,
) {
    let gaps = Gaps::new(source, intake, directory);
    let mut closing = FuturesUnordered::new();
    let mut searching = FuturesUnordered::new();
    let mut backlog = Backlog::default();
    let mut slow = SlowHandovers::new();
    loop {
        let event = tokio::select! {
            biased;
            Some(()) = closing.next() => continue,
            Some(chat) = slow.next() => {
                backlog.busy.remove(&chat);
                continue;
            }
            Some(found) = searching.next() => {
                if let Some(gap) = found {
                    closing.push(gaps.close(gap));
                    searching.push(gaps.open_first_dm());
                }
                continue;
            }
            Some(event) = inbox.recv(), if gaps.have_room() && backlog.have_room() => event,
            () = ready(()), if backlog.has_next() => {
                if let Some((chat, incoming)) = backlog.pop()
                    && let Some(rest) = begin_handover(chat, incoming, intake).await
                {
                    backlog.busy.insert(chat);
                    slow.push(rest);
                }
                continue;
            }
            else => return,
        };
        let (channel, incoming) = match event {
            Event::MessageCreate(post) => {
                let is_live = post.arrived_live.is_some_and(|then| then.elapsed() <= MAX_LIVE_WAIT);
                if is_live && post.edited_at.is_none() {
                    intake.received_live(NAME, post.timestamp);
                }
                note_author(&post, directory);
                (post.channel_id, addressing::read(&post, &directory.borrow(), intake))
            }
            Event::Command(channel, incoming) => (channel, Some(*incoming)),
            event => {
                // A gap begins where the journal ends.
                if matches!(event, Event::Ready { .. } | Event::GuildCreate(_)) {
                    drain(&mut backlog, &mut slow, intake).await;
                }
                for gap in gaps.open_for(&event).await {
                    closing.push(gaps.close(gap));
                }
                if matches!(event, Event::Ready { .. }) && searching.is_empty() {
                    searching.push(gaps.open_first_dm());
                }
                directory.send_modify(|directory| directory.note(&event));
                continue;
            }
        };
        let Some(incoming) = incoming else { continue };
        if let Some(gap) = gaps.open_before(channel, &incoming) {
            closing.push(gaps.close(gap));
        }
        let passed = gaps.release_or_queue(channel, incoming);
        // A `/stop` has passed a gap, whose closing must not overtake it.
        let urgent = !passed.is_empty() && gaps.is_open(channel);
        for incoming in passed {
            backlog.push(channel, incoming);
        }
        while urgent && let Some((_, incoming)) = backlog.pop() {
            incoming.hand_over(intake).await;
        }
    }
}

fn note_author(post: &Post, directory: &watch::Sender<Directory>) {
    if let (Some(guild), Some(member)) = (post.guild_id, &post.member) {
        // Nobody waits for this, so nobody is woken.
        directory.send_if_modified(|it| {
            it.members.note(guild, post.author.id, Standing::Member(member.clone()));
            false
        });
    }
}

/// Returns what is left of it, if it may be waiting for a thread.
async fn begin_handover(
    chat: ChannelId,
    incoming: Incoming,
    intake: &dyn Intake,
) -> Option<BoxFuture<'_, ChannelId>> {
    if !intake.overhears(NAME) || incoming.message.place_info.kind != PlaceKind::Channel {
        incoming.hand_over(intake).await;
        return None;
    }
    let mut handover = incoming.hand_over(intake).map(move |()| chat).boxed();
    timeout(SLOW_HANDOVER, &mut handover).await.is_err().then_some(handover)
}

async fn drain(backlog: &mut Backlog, slow: &mut SlowHandovers<'_>, intake: &dyn Intake) {
    while slow.next().await.is_some() {}
    backlog.busy.clear();
    while let Some((_, incoming)) = backlog.pop() {
        incoming.hand_over(intake).await;
    }
}

#[cfg(test)]
mod tests;
