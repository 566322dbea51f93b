//! `turngate usage`: what the journal's turns have used, summed up.

use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;
use turngate_gateway::types::{UsageBy, UsageQuery, UsageRow, cached_share};
use turngate_gateway::util::text::shorten;
use turngate_store::Reader;

use crate::config;
use crate::support::output::OutputFormat;
use crate::support::text::table;

const NAME_CHARS: usize = 40;

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Args {
    /// What each line is for. A job in the file, a hook and an /mcp client each count as a person
    #[arg(long, value_name = "WHAT", default_value = "person", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(UsageBy::ALL.map(UsageBy::label)).try_map(|it| it.parse::<UsageBy>()))]
    by: UsageBy,
    /// An age such as 12h or 7d, or a day in UTC such as 2027-01-05 [default: 30d]
    #[arg(long, value_name = "AGE|DATE", value_parser = since)]
    since: Option<Timestamp>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Serialize)]
struct UsageReport {
    by: &'static str,
    since: Timestamp,
    rows: Vec<UsageRow>,
}

pub(crate) fn run(path: Option<&Path>, Args { by, since, format }: Args) -> Result<()> {
    let since = since.unwrap_or_else(|| Timestamp::now() - UsageQuery::DEFAULT_PERIOD);
    let rows = Reader::open(&config::data_dir(path)?)?.usage(UsageQuery { by, since })?;
    Ok(format.show(&UsageReport { by: by.label(), since, rows }, |report| report.lines(by))?)
}

pub(super) fn since(text: &str) -> Result<Timestamp, &'static str> {
    const FORMS: &str = "should be an age of up to 3650d with its unit, such as 12h or 7d, or a \
                         day such as 2027-01-05";
    let text = text.trim();
    // In the file a bare number is seconds, which nobody means here.
    if text.parse::<f64>().is_ok() {
        return Err(FORMS);
    }
    if let Ok(age) = config::duration(text) {
        return Ok(Timestamp::now() - age);
    }
    let day = || Offset::UTC.to_timestamp(Date::strptime("%F", text)?.into());
    match text.parse().or_else(|_| day()) {
        Ok(moment) if moment > Timestamp::now() => Err("has not come yet, in UTC"),
        moment => moment.map_err(|_| FORMS),
    }
}

impl UsageReport {
    fn lines(&self, by: UsageBy) -> Vec<String> {
        let since = self.since.strftime("%F %R UTC");
        if self.rows.is_empty() {
            return vec![format!("The journal has no use since {since}.")];
        }
        let name = if by == UsageBy::Person { "NAME" } else { "" };
        let key = self.by.to_uppercase();
        let heading = [&key, "TURNS", "CALLS", "TOKENS IN", "TOKENS OUT", "COST", "CACHED", name];
        let mut rows = vec![heading.map(String::from)];
        rows.extend(self.rows.iter().map(cells));
        if self.rows.len() > 1 {
            let mut total = cells(&self.total());
            // One turn may use several models and tools.
            if matches!(by, UsageBy::Model | UsageBy::Tool) {
                total[1] = "-".into();
            }
            rows.push(total);
        }
        [format!("Since {since}:")].into_iter().chain(table(rows)).collect()
    }

    fn total(&self) -> UsageRow {
        let mut total = UsageRow { key: "(total)".into(), ..UsageRow::default() };
        for row in &self.rows {
            total.turns += row.turns;
            total.calls += row.calls;
            total.tokens_in = total.tokens_in.saturating_add(row.tokens_in);
            total.tokens_cached = total.tokens_cached.saturating_add(row.tokens_cached);
            total.tokens_out = total.tokens_out.saturating_add(row.tokens_out);
            total.cost += row.cost;
        }
        total
    }
}

/// The name comes last, where none can shift the figures or pass for one.
fn cells(row: &UsageRow) -> [String; 8] {
    [
        row.key.clone(),
        row.turns.to_string(),
        row.calls.to_string(),
        row.tokens_in.to_string(),
        row.tokens_out.to_string(),
        row.cost.to_string(),
        format!("{}%", cached_share(row.tokens_cached, row.tokens_in).unwrap_or(0)),
        shorten(row.name.as_deref().unwrap_or_default(), NAME_CHARS).into_owned(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_neither_add_a_line_nor_drive_the_terminal() {
        let name = Some(format!("Eve\n\x1b[2J\u{202e}{}", "x".repeat(500)));
        let rows = vec![UsageRow { key: "discord:1".into(), name, ..UsageRow::default() }];
        let report = UsageReport { by: "person", since: Timestamp::UNIX_EPOCH, rows };
        let [_, _, line] = &report.lines(UsageBy::Person)[..] else { panic!("other lines") };
        assert!(line.contains("Eve") && line.len() < 140, "{line}");
        assert!(!line.contains(['\n', '\x1b', '\u{202e}']), "{line:?}");
    }
}
