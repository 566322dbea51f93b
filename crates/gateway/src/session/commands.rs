//! The commands that only report. They answer at once, whatever the turn is doing.

use std::fmt::Write;

use super::owner::{Owner, Running};
use crate::audience::Audience;
use crate::outside::EpisodeView;
use crate::state::OpenTurn;
use crate::types::{Day, Event, Health, Message};
use crate::util::text::{HumanDuration, literal, shorten};
use crate::wording;

const MAX_LISTED_TOOLS: usize = 200;
/// Beyond this many tools, `/tools` gives names only.
const MAX_DESCRIBED_TOOLS: usize = 40;
const DESCRIPTION_CHARS: usize = 80;

impl Owner<'_> {
    pub(super) fn status(&self) -> String {
        let (prompts, remembered) =
            self.session.read(|state| (state.prompts().count(), state.history.turns()));
        let mut text = match &self.running {
            Some(Running { control, .. }) => {
                let (phase, age) = (control.phase(), HumanDuration(control.age()));
                format!("**Now:** {phase}, {age} into the turn; {} waiting", prompts - 1)
            }
            None => "**Now:** idle".into(),
        };
        let model = self.model_in_use();
        _ = write!(text, "\n**Model:** `{model}`\n**Turns remembered:** {remembered}");
        let catalogue = self.session.shared.tools.catalogue().borrow().clone();
        for (server, link) in &catalogue.servers {
            let tools = catalogue.tools.iter().filter(|tool| tool.server == *server).count();
            _ = match link {
                Health::Up => write!(text, "\n**Tools from** `{server}`: {tools}"),
                Health::Connecting => write!(text, "\n**Tools from** `{server}`: connecting"),
                Health::Down(why) => write!(text, "\n**Tools from** `{server}`: down ({why})"),
            };
        }
        text
    }

    fn model_in_use(&self) -> String {
        let (settings, chosen) =
            (self.session.shared.settings(), self.session.read(|state| state.model.clone()));
        let configured = |name: &String| settings.models().any(|model| model.name == *name);
        chosen.filter(configured).unwrap_or_else(|| settings.model.name.clone())
    }

    /// `/model`, with a name or a number to switch from the next turn on.
    pub(super) fn choose_model(&self, wish: Option<&str>) -> String {
        let settings = self.session.shared.settings();
        let numbered = || (1..).zip(settings.models().map(|model| &model.name));
        let wish = wish.map(|wish| wish.trim_matches('`'));
        let meant = |(number, name): &(usize, &String)| {
            wish.is_some_and(|wish| name.eq_ignore_ascii_case(wish) || wish.parse() == Ok(*number))
        };
        if let Some((_, name)) = numbered().find(meant) {
            self.session.record(None, Event::ModelChosen(name.clone()));
            return format!("This conversation now uses `{name}`.");
        }
        let mut text = String::from(if wish.is_some() { "I have no such model. " } else { "" });
        text.push_str("Switch with `/model NAME` or `/model NUMBER`:\n");
        let in_use = self.model_in_use();
        for (number, name) in numbered() {
            _ = write!(
                text,
                "\n{number}. `{name}`{}",
                if *name == in_use { " (in use)" } else { "" }
            );
        }
        text
    }

    pub(super) fn tools(&self, turn: &OpenTurn) -> String {
        let shared = &self.session.shared;
        let audience = Audience::of(&self.session, Some(turn.asker()));
        let catalogue =
            audience.view_of(shared.tools.catalogue().borrow().clone(), &shared.settings());
        let count = catalogue.tools.len();
        if count == 0 {
            return "I have no tools. `/status` shows the servers.".into();
        }
        let mut text = String::new();
        for tool in catalogue.tools.iter().take(MAX_LISTED_TOOLS) {
            _ = write!(text, "\n- `{}`", tool.name);
            let summary = tool.description.trim().lines().next();
            if let Some(summary) = summary.filter(|_| count <= MAX_DESCRIBED_TOOLS) {
                _ = write!(text, ": {}", literal(&shorten(summary, DESCRIPTION_CHARS)));
            }
        }
        if count > MAX_LISTED_TOOLS {
            _ = write!(text, "\n- and {} more", count - MAX_LISTED_TOOLS);
        }
        text
    }

    pub(super) fn usage(&self, message: &Message) -> String {
        let (session, shared) = (&self.session, &self.session.shared);
        let spent = shared.ledger.lock().spent_by(Day::of(shared.clock.now()), &message.payer());
        let cap = shared.settings().spend.per_user_per_day;
        wording::usage(&session.report(), &session.episode_limits(), spent, cap)
    }

    /// None for a session that does not exist.
    pub(super) fn episode(&self) -> Option<EpisodeView> {
        let session = &self.session;
        session.close_episode_if_due(None);
        let (began, previous) =
            session.read(|state| (state.episode.began, state.episode.previous.clone()));
        let configured = session
            .id
            .client()
            .is_some_and(|it| session.shared.settings().clients.contains_key(it));
        (began.is_some() || previous.is_some() || configured).then(|| EpisodeView {
            report: session.report(),
            previous,
            limits: session.episode_limits(),
        })
    }
}
