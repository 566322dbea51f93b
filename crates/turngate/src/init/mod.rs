//! `turngate init`: asks for a model and a bot, tries each, and writes the configuration.
//!
//! An answer comes from a flag or, at a terminal, from a question. Answers gather in a `Draft`,
//! which is only ever understood through the real loader. Nothing is written before the last one.

mod args;
mod draft;
mod files;
mod model;
mod operator;
mod pasted;
mod platform;
mod terminal;

use std::path::Path;

use anyhow::{Result, bail};
use turngate_api::control::{self, AskError, Request};

pub(crate) use self::args::Args;
use self::draft::Draft;
use self::files::Files;
use self::terminal::Terminal;
use crate::config::{self, Purpose};
use crate::{engine, output};

/// Where the package, and `turngate service install`, put the system's unit.
const UNITS: [&str; 3] = [
    "/usr/lib/systemd/system/turngate.service",
    "/lib/systemd/system/turngate.service",
    "/etc/systemd/system/turngate.service",
];

/// Somebody is at a terminal, and there is no configuration.
pub(crate) fn is_first_run(given: Option<&Path>) -> bool {
    given.is_none() && config::locate(None).is_err() && terminal::is_attended()
}

pub(crate) fn offer(given: Option<&Path>) -> Result<()> {
    let terminal = Terminal::new(true)?;
    if !terminal.confirm("turngate has no configuration yet. Set one up now?", true)? {
        config::locate(given)?;
        return Ok(());
    }
    set_up(&terminal, given, &Args::default())
}

pub(crate) fn run(given: Option<&Path>, args: &Args) -> Result<()> {
    let terminal = Terminal::new(terminal::is_attended() && !args.no_input)?;
    set_up(&terminal, given, args)
}

/// What the steps share.
struct Setup<'a> {
    terminal: &'a Terminal,
    args: &'a Args,
    files: Files,
    /// A gateway runs on the configuration that is being replaced.
    running: bool,
}

fn set_up(terminal: &Terminal, given: Option<&Path>, args: &Args) -> Result<()> {
    let path = config::place_for_new(given)?;
    if given.is_none() && path != Path::new(config::SYSTEM_FILE) && has_unit() {
        terminal::warn("This sets turngate up for you alone. For its service: sudo turngate init");
    }
    let files = Files::claim(terminal, &path, args.force)?;
    let setup = Setup { terminal, args, files, running: is_running(&path) };
    let mut draft = Draft::new(&path, args.data_dir.as_deref())?;
    let platforms = platform::given(&setup)?;
    if platforms.iter().all(|it| it.token.is_none()) && !terminal.asks {
        bail!(
            "no bot was given, and there is no terminal to ask at; set TELEGRAM_BOT_TOKEN or \
             DISCORD_BOT_TOKEN, or see `turngate init --help`"
        );
    }
    model::settle(&setup, &mut draft)?;
    platform::settle_all(&setup, &mut draft, platforms)?;

    let wrote = setup.files.write(terminal, &draft)?;
    terminal::heading("Done");
    for line in wrote {
        terminal::good(&line);
    }
    for (name, value) in draft.render().variables {
        if std::env::var(name).is_ok_and(|set| set != value) {
            terminal::warn(&format!(
                "{name} is set to something else in this shell, which wins over the file: unset it"
            ));
        }
    }
    let purpose = if draft.bots.is_empty() { Purpose::Terminal } else { Purpose::Serve };
    setup.files.load(purpose)?.warnings.iter().for_each(|warning| terminal::warn(warning));
    let next = output::table(next_commands(&path, purpose, setup.running));
    let next = next.iter().map(|line| format!("  {line}"));
    Ok(output::print([String::new(), "Next:".into()].into_iter().chain(next))?)
}

fn has_unit() -> bool {
    UNITS.iter().any(|unit| Path::new(unit).exists())
}

fn is_running(path: &Path) -> bool {
    let Ok(data_dir) = config::data_dir(Some(path)) else { return false };
    let reply = engine::block_on(async { Ok(control::ask(&data_dir, &Request::Status).await) });
    path.exists() && !matches!(reply, Ok(Err(AskError::NotRunning(_))))
}

fn next_commands(path: &Path, purpose: Purpose, running: bool) -> Vec<[String; 2]> {
    let system = path == Path::new(config::SYSTEM_FILE);
    let sudo = if system { "sudo " } else { "" };
    let found = config::locate(None).is_ok_and(|usual| usual == path);
    let flag = if found { String::new() } else { format!(" --config {}", shell_word(path)) };
    let ours =
        |command: &str, what: &str| [format!("{sudo}turngate{command}{flag}"), format!("# {what}")];
    let systemctl = |command: &str, what: &str| {
        [format!("sudo systemctl {command} turngate"), format!("# {what}")]
    };
    if purpose == Purpose::Terminal {
        return vec![ours(" chat", "talk to the model here")];
    }
    let mut next = vec![ours(" doctor", "check everything")];
    match (system, running) {
        (true, true) if has_unit() => next.push(systemctl("restart", "use the new files")),
        (_, true) => next.push(ours("", "once you have stopped the gateway that is running")),
        (true, false) => next.push(ours(" service install", "start the bot, now and at boot")),
        (false, false) => next.extend([
            ours("", "run the bot here"),
            ours(" service install --user", "or as a service"),
        ]),
    }
    next
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
