//! `turngate convert`, which only the gateway runs: turns the file on stdin into text or a smaller
//! picture on stdout, within limits that it first sets itself.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
use turngate_documents::Refusal;

use crate::daemon::converter::{TIME_LIMIT, exit};

const MAX_MEMORY_BYTES: u64 = 768 << 20;
/// Answers come first.
const NICENESS: i32 = 10;

#[derive(clap::Parser, Clone, Copy)]
pub(crate) struct Args {
    max_bytes: usize,
    /// Without this, the file is read as text
    max_side: Option<u32>,
}

pub(crate) fn run(Args { max_bytes, max_side }: Args) -> Result<ExitCode> {
    limit_self()?;
    let mut file = Vec::new();
    io::stdin().read_to_end(&mut file)?;
    let converted = match max_side {
        Some(side) => {
            turngate_documents::scaled(&file, side, max_bytes).map(|it| (exit::WHOLE, it.bytes))
        }
        None => turngate_documents::text_of(&file, max_bytes)
            .map(|it| (if it.is_cut { exit::CUT } else { exit::WHOLE }, it.text.into_bytes())),
    };
    let (code, output) = converted.unwrap_or_else(|refusal| {
        let code = match refusal {
            Refusal::Encrypted => exit::ENCRYPTED,
            Refusal::Scanned => exit::SCANNED,
            _ => exit::REFUSED,
        };
        (code, refusal.to_string().into_bytes())
    });
    io::stdout().write_all(&output)?;
    io::stdout().flush()?;
    Ok(code.into())
}

/// The limit on CPU time also ends a process whose gateway was killed.
fn limit_self() -> io::Result<()> {
    for (resource, limit) in [
        (Resource::As, MAX_MEMORY_BYTES),
        (Resource::Cpu, TIME_LIMIT.as_secs() + 1),
        (Resource::Core, 0),
        (Resource::Fsize, 0),
    ] {
        let limit = Some(getrlimit(resource).maximum.map_or(limit, |given| given.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    _ = nice(NICENESS);
    Ok(())
}
