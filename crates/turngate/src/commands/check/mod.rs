//! `turngate check`: says what the configuration was understood to mean, and connects to nothing.

mod agents;
mod jobs;
mod summary;
pub(super) mod timeouts;

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use turngate_gateway::util::text::printable;

use self::jobs::Upcoming;
use self::timeouts::{Chain, ChainReport};
use crate::config::{self, Purpose};
use crate::support::output;

#[derive(Serialize)]
struct CheckReport {
    file: String,
    settings: Vec<String>,
    timeouts: Vec<ChainReport>,
    jobs: Vec<Upcoming>,
    warnings: Vec<String>,
}

pub(crate) fn run(path: Option<&Path>, format: output::OutputFormat) -> anyhow::Result<()> {
    let config = config::load(path, Purpose::Serve)?;
    if path.is_none() {
        output::note(&format!("Read {}", config.path.display()));
    }
    let report = CheckReport {
        file: config.path.display().to_string(),
        settings: summary::of(&config),
        timeouts: timeouts::chains(&config.settings).iter().map(Chain::report).collect(),
        jobs: jobs::upcoming(&config.settings, Timestamp::now()),
        warnings: timeouts::all_warnings(&config).iter().map(ToString::to_string).collect(),
    };
    format.show(&report, |it| {
        let summary = format!("OK: {}", it.settings.join("; "));
        let jobs = it.jobs.iter().flat_map(Upcoming::lines);
        it.timeouts.iter().flat_map(ChainReport::lines).chain(jobs).chain([summary]).collect()
    })?;
    // Last, where a long report does not push them out of sight.
    for warning in &report.warnings {
        output::note(&format!("warning: {}", printable(warning, &[])));
    }
    Ok(())
}
