//! Steps that share a line, so that a turn of any length fits one screen.

use std::cmp::Reverse;

use super::step::{Outcome, Step};

/// A lane is slow if it takes more than one part in this many of its turn.
const SLOW_SHARE: u64 = 10;

/// The steps that one line shows. There is always at least one.
pub(super) struct Lane<'a> {
    pub steps: Vec<&'a Step>,
}

impl Lane<'_> {
    pub(super) fn first(&self) -> &Step {
        self.steps[0]
    }

    /// The time that the steps cover. Steps that ran side by side count once.
    pub(super) fn busy_ms(&self) -> u64 {
        let mut spans: Vec<_> = self.steps.iter().map(|it| (it.start_ms, it.end_ms())).collect();
        spans.sort_unstable();
        let mut busy = 0;
        let mut reached = 0;
        for (start, end) in spans {
            busy += end.saturating_sub(start.max(reached));
            reached = reached.max(end);
        }
        busy
    }

    pub(super) fn is_problem(&self) -> bool {
        self.first().outcome.is_some_and(Outcome::is_problem)
    }
}

pub(super) fn by_label<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<Lane<'a>> {
    gather(steps, |one, other| (one.kind, &one.name) == (other.kind, &other.name))
}

/// At most `max_lanes` lanes, merged no more than that needs: first neighbours that are alike,
/// then all that are alike. After that some are left out: the slow ones last, and those that went
/// wrong next to last.
pub(super) fn fit(steps: &[Step], max_lanes: usize) -> Vec<Lane<'_>> {
    if steps.len() <= max_lanes {
        return steps.iter().map(|step| Lane { steps: vec![step] }).collect();
    }
    let runs: Vec<_> =
        steps.chunk_by(are_alike).map(|run| Lane { steps: run.iter().collect() }).collect();
    if runs.len() <= max_lanes {
        return runs;
    }
    let mut lanes: Vec<_> = gather(steps.iter(), are_alike).into_iter().enumerate().collect();
    let slow_ms = steps.iter().map(Step::end_ms).max().unwrap_or(0) / SLOW_SHARE;
    lanes.sort_by_cached_key(|(_, lane)| {
        Reverse((lane.busy_ms() > slow_ms, lane.is_problem(), lane.busy_ms()))
    });
    lanes.truncate(max_lanes);
    lanes.sort_by_key(|(place, _)| *place);
    lanes.into_iter().map(|(_, lane)| lane).collect()
}

fn are_alike(one: &Step, other: &Step) -> bool {
    (one.kind, &one.name, one.outcome) == (other.kind, &other.name, other.outcome)
}

fn gather<'a>(
    steps: impl Iterator<Item = &'a Step>,
    belong_together: impl Fn(&Step, &Step) -> bool,
) -> Vec<Lane<'a>> {
    let mut lanes: Vec<Lane<'a>> = Vec::new();
    for step in steps {
        match lanes.iter_mut().find(|lane| belong_together(lane.first(), step)) {
            Some(lane) => lane.steps.push(step),
            None => lanes.push(Lane { steps: vec![step] }),
        }
    }
    lanes
}
