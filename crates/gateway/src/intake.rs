//! The way in from a platform. One access check covers messages, commands and buttons.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tracing::{debug, info, warn};

use crate::audience::Audience;
use crate::gateway::{Gateway, Shared};
use crate::ports::{CatchUp, Intake, NotAccepted};
use crate::session::Request;
use crate::types::command::{self, Command, Intent};
use crate::types::{Access, AccessDecision, Health, Membership, Message, Rank, SessionId};
use crate::util::text::quoted;

/// The `name:` of each log line that someone who is not heard can cause. The log limits the rate of
/// such lines, separately for each value of their field `user`.
pub const NOT_ALLOWED: &str = "unheard";

const CHATS_TO_CATCH_UP: usize = 200;
/// How often a message is put to a session that fails before storing it.
const MAX_OFFERS: usize = 2;

#[async_trait]
impl Intake for Gateway {
    fn allows(&self, message: &Message, membership: &Membership) -> bool {
        self.0.rank(message, membership).is_some()
    }

    async fn receive(&self, message: Message, membership: Membership) -> Result<(), NotAccepted> {
        let verdict = self.0.judge(&message, &membership);
        if verdict.rank().is_none() {
            self.turn_away(&message, verdict);
            return Ok(());
        }
        let id = SessionId::of(&message, self.0.settings().session.scope);
        let (message, membership) = (Arc::new(message), Arc::new(membership));
        for _ in 0..MAX_OFFERS {
            let (stored, receipt) = oneshot::channel();
            let (message, membership) = (Arc::clone(&message), Arc::clone(&membership));
            self.0.submit(&id, Request::Message { message, membership, stored })?;
            if receipt.await.is_ok() {
                return Ok(());
            }
        }
        if self.0.closing.is_cancelled() {
            return Err(NotAccepted("shutting down".into()));
        }
        // The platform would offer it for ever, and hand over nobody else's meanwhile.
        self.0.tell_of_failure(&id, &message);
        Ok(())
    }

    fn press(&self, press: &Message, membership: &Membership) -> &'static str {
        self.0.approvals.press(press, self.0.rank(press, membership))
    }

    fn suggest(&self, draft: &Message, membership: &Membership) -> Vec<String> {
        let (rank, settings) = (self.0.rank(draft, membership), self.0.settings());
        let mut names: Vec<_> = match Intent::of(draft) {
            Intent::Command(Command::Tool) if rank >= Some(Rank::Trusted) => {
                let all = self.0.tools.catalogue().borrow().clone();
                let view = Audience::Person(rank).view_of(all, &settings);
                view.tools.iter().map(|tool| tool.name.clone()).collect()
            }
            Intent::Command(Command::Model) if rank.is_some() => {
                settings.models().map(|model| model.name.clone()).collect()
            }
            _ => Vec::new(),
        };
        let typed = command::argument(&draft.text).unwrap_or_default().to_lowercase();
        names.retain(|name| name.to_lowercase().contains(&typed));
        names
    }

    fn report(&self, platform: &str, link: Health) {
        let Some(known) = self.0.platforms.get(platform) else { return };
        let mut current = known.link.lock();
        if *current != link {
            match &link {
                Health::Connecting => debug!(platform, "connecting"),
                Health::Up => info!(platform, "connected"),
                Health::Down(reason) => warn!(platform, "not connected: {reason}"),
            }
            *current = link;
        }
    }

    fn received_live(&self, platform: &str, sent_at: Timestamp) {
        let age = self.0.clock.since(sent_at);
        if self.0.platforms.get(platform).is_some_and(|it| it.note_live_age(age)) {
            warn!(
                platform,
                "this machine's clock seems to be {}s ahead of the platform's. Set it right: until \
                 then, messages that wait through a restart can pass for too old",
                age.as_secs()
            );
        }
    }

    async fn catch_up(&self, platform: &str) -> Result<CatchUp, NotAccepted> {
        let chats = self.0.journal.recent_chats(platform, CHATS_TO_CATCH_UP).await;
        let (settings, pairing) = (self.0.settings(), self.0.pairing.lock());
        let named = settings.access.get(platform).into_iter().flat_map(Access::users);
        let paired = pairing.paired.iter().filter(|it| it.platform == platform).map(|it| &it.user);
        let lead = self.0.platforms.get(platform).and_then(|it| it.clock_lead());
        let mut seen = HashSet::new();
        Ok(CatchUp {
            not_before: self.0.clock.ago(settings.session.catch_up + lead.unwrap_or_default()),
            people: named.chain(paired).filter(|id| seen.insert(*id)).cloned().collect(),
            chats: chats.map_err(|error| NotAccepted(error.to_string()))?,
        })
    }
}

impl Gateway {
    fn turn_away(&self, message: &Message, verdict: AccessDecision) {
        let (platform, user, chat) =
            (&message.place.platform, &message.author, &message.place.chat);
        if verdict == AccessDecision::Denied {
            return info!(name: NOT_ALLOWED, %user, %chat, "ignored someone listed under {platform}.deny");
        }
        warn!(
            name: NOT_ALLOWED,
            %user, name = %quoted(&message.author_name), %chat,
            "ignored someone who is not allowed; to let them in, add the id under \
             {platform}.allow, as in `users: [{user}]`"
        );
        if message.is_dm && self.0.settings().access.get(platform).is_some_and(|it| it.pairing) {
            self.0.offer_pairing(message);
        }
    }
}

impl Shared {
    /// By the newest settings. None for someone who is not heard.
    pub(crate) fn rank(&self, message: &Message, membership: &Membership) -> Option<Rank> {
        self.judge(message, membership).rank()
    }

    fn judge(&self, message: &Message, membership: &Membership) -> AccessDecision {
        let settings = self.settings();
        let Some(access) = settings.access.get(&message.place.platform) else {
            return AccessDecision::NotAllowed;
        };
        match access.judge(message, membership) {
            AccessDecision::NotAllowed if self.pairing.lock().admits(message) => {
                AccessDecision::Allowed(Rank::Member)
            }
            verdict => verdict,
        }
    }
}
