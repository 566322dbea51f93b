//! The commands that people type in chat.

use super::{Message, Rank, Settings};

/// The commands that need no model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Stop,
    New,
    Status,
    Usage,
    Tools,
    Tool,
    Model,
    Timezone,
    Jobs,
    Memory,
    Forget,
    Help,
}

/// A command, for the typed forms, `/help` and the platforms' menus alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CommandSpec {
    kind: TriggerKind,
    pub name: &'static str,
    pub purpose: &'static str,
    /// In the order in which they are typed.
    pub parameters: &'static [Parameter],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub name: &'static str,
    pub purpose: &'static str,
    pub required: bool,
    /// [`crate::ports::Intake::suggest`] can complete it.
    pub suggested: bool,
}

const TOOL: [Parameter; 2] = [
    Parameter { name: "name", purpose: "the tool", required: true, suggested: true },
    Parameter { name: "arguments", purpose: "a JSON object", required: false, suggested: false },
];
const MODEL: [Parameter; 1] = [Parameter {
    name: "name",
    purpose: "the model to switch to",
    required: false,
    suggested: true,
}];
const TIMEZONE: [Parameter; 1] = [Parameter {
    name: "name",
    purpose: "your zone, such as Europe/Berlin",
    required: false,
    suggested: false,
}];
const JOBS: [Parameter; 1] = [Parameter {
    name: "action",
    purpose: "remove ID, or resume ID",
    required: false,
    suggested: false,
}];
const USAGE: [Parameter; 1] = [Parameter {
    name: "by",
    purpose: "for admins: person, agent, model, tool or day, then a period such as 7d",
    required: false,
    suggested: false,
}];
const MEMORY: [Parameter; 1] =
    [Parameter { name: "action", purpose: "clear", required: false, suggested: false }];
const FORGET: [Parameter; 1] = [Parameter {
    name: "confirm",
    purpose: "yes, once I have asked",
    required: false,
    suggested: false,
}];

/// Every command, including those that do not exist under all settings.
pub const TABLE: [CommandSpec; 13] = [
    spec(TriggerKind::Command(Command::Stop), "stop", "stop what I am doing", &[]),
    spec(
        TriggerKind::Command(Command::New),
        "new",
        "forget this conversation and start another",
        &[],
    ),
    spec(TriggerKind::Retry, "retry", "answer the last message again", &[]),
    spec(
        TriggerKind::Command(Command::Status),
        "status",
        "show what I am doing, and my model and tools",
        &[],
    ),
    spec(
        TriggerKind::Command(Command::Usage),
        "usage",
        "show what this conversation has used, and its limits",
        &USAGE,
    ),
    spec(
        TriggerKind::Command(Command::Model),
        "model",
        "list my models, or switch to one by name or number",
        &MODEL,
    ),
    spec(TriggerKind::Command(Command::Tools), "tools", "list my tools", &[]),
    spec(
        TriggerKind::Command(Command::Tool),
        "tool",
        "call a tool yourself: its name, then its arguments as JSON",
        &TOOL,
    ),
    spec(
        TriggerKind::Command(Command::Jobs),
        "jobs",
        "list your reminders, jobs and background calls, or remove a job",
        &JOBS,
    ),
    spec(
        TriggerKind::Command(Command::Timezone),
        "timezone",
        "show your time zone, or set it by name",
        &TIMEZONE,
    ),
    spec(
        TriggerKind::Command(Command::Memory),
        "memory",
        "show my notes on this conversation, or clear them",
        &MEMORY,
    ),
    spec(
        TriggerKind::Command(Command::Forget),
        "forget",
        "erase all that I have stored of this conversation",
        &FORGET,
    ),
    spec(TriggerKind::Command(Command::Help), "help", "show this list", &[]),
];

const fn spec(
    kind: TriggerKind,
    name: &'static str,
    purpose: &'static str,
    parameters: &'static [Parameter],
) -> CommandSpec {
    CommandSpec { kind, name, purpose, parameters }
}

impl CommandSpec {
    /// Whether its reply is for the asker alone, on a platform that can do that.
    pub fn is_private(&self) -> bool {
        use Command::{New, Stop, Tool};
        !matches!(self.kind, TriggerKind::Retry | TriggerKind::Command(Stop | New | Tool))
    }
}

/// The commands that exist under `settings`, for any of their agents.
pub fn offered(settings: &Settings) -> Vec<CommandSpec> {
    let exists = |spec: &CommandSpec| settings.of_all_agents().any(|it| spec.kind.exists_under(it));
    TABLE.into_iter().filter(exists).collect()
}

/// The commands that someone of that rank can use with the agent that has `settings`.
pub(crate) fn usable(settings: &Settings, rank: Option<Rank>) -> Vec<CommandSpec> {
    let is_usable = |spec: &CommandSpec| {
        spec.kind.exists_under(settings) && rank >= Some(spec.kind.least_rank(settings))
    };
    TABLE.into_iter().filter(is_usable).collect()
}

/// Whether the text begins with one of our commands, under any settings.
pub(crate) fn begins_with_one(text: &str) -> bool {
    text.split_whitespace().next().and_then(|word| word.strip_prefix('/')).is_some_and(exists)
}

/// Whether `name`, without its slash, is one of ours under any settings.
pub fn exists(name: &str) -> bool {
    named(name).is_some()
}

fn named(name: &str) -> Option<TriggerKind> {
    TABLE.iter().find(|spec| spec.name.eq_ignore_ascii_case(name)).map(|spec| spec.kind)
}

/// What a trigger asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TriggerKind {
    Prompt,
    /// `/retry`: a new answer to the last prompt.
    Retry,
    /// The message is empty.
    Nothing,
    Command(Command),
}

impl TriggerKind {
    /// `has_command` is what [`has_optional_command`] said when the message came.
    pub(crate) fn of(message: &Message, has_command: bool) -> Self {
        let kind = Self::under_any_settings(message);
        if kind.is_optional() && !has_command { Self::Prompt } else { kind }
    }

    /// Whether a message with this command may have been stored as an ordinary one.
    fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Command(Command::Timezone | Command::Jobs | Command::Memory | Command::Forget)
        )
    }

    fn exists_under(self, settings: &Settings) -> bool {
        match self {
            Self::Command(Command::Jobs) => {
                settings.schedules.is_some()
                    || !settings.jobs.is_empty()
                    || settings.has_background_calls()
            }
            Self::Command(Command::Memory) => settings.memory.notes,
            Self::Command(Command::Forget) => settings.memory.is_on(),
            _ => true,
        }
    }

    /// None for what is no command.
    pub(crate) fn name(self) -> Option<&'static str> {
        TABLE.iter().find(|spec| spec.kind == self).map(|spec| spec.name)
    }

    pub(crate) fn least_rank(self, settings: &Settings) -> Rank {
        let written = self.name().and_then(|name| settings.commands.get(name)).copied();
        written.unwrap_or(if self == Self::Command(Command::Tool) {
            Rank::Trusted
        } else {
            Rank::Member
        })
    }

    /// Unknown words after a slash go to the model, since `/etc/hosts` is no command.
    fn under_any_settings(message: &Message) -> Self {
        let Some(word) = message.text.split_whitespace().next() else {
            return if message.is_blank() { Self::Nothing } else { Self::Prompt };
        };
        match word.strip_prefix('/') {
            // Telegram sends `/start` when someone first opens a chat with the bot.
            Some("start") => Self::Command(Command::Help),
            name => name.and_then(named).unwrap_or(Self::Prompt),
        }
    }

    /// Such a turn waits for the one before it, and may interrupt it. Any other is answered at once.
    pub(crate) fn needs_model(self) -> bool {
        matches!(self, Self::Prompt | Self::Retry)
    }
}

/// Whether the message is `/stop`, which a platform may let overtake others.
pub fn is_stop(message: &Message) -> bool {
    TriggerKind::of(message, false) == TriggerKind::Command(Command::Stop)
}

/// Whether the message is a command that does not exist everywhere, and does under `settings`.
pub(crate) fn has_optional_command(message: &Message, settings: &Settings) -> bool {
    let kind = TriggerKind::under_any_settings(message);
    kind.is_optional() && kind.exists_under(settings)
}

/// What follows a command's name.
pub(crate) fn argument(text: &str) -> Option<&str> {
    text.trim().split_once(char::is_whitespace).map(|(_, rest)| rest.trim_start())
}

/// The call that a stored message asks for, if it is a `/tool`.
pub fn typed_call(message: &Message) -> Option<(&str, &str)> {
    let is_call = TriggerKind::under_any_settings(message) == TriggerKind::Command(Command::Tool);
    tool_call(&message.text).filter(|_| is_call)
}

/// The name and arguments in `/tool NAME JSON`. People tend to set either as code.
pub(crate) fn tool_call(text: &str) -> Option<(&str, &str)> {
    let rest = argument(text)?;
    let (name, arguments) = rest.split_at(rest.find([' ', '\n', '\t', '{']).unwrap_or(rest.len()));
    let arguments = arguments.trim();
    let arguments = arguments.strip_prefix("```json").unwrap_or(arguments);
    Some((name.trim_matches('`'), arguments.trim_matches('`')))
}
