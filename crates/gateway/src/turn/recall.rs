//! Telling a turn what the bot has posted unasked, so that "yes, do that" makes sense.
//!
//! A run cannot write to a conversation, and in a group there may be many. So its ending is indexed
//! as a report, and each conversation fetches what is new to it when its next turn begins.

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use super::TurnParts;
use crate::ports::Position;
use crate::types::command::TriggerKind;
use crate::types::{Event, Principal, Recalled, Tool, ToolPolicy};
use crate::util::text::shorten;

const MAX_REPORTS: usize = 5;
/// A conversation is not told of an older report.
const MAX_AGE: Duration = Duration::from_hours(7 * 24);

/// A conversation hears the latest reports that it has not heard. A run hears its job's last.
pub(super) async fn recall_reports(parts: &TurnParts) {
    let TurnParts { open, agent, log, jobs, .. } = parts;
    let tally = &open.tally;
    if tally.has_recalled || tally.has_asked || open.trigger.kind != TriggerKind::Prompt {
        return;
    }
    let (found, max_age) = match &open.trigger.principal {
        Principal::Person(person) => {
            let after = log.read(|state| state.recalled_until).map(Position);
            let mut audiences = person.addresses();
            audiences.push(log.id.to_string());
            (jobs.store.reports(audiences, after, MAX_REPORTS).await, MAX_AGE)
        }
        Principal::Job(_) | Principal::JobOf(_) => {
            (jobs.store.reports(vec![log.id.to_string()], None, 1).await, Duration::MAX)
        }
        Principal::Hook(_) | Principal::Operator | Principal::Client(_) => return,
    };
    let found = found.inspect_err(|cause| warn!("the turn goes without earlier reports: {cause}"));
    let found = found.unwrap_or_default();
    let Some(&(Position(until), _)) = found.last() else { return };
    // Together they take no more room than one tool's result.
    let chars = agent.max_result_chars() / found.len();
    let is_wanted = |it: &Recalled| {
        log.clock.since(it.at) <= max_age && (it.taint.is_none() || !has_to_stay_clean(parts))
    };
    let recent = found.into_iter().map(|(_, it)| it).filter(is_wanted);
    let reports =
        recent.map(|it| Recalled { text: shorten(&it.text, chars).into(), ..it }).collect();
    log.record(open.id, Event::Recalled { reports, until });
}

/// Whether a tainted report would cost a run approvals. A job has no `/new`, so each run would hand
/// that taint to the next for ever.
fn has_to_stay_clean(TurnParts { open, agent, log, door, .. }: &TurnParts) -> bool {
    let settings = &agent.settings;
    let Some(guard) = settings.guard.as_ref().filter(|_| open.trigger.is_unattended()) else {
        return false;
    };
    let is_guarded =
        |tool: &Arc<Tool>| ToolPolicy::of(tool, settings).is_some_and(|it| it.is_guarded());
    log.read(|state| state.history.taints.untrusted(guard).next().is_none())
        && door.allowed(&open.trigger.principal, agent).allowed.tools.iter().any(is_guarded)
}
