//! Learning the operator's id on one platform.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::time::timeout;
use turngate_discord::probe::Probe as DiscordProbe;
use turngate_gateway::types::{Id, Message};
use turngate_gateway::util::text::{HumanDuration, printable, quoted, shorten};
use turngate_telegram::probe::Probe as TelegramProbe;

use super::pasted;
use super::platform::{Kind, words};
use super::terminal::{self, Terminal};
use crate::config::Platform;

/// Long enough to invite the bot and find it.
const DM_LIMIT: Duration = Duration::from_mins(5);
const SHOWN_CHARS: usize = 60;

/// `bot` is the name and the token of one that can be listened to.
pub(super) fn find(
    terminal: &Terminal,
    kind: Kind,
    bot: Option<&(String, Platform)>,
) -> Result<Option<Id>> {
    enum Way<'a> {
        Dm(&'a (String, Platform)),
        Typed,
        Later,
    }
    let mut strangers = Vec::new();
    loop {
        let mut ways =
            Vec::from_iter(bot.map(|bot| ("I will send it a direct message", Way::Dm(bot))));
        ways.push(("I will type my numeric id", Way::Typed));
        ways.push(("Later: it hears nobody for now", Way::Later));
        match terminal.choose("How shall the bot know you?", ways)? {
            Way::Later => return Ok(None),
            Way::Typed => return terminal.text("Your id", "", pasted::id).map(Some),
            Way::Dm((name, platform)) => loop {
                let wait = async |spinner: &ProgressBar| {
                    let dm = first_dm(kind, platform, &strangers, || invite(spinner, name));
                    let late = |_| format!("No message came in {}", HumanDuration(DM_LIMIT));
                    timeout(DM_LIMIT, dm).await.map_err(late)?
                };
                match terminal.wait("Connecting", wait) {
                    Ok(dm) if is_operator(terminal, kind, &dm)? => return Ok(Some(dm.author)),
                    Ok(dm) => strangers.push(dm.author),
                    Err(cause) => break terminal::bad(&cause),
                }
            },
        }
    }
}

fn invite(spinner: &ProgressBar, name: &str) {
    let name = printable(name, &[]);
    spinner.set_message(format!("Send {name} a direct message now (Ctrl-C to go back)"));
}

async fn first_dm(
    kind: Kind,
    Platform { token, api_url }: &Platform,
    strangers: &[Id],
    listening: impl Fn(),
) -> Result<Message, String> {
    if kind == Kind::Discord {
        let probe = DiscordProbe::new(token, api_url).map_err(words)?;
        return probe.first_dm(strangers, listening).await.map_err(words);
    }
    listening();
    TelegramProbe::new(token, api_url).map_err(words)?.first_dm(strangers).await.map_err(words)
}

/// Anyone can write to a bot, under any name, so the words are shown too and the default is no.
fn is_operator(terminal: &Terminal, kind: Kind, dm: &Message) -> Result<bool> {
    let (name, text) = (shorten(&dm.author_name, SHOWN_CHARS), shorten(&dm.text, SHOWN_CHARS));
    terminal::say(&format!("User {}, named {}, wrote {}", dm.author, quoted(&name), quoted(&text)));
    let confirmed = terminal.confirm("Is that you?", false)?;
    if confirmed {
        terminal::say(kind.either(
            "Telegram keeps that message, and the bot answers it when it starts.",
            "That message gets no answer; write again once the bot has started.",
        ));
    }
    Ok(confirmed)
}
