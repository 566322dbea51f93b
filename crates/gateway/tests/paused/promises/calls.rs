//! Promises 4 and 5: no call runs twice by accident, and each is counted once.

use std::collections::{BTreeMap, BTreeSet};

use turngate_gateway::event::{Event, OutcomeKind};
use turngate_gateway::journal::Entry;

use super::Run;
use crate::world::{READ, Seen};

impl Run<'_> {
    /// A call that may write goes again only if its reply came, and a call has since been let
    /// through that may have changed it.
    pub(super) fn no_tool_runs_twice(&self) {
        let (mut admitted, mut sent) = (BTreeMap::new(), BTreeMap::new());
        let (mut last_change, mut replied) = (None, BTreeSet::new());
        for (number, (_, seen)) in self.events.iter().enumerate() {
            match seen {
                Seen::Recorded(_, Entry { event: Event::CallSent { intent, .. }, .. })
                    if intent.tool != READ =>
                {
                    let query = intent.arguments["query"].as_str().unwrap();
                    admitted.insert(query, (number, last_change.replace(number)));
                }
                Seen::CallReplied { query } => _ = replied.insert(query),
                Seen::Called { tool, query, .. } if tool != READ => {
                    let (admission, change) = admitted[&**query];
                    if let Some(earlier) = sent.insert(query, admission) {
                        assert!(
                            replied.remove(query) && change > Some(earlier),
                            "promise 4: {query} ran twice"
                        );
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn every_call_is_counted_once(&self) {
        let (mut stored, mut synced) = (Vec::new(), 0);
        for (_, seen) in &self.events {
            match seen {
                Seen::Stored(_, entry) => {
                    if let Event::CallSent { intent, .. } = &entry.event {
                        stored.push(intent.arguments["query"].as_str());
                    }
                }
                Seen::Synced => synced = stored.len(),
                Seen::Called { tool, query, .. } => {
                    let intent = stored.iter().rposition(|it| *it == Some(query));
                    let intent =
                        intent.unwrap_or_else(|| panic!("promise 5: {query} has no intent"));
                    assert!(
                        tool == READ || intent < synced,
                        "promise 4: a power cut would forget {query}"
                    );
                    stored[intent] = None;
                }
                _ => {}
            }
        }
        self.check_steps();
    }

    /// A report's steps are the calls that its server got, and those that a crash left in doubt.
    fn check_steps(&self) {
        let (mut admitted, mut out, mut arrived) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        for (_, seen) in &self.events {
            if let Seen::Called { turn, .. } = seen {
                *arrived.entry(&self.sessions[turn]).or_insert(0) += 1;
            }
            let Seen::Stored(session, entry) = seen else { continue };
            let steps = admitted.entry(session).or_insert(0);
            match &entry.event {
                Event::CallSent { call, .. } => {
                    *steps += 1;
                    out.push((entry.turn, *call));
                }
                Event::CallEnded { call, outcome, .. } => {
                    let sent = out.extract_if(.., |it| *it == (entry.turn, *call)).count();
                    *steps -= u64::from(sent > 0 && outcome.kind == OutcomeKind::NotSent);
                }
                Event::EpisodeEnded(report) => {
                    assert_eq!(report.steps, *steps, "promise 5: the steps of {session}");
                    let arrived = arrived.get(session).copied().unwrap_or(0);
                    assert!(arrived <= report.steps, "promise 5: {session} made a free call");
                }
                Event::Reset => (*steps, _) = (0, arrived.remove(session)),
                _ => {}
            }
            let most = self.settings.episode.max_steps.unwrap_or(u64::MAX);
            assert!(*steps <= most, "promise 5: {session} passed its budget");
        }
        assert_eq!(out, [], "promise 5: calls without an outcome");
    }
}
