//! A call that goes on without its turn, owned by the session. No new message cancels it.
//!
//! A *background* call has let its turn go on, and its end starts another. A write that has *timed
//! out* gets one more allowance, since its result is the only way to learn whether it took effect,
//! and its end gets one line.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::in_flight::{CallId, DetachedCall};
use super::running::{CallInfo, wait_for_silence};
use super::{CallResult, Door, outcome};
use crate::delivery::wording;
use crate::ports::{Called, Measure};
use crate::state::LeftRunning;
use crate::types::{CallKey, Effect, Event, Outcome};

/// How long progress can keep a background call alive that has no timeout written.
const MAX_RENEWED: Duration = Duration::from_hours(1);

/// Why the wait for a detached call ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The call returned, or ran out of time.
    ByItself,
    Restart,
    Stopped {
        tells_chat: bool,
    },
}

pub(super) fn detach(
    info: CallInfo,
    left: LeftRunning,
    sent_at: Instant,
    call: BoxFuture<'static, Called>,
) {
    let (stop, stopped) = oneshot::channel();
    let detached = DetachedCall {
        intent: Arc::clone(&info.intent),
        is_in_background: left.asker.is_some(),
        sent_at,
        progress: Arc::clone(&info.progress),
        stop,
    };
    let door = Arc::clone(&info.door);
    let handle = door.in_flight.list(
        info.id(),
        CallKey::of(&info.intent),
        info.is_out.subscribe(),
        Some(detached),
        run(info, left, sent_at, call, stopped).boxed(),
    );
    door.tasks.spawn(handle.map(drop));
}

/// However the call ends, the journal, the history and the chat learn of it.
async fn run(
    info: CallInfo,
    left: LeftRunning,
    sent_at: Instant,
    call: BoxFuture<'static, Called>,
    stopped: oneshot::Receiver<bool>,
) -> CallResult {
    let CallInfo { door, policy, .. } = &info;
    let is_in_background = left.asker.is_some();
    let began = Instant::now();
    let mut stopped = stopped.fuse();
    let cancelled = || Called::Unknown("it was cancelled".into());
    let (mut called, mut end) = tokio::select! {
        biased;
        Ok(tells_chat) = &mut stopped => (cancelled(), End::Stopped { tells_chat }),
        () = door.tasks.halt.cancelled() => (cancelled(), End::Restart),
        called = call => (called, End::ByItself),
        reason = give_up(&info, is_in_background, sent_at) => {
            (Called::Unknown(reason.into()), End::ByItself)
        }
    };
    let files = called.take_files();
    let mut result = info.result_of(called, if is_in_background { sent_at } else { began });
    if is_in_background && end == End::Restart {
        result.outcome = outcome::of_restart(&info.intent.tool);
    }
    // A full disk takes no file, and a `forget` that makes room must not be followed by this entry.
    tokio::select! {
        biased;
        _ = timeout(policy.allowance(), info.store_files(files, &mut result.outcome)) => {}
        Ok(tells_chat) = &mut stopped => {
            // A timed-out write's reply has come, and is worth its line even now.
            end = End::Stopped { tells_chat: tells_chat || !is_in_background };
        }
    }
    // One handle is the session's own.
    let joined = door.in_flight.unlist(info.id()) > 1;
    let late = LateEnd { outcome: result.outcome.clone(), took: began.elapsed(), joined, end };
    record_end(door, info.id(), left, late);
    result
}

/// Returns the reason once the call has had all its time. In the background that is what it would
/// have had in its turn: one allowance for a read, and two for a write.
async fn give_up(info: &CallInfo, is_in_background: bool, sent_at: Instant) -> &'static str {
    let policy = &info.policy;
    if is_in_background {
        match policy.timeout {
            Some(written) => sleep_until(sent_at + written + info.progress.time_paused()).await,
            None => wait_for_silence(&info.progress, sent_at + MAX_RENEWED).await,
        }
        if policy.effect == Effect::Reads {
            return "no reply came in time, and it was cancelled";
        }
    }
    sleep(policy.allowance()).await;
    "no reply came in twice its time, and it was cancelled"
}

struct LateEnd {
    outcome: Outcome,
    took: Duration,
    /// A caller was waiting for it.
    joined: bool,
    end: End,
}

fn record_end(door: &Door, (turn, call): CallId, left: LeftRunning, ended: LateEnd) {
    let LeftRunning { intent, place, asker } = left;
    let LateEnd { outcome, took, joined, end } = ended;
    let name = &intent.tool;
    let starts_turn = asker.is_some() && !matches!(end, End::Stopped { .. });
    let notice = match asker {
        _ if starts_turn || joined || end == (End::Stopped { tells_chat: false }) => None,
        Some(_) => Some(wording::ended_in_background(name, outcome.kind)),
        None => Some(wording::ended_late(name, &outcome)),
    };
    door.log.measure(Measure::LateCall { tool: name, outcome: outcome.kind });
    let remembered = door.log.read(|state| state.history.has(turn));
    let took = took.into();
    let event = Event::LateOutcome { call, intent, outcome, took, joined, remembered, starts_turn };
    door.log.record(turn, event);
    if starts_turn {
        door.on_call_to_report.notify_one();
    }
    if let Some((place, notice)) = place.zip(notice) {
        door.delivery.announce(&place, &notice);
    }
}

/// Ends the calls that were detached when the process last ended.
pub(super) fn close_cut_off(door: &Door) {
    for (id, left) in door.log.read(|state| state.late_calls.running().clone()) {
        let outcome = outcome::of_restart(&left.intent.tool);
        let late = LateEnd { outcome, took: Duration::ZERO, joined: false, end: End::Restart };
        record_end(door, id, left, late);
    }
}
