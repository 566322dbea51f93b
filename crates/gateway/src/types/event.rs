//! What the journal records. These types are the stored format: add to them, and keep each stored
//! name with `#[serde(rename)]` if the code's name changes.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Asker, Briefing, CallIntent, Cause, Circumstances, Cost, EndingKind, Episode, EpisodeReport,
    FailureKind, FormOutcome, Id, Limit, LineMark, Membership, Message, Millis, Occasion, Outcome,
    OutcomeKind, Piece, Place, Recalled, RecentLines, Reply, Report, Requester, SendOutcome,
    StoredFile, Taint, Taints, Trigger, TurnId, UnknownOutcomes, Usage,
};

/// How much of an outside text is stored only so that an operator can be shown it.
pub(crate) const QUOTED_CHARS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub at: Timestamp,
    /// None for what concerns the whole session.
    pub turn: Option<TurnId>,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Received {
        message: Arc<Message>,
        #[serde(rename = "standing")]
        membership: Arc<Membership>,
        #[serde(flatten)]
        circumstances: Circumstances,
    },
    /// A trigger that is no message: a run, a hook, `turngate send`, or a background call's end.
    Triggered(Arc<Occasion>),
    /// An `/mcp` client asked for a call.
    Requested {
        tool: String,
    },
    /// The turn began, or began again after a restart.
    Started,
    /// The turn is this agent's. One without this event is the default agent's.
    Routed {
        agent: String,
    },
    /// The turn counts toward the payer's limits on turns.
    Counted {
        payer: String,
    },
    /// The turn is told where it runs.
    Briefed(Box<Briefing>),
    /// The turn is shown what others said.
    LinesShown(RecentLines),
    /// A shutdown cut the turn off.
    Suspended,
    /// The turn was held up before it could begin its work, or went without some MCP servers.
    #[serde(rename = "hindered")]
    Delayed {
        /// The wait for servers that were starting.
        discovery: Millis,
        /// The wait for one of `turn.max_concurrent` slots.
        slot: Millis,
        unconnected: Vec<String>,
    },
    /// The turn was held up in the course of its work.
    Waited {
        resource: Resource,
        took: Millis,
    },
    /// The turn's author is no longer allowed, so what the model has not answered leaves the history.
    Withdrawn,
    /// The message, or the outcome of `call`, holds a secret. This is its beginning without it, for
    /// a reader who does not know the secrets.
    Redacted {
        call: Option<usize>,
        text: String,
    },
    /// The same for the arguments of `call`, which are whole.
    ArgumentsRedacted {
        call: usize,
        text: String,
    },
    /// A file that came with the message `of`, which is this turn's or one that it took over.
    Read {
        of: TurnId,
        name: String,
        reading: Reading,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caveat: Option<Caveat>,
        /// Where a copy lies, under `attachments.save_to`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        saved: Option<String>,
    },
    /// Stored before such a copy is written. The copy is erased with this entry.
    Saving {
        path: String,
    },
    /// What the bot has posted unasked, and this turn is told of. The session has now heard all the
    /// reports up to the position `until`.
    Recalled {
        reports: Vec<Recalled>,
        until: i64,
    },
    /// A run has made its watch's read. `result` is none if the last run had the same.
    Watched {
        digest: String,
        result: Option<Report>,
        /// The result differs from the last, so the run does its task.
        changed: bool,
        /// That last result, if it is still stored.
        previous: Option<Arc<str>>,
    },
    /// `/timezone` chose this zone for the person with this key.
    ZoneChosen {
        person: String,
        zone: String,
    },
    /// This person has confirmed `/forget`. The entry goes with the rest, so a start that finds it
    /// has yet to erase the session.
    ForgetConfirmed(Arc<Requester>),
    /// Stored before the turn's one preview goes out.
    PreviewBegun,
    /// A preview or a request for approval was posted, and is to be replaced or deleted.
    #[serde(rename = "placard_up")]
    TemporaryPosted {
        place: Place,
        id: Id,
        /// It is the last message of a request.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_buttons: bool,
    },
    /// It is deleted, or has become the line that a settled request leaves.
    #[serde(rename = "placard_down")]
    TemporaryDeleted {
        id: Id,
    },
    /// The call needs approval. `taints` is what made the guard demand it, if it had a say.
    ApprovalWanted {
        call: usize,
        taints: Vec<Taint>,
    },
    /// The end of a wait for approval. `by` is none if nobody decided.
    Decided {
        tool: String,
        approved: bool,
        by: Option<Id>,
        took: Millis,
        /// None before format 5.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        settled: Option<Box<Settled>>,
    },
    /// The end of a wait for what a tool has asked the person.
    Questioned {
        tool: String,
        outcome: FormOutcome,
        took: Millis,
    },
    Shrunk(Shrink),
    /// A request for a summary succeeded.
    Summarised {
        model: String,
        usage: Usage,
        took: Millis,
    },
    /// `/model` chose this model.
    ModelChosen(String),
    /// A model request goes out. Nothing waits for this entry: it only tells a restart to charge.
    Asking,
    AttemptFailed {
        model: String,
        kind: FailureKind,
        detail: String,
        usage: Option<Usage>,
        took: Millis,
    },
    Replied {
        model: String,
        reply: Arc<Reply>,
        took: Millis,
        /// The mark of an answer, which a search may bring into a later conversation.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        taint: Option<Taint>,
    },
    /// Stored before the call goes out. `call` counts the calls that the turn asked for, from 0.
    CallSent {
        call: usize,
        intent: Arc<CallIntent>,
    },
    /// The call shares an identical one that is in flight.
    CallJoined {
        call: usize,
        intent: Arc<CallIntent>,
    },
    /// A call has its outcome, whether or not it was sent.
    CallEnded {
        call: usize,
        outcome: Outcome,
        took: Millis,
    },
    /// The call goes on without its turn. `place` is where to say how it ends.
    LeftRunning {
        call: usize,
        intent: Arc<CallIntent>,
        place: Option<Place>,
        /// None for a write that has timed out, whose end gets one line and no turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asker: Option<Asker>,
    },
    /// The end of a call that was left running. `joined`: a caller was waiting.
    LateOutcome {
        call: usize,
        intent: Arc<CallIntent>,
        outcome: Outcome,
        took: Millis,
        joined: bool,
        /// The history still had the turn that made the call. A later load may not reach back to it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        remembered: bool,
        /// A turn is to report it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        starts_turn: bool,
    },
    /// Adds to the payer's spend. `cost` is negative to take back the charge for a call that could not be sent.
    Charged {
        payer: String,
        cost: Cost,
    },
    /// From here on the turn may call no tools.
    Concluding(Limit),
    /// Stored before any of `parts`, the rendered messages, goes out.
    Ended {
        ending: EndingKind,
        limit: Option<Limit>,
        parts: Vec<Piece>,
        /// What `parts` say, if nobody asked for them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        report: Option<Box<Report>>,
    },
    /// An announcement: something to post that ends no turn. Its entry has a turn id of its own.
    Announced {
        place: Place,
        parts: Vec<Piece>,
    },
    Sending {
        part: usize,
    },
    SendEnded {
        part: usize,
        #[serde(rename = "fate")]
        outcome: SendOutcome,
        /// Why the part was not posted, or may not have been.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    EpisodeEnded(EpisodeReport),
    /// The conversation was forgotten, and a new episode can begin.
    Reset,
    /// Nothing is left to do. Loading needs no entry older than the first of `keep_from`, or
    /// without one, than this; the other fields stand in for the rest.
    #[serde(rename = "rested")]
    Checkpoint {
        keep_from: Option<TurnId>,
        episode: Box<Episode>,
        #[serde(rename = "doubts", default, skip_serializing_if = "UnknownOutcomes::is_empty")]
        unknown_outcomes: UnknownOutcomes,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recalled_until: Option<i64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lines_until: Option<LineMark>,
        #[serde(default, skip_serializing_if = "Taints::is_empty")]
        taints: Taints,
    },
}

impl Event {
    pub(crate) fn stored_bytes(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }

    /// The trigger that the event is, if it is one. It opens a turn.
    pub(crate) fn trigger(&self) -> Option<Trigger> {
        match self {
            Self::Received { message, membership, circumstances } => {
                Some(Trigger::of_message(message, membership, circumstances))
            }
            Self::Triggered(occasion) => Some(Trigger::of_occasion(occasion)),
            _ => None,
        }
    }

    /// Whether [`Self::trigger`] gives one, without the work of making it.
    pub(crate) fn is_trigger(&self) -> bool {
        matches!(self, Self::Received { .. } | Self::Triggered(_))
    }

    /// The text that a later turn may be told of, for as long as the event is kept.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Ended { report, .. } => report.as_deref(),
            Self::Watched { result, .. } => result.as_ref(),
            _ => None,
        }
    }

    /// The event's outside text that an operator is shown, and the call that it belongs to.
    pub(crate) fn quotable(&self) -> Option<(Option<usize>, &str)> {
        match self {
            Self::Received { message, .. } => Some((None, &message.text)),
            Self::Triggered(occasion) => Some((None, occasion.text())),
            Self::CallEnded { call, outcome, .. } | Self::LateOutcome { call, outcome, .. }
                if outcome.kind != OutcomeKind::Done =>
            {
                Some((Some(*call), &outcome.text))
            }
            _ => None,
        }
    }

    /// The files that the event names, which are kept for as long as it is.
    pub fn files(&self) -> Vec<&StoredFile> {
        match self {
            Self::Read { reading: Reading::Media(file), .. } => vec![file],
            Self::CallEnded { outcome, .. } | Self::LateOutcome { outcome, .. } => {
                outcome.media.iter().collect()
            }
            Self::Ended { parts, .. } | Self::Announced { parts, .. } => {
                parts.iter().filter_map(Piece::file).collect()
            }
            Self::Triggered(occasion) if let Cause::CallEnded(call) = &occasion.cause => {
                call.outcome.media.iter().collect()
            }
            Self::Checkpoint { unknown_outcomes, .. } => unknown_outcomes.files().collect(),
            _ => Vec::new(),
        }
    }

    /// What the model request that it records used.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied { reply, .. } => reply.usage,
            Self::AttemptFailed { usage, .. } => *usage,
            Self::Summarised { usage, .. } => Some(*usage),
            _ => None,
        }
    }
}

/// What is kept of a request for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub call: usize,
    /// The name of whoever decided.
    pub by_name: Option<String>,
    /// The id under which the request's messages are stored.
    pub request: TurnId,
    /// What the last of them becomes, in the platform's markup.
    pub line: Option<String>,
}

/// What turns share, and so may have to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// One of `turn.max_concurrent`.
    Slot,
    /// Room in the memory budget.
    Memory,
}

/// What was made of an attachment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Text(String),
    Speech(String),
    Media(StoredFile),
    /// The file could not be read, for this reason.
    Unreadable(String),
}

/// What a person should know of a file that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    /// The model has only its beginning.
    Cut,
    /// It is a PDF of pictures, with no text.
    Scanned,
    /// Its copy under `attachments.save_to` could not be written.
    NotSaved,
}

/// How the history got smaller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shrink {
    /// The turns before `keep_from` were replaced by `summary`. `excerpt`: no model wrote it.
    Turns { keep_from: TurnId, summary: Arc<str>, excerpt: bool },
    /// Tool results were cut to this length.
    Results { bytes: usize },
    /// The same, but for those that the model has yet to read.
    EarlierResults { bytes: usize },
    /// PDFs were replaced by their text.
    Pdfs,
    /// Images and files were taken out.
    Media,
    /// These turns were taken out, since the model refuses every request that holds them.
    Refused { turns: Vec<TurnId> },
}
