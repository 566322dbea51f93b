//! `turngate run`: starts the log, and runs the daemon until a signal stops it.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use tracing::error;

use super::exit;
use crate::config::{self, Purpose};
use crate::daemon::{self, logging, systemd};
use crate::support::runtime;

/// Returns only errors from before the log began. Later ones are logged, and give the exit code.
pub(crate) fn run(path: Option<&Path>) -> Result<ExitCode> {
    let config = config::load(path, Purpose::Serve)?;
    let log = logging::start(config.log.level, config.log.format, config.settings.secrets.clone());
    let outcome = runtime::block_on(async {
        tokio::select! {
            outcome = daemon::serve(config, log.verbosity.clone()) => outcome,
            never = systemd::feed_watchdog() => match never {},
            never = log.report_left_out() => match never {},
        }
    });
    let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
    error!(target: logging::FATAL, "{error:#}");
    Ok(exit::code(&error))
}
