//! The `turngate` command: configuration, wiring, commands and signals.

mod check;
mod config;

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
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate the configuration and sum it up, without connecting to anything
    Check,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Check => check::run(cli.config.as_deref()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    if error.is::<config::Error>() { BAD_CONFIGURATION.into() } else { ExitCode::FAILURE }
}
