//! `turngate init`.

use std::path::Path;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn is_first_run(_: Option<&Path>) -> bool {
    false
}

pub(crate) fn offer(_: Option<&Path>) -> Result<()> {
    bail!("this command is not built yet")
}

pub(crate) fn run(_: Option<&Path>, _: Args) -> Result<()> {
    bail!("this command is not built yet")
}
