//! A call that may write is not cancelled when it times out: it gets one more allowance, owned by
//! the session, since its result is the only way to learn whether it took effect.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::in_flight::DetachedCall;
use super::running::CallInfo;
use super::{CallResult, outcome};
use crate::delivery::{Delivery, wording};
use crate::ports::Called;
use crate::runtime::SessionLog;
use crate::types::{CallKey, Event, Millis};

pub(super) fn detach(info: CallInfo, call: BoxFuture<'static, Called>) {
    let (stop, stopped) = oneshot::channel();
    let interrupter = match info.context.principal.requester() {
        Some(requester) if info.policy.interruptible => Some(requester.user.clone()),
        _ => None,
    };
    let detached = DetachedCall { tool: info.intent.tool.clone(), interrupter, stop };
    let door = Arc::clone(&info.door);
    let handle = door.in_flight.list(
        info.id(),
        CallKey::of(&info.intent),
        info.is_out.subscribe(),
        Some(detached),
        run(info, call, stopped).boxed(),
    );
    door.tasks.spawn(handle.map(drop));
}

/// However the call ends, the journal, the history and the chat learn of it.
async fn run(
    info: CallInfo,
    call: BoxFuture<'static, Called>,
    stopped: oneshot::Receiver<bool>,
) -> CallResult {
    let CallInfo { door, context, number, intent, policy, .. } = &info;
    let began = Instant::now();
    let mut stopped = stopped.fuse();
    let cancelled = || Called::Unknown("it was cancelled".into());
    let (mut called, tells_chat) = tokio::select! {
        biased;
        Ok(tells_chat) = &mut stopped => (cancelled(), tells_chat),
        () = door.tasks.halt.cancelled() => (cancelled(), true),
        called = timeout(policy.allowance(), call) => {
            let given_up = "no reply came in twice its time, and it was cancelled";
            (called.unwrap_or_else(|_| Called::Unknown(given_up.into())), true)
        }
    };
    let files = called.take_files();
    let mut result = info.result_of(called, began);
    // A full disk takes no file, and a `forget` that makes room must not be followed by this entry.
    tokio::select! {
        biased;
        _ = timeout(policy.allowance(), info.store_files(files, &mut result.outcome)) => {}
        Ok(_) = &mut stopped => {}
    }
    // One handle is the session's own.
    let joined = door.in_flight.unlist(info.id()) > 1;
    let late = Event::LateOutcome {
        call: *number,
        intent: Arc::clone(intent),
        outcome: result.outcome.clone(),
        took: began.elapsed().into(),
        joined,
        remembered: door.log.read(|state| state.history.has(context.turn)),
    };
    door.log.record(context.turn, late);
    if tells_chat
        && !joined
        && let Some(place) = &context.place
    {
        door.delivery.announce(place, &wording::ended_late(&intent.tool, &result.outcome));
    }
    result
}

/// Ends the calls that were detached when the process last ended.
pub(super) fn close_cut_off(log: &SessionLog, delivery: &Delivery) {
    for ((turn, call), (intent, place)) in log.read(|state| state.left_running.clone()) {
        let outcome = outcome::of_restart(&intent.tool);
        let line = wording::ended_late(&intent.tool, &outcome);
        let took = Millis::default();
        let remembered = log.read(|state| state.history.has(turn));
        log.record(
            turn,
            Event::LateOutcome { call, intent, outcome, took, joined: false, remembered },
        );
        if let Some(place) = place {
            delivery.announce(&place, &line);
        }
    }
}
