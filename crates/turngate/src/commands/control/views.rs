//! The gateway's replies, as lines for a person.

use std::fmt::Display;

use turngate_api::control::{
    Connection, ConnectionState, Episode, Limits, ListedSession, PairedUser, Pairings, Reloaded,
    Reset, Status, Tool,
};
use turngate_gateway::types::{DEFAULT_ALLOWANCE, Effect, EndReason, EpisodeReport};
use turngate_gateway::util::text::{HumanDuration, shorten};

use super::pins;
use crate::support::text::{elapsed, listing, table};

/// How much of a tool's description is shown. `--json` has all of it.
const DESCRIPTION_CHARS: usize = 60;

pub(super) fn status(status: &Status) -> Vec<String> {
    let row = |label: &str, value: String| [label.to_owned(), value];
    let mut rows = vec![
        row("turngate", format!("{}, up {}", status.version, elapsed(status.uptime_ms))),
        row("health", if status.healthy { "healthy" } else { "unhealthy" }.into()),
        row("journal", state(&status.journal)),
        row("model", status.model.clone()),
    ];
    let refused = status.refused_tools.iter();
    rows.extend(refused.map(|it| row("refused tools", format!("{}: {}", it.model, it.detail))));
    rows.extend(status.platforms.iter().map(|it| row(&it.name, state(it))));
    rows.extend(status.servers.iter().map(|it| row(&format!("server {}", it.name), state(it))));
    rows.extend(pins::summaries(&status.changed_tools).map(|text| row("changed tools", text)));
    rows.extend([
        row("spent today", status.spent_today.to_string()),
        row("busy sessions", status.busy_sessions.to_string()),
    ]);
    rows.extend(status.clock_ahead_ms.map(|lead| {
        row("clock", format!("seems {} ahead of the platform's; set it right", elapsed(lead)))
    }));
    if status.paused_jobs > 0 {
        rows.push(row(
            "paused jobs",
            format!("{}; `turngate jobs` lists them", status.paused_jobs),
        ));
    }
    rows.extend(status.background_calls.iter().map(|it| {
        row("background call", format!("{} in {}, for {}", it.tool, it.session, elapsed(it.age_ms)))
    }));
    let failed = status.failed_sessions.iter();
    rows.extend(failed.map(|it| row("failed session", format!("{}: {}", it.session, it.cause))));
    let turns = status.turns.iter().map(|turn| {
        [turn.session.clone(), turn.id.clone(), elapsed(turn.age_ms), turn.phase.clone()]
    });
    let turns = listing(["SESSION", "TURN", "AGE", "PHASE"], turns, "No turn is running.");
    [table(rows), turns].join(&String::new())
}

fn state(connection: &Connection) -> String {
    let state = match connection.state {
        ConnectionState::Connecting => "connecting",
        ConnectionState::Up => "up",
        ConnectionState::Down => "down",
    };
    connection.cause.as_ref().map_or(state.to_owned(), |cause| format!("{state}: {cause}"))
}

pub(super) fn tools(tools: &[Tool]) -> Vec<String> {
    let rows = tools.iter().map(|tool| {
        let effect = match tool.effect {
            Effect::Reads => "reads",
            Effect::Writes => "writes",
            Effect::Undeclared => "undeclared",
        };
        let timeout = match tool.timeout_ms {
            Some(written) => HumanDuration(written.into()).to_string(),
            None => format!("{} (default)", HumanDuration(DEFAULT_ALLOWANCE)),
        };
        let summary = tool.description.trim().lines().next().unwrap_or_default();
        let approval = if tool.needs_approval { "needed" } else { "no" };
        let access = if tool.admins_only { "admins" } else { "everyone" };
        [
            tool.name.clone(),
            effect.into(),
            timeout,
            approval.into(),
            tool.callers.as_deref().unwrap_or(access).into(),
            shorten(summary, DESCRIPTION_CHARS).into(),
        ]
    });
    let none = "There are no tools. `turngate status` shows the servers.";
    listing(["NAME", "EFFECT", "TIMEOUT", "APPROVAL", "ACCESS", "DESCRIPTION"], rows, none)
}

pub(super) fn sessions(sessions: &[ListedSession]) -> Vec<String> {
    let rows = sessions.iter().map(|ListedSession { session, report }| match report {
        Some(report) => [
            session.clone(),
            report.steps.to_string(),
            elapsed(report.time_ms),
            report.tokens.to_string(),
            report.cost.to_string(),
            episode_state(report),
        ],
        None => [session.as_str(), "-", "-", "-", "-", "cannot be opened"].map(String::from),
    });
    let heading = ["SESSION", "STEPS", "TIME", "TOKENS", "COST", "EPISODE"];
    listing(heading, rows, "There are no sessions yet.")
}

pub(super) fn episode(Episode { session, report, limits, previous }: &Episode) -> Vec<String> {
    let mut parts = vec![figures(&format!("Episode of {session}"), report, limits)];
    let previous = previous.as_ref();
    parts.extend(previous.map(|it| figures("The one before", it, &Limits::default())));
    parts.join(&String::new())
}

pub(super) fn reset(Reset { session, report }: &Reset) -> Vec<String> {
    match report {
        Some(report) => {
            figures(&format!("Reset {session}. Its episode"), report, &Limits::default())
        }
        None => vec![format!("Reset {session}. No episode had begun.")],
    }
}

pub(super) fn reloaded(reloaded: &Reloaded) -> Vec<String> {
    let Reloaded { file, added, removed, restarted, needs_restart, warnings } = reloaded;
    let lists = [
        ("MCP servers starting", added),
        ("MCP servers restarting after their calls", restarted),
        ("MCP servers stopping after their calls", removed),
        ("Changed, but needs a restart", needs_restart),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut lines = vec![format!("Reloaded {file}.")];
    lines.extend(lists.map(|(title, names)| format!("{title}: {}", names.join(", "))));
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

pub(super) fn paired(person: &PairedUser) -> Vec<String> {
    vec![format!("Paired {} ({}).", id(person), person.name)]
}

pub(super) fn revoked(people: &[PairedUser]) -> Vec<String> {
    people.iter().map(|person| format!("Revoked {} ({}).", id(person), person.name)).collect()
}

pub(super) fn pairings(Pairings { paired, waiting }: &Pairings) -> Vec<String> {
    let row = |person: &PairedUser, state| [id(person), state, person.name.clone()];
    let paired = paired.iter().map(|person| row(person, "paired".into()));
    let waiting = waiting.iter().map(|it| row(&it.person, format!("waits with code {}", it.code)));
    listing(["WHO", "STATE", "NAME"], paired.chain(waiting), "Nobody is paired, and nobody waits.")
}

fn id(person: &PairedUser) -> String {
    format!("{}:{}", person.platform, person.user)
}

fn figures(title: &str, report: &EpisodeReport, limits: &Limits) -> Vec<String> {
    fn row(label: &str, used: impl Display, limit: Option<impl Display>) -> [String; 2] {
        let limit = limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        [format!("  {label}"), format!("{used}{limit}")]
    }
    let mut rows = vec![
        row("steps", report.steps, limits.steps),
        row(
            "time",
            elapsed(report.time_ms),
            limits.time_ms.map(|limit| HumanDuration(limit.into())),
        ),
        row("tokens", report.tokens, limits.tokens),
        row("cost", report.cost, limits.cost),
    ];
    rows.extend(report.tools.iter().map(|(name, used)| {
        let share = format!("x{} in {}, cost {}", used.calls, elapsed(used.time_ms), used.cost);
        [format!("  {name}"), share]
    }));
    [vec![format!("{title}: {}", episode_state(report))], table(rows)].concat()
}

fn episode_state(report: &EpisodeReport) -> String {
    match report.reason {
        None if *report == EpisodeReport::default() => "not begun".into(),
        None => "open".into(),
        Some(EndReason::Reset) => "ended by a reset".into(),
        Some(limit) => format!("ended at {}", limit.label()),
    }
}
