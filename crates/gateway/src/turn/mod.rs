//! One turn: ask the model, run its calls, and go round until there is an answer.
//!
//! Every await here may be abandoned. Dropping the work is what cancels the model's stream and the
//! calls, and what stops typing.

mod ask;
mod context;
mod control;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use crate::door::{self, Caller};
use crate::ending::{Ending, Trouble};
use crate::event::{Event, Limit};
use crate::journal::{Hazard, TurnId};
use crate::model::ToolCall;
use crate::session::Session;
use crate::settings::Settings;
use crate::state::OpenTurn;
use crate::state::history::Next;
use crate::state::tally::Tally;
use crate::tools::Catalogue;
pub(crate) use control::{Cause, Control, Phase};

/// How long after start-up a new turn may still wait for discovery.
const DISCOVERY_GRACE: Duration = Duration::from_secs(2);

struct Turn<'a> {
    id: TurnId,
    session: &'a Arc<Session>,
    control: &'a Control,
    settings: &'a Settings,
    catalogue: Arc<Catalogue>,
}

pub(crate) async fn run(
    session: Arc<Session>,
    settings: Arc<Settings>,
    open: OpenTurn,
    control: Arc<Control>,
) -> Ending {
    let work = async {
        session.secure(Hazard::Crash).await;
        let catalogue = discovered(&session, &settings, &open.tally).await;
        control.enter(Phase::Waiting);
        let _slot = session.shared.slots.acquire().await;
        Turn { id: open.id, session: &session, control: &control, settings: &settings, catalogue }
            .work()
            .await
    };
    tokio::select! {
        biased;
        cause = control.cancelled() => match cause {
            Cause::Interrupt => Ending::Interrupted,
            Cause::Stop => Ending::Stopped,
            Cause::Shutdown => Ending::Suspended,
            Cause::Deadline if control.phase() == Phase::Waiting => Ending::Failed(Trouble::Crowded),
            Cause::Deadline => Ending::Failed(Trouble::Deadline),
        },
        ending = work => ending,
        never = session.platform.keep_typing(&open.message.place) => match never {},
    }
}

/// The catalogue, after a short wait for servers that are still starting. A resumed turn waits
/// longer for those that it had used.
async fn discovered(session: &Session, settings: &Settings, tally: &Tally) -> Arc<Catalogue> {
    let mut catalogue = session.shared.tools.catalogue();
    let began = Instant::now();
    let grace = session.shared.started + DISCOVERY_GRACE;
    if began < grace {
        _ = timeout_at(grace, catalogue.wait_for(|now| now.is_settled())).await;
    }
    for (_, used) in tally.by_tool.iter() {
        let Some(server) = settings.servers.get(&used.server) else { continue };
        let listed = |now: &Arc<Catalogue>| now.tools.iter().any(|tool| tool.server == used.server);
        _ = timeout_at(began + server.connect_timeout, catalogue.wait_for(listed)).await;
    }
    Arc::clone(&catalogue.borrow())
}

impl Turn<'_> {
    /// Each step is chosen from the history, so a resumed turn goes on where it was.
    async fn work(&self) -> Ending {
        loop {
            match self.session.read(|state| state.history.next()) {
                Next::Answer(reply) => return Ending::Answered(reply),
                Next::Call(calls) => self.call_tools(calls).await,
                Next::Ask => {
                    if let Err(trouble) = self.ask().await {
                        return Ending::Failed(trouble);
                    }
                }
            }
        }
    }

    async fn call_tools(&self, calls: Vec<(usize, ToolCall)>) {
        let known = calls.iter().filter_map(|(_, call)| self.catalogue.find(&call.name));
        let mut tools: Vec<_> = known.map(|tool| tool.name.clone()).collect();
        tools.sort();
        tools.dedup();
        self.control.enter(Phase::Calling(tools));
        let caller = Caller {
            session: self.session,
            turn: self.id,
            control: self.control,
            settings: self.settings,
            catalogue: &self.catalogue,
        };
        let calls =
            calls.iter().map(|(n, call)| door::call(&caller, *n, &call.name, &call.arguments));
        join_all(calls).await;
    }

    /// The limit that forbids further calls, recorded the first time that one does.
    fn concluding(&self) -> Option<Limit> {
        let limits = &self.settings.turn;
        let (recorded, rounds, calls) = self.session.read(|state| {
            let tally = &state.turn(self.id)?.tally;
            Some((tally.concluding, tally.rounds, tally.calls))
        })?;
        if recorded.is_some() {
            return recorded;
        }
        let limit = if rounds >= limits.max_rounds {
            Limit::Rounds
        } else if calls >= limits.max_tool_calls {
            Limit::ToolCalls
        } else if self.control.is_past_last_call() {
            Limit::Time
        } else {
            return None;
        };
        self.session.record(self.id, Event::Concluding(limit));
        Some(limit)
    }
}
