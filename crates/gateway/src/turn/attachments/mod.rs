//! Fetching and reading the files that came with a message.

mod convert;
mod download;
mod listen;
mod save;

use bytes::Bytes;
use tracing::warn;

use super::{TurnContext, TurnParts};
use crate::delivery::Platform;
use crate::policy::AgentModel;
use crate::ports::Documents;
use crate::runtime::Phase;
use crate::state::History;
use crate::types::{Attachment, Caveat, Event, Reading};

const MAX_PER_TURN: usize = 10;
const UNKNOWN_KIND: &str = "I read text, documents, pictures and voice notes only";

/// What was made of a file. The error is the reason that the person is given.
type Read = Result<(Reading, Option<Caveat>), String>;

/// Reads what came with the turn's input, and with the inputs that it took over.
pub(super) async fn read_all(parts: &TurnParts, turn: &TurnContext<'_>, model: &AgentModel) {
    let unread = turn.history(History::unread);
    // Texts share about a third of the context.
    let max_text_bytes = model.settings.context_tokens / unread.len().clamp(1, MAX_PER_TURN);
    let platform = parts.delivery.platform(&parts.open.trigger.place);
    let reader = Reader { turn, platform, documents: &*parts.documents, max_text_bytes };
    for (number, (of, attachment)) in unread.into_iter().enumerate() {
        turn.progress.enter(Phase::Reading);
        let (read, saved) = if number < MAX_PER_TURN {
            reader.save_and_read(&attachment).await
        } else {
            (Err("there are too many files".into()), None)
        };
        let (reading, caveat) = read.unwrap_or_else(|why| (Reading::Unreadable(why), None));
        turn.record(Event::Read { of, name: attachment.name, reading, caveat, saved });
    }
}

struct Reader<'a> {
    turn: &'a TurnContext<'a>,
    platform: &'a Platform,
    documents: &'a dyn Documents,
    max_text_bytes: usize,
}

impl Reader<'_> {
    /// Also gives the path of the copy, if one is kept.
    async fn save_and_read(&self, attachment: &Attachment) -> (Read, Option<String>) {
        let folder = self.turn.agent.settings.save_attachments_to.as_deref();
        let folder = folder.filter(|_| !attachment.source.is_empty());
        let obstacle = self.why_unreadable(attachment);
        if let (Some(why), None) = (obstacle, folder) {
            return (Err(why.into()), None);
        }
        let bytes = match self.download(attachment).await {
            Ok(bytes) => bytes,
            Err(why) => return (Err(why.into()), None),
        };
        let saved = match folder {
            Some(folder) => self.save(folder, &attachment.name, bytes.clone()).await,
            None => None,
        };
        let not_saved = (folder.is_some() && saved.is_none()).then_some(Caveat::NotSaved);
        let read = match obstacle {
            Some(why) => Err(why.into()),
            None => self.read(attachment, bytes).await,
        };
        (read.map(|(reading, caveat)| (reading, caveat.or(not_saved))), saved)
    }

    /// What is plain without a download.
    fn why_unreadable(&self, attachment: &Attachment) -> Option<&'static str> {
        if is_audio(attachment) && self.turn.agent.transcriber.is_none() {
            warn!("a voice note cannot be heard, since `transcription` is not set up");
            return Some("I am not set up to hear voice notes");
        }
        (!attachment.may_be_readable()).then_some(UNKNOWN_KIND)
    }

    async fn read(&self, attachment: &Attachment, bytes: Bytes) -> Read {
        match self.turn.agent.transcriber.as_deref().filter(|_| is_audio(attachment)) {
            Some(transcriber) => self.listen(transcriber, attachment, bytes).await,
            None => self.convert(&attachment.name, bytes).await,
        }
    }
}

fn is_audio(attachment: &Attachment) -> bool {
    attachment.mime.starts_with("audio/")
}

/// The text as the model gets it, and what the person is told.
fn marked_if_cut(text: String, is_cut: bool) -> (String, Option<Caveat>) {
    if !is_cut {
        return (text, None);
    }
    (format!("{text}\n[Cut: these are only the first {} bytes.]", text.len()), Some(Caveat::Cut))
}
