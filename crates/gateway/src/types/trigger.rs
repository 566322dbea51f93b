//! What starts a turn, and on whose behalf.
//!
//! The layers above work from a [`Trigger`] and never look at the chat message that it came from.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::TriggerKind;
use super::{
    Cause, EndedCall, Extras, Id, Membership, Message, Millis, Occasion, Outside, Place, PlaceInfo,
    ReplyTo, Run, SessionId, Taint, TurnId, ZoneOffset,
};

#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    pub(crate) principal: Principal,
    pub(crate) kind: TriggerKind,
    pub(crate) input: Arc<Input>,
    /// Where the ending goes.
    pub(crate) place: Place,
    /// The channel where the message was written, if that place is a thread that was opened for it.
    pub(crate) opened_from: Option<Place>,
    /// Whether that place is a DM.
    pub(crate) is_dm: bool,
    /// The default, unless a message in a group is the trigger.
    pub(crate) place_info: PlaceInfo,
    /// The chat message that the ending replies to, if there is one.
    pub(crate) reply_to: Option<ReplyTo>,
    /// How far our clock was ahead of the one that dated the input.
    pub(crate) clock_lead: Duration,
    /// The open turn that was to answer the message that this is an edit of.
    pub(crate) replaces: Option<TurnId>,
    /// None for a chat message.
    pub(crate) occasion: Option<Arc<Occasion>>,
    /// The outside text in its input.
    pub(crate) taints: Vec<Taint>,
}

/// Whose rights a turn or a call has, and whose spend it counts toward.
#[derive(Clone, Debug, PartialEq)]
pub enum Principal {
    Person(Arc<Requester>),
    /// An `/mcp` client, by its name in the configuration.
    Client(Arc<str>),
    /// A run of a job that this person made in chat.
    JobOf(Arc<Requester>),
    /// A run of a job in the file, by its name.
    Job(Arc<str>),
    Hook(Arc<str>),
    /// `turngate send`, which asks no model and calls no tool.
    Operator,
}

/// A person who wrote to the bot, with all that the access rules ask about them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requester {
    pub user: Id,
    pub name: String,
    /// Where they wrote.
    pub place: Place,
    pub is_dm: bool,
    pub membership: Arc<Membership>,
}

/// What a turn gives the model to read. It is part of a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    /// The chat message that it came from, if it is a person's.
    #[serde(default, rename = "id", skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<Id>,
    /// A later input from the same author may interrupt this one's turn, or continue it.
    pub(crate) author: Id,
    pub(crate) author_name: String,
    pub(crate) text: String,
    pub(crate) sent_at: Timestamp,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub(crate) extras: Extras,
    /// The author's zone when it was sent. None for UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) zone: Option<ZoneOffset>,
}

impl Input {
    /// Whether this is a later version of the same message, and says something else.
    pub(crate) fn is_edit_of(&self, earlier: &Self) -> bool {
        self.extras.edited_at.is_some()
            && self.extras.edited_at >= earlier.extras.edited_at
            && (&self.message, &self.author) == (&earlier.message, &earlier.author)
            && self.text != earlier.text
    }
}

/// How things stood when a message came, so that it reads the same at every load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Circumstances {
    /// How far our clock seemed to be ahead of the platform's, if notably.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_lead: Option<Millis>,
    /// The author's zone. None for UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<ZoneOffset>,
    /// The message names a command that does not exist everywhere, and it did here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_command: bool,
    /// The thread that was opened from the message. Its turn runs, and is answered, there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Id>,
    /// The message is an edit of one that this turn had yet to answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<TurnId>,
    /// What the message replies to, if that is outside text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quoted: Option<Outside>,
}

impl Trigger {
    /// Only a person's own message can be a command, so this is where one is recognised.
    pub(crate) fn of_message(
        message: &Message,
        membership: &Arc<Membership>,
        circumstances: &Circumstances,
    ) -> Self {
        if let Some(thread) = &circumstances.thread {
            let opened_from = Some(message.place.clone());
            let (message, membership) = message.in_thread(thread, membership);
            let circumstances = Circumstances { thread: None, ..circumstances.clone() };
            // The thread begins with the message, which is not in it to be replied to.
            return Self {
                reply_to: None,
                opened_from,
                ..Self::of_message(&message, &membership.into(), &circumstances)
            };
        }
        let input = Input {
            message: Some(message.id.clone()),
            author: message.author.clone(),
            author_name: message.author_name.clone(),
            text: message.text.clone(),
            sent_at: message.written_at(),
            extras: message.extras.clone(),
            zone: circumstances.zone.clone(),
        };
        let outside = match &message.extras.quote {
            Some(quote) if quote.forwarded => Some(Outside::Forward),
            _ => circumstances.quoted.clone(),
        };
        Self {
            principal: Principal::Person(Requester::of(message, Arc::clone(membership)).into()),
            kind: TriggerKind::of(message, circumstances.has_command),
            input: input.into(),
            place: message.place.clone(),
            is_dm: message.is_dm,
            opened_from: None,
            place_info: message.place_info.clone(),
            reply_to: Some(ReplyTo { id: message.id.clone(), is_dm: message.is_dm }),
            clock_lead: circumstances.clock_lead.unwrap_or_default().into(),
            replaces: circumstances.replaces,
            occasion: None,
            taints: outside.into_iter().map(Taint::from).collect(),
        }
    }

    /// Its text is never a command, and it interrupts nothing.
    pub(crate) fn of_occasion(occasion: &Arc<Occasion>) -> Self {
        let principal = match &occasion.cause {
            Cause::Run(Run { maker: Some(maker), .. }) => {
                Principal::JobOf(Arc::clone(&maker.person))
            }
            Cause::Run(run) => Principal::Job(run.job.as_str().into()),
            Cause::Hook(call) => Principal::Hook(call.hook.as_str().into()),
            Cause::Send(_) => Principal::Operator,
            Cause::CallEnded(call) => Principal::Person(Arc::clone(&call.asker.person)),
        };
        let person = occasion.person();
        let input = Input {
            message: None,
            author: person.map_or_else(|| Id::new(principal.payer()), |it| it.user.clone()),
            author_name: occasion.source(),
            text: occasion.cause.for_model(),
            sent_at: occasion.at,
            extras: Extras::default(),
            zone: occasion.zone.clone(),
        };
        Self {
            principal,
            kind: TriggerKind::Prompt,
            input: input.into(),
            place: occasion.place.clone(),
            is_dm: person.is_some_and(|it| it.is_dm),
            opened_from: None,
            place_info: PlaceInfo::default(),
            reply_to: None,
            clock_lead: Duration::ZERO,
            replaces: None,
            occasion: Some(Arc::clone(occasion)),
            taints: occasion.taints(),
        }
    }

    pub(crate) fn author(&self) -> &Id {
        &self.input.author
    }

    /// Whether no person waits for it.
    pub(crate) fn is_unattended(&self) -> bool {
        !matches!(self.principal, Principal::Person(_))
    }

    pub(crate) fn run(&self) -> Option<&Run> {
        match &self.occasion.as_ref()?.cause {
            Cause::Run(run) => Some(run),
            _ => None,
        }
    }

    /// The background call whose end this is.
    pub(crate) fn ended_call(&self) -> Option<&EndedCall> {
        match &self.occasion.as_ref()?.cause {
            Cause::CallEnded(call) => Some(call),
            _ => None,
        }
    }

    /// The Markdown to post, if no model is to be asked.
    pub(crate) fn words_to_post(&self) -> Option<&str> {
        self.occasion.as_ref()?.words_to_post()
    }

    /// How many turns that background calls started have led to this one, itself included.
    pub(crate) fn call_turns(&self) -> usize {
        self.ended_call().map_or(0, |call| call.asker.turns_in_a_row)
    }

    /// The maker of a reminder in a group, who is the one person that we ever ping.
    pub(crate) fn person_to_ping(&self) -> Option<&Arc<Requester>> {
        match &self.principal {
            Principal::JobOf(maker) if !maker.is_dm && self.words_to_post().is_some() => {
                Some(maker)
            }
            _ => None,
        }
    }
}

impl Principal {
    /// The name under which the journal stores its daily spend.
    pub fn payer(&self) -> String {
        match self {
            Self::Person(person) | Self::JobOf(person) => person.key(),
            Self::Client(name) => SessionId::of_client(name).to_string(),
            Self::Job(name) => SessionId::of_job(name, None).to_string(),
            Self::Hook(name) => SessionId::of_hook(name).to_string(),
            Self::Operator => "operator".into(),
        }
    }

    /// The person whose rights these are, if they are anyone's.
    pub(crate) fn requester(&self) -> Option<&Arc<Requester>> {
        match self {
            Self::Person(person) | Self::JobOf(person) => Some(person),
            Self::Client(_) | Self::Job(_) | Self::Hook(_) | Self::Operator => None,
        }
    }

    /// For whom a call is made, as those who approve it read that.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Person(person) => person.name.clone(),
            Self::JobOf(person) => format!("a job of {}", person.name),
            Self::Client(name) => format!("the client {name}"),
            Self::Job(name) => format!("the job {name}"),
            Self::Hook(name) => format!("the hook {name}"),
            Self::Operator => "the operator".into(),
        }
    }
}

impl Requester {
    /// `<platform>:<user>`, under which a person's spend, jobs and zone are stored.
    pub fn key(&self) -> String {
        format!("{}:{}", self.place.platform, self.user)
    }

    /// Each address that names the place where they wrote.
    pub fn addresses(&self) -> Vec<String> {
        let own = self.is_dm.then(|| format!("{}:@{}", self.place.platform, self.user));
        std::iter::once(self.place.to_string()).chain(own).collect()
    }

    /// Stands for a job in the file or a hook, so that rules can be asked about where it posts. The id
    /// of a DM's person is in its address, and that of a group is nobody's.
    pub(crate) fn at(place: &Place, membership: Membership) -> Self {
        let user = place.person();
        Self {
            user: user.map_or_else(|| place.chat.clone(), Id::new),
            name: String::new(),
            place: place.clone(),
            is_dm: user.is_some(),
            membership: membership.into(),
        }
    }

    pub fn of(message: &Message, membership: impl Into<Arc<Membership>>) -> Self {
        Self {
            user: message.author.clone(),
            name: message.author_name.clone(),
            place: message.place.clone(),
            is_dm: message.is_dm,
            membership: membership.into(),
        }
    }
}
