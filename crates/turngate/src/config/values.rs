//! The kinds of value that a key can have.
//!
//! Each looks at what YAML found, because the library would convert without a word: `1.10` to the
//! text `1.1`, `1.6` to the count 2. Each also accepts text, which is what `${…}` leaves.

use std::collections::BTreeSet;
use std::time::Duration;

use config::{Value, ValueKind};
use serde::{Deserialize, Deserializer};
use turngate_gateway::types::{Cost, Id, Rank, duration_with_units};
use url::Url;

use super::error::Problem;
use super::hints::nearest;
use super::section::list;

/// Beyond this a number without a unit was probably meant as milliseconds.
pub(super) const MAX_BARE_SECONDS: f64 = 3600.0;
const MIN_DURATION: Duration = Duration::from_millis(1);
const MAX_DURATION: Duration = Duration::from_hours(24 * 3650);
const MAX_COUNT: usize = 1_000_000_000;
const MAX_AMOUNT: f64 = 1e9;
pub(super) const MAX_NAME: usize = 64;
pub(super) const RANKS: &[(&str, Rank)] =
    &[("trusted", Rank::Trusted), ("everyone", Rank::Member), ("admins", Rank::Admin)];

/// For `deserialize_with`, where a key with nothing after it differs from no key.
pub(super) fn written<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Text(pub String);

impl Text {
    /// The trimmed text. Empty text counts as none, so that `${VAR:-}` can leave a key out.
    pub(super) fn filled(text: Option<Self>) -> Option<String> {
        text.map(|text| text.0.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.kind {
            ValueKind::String(text) if text.contains('\0') => {
                Err("holds a NUL character; remove it, or save its file as UTF-8")
            }
            ValueKind::Float(_) => {
                Err("is a fraction or a very long number, which YAML changes; put it in quotes")
            }
            ValueKind::Nil => Err("has no value; write one, or \"\" for empty text"),
            ValueKind::Table(_) | ValueKind::Array(_) => {
                Err("should be one piece of text; if it is, put it in quotes")
            }
            scalar => Ok(Self(scalar.to_string())),
        }
    }
}

/// A scalar as text, fractions included. Anything else gives text that no caller accepts.
fn spelling(value: Value) -> String {
    match value.kind {
        ValueKind::Table(_) | ValueKind::Array(_) | ValueKind::Nil => String::new(),
        scalar => scalar.to_string().trim().to_owned(),
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Count(pub usize);

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        // `128.000` may be a thousand times what YAML makes of it.
        let whole = !matches!(value.kind, ValueKind::Float(_));
        match spelling(value).replace('_', "").parse() {
            Ok(count @ 1..=MAX_COUNT) if whole => Ok(Self(count)),
            Ok(0) if whole => Err("is zero, which allows nothing; write at least 1".to_owned()),
            _ => Err(format!("should be a whole number from 1 to {MAX_COUNT}, in plain digits")),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct CountOrZero(pub usize);

impl TryFrom<Value> for CountOrZero {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if spelling(value.clone()) == "0" {
            return Ok(Self(0));
        }
        let count = Count::try_from(value).map_err(|_| "should be 0 or more, in plain digits")?;
        Ok(Self(count.0))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Amount(pub Cost);

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match spelling(value).parse() {
            Ok(amount @ 0.0..=MAX_AMOUNT) => Ok(Self(Cost::from(amount))),
            _ => Err(format!(
                "should be an amount from 0 to {MAX_AMOUNT}, such as 2.50, with no currency sign"
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Time(pub Duration);

impl TryFrom<Value> for Time {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = spelling(value);
        let duration = match text.parse::<f64>() {
            Ok(seconds) if seconds.is_finite() && seconds > MAX_BARE_SECONDS => {
                return Err("is over 3600 and has no unit, so it may be seconds or milliseconds; \
                            add the unit, as in 60000ms or 2h");
            }
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => duration_with_units(&text),
        };
        match duration {
            None => Err("should be a duration such as 500ms, 30s, 5m, 1h or 90d"),
            Some(duration) if duration < MIN_DURATION => {
                Err("leaves no time at all; write at least 1ms, or leave it out for the default")
            }
            Some(duration) if duration > MAX_DURATION => Err("is too long; write at most 3650d"),
            Some(duration) => Ok(Self(duration)),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct TimeOrNever(pub Option<Duration>);

impl TryFrom<Value> for TimeOrNever {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if spelling(value.clone()).eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        let time = Time::try_from(value).map_err(|error| format!("{error}; or write `never`"))?;
        Ok(Self(Some(time.0)))
    }
}

/// A duration on the command line, written as in the file.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    Time::try_from(Value::from(text)).map(|time| time.0)
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match spelling(value).to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Self(true)),
            "false" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err("should be true or false"),
        }
    }
}

/// What a section or a list says, if a word such as `off` stands in its place.
pub(super) fn switch(value: &Value) -> Option<bool> {
    Flag::try_from(value.clone()).ok().map(|flag| flag.0)
}

pub(super) fn list_or_off(value: Value) -> Result<Vec<String>, &'static str> {
    match switch(&value) {
        Some(false) => Ok(Vec::new()),
        Some(true) => Err("should be a list, such as [one, two], or `off`"),
        None => Words::try_from(value).map(|words| words.0),
    }
}

/// The name of a job, a hook or an agent becomes part of a session's name, a path and a metric's label.
pub(super) fn check_name(name: &str) -> Result<(), Problem> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain && (1..=MAX_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(format!("name it with up to {MAX_NAME} ASCII letters, digits, `_` or `-`").into())
}

pub(super) fn bearer_token(token: String) -> Result<String, Problem> {
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("holds a space or a character beyond ASCII; write the token alone, \
                    without `Bearer`"
            .into());
    }
    Ok(token)
}

/// The meaning of one of a few words, if any is written.
pub(super) fn choose<T: Copy>(
    written: Option<Text>,
    choices: &[(&str, T)],
) -> Result<Option<T>, String> {
    let Some(word) = Text::filled(written) else { return Ok(None) };
    if let Some((_, meaning)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word)) {
        return Ok(Some(*meaning));
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    let guess = nearest(&word, &names).map(|near| format!("; did you mean `{near}`?"));
    Err(format!("should be one of {}{}", list(&names), guess.unwrap_or_default()))
}

/// Reads a choice that protects something. An empty value, as from an unset variable, is refused
/// so that it cannot lift the protection.
pub(super) fn choose_strictly<T: Copy>(
    written: Option<Text>,
    choices: &[(&str, T)],
) -> Result<Option<T>, String> {
    let is_written = written.is_some();
    let chosen = choose(written, choices)?;
    if is_written && chosen.is_none() {
        Err("is empty; give it a value, or leave the key out".into())
    } else {
        Ok(chosen)
    }
}

pub(super) fn address(text: &str) -> Result<Url, String> {
    const FIX: &str = "write it as http://HOST:PORT/PATH or https://HOST/PATH";
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(format!("is not an HTTP address; {FIX}"))
        }
        Err(error) => Err(format!("is not an address ({error}); {FIX}")),
    }
}

pub(super) fn one_or_many(value: Value) -> Vec<Value> {
    match value.kind {
        ValueKind::Nil => Vec::new(),
        ValueKind::Array(items) => items,
        _ => vec![value],
    }
}

/// A list of words, comma-separated text, or a mixture. Nothing at all is an empty list.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Words(pub Vec<String>);

impl TryFrom<Value> for Words {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let items = match value.kind {
            ValueKind::Array(items) => items,
            ValueKind::Table(_) => return Err("should be a list, such as [one, two]"),
            _ => vec![value],
        };
        let mut words = Vec::new();
        for item in items.into_iter().filter(|item| item.kind != ValueKind::Nil) {
            let Text(text) = item.try_into()?;
            let parts = text.split([',', '\n']).map(str::trim).filter(|part| !part.is_empty());
            words.extend(parts.map(str::to_owned));
        }
        Ok(Self(words))
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Words")]
pub(super) struct Ids(pub BTreeSet<Id>);

impl TryFrom<Words> for Ids {
    type Error = String;

    fn try_from(Words(words): Words) -> Result<Self, String> {
        let possible = i128::from(i64::MIN)..=i128::from(u64::MAX);
        let id = |(word, number): (&String, usize)| match word.parse() {
            Ok(id) if possible.contains(&id) => Ok(Id::new(id)),
            _ if word == "*" || word == "everyone" => {
                Err("takes only ids; to allow everyone, write `allow: everyone`".to_owned())
            }
            _ => Err(format!(
                "entry {number} is not an id; write numbers, not names, with commas between them"
            )),
        };
        words.iter().zip(1..).map(id).collect::<Result<_, _>>().map(Self)
    }
}
