//! The gateway's measures as Prometheus metrics.

mod gauges;
mod labels;

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    CounterVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, Result,
    TextEncoder,
};
use turngate_gateway::Status;
use turngate_gateway::ports::{Measure, Meter, Source};
use turngate_gateway::types::{EndingKind, FailureKind, OutcomeKind, SendOutcome};

use self::labels::{ENDINGS, HOOK_STATUSES, LIMITS, NO_SUCH_HOOK, NO_SUCH_TOOL, Names, REPLIED};

const PREFIX: &str = "turngate";
const SECONDS: [f64; 12] = [0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 120., 300., 600.];

pub struct Metrics {
    registry: Registry,
    tools: Names,
    jobs: Names,
    hooks: Names,
    turns: IntCounterVec,
    triggered: IntCounterVec,
    hook_requests: IntCounterVec,
    turn_time: HistogramVec,
    limits: IntCounterVec,
    calls: IntCounterVec,
    call_time: HistogramVec,
    late_calls: IntCounterVec,
    repeats: IntCounterVec,
    requests: IntCounterVec,
    request_time: HistogramVec,
    retries: IntCounterVec,
    fallbacks: IntCounterVec,
    tokens: IntCounterVec,
    cache_tokens: IntCounterVec,
    cost: CounterVec,
    sends: IntCounterVec,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = registry()?;
        let counter = |name: &str, labels: &[&str], help: &str| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let seconds = |name: &str, label: &str, help: &str| {
            let options = HistogramOpts::new(name, help).buckets(SECONDS.into());
            register(&registry, HistogramVec::new(options, &[label])?)
        };
        let cost = Opts::new("cost_total", "What was charged, in the currency of the prices.");
        Ok(Self {
            tools: Names::default(),
            jobs: Names::default(),
            hooks: Names::default(),
            turns: counter("turns_total", &["ending"], "Turns that got their ending.")?,
            triggered: counter(
                "triggered_turns_total",
                &["source", "name", "ending"],
                "Those of the turns that no message started.",
            )?,
            hook_requests: counter("hook_requests_total", &["hook", "status"], "By HTTP status.")?,
            turn_time: seconds("turn_duration_seconds", "ending", "From receipt to ending.")?,
            limits: counter("turn_limits_total", &["limit"], "Turns in which a limit fired.")?,
            calls: counter("tool_calls_total", &["tool", "outcome"], "Calls, but for repeats.")?,
            call_time: seconds("tool_call_duration_seconds", "tool", "From sending to outcome.")?,
            late_calls: counter(
                "tool_late_outcomes_total",
                &["tool", "outcome"],
                "Ends of calls that went on without their turn.",
            )?,
            repeats: counter("tool_repeats_total", &["tool"], "Identical calls, never sent.")?,
            requests: counter("model_requests_total", &["model", "outcome"], "Model requests.")?,
            request_time: seconds("model_request_duration_seconds", "model", "Of one request.")?,
            retries: counter("model_retries_total", &["model"], "Failed requests sent again.")?,
            fallbacks: counter("model_fallbacks_total", &["model"], "Turns that left a model.")?,
            tokens: counter("tokens_total", &["model", "direction"], "Reported or estimated.")?,
            cache_tokens: counter(
                "cache_tokens_total",
                &["model", "use"],
                "Those of the input tokens that the provider's cache gave or took.",
            )?,
            cost: register(&registry, CounterVec::new(cost, &["source"])?)?,
            sends: counter("sends_total", &["platform", "outcome"], "Attempts to post a part.")?,
            registry,
        })
    }

    /// Counts a request that was answered with the HTTP `status`. `hook` is none unless the file has
    /// a hook of that name, so that no caller chooses a label.
    pub(crate) fn count_hook_request(&self, hook: Option<&str>, status: u16) {
        let hook = hook.map_or(NO_SUCH_HOOK, |hook| self.hooks.label(hook));
        self.hook_requests.with_label_values(&[hook, &status.to_string()]).inc();
    }

    pub(crate) fn render(&self, status: &Status) -> Result<String> {
        self.start_at_zero(status);
        let families = [self.registry.gather(), gauges::of(status)?.gather()].concat();
        TextEncoder::new().encode_to_string(&families)
    }

    /// Creates the expected series, since Prometheus sees no increase in one that begins at 1.
    fn start_at_zero(&self, status: &Status) {
        for ending in ENDINGS.map(EndingKind::label) {
            self.turns.with_label_values(&[ending]);
        }
        self.turn_time.with_label_values(&[EndingKind::Answered.label()]);
        let jobs = status.job_names.iter().map(|name| Source::Job(name));
        let hooks = status.hook_names.iter().map(|name| Source::Hook(name));
        let unnamed = [Source::JobMadeInChat, Source::Send, Source::BackgroundCall];
        for source in jobs.chain(hooks).chain(unnamed) {
            for ending in labels::endings_of(source) {
                self.triggered_by(source, *ending);
            }
        }
        for hook in status.hook_names.iter().map(|name| self.hooks.label(name)) {
            for code in HOOK_STATUSES {
                self.hook_requests.with_label_values(&[hook, code]);
            }
        }
        for limit in LIMITS {
            self.limits.with_label_values(&[limit.label()]);
        }
        for tool in status.catalogue.tools.iter().map(|tool| self.tools.label(&tool.name)) {
            for outcome in [OutcomeKind::Done, OutcomeKind::NotSent, OutcomeKind::Unknown] {
                self.calls.with_label_values(&[tool, labels::outcome(outcome)]);
            }
            self.late_calls.with_label_values(&[tool, labels::outcome(OutcomeKind::Unknown)]);
            self.repeats.with_label_values(&[tool]);
        }
        for model in status.models.iter().map(String::as_str) {
            let refusals = [FailureKind::Unauthorized, FailureKind::Quota].map(FailureKind::label);
            for outcome in refusals.into_iter().chain([REPLIED]) {
                self.requests.with_label_values(&[model, outcome]);
            }
            self.retries.with_label_values(&[model]);
            self.fallbacks.with_label_values(&[model]);
            self.tokens.with_label_values(&[model, "input"]);
            self.tokens.with_label_values(&[model, "output"]);
        }
        self.cost.with_label_values(&["model"]);
        self.cost.with_label_values(&["tool"]);
        for (platform, _) in &status.platforms {
            for outcome in [SendOutcome::Posted, SendOutcome::Abandoned] {
                self.sends.with_label_values(&[platform.as_str(), labels::send_outcome(&outcome)]);
            }
        }
    }

    fn triggered_by(&self, source: Source<'_>, ending: EndingKind) -> IntCounter {
        let (source, name) = match source {
            Source::Job(name) => ("job", self.jobs.label(name)),
            Source::JobMadeInChat => ("chat_job", ""),
            Source::Hook(name) => ("hook", self.hooks.label(name)),
            Source::Send => ("send", ""),
            Source::BackgroundCall => ("background_call", ""),
        };
        self.triggered.with_label_values(&[source, name, ending.label()])
    }

    fn count_call(&self, tool: &str, outcome: OutcomeKind, time: Option<Duration>) {
        self.calls.with_label_values(&[tool, labels::outcome(outcome)]).inc();
        // The time until a call went to the background says nothing of how long it takes.
        if let Some(time) = time.filter(|_| outcome != OutcomeKind::Running) {
            self.call_time.with_label_values(&[tool]).observe(time.as_secs_f64());
        }
    }

    fn charge(&self, source: &str, cost: f64) {
        self.cost.with_label_values(&[source]).inc_by(cost.max(0.0));
    }
}

impl Meter for Metrics {
    fn measure(&self, measure: Measure<'_>) {
        match measure {
            Measure::Turn { ending, limit, took } => {
                self.turns.with_label_values(&[ending.label()]).inc();
                self.turn_time.with_label_values(&[ending.label()]).observe(took.as_secs_f64());
                if let Some(limit) = limit {
                    self.limits.with_label_values(&[limit.label()]).inc();
                }
            }
            Measure::Call { tool, outcome, took, cost } => {
                self.count_call(self.tools.label(tool), outcome, took);
                self.charge("tool", cost.into());
            }
            Measure::CallDeclined { tool, outcome } => {
                let tool = tool.map_or(NO_SUCH_TOOL, |tool| self.tools.label(tool));
                self.count_call(tool, outcome, None);
            }
            Measure::Repeat { tool } => {
                self.repeats.with_label_values(&[self.tools.label(tool)]).inc();
            }
            Measure::Request { model, failure, took, usage } => {
                let outcome = failure.map_or(REPLIED, FailureKind::label);
                self.requests.with_label_values(&[model, outcome]).inc();
                self.request_time.with_label_values(&[model]).observe(took.as_secs_f64());
                let usage = usage.unwrap_or_default();
                self.tokens.with_label_values(&[model, "input"]).inc_by(usage.input);
                self.tokens.with_label_values(&[model, "output"]).inc_by(usage.output);
                self.cache_tokens.with_label_values(&[model, "read"]).inc_by(usage.cached);
                self.cache_tokens
                    .with_label_values(&[model, "written"])
                    .inc_by(usage.cache_written);
                self.charge("model", usage.cost.unwrap_or_default());
            }
            Measure::Occasion { source, ending } => self.triggered_by(source, ending).inc(),
            Measure::LateCall { tool, outcome } => {
                let labels = [self.tools.label(tool), labels::outcome(outcome)];
                self.late_calls.with_label_values(&labels).inc();
            }
            Measure::Retry { model } => self.retries.with_label_values(&[model]).inc(),
            Measure::Fallback { model } => self.fallbacks.with_label_values(&[model]).inc(),
            Measure::Send { platform, outcome } => {
                self.sends.with_label_values(&[platform, labels::send_outcome(outcome)]).inc();
            }
        }
    }
}

fn registry() -> Result<Registry> {
    Registry::new_custom(Some(PREFIX.into()), None)
}

fn register<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> Result<T> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
