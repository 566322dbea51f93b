//! Turns, as lines for a person.

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};
use jiff::Timestamp;
use turngate_gateway::types::{Cost, DEFAULT_AGENT, Millis, cached_share};
use turngate_gateway::util::text::printable;

use super::findings::Finding;
use super::lanes::{self, Lane};
use super::step::{Kind, Outcome, Step};
use super::summary::{Ending, Explanation, Summary};
use super::trigger::{Source, Trigger};
use crate::commands::audit::calls::Call;
use crate::support::output::Line;
use crate::support::text::{self, counted, elapsed, listing, table};

/// A classic terminal, less a line for the command and one for the next prompt.
const COLUMNS: usize = 80;
const ROWS: usize = 22;
const MIN_LANES: usize = 5;
const LABEL_COLUMNS: usize = 31;
const BAR_COLUMNS: u64 = 26;
const TIME_COLUMNS: usize = 6;
const LISTED_TEXT_COLUMNS: usize = 30;
const MAKER_COLUMNS: usize = 20;
const MOMENT: &str = "%F %T UTC";
/// A longer finding is cut. `--json` has all of it.
const MAX_FINDING_LINES: usize = 4;

pub(super) fn list(turns: &[Summary], now: Timestamp, none: &str) -> Vec<String> {
    let rows = turns.iter().map(|turn| {
        let undelivered = if turn.delivered == Some(false) { ", undelivered" } else { "" };
        [
            turn.short_id.clone(),
            age(turn, now),
            turn.ending.label() + undelivered,
            elapsed(turn.took_ms),
            turn.calls.to_string(),
            turn.limit.unwrap_or("-").into(),
            turn.session.clone(),
            turn.agent.clone(),
            clip(&listed_text(turn), LISTED_TEXT_COLUMNS),
        ]
    });
    let heading =
        ["TURN", "AGE", "ENDING", "TOOK", "CALLS", "LIMIT", "SESSION", "AGENT", "MESSAGE"];
    if turns.iter().any(|turn| turn.agent != DEFAULT_AGENT) {
        listing(heading, rows, none)
    } else {
        listing(without_agent(heading), rows.map(without_agent), none)
    }
}

fn without_agent<T>(row: [T; 9]) -> [T; 8] {
    let [turn, age, ending, took, calls, limit, session, _agent, message] = row;
    [turn, age, ending, took, calls, limit, session, message]
}

/// The session's name shows any other trigger.
fn listed_text(turn: &Summary) -> String {
    match &turn.trigger {
        Some(trigger) if !trigger.is_unattended() => format!("(end of {})", turn.text),
        _ => turn.text.clone(),
    }
}

pub(super) fn candidates(turns: &[Summary], now: Timestamp) -> Vec<String> {
    table(turns.iter().map(|turn| {
        let age = format!("{} ago", age(turn, now));
        [format!("  {}", turn.id), age, turn.ending.label(), turn.session.clone()]
    }))
}

fn age(turn: &Summary, now: Timestamp) -> String {
    let seconds = u64::try_from(now.duration_since(turn.began_at).as_secs()).unwrap_or(0);
    elapsed(Millis(seconds.max(1) * 1000))
}

pub(super) fn explanation(
    Explanation { summary, steps, tool_calls, findings }: &Explanation,
    all: bool,
) -> Vec<Line> {
    let heading = heading(summary);
    let totals = Line::from(totals(summary));
    let mut findings: Vec<_> = findings.iter().map(finding).collect();
    // Besides the heading: two blank lines, the totals, and a note of what is left out.
    let room = if all { usize::MAX } else { ROWS - heading.len() - 4 };
    let height = |findings: &[Vec<Line>]| findings.iter().map(Vec::len).sum::<usize>();
    let mut left_out = false;
    while height(&findings) + steps.len().min(MIN_LANES) > room {
        left_out = findings.pop().is_some();
    }
    let lanes = lanes::fit(steps, room - height(&findings));
    left_out |= lanes.iter().map(|lane| lane.steps.len()).sum::<usize>() < steps.len();
    // The calls get the room that is left, and those that a person decided on come first.
    let mut calls: Vec<_> = tool_calls.iter().collect();
    let room_for_calls = (room - height(&findings)).saturating_sub(lanes.len() + 1);
    if calls.iter().map(|call| call_lines(call, all).len()).sum::<usize>() > room_for_calls {
        calls.sort_by_key(|call| call.approval.is_none());
        left_out = true;
    }
    // A call without its second line would seem to have needed no approval.
    let whole_calls =
        calls.into_iter().map(|call| call_lines(call, all)).scan(room_for_calls, |room, lines| {
            *room = room.checked_sub(lines.len())?;
            Some(lines)
        });
    let calls: Vec<_> = whole_calls.flatten().collect();

    let whole = steps.iter().map(Step::end_ms).max().unwrap_or(0).max(1);
    let mut screen = heading;
    screen.push(Line::default());
    screen.extend(lanes.iter().map(|lane| bar_line(lane, whole)));
    screen.extend((!calls.is_empty()).then(Line::default));
    screen.extend(calls);
    screen.extend([Line::default(), totals]);
    screen.extend(findings.into_iter().flatten());
    if left_out {
        screen.push("There is more than fits here; --all shows it.".into());
    }
    screen
}

fn heading(turn: &Summary) -> Vec<Line> {
    let colour = match turn.ending {
        Ending::Answered | Ending::Command | Ending::Called | Ending::Quiet => Style::new().green(),
        Ending::Failed | Ending::Refused | Ending::Unfinished | Ending::Missed => {
            Style::new().red()
        }
        Ending::Interrupted | Ending::Stopped | Ending::Running | Ending::Merged => {
            Style::new().yellow()
        }
    };
    let preposition = if turn.ending == Ending::Running { "for" } else { "after" };
    let asked = match (&turn.trigger, &turn.author) {
        (Some(trigger), _) => started_by(trigger, &turn.text),
        (None, Some(author)) => vec![format!("{author}: {}", turn.text)],
        (None, None) => vec![format!("A direct call of {}, through /mcp", turn.text)],
    };
    let undelivered =
        if turn.delivered == Some(false) && turn.trigger.is_some() { ", undelivered" } else { "" };
    let mut lines = vec![
        Line::from(format!("Turn {}: ", turn.id))
            .and_styled(&colour.bold(), turn.ending.label())
            .and(format!(" {preposition} {}", elapsed(turn.took_ms)))
            .and_styled(&Style::new().red().bold(), undelivered),
        format!("{} in {}", turn.began_at.strftime(MOMENT), turn.session).into(),
    ];
    if turn.agent != DEFAULT_AGENT {
        lines.push(format!("Agent: {}", turn.agent).into());
    }
    lines.extend(asked.iter().map(|line| clip(line, COLUMNS).into()));
    lines
}

fn started_by(Trigger { source, to, due_at, late_ms }: &Trigger, text: &str) -> Vec<String> {
    match source {
        Source::Job { name, maker, by_operator, .. } => {
            let due = match late_ms {
                _ if *by_operator => "Asked for with `turngate jobs run`".into(),
                Some(late) => {
                    format!("Due {}, began {} later", due_at.strftime(MOMENT), elapsed(*late))
                }
                None => format!("Due {}", due_at.strftime(MOMENT)),
            };
            let maker =
                maker.as_ref().map(|maker| format!(", made by {}", clip(maker, MAKER_COLUMNS)));
            vec![
                format!("{due}; posts to {to}"),
                format!("The job {name}{}: {text}", maker.unwrap_or_default()),
            ]
        }
        Source::Hook { name } => {
            vec![format!("The hook {name} posts to {to}"), format!("Its body: {text}")]
        }
        Source::Send => vec![format!("turngate send: {text}")],
        Source::BackgroundCall { name, short_turn, .. } => {
            vec![format!("The end of turn {short_turn}'s background call of {name}")]
        }
    }
}

fn bar_line(lane: &Lane<'_>, whole_ms: u64) -> Line {
    let step = lane.first();
    let times = match lane.steps.len() {
        1 => String::new(),
        count => format!(" x{count}"),
    };
    let label = clip(&step.label(), LABEL_COLUMNS - times.len()) + &times;
    let colour = match step.kind {
        _ if lane.is_problem() => Style::new().red(),
        Kind::Model | Kind::Summary => Style::new().blue(),
        Kind::Call | Kind::Repeat | Kind::Detached | Kind::Background | Kind::Watch => {
            Style::new().cyan()
        }
        Kind::Delivery => Style::new().green(),
        _ => Style::new().yellow(),
    };
    let mut row = Line::from(pad_str(&label, LABEL_COLUMNS + 1, Alignment::Left, None));
    for run in bar(lane, whole_ms).chunk_by(PartialEq::eq) {
        let style = if run[0] == '·' { &Style::new().dim() } else { &colour };
        row = row.and_styled(style, String::from_iter(run));
    }
    let took = elapsed(Millis(lane.busy_ms()));
    let outcome = step.outcome.map_or("", Outcome::label);
    row.and(format!(" {took:>TIME_COLUMNS$}  {outcome}").trim_end())
}

/// The arguments are whole only with `all`.
fn call_lines(call: &Call, all: bool) -> Vec<Line> {
    let arguments = call.arguments.as_ref().map(ToString::to_string).unwrap_or_default();
    let decision = call.approval.as_ref().map(|approval| {
        let verdict = match approval.approver() {
            Some(who) if approval.approved => format!("approved by {who}"),
            Some(who) => format!("denied by {who}"),
            None if call.outcome.is_none() => "waiting for approval".into(),
            None => "not approved".into(),
        };
        let after = approval.after.first().map(|source| format!(", after {source}"));
        format!("  {verdict}{}", after.unwrap_or_default())
    });
    let lines = [format!("{} {arguments}", call.tool)].into_iter().chain(decision);
    lines.map(|line| clip(&line, if all { usize::MAX } else { COLUMNS }).into()).collect()
}

/// A thin mark stands for a step that is too short for a column.
fn bar(lane: &Lane<'_>, whole_ms: u64) -> Vec<char> {
    let column_of = |ms: u64| ms.saturating_mul(BAR_COLUMNS) / whole_ms;
    let cell = |column| {
        let first = |step: &Step| column_of(step.start_ms).min(BAR_COLUMNS - 1);
        let fills = |step: &&Step| {
            column_of(step.took_ms) > 0 && (first(step)..column_of(step.end_ms())).contains(&column)
        };
        if lane.steps.iter().any(fills) {
            '█'
        } else if lane.steps.iter().any(|step| first(step) == column) {
            '|'
        } else {
            '·'
        }
    };
    (0..BAR_COLUMNS).map(cell).collect()
}

fn totals(turn: &Summary) -> String {
    let counts = [(turn.rounds, "round"), (turn.calls, "call"), (turn.repeats, "repeat")];
    let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
    let cost =
        if turn.cost == Cost::ZERO { String::new() } else { format!("; cost {}", turn.cost) };
    let cached = cached_share(turn.tokens_cached, turn.tokens_in);
    let cached = cached.map(|share| format!(" ({share}% cached)")).unwrap_or_default();
    format!("{counts}; {} tokens in{cached}, {} out{cost}", turn.tokens_in, turn.tokens_out)
}

fn finding(Finding { cause, fix }: &Finding) -> Vec<Line> {
    let causes = wrap(cause)
        .into_iter()
        .enumerate()
        .map(|(number, text)| Line::from(if number == 0 { "* " } else { "  " }).and(text));
    let fixes = fix.iter().flat_map(|fix| wrap(fix));
    causes
        .chain(fixes.map(|text| Line::from("  ").and_styled(&Style::new().bold(), text)))
        .collect()
}

fn wrap(text: &str) -> Vec<String> {
    let width = COLUMNS - 2;
    let mut lines = text::wrap(text, width);
    if lines.len() > MAX_FINDING_LINES {
        let rest = lines.split_off(MAX_FINDING_LINES - 1).join(" ");
        lines.push(rest);
    }
    lines.iter().map(|line| clip(line, width)).collect()
}

/// Escapes are spelled out first, so that they count toward the width.
fn clip(text: &str, columns: usize) -> String {
    let text = printable(text, &[]);
    if measure_text_width(&text) <= columns {
        text
    } else {
        truncate_str(&text, columns, "…").into()
    }
}
