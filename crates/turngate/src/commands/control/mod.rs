//! `turngate status`, `tools`, `episode`, `pair` and `reload`: the commands that ask a running gateway.

mod pins;
mod views;

use std::path::Path;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, Subcommand};
use turngate_api::control::{self, AskError, Reply, Request};

use crate::config;
use crate::support::output::OutputFormat;
use crate::support::runtime;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the running gateway's health, connections, turns and spend
    Status(OutputFormat),
    /// List the running gateway's tools, or show and accept those that have changed
    Tools(Tools),
    /// Show or reset what a session has used of its budget
    #[command(subcommand)]
    Episode(Episode),
    /// Let in the person who was given a pairing code
    Pair(Pair),
    /// Have the running gateway read its file again, without dropping a turn
    Reload(OutputFormat),
}

/// The gateway's words for what is wrong with its file.
#[derive(Debug, thiserror::Error)]
#[error("{0}\nNothing was changed: the gateway runs on with the configuration that it had.")]
pub(crate) struct NotReloaded(String);

#[derive(Args)]
pub(crate) struct Tools {
    /// List only the five that the model would find with these words, the best first
    #[arg(long, value_name = "QUERY", conflicts_with = "pins")]
    search: Option<String>,
    /// Show how tools differ from when they were first seen, or last accepted
    #[arg(long, group = "pins")]
    changes: bool,
    /// Show the same and accept it, which ends the withholding; at a terminal, asks first
    #[arg(long, group = "pins")]
    accept: bool,
    /// With --changes or --accept: only this server's tools
    #[arg(requires = "pins")]
    server: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
#[command(group = ArgGroup::new("action").required(true))]
pub(crate) struct Pair {
    /// The code from the bot's reply to their DM
    #[arg(group = "action")]
    code: Option<String>,
    /// List who is paired, and who waits
    #[arg(long, group = "action")]
    list: bool,
    /// Undo a pairing; WHO is an id, such as 123456789 or telegram:123456789
    #[arg(long, group = "action", value_name = "WHO")]
    revoke: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Subcommand)]
pub(crate) enum Episode {
    /// Show a session's episode, or list the most recent sessions
    Show(Target),
    /// Stop a session's work, forget its conversation and print its episode's report, as /new does
    Reset(Target),
}

#[derive(Args)]
pub(crate) struct Target {
    /// Such as telegram:123456789 or mcp:my-agent
    session: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

pub(crate) fn run(path: Option<&Path>, command: Command) -> Result<()> {
    let data_dir = config::data_dir(path)?;
    match command {
        Command::Tools(Tools { accept: true, server, format, .. }) => {
            pins::accept(&data_dir, server, format)
        }
        Command::Tools(Tools { changes: true, server, format, .. }) => {
            pins::show(&data_dir, server, format).map(drop)
        }
        command => ask_once(&data_dir, command),
    }
}

fn ask_once(data_dir: &Path, command: Command) -> Result<()> {
    runtime::block_on(async {
        let (request, format) = match command {
            Command::Status(format) => (Request::Status, format),
            Command::Tools(Tools { search, format, .. }) => {
                (search.map_or(Request::Tools, |query| Request::SearchTools { query }), format)
            }
            Command::Episode(Episode::Show(Target { session, format })) => {
                (session.map_or(Request::Sessions, |session| Request::Episode { session }), format)
            }
            Command::Episode(Episode::Reset(Target { session, format })) => {
                let session = match session {
                    Some(session) => session,
                    None => only_session(data_dir, format).await?,
                };
                (Request::Reset { session }, format)
            }
            Command::Pair(Pair { code: Some(code), format, .. }) => {
                (Request::Pair { code }, format)
            }
            Command::Pair(Pair { revoke: Some(who), format, .. }) => {
                (Request::Revoke { who }, format)
            }
            Command::Pair(Pair { format, .. }) => (Request::Pairings, format),
            Command::Reload(format) => (Request::Reload, format),
        };
        match control::ask(data_dir, &request).await {
            Err(error @ AskError::NotRunning(_)) if matches!(request, Request::Reload) => {
                bail!("{error}. A change of data_dir needs a restart")
            }
            Ok(Reply::Tools(none))
                if none.is_empty() && matches!(request, Request::SearchTools { .. }) =>
            {
                Ok(format.show(&none, |_| vec!["No tool has those words.".to_owned()])?)
            }
            reply => show(&reply?, format),
        }
    })
}

/// A reset cannot be undone, so its session is never guessed.
async fn only_session(data_dir: &Path, format: OutputFormat) -> Result<String> {
    let reply = control::ask(data_dir, &Request::Sessions).await?;
    if let Reply::Sessions(sessions) = &reply {
        match sessions.as_slice() {
            [] => bail!("there is no session to reset"),
            [only] => return Ok(only.session.clone()),
            _ => show(&reply, format)?,
        }
    }
    bail!(
        "there are several sessions, and none was reset. Name one: turngate episode reset SESSION"
    )
}

fn show(reply: &Reply, format: OutputFormat) -> Result<()> {
    let shown = match reply {
        Reply::Status(status) => format.show(status, views::status),
        Reply::Tools(tools) => format.show(tools, |tools| views::tools(tools)),
        Reply::Sessions(sessions) => format.show(sessions, |sessions| views::sessions(sessions)),
        Reply::Episode(episode) => format.show(episode, views::episode),
        Reply::Reset(reset) => format.show(reset, views::reset),
        Reply::Paired(person) => format.show(person, views::paired),
        Reply::Pairings(pairings) => format.show(pairings, views::pairings),
        Reply::Revoked(people) => format.show(people, |people| views::revoked(people)),
        Reply::Reloaded(reloaded) => format.show(reloaded, views::reloaded),
        Reply::NotReloaded(why) => bail!(NotReloaded(why.clone())),
        Reply::Forgotten(_)
        | Reply::Jobs(_)
        | Reply::JobChanged(_)
        | Reply::Stored(_)
        | Reply::ToolChanges(_)
        | Reply::ToolsAccepted(_) => {
            bail!(AskError::UnexpectedReply)
        }
    };
    Ok(shown?)
}
