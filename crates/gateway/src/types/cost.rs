//! Money. It is both stored and shown to outsiders.

use std::fmt;
use std::ops::{Add, AddAssign, Neg};

use serde::{Deserialize, Serialize};

use super::Usage;

/// An amount in the operator's currency, counted in billionths so that ten tenths make one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Cost(pub i64);

impl Cost {
    pub const ZERO: Self = Self(0);
}

impl From<f64> for Cost {
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    fn from(amount: f64) -> Self {
        Self((amount * 1e9).round() as i64)
    }
}

impl From<Cost> for f64 {
    #[expect(clippy::cast_precision_loss, reason = "exact up to nine million")]
    fn from(cost: Cost) -> Self {
        cost.0 as f64 / 1e9
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Neg for Cost {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:.6}", f64::from(*self));
        f.write_str(digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// What a million tokens cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub input: Cost,
    pub output: Cost,
    /// For input that is read from the provider's cache. None stands for the price of `input`.
    pub cached: Option<Cost>,
    /// The same for input that is written to it.
    pub cache_write: Option<Cost>,
}

impl Price {
    pub fn of(self, usage: Usage) -> Cost {
        let plain = usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_written);
        let parts = [
            (self.input, plain),
            (self.cached.unwrap_or(self.input), usage.cached),
            (self.cache_write.unwrap_or(self.input), usage.cache_written),
            (self.output, usage.output),
        ];
        let cost =
            |(price, tokens): (Cost, u64)| i128::from(price.0) * i128::from(tokens) / 1_000_000;
        Cost(parts.into_iter().map(cost).sum::<i128>().try_into().unwrap_or(i64::MAX))
    }
}

/// Whether `cap` is reached, or would be passed by spending `more`.
pub(crate) fn exceeds_cap(cap: Option<Cost>, spent: Cost, more: Cost) -> bool {
    cap.is_some_and(|cap| spent >= cap || spent + more > cap)
}
