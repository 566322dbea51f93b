//! A session's state: a pure fold over its journal entries.
//!
//! The same [`State::apply`] runs as things happen and when a session is loaded, so a restart finds
//! exactly the state that the last stored entry left. Entries of turns whose beginning was not
//! loaded change nothing.

mod history;
mod late_calls;
mod outbox;
mod repeats;
mod tally;
mod temporary;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::types::command::{Command, TriggerKind};
use crate::types::{
    CallIntent, EndingKind, Entry, Episode, Event, Id, LineMark, Outcome, Outside, Requester,
    StoredFile, Taint, Taints, Trigger, TurnId, UnknownOutcomes,
};
use crate::util::clock::between;
pub(crate) use history::{History, Next, shrink};
use late_calls::LateCalls;
pub(crate) use late_calls::LeftRunning;
use outbox::Outbox;
pub(crate) use outbox::Part;
use repeats::Repeats;
pub(crate) use tally::{InputNotes, Tally};
pub(crate) use temporary::TemporaryMessage;
use temporary::TemporaryMessages;

/// How long a message that may go on in the next one waits for it.
pub(crate) const JOIN_WAIT: Duration = Duration::from_millis(1500);
/// Files from tools that one ending carries.
const MAX_FILES: usize = 10;
/// Raise it when a snapshot's fields change their meaning. Older ones are then ignored.
const SNAPSHOT_VERSION: u32 = 3;

/// A snapshot is taken only at a checkpoint, when the fields that it skips are empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// Accepted triggers without an ending, oldest first.
    #[serde(skip)]
    pub(crate) open: VecDeque<OpenTurn>,
    pub(crate) history: History,
    /// Calls that were sent, or joined one that was, and have no outcome yet.
    #[serde(skip)]
    pub(crate) calls_out: BTreeMap<(TurnId, usize), Awaited>,
    #[serde(skip)]
    pub(crate) late_calls: LateCalls,
    #[serde(skip)]
    pub(crate) outbox: Outbox,
    #[serde(skip)]
    pub(crate) temporary: TemporaryMessages,
    /// How many triggers have been received since loading.
    received: usize,
    pub(crate) repeats: Repeats,
    #[serde(rename = "doubts")]
    pub(crate) unknown_outcomes: UnknownOutcomes,
    pub(crate) episode: Episode,
    /// The model chosen by `/model`.
    pub(crate) model: Option<String>,
    /// The position of the last report that the conversation has been told of, or has let go.
    #[serde(default)]
    pub(crate) recalled_until: Option<i64>,
    #[serde(default)]
    pub(crate) lines_until: Option<LineMark>,
    /// Who has asked that the session be erased.
    #[serde(skip)]
    pub(crate) to_forget_for: Option<Arc<Requester>>,
    /// Something has happened since the last checkpoint.
    #[serde(rename = "stirred")]
    pub(crate) is_dirty: bool,
    pub(crate) last_active: Option<Timestamp>,
    /// The people who have been told that the queue is full, since it last moved.
    pub(crate) told_of_overflow: BTreeSet<Id>,
    /// Turns that were interrupted since one last ran to its end or was stopped.
    pub(crate) interrupted: usize,
    /// Turns that background calls have started since a message last started one. No checkpoint
    /// comes between those.
    #[serde(skip)]
    pub(crate) call_turns: usize,
}

/// A call that has no outcome yet.
#[derive(Clone, Debug)]
pub(crate) struct Awaited {
    pub(crate) intent: Arc<CallIntent>,
    pub(crate) joined: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenTurn {
    pub(crate) id: TurnId,
    pub(crate) trigger: Arc<Trigger>,
    pub(crate) received_at: Timestamp,
    /// The agent that it was given to. None for the default one, or if it has yet to be given to any.
    pub(crate) agent: Option<String>,
    /// Runs that began and were not ended by a shutdown: crashes, and the run under way if any.
    pub(crate) runs: usize,
    /// The turn's place in the order of receipt, which is not always that of starting.
    pub(crate) number: usize,
    pub(crate) previewed: bool,
    /// The turn's input has left the history, so it only ends, even if its author is let in again first.
    pub(crate) withdrawn: bool,
    /// Something has been written since its preview began.
    pub(crate) preview_buried: bool,
    /// The files that its tools returned, and those of the turns that it took over.
    pub(crate) files: Vec<StoredFile>,
    pub(crate) tally: Tally,
    /// The last edit that was to replace it, and was turned away. A second copy of that is no edit.
    refused_edit: Option<Arc<Trigger>>,
    /// Those of the result that a `/tool` shows.
    result_taints: Vec<Taint>,
}

impl OpenTurn {
    /// Whether `next` is the rest of this turn's album or split paste.
    pub(crate) fn is_continued_by(&self, next: &Self) -> bool {
        self.trigger.input.extras.more_follows
            && between(self.received_at, next.received_at) <= JOIN_WAIT
    }
}

impl State {
    pub(crate) fn to_snapshot(&self) -> Option<String> {
        serde_json::to_string(&(SNAPSHOT_VERSION, self)).ok()
    }

    /// None for a snapshot that this release cannot use.
    pub(crate) fn from_snapshot(json: &str) -> Option<Self> {
        let (version, state): (u32, Self) = serde_json::from_str(json).ok()?;
        if version == SNAPSHOT_VERSION { Some(state) } else { None }
    }

    /// Calls are applied first, since the episode and the turn's tally both need to know which call
    /// an entry ends. Previews come before the open turns, so that a trigger buries the previews of
    /// earlier turns only. An [`Event::Ended`] takes its turn out of `open` and puts its parts in the
    /// outbox in one step, so a trigger is always in exactly one of: open, undelivered, done.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.is_dirty = !matches!(entry.event, Event::Checkpoint { .. });
        self.last_active = Some(entry.at);
        let ended = entry.turn.and_then(|turn| self.apply_to_calls(turn, entry));
        self.episode.apply(entry, ended.as_ref().filter(|it| !it.joined).map(|it| &*it.intent));
        self.apply_to_previews(entry);
        match &entry.event {
            Event::Recalled { until, .. } => self.recalled_until = Some(*until),
            Event::LinesShown(shown) => self.lines_until = Some(shown.until.clone()),
            _ => {}
        }
        match (entry.turn, &entry.event) {
            (_, Event::Reset) => self.forget_conversation(),
            (
                _,
                Event::Checkpoint {
                    unknown_outcomes,
                    model,
                    recalled_until,
                    lines_until,
                    taints,
                    ..
                },
            ) => {
                self.history.taints.extend(taints.iter().cloned());
                self.lines_until.clone_from(lines_until);
                self.recalled_until = *recalled_until;
                self.unknown_outcomes.clone_from(unknown_outcomes);
                self.model.clone_from(model);
                self.repeats.settle();
                // All was delivered, even if an entry that says so can no longer be read.
                self.outbox = Outbox::default();
                self.temporary = TemporaryMessages::default();
            }
            (_, Event::ModelChosen(name)) => self.model = Some(name.clone()),
            (_, Event::ForgetConfirmed(person)) => self.to_forget_for = Some(Arc::clone(person)),
            (None, _) => {}
            (Some(id), event) if let Some(trigger) = event.trigger() => {
                self.open_turn(id, trigger, entry.at);
            }
            (Some(turn), Event::Announced { place, parts }) => {
                // It may stand in for an answer's file.
                let taints = Taints::from_iter([Outside::OwnPost.into()]);
                self.outbox.add(turn, place, None, parts, &taints, entry.at);
            }
            (Some(turn), Event::Sending { .. } | Event::SendEnded { .. }) => {
                self.outbox.apply(turn, entry);
            }
            (Some(turn), _) => self.apply_to_open_turn(turn, entry, ended.as_ref()),
        }
    }

    fn forget_conversation(&mut self) {
        self.history = History::default();
        self.repeats = Repeats::default();
    }

    fn open_turn(&mut self, id: TurnId, trigger: Trigger, received_at: Timestamp) {
        self.received += 1;
        let files = trigger.ended_call().map(|call| call.outcome.media.clone()).unwrap_or_default();
        let tally = Tally::for_trigger(&trigger);
        // A session seldom has a second open turn, and the first push would make room for four.
        self.open.reserve_exact(usize::from(self.open.is_empty()));
        self.open.push_back(OpenTurn {
            id,
            trigger: trigger.into(),
            received_at,
            agent: None,
            runs: 0,
            number: self.received,
            previewed: false,
            withdrawn: false,
            preview_buried: false,
            refused_edit: None,
            result_taints: Vec::new(),
            files,
            tally,
        });
    }

    fn apply_to_previews(&mut self, entry: &Entry) {
        let Some(turn) = entry.turn else { return };
        self.temporary.apply(turn, &entry.event);
        if entry.event.is_trigger() || matches!(entry.event, Event::Sending { .. }) {
            self.open.iter_mut().for_each(|open| open.preview_buried = open.previewed);
        }
    }

    /// Returns the call that this entry ends, if it was out.
    fn apply_to_calls(&mut self, turn: TurnId, entry: &Entry) -> Option<Awaited> {
        self.repeats.apply(turn, &entry.event);
        let late = self.late_calls.apply(turn, &entry.event);
        match &entry.event {
            Event::CallSent { call, intent } | Event::CallJoined { call, intent } => {
                let joined = matches!(entry.event, Event::CallJoined { .. });
                self.calls_out
                    .insert((turn, *call), Awaited { intent: Arc::clone(intent), joined });
            }
            Event::CallEnded { call, outcome, .. } => {
                let ended = self.calls_out.remove(&(turn, *call))?;
                // The call that it joined has already told us of any reply.
                if !(ended.joined && outcome.is_reply()) {
                    self.learn(&ended.intent, outcome, entry.at);
                }
                return Some(ended);
            }
            Event::LateOutcome { intent, outcome, joined, remembered, starts_turn, .. } => {
                let was_in_background = late.is_some_and(|call| call.asker.is_some());
                if outcome.is_reply() || was_in_background {
                    self.learn(intent, outcome, entry.at);
                }
                if !joined && !starts_turn {
                    self.history.add_late_outcome(intent, outcome, *remembered);
                }
            }
            _ => {}
        }
        None
    }

    fn learn(&mut self, intent: &CallIntent, outcome: &Outcome, now: Timestamp) {
        self.repeats.learn(intent, outcome);
        self.unknown_outcomes.learn(intent, outcome, now);
    }

    fn apply_to_open_turn(&mut self, turn: TurnId, entry: &Entry, ended: Option<&Awaited>) {
        let Some(position) = self.open.iter().position(|open| open.id == turn) else { return };
        let open = &mut self.open[position];
        open.tally.apply(&entry.event, ended);
        let was_begun = self.history.is_current(turn);
        self.history.apply(open, &entry.event, ended.map(|call| &*call.intent));
        match &entry.event {
            Event::Started => {
                open.runs += 1;
                self.repeats.begin(turn, open.trigger.kind == TriggerKind::Retry);
                self.told_of_overflow.clear();
                if let Some(call) = open.trigger.ended_call().filter(|_| !was_begun) {
                    self.repeats.take_over(&call.intent, &call.outcome);
                    self.call_turns += 1;
                } else if open.trigger.occasion.is_none() {
                    self.call_turns = 0;
                }
                if open.trigger.is_unattended() && !was_begun {
                    self.episode = Episode::begun_at(entry.at);
                }
            }
            Event::Suspended => open.runs = open.runs.saturating_sub(1),
            Event::Routed { agent } => open.agent = Some(agent.clone()),
            Event::PreviewBegun => open.previewed = true,
            Event::Withdrawn => open.withdrawn = true,
            Event::CallEnded { outcome, .. } => {
                if !outcome.repeat {
                    open.files.extend_from_slice(&outcome.media);
                    open.files.drain(..open.files.len().saturating_sub(MAX_FILES));
                }
                if open.trigger.kind == TriggerKind::Command(Command::Tool) {
                    open.result_taints = outcome.taints_from(ended.map(|call| &*call.intent));
                }
            }
            Event::Ended { ending, parts, .. } => {
                match ending {
                    EndingKind::Interrupted => self.interrupted += 1,
                    EndingKind::Refused => {
                        self.told_of_overflow.insert(open.trigger.author().clone());
                    }
                    EndingKind::Command => {}
                    _ => self.interrupted = 0,
                }
                let Some(ended) = self.open.remove(position) else { return };
                let taints = self.taints_of_ending(&ended);
                self.outbox.add(turn, &ended.trigger.place, Some(&ended), parts, &taints, entry.at);
                if let Some(call) =
                    ended.trigger.ended_call().filter(|_| !was_begun && !ended.withdrawn)
                {
                    // The model would otherwise go on believing that the call runs.
                    self.history.add_late_outcome(&call.intent, &call.outcome, true);
                    self.history.note_change(&ended);
                }
                if *ending == EndingKind::Interrupted {
                    self.hand_over(ended);
                } else if let Some(edited) =
                    self.open.iter_mut().find(|it| Some(it.id) == ended.trigger.replaces)
                {
                    edited.refused_edit = Some(ended.trigger);
                } else if ended.trigger.is_unattended() && was_begun {
                    // Each run or hook has a history and an episode of its own.
                    self.forget_conversation();
                    self.episode = Episode::default();
                }
            }
            _ => {}
        }
    }

    /// The outside text that an ending of `turn` may repeat, if it came now.
    pub(crate) fn taints_of_ending(&self, turn: &OpenTurn) -> Taints {
        // These show notes, jobs, and what a running call says of itself.
        let shows_stored_text = match turn.trigger.kind {
            TriggerKind::Command(Command::Memory | Command::Jobs) => true,
            TriggerKind::Command(Command::Status) => {
                !self.calls_out.is_empty() || !self.late_calls.is_empty()
            }
            _ => false,
        };
        // A turn that never began has no history, and may still post its trigger's words.
        let history = self.history.taints.iter().filter(|_| self.history.is_current(turn.id));
        let own = turn.trigger.taints.iter().chain(&turn.result_taints);
        history
            .chain(own)
            .cloned()
            .chain(shows_stored_text.then(|| Outside::OwnPost.into()))
            .collect()
    }

    /// Whether that message is the running turn's preview, which says nothing new to this history.
    pub(crate) fn is_preview(&self, message: &Id) -> bool {
        let running = self.prompts().find(|turn| self.history.is_current(turn.id));
        running.and_then(|turn| self.temporary.of(turn.id)).is_some_and(|it| it.id == *message)
    }

    /// The turn that takes over goes next, ahead of other people's.
    fn hand_over(&mut self, mut ended: OpenTurn) {
        let position = self
            .successor(&ended)
            .and_then(|next| self.open.iter().position(|it| it.id == next.id));
        if let Some(mut next) = position.and_then(|position| self.open.remove(position)) {
            if let (Some(_), Some(message)) = (next.trigger.replaces, &next.trigger.input.message) {
                self.history.retract(message);
                ended.tally.input.forget_files_of(&next.trigger.input.extras.attachments);
            } else if ended.is_continued_by(&next) {
                self.history.unsign_last();
            }
            next.files = ended.files;
            next.tally.take_over(ended.tally);
            self.open.push_front(next);
        }
    }

    /// The edit of what `turn` is to answer, or else its author's next message for the model.
    pub(crate) fn successor(&self, turn: &OpenTurn) -> Option<&OpenTurn> {
        let mut messages = self.prompts().filter(|it| it.trigger.occasion.is_none());
        self.prompts().find(|it| it.trigger.replaces == Some(turn.id)).or_else(|| {
            messages
                .find(|it| it.number > turn.number && it.trigger.author() == turn.trigger.author())
        })
    }

    /// The open turn that is to answer the message which this trigger changes: that message's own, or
    /// one that has taken it over.
    pub(crate) fn edited_by(&self, trigger: &Trigger) -> Option<TurnId> {
        let edit = &*trigger.input;
        let versions = self.open.iter().filter(|it| it.trigger.input.message == edit.message);
        let (turn, earlier) = if let Some(own) = versions.max_by_key(|it| it.number) {
            (own.trigger.kind == TriggerKind::Prompt).then_some((own, &*own.trigger.input))?
        } else {
            let running = self.prompts().find(|it| self.history.is_current(it.id))?;
            (running, self.history.unanswered(edit.message.as_ref()?)?)
        };
        let is_own = trigger.kind == TriggerKind::Prompt && *turn.trigger.author() == edit.author;
        let refused = turn.refused_edit.as_ref().filter(|it| it.input.message == edit.message);
        let earlier = refused.map_or(earlier, |it| &it.input);
        (is_own && edit.is_edit_of(earlier)).then_some(turn.id)
    }

    /// A run that has not begun, and that a later one stands in for.
    pub(crate) fn overtaken_run(&self) -> Option<TurnId> {
        let runs = self.open.iter().filter(|open| open.trigger.run().is_some());
        let mut waiting = runs.filter(|open| !self.history.is_current(open.id));
        let first = waiting.next()?;
        waiting.next().map(|_| first.id)
    }

    /// The temporary messages that no turn has a further use for, and that can now be deleted.
    pub(crate) fn spent_temporary_messages(&self) -> impl Iterator<Item = &TemporaryMessage> {
        let claimed = |owner| self.turn(owner).is_some() || self.outbox.will_replace_preview(owner);
        self.temporary.iter().filter(move |message| !claimed(message.owner))
    }

    pub(crate) fn turn(&self, id: TurnId) -> Option<&OpenTurn> {
        self.open.iter().find(|open| open.id == id)
    }

    /// The open turns that need the model: the one that runs, and those that wait.
    pub(crate) fn prompts(&self) -> impl Iterator<Item = &OpenTurn> {
        self.open.iter().filter(|open| open.trigger.kind.needs_model())
    }

    /// Whether nothing is left to run, to wait for or to deliver.
    pub(crate) fn is_settled(&self) -> bool {
        self.open.is_empty()
            && self.to_forget_for.is_none()
            && self.calls_out.is_empty()
            && self.late_calls.is_empty()
            && self.outbox.front().is_none()
            && self.temporary.iter().next().is_none()
    }
}
