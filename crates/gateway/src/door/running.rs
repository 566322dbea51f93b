//! One admitted call, from its intent in the journal to its outcome there.
//!
//! The intent is on the disk before the call goes out: committed for a read, and synced for anything
//! that may write. So after a crash the journal names every call that may have run. A call that
//! turns out not to be sent gets its charge back.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::in_flight::{CallHandle, CallId};
use super::pending::PendingCall;
use super::questions::{Forms, Questions};
use super::{Admitted, CallContext, CallError, CallResult, Door, Origin, detached, outcome};
use crate::ports::{CallProgress, Called, Measure, Tools};
use crate::state::LeftRunning;
use crate::types::{
    Asker, CallIntent, Cost, DEFAULT_ALLOWANCE, Effect, Event, Media, Outcome, OutcomeKind, Tool,
    ToolPolicy,
};

/// While a session has this many detached calls, `background_after` detaches no more.
const MAX_DETACHED: usize = 16;
const WATCHED: &str = "[The result was compared with the last one.]";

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
    pub(super) progress: Arc<CallProgress>,
    max_chars: usize,
    /// As in [`PendingCall`].
    unseen: Option<Arc<Tool>>,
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
                let mut outcome = outcome::of_reply(&output, self.max_chars);
                if output.is_error && self.unseen.is_some() {
                    let schema = outcome::schema_of(self.unseen.as_deref(), self.max_chars);
                    outcome.text = format!("{}\n[{schema}]", outcome.text).into();
                }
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
    /// None if the call cannot go to the background.
    asker: Option<Asker>,
    is_watch: bool,
    /// For an approved call: cancelled when a new message meets it.
    new_message: Option<CancellationToken>,
    sent_at: Option<Instant>,
    /// The reply, while its files are being stored.
    reply: Option<CallResult>,
    is_finished: bool,
}

impl RunningCall {
    /// For a call that the budgets have just admitted. It goes out when its handle is awaited.
    pub(super) fn start(call: &PendingCall<'_>) -> (CallHandle, Forms) {
        let PendingCall { door, caller, number, policy, .. } = *call;
        let context = CallContext {
            session: door.log.id.clone(),
            turn: caller.turn,
            principal: caller.principal.clone(),
            place: caller.place.cloned(),
            opened_from: door
                .log
                .read(|state| state.turn(caller.turn)?.trigger.opened_from.clone()),
            settings: Arc::clone(&caller.agent.settings),
            tools: Arc::clone(caller.allowed),
            taint: call.mark.clone(),
        };
        let progress = caller.progress.add_call();
        let (questions, forms) = Questions::new(caller, &progress);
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
                progress,
                unseen: call.unseen.clone(),
                max_chars: caller.agent.max_result_chars(),
            },
            payer: call.payer.clone(),
            tool_cutoff: caller.deadline.tool_cutoff(),
            asker: caller.asker.cloned(),
            is_watch: caller.origin == Origin::Watch,
            new_message: call
                .outlives_new_message()
                .then(|| caller.deadline.interrupt_asked.clone()),
            sent_at: None,
            reply: None,
            is_finished: false,
        };
        let id = running.info.id();
        let work = running.run(Arc::clone(call.source), Arc::clone(call.tool), questions).boxed();
        (door.in_flight.list(id, call.key.clone(), watched, None, work), forms)
    }

    async fn run(
        mut self,
        source: Arc<dyn Tools>,
        tool: Arc<Tool>,
        questions: Questions,
    ) -> CallResult {
        if !self.store_intent().await {
            let error = CallError::not_sent("the gateway's disk was too slow to record it");
            return self.finish(error.outcome(&tool.name, Duration::ZERO).into());
        }
        self.info.is_out.send_replace(true);
        let sent_at = *self.sent_at.insert(Instant::now());
        let admitted = Admitted {
            tool,
            arguments: self.info.intent.arguments.clone(),
            context: self.info.context.clone(),
            progress: Arc::clone(&self.info.progress),
            questions,
            max_chars: self.info.max_chars,
            _seal: (),
        };
        let mut call = async move { source.call(admitted).await }.boxed();
        let asker = tokio::select! {
            biased;
            called = &mut call => return self.receive(called, sent_at).await,
            () = self.allowance_spent() => None,
            asker = self.due_for_background() => Some(asker),
        };
        if asker.is_none() && self.info.policy.effect == Effect::Reads {
            return self.time_out("no reply came in time", sent_at);
        }
        let left = self.record_left_running(asker);
        let result = match left.asker {
            Some(_) => self.finish(outcome::of_background(&left.intent.tool).into()),
            None => self.time_out("no reply came in time, and it was left running", sent_at),
        };
        detached::detach(self.info.clone(), left, sent_at, call);
        result
    }

    /// This entry comes before the outcome, so that no crash leaves a call in the history that seems
    /// to run for ever.
    fn record_left_running(&self, asker: Option<Asker>) -> LeftRunning {
        let CallInfo { door, context, number, intent, .. } = &self.info;
        let left = LeftRunning { intent: Arc::clone(intent), place: context.place.clone(), asker };
        let LeftRunning { intent, place, asker } = left.clone();
        door.log.record(context.turn, Event::LeftRunning { call: *number, intent, place, asker });
        left
    }

    /// Returns whom the call is to report to, once its turn should go on without it.
    async fn due_for_background(&self) -> Asker {
        let Some(asker) = &self.asker else { return pending().await };
        let time_is_up = async {
            let Some(after) = self.info.policy.background_after else { return pending().await };
            self.info.progress.run_for(after).await;
            if self.info.door.in_flight.detached_count() >= MAX_DETACHED {
                pending::<()>().await;
            }
        };
        match &self.new_message {
            Some(new_message) => _ = new_message.run_until_cancelled(time_is_up).await,
            None => time_is_up.await,
        }
        asker.clone()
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

    async fn allowance_spent(&self) {
        match self.info.policy.timeout {
            Some(written) => self.info.progress.run_for(written).await,
            None => wait_for_silence(&self.info.progress, self.tool_cutoff).await,
        }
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
        let mut outcome = result.outcome.clone();
        if self.is_watch && kind == OutcomeKind::Done {
            // Most results are the last one again, and `Watched` stores those that are not.
            outcome.text = WATCHED.into();
        }
        let took = took.unwrap_or_default().into();
        door.log.record(context.turn, Event::CallEnded { call: *number, outcome, took });
        result
    }
}

/// Returns once the default allowance passes without progress, or at the latest `until`. Both move
/// while a person is asked.
pub(super) async fn wait_for_silence(progress: &CallProgress, mut until: Instant) {
    loop {
        let (left, paused) =
            (until.saturating_duration_since(Instant::now()), progress.time_paused());
        tokio::select! {
            biased;
            () = progress.reported(), if !left.is_zero() => until += progress.time_paused().saturating_sub(paused),
            () = progress.run_for(left.min(DEFAULT_ALLOWANCE)) => return,
        }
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
