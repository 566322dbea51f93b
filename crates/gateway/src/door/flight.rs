//! One admitted call, from its intent in the journal to its outcome there.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::flights::{CallId, Seat};
use super::outcome::{self, Mishap};
use super::{Landed, Request, linger};
use crate::ports::{Admitted, Called, Measure};
use crate::session::Session;
use crate::types::{
    CallIntent, Cost, DEFAULT_ALLOWANCE, Effect, Event, Id, Media, Outcome, OutcomeKind, Place,
    Tool, ToolPolicy,
};

/// What is known about a call for as long as it runs.
#[derive(Clone)]
pub(super) struct Manifest {
    pub(super) session: Arc<Session>,
    pub(super) id: CallId,
    pub(super) intent: Arc<CallIntent>,
    pub(super) policy: ToolPolicy,
    pub(super) place: Option<Place>,
    pub(super) asker: Option<Id>,
    /// True while the call is at its server.
    pub(super) is_out: watch::Sender<bool>,
    max_chars: usize,
}

impl Manifest {
    /// Stores the files that a reply brought, and names each in `outcome` once it is stored.
    pub(super) async fn store(&self, files: Vec<Media>, outcome: &mut Outcome) {
        for file in files {
            self.is_out.send_replace(false);
            outcome.media.push(self.session.store(file).await);
        }
    }

    pub(super) fn read(&self, called: Called, since: Instant) -> Landed {
        let mishap = match called {
            Called::Done(output) => {
                let outcome = outcome::of_reply(&output, self.max_chars);
                return Landed { outcome, raw: output.raw };
            }
            Called::NotSent(reason) => Mishap::not_sent(&reason),
            Called::Unknown(reason) => Mishap::unknown(&reason),
        };
        mishap.outcome(&self.intent.tool, since.elapsed()).into()
    }
}

/// Dropping a flight cancels its call, and records that.
pub(super) struct Flight {
    manifest: Manifest,
    payer: String,
    last_call: Instant,
    sent_at: Option<Instant>,
    /// The reply, while its files are being stored.
    reply: Option<Landed>,
    landed: bool,
}

impl Flight {
    /// Counts the call. It goes out when its seat is awaited.
    pub(super) fn take_off(request: &Request<'_>) -> Seat {
        let Request { caller, call, policy, .. } = *request;
        let (session, settings, id) = (caller.session, caller.settings, (caller.turn, call));
        session.record(caller.turn, Event::CallSent { call, intent: Arc::clone(&request.intent) });
        session.charge(caller.turn, caller.payer, policy.cost);
        let manifest = Manifest {
            session: Arc::clone(session),
            id,
            intent: Arc::clone(&request.intent),
            policy,
            place: caller.asker.map(|asker| asker.message.place.clone()),
            asker: caller.asker.map(|asker| asker.message.author.clone()),
            is_out: watch::Sender::new(false),
            max_chars: settings.turn.max_result_chars.min(settings.model.context_tokens),
        };
        let (payer, last_call) = (caller.payer.into(), caller.control.last_call());
        let flight = Self {
            manifest: manifest.clone(),
            payer,
            last_call,
            sent_at: None,
            reply: None,
            landed: false,
        };
        session.flights.list(
            &manifest,
            request.key.clone(),
            None,
            flight.fly(Arc::clone(request.tool)).boxed(),
        )
    }

    async fn fly(mut self, tool: Arc<Tool>) -> Landed {
        let Manifest { session, intent, policy, id, .. } = self.manifest.clone();
        let reads = policy.effect == Effect::Reads;
        let journal = &session.shared.journal;
        let stored = if reads { journal.commit() } else { journal.sync() };
        // A slow disk may delay a call no further than a slow server may.
        let leeway = policy.timeout.map_or(Duration::ZERO, |_| policy.connect_timeout);
        if timeout_at(self.last_call + leeway, stored).await.is_err() {
            let mishap = Mishap::not_sent("the gateway's disk was too slow to record it");
            return self.land(mishap.outcome(&intent.tool, Duration::ZERO).into());
        }
        self.manifest.is_out.send_replace(true);
        let sent_at = *self.sent_at.insert(Instant::now());
        let progress = Arc::new(Notify::new());
        let (arguments, turn) = (intent.arguments.clone(), id.0.to_string());
        let admitted = Admitted {
            tool,
            arguments,
            turn,
            progress: Arc::clone(&progress),
            max_chars: self.manifest.max_chars,
            wants_raw: self.manifest.place.is_none(),
            _seal: (),
        };
        let tools = Arc::clone(&session.shared.tools);
        let mut call = async move { tools.call(admitted).await }.boxed();
        tokio::select! {
            biased;
            called = &mut call => return self.receive(called, sent_at).await,
            () = self.allowance_spent(&progress) => {}
        }
        let reason = if reads {
            "no reply came in time"
        } else {
            "no reply came in time, and it was left running"
        };
        let mishap = Mishap::unknown(reason).after(policy.timeout.unwrap_or(sent_at.elapsed()));
        if !reads {
            // Before the outcome, so that no crash leaves a call that runs for ever in the history.
            let (intent, place) = (Arc::clone(&intent), self.manifest.place.clone());
            session.record(id.0, Event::LeftRunning { call: id.1, intent, place });
        }
        let landed = self.land(mishap.outcome(&intent.tool, sent_at.elapsed()).into());
        if !reads {
            linger::leave_running(&self.manifest, call);
        }
        landed
    }

    async fn receive(&mut self, mut called: Called, sent_at: Instant) -> Landed {
        let files = called.take_files();
        let reply = self.reply.insert(self.manifest.read(called, sent_at));
        self.manifest.store(files, &mut reply.outcome).await;
        let reply = reply.clone();
        self.land(reply)
    }

    async fn allowance_spent(&self, progress: &Notify) {
        if let Some(written) = self.manifest.policy.timeout {
            return sleep(written).await;
        }
        let renewed = || self.last_call.min(Instant::now() + DEFAULT_ALLOWANCE);
        while Instant::now() < self.last_call
            && timeout_at(renewed(), progress.notified()).await.is_ok()
        {}
    }

    fn land(&mut self, landed: Landed) -> Landed {
        self.landed = true;
        let Manifest { session, id: (turn, call), intent, policy, .. } = &self.manifest;
        session.flights.unlist((*turn, *call));
        let (outcome, took) = (landed.outcome.kind, self.sent_at.map(|then| then.elapsed()));
        let sent = outcome != OutcomeKind::NotSent;
        if !sent {
            session.charge(*turn, &self.payer, -policy.cost);
        }
        let cost = if sent { policy.cost } else { Cost::ZERO };
        session.measure(Measure::Call {
            tool: &intent.tool,
            outcome,
            took: took.filter(|_| sent),
            cost,
        });
        let took = took.unwrap_or_default().into();
        session
            .record(*turn, Event::CallEnded { call: *call, outcome: landed.outcome.clone(), took });
        landed
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if self.landed {
            return;
        }
        let landed = self.reply.take().unwrap_or_else(|| {
            let outcome = if self.sent_at.is_some() { Called::Unknown } else { Called::NotSent };
            let since = self.sent_at.unwrap_or_else(Instant::now);
            self.manifest.read(outcome("it was cancelled".into()), since)
        });
        self.land(landed);
    }
}
