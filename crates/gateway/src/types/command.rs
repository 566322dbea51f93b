//! The commands that people type in chat.

use crate::types::{Extras, Message};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Stop,
    New,
    Status,
    Usage,
    Tools,
    Tool,
    Retry,
    Model,
    Help,
}

/// A command, for the typed forms, `/help` and the platforms' menus alike.
#[derive(Clone, Copy, Debug)]
pub struct CommandSpec {
    command: Command,
    pub name: &'static str,
    pub purpose: &'static str,
    /// In the order in which they are typed.
    pub parameters: &'static [Parameter],
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub purpose: &'static str,
    pub required: bool,
    /// [`crate::chat::Intake::suggest`] can complete it.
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

pub const TABLE: [CommandSpec; 9] = [
    entry(Command::Stop, "stop", "stop what I am doing", &[]),
    entry(Command::New, "new", "forget this conversation and start another", &[]),
    entry(Command::Retry, "retry", "answer the last message again", &[]),
    entry(Command::Status, "status", "show what I am doing, and my model and tools", &[]),
    entry(Command::Usage, "usage", "show what this conversation has used, and its limits", &[]),
    entry(Command::Model, "model", "list my models, or switch to one by name or number", &MODEL),
    entry(Command::Tools, "tools", "list my tools", &[]),
    entry(
        Command::Tool,
        "tool",
        "call a tool yourself: its name, then its arguments as JSON",
        &TOOL,
    ),
    entry(Command::Help, "help", "show this list", &[]),
];

const fn entry(
    command: Command,
    name: &'static str,
    purpose: &'static str,
    parameters: &'static [Parameter],
) -> CommandSpec {
    CommandSpec { command, name, purpose, parameters }
}

/// Whether `name`, without its slash, is one of ours.
pub fn exists(name: &str) -> bool {
    named(name).is_some()
}

fn named(name: &str) -> Option<Command> {
    TABLE.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)).map(|entry| entry.command)
}

/// What a message asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Prompt,
    Nothing,
    Command(Command),
}

impl Intent {
    /// Unknown words after a slash go to the model, since `/etc/hosts` is no command.
    pub(crate) fn of(message: &Message) -> Self {
        let Some(word) = message.text.split_whitespace().next() else {
            let Extras { attachments, quote, .. } = &message.extras;
            return if attachments.is_empty() && quote.is_none() {
                Self::Nothing
            } else {
                Self::Prompt
            };
        };
        match word.strip_prefix('/') {
            // What Telegram sends when someone first opens a chat with the bot.
            Some("start") => Self::Command(Command::Help),
            name => match name.and_then(named) {
                // It needs the model as a prompt does, and so waits and interrupts like one.
                None | Some(Command::Retry) => Self::Prompt,
                Some(command) => Self::Command(command),
            },
        }
    }
}

pub(crate) fn is_retry(text: &str) -> bool {
    let name = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.and_then(named) == Some(Command::Retry)
}

/// Whether the message is `/stop`, which a platform may let overtake others.
pub fn is_stop(message: &Message) -> bool {
    Intent::of(message) == Intent::Command(Command::Stop)
}

/// What follows a command's name.
pub(crate) fn argument(text: &str) -> Option<&str> {
    text.trim().split_once(char::is_whitespace).map(|(_, rest)| rest.trim_start())
}

/// The name and arguments in `/tool NAME JSON`. People tend to set either as code.
pub(crate) fn tool_call(text: &str) -> Option<(&str, &str)> {
    let rest = argument(text)?;
    let (name, arguments) = rest.split_at(rest.find([' ', '\n', '\t', '{']).unwrap_or(rest.len()));
    let arguments = arguments.trim();
    let arguments = arguments.strip_prefix("```json").unwrap_or(arguments);
    Some((name.trim_matches('`'), arguments.trim_matches('`')))
}
