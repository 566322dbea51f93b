//! The meter and the journal tell one story.

use turngate_gateway::types::Event;

use super::Run;
use crate::world::{Counts, Seen};

impl Run<'_> {
    /// In the last process, since a kill can fall between a measure and its entry.
    pub(super) fn everything_is_measured_once(&self, measured: &Counts) {
        let mut recorded = Counts::default();
        for (_, seen) in &self.events[self.processes.last().unwrap().events.clone()] {
            let Seen::Recorded(_, entry) = seen else { continue };
            match &entry.event {
                Event::Ended { .. } => recorded.turns += 1,
                Event::CallEnded { outcome, .. } if outcome.repeat => recorded.repeats += 1,
                Event::CallEnded { .. } => recorded.calls += 1,
                Event::Replied { .. } | Event::AttemptFailed { .. } | Event::Summarised { .. } => {
                    recorded.requests += 1;
                }
                Event::SendEnded { .. } => recorded.sends += 1,
                _ => {}
            }
        }
        // A send is measured before its entry is made, and so also where that panicked.
        let process = &self.processes.last().unwrap().events;
        let failures = self.sessions.values().flat_map(|session| &session.failures);
        let failures = failures.filter(|it| process.contains(it)).count();
        recorded.sends = measured.sends.clamp(recorded.sends, recorded.sends + failures);
        assert_eq!(*measured, recorded, "the meter and the journal differ");
    }
}
