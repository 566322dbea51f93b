//! The commands that people type in chat.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Stop,
    New,
    Status,
    Usage,
    Tools,
    Tool,
    Help,
}

/// Each command with its name and its line in `/help`.
pub(crate) const TABLE: [(Command, &str, &str); 7] = [
    (Command::Stop, "stop", "stop what I am doing"),
    (Command::New, "new", "forget this conversation and start another"),
    (Command::Status, "status", "show what I am doing, and my model and tools"),
    (Command::Usage, "usage", "show what this conversation has used, and its limits"),
    (Command::Tools, "tools", "list my tools"),
    (Command::Tool, "tool", "call one yourself: give its name, then its arguments as JSON"),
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
            name => name.and_then(named).map_or(Self::Prompt, Self::Command),
        }
    }
}

/// The name and arguments in `/tool NAME JSON`. People tend to set either as code.
pub(crate) fn tool_call(text: &str) -> Option<(&str, &str)> {
    let (_, rest) = text.trim().split_once(char::is_whitespace)?;
    let rest = rest.trim_start();
    let (name, arguments) = rest.split_at(rest.find([' ', '\n', '\t', '{']).unwrap_or(rest.len()));
    let arguments = arguments.trim();
    let arguments = arguments.strip_prefix("```json").unwrap_or(arguments);
    Some((name.trim_matches('`'), arguments.trim_matches('`')))
}
