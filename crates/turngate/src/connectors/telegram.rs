//! The connector for Telegram.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Intake, ProbeError, Rejected};
use turngate_gateway::types::{Id, Message, Place};
use turngate_telegram::Telegram;
use turngate_telegram::probe::{Probe, Rival, WEBHOOK_CURE};

use super::{
    Adapter, AddressForms, BotConfig, BotIdentity, Connector, DiagnoseOptions, Note, Overhearing,
    PlatformInfo,
};
use crate::support::finding::Finding;
use crate::support::text::counted;

/// How long our poll waits for another program's poll to end it.
const OTHER_POLLER_WAIT: Duration = Duration::from_secs(3);

pub(super) struct TelegramConnector;

#[async_trait(?Send)]
impl Connector for TelegramConnector {
    fn info(&self) -> &'static PlatformInfo {
        &PlatformInfo {
            name: turngate_telegram::NAME,
            title: "Telegram",
            default_api_url: "https://api.telegram.org",
            has_guilds: false,
            addresses: AddressForms {
                written: "telegram:CHAT or telegram:CHAT/TOPIC",
                has_signed_ids: true,
                has_topics: true,
                has_users: false,
            },
            // Each poll ends the one before it, and an update goes to only one of them.
            allows_second_listener: false,
            token_variable: "TELEGRAM_BOT_TOKEN",
            api_url_variable: "TELEGRAM_API_URL",
            api_url_help: "A proxy or a local Bot API server",
            token_hint: "For a token, send /newbot to https://t.me/BotFather",
            first_dm_hint: "Telegram keeps that message, and the bot answers it when it starts.",
        }
    }

    fn adapter(&self, bot: &BotConfig) -> Result<Arc<dyn Adapter>> {
        Ok(Arc::new(Telegram::new(&bot.token, &bot.api_url)?))
    }

    async fn diagnose(
        &self,
        bot: &BotConfig,
        options: DiagnoseOptions,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Finding> {
        let probe = probe(bot)?;
        let profile = probe.bot().await?;
        findings.push(Finding::ok(format!(
            "the token is that of @{} ({})",
            profile.username, profile.id
        )));
        if profile.privacy_mode {
            // Only a warning, since an admin of a group is shown everything there even so.
            let text = match (Overhearing { threads: false, ..options.overhearing }).keys() {
                Some(keys) => format!(
                    "privacy mode is on: in a group where the bot is no admin, Telegram withholds \
                     the messages that do not address it, and {keys} cannot work"
                ),
                None => {
                    "privacy mode is on: DMs work, but in a group Telegram may withhold mentions"
                        .into()
                }
            };
            findings.push(Finding::warn(
                text,
                "make the bot an admin of the group, or turn off /setprivacy at @BotFather and add \
                 it again",
            ));
        }
        let delivery = probe.delivery().await?;
        if let Some(host) = delivery.webhook {
            let text = format!("a webhook at {host} takes this bot's messages");
            return Err(Finding::fail(text, WEBHOOK_CURE));
        }
        // A poll of ours would end the running gateway's, which reports another poller itself.
        if !options.gateway_is_stopped {
            return Ok(());
        }
        findings.push(match probe.rival(OTHER_POLLER_WAIT.min(options.time_limit / 2)).await? {
            Rival::NotSeen => Finding::ok("no webhook, and no other program is polling"),
            Rival::Unknown => Finding::ok(format!(
                "no webhook; Telegram holds {} for the gateway",
                counted(delivery.waiting.max(1), "update")
            )),
            Rival::Found => Finding::fail(
                "another program is polling with this bot's token, and takes its messages",
                "stop it, or give turngate a bot of its own; if it is a turngate with another \
                 file, name that file with --config",
            ),
        });
        Ok(())
    }

    async fn probe_address(&self, bot: &BotConfig, place: &Place) -> Result<String, ProbeError> {
        probe(bot)?.address(place).await
    }

    async fn identify(&self, bot: &BotConfig) -> Result<BotIdentity> {
        let probe = Probe::new(&bot.token, &bot.api_url)?;
        let profile = probe.bot().await?;
        let username = &profile.username;
        if let Some(host) = probe.delivery().await?.webhook {
            bail!("a webhook at {host} takes the messages of @{username}; {WEBHOOK_CURE}");
        }
        let mut notes =
            vec![Note::Success(format!("The bot is @{username}, at https://t.me/{username}"))];
        if profile.privacy_mode {
            let hint = "For groups, make it an admin there, or turn off /setprivacy.";
            notes.push(Note::Info(hint.into()));
        }
        Ok(BotIdentity { name: format!("@{username}"), notes })
    }

    async fn has_rival(&self, bot: &BotConfig) -> bool {
        let Ok(probe) = probe(bot) else { return false };
        matches!(probe.rival(OTHER_POLLER_WAIT).await, Ok(Rival::Found))
    }

    async fn first_dm(
        &self,
        bot: &BotConfig,
        ignored: &[Id],
        on_listening: &dyn Fn(),
    ) -> Result<Message> {
        // Telegram keeps a DM until it is fetched, so none can come too early.
        on_listening();
        Ok(Probe::new(&bot.token, &bot.api_url)?.first_dm(ignored).await?)
    }
}

fn probe(bot: &BotConfig) -> Result<Probe, ProbeError> {
    Probe::new(&bot.token, &bot.api_url).map_err(|error| ProbeError {
        cause: error.to_string(),
        fix: "check telegram.token and telegram.api_url",
    })
}

#[async_trait]
impl Adapter for Telegram {
    async fn listen(
        &self,
        intake: Arc<dyn Intake>,
        stop: CancellationToken,
    ) -> Result<(), Rejected> {
        Telegram::listen(self, intake, stop).await
    }
}
