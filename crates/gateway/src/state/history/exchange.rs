//! One turn's share of the history.

use std::borrow::Cow;
use std::iter::once;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Next, input};
use crate::state::OpenTurn;
use crate::types::{
    Attachment, Briefing, Content, EndingKind, Extras, Id, Input, Item, Reading, Reply, StoredFile,
    ToolCall, TurnId, is_viewable,
};

const RETRACTED: &str = "[The user has edited this message. Answer its new version, below.]";
const NEVER_RAN: &str = "This call was cancelled, and no result came.";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) id: TurnId,
    /// The earliest received of the turns that have shaped it. A load begins no later.
    pub(super) shaped_since: Arrival,
    #[serde(rename = "message")]
    input: Arc<Input>,
    /// What the model is told before the input: reports that it had not heard, a watched result, the
    /// group's lines, and what is news of its surroundings.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    preface: String,
    /// All that its briefings said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) briefing: Option<Box<Briefing>>,
    /// What has been made of its attachments so far.
    files: Vec<(String, Reading)>,
    /// The paths of their copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    saved: Vec<String>,
    /// Whether the input ends by saying who wrote it, and when.
    signed: bool,
    pub(super) steps: Vec<Step>,
    pub(super) ending: Option<EndingKind>,
    /// A model refused its last request permanently.
    pub(super) refused: bool,
    /// How many calls the model has asked for in this turn.
    calls: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Step {
    Said(Content),
    /// Our own word to the model about this turn.
    Note(Cow<'static, str>),
    /// The result of an earlier call that was left running.
    Late(Content),
    Model {
        reply: Arc<Reply>,
        first_call: usize,
        results: Vec<Option<Content>>,
        /// The history before it is still the one that the reply's usage counts.
        #[serde(default)]
        is_count_current: bool,
    },
}

impl Step {
    pub(super) fn items(&self) -> impl Iterator<Item = Item> {
        let (first, calls, results) = match self {
            Self::Said(content) | Self::Late(content) => {
                (Item::User(content.clone()), &[][..], &[][..])
            }
            Self::Note(note) => (Item::User((&**note).into()), &[][..], &[][..]),
            Self::Model { reply, results, .. } => {
                (Item::Assistant(Arc::clone(reply)), &reply.calls[..], &results[..])
            }
        };
        once(first).chain(calls.iter().zip(results).map(|(call, result)| {
            let content = result.clone().unwrap_or_else(|| NEVER_RAN.into());
            Item::Result { call_id: call.id.clone(), content }
        }))
    }
}

/// A turn's place in the order of arrival, and its id. Arrivals compare by that place.
pub(super) type Arrival = (usize, TurnId);

pub(super) fn arrival(turn: &OpenTurn) -> Arrival {
    (turn.number, turn.id)
}

impl Exchange {
    pub(super) fn new(turn: &OpenTurn) -> Self {
        let media = turn.trigger.ended_call().into_iter().flat_map(|call| &call.outcome.media);
        let viewable = media.filter(|file| is_viewable(&file.mime));
        Self {
            id: turn.id,
            shaped_since: arrival(turn),
            input: Arc::clone(&turn.trigger.input),
            preface: String::new(),
            briefing: None,
            files: viewable.map(|file| (file.name.clone(), Reading::Media(file.clone()))).collect(),
            saved: Vec::new(),
            signed: true,
            steps: Vec::new(),
            ending: None,
            refused: false,
            calls: 0,
        }
    }

    /// Puts the input first, as it now stands.
    pub(super) fn put_input_first(&mut self) {
        let mut content = input::Text::new(&self.preface, &self.input, &self.files, &self.saved);
        if self.signed {
            content.sign(&self.input, self.briefing.as_ref().and_then(|it| it.place.as_deref()));
        }
        let said = Step::Said(content.into());
        self.steps.splice(..usize::from(self.has_input()), [said]);
    }

    pub(super) fn add_preface(&mut self, text: &str) {
        self.preface.push_str(text);
        self.put_input_first();
    }

    pub(super) fn brief(&mut self, news: &Briefing) {
        let known = self.briefing.take().unwrap_or_default();
        self.briefing = Some(Box::new(Briefing {
            place: news.place.clone().or(known.place),
            first_post: news.first_post.clone().or(known.first_post),
            is_thread_looked_up: news.is_thread_looked_up || known.is_thread_looked_up,
            servers_down: news.servers_down.clone().or(known.servers_down),
            notes: news.notes.or(known.notes),
            taints: Vec::new(),
        }));
        if self.has_input() {
            self.add_preface(&input::briefing(news, &self.input));
        }
    }

    pub(super) fn add_file(&mut self, name: &str, reading: &Reading, saved: Option<&str>) {
        self.saved.extend(saved.map(String::from));
        self.files.push((name.into(), reading.clone()));
        self.put_input_first();
    }

    pub(super) fn input_from(&self, message: &Id) -> Option<&Input> {
        Some(&*self.input).filter(|it| it.message.as_ref() == Some(message) && self.has_input())
    }

    pub(super) fn retract(&mut self) {
        let (text, extras) = (RETRACTED.into(), Extras::default());
        self.input = Arc::new(Input { text, extras, ..Input::clone(&self.input) });
        self.files.clear();
        self.saved.clear();
        self.put_input_first();
    }

    pub(super) fn spell_out_pdfs(&mut self) {
        self.contents_mut().for_each(|(content, _)| content.spell_out_pdfs());
        for (_, reading) in &mut self.files {
            if let Reading::Media(StoredFile { text: Some(text), .. }) = reading {
                *reading = Reading::Text(text.to_string());
            }
        }
    }

    pub(super) fn drop_media(&mut self) {
        self.contents_mut().for_each(|(content, _)| content.drop_media());
        for (_, reading) in self.files.iter_mut().filter(|(_, it)| matches!(it, Reading::Media(_)))
        {
            *reading = Reading::Text("[It could not be passed on.]".into());
        }
    }

    pub(super) fn unsign(&mut self) {
        self.signed = false;
        // The place stood in the signature.
        self.briefing.iter_mut().for_each(|briefing| briefing.place = None);
        self.put_input_first();
    }

    pub(super) fn unread(&self) -> &[Attachment] {
        self.input.extras.attachments.get(self.files.len()..).unwrap_or_default()
    }

    /// Whether all that it has is files that could not be read.
    pub(super) fn is_blank(&self) -> bool {
        self.input.text.trim().is_empty()
            && self.input.extras.quote.is_none()
            && self.saved.is_empty()
            && self.files.iter().all(|(_, reading)| matches!(reading, Reading::Unreadable(_)))
    }

    pub(super) fn add_reply(&mut self, reply: &Arc<Reply>) {
        let results = vec![None; reply.calls.len()];
        self.steps.push(Step::Model {
            reply: Arc::clone(reply),
            first_call: self.calls,
            results,
            is_count_current: true,
        });
        self.calls += reply.calls.len();
        self.refused = false;
    }

    /// Returns whether that completes the round.
    pub(super) fn add_result(&mut self, call: usize, result: Content) -> bool {
        // A watch's read takes a number before the model has asked for any call.
        self.calls = self.calls.max(call + 1);
        if let Some(Step::Model { first_call, results, .. }) = self.steps.last_mut()
            && let Some(slot) = call.checked_sub(*first_call).and_then(|at| results.get_mut(at))
        {
            slot.get_or_insert(result);
            return !results.contains(&None);
        }
        false
    }

    pub(super) fn note_change(&mut self, by: &OpenTurn) {
        self.shaped_since = self.shaped_since.min(arrival(by));
    }

    /// Takes back how it ended, so that turn `by` can take it over.
    pub(super) fn reopen(&mut self, by: &OpenTurn) {
        self.note_change(by);
        self.ending = Some(EndingKind::Interrupted);
        self.steps.retain(|step| match step {
            Step::Note(_) => false,
            Step::Model { reply, .. } => !reply.calls.is_empty(),
            Step::Said(_) | Step::Late(_) => true,
        });
    }

    pub(super) fn has_message(&self, id: &Id) -> bool {
        let first_post = self.briefing.as_ref().and_then(|it| it.first_post.as_ref());
        self.input.message.as_ref() == Some(id) || first_post.is_some_and(|post| post.id == *id)
    }

    pub(super) fn is_by(&self, author: &Id) -> bool {
        self.input.author == *author
    }

    pub(super) fn has_reply(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Model { .. }))
    }

    pub(super) fn has_input(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Said(_)))
    }

    pub(super) fn next(&self) -> Next {
        match self.steps.last() {
            Some(Step::Model { reply, .. }) if reply.calls.is_empty() => {
                Next::Answer(Arc::clone(reply))
            }
            Some(Step::Model { reply, first_call, results, .. }) if results.contains(&None) => {
                let numbered =
                    (*first_call..).zip(reply.calls.iter().cloned().map(ToolCall::unwrapped));
                let open = numbered.zip(results).filter(|(_, result)| result.is_none());
                Next::Call(open.map(|(call, _)| call).collect())
            }
            _ => Next::Ask,
        }
    }

    pub(super) fn items(&self) -> impl Iterator<Item = Item> {
        self.steps.iter().flat_map(Step::items)
    }

    pub(super) fn forget_counts(&mut self) {
        for step in &mut self.steps {
            if let Step::Model { is_count_current, .. } = step {
                *is_count_current = false;
            }
        }
    }

    /// The results of its last round, and the late ones after those.
    pub(super) fn results_since_reply(&self) -> usize {
        let mut count = 0;
        for step in self.steps.iter().rev() {
            match step {
                Step::Model { results, .. } => return count + results.iter().flatten().count(),
                Step::Late(_) => count += 1,
                Step::Said(_) | Step::Note(_) => {}
            }
        }
        count
    }

    pub(super) fn bytes(&self) -> usize {
        self.items().map(|item| item.bytes()).sum()
    }

    /// What people said, and what tools returned, each with whether it is the latter.
    pub(super) fn contents_mut(&mut self) -> impl Iterator<Item = (&mut Content, bool)> {
        self.steps.iter_mut().flat_map(|step| match step {
            Step::Said(content) => vec![(content, false)],
            Step::Late(content) => vec![(content, true)],
            Step::Model { results, .. } => {
                results.iter_mut().flatten().map(|it| (it, true)).collect()
            }
            Step::Note(_) => Vec::new(),
        })
    }
}
