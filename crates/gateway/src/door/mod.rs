//! The one door: every tool call is admitted, counted, timed and recorded here.

mod flight;
mod outcome;
pub(crate) mod policy;

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use crate::event::{CallIntent, Event, Millis, Outcome, OutcomeKind};
use crate::journal::TurnId;
use crate::session::Session;
use crate::settings::Settings;
use crate::text::Span;
use crate::tools::{Arguments, Catalogue, Tool};
use crate::turn::Control;
use flight::Flight;
use outcome::Mishap;
use policy::Policy;

/// Who calls, and under which snapshots.
pub(crate) struct Caller<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) turn: TurnId,
    pub(crate) control: &'a Control,
    pub(crate) settings: &'a Settings,
    pub(crate) catalogue: &'a Catalogue,
}

/// Makes the turn's call number `call`, or refuses it. Either way the journal gets its outcome.
pub(crate) async fn call(caller: &Caller<'_>, call: usize, name: &str, arguments: &str) {
    let began = Instant::now();
    if let Err(mishap) = admit_and_send(caller, call, name, arguments).await {
        let (outcome, took) = (mishap.outcome(name, began.elapsed()), began.elapsed().into());
        caller.session.record(caller.turn, Event::CallEnded { call, outcome, took });
    }
}

async fn admit_and_send(
    caller: &Caller<'_>,
    call: usize,
    name: &str,
    arguments: &str,
) -> Result<Outcome, Mishap> {
    let tool = caller.catalogue.find(name).ok_or_else(Mishap::no_such_tool)?;
    let arguments = parse(arguments)?;
    let policy = Policy::of(tool, caller.settings);
    if caller.control.is_past_last_call() {
        return Err(Mishap::refused("The time for tool calls is over."));
    }
    let _hold = policy.timeout.map(|_| caller.control.hold_deadline());
    await_server(caller, tool, &policy).await?;

    let calls = caller.session.read(|state| state.turn(caller.turn).map(|turn| turn.tally.calls));
    if calls.is_none_or(|calls| calls >= caller.settings.turn.max_tool_calls) {
        return Err(Mishap::refused("The limit on tool calls for this request is reached."));
    }
    let (server, effect) = (tool.server.clone(), policy.effect);
    let intent = Arc::new(CallIntent { tool: tool.name.clone(), server, arguments, effect });
    Ok(Flight::admit(caller, call, intent).fly(Arc::clone(tool), policy).await)
}

fn parse(arguments: &str) -> Result<Arguments, Mishap> {
    // Models write nothing, or `null`, for a tool without parameters.
    if arguments.trim().is_empty() {
        return Ok(Arguments::new());
    }
    let parsed: Result<Option<Arguments>, _> = serde_json::from_str(arguments);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        Mishap::new(OutcomeKind::Invalid, format!("The arguments must be a JSON object: {error}."))
    })
}

/// Waiting for a server to start costs the call none of its allowance.
async fn await_server(caller: &Caller<'_>, tool: &Tool, policy: &Policy) -> Result<(), Mishap> {
    let mut until = Instant::now() + policy.connect_timeout;
    if policy.timeout.is_none() {
        until = until.min(caller.control.last_call());
    }
    let limit = until - Instant::now();
    let too_slow = |_| {
        Mishap::not_sent(&format!("its server did not start in {}", Span(limit))).at_limit(limit)
    };
    let ready =
        timeout_at(until, caller.session.shared.tools.ready(tool)).await.map_err(too_slow)?;
    ready.map_err(|reason| Mishap::not_sent(&reason))
}

/// Gives an outcome to each call that was out when the process last ended.
pub(crate) fn close_calls_cut_off(session: &Session) {
    for ((turn, call), intent) in session.read(|state| state.calls_out.clone()) {
        let took = Millis::default();
        let outcome = Mishap::unknown("the gateway restarted").outcome(&intent.tool, took.into());
        session.record(turn, Event::CallEnded { call, outcome, took });
    }
}
