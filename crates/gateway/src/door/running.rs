//! One admitted call, from its intent in the journal to its outcome there.
//!
//! The intent is on the disk before the call goes out: committed for a read, and synced for anything
//! that may write. So after a crash the journal names every call that may have run. A call that
//! turns out not to be sent gets its charge back.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::in_flight::{CallHandle, CallId};
use super::pending::PendingCall;
use super::{Admitted, CallContext, CallError, CallResult, Door, detached, outcome};
use crate::ports::{Called, Measure, Tools};
use crate::types::{
    CallIntent, Cost, DEFAULT_ALLOWANCE, Effect, Event, Media, Outcome, OutcomeKind, Tool,
    ToolPolicy,
};

/// What is known about a call for as long as it runs, detached or not.
#[derive(Clone)]
pub(super) struct CallInfo {
    pub(super) door: Arc<Door>,
    pub(super) context: CallContext,
    pub(super) number: usize,
    pub(super) intent: Arc<CallIntent>,
    pub(super) policy: ToolPolicy,
    /// True while the call is at its server.
    pub(super) is_out: watch::Sender<bool>,
    max_chars: usize,
}

impl CallInfo {
    pub(super) fn id(&self) -> CallId {
        (self.context.turn, self.number)
    }

    /// Stores the files that a reply brought, and names each in `outcome` once it is stored.
    pub(super) async fn store_files(&self, files: Vec<Media>, outcome: &mut Outcome) {
        for file in files {
            self.is_out.send_replace(false);
            outcome.media.push(self.door.log.store_file(file).await);
        }
    }

    pub(super) fn result_of(&self, called: Called, since: Instant) -> CallResult {
        let error = match called {
            Called::Done(output) => {
                let outcome = outcome::of_reply(&output, self.max_chars);
                return CallResult { outcome, raw: output.raw };
            }
            Called::NotSent(reason) => CallError::not_sent(&reason),
            Called::Unknown(reason) => CallError::unknown(&reason),
        };
        error.outcome(&self.intent.tool, since.elapsed()).into()
    }
}

/// Dropping it cancels the call, and records that.
pub(super) struct RunningCall {
    info: CallInfo,
    payer: String,
    tool_cutoff: Instant,
    sent_at: Option<Instant>,
    /// The reply, while its files are being stored.
    reply: Option<CallResult>,
    is_finished: bool,
}

impl RunningCall {
    /// For a call that the budgets have just admitted. It goes out when its handle is awaited.
    pub(super) fn start(call: &PendingCall<'_>) -> CallHandle {
        let PendingCall { door, caller, number, policy, .. } = *call;
        let context = CallContext {
            session: door.log.id.clone(),
            turn: caller.turn,
            principal: caller.principal.clone(),
            place: caller.place.cloned(),
        };
        let is_out = watch::Sender::new(false);
        let watched = is_out.subscribe();
        let running = Self {
            info: CallInfo {
                door: Arc::clone(door),
                context,
                number,
                intent: Arc::clone(&call.intent),
                policy,
                is_out,
                max_chars: caller.agent.max_result_chars(),
            },
            payer: call.payer.clone(),
            tool_cutoff: caller.deadline.tool_cutoff(),
            sent_at: None,
            reply: None,
            is_finished: false,
        };
        let id = running.info.id();
        let work = running.run(Arc::clone(call.source), Arc::clone(call.tool)).boxed();
        door.in_flight.list(id, call.key.clone(), watched, None, work)
    }

    async fn run(mut self, source: Arc<dyn Tools>, tool: Arc<Tool>) -> CallResult {
        if !self.store_intent().await {
            let error = CallError::not_sent("the gateway's disk was too slow to record it");
            return self.finish(error.outcome(&tool.name, Duration::ZERO).into());
        }
        self.info.is_out.send_replace(true);
        let sent_at = *self.sent_at.insert(Instant::now());
        let progress = Arc::new(Notify::new());
        let admitted = Admitted {
            tool,
            arguments: self.info.intent.arguments.clone(),
            context: self.info.context.clone(),
            progress: Arc::clone(&progress),
            max_chars: self.info.max_chars,
            _seal: (),
        };
        let mut call = async move { source.call(admitted).await }.boxed();
        tokio::select! {
            biased;
            called = &mut call => return self.receive(called, sent_at).await,
            () = self.allowance_spent(&progress) => {}
        }
        if self.info.policy.effect == Effect::Reads {
            return self.time_out("no reply came in time", sent_at);
        }
        // This entry comes before the outcome, so that no crash leaves a call in the history that
        // seems to run for ever.
        let CallInfo { door, context, number, intent, .. } = &self.info;
        let place = context.place.clone();
        let left_running = Event::LeftRunning { call: *number, intent: Arc::clone(intent), place };
        door.log.record(context.turn, left_running);
        let result = self.time_out("no reply came in time, and it was left running", sent_at);
        detached::detach(self.info.clone(), call);
        result
    }

    /// False if the disk is too slow. It may delay a call no further than a slow server may.
    async fn store_intent(&self) -> bool {
        let CallInfo { door, policy, .. } = &self.info;
        let leeway = if policy.timeout.is_some() { policy.connect_timeout } else { Duration::ZERO };
        let stored = async {
            if policy.effect == Effect::Reads {
                door.log.commit().await;
            } else {
                door.log.sync().await;
            }
        };
        timeout_at(self.tool_cutoff + leeway, stored).await.is_ok()
    }

    async fn receive(&mut self, mut called: Called, sent_at: Instant) -> CallResult {
        let files = called.take_files();
        let reply = self.reply.insert(self.info.result_of(called, sent_at));
        self.info.store_files(files, &mut reply.outcome).await;
        let reply = reply.clone();
        self.finish(reply)
    }

    async fn allowance_spent(&self, progress: &Notify) {
        if let Some(written) = self.info.policy.timeout {
            return sleep(written).await;
        }
        let renewed = || self.tool_cutoff.min(Instant::now() + DEFAULT_ALLOWANCE);
        while Instant::now() < self.tool_cutoff
            && timeout_at(renewed(), progress.notified()).await.is_ok()
        {}
    }

    fn time_out(&mut self, reason: &str, sent_at: Instant) -> CallResult {
        let waited = sent_at.elapsed();
        let error = CallError::unknown(reason).after(self.info.policy.timeout.unwrap_or(waited));
        self.finish(error.outcome(&self.info.intent.tool, waited).into())
    }

    fn finish(&mut self, result: CallResult) -> CallResult {
        self.is_finished = true;
        let CallInfo { door, context, number, intent, .. } = &self.info;
        door.in_flight.unlist(self.info.id());
        let name = &intent.tool;
        let kind = result.outcome.kind;
        let took = self.sent_at.map(|then| then.elapsed());
        if kind == OutcomeKind::NotSent {
            door.budgets.charge(context.turn, &self.payer, -intent.cost);
            door.log.measure(Measure::Call {
                tool: name,
                outcome: kind,
                took: None,
                cost: Cost::ZERO,
            });
        } else {
            door.log.measure(Measure::Call { tool: name, outcome: kind, took, cost: intent.cost });
        }
        let outcome = result.outcome.clone();
        let took = took.unwrap_or_default().into();
        door.log.record(context.turn, Event::CallEnded { call: *number, outcome, took });
        result
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        let cancelled = "it was cancelled".to_owned();
        let result = match (self.reply.take(), self.sent_at) {
            (Some(reply), _) => reply,
            (None, Some(sent_at)) => self.info.result_of(Called::Unknown(cancelled), sent_at),
            (None, None) => self.info.result_of(Called::NotSent(cancelled), Instant::now()),
        };
        self.finish(result);
    }
}
