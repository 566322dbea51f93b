//! Learning the operator's id on one platform.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use tokio::time::timeout;
use turngate_gateway::types::{Id, Message};
use turngate_gateway::util::text::{HumanDuration, printable, quoted, shorten};

use super::pasted;
use super::platform::WorkingBot;
use super::terminal::{self, Terminal};

/// Long enough to invite the bot and find it.
const DM_LIMIT: Duration = Duration::from_mins(5);
const SHOWN_CHARS: usize = 60;

enum Method<'a> {
    Dm(&'a WorkingBot),
    Typed,
    Later,
}

/// Asks for the operator's id. With `bot`, the operator may send it a DM instead of typing the id.
pub(super) fn find(terminal: &Terminal, bot: Option<&WorkingBot>) -> Result<Option<Id>> {
    let mut strangers = Vec::new();
    loop {
        let mut methods = Vec::new();
        if let Some(bot) = bot {
            methods.push(("I will send it a direct message", Method::Dm(bot)));
        }
        methods.push(("I will type my numeric id", Method::Typed));
        methods.push(("Later: nobody is allowed for now", Method::Later));
        match terminal.choose("How shall the bot know you?", methods)? {
            Method::Later => return Ok(None),
            Method::Typed => return terminal.text("Your id", "", pasted::id).map(Some),
            Method::Dm(bot) => loop {
                let wait = async |spinner: &ProgressBar| first_dm(bot, &strangers, spinner).await;
                match terminal.wait("Connecting", wait) {
                    Ok(dm) if is_operator(terminal, &dm)? => {
                        terminal::info(bot.config.connector.info().first_dm_hint);
                        return Ok(Some(dm.author));
                    }
                    Ok(dm) => strangers.push(dm.author),
                    Err(cause) => {
                        terminal::failure(&cause);
                        break;
                    }
                }
            },
        }
    }
}

async fn first_dm(
    bot: &WorkingBot,
    strangers: &[Id],
    spinner: &ProgressBar,
) -> Result<Message, String> {
    let invite = || {
        let name = printable(&bot.name, &[]);
        spinner.set_message(format!("Send {name} a direct message now (Ctrl-C to go back)"));
    };
    let dm = bot.config.connector.first_dm(&bot.config, strangers, &invite);
    match timeout(DM_LIMIT, dm).await {
        Ok(dm) => dm.map_err(|error| error.to_string()),
        Err(_) => Err(format!("No message came in {}", HumanDuration(DM_LIMIT))),
    }
}

/// Anyone can write to a bot, under any name, so the words are shown too and the default is no.
fn is_operator(terminal: &Terminal, dm: &Message) -> Result<bool> {
    let name = shorten(&dm.author_name, SHOWN_CHARS);
    let text = shorten(&dm.text, SHOWN_CHARS);
    terminal::info(&format!(
        "User {}, named {}, wrote {}",
        dm.author,
        quoted(&name),
        quoted(&text)
    ));
    terminal.confirm("Is that you?", false)
}
