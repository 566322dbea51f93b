//! Ending a session's live work from outside it: `/stop`, a reset, the episode's time limit.

use futures::StreamExt;

use super::direct::Finished;
use super::owner::{Owner, ended};
use crate::budget::{Reason, Report};
use crate::ending::{self, Ending, Trouble};
use crate::event::Event;
use crate::journal::TurnId;
use crate::outside::EpisodeView;
use crate::turn::Cause;
use crate::wording;

/// What a stop ended.
struct Stopped {
    /// Messages that now need an ending, oldest first.
    turns: Vec<TurnId>,
    /// Tools that may have taken effect without saying so.
    in_doubt: Vec<String>,
}

impl Owner {
    /// `/stop`, given as the message `command`.
    pub(super) async fn stop(&mut self, command: TurnId) -> String {
        let Stopped { turns, in_doubt } = self.stop_work(Some(command)).await;
        self.end_silently(&turns);
        if turns.is_empty() && in_doubt.is_empty() {
            return "Nothing is running.".into();
        }
        let report = self.session.close_episode_if_due(Some(command), None);
        wording::with_report(format!("Stopped.{}", wording::doubts(&in_doubt)), report.as_ref())
    }

    /// `/new`, given as the message `command`.
    pub(super) async fn start_afresh(&mut self, command: TurnId) -> String {
        let Stopped { turns, in_doubt } = self.stop_work(Some(command)).await;
        self.end_silently(&turns);
        let report = self.forget().filter(|report| report.steps > 0);
        let notice = format!("Started a new conversation.{}", wording::doubts(&in_doubt));
        wording::with_report(notice, report.as_ref())
    }

    /// The operator's reset. It has no message of its own, so the last one it stops tells of it.
    pub(super) async fn reset(&mut self) -> Option<EpisodeView> {
        self.episode()?;
        let Stopped { mut turns, in_doubt } = self.stop_work(None).await;
        let last = turns.pop();
        self.end_silently(&turns);
        if let Some(last) = last {
            ending::finish(&self.session, last, &Ending::Failed(Trouble::Reset { in_doubt }));
        }
        self.forget();
        self.episode()
    }

    fn forget(&self) -> Option<Report> {
        let reason = self.session.report().reason.unwrap_or(Reason::Reset);
        let report = self.session.close_episode(None, reason);
        self.session.record(None, Event::Reset);
        report
    }

    /// Cancels live work, and lets the last of it to end carry the report. What is queued goes on
    /// without tools.
    pub(super) async fn end_episode_on_time(&mut self) {
        let (ending, direct, _) = self.cancel_work(Cause::EpisodeTime).await;
        let turn = self.running.as_ref().map(|running| running.id);
        self.session
            .close_episode(turn, self.session.report().reason.unwrap_or(Reason::MaxDuration));
        for finished in direct {
            self.finish_direct(finished);
        }
        if let Some(ending) = ending {
            self.finish(&ending);
        }
    }

    /// Stops all that came before `command`. After a restart, later messages may be open too.
    async fn stop_work(&mut self, command: Option<TurnId>) -> Stopped {
        let (ending, direct, mut in_doubt) = self.cancel_work(Cause::Stop).await;
        match ending {
            // It was over before the stop came.
            Some(ending @ (Ending::Answered(_) | Ending::Failed(_))) => self.finish(&ending),
            _ => drop(self.take_running()),
        }
        for finished in direct {
            self.finish_direct(finished);
        }
        self.session.read(|state| {
            let earlier = || state.open.iter().take_while(|turn| Some(turn.id) != command);
            in_doubt.extend(earlier().flat_map(|turn| turn.tally.by_tool.in_doubt()));
            in_doubt.sort();
            in_doubt.dedup();
            Stopped { turns: earlier().map(|turn| turn.id).collect(), in_doubt }
        })
    }

    /// Cancels the turn and every call, and waits for them, which takes no time: they only drop.
    async fn cancel_work(&mut self, cause: Cause) -> (Option<Ending>, Vec<Finished>, Vec<String>) {
        let controls = self.running.iter().map(|running| &running.control);
        for control in controls.chain(self.direct.iter().map(|direct| &direct.control)) {
            control.cancel(cause);
        }
        let ending = match self.running.as_mut() {
            Some(running) => Some(ended(Some(running)).await),
            None => None,
        };
        let direct: Vec<_> = self.direct.by_ref().collect().await;
        (ending, direct.into_iter().flatten().collect(), self.session.flights.stop_overtime())
    }

    fn end_silently(&self, turns: &[TurnId]) {
        for turn in turns {
            ending::finish(&self.session, *turn, &Ending::Stopped);
        }
    }
}
