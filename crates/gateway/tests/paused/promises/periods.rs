//! Arithmetic on stretches of time, which may overlap and come in any order.

use std::ops::Range;
use std::time::Duration;

pub(super) type Period = Range<Duration>;

/// The parts of `whole` that none of `covers` has, in order.
pub(super) fn gaps(whole: &Period, covers: impl IntoIterator<Item = Period>) -> Vec<Period> {
    let touches = |it: &Period| it.start < whole.end && whole.start <= it.end && it.start <= it.end;
    let mut covers: Vec<_> = covers.into_iter().filter(touches).collect();
    covers.sort_unstable_by_key(|it| it.start);
    let mut gaps = Vec::new();
    let mut reached = whole.start;
    for cover in covers {
        if reached < cover.start {
            gaps.push(reached..cover.start);
        }
        reached = reached.max(cover.end);
    }
    if reached < whole.end {
        gaps.push(reached..whole.end);
    }
    gaps
}

pub(super) fn length(period: &Period) -> Duration {
    period.end.saturating_sub(period.start)
}

/// How much of `whole` none of `covers` has.
pub(super) fn uncovered(whole: &Period, covers: impl IntoIterator<Item = Period>) -> Duration {
    gaps(whole, covers).iter().map(length).sum()
}

pub(super) fn covered(whole: &Period, covers: impl IntoIterator<Item = Period>) -> Duration {
    length(whole).saturating_sub(uncovered(whole, covers))
}
