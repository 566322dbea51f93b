//! Shell completions and the man pages.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::ValueHint;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::support::output;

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
const SEE_ALSO: &str = ".SH \"SEE ALSO\"\n.BR turngate (1)\n";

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
        Command::Man { into } => {
            let mut cli = cli.disable_help_subcommand(true);
            cli.build();
            let Some(folder) = into else { return Ok(output::print_file(&page(&cli)?)?) };
            fs::create_dir_all(&folder)
                .and_then(|()| write_pages(&cli, &folder))
                .with_context(|| format!("cannot write the pages into {}", folder.display()))
        }
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(Man::new(command.clone()).get_filename()), page(command)?)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}

fn page(command: &clap::Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    let source = concat!("turngate ", env!("CARGO_PKG_VERSION"));
    Man::new(command.clone()).source(source).render(&mut page)?;
    let ending = if command.get_name() == "turngate" { APPENDIX } else { SEE_ALSO };
    page.extend(ending.as_bytes());
    Ok(page)
}
