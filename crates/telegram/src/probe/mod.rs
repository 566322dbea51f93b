//! Questions about a bot, for setting it up and for finding out why it is silent.
//!
//! Each makes one attempt. None names an offset, so none confirms an update: whatever is seen here
//! is still there for the gateway.

mod address;

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use teloxide::payloads::{GetMe, GetUpdates, GetWebhookInfo};
use teloxide::types::AllowedUpdate;
use tokio::time::{Instant, sleep_until};
use turngate_gateway::ports::ProbeError;
use turngate_gateway::types::{Id, Message};
use url::Url;

use crate::api::{Api, Failure, FailureKind, SetupError, within};
use crate::incoming;
use crate::multipart::RecentParts;
use crate::polling::{EMPTY_POLL_GAP, LONG_POLL, MARGIN};
use crate::wire::{Me, Update};

pub const WEBHOOK_CURE: &str =
    "remove it with the Bot API's deleteWebhook, or give turngate a bot of its own";
/// The most updates that one poll returns. Those behind them show only once these are confirmed.
const BATCH: usize = 100;

pub struct Probe {
    api: Api,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bot {
    pub id: Id,
    /// Without the `@`.
    pub username: String,
    /// In groups where it is no admin, Telegram may withhold mentions from it.
    pub privacy_mode: bool,
}

/// Where Telegram takes the bot's updates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The host of a webhook, beside which nobody can poll. The rest of its URL is often a secret.
    pub webhook: Option<String>,
    /// Updates that nobody has confirmed.
    pub waiting: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    /// Another program's poll ended ours.
    Found,
    /// Ours was held to its end.
    NotSeen,
    /// Updates were waiting, so ours was not held. A working poller would soon have taken them.
    Unknown,
}

impl Probe {
    /// Connects to nothing.
    pub fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        Ok(Self { api: Api::new(token, api_url)? })
    }

    /// Safe beside a running gateway.
    pub async fn bot(&self) -> Result<Bot, ProbeError> {
        let Me { id, username, can_read_all_group_messages } = self.me().await?;
        Ok(Bot { id: Id::new(id), username, privacy_mode: !can_read_all_group_messages })
    }

    /// Safe beside a running gateway.
    pub async fn delivery(&self) -> Result<Delivery, ProbeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Info {
            url: String,
            pending_update_count: u64,
        }
        let info: Info = within(MARGIN, self.api.call(GetWebhookInfo::new())).await?;
        let host = || Some(Url::parse(&info.url).ok()?.host_str()?.to_owned());
        let webhook = if info.url.is_empty() {
            None
        } else {
            Some(host().unwrap_or_else(|| "unknown".into()))
        };
        Ok(Delivery { webhook, waiting: info.pending_update_count })
    }

    /// Holds a poll for `hold`, which is the only way to notice another poller. It ends that
    /// poller's current request, so it is **not for use beside a running gateway**, whose own link
    /// tells of a rival. A rival that waits longer than `hold` before it polls again is missed.
    pub async fn rival(&self, hold: Duration) -> Result<Rival, ProbeError> {
        match self.peek(hold, None).await {
            Ok(updates) if updates.is_empty() => Ok(Rival::NotSeen),
            Ok(_) => Ok(Rival::Unknown),
            Err(failure) if is_rival(&failure) => Ok(Rival::Found),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Waits, without a limit, for a DM from anyone but `passed_over`. Of those that are waiting
    /// already it gives the newest. **Not for use beside a running gateway.**
    pub async fn first_dm(&self, passed_over: &[Id]) -> Result<Message, ProbeError> {
        let me = self.me().await?;
        let read = |update: Update| {
            incoming::read(&update, &[], &me, &[], &RecentParts::default()).map(|it| it.0)
        };
        let wanted = |message: &Message| message.is_dm && !passed_over.contains(&message.author);
        loop {
            let began = Instant::now();
            let kinds = vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery];
            let updates = self.peek(LONG_POLL, Some(kinds)).await?;
            let full = updates.len() >= BATCH;
            if let Some(message) = updates.into_iter().rev().filter_map(read).find(wanted) {
                return Ok(message);
            } else if full {
                return Err(ProbeError {
                    cause: format!("{BATCH} older messages wait for the bot, and hide any new one"),
                    fix: "give your id yourself",
                });
            }
            sleep_until(began + EMPTY_POLL_GAP).await;
        }
    }

    async fn me(&self) -> Result<Me, Failure> {
        within(MARGIN, self.api.call(GetMe::new())).await
    }

    /// Without `kinds`, Telegram keeps those that the last poller chose.
    async fn peek(
        &self,
        hold: Duration,
        kinds: Option<Vec<AllowedUpdate>>,
    ) -> Result<Vec<Update>, Failure> {
        let mut request = GetUpdates::new();
        request.timeout = hold.as_secs().try_into().ok();
        request.allowed_updates = kinds;
        within(hold + MARGIN, self.api.call(request)).await
    }
}

fn is_rival(failure: &Failure) -> bool {
    failure.kind == FailureKind::Conflict && !failure.reason.contains("webhook")
}

impl From<Failure> for ProbeError {
    fn from(failure: Failure) -> Self {
        let reason = &failure.reason;
        let (cause, fix) = match failure.kind {
            FailureKind::BadToken => (
                format!("Telegram refused the token ({reason})"),
                "use the one that @BotFather shows under /mybots",
            ),
            FailureKind::Conflict if is_rival(&failure) => (
                "another program is polling with this bot's token".into(),
                "stop it, or give turngate a bot of its own",
            ),
            FailureKind::Conflict => ("a webhook takes this bot's messages".into(), WEBHOOK_CURE),
            FailureKind::Flood(_) => (failure.reason, "try again after that"),
            _ => (
                format!("cannot ask Telegram: {reason}"),
                "check the network, and telegram.api_url if you have set it",
            ),
        };
        Self { cause, fix }
    }
}
