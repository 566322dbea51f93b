//! What a turn checks and waits for before its first step.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::NOTABLE_WAIT;
use super::{Ending, TurnParts, maker};
use crate::runtime::{Phase, Slot};
use crate::state::{JOIN_WAIT, Next};
use crate::toolset::Toolset;
use crate::types::{Catalogue, Event, Health, MAX_CALL_TURNS, Rank, TurnError};

/// After this many interrupts in a row a turn waits for a lull. Otherwise each message of a flood
/// would cost a request.
const MAX_INTERRUPTS: usize = 10;
/// A turn whose slot comes with less time left makes no request, which would only be cut off and
/// charged. A short `turn.timeout` lowers it.
const MIN_USEFUL_TIME: Duration = Duration::from_secs(5);

pub(super) struct Prepared {
    pub(super) allowed: Arc<Toolset>,
    pub(super) slot: HeldSlots,
    /// The episode was over before this turn began, so the turn answers without tools.
    pub(super) is_episode_over: bool,
}

/// A turn's slot, after the one that a run or a hook needs besides.
pub(super) type HeldSlots = (Option<Slot>, Slot);

/// The error is the ending of a turn that is not to work at all.
pub(super) async fn prepare(parts: &TurnParts) -> Result<Prepared, Ending> {
    let TurnParts { open, agent, log, budgets, door, router, permissions, .. } = parts;
    let principal = &open.trigger.principal;
    wait_for_rest_of_input(parts).await;
    // These limits do not stop a resumed turn, which was within them when it began.
    let is_fresh = !open.tally.has_begun();
    if is_fresh && let Some(limit) = budgets.limit_on_requests(&principal.payer()) {
        return Err(Ending::Failed(TurnError::OverBudget(limit)));
    }
    // The report of a background call belongs to a turn that was counted.
    let is_exempt =
        open.trigger.ended_call().is_some() || permissions.rank(principal) == Some(Rank::Admin);
    if is_fresh && !open.tally.is_counted && !is_exempt {
        budgets.count_turn(open.id, &principal.payer()).map_err(Ending::Failed)?;
    }
    let is_episode_over = is_fresh && budgets.report().reason.is_some();
    // No work begins before the turn's start is stored, so that every crash in it is counted.
    log.commit().await;

    let began = Instant::now();
    if open.tally.has_asked || open.tally.has_begun() {
        Box::pin(wait_for_earlier_servers(parts)).await;
    }
    router.wait_for_discovery().await;
    router.renew_old_lists();
    // Without tools, the turn cannot start yet another. The session's count stops calls that
    // multiply, and the trigger's a chain that other people's messages come between.
    let is_last_in_a_row =
        log.read(|state| state.call_turns).max(open.trigger.call_turns()) >= MAX_CALL_TURNS;
    let allowed = if is_last_in_a_row { Arc::default() } else { door.allowed(principal, agent) };
    let discovery = began.elapsed();
    let slot = wait_for_slot(parts).await;
    let waited = began.elapsed();
    let unconnected = allowed.allowed.unconnected();
    if waited >= NOTABLE_WAIT || !unconnected.is_empty() {
        let slot = waited.saturating_sub(discovery).into();
        log.record(open.id, Event::Delayed { discovery: discovery.into(), slot, unconnected });
    }
    let slot = slot.map_err(Ending::Failed)?;
    if !permissions.allows(principal) {
        return Err(maker::refusal(parts).map_or(Ending::Stopped, Ending::Failed));
    }
    Ok(Prepared { allowed, slot, is_episode_over })
}

/// Gives the next message of an album, a split paste or a flood the time to interrupt this turn.
async fn wait_for_rest_of_input(TurnParts { open, log, .. }: &TurnParts) {
    let is_flooded = log.read(|state| state.interrupted >= MAX_INTERRUPTS);
    if open.trigger.input.extras.more_follows || is_flooded {
        sleep(JOIN_WAIT.saturating_sub(log.clock.since(open.received_at))).await;
    }
}

/// A resumed turn waits for the servers that it had, so that it goes on with the same tools. Any
/// other waits for those that are starting.
pub(super) async fn wait_for_earlier_servers(parts: &TurnParts) {
    let TurnParts { open, agent, deadline, log, router, .. } = parts;
    let tally = &open.tally;
    let began = Instant::now();
    // A server that the turn may never call must leave it the time to answer.
    let patience = deadline.time_left() / 2;
    let servers = agent.settings.servers.iter();
    for (name, server) in servers.filter(|(name, _)| agent.settings.may_use_server(name)) {
        if tally.by_tool.iter().any(|(_, used)| used.server == *name) {
            let is_listed = |now: &Catalogue| now.tools.iter().any(|tool| tool.server == *name);
            router.wait_for(began + server.connect_timeout, is_listed).await;
        } else if !tally.went_without.contains(name) {
            let starting = (name.clone(), Health::Connecting);
            let was_tried = |now: &Catalogue| !now.servers.contains(&starting);
            router.wait_for(began + server.connect_timeout.min(patience), was_tried).await;
        }
    }
    if let Next::Call(calls) = log.read(|state| state.history.next()) {
        for (_, call) in calls {
            router.wait_for_tool(&call.name, &agent.settings, began, &tally.went_without).await;
        }
    }
}

/// The error says that the slot came too late to be of use.
pub(super) async fn wait_for_slot(parts: &TurnParts) -> Result<HeldSlots, TurnError> {
    let TurnParts { open, agent, deadline, progress, slots, unattended_slots, .. } = parts;
    let began = Instant::now();
    progress.enter(Phase::WaitingForSlot);
    let unattended =
        if open.trigger.is_unattended() { Some(unattended_slots.acquire().await) } else { None };
    let slot = slots.acquire().await;
    let useful = MIN_USEFUL_TIME.min(agent.settings.turn.reserve() / 2);
    if began.elapsed() >= NOTABLE_WAIT && deadline.time_left() < useful {
        return Err(TurnError::NoSlot);
    }
    Ok((unattended, slot))
}
