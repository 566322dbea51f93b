//! The commands that people type in chat.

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

/// Each command with its name and its line in `/help`.
pub(crate) const TABLE: [(Command, &str, &str); 9] = [
    (Command::Stop, "stop", "stop what I am doing"),
    (Command::New, "new", "forget this conversation and start another"),
    (Command::Status, "status", "show what I am doing, and my model and tools"),
    (Command::Usage, "usage", "show what this conversation has used, and its limits"),
    (Command::Tools, "tools", "list my tools"),
    (Command::Tool, "tool", "call one yourself: give its name, then its arguments as JSON"),
    (Command::Retry, "retry", "answer the last message again"),
    (Command::Model, "model", "list my models, or switch to one: give its name or number"),
    (Command::Help, "help", "show this list"),
];

/// Whether `name`, without its slash, is one of ours.
pub fn exists(name: &str) -> bool {
    named(name).is_some()
}

fn named(name: &str) -> Option<Command> {
    TABLE.iter().find(|(_, known, _)| known.eq_ignore_ascii_case(name)).map(|entry| entry.0)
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
    pub(crate) fn of(text: &str) -> Self {
        let Some(word) = text.split_whitespace().next() else { return Self::Nothing };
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
