//! The log, on stderr. Secrets are removed at the sink, so no path can get round that.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use turngate_gateway::secrets::Secrets;
use turngate_gateway::text::printable;

use crate::config::LogFormat;

/// Lines that may wait for a slow reader of stderr; more are dropped rather than stall the turns.
const BACKLOG: usize = 8192;
/// The target of the line that says why the process ends, which no `log.level` hides.
pub(crate) const FATAL: &str = "turngate::fatal";

/// Lines are written until the guard is dropped.
pub(crate) fn start(level: LevelFilter, format: LogFormat, secrets: Secrets) -> WorkerGuard {
    // The adapters say what matters in their own words; the libraries below them only add to that.
    let libraries = match level {
        LevelFilter::TRACE => LevelFilter::DEBUG,
        LevelFilter::DEBUG => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target("turngate", level)
        .with_target(FATAL, LevelFilter::ERROR);
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BACKLOG)
        .thread_name("log")
        .finish(Sink { secrets, format });
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_ansi(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => lines.with_target(level > LevelFilter::INFO).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    guard
}

/// Gets one whole line with each write.
struct Sink {
    secrets: Secrets,
    format: LogFormat,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        let line = self.secrets.redact(line.trim_end());
        let line = match self.format {
            // Outside text can neither start a line of its own nor steer a terminal.
            LogFormat::Text => printable(&line, &[]) + "\n",
            LogFormat::Json => line.into_owned() + "\n",
        };
        io::stderr().write_all(line.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
