//! `turngate doctor`.

use std::path::Path;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Option<&Path>, _: Args) -> Result<std::process::ExitCode> {
    bail!("this command is not built yet")
}
