//! One stretch of a turn's time. These types are the JSON that `explain` prints.

use serde::Serialize;
use turngate_gateway::types::{FailureKind, OutcomeKind, SendOutcome};

#[derive(Clone, Debug, Serialize)]
pub(super) struct Step {
    pub kind: Kind,
    /// The name of the model or the tool.
    pub name: Option<String>,
    /// The tool's MCP server.
    pub server: Option<String>,
    /// When the step began, counted from the turn's beginning.
    pub start_ms: u64,
    pub took_ms: u64,
    pub outcome: Option<Outcome>,
    /// What went wrong, in the words of whoever said so.
    pub detail: Option<String>,
    pub tokens_in: Option<u64>,
    /// Those of `tokens_in` that the provider read from its cache.
    pub tokens_cached: Option<u64>,
    pub tokens_out: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// A wait behind an earlier turn of its session.
    Queue,
    /// A wait for MCP servers to start.
    ServerWait,
    SlotWait,
    MemoryWait,
    /// A wait whose cause the journal does not have.
    Wait,
    File,
    Summary,
    Model,
    Backoff,
    Approval,
    /// A wait for what a tool has asked the person.
    Question,
    Call,
    Repeat,
    /// A call that was left running after its timeout.
    #[serde(rename = "overtime")]
    Detached,
    /// A call that let its turn go on, from then to its end.
    Background,
    /// A watch's result is compared with the last. The call before it is its read.
    Watch,
    /// The model is told of an earlier post, whose source is the step's name.
    Recall,
    /// The model is shown what others said in the chat. The step's name says how much.
    ChannelHistory,
    /// From the last entry before the process ended to the first after it began again.
    Restart,
    Delivery,
    /// What a running turn is doing, which the journal does not have yet.
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Answer,
    Calls,
    Approved,
    Unanswered,
    Unreadable,
    TimedOut,
    Crash,
    Shutdown,
    Running,
    CutOff,
    Delivered,
    Unconfirmed,
    Undelivered,
    /// The call went on in a step of the kind `background`.
    Background,
    First,
    Changed,
    Unchanged,
    #[serde(untagged)]
    Failed(FailureKind),
    #[serde(untagged)]
    Call(OutcomeKind),
}

impl Step {
    pub(super) fn new(kind: Kind, start_ms: u64, end_ms: u64) -> Self {
        Self {
            kind,
            name: None,
            server: None,
            start_ms,
            took_ms: end_ms.saturating_sub(start_ms),
            outcome: None,
            detail: None,
            tokens_in: None,
            tokens_cached: None,
            tokens_out: None,
        }
    }

    pub(super) fn end_ms(&self) -> u64 {
        self.start_ms.saturating_add(self.took_ms)
    }

    pub(super) fn run_until(&mut self, now_ms: u64) {
        self.took_ms = now_ms.saturating_sub(self.start_ms);
        self.outcome = Some(Outcome::Running);
    }

    pub(super) fn label(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        let kind = match self.kind {
            Kind::Queue => "wait in the queue",
            Kind::ServerWait if name.is_empty() => "wait for MCP servers",
            Kind::ServerWait => "wait for server",
            Kind::SlotWait => "wait for a slot",
            Kind::MemoryWait => "wait for memory",
            Kind::Wait => "wait",
            Kind::File => "read a file",
            Kind::Summary => "summary",
            Kind::Model => "model",
            Kind::Backoff => "backoff",
            Kind::Approval => "approval",
            Kind::Question => "question",
            Kind::Call => "call",
            Kind::Repeat => "repeat",
            Kind::Detached => "overtime",
            Kind::Background => "background",
            Kind::Watch => "watch",
            Kind::Recall => "recall",
            Kind::ChannelHistory => "channel history",
            Kind::Restart => "restart",
            Kind::Delivery => "delivery",
            Kind::Now => "now",
        };
        format!("{kind} {name}").trim_end().into()
    }
}

impl Kind {
    /// Whether it runs beside whatever its turn does next.
    pub(super) fn is_beside_turn(self) -> bool {
        matches!(self, Self::Detached | Self::Background)
    }
}

impl Outcome {
    pub(super) fn of(outcome: &SendOutcome) -> Self {
        match outcome {
            SendOutcome::Posted | SendOutcome::Edited => Self::Delivered,
            SendOutcome::Refused | SendOutcome::Moved(_) => Self::Call(OutcomeKind::Refused),
            SendOutcome::ServerError | SendOutcome::Lost | SendOutcome::Skipped => {
                Self::Unconfirmed
            }
            SendOutcome::Abandoned => Self::Undelivered,
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Calls => "wants tools",
            Self::Approved => "approved",
            Self::Unanswered => "unanswered",
            Self::Unreadable => "unreadable",
            Self::TimedOut => "timed out",
            Self::Crash => "crash",
            Self::Shutdown => "shutdown",
            Self::Running => "running",
            Self::CutOff => "cut off",
            Self::Delivered => "delivered",
            Self::Unconfirmed => "unconfirmed",
            Self::Undelivered => "given up",
            Self::Background | Self::Call(OutcomeKind::Running) => "to background",
            Self::First => "first result",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Failed(FailureKind::Transient) => "failed",
            Self::Failed(FailureKind::Permanent) | Self::Call(OutcomeKind::Refused) => "refused",
            Self::Failed(FailureKind::ProxyGaveUp) => "proxy gave up",
            Self::Failed(FailureKind::NoAnswer) => "no answer",
            Self::Failed(FailureKind::OutputLimit) => "output limit",
            Self::Failed(kind) => kind.label(),
            Self::Call(OutcomeKind::Done) => "done",
            Self::Call(OutcomeKind::Error) => "error",
            Self::Call(OutcomeKind::Invalid) => "invalid",
            Self::Call(OutcomeKind::Denied) => "denied",
            Self::Call(OutcomeKind::NotSent) => "not sent",
            Self::Call(OutcomeKind::Unknown) => "unknown",
        }
    }

    pub(super) fn is_problem(self) -> bool {
        use Outcome::{Answer, Approved, Background, Call, Calls, Delivered, Running};
        let is_of_watch = matches!(self, Self::First | Self::Changed | Self::Unchanged);
        !is_of_watch
            && !matches!(
                self,
                Answer
                    | Calls
                    | Approved
                    | Delivered
                    | Running
                    | Background
                    | Call(OutcomeKind::Done)
            )
    }
}
