//! The `episode` and `spend` sections, and `model.price`.

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::types::{Cost, EpisodeLimits, Price, Settings, SpendLimits};

use super::error::{Problem, Within};
use super::values::{Amount, Count, Time};
use super::{Warning, section};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(clippy::struct_field_names, reason = "they are the file's keys")]
pub(super) struct EpisodeKeys {
    max_steps: Option<Count>,
    max_duration: Option<Time>,
    max_tokens: Option<Count>,
    max_cost: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SpendKeys {
    per_user_per_day: Option<Amount>,
    per_day: Option<Amount>,
    turns_per_user_per_hour: Option<Count>,
    turns_per_user_per_day: Option<Count>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PriceKeys {
    input: Option<Amount>,
    output: Option<Amount>,
    cached: Option<Amount>,
    cache_write: Option<Amount>,
}

pub(super) fn episode(value: Value) -> Result<EpisodeLimits, Problem> {
    let keys: EpisodeKeys = section::read(value)?;
    Ok(EpisodeLimits {
        max_steps: keys.max_steps.map(|count| count.0 as u64),
        max_duration: keys.max_duration.map(|time| time.0),
        max_tokens: keys.max_tokens.map(|count| count.0 as u64),
        max_cost: keys.max_cost.map(|amount| amount.0),
    })
}

pub(super) fn spend(value: Value) -> Result<SpendLimits, Problem> {
    let keys: SpendKeys = section::read(value)?;
    Ok(SpendLimits {
        per_user_per_day: keys.per_user_per_day.map(|amount| amount.0),
        per_day: keys.per_day.map(|amount| amount.0),
        turns_per_user_per_hour: keys.turns_per_user_per_hour.map(|count| count.0),
        turns_per_user_per_day: keys.turns_per_user_per_day.map(|count| count.0),
    })
}

pub(super) fn price(value: Value) -> Result<Option<Price>, Problem> {
    const MISSING: &str = "is missing; write the price of a million such tokens, or 0";
    if value.kind == ValueKind::Nil {
        return Ok(None);
    }
    let keys: PriceKeys = section::read(value)?;
    Ok(Some(Price {
        input: keys.input.ok_or(MISSING).within("input")?.0,
        output: keys.output.ok_or(MISSING).within("output")?.0,
        cached: keys.cached.map(|amount| amount.0),
        cache_write: keys.cache_write.map(|amount| amount.0),
    }))
}

/// Refuses a cost cap without a price, since the model would then never reach it. A client's own
/// cap needs no price, since a client asks no model.
pub(super) fn review(settings: &Settings, warnings: &mut Vec<Warning>) -> Result<(), Problem> {
    let caps = [
        ("episode.max_cost", settings.episode.max_cost),
        ("spend.per_user_per_day", settings.spend.per_user_per_day),
        ("spend.per_day", settings.spend.per_day),
    ];
    let lacks_price = settings.models().any(|it| it.price.is_none());
    for (key, cap) in caps {
        if cap.is_some() && lacks_price {
            let message = "needs `model.price`; write `price: { input: 3, output: 15 }` with the \
                           prices of a million tokens, or with 0 for both to count only the cost \
                           that the provider reports and each tool's `cost`";
            return Err(Problem::at(key, message));
        }
        if cap == Some(Cost::ZERO) {
            warnings.push(Warning::new(
                format!("{key}: is zero, which allows nothing"),
                "remove it for no limit",
            ));
        }
    }
    Ok(())
}
