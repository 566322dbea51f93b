//! The log, on stderr. Secrets are removed at the sink, so no path can get round that.

mod limit;

use std::convert::Infallible;
use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, reload};
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{printable, printable_json};

use self::limit::RateLimit;
use crate::config::LogFormat;

/// Lines that may wait for a slow reader of stderr; more are dropped rather than stall the turns.
const MAX_WAITING_LINES: usize = 8192;
/// The target of the line that says why the process ends, which no `log.level` hides.
pub(crate) const FATAL: &str = "turngate::fatal";
/// What libraries may log, and up to which level. The rest of them dump payloads, with tokens that
/// the sink does not know, such as an interaction's.
const LIBRARIES: [(&str, LevelFilter); 7] = [
    ("hyper_util", LevelFilter::DEBUG),
    ("reqwest::connect", LevelFilter::DEBUG),
    ("rustls", LevelFilter::DEBUG),
    ("rmcp", LevelFilter::WARN),
    ("rmcp::transport::auth", LevelFilter::OFF),
    ("serenity::gateway::bridge", LevelFilter::DEBUG),
    ("serenity::gateway::shard", LevelFilter::DEBUG),
];

/// The running log. Lines are written until it is dropped.
pub(crate) struct Log {
    pub verbosity: Verbosity,
    limit: RateLimit,
    _writer: WorkerGuard,
}

impl Log {
    /// Says once in each window how many lines were left out, for as long as it is polled.
    pub(crate) async fn report_left_out(&self) -> Infallible {
        loop {
            tokio::time::sleep(limit::WINDOW).await;
            self.limit.report();
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.limit.report();
    }
}

#[derive(Clone)]
pub(crate) struct Verbosity(reload::Handle<Targets, Registry>);

impl Verbosity {
    pub(crate) fn set(&self, level: LevelFilter) {
        // It fails only without a subscriber, and ours lasts as long as the process.
        _ = self.0.reload(filter(level));
    }
}

pub(crate) fn start(level: LevelFilter, format: LogFormat, secrets: Secrets) -> Log {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_WAITING_LINES)
        .thread_name("log")
        .finish(Sink { secrets, format });
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_ansi(false);
    let json = format::json().flatten_event(true).with_span_list(false);
    let text = format::format().with_target(level > LevelFilter::INFO);
    let lines = match (format, goes_to_journald()) {
        (LogFormat::Json, false) => lines.json().event_format(json).boxed(),
        (LogFormat::Json, true) => lines.json().event_format(Prioritised(json)).boxed(),
        (LogFormat::Text, false) => lines.event_format(text).boxed(),
        (LogFormat::Text, true) => lines.event_format(Prioritised(text.without_time())).boxed(),
    };
    let (filter, handle) = reload::Layer::new(filter(level));
    // A library's span has its function's arguments for fields, and they would go on each line.
    let no_foreign_spans = filter_fn(|metadata| !metadata.is_span() || is_ours(metadata));
    let limit = RateLimit::default();
    let filters = tracing_subscriber::registry().with(filter).with(no_foreign_spans);
    filters.with(limit.clone()).with(lines).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Log { verbosity: Verbosity(handle), limit, _writer: guard }
}

fn filter(level: LevelFilter) -> Targets {
    // The adapters say what matters in their own words; the libraries below them only add to that.
    let libraries = match level {
        LevelFilter::TRACE => LevelFilter::DEBUG,
        LevelFilter::DEBUG => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    let targets = LIBRARIES.map(|(target, max)| (target, libraries.min(max)));
    Targets::new()
        .with_targets(targets)
        .with_target("turngate", level)
        .with_target(FATAL, LevelFilter::ERROR)
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("turngate")
}

/// `JOURNAL_STREAM` is inherited, so it counts only if it names our stderr.
fn goes_to_journald() -> bool {
    let stderr = rustix::fs::fstat(io::stderr()).map(|it| format!("{}:{}", it.st_dev, it.st_ino));
    stderr.is_ok_and(|stderr| std::env::var("JOURNAL_STREAM") == Ok(stderr))
}

/// Begins each line with its syslog priority, which journald takes off again. journald's protocol
/// would go round the sink.
struct Prioritised<F>(F);

impl<S, N, F> FormatEvent<S, N> for Prioritised<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: format::Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        line.write_str(match *event.metadata().level() {
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        })?;
        self.0.format_event(context, line, event)
    }
}

/// Redacts and escapes each line on its way to stderr. Each write is one whole line.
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
            LogFormat::Json => printable_json(&line) + "\n",
        };
        io::stderr().write_all(line.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
