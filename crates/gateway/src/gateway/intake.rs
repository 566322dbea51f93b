//! The way in from a platform. A message from someone who is allowed becomes a trigger here.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;
use tracing::{debug, info, warn};

use super::Gateway;
use crate::delivery::wording;
use crate::policy::CODE_LIFE;
use crate::ports::{CatchUp, Intake, NotAccepted};
use crate::session::Services;
use crate::types::command::{self, Command, CommandSpec, TriggerKind};
use crate::types::{
    Access, AccessDecision, Attachment, Circumstances, Event, Health, Id, Listen, Membership,
    Message, PlaceKind, Principal, Requester, SessionId, Settings, Trigger,
};
use crate::util::text::quoted;

/// The `name:` of each log line that someone who is not allowed can cause. The log limits the rate of
/// such lines, separately for each value of their field `user`.
pub const NOT_ALLOWED: &str = "not allowed";

const CHATS_TO_CATCH_UP: usize = 200;
/// The journal may have forgotten that it has answered an older message. Discord also sends a message
/// again when somebody pins it, with the date of its last edit.
const MAX_AGE_AT_EDIT: Duration = Duration::from_hours(48);

#[async_trait]
impl Intake for Gateway {
    fn allows(&self, message: &Message, membership: &Membership) -> bool {
        let author = Requester::of(message, membership.clone());
        self.services.permissions.judge(&author).rank().is_some()
    }

    async fn receive(&self, message: Message, membership: Membership) -> Result<(), NotAccepted> {
        let services = &self.services;
        if message.extras.edited_at.is_some()
            && services.clock.since(message.sent_at) > MAX_AGE_AT_EDIT
        {
            return Ok(());
        }
        let membership = Arc::new(membership);
        let author = Requester::of(&message, Arc::clone(&membership));
        let settings = services.settings.get();
        services.lines.keep(&message, &author, false, &settings);
        let decision = services.permissions.judge(&author);
        if decision.rank().is_none() {
            turn_away(services, &author, decision);
            return Ok(());
        }
        let of_agent = settings.for_person(&author);
        let mut circumstances = Circumstances {
            clock_lead: services.platforms.of(&message.place).clock_lead().map(Into::into),
            zone: services.zones.of(&author).offset_at(message.sent_at),
            has_command: command::has_optional_command(&message, of_agent),
            thread: None,
            replaces: None,
            quoted: None,
        };
        if let Some(quote) = &message.extras.quote {
            circumstances.quoted = Box::pin(services.lines.source_of(quote, &author)).await;
        }
        if of_agent.threads
            && TriggerKind::of(&message, circumstances.has_command) == TriggerKind::Prompt
        {
            circumstances.thread = Box::pin(open_thread(services, &message, &author)).await;
        }
        let trigger = Trigger::of_message(&message, &membership, &circumstances);
        let id = SessionId::in_place(&trigger.place, &message, settings.session.scope);
        let event = Event::Received { message: message.into(), membership, circumstances };
        // A message that its session refuses counts as handed over too. The platform would otherwise
        // offer it for ever, and hand over nobody else's meanwhile.
        self.submit_trigger(&id, trigger, event).await.map(drop)
    }

    fn overhears(&self, platform: &str) -> bool {
        self.settings().of_agents_on(platform).any(Settings::overhears)
    }

    fn may_answer(&self, message: &Message, membership: &Membership) -> bool {
        let author = Requester::of(message, membership.clone());
        self.settings().in_place_of(&author).iter().any(|it| needs_no_mention(message, it))
    }

    async fn overhear(
        &self,
        message: Message,
        membership: Membership,
        is_by_bot: bool,
    ) -> Result<(), NotAccepted> {
        let settings = self.settings();
        let author = Requester::of(&message, membership.clone());
        // A stranger who does not address the bot is not turned away, and so not logged.
        let is_heard = !is_by_bot && self.services.permissions.judge(&author).rank().is_some();
        if is_heard && needs_no_mention(&message, settings.for_person(&author)) {
            return self.receive(message, membership).await;
        }
        self.services.lines.keep(&message, &author, is_by_bot, &settings);
        Ok(())
    }

    fn press(&self, press: &Message, membership: &Membership) -> &'static str {
        let presser = Requester::of(press, membership.clone());
        let rank = self.services.permissions.judge(&presser).rank();
        self.services.approvals.press(&press.text, &presser, rank)
    }

    fn suggest(&self, draft: &Message, membership: &Membership) -> Vec<String> {
        let Services { permissions, router, .. } = &*self.services;
        let trigger =
            Trigger::of_message(draft, &Arc::new(membership.clone()), &Circumstances::default());
        let rank = permissions.rank(&trigger.principal);
        let agent = self.services.agent_for(&trigger.principal, &trigger.place);
        let mut names: Vec<_> = match trigger.kind {
            kind if rank < Some(kind.least_rank(&agent.settings)) => Vec::new(),
            TriggerKind::Command(Command::Tool) => {
                let tools =
                    router.toolset(permissions.tool_filter(&trigger.principal), &agent.settings);
                tools.allowed.tools.iter().map(|tool| tool.name.clone()).collect()
            }
            TriggerKind::Command(Command::Model) => agent.model_names().map(String::from).collect(),
            _ => Vec::new(),
        };
        let typed = command::argument(&draft.text).unwrap_or_default().to_lowercase();
        names.retain(|name| name.to_lowercase().contains(&typed));
        names
    }

    fn commands(&self) -> watch::Receiver<Vec<CommandSpec>> {
        self.services.commands.subscribe()
    }

    fn report(&self, platform: &str, health: Health) {
        let Some(known) = self.services.platforms.named(platform) else { return };
        let mut current = known.health.lock();
        if *current != health {
            match &health {
                Health::Connecting => debug!(platform, "connecting"),
                Health::Up => info!(platform, "connected"),
                Health::Down(reason) => warn!(platform, "not connected: {reason}"),
            }
            *current = health;
        }
    }

    fn received_live(&self, platform: &str, sent_at: Timestamp) {
        let Some(known) = self.services.platforms.named(platform) else { return };
        let age = self.services.clock.since(sent_at);
        if known.note_live_age(age) {
            warn!(
                platform,
                "this machine's clock seems to be {}s ahead of the platform's. Set it right: until \
                 then, messages that wait through a restart can pass for too old",
                age.as_secs()
            );
        }
    }

    async fn catch_up(&self, platform: &str) -> Result<CatchUp, NotAccepted> {
        let Services { journal, pairing, platforms, clock, .. } = &*self.services;
        let chats = journal.recent_chats(platform, CHATS_TO_CATCH_UP).await;
        let settings = self.settings();
        let named = settings.access.get(platform).into_iter().flat_map(Access::users).cloned();
        let paired = pairing.paired().into_iter().filter(|it| it.platform == platform);
        let mut people: Vec<_> = named.chain(paired.map(|it| it.user)).collect();
        let mut seen = HashSet::new();
        people.retain(|id| seen.insert(id.clone()));
        let lead = platforms.named(platform).and_then(|it| it.clock_lead());
        Ok(CatchUp {
            not_before: clock.ago(settings.session.catch_up + lead.unwrap_or_default()),
            people,
            chats: chats.map_err(|error| NotAccepted(error.to_string()))?,
        })
    }
}

/// Whether the agent answers this message though it is not addressed. A sticker asks for nothing.
fn needs_no_mention(message: &Message, settings: &Settings) -> bool {
    let has_file = message.extras.attachments.iter().any(Attachment::may_be_readable);
    let is_forward = message.extras.quote.as_ref().is_some_and(|quote| quote.forwarded);
    let is_in_own_thread = settings.threads && message.place_info.kind == PlaceKind::OwnThread;
    (settings.listen == Listen::All || is_in_own_thread)
        && (has_file || is_forward || !message.text.trim().is_empty())
}

/// None if the message is to be answered where it stands. A second copy finds the same thread.
async fn open_thread(services: &Services, message: &Message, author: &Requester) -> Option<Id> {
    let Services { settings, platforms, .. } = services;
    // Someone over their limit would otherwise get a thread for each refusal.
    let is_over_limit = services.turn_limit(&Principal::Person(author.clone().into())).is_some();
    if message.place_info.kind != PlaceKind::Channel || is_over_limit {
        return None;
    }
    let text = settings.get().secrets.redact(&message.text).into_owned();
    let title = Message { text, ..message.clone() }.title();
    let opened =
        platforms.of(&message.place).open_thread(&message.place, &message.id, &title).await;
    let chat = &message.place.chat;
    opened.inspect_err(|cause| warn!(%chat, "no thread can be opened, so the answer goes to the channel: {cause}")).ok()?
}

fn turn_away(services: &Services, author: &Requester, decision: AccessDecision) {
    let Requester { user, name, place, is_dm, .. } = author;
    let platform = &place.platform;
    let chat = &place.chat;
    if decision == AccessDecision::Denied {
        return info!(name: NOT_ALLOWED, %user, %chat, "ignored a person or a place listed under {platform}.deny");
    }
    // Naming a person also trusts them, which is seldom meant for a whole group.
    let or_everyone = if *is_dm {
        String::new()
    } else {
        format!(", or for everyone there a second rule, `- chats: [{chat}]`")
    };
    warn!(
        name: NOT_ALLOWED,
        %user, name = %quoted(name), %chat,
        "ignored someone who is not allowed; to let them in, add the id under \
         {platform}.allow, as in `users: [{user}]`{or_everyone}"
    );
    if *is_dm
        && services
            .settings
            .get()
            .access
            .get(platform.as_str())
            .is_some_and(|access| access.pairing)
        && let Some(code) = services.pairing.code_for(author)
    {
        services.notices.post(place.clone(), None, &wording::pairing_code(&code, CODE_LIFE));
    }
}
