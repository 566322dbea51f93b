//! Ending a session's live work from outside it: `/stop`, a reset, the episode's time limit.

use std::time::Duration;

use futures::StreamExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::direct::Finished;
use super::owner::{Owner, ended};
use super::{courier, usher};
use crate::ending::{self, Ending, Trouble};
use crate::outside::EpisodeView;
use crate::ports::NotErased;
use crate::turn::Cause;
use crate::types::{EndReason, EpisodeReport, Event, TurnId};
use crate::wording;

/// For the last endings of a session that is to be erased.
const FAREWELL: Duration = Duration::from_secs(2);
const FAREWELL_STEP: Duration = Duration::from_millis(100);

/// Live work that has been cancelled, and has yet to be told so.
struct Cancelled {
    ending: Option<Ending>,
    direct: Vec<Finished>,
    /// The tools whose calls had been left running.
    overtime: Vec<String>,
}

/// What a stop ended.
struct Stopped {
    /// Messages that now need an ending, oldest first.
    turns: Vec<TurnId>,
    /// Tools that may have taken effect without saying so.
    in_doubt: Vec<String>,
}

impl Owner<'_> {
    /// `/stop`, given as the message `command`.
    pub(super) async fn stop(&mut self, command: TurnId) -> String {
        let cancelled = self.cancel_work(Cause::Stop, false).await;
        let Stopped { turns, in_doubt } = self.wind_up(cancelled, Some(command)).await;
        self.end_silently(&turns).await;
        if turns.is_empty() && in_doubt.is_empty() {
            return "Nothing is running.".into();
        }
        format!("Stopped.{}", wording::doubts(&in_doubt))
    }

    /// `/new`, given as the message `command`.
    pub(super) async fn start_afresh(&mut self, command: TurnId) -> String {
        let cancelled = self.cancel_work(Cause::Stop, false).await;
        let Stopped { turns, in_doubt } = self.wind_up(cancelled, Some(command)).await;
        self.end_silently(&turns).await;
        let report = self.clear().filter(|report| report.steps > 0);
        let notice = format!("Started a new conversation.{}", wording::doubts(&in_doubt));
        wording::with_report(&notice, report.as_ref())
    }

    /// The operator's reset. It has no message of its own, so the last one it stops tells of it.
    pub(super) async fn reset(&mut self) -> Option<EpisodeView> {
        self.episode()?;
        // With a message to end, its ending names the calls.
        let tells_chat = self.session.read(|state| state.open.is_empty());
        let cancelled = self.cancel_work(Cause::Stop, tells_chat).await;
        self.session.close_episode(EndReason::Reset);
        let Stopped { mut turns, in_doubt } = self.wind_up(cancelled, None).await;
        let last = turns.pop();
        self.end_silently(&turns).await;
        if let Some(last) = last {
            ending::finish(&self.session, last, &Ending::Failed(Trouble::Reset { in_doubt })).await;
        }
        self.clear();
        self.episode()
    }

    /// `turngate forget`: a reset, after which nothing of the session is left in memory or on disk.
    pub(super) async fn erase(&mut self, reply: oneshot::Sender<Result<usize, NotErased>>) {
        self.reset().await;
        // A request that waits for this task may keep its whole platform waiting.
        let until = Instant::now() + FAREWELL;
        while timeout(FAREWELL_STEP, self.session.tasks.wait()).await.is_err()
            && Instant::now() < until
            && self.requests.is_empty()
        {}
        let state = std::mem::take(&mut *self.session.state.lock());
        std::mem::take(&mut *self.session.erased.lock()).cancel();
        if !self.session.forget_in_journal(reply).await {
            // The state must go on matching the journal.
            *self.session.state.lock() = state;
            courier::dispatch(&self.session);
            usher::dispatch(&self.session);
        }
    }

    /// `session.idle_reset`: as if by `/new`, silently.
    pub(super) fn expire_if_idle(&self, direct: bool) {
        let (limits, clock) = (self.session.shared.settings().session, self.session.shared.clock);
        let limit = if direct { limits.idle_reset_dm } else { limits.idle_reset_group };
        let idle_since =
            self.session.read(|state| state.last_active.filter(|_| state.open.is_empty()));
        if limit.zip(idle_since).is_some_and(|(limit, since)| clock.since(since) >= limit) {
            self.clear();
        }
    }

    fn clear(&self) -> Option<EpisodeReport> {
        let report = self.session.close_episode(EndReason::Reset);
        self.session.record(None, Event::Reset);
        report
    }

    /// What is queued goes on, without tools.
    pub(super) async fn end_episode_on_time(&mut self) {
        let Cancelled { ending, direct, .. } = self.cancel_work(Cause::EpisodeTime, true).await;
        self.session.close_episode(EndReason::MaxDuration);
        for finished in direct {
            self.finish_direct(finished).await;
        }
        if let Some(ending) = ending {
            self.finish(&ending).await;
        }
    }

    /// Stops all that came before `command`. After a restart, later messages may be open too.
    async fn wind_up(&mut self, cancelled: Cancelled, command: Option<TurnId>) -> Stopped {
        let Cancelled { ending, direct, overtime: mut in_doubt } = cancelled;
        match ending {
            // It was over before the stop came.
            Some(
                ending @ (Ending::Answered(_) | Ending::AnsweredAtLength(_) | Ending::Failed(_)),
            ) => self.finish(&ending).await,
            _ => drop(self.take_running()),
        }
        for finished in direct {
            self.finish_direct(finished).await;
        }
        self.session.read(|state| {
            let before =
                command.and_then(|id| state.turn(id)).map_or(usize::MAX, |turn| turn.number);
            let earlier = || state.open.iter().filter(|turn| turn.number < before);
            in_doubt.extend(earlier().flat_map(|turn| turn.tally.by_tool.in_doubt()));
            in_doubt.sort();
            in_doubt.dedup();
            Stopped { turns: earlier().map(|turn| turn.id).collect(), in_doubt }
        })
    }

    /// Cancels the turn and every call, and waits for them, which takes no time: they only drop.
    /// With `tells_chat`, each call that had been left running posts a line about its own end.
    async fn cancel_work(&mut self, cause: Cause, tells_chat: bool) -> Cancelled {
        let controls = self.running.iter().map(|running| &running.control);
        for control in controls.chain(self.direct.iter().map(|direct| &direct.control)) {
            control.cancel(cause);
        }
        let ending = match self.running.as_mut() {
            Some(running) => Some(ended(Some(running)).await),
            None => None,
        };
        let direct: Vec<_> = self.direct.by_ref().collect().await;
        let direct = direct.into_iter().flatten().collect();
        Cancelled { ending, direct, overtime: self.session.flights.stop_overtime(tells_chat) }
    }

    async fn end_silently(&self, turns: &[TurnId]) {
        for turn in turns {
            ending::finish(&self.session, *turn, &Ending::Stopped).await;
        }
    }
}
