//! What was said in a group, as far as `channel_history` lets the model read it.
//!
//! A platform with a history is asked for it. Of any other, the lines are kept as they are heard.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::delivery::Platforms;
use crate::policy::Permissions;
use crate::ports::{HistoryQuery, MemoryStore};
use crate::types::{
    AccessDecision, Id, Line, LinesFrom, Membership, Message, Outside, Place, Quote, Requester,
    Settings, Writer, ZoneOffset, command,
};

/// Anyone can add a bot to a group. Lines are kept of only so many where nobody who is allowed has written.
const MAX_PLACES_OF_STRANGERS: usize = 100;
const MAX_KNOWN_PLACES: usize = 10_000;

pub(crate) struct ChatLines {
    pub(crate) platforms: Arc<Platforms>,
    pub(crate) store: Arc<dyn MemoryStore>,
    pub(crate) permissions: Permissions,
    pub(crate) places: Mutex<HeardPlaces>,
}

/// Where lines have been kept since the start.
#[derive(Default)]
pub(crate) struct HeardPlaces {
    known: HashSet<Place>,
    of_strangers: HashSet<Place>,
}

impl HeardPlaces {
    fn admit(&mut self, place: &Place, is_by_stranger: bool) -> bool {
        if self.known.contains(place) {
            return true;
        }
        if is_by_stranger {
            if self.of_strangers.len() < MAX_PLACES_OF_STRANGERS {
                self.of_strangers.insert(place.clone());
            }
            return self.of_strangers.contains(place);
        }
        if self.known.len() == MAX_KNOWN_PLACES {
            self.known.clear();
        }
        self.of_strangers.remove(place);
        self.known.insert(place.clone())
    }
}

impl ChatLines {
    /// Keeps a message, if an agent of its place may come to read it and the platform will not have it.
    pub(crate) fn keep(
        &self,
        message: &Message,
        author: &Requester,
        is_by_bot: bool,
        settings: &Settings,
    ) {
        if message.is_dm || self.platforms.of(&message.place).capabilities.has_history {
            return;
        }
        let mut readers =
            settings.in_place_of(author).into_iter().filter_map(|it| it.channel_history);
        if readers.any(|history| self.may_read(history.from, author)) {
            let line = Line::of(message, is_by_bot);
            let is_by_stranger = !self.may_read(LinesFrom::Allowed, author);
            if is_talk(&line) && self.places.lock().admit(&message.place, is_by_stranger) {
                self.store.keep_line(&message.place, line);
            }
        }
    }

    /// Among the last `limit` messages before that one, those that may be read, oldest first.
    pub(crate) async fn read(
        &self,
        place: &Place,
        from: LinesFrom,
        before: Option<&Id>,
        limit: usize,
    ) -> Result<Vec<Line>, String> {
        let platform = self.platforms.of(place);
        let found = if platform.capabilities.has_history {
            let anyone = Requester::at(place, platform.locate(place));
            // The guard has to know who is heard, even where everyone may be read.
            let told_apart = if self.permissions.has_guard() { LinesFrom::Allowed } else { from };
            let needs_roles = self.permissions.deny_roles(place)
                || (self.permissions.name_roles(place) && !self.may_read(told_apart, &anyone));
            platform.history(place, HistoryQuery { before, limit, needs_roles }).await?
        } else {
            let mut kept = self.store.lines(place).await.map_err(|cause| cause.to_string())?;
            kept.truncate(
                kept.iter().position(|line| Some(&line.id) == before).unwrap_or(kept.len()),
            );
            kept.drain(kept.len().saturating_sub(limit)..)
                .map(|line| (line, Membership::default()))
                .collect()
        };
        Ok(found.into_iter().filter_map(|found| self.readable(place, from, found)).collect())
    }

    pub(crate) async fn first_post(
        &self,
        thread: &Place,
        from: LinesFrom,
    ) -> Result<Option<Line>, String> {
        let found = self.platforms.of(thread).first_post(thread).await?;
        let Some((line, membership)) = found else { return Ok(None) };
        // A thread is opened from a post in its channel.
        let channel = membership.parents.first().unwrap_or(&thread.chat).clone();
        let mut line = self.readable(thread, from, (line, membership));
        if let Some(line) = line.as_mut().filter(|it| it.outside == Some(Outside::OwnPost)) {
            let channel = Place { chat: channel, ..thread.clone() };
            line.outside = self.source_of_own_post(&channel, &line.id).await;
        }
        Ok(line)
    }

    /// None if the message that `replier` quotes is no outside text.
    pub(crate) async fn source_of(&self, quote: &Quote, replier: &Requester) -> Option<Outside> {
        match &quote.writer {
            Writer::Us(id) => self.source_of_own_post(&replier.place, id).await,
            Writer::Person(user) if *user == replier.user => None,
            Writer::Person(user) if self.is_heard_beside(user, replier).await => None,
            Writer::Person(_) | Writer::Outsider => Some(Outside::Stranger),
        }
    }

    /// A post may repeat what any conversation in its chat has read. Only a guard has posts noted.
    async fn source_of_own_post(&self, place: &Place, id: &Id) -> Option<Outside> {
        let is_clean = !self.permissions.has_guard()
            || self.store.is_clean_post(place, id).await.unwrap_or(false);
        (!is_clean).then_some(Outside::OwnPost)
    }

    async fn is_heard_beside(&self, user: &Id, replier: &Requester) -> bool {
        let is_heard_with = |roles| {
            let membership = Membership { roles, ..(*replier.membership).clone() }.into();
            let writer = Requester { user: user.clone(), membership, ..replier.clone() };
            self.may_read(LinesFrom::Allowed, &writer)
        };
        let Requester { place, membership, .. } = replier;
        // A quote does not come with its writer's roles.
        let needs_roles = self.permissions.has_guard()
            && (self.permissions.deny_roles(place)
                || (self.permissions.name_roles(place) && !is_heard_with(Vec::new())));
        let roles = match membership.guild.as_ref().filter(|_| needs_roles) {
            Some(guild) => self.platforms.of(place).roles_now(guild, user).await,
            None => Ok(Vec::new()),
        };
        roles.is_ok_and(is_heard_with)
    }

    fn readable(
        &self,
        place: &Place,
        from: LinesFrom,
        (mut line, membership): (Line, Membership),
    ) -> Option<Line> {
        let author = Requester { user: line.author.clone(), ..Requester::at(place, membership) };
        match self.permissions.judge(&author) {
            AccessDecision::Allowed(_) => {}
            AccessDecision::NotAllowed if from == LinesFrom::Everyone => {
                let own_post = line.outside.take_if(|it| *it == Outside::OwnPost);
                line.outside = own_post.or(Some(Outside::Stranger));
            }
            AccessDecision::NotAllowed | AccessDecision::Denied => return None,
        }
        Some(line).filter(is_talk)
    }

    fn may_read(&self, from: LinesFrom, author: &Requester) -> bool {
        match self.permissions.judge(author) {
            AccessDecision::Allowed(_) => true,
            AccessDecision::NotAllowed => from == LinesFrom::Everyone,
            AccessDecision::Denied => false,
        }
    }
}

fn is_talk(line: &Line) -> bool {
    !line.text.trim().is_empty() && !command::begins_with_one(&line.text)
}

/// Leaves the latest `max_lines` that the model can read within `max_chars`. Returns whether any went.
pub(crate) fn keep_latest(
    lines: &mut Vec<Line>,
    max_lines: usize,
    max_chars: usize,
    zone: Option<&ZoneOffset>,
) -> bool {
    let mut chars = 0;
    let fits = |line: &&Line| {
        chars += line.for_model(zone).chars().count();
        chars <= max_chars
    };
    let kept = lines.iter().rev().take(max_lines).take_while(fits).count();
    lines.drain(..lines.len() - kept).count() > 0
}
