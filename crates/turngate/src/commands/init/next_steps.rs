//! The commands that `init` suggests once it has written the files.

use std::path::Path;

use crate::config::{self, Purpose};

/// What runs on the configuration that has been replaced.
#[derive(Clone, Copy)]
pub(super) enum ExistingGateway {
    Stopped,
    ByHand,
    /// The system's service. Only an install opens its sandbox to a data folder that `moves`.
    Service {
        moves: bool,
    },
}

/// Each row has a command and a comment on it.
pub(super) fn next_commands(
    path: &Path,
    purpose: Purpose,
    gateway: ExistingGateway,
) -> Vec<[String; 2]> {
    let system = path == Path::new(config::SYSTEM_FILE);
    let sudo = if system { "sudo " } else { "" };
    let found = config::locate(None).is_ok_and(|default| default == path);
    let flag = if found { String::new() } else { format!(" --config {}", shell_word(path)) };
    let ours =
        |command: &str, what: &str| [format!("{sudo}turngate{command}{flag}"), format!("# {what}")];
    if purpose == Purpose::Terminal {
        return vec![ours(" chat", "talk to the model here")];
    }
    let doctor = ours(" doctor", "check everything");
    match gateway {
        ExistingGateway::Service { moves: true } => {
            vec![ours(" service install", "with its former options, for the new data_dir"), doctor]
        }
        ExistingGateway::Service { moves: false } => {
            vec![doctor, ["sudo systemctl restart turngate", "# use the new files"].map(Into::into)]
        }
        ExistingGateway::ByHand => {
            vec![doctor, ours("", "once you have stopped the gateway that is running")]
        }
        ExistingGateway::Stopped if system => {
            vec![doctor, ours(" service install", "start the bot, now and at boot")]
        }
        ExistingGateway::Stopped => vec![
            doctor,
            ours("", "run the bot here"),
            ours(" service install --user", "or as a service"),
        ],
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_whose_data_folder_moves_is_installed_again_and_not_restarted() {
        for moves in [true, false] {
            let (path, service) =
                (Path::new(config::SYSTEM_FILE), ExistingGateway::Service { moves });
            let next = next_commands(path, Purpose::Serve, service).concat().concat();
            assert_eq!(next.contains("sudo turngate service install"), moves, "{next}");
            assert_eq!(next.contains("systemctl restart"), !moves, "{next}");
        }
    }
}
