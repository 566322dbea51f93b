//! What the checks found, as `--json` prints it and as a person reads it.

use console::{Style, Term};
use serde::Serialize;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{printable, shorten};

use crate::support::output::Line;
use crate::support::text::{counted, wrap};

/// Of the names in one finding, which servers choose.
const MAX_NAMES: usize = 8;
const MAX_NAME: usize = 200;
/// In less room than this, wrapped text is harder to read than the terminal's own breaks.
const NARROWEST: usize = 30;
/// How the cure begins that the adapters append to a cause.
const CURES: [&str; 13] = [
    "; add ",
    "; check ",
    "; create ",
    "; give ",
    "; install ",
    "; lower ",
    "; make ",
    "; raise ",
    "; remove ",
    "; run `",
    "; set ",
    "; stop ",
    "; upgrade ",
];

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
    /// The worst among its findings.
    level: Level,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub level: Level,
    pub text: String,
    /// Every warning and failure has one.
    cure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Ok,
    Warn,
    Fail,
}

impl Finding {
    pub(super) fn new(level: Level, text: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { level, text: text.into(), cure: Some(cure.into()) }
    }

    pub(super) fn ok(text: impl Into<String>) -> Self {
        Self { level: Level::Ok, text: text.into(), cure: None }
    }

    pub(super) fn warn(text: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::new(Level::Warn, text, cure)
    }

    pub(super) fn fail(text: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::new(Level::Fail, text, cure)
    }

    /// From a message that may end in its own cure.
    pub(super) fn told(level: Level, message: &str, other_cure: &str) -> Self {
        match CURES.iter().filter_map(|cure| message.find(cure)).min() {
            Some(end) => Self::new(level, &message[..end], &message[end + "; ".len()..]),
            None => Self::new(level, message, other_cure),
        }
    }

    pub(super) fn interrupted() -> Self {
        Self::warn("interrupted before it answered", "run this again, and let it finish")
    }
}

impl Check {
    pub(super) fn new(name: impl Into<String>, findings: Vec<Finding>) -> Self {
        let level = findings.iter().map(|finding| finding.level).max().unwrap_or(Level::Ok);
        Self { name: name.into(), level, findings }
    }
}

impl Report {
    /// All that is shown passes here, so no check has to think of secrets.
    pub(super) fn new(mut checks: Vec<Check>, interrupted: bool, secrets: &Secrets) -> Self {
        for finding in checks.iter_mut().flat_map(|check| &mut check.findings) {
            for text in finding.cure.iter_mut().chain([&mut finding.text]) {
                *text = secrets.redact(text).into_owned();
            }
        }
        let ok = !interrupted && checks.iter().all(|check| check.level != Level::Fail);
        Self { ok, interrupted, checks }
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let name = |check: &Check| printable(&check.name, &[]);
        let names = self.checks.iter().map(|check| name(check).chars().count()).max().unwrap_or(0);
        let margin = " ".repeat("FAIL  ".len() + names + 2);
        let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let room = columns.map(|columns| columns.saturating_sub(margin.len()));
        let room = room.filter(|room| *room >= NARROWEST).unwrap_or(usize::MAX);
        let mut lines = Vec::new();
        for check in &self.checks {
            let mut last = None;
            for Finding { level, text, cure } in &check.findings {
                let (label, style) = level.label();
                let head = Line::default().and_styled(&style, format!("{label:4}"));
                let head = head.and(format!("  {:names$}  ", name(check)));
                let goes_on = last.replace(*level) == Some(Level::Ok) && *level == Level::Ok;
                let mut head = Some(head).filter(|_| !goes_on);
                for row in wrap(text, room) {
                    lines.push(head.take().unwrap_or_else(|| Line::from(&margin)).and(row));
                }
                let mut arrow = Some("→ ");
                for row in cure.iter().flat_map(|cure| wrap(cure, room - 2)) {
                    let row = format!("{}{row}", arrow.take().unwrap_or("  "));
                    lines.push(Line::from(&margin).and_styled(&Style::new().cyan(), row));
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

impl Level {
    fn label(self) -> (&'static str, Style) {
        match self {
            Self::Ok => ("ok", Style::new().green()),
            Self::Warn => ("warn", Style::new().yellow()),
            Self::Fail => ("FAIL", Style::new().red().bold()),
        }
    }
}

pub(super) fn some_of(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let shown: Vec<_> =
        names.iter().take(MAX_NAMES).map(|name| shorten(name.as_ref(), MAX_NAME)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(super) fn nearest_first(typed: &str, mut names: Vec<String>) -> Vec<String> {
    names.sort_by_cached_key(|name| strsim::levenshtein(typed, &shorten(name, MAX_NAME)));
    names
}
