//! What the bot says of what has been used.

use std::fmt::{Display, Write};

use super::{Reader, one_line};
use crate::types::{
    Cost, EndReason, EpisodeLimits, EpisodeReport, SpendLimits, UsageBy, UsageRow, cached_share,
};
use crate::util::text::HumanDuration;
use crate::util::text::counted;

const OVER: &str = "This conversation is at its end. `/new` starts another.";
const MAX_ROWS: usize = 25;

/// One payer's use, over all sessions.
pub(crate) struct OwnUse {
    pub(crate) spent_today: Cost,
    pub(crate) turns_today: usize,
    pub(crate) turns_in_last_hour: usize,
    /// Those that apply to the payer.
    pub(crate) limits: SpendLimits,
}

/// `text`, and below it the report of the episode that has ended, if one has.
pub(crate) fn with_report(text: &str, report: Option<&EpisodeReport>, reader: Reader) -> String {
    let Some(report) = report else { return text.into() };
    let (how, advice) = match report.reason {
        None | Some(EndReason::Reset) if reader == Reader::Member => return text.into(),
        Some(_) if reader == Reader::Member => return format!("{text}\n\n{OVER}"),
        None | Some(EndReason::Reset) => (String::new(), ""),
        Some(reason) => (format!(" at `{}`", reason.label()), " `/new` starts another."),
    };
    let EpisodeReport { steps, time_ms, tokens, cost, .. } = report;
    let tools: Vec<_> =
        report.tools.iter().map(|(name, it)| format!("`{name}` x{}", it.calls)).collect();
    let tools = if tools.is_empty() { String::new() } else { format!(" ({})", tools.join(", ")) };
    let time = HumanDuration((*time_ms).into());
    format!(
        "{text}\n\nEpisode ended{how}: {steps} steps{tools}, {time}, {tokens} tokens, cost {cost}.{advice}"
    )
}

pub(crate) fn usage(
    report: &EpisodeReport,
    limits: &EpisodeLimits,
    own: &OwnUse,
    reader: Reader,
) -> String {
    fn line<T: Display>(name: &str, used: T, limit: Option<T>) -> String {
        let limit = limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        format!("**{name}:** {used}{limit}")
    }
    let mut lines = vec![
        line("Steps", report.steps, limits.max_steps),
        line("Time", HumanDuration(report.time_ms.into()), limits.max_duration.map(HumanDuration)),
        line("Tokens", report.tokens, limits.max_tokens)
            + &from_cache(report.tokens_cached, report.tokens_in),
        line("Cost", report.cost, limits.max_cost),
        line("Your spend today (UTC)", own.spent_today, own.limits.per_user_per_day),
    ];
    for (name, used, limit) in [
        ("Your turns in the last hour", own.turns_in_last_hour, own.limits.turns_per_user_per_hour),
        ("Your turns today (UTC)", own.turns_today, own.limits.turns_per_user_per_day),
    ] {
        lines.extend(limit.map(|_| line(name, used, limit)));
    }
    lines.extend(report.reason.map(|reason| match reader {
        Reader::Member => OVER.into(),
        Reader::Trusted => format!("Ended at `{}`. `/new` starts afresh.", reason.label()),
    }));
    for (name, it) in &report.tools {
        lines.push(format!("- `{name}` x{} in {}", it.calls, HumanDuration(it.time_ms.into())));
    }
    lines.join("\n")
}

/// Everyone's use in the last `period`. Of many days the latest are shown, and else the first rows.
pub(crate) fn usage_of_all(by: UsageBy, period: HumanDuration, rows: &[UsageRow]) -> String {
    if rows.is_empty() {
        return format!("Nothing was used in the last {period}.");
    }
    let mut text = format!("**By {}, in the last {period}:**\n", by.label());
    let more = rows.len().saturating_sub(MAX_ROWS);
    for row in rows.iter().skip(if by == UsageBy::Day { more } else { 0 }).take(MAX_ROWS) {
        let UsageRow { key, name, turns, calls, tokens_in, tokens_cached, tokens_out, cost } = row;
        let name = name.as_deref().map(|name| format!(" ({})", one_line(name))).unwrap_or_default();
        let tokens = tokens_in.saturating_add(*tokens_out);
        let cached = from_cache(*tokens_cached, *tokens_in);
        let (turns, calls) = (counted(turns, "turn"), counted(calls, "call"));
        _ = write!(
            text,
            "\n- {}{name}: {turns}, {calls}, {tokens} tokens{cached}, cost {cost}",
            one_line(key)
        );
    }
    if more > 0 {
        _ = write!(text, "\n- and {more} more, which `turngate usage` lists");
    }
    text
}

fn from_cache(cached: u64, input: u64) -> String {
    let share = cached_share(cached, input);
    share.map(|share| format!(" ({share}% of the input was cached)")).unwrap_or_default()
}
