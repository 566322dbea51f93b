//! The `turngate` binary. Each folder imports only those beneath it:
//!
//! - `commands`: one module for each command.
//! - `daemon`: the running process, which wires the other crates together.
//! - `config`: the configuration file.
//! - `connectors`: each chat platform. Elsewhere, only `init --from` names one.
//! - `support`: output, files, signals and other small helpers.

mod commands;
mod config;
mod connectors;
mod daemon;
mod support;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::{env, io};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    audit, chat, check, control, convert, doctor, exit, explain, forget, init, jobs, login, manual,
    run, send, service, usage,
};
use crate::daemon::converter;
use crate::support::{allocator, output};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The configuration file [default: turngate/config.yaml in ~/.config, else in /etc]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway (the default)
    Run,
    /// Write a first configuration, checking each answer as it is given
    Init(Box<init::Args>),
    /// Validate the configuration and sum it up, without connecting to anything
    Check(output::OutputFormat),
    /// Try the platforms, the model, the MCP servers and the data folder, and say how to fix them
    Doctor(doctor::Args),
    /// Talk to the model and its tools in this terminal; needs no bot token
    Chat(chat::Args),
    #[command(flatten)]
    Turns(explain::Command),
    /// List tool calls, with who made and who approved each; works with the gateway stopped
    Audit(audit::Args),
    /// Sum up turns, calls, tokens and cost; works with the gateway stopped
    Usage(usage::Args),
    #[command(flatten)]
    Control(control::Command),
    /// List the running gateway's jobs, or run, pause, resume or remove one
    Jobs(jobs::Args),
    /// Post a text in a chat, through the running gateway
    Send(send::Args),
    /// Erase a stored conversation, or all of a person's. It cannot be undone
    Forget(forget::Args),
    /// Log in to a remote MCP server with OAuth; works over SSH
    Login(login::Args),
    /// Install or remove the systemd service
    #[command(subcommand)]
    Service(service::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

impl Command {
    /// Whether it connects to a platform, a model or a server, or checks how that would be done.
    fn uses_network(&self) -> bool {
        matches!(
            self,
            Self::Run
                | Self::Init(_)
                | Self::Doctor(_)
                | Self::Chat(_)
                | Self::Login(_)
                | Self::Check(_)
        )
    }
}

fn main() -> ExitCode {
    allocator::return_large_blocks();
    // As hidden commands of `Cli`, these would still get completions and a man page.
    let outcome = match env::args_os().nth(1) {
        Some(word) if word == converter::COMMAND => {
            convert::run(convert::Args::parse_from(env::args_os().skip(1)))
        }
        Some(word) if word == turngate_mcp::CONFINE_COMMAND => {
            Ok(turngate_mcp::confine(env::args_os().skip(2)))
        }
        _ => run_command(Cli::parse()),
    };
    outcome.unwrap_or_else(|error| {
        output::note(&format!("error: {error:#}"));
        exit::code(&error)
    })
}

fn run_command(cli: Cli) -> Result<ExitCode> {
    let config = cli.config.as_deref();
    let succeeded = |()| ExitCode::SUCCESS;
    if cli.command.as_ref().is_none_or(Command::uses_network) {
        restart_with_network_variables(config)
            .context("cannot start again with the proxy's variables")?;
    }
    match cli.command {
        None if init::is_first_run(config) => init::offer(config).map(succeeded),
        None | Some(Command::Run) => run::run(config),
        Some(Command::Init(args)) => init::run(config, &args).map(succeeded),
        Some(Command::Check(format)) => check::run(config, format).map(succeeded),
        Some(Command::Doctor(args)) => doctor::run(config, args),
        Some(Command::Chat(args)) => chat::run(config, &args).map(succeeded),
        Some(Command::Turns(command)) => explain::run(config, command).map(succeeded),
        Some(Command::Audit(args)) => audit::run(config, &args).map(succeeded),
        Some(Command::Usage(args)) => usage::run(config, args).map(succeeded),
        Some(Command::Control(command)) => control::run(config, command).map(succeeded),
        Some(Command::Jobs(args)) => jobs::run(config, args).map(succeeded),
        Some(Command::Send(args)) => send::run(config, args).map(succeeded),
        Some(Command::Forget(args)) => forget::run(config, args).map(succeeded),
        Some(Command::Login(args)) => login::run(config, &args).map(succeeded),
        Some(Command::Service(command)) => service::run(config, command).map(succeeded),
        Some(Command::Manual(command)) => manual::run(Cli::command(), command).map(succeeded),
    }
}

/// Returns only if none is missing. A process cannot safely change its own environment, so it becomes
/// a new one with the same id.
fn restart_with_network_variables(config: Option<&Path>) -> io::Result<()> {
    let Ok(file) = config::locate(config).or_else(|_| config::place_for_new(config)) else {
        return Ok(());
    };
    let missing = config::missing_variables(&file, &|name| env::var(name));
    if missing.is_empty() {
        return Ok(());
    }
    Err(process::Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .envs(missing)
        .exec())
}
