//! When a job is due. Every error here names its cause and its cure.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::{SpanRelativeTo, Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{Millis, Zone};
use crate::util::clock::between;
use crate::util::text::{HumanDuration, on_one_line};

/// No job repeats more often.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_hours(24 * 3650);
const MAX_CRON_BYTES: usize = 200;
/// How many of a cron line's times are looked at to find its shortest gap.
const GAPS_TO_CHECK: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub timing: Timing,
    /// The [`Zone::name`] in which a cron line is read, and times are shown.
    pub zone: String,
    /// An `at` as the file has it, which tells an edit from a change of zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    At(Timestamp),
    /// Elapsed time, which summer time does not stretch.
    Every(Millis),
    Cron(String),
}

impl Timing {
    /// A date and time, in `zone` unless it has an offset or a zone of its own.
    pub fn at(text: &str, zone: &Zone) -> Result<Self, String> {
        let text = text.trim();
        let has_time = Pieces::parse(text).is_ok_and(|pieces| pieces.time().is_some());
        let local = || zone.rules().to_timestamp(text.parse::<DateTime>()?);
        let zoned = |_| text.parse::<ZonedDateTime>().map(|it| it.timestamp());
        let moment = match text.parse::<Timestamp>().or_else(zoned) {
            // A zone in brackets that is unknown must not be read as ours.
            Err(_) if !text.contains('[') => local(),
            moment => moment,
        };
        let moment = moment.ok().filter(|_| has_time).map(|it| Self::At(whole_millis(it)));
        moment.ok_or_else(|| {
            "should be a date and a time, such as 2027-01-05T09:00 or 2027-01-05T09:00+01:00".into()
        })
    }

    pub fn every(interval: Duration) -> Result<Self, String> {
        if (MIN_INTERVAL..=MAX_INTERVAL).contains(&interval) {
            return Ok(Self::Every(interval.into()));
        }
        Err(format!(
            "should be from {} to {}",
            HumanDuration(MIN_INTERVAL),
            HumanDuration(MAX_INTERVAL)
        ))
    }

    /// Five fields, or a nickname such as `@daily`.
    pub fn cron(line: &str) -> Result<Self, String> {
        let line = on_one_line(line);
        let cron = parse_cron(&line)?;
        let any_moment = Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        if cron.find_next_occurrence(&any_moment, false).is_err() {
            return Err("names a day that never comes; check its day and month".into());
        }
        Ok(Self::Cron(line))
    }
}

fn parse_cron(line: &str) -> Result<Cron, String> {
    const FORM: &str = "write minute, hour, day, month and weekday, as in \"0 9 * * 1-5\"";
    if line.len() > MAX_CRON_BYTES {
        return Err(format!("is over {MAX_CRON_BYTES} characters long; {FORM}"));
    }
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        // Otherwise `30 2,14 * * *` would lose the run in an hour that summer time skips.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .sloppy_ranges(true)
        .build();
    parser.parse(line).map_err(|error| {
        format!("is no cron line ({}); {FORM}", error.to_string().trim_end_matches('.'))
    })
}

impl Schedule {
    /// When a job that is made `now` is first due. That of [`Timing::At`] may have passed.
    pub fn first(&self, now: Timestamp) -> Result<Option<Timestamp>, String> {
        match self.timing {
            Timing::At(moment) => Ok(Some(moment)),
            _ => self.after(whole_millis(now)),
        }
    }

    /// The time that follows `due`, and is always later. None if there is no other.
    pub fn after(&self, due: Timestamp) -> Result<Option<Timestamp>, String> {
        Ok(match &self.timing {
            Timing::At(_) => None,
            Timing::Every(interval) => due.checked_add(Duration::from(*interval)).ok(),
            Timing::Cron(line) => {
                let next = parse_cron(line)?.find_next_occurrence(&self.in_zone(due)?, false);
                next.ok().map(|next| next.timestamp()).filter(|next| *next > due)
            }
        })
    }

    /// Of `due` and the times that follow it, the last that has come by `now`.
    pub fn latest(&self, due: Timestamp, now: Timestamp) -> Result<Timestamp, String> {
        Ok(match &self.timing {
            Timing::At(_) => due,
            Timing::Every(Millis(interval)) => {
                let Millis(passed) = between(due, now).into();
                let whole = passed - passed.checked_rem(*interval).unwrap_or(passed);
                due.checked_add(Duration::from_millis(whole)).unwrap_or(due)
            }
            Timing::Cron(line) => {
                let last = parse_cron(line)?.find_previous_occurrence(&self.in_zone(now)?, true);
                last.map_or(due, |last| last.timestamp().min(now).max(due))
            }
        })
    }

    /// `first` and the times that follow it, `count` at most.
    pub fn times_from(&self, first: Option<Timestamp>, count: usize) -> Vec<Timestamp> {
        std::iter::successors(first, |due| self.after(*due).ok()?).take(count).collect()
    }

    /// The least time between two of its runs from `now`. None if it runs once.
    pub(crate) fn shortest_gap(&self, now: Timestamp) -> Option<Duration> {
        let times = self.times_from(self.first(now).ok()?, GAPS_TO_CHECK);
        times.windows(2).map(|pair| between(pair[0], pair[1])).min()
    }

    /// `moment` as the job's own zone has it.
    pub fn show(&self, moment: Timestamp) -> String {
        Zone::named(&self.zone).unwrap_or_default().show(moment)
    }

    /// Cron counts in whole seconds.
    fn in_zone(&self, moment: Timestamp) -> Result<ZonedDateTime, String> {
        let second = Timestamp::from_second(moment.as_second()).unwrap_or(moment);
        let zone = Zone::named(&self.zone).map_err(|cause| format!("{} {cause}", self.zone))?;
        Ok(second.to_zoned_datetime(zone.rules().clone()))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.timing {
            Timing::At(_) => f.write_str("once"),
            Timing::Every(interval) => write!(f, "every {}", HumanDuration((*interval).into())),
            Timing::Cron(line) => write!(f, "cron {line} ({})", self.zone),
        }
    }
}

/// A duration with its units, as in `90s`, `1h 30m` or `2 days`. A day has 24 hours.
pub fn duration_with_units(text: &str) -> Option<Duration> {
    // The library would read `1,500ms` as one and a half.
    if text.contains(',') {
        return None;
    }
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Due times are stored in milliseconds, and must compare as equal once they are read back.
pub(crate) fn whole_millis(moment: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(moment.as_millisecond()).unwrap_or(moment)
}
