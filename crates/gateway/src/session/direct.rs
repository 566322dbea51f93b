//! Calls that a person or an outside agent makes without a model. They run beside the turn.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::owner::Owner;
use super::{Session, Speech};
use crate::audience::Audience;
use crate::door::{self, Caller, Landed, Mishap, NAME_CHARS, Origin};
use crate::ending::Trouble;
use crate::outside::ClientCallResult;
use crate::state::OpenTurn;
use crate::turn::{Cause, Control};
use crate::types::{EndingKind, Event, Limit, Rank, Settings, TurnId, command};
use crate::util::text::shorten;
use crate::wording;

/// Direct calls that one session may have under way.
const MAX_DIRECT: usize = 1024;

/// A call from an `/mcp` client.
pub(crate) struct ClientCall {
    pub(crate) tool: String,
    pub(crate) arguments: String,
    /// Cancelled when the client stops waiting.
    pub(crate) abandoned: CancellationToken,
    pub(crate) reply: oneshot::Sender<ClientCallResult>,
}

struct Order {
    id: TurnId,
    tool: String,
    arguments: String,
    payer: String,
    /// The `/tool` message; none for a client.
    command: Option<OpenTurn>,
    /// It was given before a restart, when its server may have been up.
    is_resumed: bool,
    abandoned: CancellationToken,
}

pub(super) struct Direct {
    pub(super) control: Arc<Control>,
    waiter: Option<Waiter>,
    task: AbortOnDropHandle<Result<Landed, Cause>>,
}

pub(super) struct Waiter {
    id: TurnId,
    tool: String,
    began: Instant,
    /// None for `/tool`, whose message gets an ending instead.
    client: Option<oneshot::Sender<ClientCallResult>>,
}

pub(super) struct Finished(Waiter, Result<Landed, Cause>);

impl Future for Direct {
    type Output = Option<Finished>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let joined = ready!(self.task.poll_unpin(context));
        Poll::Ready(self.waiter.take().map(|waiter| {
            let result = joined.unwrap_or_else(|_panic| {
                let mishap = Mishap::unknown("the gateway hit a fault of its own");
                Ok(mishap.outcome(&waiter.tool, waiter.began.elapsed()).into())
            });
            Finished(waiter, result)
        }))
    }
}

impl Owner<'_> {
    /// `/tool NAME JSON`. Returns the reply, unless a call has started that will give one.
    pub(super) fn tool_command(&mut self, turn: &OpenTurn) -> Option<String> {
        let Some((tool, arguments)) = command::tool_call(&turn.message.text) else {
            return Some(wording::TOOL_USAGE.into());
        };
        if self.session.shared.rank(&turn.message, &turn.membership) < Some(Rank::Trusted) {
            return Some(wording::NOT_TRUSTED.into());
        }
        if let Some(outcome) = &turn.tally.last_outcome {
            // It ended, or was cut off, before a restart.
            return Some(wording::direct_result(outcome));
        }
        if self.is_stale(turn) {
            return Some(wording::failure(turn.id, &Trouble::Stale, &turn.tally));
        }
        if self.direct.len() >= MAX_DIRECT {
            return Some(wording::TOO_MANY_CALLS.into());
        }
        let order = Order {
            id: turn.id,
            tool: tool.into(),
            arguments: arguments.into(),
            payer: turn.message.payer(),
            command: Some(turn.clone()),
            is_resumed: turn.received_at < self.session.shared.started_at(),
            abandoned: CancellationToken::new(),
        };
        self.start_direct(order, None);
        None
    }

    pub(super) fn client_call(
        &mut self,
        ClientCall { tool, arguments, abandoned, reply }: ClientCall,
    ) {
        if self.direct.len() >= MAX_DIRECT {
            _ = reply.send(ClientCallResult::unsent(&tool, wording::TOO_MANY_CALLS));
            return;
        }
        let (id, payer) = (TurnId::random(), self.session.id.to_string());
        self.session.record(id, Event::Requested { tool: shorten(&tool, NAME_CHARS).into() });
        self.start_direct(
            Order { id, tool, arguments, payer, command: None, is_resumed: false, abandoned },
            Some(reply),
        );
    }

    fn start_direct(&mut self, order: Order, client: Option<oneshot::Sender<ClientCallResult>>) {
        let session = Arc::clone(&self.session);
        let settings = session.shared.settings();
        session.close_episode_if_due(None);
        let control = Arc::new(Control::new(&session.token, &settings.turn));
        let (id, tool) = (order.id, order.tool.clone());
        let waiter = Some(Waiter { id, tool, began: Instant::now(), client });
        let task =
            self.session.tasks.spawn(carry_out(order, session, settings, Arc::clone(&control)));
        self.direct.push(Direct { control, waiter, task: AbortOnDropHandle::new(task) });
    }

    pub(super) async fn finish_direct(&self, Finished(waiter, result): Finished) {
        let (session, cause) = (&self.session, result.as_ref().err().copied());
        let Landed { outcome, raw } = result.unwrap_or_else(|cause| {
            let mut outcome =
                Mishap::unknown("it was cancelled").outcome(&waiter.tool, waiter.began.elapsed());
            outcome.limit = cause.limit();
            outcome.into()
        });
        if let Some(client) = waiter.client {
            session.close_episode_if_due(None);
            // A refusal need not wait for the calls admitted before it, and so for the stored report.
            let due = session.read(|state| state.episode.ended().is_some())
                || outcome.limit.and_then(Limit::reason).is_some();
            _ = client.send(ClientCallResult {
                outcome,
                raw,
                report: due.then(|| session.report()),
            });
        } else if !matches!(cause, Some(Cause::Stop | Cause::Shutdown)) {
            // Otherwise the command that stopped it ends it, or the next start of the process does.
            let text = wording::direct_result(&outcome);
            session
                .end(waiter.id, EndingKind::Command, outcome.limit, Speech::Markdown(text))
                .await;
        }
    }
}

async fn carry_out(
    order: Order,
    session: Arc<Session>,
    settings: Arc<Settings>,
    control: Arc<Control>,
) -> Result<Landed, Cause> {
    let asker = order.command.as_ref().map(OpenTurn::asker);
    let work = async {
        session.commit().await;
        if order.is_resumed {
            session.shared.wait_for_tool(&order.tool, Instant::now(), &[]).await;
        }
        let all = session.shared.discovered().await;
        let caller = Caller {
            session: &session,
            turn: order.id,
            origin: Origin::Direct,
            payer: &order.payer,
            asker,
            control: &control,
            settings: &settings,
            catalogue: &Audience::of(&session, asker).view_of(all, &settings),
        };
        door::call(&caller, 0, &order.tool, &order.arguments).await
    };
    let typing = async {
        match asker {
            Some(asker) => session.platform.keep_typing(&asker.message.place, &control).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        cause = control.cancelled() => Err(cause),
        () = order.abandoned.cancelled() => Err(Cause::Stop),
        landed = work => Ok(landed),
        never = typing => match never {},
    }
}
