//! What the chat commands do. They act at once, whatever the turn is doing.

use std::fmt::Write;

use super::owner::{Owner, Running, ended};
use crate::chat::Link;
use crate::command::Intent;
use crate::ending::{self, Ending};
use crate::event::Event;
use crate::journal::TurnId;
use crate::text::Span;
use crate::turn::Cause;
use crate::wording;

impl Owner {
    pub(super) async fn stop(&mut self) -> String {
        match self.end_all_turns().await {
            Some(in_doubt) => format!("Stopped.{}", wording::doubts(&in_doubt)),
            None => "Nothing is running.".into(),
        }
    }

    pub(super) async fn start_afresh(&mut self) -> String {
        let in_doubt = self.end_all_turns().await.unwrap_or_default();
        self.session.record(None, Event::Reset);
        format!("Started a new conversation.{}", wording::doubts(&in_doubt))
    }

    /// Ends the running turn and the queued ones, silently. If there were any, returns the tools
    /// that may have taken effect without saying so.
    async fn end_all_turns(&mut self) -> Option<Vec<String>> {
        if let Some(running) = &self.running {
            running.control.cancel(Cause::Stop);
            match ended(self.running.as_mut()).await {
                Ending::Stopped | Ending::Interrupted | Ending::Suspended => self.running = None,
                // It was over before the command came.
                ending => self.finish(&ending),
            }
        }
        let (turns, in_doubt): (Vec<TurnId>, Vec<String>) = self.session.read(|state| {
            // After a restart, messages that came after the command may be open too.
            let earlier = || state.open.iter().take_while(|turn| turn.intent() == Intent::Prompt);
            let tools = earlier().flat_map(|turn| turn.tally.by_tool.iter());
            let in_doubt = tools.filter(|(_, used)| used.in_doubt).map(|(name, _)| name.into());
            (earlier().map(|turn| turn.id).collect(), in_doubt.collect())
        });
        for turn in &turns {
            ending::finish(&self.session, *turn, &Ending::Stopped);
        }
        (!turns.is_empty()).then_some(in_doubt)
    }

    pub(super) fn status(&self) -> String {
        let (prompts, remembered) =
            self.session.read(|state| (state.prompts().count(), state.history.turns()));
        let mut text = match &self.running {
            Some(Running { control, .. }) => {
                let (phase, age) = (control.phase(), Span(control.age()));
                format!("**Now:** {phase}, {age} into the turn; {} waiting", prompts - 1)
            }
            None => "**Now:** idle".into(),
        };
        let model = &self.session.shared.settings().model.name;
        _ = write!(text, "\n**Model:** `{model}`\n**Turns remembered:** {remembered}");
        let catalogue = self.session.shared.tools.catalogue().borrow().clone();
        for (server, link) in &catalogue.servers {
            let tools = catalogue.tools.iter().filter(|tool| tool.server == *server).count();
            _ = match link {
                Link::Up => write!(text, "\n**Tools from** `{server}`: {tools}"),
                Link::Connecting => write!(text, "\n**Tools from** `{server}`: connecting"),
                Link::Down(why) => write!(text, "\n**Tools from** `{server}`: down ({why})"),
            };
        }
        text
    }
}
