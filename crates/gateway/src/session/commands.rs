//! The chat commands that need no model. They answer at once, whatever the turn is doing.

use std::fmt::Write;

use super::stop::LiveWork;
use super::{EpisodeView, Session, job_commands, memory_commands, usage_command};
use crate::delivery::wording::{self, Reader};
use crate::policy::Agent;
use crate::runtime::{Progress, SessionLog};
use crate::state::OpenTurn;
use crate::types::command::{self, Command};
use crate::types::{Catalogue, DEFAULT_AGENT, Event, Health, Rank, Trigger};
use crate::util::text::{HumanDuration, literal, shorten};

const MAX_LISTED_TOOLS: usize = 200;
/// Beyond this many tools, `/tools` gives names only.
const MAX_DESCRIBED_TOOLS: usize = 40;
const DESCRIPTION_CHARS: usize = 80;

/// The reply, if the trigger is a command that its author may not use.
pub(super) fn refusal(Session { services, .. }: &Session, trigger: &Trigger) -> Option<String> {
    let Trigger { kind, principal, .. } = trigger;
    let name = kind.name()?;
    let needed = kind.least_rank(services.settings.get().for_person(principal.requester()?));
    // Whoever has been shut out since they wrote may still stop what they began.
    let rank = services.permissions.rank(principal).unwrap_or(Rank::Member);
    (rank < needed).then(|| wording::command_needs(name, needed))
}

/// Carries out the command that is `turn`'s trigger, and returns the reply. None if work has
/// started that will give one.
pub(super) async fn run(
    work: &mut LiveWork<'_>,
    command: Command,
    turn: &OpenTurn,
) -> Option<String> {
    let session = work.session;
    let Session { log, door, services, .. } = session;
    let agent = session.route(turn);
    let principal = &turn.trigger.principal;
    let reader = services.reader(principal);
    let argument = command::argument(&turn.trigger.input.text);
    Some(match command {
        Command::Stop => work.stop(turn.id).await,
        // As in "/new york weather", which is no reason to forget a conversation.
        Command::New if argument.is_some() => wording::NEW_ALONE.into(),
        Command::New => work.start_afresh(turn.id, reader).await,
        Command::Status => {
            let status =
                status(log, &agent, work.turns.progress(), &services.router.catalogue(), reader);
            status + &job_commands::background_calls(session)
        }
        Command::Usage => usage_command::run(work, turn, argument)?,
        Command::Tools => tools(&door.allowed(principal, &agent).allowed),
        Command::Tool => work.direct.start_for_command(turn, agent)?,
        Command::Model => choose_model(log, &agent, argument),
        Command::Jobs => job_commands::jobs(session, principal.requester()?, argument).await,
        Command::Timezone => job_commands::timezone(session, principal.requester()?, argument),
        Command::Memory => memory_commands::memory(work, turn, argument)?,
        Command::Forget => {
            let reply = memory_commands::forget(session, principal.requester()?, argument);
            // A shutdown can put the erasure off, and the work must not go on meanwhile.
            if log.read(|state| state.to_forget_for.is_some()) {
                work.stop(turn.id).await;
            }
            reply
        }
        Command::Help => {
            wording::help(&command::usable(&agent.settings, services.permissions.rank(principal)))
        }
    })
}

fn status(
    log: &SessionLog,
    agent: &Agent,
    running: Option<&Progress>,
    catalogue: &Catalogue,
    reader: Reader,
) -> String {
    let mut text = match running {
        Some(progress) => format!(
            "**Now:** {}, {} into the turn; {} waiting",
            progress.phase(),
            HumanDuration(progress.age()),
            log.read(|state| state.prompts().count()) - 1
        ),
        None => "**Now:** idle".into(),
    };
    if let Some(said) = running.and_then(Progress::call_text) {
        let said = wording::one_line(&agent.settings.secrets.redact_unfinished(&said));
        _ = write!(text, "\n**Progress:** {said}");
    }
    if agent.name != DEFAULT_AGENT || !agent.settings.agents.is_empty() {
        _ = write!(text, "\n**Agent:** `{}`", agent.name);
    }
    let model = model_in_use(log, agent);
    let remembered = log.read(|state| state.history.turns());
    _ = write!(text, "\n**Model:** `{model}`\n**Turns remembered:** {remembered}");
    if let Some(guard) = &agent.settings.guard {
        let taints: Vec<_> =
            log.read(|state| state.history.taints.untrusted(guard).cloned().collect());
        _ = write!(text, "\n**Guard:** {}", wording::guard_status(&taints));
    }
    for (server, health) in
        catalogue.servers.iter().filter(|(name, _)| agent.settings.may_use_server(name))
    {
        let tools = catalogue.tools.iter().filter(|tool| tool.server == *server).count();
        _ = match health {
            Health::Up => write!(text, "\n**Tools from** `{server}`: {tools}"),
            Health::Connecting => write!(text, "\n**Tools from** `{server}`: connecting"),
            Health::Down(_) if reader == Reader::Member => {
                write!(text, "\n**Tools from** `{server}`: down")
            }
            Health::Down(why) => write!(text, "\n**Tools from** `{server}`: down ({why})"),
        };
    }
    text
}

fn model_in_use<'a>(log: &SessionLog, agent: &'a Agent) -> &'a str {
    let chosen = log.read(|state| state.model.clone());
    &agent.models_in_order(chosen.as_deref())[0].settings.name
}

/// `/model`, with a name or a number to switch from the next turn on.
fn choose_model(log: &SessionLog, agent: &Agent, wish: Option<&str>) -> String {
    let mut text = String::new();
    if let Some(wish) = wish.map(|wish| wish.trim_matches('`')) {
        for (number, name) in (1_usize..).zip(agent.model_names()) {
            if name.eq_ignore_ascii_case(wish) || wish.parse() == Ok(number) {
                log.record(None, Event::ModelChosen(name.into()));
                return format!("This conversation now uses `{name}`.");
            }
        }
        text.push_str("I have no such model. ");
    }
    text.push_str("Switch with `/model NAME` or `/model NUMBER`:\n");
    let in_use = model_in_use(log, agent);
    for (number, name) in (1..).zip(agent.model_names()) {
        let mark = if name == in_use { " (in use)" } else { "" };
        _ = write!(text, "\n{number}. `{name}`{mark}");
    }
    text
}

fn tools(allowed: &Catalogue) -> String {
    let count = allowed.tools.len();
    if count == 0 {
        return "I have no tools. `/status` shows the servers.".into();
    }
    let mut text = String::new();
    for tool in allowed.tools.iter().take(MAX_LISTED_TOOLS) {
        _ = write!(text, "\n- `{}`", tool.name);
        if count <= MAX_DESCRIBED_TOOLS
            && let Some(summary) = tool.description.trim().lines().next()
        {
            _ = write!(text, ": {}", literal(&shorten(summary, DESCRIPTION_CHARS)));
        }
    }
    if count > MAX_LISTED_TOOLS {
        _ = write!(text, "\n- and {} more", count - MAX_LISTED_TOOLS);
    }
    text
}

/// What the operator is shown in place of `/usage`. None for a session that does not exist.
pub(super) fn episode(Session { log, budgets, services, .. }: &Session) -> Option<EpisodeView> {
    budgets.close_episode_if_due(None);
    // A run takes its episode with it, and may leave a call or a post behind.
    let has_begun = log.read(|state| state.episode.began.is_some() || !state.is_settled());
    let previous = log.read(|state| state.episode.previous.clone());
    let is_configured =
        log.id.client().is_some_and(|name| services.settings.get().clients.contains_key(name));
    if !has_begun && previous.is_none() && !is_configured {
        return None;
    }
    Some(EpisodeView { report: budgets.report(), previous, limits: budgets.episode_limits() })
}
