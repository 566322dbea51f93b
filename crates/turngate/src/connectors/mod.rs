//! What the binary needs to know of each chat platform.
//!
//! The configuration, the daemon, `doctor` and `init` go through [`ALL`], and name no platform.
//! Only `init --from` names them, since the other gateways' files do.
//!
//! To add one, implement [`Connector`] and [`Adapter`] in a module here, and list it in [`ALL`].

mod bot;
mod discord;
mod telegram;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Chat, Intake, ProbeError, Rejected};
use turngate_gateway::types::{Id, Message, Place};

pub(crate) use self::bot::BotConfig;
use crate::support::finding::Finding;

/// Every platform, in the order in which `init` offers them.
pub(crate) const ALL: &[&dyn Connector] =
    &[&telegram::TelegramConnector, &discord::DiscordConnector];

/// Every platform, in the order in which the configuration and all reports list them.
pub(crate) fn sorted_by_name() -> Vec<&'static dyn Connector> {
    let mut connectors = ALL.to_vec();
    connectors.sort_by_key(|connector| connector.info().name);
    connectors
}

/// One chat platform. A connector has no state: each method is given the bot to work with.
#[async_trait(?Send)]
pub(crate) trait Connector: Sync {
    fn info(&self) -> &'static PlatformInfo;

    /// Builds the adapter that the daemon runs. It connects to nothing yet.
    fn adapter(&self, bot: &BotConfig) -> Result<Arc<dyn Adapter>>;

    /// For `doctor`: adds to `findings` whatever would keep messages from arriving. An error is the
    /// finding after which nothing more can be tried.
    async fn diagnose(
        &self,
        bot: &BotConfig,
        options: DiagnoseOptions,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Finding>;

    /// For `doctor`: checks that the bot could post in `place`, without showing anything there, and
    /// names it, as in `the group "Team"`. It is safe beside a running gateway.
    async fn probe_address(&self, bot: &BotConfig, place: &Place) -> Result<String, ProbeError>;

    /// For `init`: checks that the bot could receive messages, and says who it is.
    async fn identify(&self, bot: &BotConfig) -> Result<BotIdentity>;

    /// For `init`: whether the platform shows that another program takes this bot's messages.
    async fn has_rival(&self, _bot: &BotConfig) -> bool {
        false
    }

    /// For `init`: waits, without a limit, for a DM from anyone who is not `ignored`.
    /// `on_listening` is called once a DM would be seen.
    async fn first_dm(
        &self,
        bot: &BotConfig,
        ignored: &[Id],
        on_listening: &dyn Fn(),
    ) -> Result<Message>;
}

/// A running bot: the [`Chat`] that the gateway sends through, and its receiving side.
#[async_trait]
pub(crate) trait Adapter: Chat {
    /// Hands messages to `intake` until `stop` is cancelled, or the platform permanently refuses
    /// the bot.
    async fn listen(
        &self,
        intake: Arc<dyn Intake>,
        stop: CancellationToken,
    ) -> Result<(), Rejected>;

    /// Cleans up at shutdown, after the gateway's last send.
    async fn close(&self) {}
}

/// A platform's names, defaults and hints.
pub(crate) struct PlatformInfo {
    /// The key of its configuration section. It also begins its sessions' names and `init`'s flags.
    pub name: &'static str,
    /// Its name in a sentence.
    pub title: &'static str,
    pub default_api_url: &'static str,
    /// Whether access rules may name `roles` and `guilds`.
    pub has_guilds: bool,
    pub addresses: AddressForms,
    /// Whether two programs can receive one bot's messages at the same time.
    pub allows_second_listener: bool,
    /// The variable in which `init` looks for the token, and stores it.
    pub token_variable: &'static str,
    /// The variable in which `init` stores an `api_url` that holds credentials.
    pub api_url_variable: &'static str,
    /// The help text of `init --NAME-api-url`.
    pub api_url_help: &'static str,
    /// Tells the operator where to get a token.
    pub token_hint: &'static str,
    /// Tells the operator what becomes of the DM that [`Connector::first_dm`] saw.
    pub first_dm_hint: &'static str,
}

/// What may follow the platform's name in an address.
pub(crate) struct AddressForms {
    /// As an error shows them.
    pub written: &'static str,
    pub has_signed_ids: bool,
    /// `<chat>/<topic>`
    pub has_topics: bool,
    /// `@<user>`, where a person's DM has an id that people never see.
    pub has_users: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct DiagnoseOptions {
    /// False if a gateway may be running with this bot. No check may then disturb it.
    pub gateway_is_stopped: bool,
    /// How long the whole diagnosis may take.
    pub time_limit: Duration,
    pub overhearing: Overhearing,
}

/// The settings in use that need a group's messages even where they do not address the bot.
#[derive(Clone, Copy)]
pub(crate) struct Overhearing {
    pub listens_to_all: bool,
    pub threads: bool,
    pub channel_history: bool,
}

impl Overhearing {
    /// Their keys, for a sentence. None if there are none.
    fn keys(self) -> Option<String> {
        let all = [
            (self.listens_to_all, "`listen: all`"),
            (self.threads, "`threads`"),
            (self.channel_history, "`channel_history`"),
        ];
        let keys: Vec<_> = all.iter().filter(|(is_on, _)| *is_on).map(|(_, key)| *key).collect();
        (!keys.is_empty()).then(|| keys.join(" and "))
    }
}

pub(crate) struct BotIdentity {
    /// What people on the platform call the bot.
    pub name: String,
    /// What `init` tells the operator about the bot, in order.
    pub notes: Vec<Note>,
}

pub(crate) enum Note {
    Success(String),
    Info(String),
    Warning(String),
}
