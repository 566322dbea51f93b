//! Finds the messages that were written while no session was listening.
//!
//! Until a chat's gap is closed, its live messages wait. Otherwise an old message would interrupt
//! a newer one, and after a crash the journal's last message there would lie beyond the gap.
//! Only `/stop` is worth that risk.
//!
//! A chat has at most one gap. Whoever opens a gap must pass it to [`Gaps::close`], which reads the
//! missed messages, merges the waiting ones in by id, and removes the gap only when nothing is
//! unread and nothing waits. There is no await between that check and the removal, so no message
//! is left behind in a closed gap.
//!
//! A gap with nothing unread also holds the messages of a chat that Discord has yet to describe.

mod authors;
mod channels;
mod deadline;
mod first_dms;
mod history;
mod ranges;
pub(crate) mod source;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::Value;
use serenity::model::id::{ChannelId, MessageId};
use tokio::sync::watch;
use tracing::{debug, warn};
use turngate_gateway::ports::{CatchUp, Intake};
use turngate_gateway::types::command;

use self::authors::Authors;
use self::channels::UnknownChannels;
use self::deadline::Deadline;
use self::first_dms::FirstDms;
use self::history::History;
use self::ranges::{MissedRange, NewChats, known_ranges};
use self::source::{HistorySource, PAGE, Query};
use crate::NAME;
use crate::incoming::{
    Channel, Directory, Event, Incoming, JOURNAL_RETRY, Post, Standing, addressing,
    post_from_history,
};

/// The pages of one chat that are read, counted from the oldest.
const MAX_PAGES: usize = 10;
/// Live messages behind gaps, over all chats. Beyond that no event is read until a gap closes.
const MAX_WAITING: usize = 1024;

/// Discord answers with an empty page, and no error, to a bot that lacks the permission.
const HIDDEN_HISTORY: &str = "Discord shows none, though some were written: unless they were deleted, \
                              give the bot Read Message History there";

pub(crate) struct Gaps<'a, A> {
    history: History<'a, A>,
    intake: &'a dyn Intake,
    directory: &'a watch::Sender<Directory>,
    open: Mutex<HashMap<ChannelId, Arc<Gap>>>,
    new_chats: Mutex<NewChats>,
    first_dms: Mutex<FirstDms>,
    unknown_channels: UnknownChannels<'a>,
}

/// What may have been missed in one chat.
pub(crate) struct Gap {
    range: MissedRange,
    /// Set again if another session is lost before the gap has closed.
    unread: AtomicBool,
    waiting: Mutex<VecDeque<Incoming>>,
    deadline: Deadline,
}

impl<'a, A: HistorySource> Gaps<'a, A> {
    pub(crate) fn new(
        source: &'a A,
        intake: &'a dyn Intake,
        directory: &'a watch::Sender<Directory>,
    ) -> Self {
        let history = History::new(source);
        Self {
            history,
            intake,
            directory,
            open: Mutex::default(),
            new_chats: Mutex::default(),
            first_dms: Mutex::default(),
            unknown_channels: UnknownChannels::new(directory),
        }
    }

    /// Opens the gaps that an event reveals, before the directory has seen it. Each must be closed.
    pub(crate) async fn open_for(&self, event: &Event) -> Vec<Arc<Gap>> {
        let ranges = match event {
            Event::Ready { guilds, shard, .. } => {
                let journal = self.ask_journal().await;
                let has_dms = shard.is_none_or(|[id, _]| id == 0);
                self.plan_new_chats(&journal, has_dms);
                known_ranges(&journal, |of| {
                    of.map_or(has_dms, |id| guilds.iter().any(|it| it.id == id))
                })
            }
            Event::GuildCreate(guild) if self.directory.borrow().awaits(guild.id) => {
                let open = self.open.lock();
                self.new_chats.lock().take_from(guild, |channel| open.contains_key(&channel))
            }
            // The guild is back from an outage, or has just been joined.
            Event::GuildCreate(guild) => {
                known_ranges(&self.ask_journal().await, |of| of == Some(guild.id))
            }
            _ => Vec::new(),
        };
        ranges.into_iter().filter_map(|range| self.open(range)).collect()
    }

    /// The next DM of a named person in which something may have been missed. It must be closed.
    pub(crate) async fn open_first_dm(&self) -> Option<Arc<Gap>> {
        loop {
            let wait = self.first_dms.lock().wait_before_next()?;
            tokio::time::sleep(wait).await;
            let user = self.first_dms.lock().next_user()?;
            let deadline = Deadline::new();
            let dm = deadline.bound(self.history.ask(Query::Dm(user), &deadline)).await.flatten();
            let dm: Option<Channel> = match dm {
                Ok(dm) => Some(dm),
                Err(why) => {
                    debug!(%user, "cannot look for a first DM: {why}");
                    None
                }
            };
            let after = self.first_dms.lock().check(user, dm.as_ref().map(|dm| dm.id));
            // The last message is optional, so its absence does not prove the DM empty.
            if let (Some(dm), Some(after)) = (dm, after)
                && dm.last_message_id.is_none_or(|id| id.get() > after)
                && let Some(gap) = self.open(MissedRange::new_dm(dm.id, after))
            {
                return Some(gap);
            }
        }
    }

    /// The gap before a live DM whose author has yet to be checked, or before a message in a channel
    /// that is not known. It must be closed.
    pub(crate) fn open_before(&self, channel: ChannelId, incoming: &Incoming) -> Option<Arc<Gap>> {
        if let Some(guild) = &incoming.membership.guild {
            let guild = guild.as_str().parse().ok()?;
            // A slash command describes its own channel.
            let is_unknown = incoming.handover.is_none()
                && self.unknown_channels.is_worth_asking(guild, channel);
            if !is_unknown || self.is_open(channel) {
                return None;
            }
            let after = incoming.id.get();
            let gap =
                self.open(MissedRange { channel, guild: Some(guild), after, known: false })?;
            gap.unread.store(false, Ordering::Relaxed);
            return Some(gap);
        }
        let user = incoming.message.author.as_str().parse().ok()?;
        let after = self.first_dms.lock().check(user, Some(channel))?;
        self.open(MissedRange::new_dm(channel, after))
    }

    /// Keeps a live message back if its chat has a gap, and returns those that may go now. A
    /// `/stop` goes at once, after the live messages that it is meant to stop; the gap stays open.
    pub(crate) fn release_or_queue(
        &self,
        channel: ChannelId,
        incoming: Incoming,
    ) -> VecDeque<Incoming> {
        let open = self.open.lock();
        let Some(gap) = open.get(&channel) else { return [incoming].into() };
        let stops = command::is_stop(&incoming.message)
            && self.intake.allows(&incoming.message, &incoming.membership);
        let mut waiting = gap.waiting.lock();
        waiting.push_back(incoming);
        if stops {
            return std::mem::take(&mut waiting);
        }
        gap.deadline.mark_urgent();
        VecDeque::new()
    }

    pub(crate) fn is_open(&self, channel: ChannelId) -> bool {
        self.open.lock().contains_key(&channel)
    }

    pub(crate) fn have_room(&self) -> bool {
        self.open.lock().values().map(|gap| gap.waiting.lock().len()).sum::<usize>() < MAX_WAITING
    }

    /// Hands over what was missed, as far as it can be had, and then what has waited.
    pub(crate) async fn close(&self, gap: Arc<Gap>) {
        let MissedRange { channel, known, .. } = gap.range;
        loop {
            if gap.unread.swap(false, Ordering::Relaxed) {
                match self.read(&gap).await {
                    Ok(()) => debug!(%channel, "caught up"),
                    Err(why) if known => warn!(%channel, "gave up on missed messages: {why}"),
                    Err(why) => debug!(%channel, "gave up on missed messages: {why}"),
                }
            } else if let Some(incoming) = gap.next_waiting(|_| true) {
                self.release(incoming, &gap).await;
            } else {
                self.open.lock().remove(&channel);
                return;
            }
        }
    }

    async fn read(&self, gap: &Gap) -> Result<(), String> {
        let MissedRange { channel, guild, mut after, .. } = gap.range;
        let mut authors = Authors::new(&self.history, &gap.deadline);
        for _ in 0..MAX_PAGES {
            // Addressing and access depend on the guild's roles and channels.
            let mut directory = self.directory.subscribe();
            let described = |it: &Directory| guild.is_none_or(|guild| !it.awaits(guild));
            gap.deadline.bound(async { _ = directory.wait_for(described).await }).await?;

            let page = self.history.ask(Query::After(channel, after), &gap.deadline);
            let page: Vec<Value> = gap.deadline.bound(page).await??;
            let last = guild.and_then(|guild| self.directory.borrow().last_message(guild, channel));
            if page.is_empty() && last.is_some_and(|last| last.get() > after) {
                return Err(HIDDEN_HISTORY.into());
            }
            let is_last = page.len() < PAGE;
            after =
                page.iter().filter_map(|it| it["id"].as_str()?.parse().ok()).fold(after, u64::max);
            let mut posts: Vec<_> =
                page.into_iter().filter_map(|it| post_from_history(it, guild)).collect();
            posts.sort_by_key(|post| post.id);
            for post in posts {
                self.hand_over(post, gap, &mut authors).await;
            }
            if is_last {
                return Ok(());
            }
        }
        Err(format!("only the first {} were read", MAX_PAGES * PAGE))
    }

    async fn hand_over(&self, mut post: Post, gap: &Gap, authors: &mut Authors<'_, A>) {
        let id = post.id;
        let mut came_live = false;
        while let Some(incoming) = gap.next_waiting(|waiting| waiting <= id) {
            came_live |= incoming.id == id;
            self.release(incoming, gap).await;
        }
        let read = |post: &Post| addressing::read(post, &self.directory.borrow(), self.intake);
        if came_live || read(&post).is_none() {
            return;
        }
        if let (Some(guild), None) = (post.guild_id, &post.member) {
            match authors.standing(guild, post.author.id).await {
                Some(Standing::Member(member)) => post.member = Some(member),
                Some(Standing::Left) => return,
                None => {}
            }
        }
        if let Some(incoming) = read(&post) {
            self.release(incoming, gap).await;
        }
    }

    /// Hands a message over, once its channel is known as well as it can be.
    async fn release(&self, mut incoming: Incoming, gap: &Gap) {
        if let MissedRange { channel, guild: Some(guild), .. } = gap.range
            && incoming.handover.is_none()
        {
            Box::pin(self.unknown_channels.describe(&self.history, guild, channel)).await;
            addressing::relocate(&mut incoming, guild, channel, &self.directory.borrow());
        }
        incoming.hand_over(self.intake).await;
    }

    /// None if the chat has a gap already.
    fn open(&self, range: MissedRange) -> Option<Arc<Gap>> {
        let mut open = self.open.lock();
        if let Some(gap) = open.get(&range.channel) {
            gap.unread.store(true, Ordering::Relaxed);
            return None;
        }
        let unread = AtomicBool::new(true);
        let deadline = Deadline::new();
        let gap = Arc::new(Gap { range, unread, waiting: Mutex::default(), deadline });
        open.insert(range.channel, Arc::clone(&gap));
        Some(gap)
    }

    fn plan_new_chats(&self, journal: &CatchUp, has_dms: bool) {
        let known = known_ranges(journal, |_| true);
        let after = self.new_chats.lock().plan(journal, &known);
        if let Some(after) = after
            && has_dms
        {
            let known = known.iter().map(|range| range.channel).collect();
            *self.first_dms.lock() = FirstDms::new(&journal.people, known, after);
        }
    }

    async fn ask_journal(&self) -> CatchUp {
        let mut backoff = JOURNAL_RETRY;
        loop {
            match self.intake.catch_up(NAME).await {
                Ok(journal) => return journal,
                Err(error) => warn!("cannot tell yet what was missed on Discord: {}", error.0),
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
}

impl Gap {
    fn next_waiting(&self, is_due: impl Fn(MessageId) -> bool) -> Option<Incoming> {
        self.waiting.lock().pop_front_if(|incoming| is_due(incoming.id))
    }
}
