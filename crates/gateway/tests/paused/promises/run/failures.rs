//! A session that a fake has made to fail: by a load that it refused, or by a panic.

use std::ops::Range;

use turngate_gateway::types::Event;

use super::{Run, Session};

/// With this many failures a session's open work is given up, and with one more its messages.
pub(super) const MAX_FAILURES: usize = 3;

impl Run<'_> {
    pub(crate) fn failed_at(&self, session: &Session<'_>, number: usize) -> bool {
        session.failures.iter().any(|failure| self.time(*failure) == self.time(number))
    }

    /// Up to that event, in its process.
    fn failures_by(&self, session: &Session<'_>, number: usize) -> usize {
        let so_far = self.process(number).events.start..=number;
        session.failures.iter().filter(|failure| so_far.contains(failure)).count()
    }

    pub(crate) fn may_give_up_work(&self, session: &Session<'_>, number: usize) -> bool {
        let has_just_failed = session.failures.iter().any(|it| self.follows_promptly(*it, number));
        has_just_failed && self.failures_by(session, number) >= MAX_FAILURES
    }

    /// From a failure that was one too many, until the session was next loaded.
    pub(crate) fn outages(&self, session: &Session<'_>) -> impl Iterator<Item = Range<usize>> {
        let too_many =
            session.failures.iter().filter(|it| self.failures_by(session, **it) > MAX_FAILURES);
        too_many.map(|failure| {
            let load = session.loads.iter().find(|load| *load > failure);
            *failure..load.copied().unwrap_or(self.events.len() - 1)
        })
    }

    /// Whether what the session had open at event `since` was never taken up again: during an outage,
    /// `/new` or `forget` left its past behind unread, or the transcript ends.
    pub(crate) fn was_left_behind(&self, session: &Session<'_>, since: usize) -> bool {
        self.outages(session).filter(|outage| since < outage.end).any(|outage| {
            let during = super::within(&session.recorded, &outage);
            outage.end == self.events.len() - 1
                || session.forgotten.iter().any(|it| outage.contains(it))
                || during.iter().any(|it| matches!(it.1, Event::Reset))
        })
    }
}
