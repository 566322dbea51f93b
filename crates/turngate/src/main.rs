//! The `turngate` command: configuration, wiring, commands and signals.

mod chat;
mod check;
mod config;
mod control;
mod engine;
mod logging;
mod output;
mod run;
mod systemd;
mod timeouts;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// `EX_CONFIG`, on which the systemd unit does not restart.
const BAD_CONFIGURATION: u8 = 78;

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
    #[command(flatten)]
    Control(control::Command),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let config = cli.config.as_deref();
    let outcome = match cli.command.unwrap_or_default() {
        Command::Run => run::run(config),
        Command::Check => check::run(config),
        Command::Chat => chat::run(config),
        Command::Control(command) => control::run(config, command),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::note(&format!("error: {error:#}"));
    if error.is::<config::Error>() || error.is::<run::AllRejected>() {
        BAD_CONFIGURATION.into()
    } else {
        ExitCode::FAILURE
    }
}
