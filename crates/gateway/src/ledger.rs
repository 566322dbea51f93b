//! What has been spent today, by whom. It belongs to no session, so it survives `/new`.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::budget::Cost;
use crate::event::Limit;
use crate::settings::SpendLimits;

/// Days since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(pub i64);

impl Day {
    pub fn of(moment: Timestamp) -> Self {
        Self(moment.as_second().div_euclid(86_400))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    day: Day,
    total: Cost,
    by_payer: HashMap<String, Cost>,
}

impl Ledger {
    pub(crate) fn charge(&mut self, day: Day, payer: &str, cost: Cost) {
        if day > self.day {
            *self = Self { day, ..Self::default() };
        }
        self.total += cost;
        *self.by_payer.entry(payer.into()).or_default() += cost;
    }

    pub(crate) fn total(&self, day: Day) -> Cost {
        if day > self.day { Cost::ZERO } else { self.total }
    }

    pub(crate) fn spent_by(&self, day: Day, payer: &str) -> Cost {
        self.by_payer.get(payer).copied().filter(|_| day <= self.day).unwrap_or_default()
    }

    /// The cap that is reached, or that spending `more` would pass.
    pub(crate) fn cap(
        &self,
        day: Day,
        payer: &str,
        more: Cost,
        caps: &SpendLimits,
    ) -> Option<Limit> {
        if bars(caps.per_day, self.total(day), more) {
            Some(Limit::DailySpend)
        } else {
            bars(caps.per_user_per_day, self.spent_by(day, payer), more).then_some(Limit::UserSpend)
        }
    }
}

/// Whether `cap` is reached, or would be passed by spending `more`.
pub(crate) fn bars(cap: Option<Cost>, spent: Cost, more: Cost) -> bool {
    cap.is_some_and(|cap| spent >= cap || spent + more > cap)
}
