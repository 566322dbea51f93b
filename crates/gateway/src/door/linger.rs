//! A call that may write is not cancelled when it times out: it gets one more allowance, owned by
//! the session, since its result is the only way to learn whether it took effect.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::flight::Manifest;
use super::flights::Overtime;
use super::{Landed, Mishap};
use crate::ports::Called;
use crate::session::Session;
use crate::types::{CallKey, Event, Millis};
use crate::wording;

pub(super) fn leave_running(manifest: &Manifest, call: BoxFuture<'static, Called>) {
    let Manifest { session, intent, policy, asker, .. } = manifest;
    let (stop, stopped) = oneshot::channel();
    let interrupter = if policy.interruptible { asker.clone() } else { None };
    let overtime = Overtime { tool: intent.tool.clone(), interrupter, stop };
    let work = linger(manifest.clone(), call, stopped).boxed();
    let seat = session.flights.list(manifest, CallKey::of(intent), Some(overtime), work);
    session.spawn(seat.map(drop));
}

/// However it ends, the journal, the history and the chat hear of it.
async fn linger(
    manifest: Manifest,
    call: BoxFuture<'static, Called>,
    stopped: oneshot::Receiver<bool>,
) -> Landed {
    let Manifest { session, id: (turn, number), intent, policy, place, .. } = &manifest;
    let began = Instant::now();
    let mut stopped = stopped.fuse();
    let cancelled = || Called::Unknown("it was cancelled".into());
    let (mut called, tells_chat) = tokio::select! {
        biased;
        Ok(tells_chat) = &mut stopped => (cancelled(), tells_chat),
        () = session.token.cancelled() => (cancelled(), true),
        called = timeout(policy.allowance(), call) => {
            let given_up = "no reply came in twice its time, and it was cancelled";
            (called.unwrap_or_else(|_| Called::Unknown(given_up.into())), true)
        }
    };
    let files = called.take_files();
    let mut landed = manifest.read(called, began);
    // A full disk takes no file, and a `forget` that makes room must not be followed by this entry.
    tokio::select! {
        biased;
        _ = timeout(policy.allowance(), manifest.store(files, &mut landed.outcome)) => {}
        Ok(_) = &mut stopped => {}
    }
    // One seat is the session's own.
    let joined = session.flights.unlist(manifest.id) > 1;
    let (intent, outcome) = (Arc::clone(intent), landed.outcome.clone());
    let line = wording::ended_late(&intent.tool, &outcome);
    let took = began.elapsed().into();
    let remembered = session.read(|state| state.history.has(*turn));
    session.record(
        *turn,
        Event::LateOutcome { call: *number, intent, outcome, took, joined, remembered },
    );
    if tells_chat
        && !joined
        && let Some(place) = place
    {
        session.announce(place, &line);
    }
    landed
}

/// Ends the calls that had been left running when the process last ended.
pub(super) fn close_cut_off(session: &Arc<Session>) {
    for ((turn, call), (intent, place)) in session.read(|state| state.left_running.clone()) {
        let outcome =
            Mishap::unknown("the gateway restarted").outcome(&intent.tool, Duration::ZERO);
        let line = wording::ended_late(&intent.tool, &outcome);
        let took = Millis::default();
        let remembered = session.read(|state| state.history.has(turn));
        session.record(
            turn,
            Event::LateOutcome { call, intent, outcome, took, joined: false, remembered },
        );
        if let Some(place) = place {
            session.announce(&place, &line);
        }
    }
}
