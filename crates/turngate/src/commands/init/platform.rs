//! The bots: each one's token, and who may talk to it.

use anyhow::{Result, bail, ensure};
use turngate_gateway::types::Id;

use super::draft::{BotAnswers, Draft};
use super::import::{Bot, Rules};
use super::terminal::{self, Recovery, Terminal};
use super::{InitContext, operator, pasted, secret};
use crate::connectors::{self, BotConfig, Connector, Note, PlatformInfo};

/// What the flags, another gateway and the environment say of one platform.
pub(super) struct Given {
    connector: &'static dyn Connector,
    token: Option<String>,
    api_url: Option<String>,
    users: Vec<Id>,
    rules: Rules,
}

/// A bot whose token has been tried, and works.
pub(super) struct WorkingBot {
    pub name: String,
    pub config: BotConfig,
}

/// One entry for each platform. Fails if none has a token and none can be asked for.
pub(super) fn given(context: &InitContext) -> Result<Vec<Given>> {
    let mut all = Vec::new();
    for flags in &context.args.bots.0 {
        let PlatformInfo { name, token_variable, .. } = flags.connector.info();
        let theirs = context.imported.bots.iter().find(|bot| bot.platform == *name);
        let (flag, file) = (flags.token.as_deref(), flags.token_file.as_deref());
        all.push(Given {
            connector: flags.connector,
            token: secret::given(flag, file, theirs.map(|bot| &*bot.token), token_variable)?,
            api_url: flags
                .api_url
                .as_deref()
                .map(pasted::address)
                .or_else(|| theirs?.api_url.clone()),
            users: flags.users.clone(),
            rules: theirs.filter(|_| flags.users.is_empty()).map(Bot::rules).unwrap_or_default(),
        });
    }
    if all.iter().all(|given| given.token.is_none()) && !context.terminal.can_ask {
        let variables: Vec<_> = connectors::ALL.iter().map(|it| it.info().token_variable).collect();
        bail!(
            "no bot was given, and there is no terminal to ask at; set {}, or see `turngate init \
             --help`",
            variables.join(" or ")
        );
    }
    Ok(all)
}

/// Adds a bot to `draft` for each platform that was given, or else for each that is chosen.
pub(super) fn configure_all(
    context: &InitContext,
    draft: &mut Draft,
    mut all: Vec<Given>,
) -> Result<()> {
    let is_wanted = |given: &Given| given.token.is_some() || !given.users.is_empty();
    if all.iter().any(is_wanted) {
        all.retain(is_wanted);
    } else {
        let chosen = ask_platforms(context.terminal)?;
        all.retain(|given| chosen.contains(&given.connector.info().name));
    }
    for given in all {
        configure(context, draft, given)?;
    }
    Ok(())
}

/// Returns the names of the chosen platforms.
fn ask_platforms(terminal: &Terminal) -> Result<Vec<&'static str>> {
    terminal::heading("Chat");
    let platforms: Vec<_> = connectors::ALL.iter().map(|connector| connector.info()).collect();
    let mut choices: Vec<_> = platforms.iter().map(|it| (it.title, vec![it.name])).collect();
    let all = if platforms.len() == 2 { "Both" } else { "All of them" };
    choices.push((all, platforms.iter().map(|it| it.name).collect()));
    choices.push(("Only in this terminal, for now", Vec::new()));
    terminal.choose("Where will you talk to it?", choices)
}

fn configure(context: &InitContext, draft: &mut Draft, given: Given) -> Result<()> {
    let terminal = context.terminal;
    let platform = given.connector.info();
    terminal::heading(platform.title);
    let token = if let Some(token) = given.token {
        token
    } else if let Some(token) = context.files.stored_secret(terminal, platform.token_variable)? {
        token
    } else {
        ask_token(terminal, platform)?
    };
    let mut bot = BotAnswers {
        platform,
        token,
        api_url: given.api_url,
        users: given.users,
        rules: given.rules,
    };
    let working = try_token(context, draft, &mut bot)?;
    let is_taken = context.running
        || context.imported.is_running()
        || (!context.imported.is_empty()
            && working.as_ref().is_some_and(|it| has_rival(terminal, it)));
    if bot.users.is_empty() && bot.rules.allow.is_empty() && terminal.can_ask {
        let can_listen = platform.allows_second_listener || !is_taken;
        let listener = if can_listen { working.as_ref() } else { None };
        bot.users.extend(operator::find(terminal, listener)?);
    }
    draft.bots.push(bot);
    Ok(())
}

/// The gateway that is being replaced may run on another machine, where only the platform sees it.
fn has_rival(terminal: &Terminal, bot: &WorkingBot) -> bool {
    let connector = bot.config.connector;
    let found = terminal
        .wait("Looking for the old gateway", async |_| Ok(connector.has_rival(&bot.config).await));
    if found == Ok(true) {
        terminal::warn(
            "Another program is still polling with this token: stop it before you start turngate",
        );
    }
    found == Ok(true)
}

/// Tries `bot`, and asks for another token until one works. Returns `None` if the token is kept
/// without having worked.
fn try_token(
    context: &InitContext,
    draft: &Draft,
    bot: &mut BotAnswers,
) -> Result<Option<WorkingBot>> {
    let terminal = context.terminal;
    loop {
        // No token has a space, so one comes from a line that was wrapped.
        bot.token.retain(|letter| !letter.is_whitespace());
        let (cause, can_keep) = match load(draft, bot) {
            Ok(_) if context.args.no_check => {
                terminal::info("The token was not tried.");
                return Ok(None);
            }
            Ok(config) => match identify(terminal, &config) {
                Ok(name) => return Ok(Some(WorkingBot { name, config })),
                Err(cause) => (cause, true),
            },
            Err(cause) => (cause, false),
        };
        match terminal.ask_recovery(&cause, vec![("Type the token again", ())], can_keep)? {
            Recovery::Change(()) => bot.token = ask_token(terminal, bot.platform)?,
            Recovery::Retry => {}
            Recovery::Keep => return Ok(None),
        }
    }
}

/// What the loader makes of `bot`, without the draft's other bots.
fn load(draft: &Draft, bot: &BotAnswers) -> Result<BotConfig, String> {
    let mut alone = draft.clone();
    alone.bots = vec![bot.clone()];
    let mut config = alone.load().map_err(|error| error.causes())?;
    config.bots.remove(bot.platform.name).ok_or_else(|| "the token is empty".into())
}

/// Shows what the platform says of the bot, and returns the bot's name.
fn identify(terminal: &Terminal, bot: &BotConfig) -> Result<String, String> {
    let waiting = format!("Asking {}", bot.connector.info().title);
    let identity = terminal.wait(&waiting, async |_| {
        bot.connector.identify(bot).await.map_err(|error| error.to_string())
    })?;
    for note in &identity.notes {
        match note {
            Note::Success(text) => terminal::success(text),
            Note::Info(text) => terminal::info(text),
            Note::Warning(text) => terminal::warn(text),
        }
    }
    Ok(identity.name)
}

fn ask_token(terminal: &Terminal, platform: &PlatformInfo) -> Result<String> {
    let PlatformInfo { name, token_variable, token_hint, .. } = platform;
    ensure!(terminal.can_ask, "--{name}-users needs a token; set {token_variable}");
    terminal::info(token_hint);
    Ok(pasted::secret(&terminal.secret("Token", false)?, token_variable))
}
