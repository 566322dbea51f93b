//! The one door: every tool call is admitted, counted, timed and recorded here, whoever makes it.

mod admitted;
mod approval;
mod flight;
mod flights;
mod linger;
mod outcome;
mod unsent;

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use crate::audience::Audience;
use crate::ports::Measure;
use crate::session::Session;
use crate::state::Awaited;
use crate::turn::Control;
use crate::types::{
    Arguments, CallIntent, CallKey, Catalogue, Event, Limit, Membership, Message, Millis, Outcome,
    OutcomeKind, Settings, Tool, ToolPolicy, TurnId,
};
use crate::util::json_depth;
use crate::util::text::HumanDuration;
pub use admitted::Admitted;
use flight::Flight;
pub(crate) use flights::Flights;
use flights::Seat;
pub(crate) use outcome::{Mishap, NAME_CHARS};
use unsent::Unsent;

/// Who calls, and under which snapshots.
pub(crate) struct Caller<'a> {
    pub(crate) session: &'a Arc<Session>,
    pub(crate) turn: TurnId,
    pub(crate) origin: Origin,
    /// Whose daily spend it counts toward.
    pub(crate) payer: &'a str,
    /// None for an `/mcp` client.
    pub(crate) asker: Option<Asker<'a>>,
    pub(crate) control: &'a Control,
    pub(crate) settings: &'a Settings,
    pub(crate) catalogue: &'a Catalogue,
}

/// The person whose message a call is for.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) message: &'a Arc<Message>,
    pub(crate) membership: &'a Membership,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Model,
    /// `/tool` or `/mcp`.
    Direct,
}

/// An outcome, with the server's own result where one has just come.
#[derive(Clone, Debug)]
pub(crate) struct Landed {
    pub(crate) outcome: Outcome,
    pub(crate) raw: Option<Bytes>,
}

impl From<Outcome> for Landed {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, raw: None }
    }
}

/// What becomes of a valid call.
enum Passage {
    Replay(Outcome),
    Join(Seat),
    Send(Seat),
}

/// Makes the caller's call number `call`, or answers it without sending it. Either way the journal
/// gets its outcome.
pub(crate) async fn call(caller: &Caller<'_>, call: usize, name: &str, arguments: &str) -> Landed {
    let unsent = Unsent::new(caller, call, name);
    let request = match Request::read(caller, call, name, arguments) {
        Ok(request) => request,
        Err(invalid) => return unsent.end(Err(invalid)),
    };
    if caller.control.is_past_last_call() {
        return unsent.end(Err(Mishap::refused(Limit::Time)));
    }
    let hold = request.policy.timeout.map(|_| caller.control.hold_deadline());
    let passage = request.admit().await;
    drop(hold);
    let _shield = (!request.policy.interruptible).then(|| caller.control.defer_interrupts());
    match passage {
        // Its flight records the outcome, also if we stop waiting.
        Ok(Passage::Send(seat)) => request.follow(seat).await,
        Ok(Passage::Join(seat)) => {
            let unsent = unsent.join(&request.intent);
            unsent.end(request.wait(seat).await)
        }
        Ok(Passage::Replay(outcome)) => unsent.end(Ok(outcome.into())),
        Err(refusal) => unsent.end(Err(refusal)),
    }
}

/// A call that names a tool and has readable arguments.
struct Request<'a> {
    caller: &'a Caller<'a>,
    call: usize,
    tool: &'a Arc<Tool>,
    policy: ToolPolicy,
    intent: Arc<CallIntent>,
    key: CallKey,
}

impl<'a> Request<'a> {
    fn read(
        caller: &'a Caller<'a>,
        call: usize,
        name: &str,
        arguments: &str,
    ) -> Result<Self, Mishap> {
        let tool = caller.catalogue.find(name).ok_or_else(Mishap::no_such_tool)?;
        let policy = ToolPolicy::of(tool, caller.settings);
        let intent = Arc::new(CallIntent {
            tool: tool.name.clone(),
            server: tool.server.clone(),
            arguments: parse(arguments)?,
            effect: policy.effect,
            allowance: policy.allowance().into(),
            cost: policy.cost,
        });
        Ok(Self { caller, call, tool, policy, key: CallKey::of(&intent), intent })
    }

    async fn admit(&self) -> Result<Passage, Mishap> {
        if let Some(passage) = self.shortcut()? {
            return Ok(passage);
        }
        if self.is_crowded_out()
            && let Some(passage) = Box::pin(self.wait_behind_questions()).await?
        {
            return Ok(passage);
        }
        let (_place, approval) = match self.caller.asker {
            Some(asker) if self.policy.needs_approval => {
                (self.take_place(), Some(self.approval(asker).await?))
            }
            _ => (None, None),
        };
        self.await_server().await?;
        // Others may have passed meanwhile. From this check to the count, nobody else can.
        let _alone = self.caller.session.shared.door.lock();
        if let Some(passage) = self.shortcut()? {
            return Ok(passage);
        }
        if approval.is_some_and(|verdict| !self.caller.control.spend(&self.key, &verdict)) {
            let message = "The tool did not run: an identical call has used the approval.";
            return Err(Mishap::new(OutcomeKind::Denied, message));
        }
        Ok(Passage::Send(Flight::take_off(self)))
    }

    /// By the newest settings, which may not be those that the turn began with.
    fn check_access(&self) -> Result<(), Mishap> {
        let Caller { session, asker, .. } = *self.caller;
        let allowed = Audience::of(session, asker).may_use(self.tool, &session.shared.settings());
        allowed.then_some(()).ok_or_else(Mishap::no_such_tool)
    }

    /// The way to answer this call without sending it; an error if a limit forbids sending it.
    fn shortcut(&self) -> Result<Option<Passage>, Mishap> {
        let Caller { session, turn, origin, payer, settings, .. } = *self.caller;
        self.check_access()?;
        if let Some(seat) = session.flights.join(&self.key, self.policy.repeatable) {
            return Ok(Some(Passage::Join(seat)));
        }
        let known = session.read(|state| match origin {
            Origin::Model => state.repeats.recall(&self.key, self.policy.repeatable).cloned(),
            Origin::Direct => {
                let now = session.shared.clock.now();
                state.unknown_outcomes.recall(&self.key, self.policy.allowance(), now).cloned()
            }
        });
        let over_budget = session.budget_limit(payer, self.policy.cost);
        // Once a budget is spent, a direct caller is always told so.
        if let Some(outcome) = known.filter(|_| origin == Origin::Model || over_budget.is_none()) {
            return Ok(Some(Passage::Replay(outcome)));
        }
        let calls = session.read(|state| state.turn(turn).map_or(0, |turn| turn.tally.calls));
        let over_count = (calls >= settings.turn.max_tool_calls).then_some(Limit::ToolCalls);
        over_budget.or(over_count).map_or(Ok(None), |limit| Err(Mishap::refused(limit)))
    }

    /// Waiting for a server to start costs the call none of its allowance.
    async fn await_server(&self) -> Result<(), Mishap> {
        let now = Instant::now();
        let until = self.no_later_than(now + self.policy.connect_timeout);
        let ready = timeout_at(until, self.caller.session.shared.tools.ready(self.tool)).await;
        let too_slow = format!("its server did not start in {}", HumanDuration(until - now));
        let ready = ready.map_err(|_| Mishap::not_sent(&too_slow).after(until - now))?;
        ready.map_err(|reason| Mishap::not_sent(&reason))
    }

    /// Waits for the outcome. A written timeout keeps the deadline off for as long as its own timer
    /// bounds the call, and so not while the call waits for the disk.
    async fn follow(&self, seat: Seat) -> Landed {
        if self.policy.timeout.is_none() {
            return seat.await;
        }
        let mut is_out = seat.is_out();
        let hold_while_out = async {
            while is_out.wait_for(|is_out| *is_out).await.is_ok() {
                let _hold = self.caller.control.hold_deadline();
                _ = is_out.wait_for(|is_out| !is_out).await;
                if is_out.has_changed().is_err() {
                    break;
                }
            }
            pending().await
        };
        tokio::select! {
            biased;
            landed = seat => landed,
            landed = hold_while_out => landed,
        }
    }

    /// Waits for someone else's call, which its own allowance bounds.
    async fn wait(&self, seat: Seat) -> Result<Landed, Mishap> {
        if self.policy.timeout.is_some() {
            return Ok(self.follow(seat).await);
        }
        let landed = timeout_at(self.caller.control.last_call(), seat).await;
        landed.map_err(|_| Mishap::unknown("the identical call has not finished"))
    }

    /// Only a written timeout may carry a call past the turn's 80% mark.
    fn no_later_than(&self, moment: Instant) -> Instant {
        if self.policy.timeout.is_some() {
            moment
        } else {
            moment.min(self.caller.control.last_call())
        }
    }
}

fn parse(arguments: &str) -> Result<Arguments, Mishap> {
    // Models write nothing, or `null`, for a tool without parameters.
    if arguments.trim().is_empty() {
        return Ok(Arguments::new());
    }
    if json_depth::exceeds(arguments, json_depth::PORTABLE) {
        let message =
            format!("The arguments are nested over {} levels deep.", json_depth::PORTABLE);
        return Err(Mishap::new(OutcomeKind::Invalid, message));
    }
    let parsed: Result<Option<Arguments>, _> = serde_json::from_str(arguments);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let hint = if arguments.contains(['“', '”']) { " Use straight quotes." } else { "" };
        let message = format!("The arguments must be a JSON object: {error}.{hint}");
        Mishap::new(OutcomeKind::Invalid, message)
    })
}

/// Gives an outcome to each call that was out when the process last ended.
pub(crate) fn close_calls_cut_off(session: &Arc<Session>) {
    for ((turn, call), Awaited { intent, joined }) in session.read(|state| state.calls_out.clone())
    {
        let took = Millis::default();
        let outcome = Mishap::unknown("the gateway restarted").outcome(&intent.tool, took.into());
        let outcome = Outcome { repeat: joined, ..outcome };
        let (name, cost) = (&intent.tool, intent.cost);
        session.measure(if joined {
            Measure::Repeat { tool: name }
        } else {
            Measure::Call { tool: name, outcome: outcome.kind, took: None, cost }
        });
        session.record(turn, Event::CallEnded { call, outcome, took });
    }
    linger::close_cut_off(session);
}
