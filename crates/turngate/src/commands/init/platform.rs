//! The bots: each one's token, and who may talk to it.

use anyhow::Result;
use turngate_discord::probe::Probe as DiscordProbe;
use turngate_gateway::types::Id;
use turngate_telegram::probe::Probe as TelegramProbe;

use super::draft::{Bot, Draft};
use super::files::Files;
use super::terminal::{self, Remedy, Terminal};
use super::{Setup, operator, pasted};
use crate::config::Platform;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Telegram,
    Discord,
}

/// What the flags and the environment say of one platform.
pub(super) struct Given {
    kind: Kind,
    pub token: Option<String>,
    api_url: Option<String>,
    users: Vec<Id>,
}

impl Kind {
    pub(super) fn either(self, telegram: &'static str, discord: &'static str) -> &'static str {
        if self == Self::Telegram { telegram } else { discord }
    }

    pub(super) fn key(self) -> &'static str {
        self.either(turngate_telegram::NAME, turngate_discord::NAME)
    }

    pub(super) fn token_variable(self) -> &'static str {
        self.either("TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN")
    }

    pub(super) fn url_variable(self) -> &'static str {
        self.either("TELEGRAM_API_URL", "DISCORD_API_URL")
    }

    fn title(self) -> &'static str {
        self.either("Telegram", "Discord")
    }
}

pub(super) fn given(Setup { args, .. }: &Setup) -> Result<[Given; 2]> {
    let read = |kind: Kind, token: Option<&str>, file, api_url: Option<&str>, users: &[Id]| {
        let token = Files::given_secret(token, file, kind.token_variable())?;
        anyhow::Ok(Given {
            kind,
            token,
            api_url: api_url.map(pasted::address),
            users: users.into(),
        })
    };
    Ok([
        read(
            Kind::Telegram,
            args.telegram_token.as_deref(),
            args.telegram_token_file.as_deref(),
            args.telegram_api_url.as_deref(),
            &args.telegram_users,
        )?,
        read(
            Kind::Discord,
            args.discord_token.as_deref(),
            args.discord_token_file.as_deref(),
            args.discord_api_url.as_deref(),
            &args.discord_users,
        )?,
    ])
}

pub(super) fn settle_all(setup: &Setup, draft: &mut Draft, given: [Given; 2]) -> Result<()> {
    let is_meant = |it: &&Given| it.token.is_some() || !it.users.is_empty();
    let mut wanted: Vec<_> = given.iter().filter(is_meant).map(|it| it.kind).collect();
    if wanted.is_empty() {
        terminal::heading("Chat");
        let choices = vec![
            ("Telegram", vec![Kind::Telegram]),
            ("Discord", vec![Kind::Discord]),
            ("Both", vec![Kind::Telegram, Kind::Discord]),
            ("Only in this terminal, for now", Vec::new()),
        ];
        wanted = setup.terminal.choose("Where will you talk to it?", choices)?;
    }
    let mut chosen = given.into_iter().filter(|it| wanted.contains(&it.kind));
    chosen.try_for_each(|given| settle(setup, draft, given))
}

fn settle(setup: &Setup, draft: &mut Draft, given: Given) -> Result<()> {
    let (terminal, Given { kind, token, api_url, users }) = (setup.terminal, given);
    terminal::heading(kind.title());
    let token = match token {
        Some(token) => Some(token),
        None => setup.files.stored_secret(terminal, kind.token_variable())?,
    };
    let token = token.map_or_else(|| ask_token(terminal, kind), Ok)?;
    let mut bot = Bot { kind, token, api_url, users };
    // The bot's name, and how it is reached, once it has been found to work.
    let working = loop {
        // No token has a space, so one comes from a line that was wrapped.
        bot.token.retain(|letter| !letter.is_whitespace());
        let (cause, can_keep) = match load(draft, &bot) {
            Ok(_) if setup.args.no_check => {
                terminal::say("The token was not tried.");
                break None;
            }
            Ok(platform) => {
                let waiting = format!("Asking {}", kind.title());
                match terminal.wait(&waiting, async |_| look(kind, &platform).await) {
                    Ok(found) => break Some((found.tell(), platform)),
                    Err(cause) => (cause, true),
                }
            }
            Err(cause) => (cause, false),
        };
        match terminal.remedy(&cause, vec![("Type the token again", ())], can_keep)? {
            Remedy::Change(()) => bot.token = ask_token(terminal, kind)?,
            Remedy::Retry => {}
            Remedy::Keep => break None,
        }
    };
    if bot.users.is_empty() && terminal.asks {
        // Our poll would end a running gateway's, and its poll would take the message.
        let listens = working.filter(|_| !(setup.running && kind == Kind::Telegram));
        bot.users.extend(operator::find(terminal, kind, listens.as_ref())?);
    }
    draft.bots.push(bot);
    Ok(())
}

fn load(draft: &Draft, bot: &Bot) -> Result<Platform, String> {
    let mut alone = draft.clone();
    alone.bots = vec![bot.clone()];
    let config = alone.load()?;
    config.telegram.or(config.discord).ok_or_else(|| "the token is empty".into())
}

fn ask_token(terminal: &Terminal, kind: Kind) -> Result<String> {
    let (key, variable) = (kind.key(), kind.token_variable());
    anyhow::ensure!(terminal.asks, "--{key}-users needs a token; set {variable}");
    terminal::say(kind.either(
        "For a token, send /newbot to https://t.me/BotFather",
        "For a token: https://discord.com/developers/applications > your app > Bot",
    ));
    Ok(pasted::secret(&terminal.secret("Token", false)?, variable))
}

enum Found {
    Telegram(turngate_telegram::probe::Bot),
    Discord(turngate_discord::probe::Bot),
}

async fn look(kind: Kind, Platform { token, api_url }: &Platform) -> Result<Found, String> {
    if kind == Kind::Discord {
        let probe = DiscordProbe::new(token, api_url).map_err(words)?;
        let bot = probe.bot().await.map_err(words)?;
        probe.gateway().await.map_err(words)?;
        return Ok(Found::Discord(bot));
    }
    let probe = TelegramProbe::new(token, api_url).map_err(words)?;
    let bot = probe.bot().await.map_err(words)?;
    match probe.delivery().await.map_err(words)?.webhook {
        None => Ok(Found::Telegram(bot)),
        Some(host) => Err(format!(
            "a webhook at {host} takes the messages of @{}; remove it with the Bot API's \
             deleteWebhook, or give turngate a bot of its own",
            bot.username
        )),
    }
}

impl Found {
    /// Returns what to call the bot.
    fn tell(self) -> String {
        match self {
            Self::Telegram(bot) => {
                terminal::good(&format!("The bot is @{0}, at https://t.me/{0}", bot.username));
                if bot.privacy_mode {
                    terminal::say("For groups, make it an admin there, or turn off /setprivacy.");
                }
                format!("@{}", bot.username)
            }
            Self::Discord(bot) => {
                terminal::good(&format!("The bot is {}", bot.name));
                if bot.invited {
                    terminal::say("This link invites it to a server:");
                } else {
                    terminal::warn("Invite it to a server of yours now; even a DM needs that:");
                }
                terminal::say(&bot.invite_link());
                bot.name
            }
        }
    }
}

pub(super) fn words(error: impl std::fmt::Display) -> String {
    format!("{error}")
}
