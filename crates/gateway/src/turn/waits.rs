//! What a turn waits for beside its own work: servers that are starting, a slot, and room in the
//! memory budget. Each wait is named in the turn's phase and in the journal.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Control, Phase, Turn};
use crate::ending::Trouble;
use crate::session::Session;
use crate::state::history::Next;
use crate::state::tally::Tally;
use crate::types::{Catalogue, Event, Health, Resource, Settings, TurnId};
use crate::util::memory::Reservation;

/// A shorter wait is not worth an entry in the journal.
pub(super) const NOTABLE_WAIT: Duration = Duration::from_millis(50);
/// A turn whose slot comes with less time left makes no request, which would only be cut off and
/// charged. A short `turn.timeout` lowers it.
const MIN_USEFUL_TIME: Duration = Duration::from_secs(5);

/// The catalogue. A resumed turn first waits for the servers that it had, so that it goes on with
/// the tools that it began with.
pub(super) async fn for_servers(
    session: &Session,
    settings: &Settings,
    tally: &Tally,
    control: &Control,
) -> Arc<Catalogue> {
    if tally.has_asked || tally.has_begun() {
        Box::pin(for_servers_it_had(session, settings, tally, control)).await;
    }
    session.shared.discovered().await
}

async fn for_servers_it_had(
    session: &Session,
    settings: &Settings,
    tally: &Tally,
    control: &Control,
) {
    let began = Instant::now();
    // A server that it may never call must leave it the time to answer.
    let patience = control.time_left() / 2;
    let mut catalogue = session.shared.tools.catalogue();
    for (name, server) in &settings.servers {
        if tally.by_tool.iter().any(|(_, used)| used.server == *name) {
            let listed = |now: &Arc<Catalogue>| now.tools.iter().any(|tool| tool.server == *name);
            _ = timeout_at(began + server.connect_timeout, catalogue.wait_for(listed)).await;
        } else if !tally.went_without.contains(name) {
            let starting = (name.clone(), Health::Connecting);
            let tried = |now: &Arc<Catalogue>| !now.servers.contains(&starting);
            let until = began + server.connect_timeout.min(patience);
            _ = timeout_at(until, catalogue.wait_for(tried)).await;
        }
    }
    if let Next::Call(calls) = session.read(|state| state.history.next()) {
        for (_, call) in calls {
            session.shared.wait_for_tool(&call.name, began, &tally.went_without).await;
        }
    }
}

/// Takes a slot for the turn. The error says that it came too late to be of use.
pub(super) async fn for_slot(
    session: &Session,
    settings: &Settings,
    control: &Control,
) -> Result<(), Trouble> {
    let began = Instant::now();
    control.enter(Phase::Waiting);
    control.keep_slot(session.shared.slots.acquire().await);
    let least = MIN_USEFUL_TIME.min(settings.turn.reserve() / 2);
    if began.elapsed() >= NOTABLE_WAIT && control.time_left() < least {
        return Err(Trouble::Crowded);
    }
    Ok(())
}

impl Turn<'_> {
    /// A wait for approval gives the slot back, and the next request needs one.
    pub(super) async fn regain_slot(&self) -> Result<(), Trouble> {
        if self.control.has_slot() {
            return Ok(());
        }
        let _timed = Timed::begin(self, Resource::Slot);
        for_slot(self.session, self.settings, self.control).await
    }

    pub(super) async fn reserve(&self, bytes: usize) -> Reservation {
        let _timed = Timed::begin(self, Resource::Memory);
        let phase = self.control.phase();
        self.control.enter(Phase::WaitingForMemory);
        let room = self.session.shared.memory.reserve(bytes).await;
        self.control.enter(phase);
        room
    }
}

/// Records a wait, however it ends.
struct Timed<'a> {
    session: &'a Session,
    turn: TurnId,
    resource: Resource,
    began: Instant,
}

impl<'a> Timed<'a> {
    fn begin(turn: &'a Turn<'_>, resource: Resource) -> Self {
        Self { session: turn.session, turn: turn.id, resource, began: Instant::now() }
    }
}

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        if took >= NOTABLE_WAIT {
            let waited = Event::Waited { resource: self.resource, took: took.into() };
            self.session.record(self.turn, waited);
        }
    }
}
