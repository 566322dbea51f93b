//! The four flags that each platform has, such as `--telegram-token`. They are made from the table
//! of connectors, so clap's derive cannot declare them.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use turngate_gateway::types::Id;

use super::pasted;
use crate::connectors::{self, Connector, PlatformInfo};

/// Every platform's flags, in the order of [`connectors::ALL`].
pub(super) struct AllBotFlags(pub Vec<BotFlags>);

pub(super) struct BotFlags {
    pub connector: &'static dyn Connector,
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    pub users: Vec<Id>,
    pub api_url: Option<String>,
}

impl Default for AllBotFlags {
    fn default() -> Self {
        let unset = |&connector| BotFlags {
            connector,
            token: None,
            token_file: None,
            users: Vec::new(),
            api_url: None,
        };
        Self(connectors::ALL.iter().map(unset).collect())
    }
}

impl clap::Args for AllBotFlags {
    fn augment_args(command: Command) -> Command {
        command.args(connectors::ALL.iter().flat_map(|connector| declare(connector.info())))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for AllBotFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(connectors::ALL.iter().map(|&connector| read(connector, matches)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn declare(platform: &PlatformInfo) -> [Arg; 4] {
    // clap wants names that last as long as the process.
    let name = |suffix| -> &'static str { flag_name(platform, suffix).leak() };
    let flag = |suffix, value_name: &'static str| {
        let name = name(suffix);
        Arg::new(name).long(name).value_name(value_name).help_heading(platform.title)
    };
    [
        flag("token", "TOKEN")
            .help(format!("The bot's token [default: ${}]", platform.token_variable)),
        flag("token-file", "FILE")
            .help("A file that holds the token")
            .value_parser(value_parser!(PathBuf))
            .conflicts_with(name("token")),
        flag("users", "IDS")
            .help("The numeric ids of those who are allowed, with commas between")
            .action(ArgAction::Append)
            .value_delimiter(',')
            .value_parser(pasted::id),
        flag("api-url", "URL").help(platform.api_url_help),
    ]
}

fn read(connector: &'static dyn Connector, matches: &ArgMatches) -> BotFlags {
    let name = |suffix| flag_name(connector.info(), suffix);
    BotFlags {
        connector,
        token: matches.get_one(&name("token")).cloned(),
        token_file: matches.get_one(&name("token-file")).cloned(),
        users: matches.get_many(&name("users")).into_iter().flatten().cloned().collect(),
        api_url: matches.get_one(&name("api-url")).cloned(),
    }
}

fn flag_name(platform: &PlatformInfo, suffix: &str) -> String {
    format!("{}-{suffix}", platform.name)
}
