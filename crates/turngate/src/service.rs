//! `turngate service`.

use std::path::Path;

use anyhow::{Result, bail};

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(_: Option<&Path>, _: Command) -> Result<()> {
    bail!("this command is not built yet")
}
