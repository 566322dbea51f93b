//! Excel's numbers and dates, as text.

use calamine::{ExcelDateTime, ExcelDateTimeType};
use ssfmt::ast::FormatPart;
use ssfmt::{FormatOptions, NumberFormat};

const SECONDS_A_DAY: f64 = 86_400.0;
/// The first day of the year 10000, which Excel cannot show.
const END_OF_DAYS: f64 = 2_958_466.0;
/// Excel's own limit on a format's length, in UTF-8.
const MAX_FORMAT_BYTES: usize = 1 << 10;

/// The format for a code such as `0.00%`, unless it leaves numbers as they are.
pub(crate) fn format(code: &str) -> Option<NumberFormat> {
    let is_plain = code.eq_ignore_ascii_case("general") || matches!(code, "" | "@");
    if is_plain || code.len() > MAX_FORMAT_BYTES { None } else { NumberFormat::parse(code).ok() }
}

/// A stored value as its format shows it. What is no number stays as it is.
pub(crate) fn formatted(stored: String, format: Option<&NumberFormat>, is_1904: bool) -> String {
    let value = match stored.parse::<f64>() {
        Ok(value) if value.is_finite() => value,
        _ => return stored,
    };
    let Some(format) = format else { return number(value) };
    if !format.is_date_format() {
        return format.format(value, &FormatOptions::default());
    }
    let mut parts = format.sections().iter().flat_map(|section| &section.parts);
    let is_duration = parts.any(|part| matches!(part, FormatPart::Elapsed(_)));
    let kind = if is_duration { ExcelDateTimeType::TimeDelta } else { ExcelDateTimeType::DateTime };
    date(&ExcelDateTime::new(value, kind, is_1904))
}

/// Rounds to Excel's 15 digits, so that 0.1 + 0.2 shows as 0.3.
pub(crate) fn number(value: f64) -> String {
    format!("{value:.14e}").parse().unwrap_or(value).to_string()
}

/// Writes year-month-day, since the order that the author saw depends on their computer.
pub(crate) fn date(value: &ExcelDateTime) -> String {
    let days = value.as_f64();
    if !(0.0..END_OF_DAYS).contains(&days) {
        return number(days);
    }
    if value.is_duration() || days < 1.0 {
        return clock(days);
    }
    let (year, month, day, ..) = value.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match clock(days.fract()).as_str() {
        "00:00" | "24:00" => date,
        time => format!("{date} {time}"),
    }
}

fn clock(days: f64) -> String {
    let seconds = (days * SECONDS_A_DAY).round();
    let (hours, minutes) = ((seconds / 3600.0).floor(), (seconds / 60.0).floor() % 60.0);
    match seconds % 60.0 {
        0.0 => format!("{hours:02}:{minutes:02}"),
        seconds => format!("{hours:02}:{minutes:02}:{seconds:02}"),
    }
}
