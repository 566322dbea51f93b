//! `turngate service`: puts the unit in `deploy/` to work for this binary and configuration.

mod account;
mod files;
mod manager;
mod unit;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueHint};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use turngate_skills::Search;

use self::files::UnitFiles;
use self::manager::Manager;
use self::unit::ServiceSpec;
use crate::config::{self, SYSTEM_DATA, SystemReads};
use crate::support::output;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Install the service for this binary and configuration, and start it now and at every boot
    Install(Install),
    /// Stop and remove the service; the configuration and the data stay
    Uninstall(Target),
}

#[derive(Args)]
pub(crate) struct Target {
    /// Your own service, which needs no root and has no sandbox, instead of the system's
    #[arg(long)]
    user: bool,
    /// Set aside, as a .bak file, a unit that was written or changed by hand
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub(crate) struct Install {
    #[command(flatten)]
    target: Target,
    /// Let MCP servers read and write this folder; may be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    allow_path: Vec<PathBuf>,
    /// Print the unit, and change nothing
    #[arg(long)]
    print: bool,
}

impl Target {
    fn manager(&self) -> Manager {
        if self.user { Manager::User } else { Manager::System }
    }
}

pub(crate) fn run(path: Option<&Path>, command: Command) -> Result<()> {
    match command {
        Command::Install(args) if args.print => {
            let unit = describe(path, &args)?.unit(args.target.manager())?;
            Ok(output::print_file(unit.as_bytes())?)
        }
        Command::Install(args) => install(path, &args),
        Command::Uninstall(target) => uninstall(&target),
    }
}

pub(crate) fn system_has_unit() -> bool {
    UnitFiles::of(Manager::System).is_ok_and(|files| files.has_unit())
}

fn install(path: Option<&Path>, args: &Install) -> Result<()> {
    let manager = args.target.manager();
    manager.ensure_reachable()?;
    let service = describe(path, args)?;
    let files = UnitFiles::of(manager)?;
    let (file, text) = if files.packaged {
        (&files.drop_in, service.drop_in()?)
    } else {
        (&files.unit, service.unit(manager)?)
    };
    files.ensure_ours(args.target.force)?;
    if manager == Manager::System {
        account::prepare(&service)?;
    }
    files.replace(file, &text)?;
    manager.systemctl(&["daemon-reload"])?;
    manager.systemctl(&["enable", unit::NAME])?;
    manager.restart()?;

    let config = service.config.display();
    let flag = manager.flag();
    output::note(&format!("turngate is running with {config}."));
    output::note(&format!("Follow its log with: journalctl {flag}-fu turngate"));
    if manager == Manager::User {
        output::note("To run it from boot and after you log out: loginctl enable-linger");
    }
    Ok(())
}

fn uninstall(target: &Target) -> Result<()> {
    let manager = target.manager();
    manager.ensure_reachable()?;
    let files = UnitFiles::of(manager)?;
    if !files.has_unit() {
        output::note(match manager {
            Manager::System => "The system has no turngate service. For your own, add --user.",
            Manager::User => "You have no turngate service. For the system's, leave out --user.",
        });
        return Ok(());
    }
    files.ensure_ours(target.force)?;
    manager.systemctl(&["disable", "--now", unit::NAME])?;
    files.remove()?;
    manager.systemctl(&["daemon-reload"])?;
    output::note(
        "turngate is stopped, and will not start at boot. Its configuration and data stay.",
    );
    Ok(())
}

fn describe(path: Option<&Path>, args: &Install) -> Result<ServiceSpec> {
    let manager = args.target.manager();
    let config = match path {
        Some(path) => std::path::absolute(path)?,
        None => manager.config_folder()?.join("turngate/config.yaml"),
    };
    let config = without_dots(config);
    let data_dir = match config::data_dir(Some(&config)) {
        Ok(data_dir) => Some(without_dots(data_dir)),
        Err(error) if config.try_exists().unwrap_or(true) => return Err(error.into()),
        Err(_) if args.print => None,
        Err(error) => {
            let sudo = if args.target.user { "" } else { "sudo " };
            return Err(error).context(format!("run `{sudo}turngate init` first"));
        }
    };
    let mut reads = SystemReads::default();
    if data_dir.is_some() && !args.target.user {
        config::check_for_system(&config)?;
        reads = SystemReads::of(&config)?;
    }
    let allowed = args.allow_path.iter().map(|path| folder(path)).collect::<Result<Vec<_>>>()?;
    if args.target.user && !allowed.is_empty() {
        output::note(
            "warning: --allow-path changes nothing, since your own service has no sandbox",
        );
    }
    let binary = env::current_exe().context("cannot find this program's own path")?;
    let data_dir = match data_dir {
        Some(folder) if !args.target.user => folder_to_open(folder, &config),
        _ => None,
    };
    Ok(ServiceSpec {
        binary,
        data_dir,
        config,
        allowed,
        skills: with_link_targets(reads.skills),
        mcp_files: reads.mcp_files.into_iter().map(without_dots).collect(),
        search_path: env::var("PATH").ok(),
    })
}

/// systemd refuses a path with `..` in it. The last part stays, as it may be a link or yet to come.
fn without_dots(path: PathBuf) -> PathBuf {
    let parent = path.parent().and_then(|parent| parent.canonicalize().ok());
    parent.zip(path.file_name()).map(|(parent, name)| parent.join(name)).unwrap_or(path)
}

/// A folder of skills may be a link, and so may each skill in it.
fn with_link_targets(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut all = BTreeSet::new();
    for folder in folders {
        let mut search = Search::default();
        // The gateway reports a folder that it cannot read.
        _ = search.add_folder(&folder);
        let own = folder.canonicalize().ok();
        let skills = search.skills.iter().filter_map(|skill| skill.folder.canonicalize().ok());
        all.extend(skills.filter(|it| own.as_ref().is_none_or(|own| !it.starts_with(own))));
        all.extend(own);
        all.insert(without_dots(folder));
    }
    all.into_iter().collect()
}

fn folder(path: &Path) -> Result<PathBuf> {
    let refused = || format!("--allow-path {} must be a folder that exists", path.display());
    let folder = fs::canonicalize(path).with_context(refused)?;
    ensure!(folder.is_dir(), refused());
    Ok(folder)
}

/// Returns `data_dir` if the sandbox of the system's service must be opened for it. Warns instead
/// if it is only the caller's default, which the service will not use.
fn folder_to_open(data_dir: PathBuf, config: &Path) -> Option<PathBuf> {
    let callers = Xdg::new().ok().and_then(|xdg| xdg.state_dir());
    if callers.is_some_and(|state| without_dots(state.join("turngate")) == data_dir) {
        output::note(&format!(
            "warning: the service has a home of its own, so `turngate status` will not find it. \
             Add `data_dir: {SYSTEM_DATA}` to {}",
            config.display()
        ));
        return None;
    }
    if data_dir.starts_with(SYSTEM_DATA) { None } else { Some(data_dir) }
}
