//! Calls that a person or an `/mcp` client makes without a model. They run beside the turn.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{ClientCall, ClientCallResult, Session, ending, queue};
use crate::delivery::keep_typing;
use crate::delivery::wording::{self, Reader};
use crate::door::{CallError, CallResult, Caller, NAME_CHARS, Origin, Verdicts};
use crate::policy::Agent;
use crate::runtime::{CancelCause, Deadline, Progress};
use crate::state::OpenTurn;
use crate::types::{Event, Limit, Place, Principal, TurnError, TurnId, command};
use crate::util::text::shorten;

/// Direct calls that one session may have under way.
const MAX_DIRECT: usize = 1024;

pub(super) struct DirectCalls<'a> {
    session: &'a Session,
    running: FuturesUnordered<RunningDirect>,
}

/// A direct call that is about to start.
struct DirectCall {
    id: TurnId,
    tool: String,
    arguments: String,
    principal: Principal,
    /// Where the `/tool` was written; none for a client.
    place: Option<Place>,
    agent: Arc<Agent>,
    /// The command was given before a restart, when its server may have been up.
    is_resumed: bool,
    abandoned: CancellationToken,
}

struct RunningDirect {
    deadline: Arc<Deadline>,
    /// Taken when the call ends.
    waiter: Option<Waiter>,
    task: AbortOnDropHandle<Result<CallResult, CancelCause>>,
}

struct Waiter {
    id: TurnId,
    tool: String,
    began: Instant,
    reader: Reader,
    /// None for `/tool`, whose message gets an ending instead.
    client: Option<oneshot::Sender<ClientCallResult>>,
}

/// A direct call that is over, and whose caller has yet to be told.
pub(super) struct EndedDirect(Waiter, Result<CallResult, CancelCause>);

impl<'a> DirectCalls<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self { session, running: FuturesUnordered::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// `/tool NAME JSON`. Returns the reply, unless a call has started that will give one.
    pub(super) fn start_for_command(
        &mut self,
        turn: &OpenTurn,
        agent: Arc<Agent>,
    ) -> Option<String> {
        let services = &self.session.services;
        let trigger = &turn.trigger;
        let Some((tool, arguments)) = command::tool_call(&trigger.input.text) else {
            return Some(wording::TOOL_USAGE.into());
        };
        if let Some(outcome) = &turn.tally.last_outcome {
            // The call ended, or was cut off, before a restart.
            return Some(wording::direct_result(outcome, services.reader(&trigger.principal)));
        }
        if queue::is_stale(self.session, turn) {
            let reader = services.reader(&trigger.principal);
            return Some(wording::failure(turn.id, &TurnError::Stale, &turn.tally, reader));
        }
        if self.running.len() >= MAX_DIRECT {
            return Some(wording::TOO_MANY_CALLS.into());
        }
        let call = DirectCall {
            id: turn.id,
            tool: tool.into(),
            arguments: arguments.into(),
            principal: trigger.principal.clone(),
            place: Some(trigger.place.clone()),
            agent,
            is_resumed: turn.received_at < services.started_at(),
            abandoned: CancellationToken::new(),
        };
        self.start(call, None);
        None
    }

    pub(super) fn start_for_client(&mut self, call: ClientCall) {
        let ClientCall { client, tool, arguments, abandoned, reply } = call;
        if self.running.len() >= MAX_DIRECT {
            _ = reply.send(ClientCallResult::not_sent(&tool, wording::TOO_MANY_CALLS));
            return;
        }
        let id = TurnId::random();
        self.session.log.record(id, Event::Requested { tool: shorten(&tool, NAME_CHARS).into() });
        let call = DirectCall {
            id,
            tool,
            arguments,
            principal: Principal::Client(client),
            place: None,
            agent: self.session.services.agents.default(),
            is_resumed: false,
            abandoned,
        };
        self.start(call, Some(reply));
    }

    fn start(&mut self, call: DirectCall, client: Option<oneshot::Sender<ClientCallResult>>) {
        let Session { services, budgets, tasks, .. } = self.session;
        budgets.close_episode_if_due(None);
        let deadline = Arc::new(Deadline::new(&tasks.halt, &call.agent.settings.turn));
        let waiter = Waiter {
            id: call.id,
            tool: call.tool.clone(),
            began: Instant::now(),
            reader: services.reader(&call.principal),
            client,
        };
        let task = tasks.spawn_with_handle(run(self.session, call, Arc::clone(&deadline)));
        self.running.push(RunningDirect { deadline, waiter: Some(waiter), task });
    }

    pub(super) fn cancel_all(&self, cause: CancelCause) {
        for call in &self.running {
            call.deadline.cancel(cause);
        }
    }

    /// The next call that ends. None if no call runs.
    pub(super) async fn ended(&mut self) -> Option<EndedDirect> {
        self.running.next().await.flatten()
    }

    pub(super) async fn finish(&self, EndedDirect(waiter, result): EndedDirect) {
        let Session { log, budgets, .. } = self.session;
        let cause = result.as_ref().err().copied();
        let CallResult { outcome, raw } = result.unwrap_or_else(|cause| {
            let cancelled = CallError::unknown("it was cancelled");
            let mut outcome = cancelled.outcome(&waiter.tool, waiter.began.elapsed());
            outcome.limit = cause.limit();
            outcome.into()
        });
        if let Some(client) = waiter.client {
            budgets.close_episode_if_due(None);
            // A refusal need not wait for the calls admitted before it, and so for the stored report.
            let is_due = log.read(|state| state.episode.ended().is_some())
                || outcome.limit.and_then(Limit::reason).is_some();
            let report = if is_due { Some(budgets.report()) } else { None };
            _ = client.send(ClientCallResult { outcome, raw, report });
        } else if !matches!(cause, Some(CancelCause::Stop | CancelCause::Shutdown)) {
            // Otherwise the command that stopped it ends it, or the next start of the process does.
            let reply = wording::direct_result(&outcome, waiter.reader);
            ending::answer_command(self.session, waiter.id, outcome.limit, reply).await;
        }
    }
}

impl Future for RunningDirect {
    type Output = Option<EndedDirect>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let joined = ready!(self.task.poll_unpin(context));
        let Some(waiter) = self.waiter.take() else { return Poll::Ready(None) };
        let result = joined.unwrap_or_else(|_panic| {
            let error = CallError::unknown("the gateway hit a fault of its own");
            Ok(error.outcome(&waiter.tool, waiter.began.elapsed()).into())
        });
        Poll::Ready(Some(EndedDirect(waiter, result)))
    }
}

fn run(
    session: &Session,
    call: DirectCall,
    deadline: Arc<Deadline>,
) -> impl Future<Output = Result<CallResult, CancelCause>> + use<> {
    let log = Arc::clone(&session.log);
    let door = Arc::clone(&session.door);
    let router = Arc::clone(&session.services.router);
    let platforms = Arc::clone(&session.services.platforms);
    async move {
        let DirectCall { id, tool, arguments, principal, place, agent, is_resumed, abandoned } =
            &call;
        let progress = Progress::new();
        let work = async {
            log.commit().await;
            if *is_resumed {
                router.wait_for_tool(tool, &agent.settings, Instant::now(), &[]).await;
            }
            router.wait_for_discovery().await;
            let caller = Caller {
                turn: *id,
                origin: Origin::Direct,
                principal,
                place: place.as_ref(),
                asker: None,
                agent,
                allowed: &door.allowed(principal, agent),
                deadline: &deadline,
                progress: &progress,
                verdicts: &Verdicts::default(),
            };
            door.call(&caller, 0, tool, arguments).await
        };
        let typing = async {
            match place {
                Some(place) => keep_typing(platforms.of(place), place, &progress).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            cause = deadline.cancelled() => Err(cause),
            () = abandoned.cancelled() => Err(CancelCause::Stop),
            result = work => Ok(result),
            never = typing => match never {},
        }
    }
}
