//! Shell completions and the man page.

use anyhow::{Result, bail};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(_: clap::Command, _: Command) -> Result<()> {
    bail!("this command is not built yet")
}
