//! Shell completions and the man pages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueHint;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::output;

/// What the main page says beyond the command line.
const APPENDIX: &str = r#".SH FILES
.TP
.IR ~/.config/turngate/config.yaml ", else " /etc/turngate/config.yaml
The configuration.
.B turngate init
writes one.
.TP
.IR secrets.env ", beside the configuration"
Tokens and keys, one NAME=value on each line.
.TP
.IR ~/.local/state/turngate ", or " /var/lib/turngate " for a configuration in " /etc
Conversations, logins and the control socket.
.SH "EXIT STATUS"
.TP
.B 65
The journal is damaged, or from a newer release.
.TP
.B 78
The configuration is wrong, or every platform refused its token.
.TP
.B 2
The command line is wrong.
.TP
.B 1
Any other failure.
"#;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the man page
    Man {
        /// Write it into this folder instead, with a page for each command
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        into: Option<PathBuf>,
    },
}

pub(crate) fn run(mut cli: clap::Command, command: Command) -> Result<()> {
    match command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "turngate", &mut script);
            Ok(output::print_file(&script)?)
        }
        Command::Man { into: None } => Ok(output::print_file(&main_page(cli)?)?),
        Command::Man { into: Some(folder) } => write_pages(cli, &folder)
            .with_context(|| format!("cannot write the pages into {}", folder.display())),
    }
}

fn main_page(cli: clap::Command) -> Result<Vec<u8>> {
    let mut page = Vec::new();
    Man::new(cli.disable_help_subcommand(true)).render(&mut page)?;
    page.extend(APPENDIX.as_bytes());
    Ok(page)
}

fn write_pages(cli: clap::Command, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(cli.clone(), folder)?;
    Ok(fs::write(folder.join("turngate.1"), main_page(cli)?)?)
}
