//! A call that may write is not cancelled when it times out: it gets one more allowance, owned by
//! the session, since its result is the only way to learn whether it took effect.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Landed;
use super::flight::Manifest;
use super::flights::Overtime;
use crate::event::Event;
use crate::state::repeats::CallKey;
use crate::tools::Called;
use crate::wording;

pub(super) fn leave_running(manifest: Manifest, call: BoxFuture<'static, Called>) {
    let (session, id, key) =
        (Arc::clone(&manifest.session), manifest.id, CallKey::of(&manifest.intent));
    let stop = session.token.child_token();
    let (tool, interruptible) = (manifest.intent.tool.clone(), manifest.policy.interruptible);
    let overtime = Overtime { tool, interruptible, stop: stop.clone() };
    let seat = session.flights.list(id, key, Some(overtime), linger(manifest, call, stop).boxed());
    session.spawn(seat.map(drop));
}

async fn linger(
    manifest: Manifest,
    call: BoxFuture<'static, Called>,
    stop: CancellationToken,
) -> Landed {
    let Manifest { session, id: (turn, number), intent, policy, place, .. } = &manifest;
    let began = Instant::now();
    let mut called = tokio::select! {
        biased;
        () = stop.cancelled() => Called::Unknown("it was cancelled".into()),
        called = timeout(policy.allowance(), call) => called.unwrap_or_else(|_| {
            Called::Unknown("no reply came in twice its time, and it was cancelled".into())
        }),
    };
    let files = called.take_files();
    let mut landed = manifest.read(called, began);
    manifest.store(files, &mut landed.outcome).await;
    // One seat is the session's own.
    let joined = session.flights.unlist(manifest.id) > 1;
    let (intent, outcome) = (Arc::clone(intent), landed.outcome.clone());
    let line =
        (outcome.is_reply() && !joined).then(|| wording::finished_late(&intent.tool, &outcome));
    let took = began.elapsed().into();
    session.record(*turn, Event::LateOutcome { call: *number, intent, outcome, took, joined });
    if let (Some(line), Some(place)) = (line, place) {
        session.announce(place, &line);
    }
    landed
}
