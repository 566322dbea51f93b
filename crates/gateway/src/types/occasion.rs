//! A trigger that is no chat message, as the journal stores it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    CallIntent, Carrier, Maker, Outcome, Outside, Place, Requester, SessionId, Taint, Task, TurnId,
    Watch, ZoneOffset,
};

/// Turns that background calls start may follow one another this often. The last gets no tools.
pub const MAX_CALL_TURNS: usize = 5;

/// All that is needed to make the trigger again after a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occasion {
    pub cause: Cause,
    pub place: Place,
    /// When it was due, or came.
    pub at: Timestamp,
    /// The zone in which that time is shown. None for UTC.
    pub zone: Option<ZoneOffset>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Run(Run),
    Hook(HookCall),
    /// `turngate send`, with its Markdown.
    Send(String),
    CallEnded(EndedCall),
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: String,
    pub task: Task,
    pub watch: Option<Watch>,
    pub maker: Option<Maker>,
    /// None for a run that the operator asked for, which leaves the schedule as it is.
    pub moves: Option<Move>,
}

/// How a run moves its job on. `from` is the run's key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub from: Timestamp,
    pub to: Option<Timestamp>,
}

/// One request to a hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookCall {
    pub hook: String,
    /// The sender's id for it, by which a second copy is known.
    pub key: Option<String>,
    /// None if `body` is Markdown to post as it is.
    pub prompt: Option<String>,
    pub body: String,
}

/// A background call that has ended, and is to be reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedCall {
    pub turn: TurnId,
    pub call: usize,
    pub intent: Arc<CallIntent>,
    pub outcome: Outcome,
    pub asker: Asker,
}

/// Whom a background call reports to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    pub person: Arc<Requester>,
    /// The number of the turn that the call's end starts, among those that follow one another.
    pub turns_in_a_row: usize,
}

/// Something that the bot posted unasked, kept so that a later turn can be told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Who may be told: sessions, by their names, and everyone in a place, by its address.
    pub audiences: Vec<String>,
    /// Such as `the job digest`.
    pub source: String,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<Taint>,
}

/// A report as a later turn is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recalled {
    pub source: String,
    pub at: Timestamp,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<Taint>,
}

impl Occasion {
    /// The person whose rights it has, if it has anyone's.
    pub fn person(&self) -> Option<&Arc<Requester>> {
        match &self.cause {
            Cause::Run(run) => run.maker.as_ref().map(|maker| &maker.person),
            Cause::CallEnded(call) => Some(&call.asker.person),
            Cause::Hook(_) | Cause::Send(_) => None,
        }
    }

    /// The outside text that it brings.
    pub(super) fn taints(&self) -> Vec<Taint> {
        match &self.cause {
            Cause::Run(Run { maker: Some(Maker { taint: Some(taint), .. }), .. }) => {
                vec![taint.through(Carrier::Job)]
            }
            Cause::Hook(call) => vec![Outside::Hook(call.hook.clone()).into()],
            Cause::CallEnded(call) => call.intent.taints(&call.outcome),
            Cause::Run(_) | Cause::Send(_) => Vec::new(),
        }
    }

    /// Whether the journal would know a second copy of it.
    pub(crate) fn has_key(&self) -> bool {
        matches!(
            self.cause,
            Cause::Run(Run { moves: Some(_), .. }) | Cause::Hook(HookCall { key: Some(_), .. })
        )
    }

    /// The Markdown to post, if no model is to be asked.
    pub fn words_to_post(&self) -> Option<&str> {
        match &self.cause {
            Cause::Run(Run { task: Task::Say(text), .. })
            | Cause::Hook(HookCall { prompt: None, body: text, .. })
            | Cause::Send(text) => Some(text),
            _ => None,
        }
    }

    /// The text by which an operator knows it.
    pub fn text(&self) -> &str {
        match &self.cause {
            Cause::Run(run) => run.task.text(),
            Cause::Hook(HookCall { body: text, .. }) | Cause::Send(text) => text,
            Cause::CallEnded(call) => &call.intent.tool,
        }
    }

    /// Such as `the job digest`.
    pub fn source(&self) -> String {
        match &self.cause {
            Cause::Run(run) => format!("the job {}", run.job),
            Cause::Hook(call) => format!("the hook {}", call.hook),
            Cause::Send(_) => "the operator".into(),
            Cause::CallEnded(_) => "a background call".into(),
        }
    }

    /// Who is told of what it posts. A job made in chat tells its maker's conversation alone, and a
    /// job's next run is told too.
    pub(crate) fn audiences(&self, own: &SessionId) -> Vec<String> {
        match &self.cause {
            Cause::Run(Run { maker: Some(maker), .. }) => {
                vec![maker.conversation.to_string(), own.to_string()]
            }
            Cause::Run(_) => vec![self.place.to_string(), own.to_string()],
            Cause::Hook(_) | Cause::Send(_) => vec![self.place.to_string()],
            Cause::CallEnded(_) => Vec::new(),
        }
    }
}
