//! The `turngate` command: configuration, wiring, commands and signals.

mod chat;
mod check;
mod config;
mod control;
mod engine;
mod exit;
mod logging;
mod login;
mod output;
mod run;
mod systemd;
mod timeouts;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The configuration file [default: turngate/config.yaml in ~/.config, else in /etc]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Default, Subcommand)]
enum Command {
    /// Run the gateway (the default)
    #[default]
    Run,
    /// Validate the configuration and sum it up, without connecting to anything
    Check,
    /// Talk to the model and its tools in this terminal; needs no bot token
    Chat,
    /// Log in to a remote MCP server with OAuth; works over SSH
    Login(login::Args),
    #[command(flatten)]
    Control(control::Command),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let config = cli.config.as_deref();
    let outcome = match cli.command.unwrap_or_default() {
        Command::Run => run::run(config),
        Command::Check => check::run(config).map(|()| ExitCode::SUCCESS),
        Command::Chat => chat::run(config).map(|()| ExitCode::SUCCESS),
        Command::Login(args) => login::run(config, &args).map(|()| ExitCode::SUCCESS),
        Command::Control(command) => control::run(config, command).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        output::note(&format!("error: {error:#}"));
        exit::code(&error)
    })
}
