//! What the fakes can see. An event's number is its place in the transcript.

use std::sync::Arc;

use jiff::SignedDuration;
use turngate_gateway::types::{
    Arguments, Cause, Entry, FileId, FormAnswer, Id, Job, Message, SessionId, Settings, TurnId,
};
use turngate_gateway::{HookReceipt, JobAction};

use super::{Asked, SendFault};

#[derive(Clone, Debug)]
pub(crate) enum Seen {
    Boot,
    /// At each start, and each reload.
    Configured(Arc<Settings>),
    /// At each start, and each change: whether the tools are known, and every server has been tried.
    Discovered {
        listed: bool,
        settled: bool,
    },
    /// SIGTERM.
    Shutdown,
    Killed,
    ResetOrdered(SessionId),
    ForgetOrdered(SessionId),
    /// The machine's clock is now this far ahead of the transcript's. It is repeated at each start.
    ClockSet(SignedDuration),
    /// The scenario is over, and no more runs fall due in this process.
    SchedulerStopped,
    /// `turngate jobs`. None stands for `run`.
    JobOrdered(String, Option<JobAction>),
    /// The table took a change that no entry made. None stands for no job.
    JobChanged(String, Option<Arc<Job>>),
    /// A hook was called, or `turngate send`. A hook's `prompt` is left out.
    Submitted(Arc<Cause>),
    /// Its caller's answer, with the number of its `Submitted`.
    Receipted(usize, HookReceipt),
    /// An `/mcp` client asked for a call.
    ClientCalled,
    /// It stopped waiting for the call that it asked for with that event.
    ClientLeft(usize),
    /// The platform handed this message over.
    Offered(Arc<Message>),
    /// The same for one that does not address the bot.
    Overheard(Arc<Message>),
    /// The platform was told that we have this message.
    Acknowledged(Id),
    /// Given to the journal.
    Recorded(SessionId, Entry),
    /// Safe from a crash.
    Stored(SessionId, Entry),
    /// All that is stored is safe from a power cut.
    Synced,
    FileStored {
        session: SessionId,
        file: FileId,
        size: usize,
    },
    /// One page, without its snapshot.
    Loaded {
        session: SessionId,
        is_first_page: bool,
        entries: usize,
        bytes: usize,
    },
    /// Whether so much of the memory budget is taken that a reservation can have to wait.
    RoomIsScarce(bool),
    /// The session's entries so far are gone.
    Forgotten(SessionId),
    /// A note was stored for that session.
    Noted(SessionId, String),
    /// The notes of the memory with this name are gone.
    NotesErased(String),
    /// A turn that asks the model began to work, or began again after a restart.
    WorkBegan(TurnId),
    WorkEnded(TurnId),
    /// A fake kept its caller waiting.
    WaitBegan(Wait, Option<TurnId>),
    /// With the number of its beginning.
    WaitEnded(usize),
    /// A fake panicked because its script said so.
    Panicked,
    /// The journal refused to load the session, or panicked under it.
    SessionFailed(SessionId),
    Typing(Id),
    Posted {
        chat: Id,
        text: String,
        nonce: String,
        ping: Option<Id>,
    },
    /// A voice note, with the words in it.
    Spoken {
        chat: Id,
        words: String,
        nonce: String,
    },
    /// A preview. A message's id is its nonce.
    Previewed {
        text: String,
        nonce: String,
    },
    /// A request for approval or a tool's question, with its buttons' data. Or a file of one, with none.
    ApprovalAsked {
        chat: Id,
        text: String,
        nonce: String,
        buttons: Vec<String>,
    },
    Edited {
        nonce: String,
        text: String,
    },
    Deleted {
        nonce: String,
    },
    /// A request about that message met this fault.
    SendFailed {
        chat: Id,
        nonce: String,
        action: Action,
        fault: SendFault,
    },
    /// The author of `press` was told that they have approved this request.
    Approved {
        text: String,
        press: Arc<Message>,
    },
    /// The author of `press` was told that their answer to this question counts.
    Chosen {
        text: String,
        press: Arc<Message>,
    },
    Asked(Arc<Asked>),
    ModelDone(Arc<Asked>),
    /// The gateway hung up on a model request.
    ModelDropped(Arc<Asked>),
    Called {
        tool: String,
        query: String,
        arguments: Arguments,
        turn: String,
    },
    /// `call` is the number of its `Called`.
    CallReplied {
        call: usize,
    },
    /// The server asks the person something, and goes on once it has an answer.
    FormSent {
        call: usize,
    },
    FormAnswered {
        call: usize,
        answer: FormAnswer,
    },
    CallLost {
        call: usize,
    },
    CallCancelled {
        call: usize,
        query: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// One that is slower than a healthy disk.
    Disk,
    /// For the server of this tool to start.
    Server(String),
    Download,
    Conversion,
    Transcription,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Post,
    Edit,
    Delete,
}

impl Seen {
    /// Whether it outlasts the process.
    pub(crate) fn is_effect(&self) -> bool {
        matches!(
            self,
            Self::Stored(..)
                | Self::JobChanged(..)
                | Self::Noted(..)
                | Self::NotesErased(_)
                | Self::Posted { .. }
                | Self::Called { .. }
                | Self::Previewed { .. }
                | Self::ApprovalAsked { .. }
                | Self::Edited { .. }
                | Self::Deleted { .. }
        )
    }
}
