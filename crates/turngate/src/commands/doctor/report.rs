//! What the checks found, as `--json` prints it and as a person reads it.

use console::{Style, Term};
use serde::Serialize;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{self, printable, shorten};

use crate::support::finding::{Finding, Level};
use crate::support::output::Line;
use crate::support::text::{counted, wrap};

/// Servers choose the names that a finding lists, so their number and length are bounded.
const MAX_NAMES: usize = 8;
const MAX_NAME: usize = 200;
/// In less room than this, wrapped text is harder to read than the terminal's own breaks.
const MIN_COLUMNS: usize = 30;

#[derive(Serialize)]
pub(super) struct Report {
    /// Every check ran, and none failed.
    pub ok: bool,
    pub interrupted: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
pub(super) struct Check {
    name: String,
    /// The worst level among its findings.
    level: Level,
    findings: Vec<Finding>,
}

impl Check {
    pub(super) fn new(name: impl Into<String>, findings: Vec<Finding>) -> Self {
        let level = findings.iter().map(|finding| finding.level).max().unwrap_or(Level::Ok);
        Self { name: name.into(), level, findings }
    }
}

impl Report {
    /// Redacts every finding, so no check has to think of secrets.
    pub(super) fn new(mut checks: Vec<Check>, interrupted: bool, secrets: &Secrets) -> Self {
        for finding in checks.iter_mut().flat_map(|check| &mut check.findings) {
            for text in finding.fix.iter_mut().chain([&mut finding.text]) {
                *text = secrets.redact(text).into_owned();
            }
        }
        let ok = !interrupted && checks.iter().all(|check| check.level != Level::Fail);
        Self { ok, interrupted, checks }
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let name = |check: &Check| printable(&check.name, &[]);
        let name_width =
            self.checks.iter().map(|check| name(check).chars().count()).max().unwrap_or(0);
        let margin = " ".repeat("FAIL  ".len() + name_width + 2);
        let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let room = match columns {
            Some(columns) if columns >= margin.len() + MIN_COLUMNS => columns - margin.len(),
            _ => usize::MAX,
        };
        let mut lines = Vec::new();
        for check in &self.checks {
            let mut previous_level = None;
            for Finding { level, text, fix } in &check.findings {
                // A run of good findings shares one label.
                let continues_run = previous_level == Some(Level::Ok) && *level == Level::Ok;
                previous_level = Some(*level);
                for (index, row) in wrap(text, room).into_iter().enumerate() {
                    let head = if index == 0 && !continues_run {
                        label(*level).and(format!("  {:name_width$}  ", name(check)))
                    } else {
                        Line::from(&margin)
                    };
                    lines.push(head.and(row));
                }
                for (index, row) in fix.iter().flat_map(|fix| wrap(fix, room - 2)).enumerate() {
                    let arrow = if index == 0 { "→ " } else { "  " };
                    lines.push(
                        Line::from(&margin)
                            .and_styled(&Style::new().cyan(), format!("{arrow}{row}")),
                    );
                }
            }
        }
        lines.extend([Line::default(), self.verdict().into()]);
        lines
    }

    fn verdict(&self) -> String {
        let failed = self.checks.iter().filter(|check| check.level == Level::Fail);
        let failed: Vec<_> = failed.map(|check| check.name.as_str()).collect();
        let verdict = match (self.interrupted, failed.is_empty()) {
            (true, _) => "Interrupted".into(),
            (false, true) => "Everything that turngate needs works".into(),
            (false, false) => format!("Not working: {}", failed.join(", ")),
        };
        let findings = self.checks.iter().flat_map(|check| &check.findings);
        match findings.filter(|finding| finding.level == Level::Warn).count() {
            0 => format!("{verdict}."),
            warnings => format!("{verdict}; {}.", counted(warnings, "warning")),
        }
    }
}

fn label(level: Level) -> Line {
    let (text, style) = match level {
        Level::Ok => ("ok  ", Style::new().green()),
        Level::Warn => ("warn", Style::new().yellow()),
        Level::Fail => ("FAIL", Style::new().red().bold()),
    };
    Line::default().and_styled(&style, text)
}

pub(super) fn some_of(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let names = names.into_iter().map(|name| shorten(name.as_ref(), MAX_NAME).into_owned());
    text::some_of(names, MAX_NAMES)
}
