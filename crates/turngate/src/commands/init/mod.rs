//! `turngate init`: asks for a model and a bot, tries each, and writes the configuration.
//!
//! An answer comes from a flag, from another gateway's files or, at a terminal, from a question.
//! Answers gather in a `Draft`, which is only ever understood through the real loader. Nothing is
//! written before the last one.

mod args;
mod bot_flags;
mod draft;
mod files;
mod import;
mod model;
mod next_steps;
mod operator;
mod pasted;
mod platform;
mod secret;
mod terminal;

use std::path::{Path, PathBuf};

use anyhow::Result;
use turngate_api::control::{self, AskError};

pub(crate) use self::args::Args;
use self::draft::Draft;
use self::files::ConfigFiles;
use self::import::Imported;
use self::next_steps::{ExistingGateway, next_commands};
use self::terminal::Terminal;
use crate::commands::service;
use crate::config;
use crate::support::{output, runtime, text};

/// Somebody is at a terminal, and there is no configuration.
pub(crate) fn is_first_run(given: Option<&Path>) -> bool {
    given.is_none() && config::locate(None).is_err() && terminal::is_interactive()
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
    let terminal = Terminal::new(terminal::is_interactive() && !args.no_input)?;
    set_up(&terminal, given, args)
}

/// What the steps share.
struct InitContext<'a> {
    terminal: &'a Terminal,
    args: &'a Args,
    files: &'a ConfigFiles,
    imported: &'a Imported,
    /// A gateway runs on the configuration that is being replaced.
    running: bool,
}

fn set_up(terminal: &Terminal, given: Option<&Path>, args: &Args) -> Result<()> {
    let path = config::place_for_new(given)?;
    if given.is_none() && path != Path::new(config::SYSTEM_FILE) && service::system_has_unit() {
        terminal::warn("This sets turngate up for you alone. For its service: sudo turngate init");
    }
    let files = ConfigFiles::prepare(terminal, &path, args.force)?;
    let in_use = folder_in_use(&path);
    let imported = args.from.map(|peer| import::read(peer, args.from_dir.as_deref(), &path));
    let mut imported = imported.transpose()?.unwrap_or_default();
    let context = InitContext {
        terminal,
        args,
        files: &files,
        imported: &imported,
        running: in_use.is_some(),
    };
    let mut draft = Draft::new(&path, args.data_dir.as_deref())?;
    let platforms = platform::given(&context)?;
    model::configure(&context, &mut draft)?;
    platform::configure_all(&context, &mut draft, platforms)?;

    imported.add_to(&mut draft);
    files.approve(terminal, &draft)?;
    imported.copy_skills(&mut draft);
    let wrote = files.write(&draft)?;
    terminal::heading("Done");
    for line in wrote {
        terminal::success(&line);
    }
    for (name, value) in draft.render().variables {
        if std::env::var(&name).is_ok_and(|set| set != value) {
            terminal::warn(&format!(
                "{name} is set to something else in this shell, which wins over the file: unset it"
            ));
        }
    }
    let written = files.load(&draft)?;
    for warning in &written.warnings {
        terminal::warn(&warning.to_string());
    }
    imported.finish(&written);
    let gateway = match in_use {
        None => ExistingGateway::Stopped,
        Some(_) if path != Path::new(config::SYSTEM_FILE) || !service::system_has_unit() => {
            ExistingGateway::ByHand
        }
        Some(folder) => ExistingGateway::Service { moves: folder != written.data_dir },
    };
    let next = text::table(next_commands(&path, draft.purpose(), gateway));
    let next = next.iter().map(|line| format!("  {line}"));
    Ok(output::print([String::new(), "Next:".into()].into_iter().chain(next))?)
}

/// The data folder of the gateway that runs on this file, if one does.
fn folder_in_use(path: &Path) -> Option<PathBuf> {
    let data_dir = config::data_dir(Some(path)).ok()?;
    let reply = runtime::block_on(async { Ok(control::status(&data_dir).await) });
    let is_stopped = matches!(reply, Ok(Err(AskError::NotRunning(_))));
    if is_stopped { None } else { Some(data_dir) }
}
