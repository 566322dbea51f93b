//! A platform that splits text at `|`, and whose sends can be made to fail.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use turngate_gateway::ports::{Capabilities, Chat, HistoryQuery, Outgoing, Rate, Sent};
use turngate_gateway::types::{Attachment, Id, Line, Membership, Message, Place, VoiceNote};

use super::{Action, Seen, Transcript, Wait, secs};

pub(crate) const TYPING_EVERY: Duration = Duration::from_secs(4);
pub(crate) const COSMETIC_PER_SECOND: u32 = 20;
pub(crate) const UNASKED_GAP: Duration = Duration::from_millis(50);
/// Telegram's.
pub(crate) const RATES_IN_CHAT: [Rate; 2] = [
    Rate { requests: 1, per: Duration::from_secs(1) },
    Rate { requests: 20, per: Duration::from_mins(1) },
];

#[derive(Clone, Debug)]
pub(crate) enum SendFault {
    None,
    /// Not posted, with this answer.
    Answer(Sent),
    /// Posted, but the response is lost.
    LoseResponse,
    /// Posted, and the response never comes.
    Hang,
}

pub(crate) struct FakeChat {
    seen: Transcript,
    faults: Mutex<HashMap<Id, VecDeque<SendFault>>>,
    pub(crate) nonce_memory: Mutex<Duration>,
    nonces: Mutex<HashMap<String, Timestamp>>,
    deleted: Mutex<HashSet<Id>>,
    /// The limit over all chats, and whether it is strict. Set it before the first start.
    pub(crate) rate: Mutex<Option<(Rate, bool)>>,
    pub(crate) rates_in_chat: Mutex<&'static [Rate]>,
    pub(crate) renders: Mutex<usize>,
    pub(crate) uploads: Mutex<Vec<Vec<u8>>>,
    /// What has been written anywhere, if the platform has a history. Set it before the first start.
    pub(crate) history: Mutex<Option<Vec<Message>>>,
    /// Why the platform refuses to give its history or a first post, or to open a thread.
    pub(crate) refuses: Mutex<Option<&'static str>>,
}

impl FakeChat {
    pub(super) fn new(seen: &Transcript) -> Self {
        Self {
            seen: seen.clone(),
            faults: Mutex::default(),
            nonce_memory: Mutex::default(),
            nonces: Mutex::default(),
            deleted: Mutex::default(),
            rate: Mutex::default(),
            rates_in_chat: Mutex::default(),
            renders: Mutex::default(),
            uploads: Mutex::default(),
            history: Mutex::default(),
            refuses: Mutex::default(),
        }
    }

    /// What happens to the next sends to this person, one fault each.
    pub(crate) fn fail(&self, person: u64, faults: impl IntoIterator<Item = SendFault>) {
        self.faults.lock().entry(Id::new(person)).or_default().extend(faults);
    }

    pub(crate) fn note_written(&self, message: &Message) {
        if let Some(history) = &mut *self.history.lock()
            && self.seen.is_alive()
            && history.iter().all(|known| known.id != message.id)
        {
            history.push(message.clone());
        }
    }

    fn written_in(&self, place: &Place) -> Result<Vec<(Line, Membership)>, String> {
        self.refuses.lock().map_or(Ok(()), Err)?;
        let history = self.history.lock();
        let here = history.iter().flatten().filter(|message| message.place == *place);
        Ok(here.map(|message| (Line::of(message, false), Membership::default())).collect())
    }

    fn post(&self, outgoing: Outgoing<'_>) {
        let (now, memory) = (self.seen.now(), *self.nonce_memory.lock());
        let mut nonces = self.nonces.lock();
        if nonces.get(outgoing.nonce).is_none_or(|first| now >= *first + memory) {
            nonces.insert(outgoing.nonce.into(), now);
            let (chat, nonce) = (outgoing.place.chat.clone(), outgoing.nonce.to_owned());
            self.uploads.lock().extend(outgoing.file.map(|file| file.bytes.to_vec()));
            let file = outgoing.file.map(|file| format!("<{}>", file.name)).unwrap_or_default();
            let text = format!("{}{file}", outgoing.text);
            let buttons: Vec<_> = outgoing.buttons.iter().map(|it| it.data.clone()).collect();
            let ping = outgoing.ping.map(|person| person.user.clone());
            // A request's long arguments stand above it, as files or else as messages.
            let is_request =
                !buttons.is_empty() || text.trim_start_matches(['<', '`']).starts_with("argument");
            let is_temporary = is_request || nonce.ends_with("-p");
            assert!(ping.is_none() || !is_temporary, "{nonce} is only up for a while, and pings");
            self.seen.add(if is_request {
                Seen::ApprovalAsked { chat, text, nonce, buttons }
            } else if nonce.ends_with("-p") {
                Seen::Previewed { text, nonce }
            } else {
                Seen::Posted { chat, text, nonce, ping }
            });
        }
    }

    /// Has `effect` happen or not, as the chat's next fault says.
    async fn request(
        &self,
        place: &Place,
        action: Action,
        nonce: &str,
        effect: impl FnOnce(),
    ) -> Sent {
        if !self.seen.is_alive() {
            return std::future::pending().await;
        }
        let fault = self.faults.lock().get_mut(&place.chat).and_then(VecDeque::pop_front);
        let fault = fault.unwrap_or(SendFault::None);
        if !matches!(fault, SendFault::None) {
            let (chat, fault) = (place.chat.clone(), fault.clone());
            self.seen.add(Seen::SendFailed { chat, nonce: nonce.into(), action, fault });
        }
        if let SendFault::Answer(sent) = fault {
            return sent;
        }
        effect();
        match fault {
            SendFault::LoseResponse => Sent::Maybe("the connection closed".into()),
            SendFault::Hang => std::future::pending().await,
            _ => Sent::Yes((action == Action::Post).then(|| Id::new(nonce))),
        }
    }
}

pub(crate) fn thread_of(message: &Id) -> Id {
    Id::new(format!("thread{message}"))
}

#[async_trait]
impl Chat for FakeChat {
    fn render(&self, markdown: &str) -> Vec<String> {
        assert!(!markdown.contains("unrenderable"), "the renderer has a bug");
        *self.renders.lock() += 1;
        markdown.split('|').map(String::from).collect()
    }

    async fn send(&self, outgoing: Outgoing<'_>) -> Sent {
        self.request(outgoing.place, Action::Post, outgoing.nonce, || self.post(outgoing)).await
    }

    async fn send_voice(&self, place: &Place, note: &VoiceNote, nonce: &str) -> Sent {
        let words = String::from_utf8(note.audio.bytes.to_vec()).unwrap();
        self.seen.add(Seen::Spoken { chat: place.chat.clone(), words, nonce: nonce.into() });
        Sent::Yes(None)
    }

    async fn edit(&self, place: &Place, message: &Id, text: &str) -> Sent {
        if self.deleted.lock().contains(message) {
            return Sent::Never("it was deleted".into());
        }
        let edited = Seen::Edited { nonce: message.to_string(), text: text.into() };
        self.request(place, Action::Edit, message.as_str(), || self.seen.add(edited)).await
    }

    async fn delete(&self, place: &Place, message: &Id) -> Sent {
        let delete = || {
            self.deleted.lock().insert(message.clone());
            self.seen.add(Seen::Deleted { nonce: message.to_string() });
        };
        self.request(place, Action::Delete, message.as_str(), delete).await
    }

    /// A file's source is its content, with a byte for each character, and zeros up to its declared
    /// size. `slow` takes an hour, and `pdf of N` has that many bytes.
    async fn download(&self, attachment: &Attachment, _: usize) -> Result<Vec<u8>, String> {
        let takes = secs(if attachment.source == "slow" { 3600 } else { 5 });
        self.seen.wait(Wait::Download, takes).await;
        if let Some(size) = attachment.source.strip_prefix("pdf of ") {
            return Ok(format!("{:1$}", "%PDF-1.7", size.parse().unwrap()).into());
        }
        let bytes = attachment.source.chars().map(|c| u8::try_from(c).map_err(|it| it.to_string()));
        let mut bytes = bytes.collect::<Result<Vec<_>, _>>()?;
        bytes.resize(bytes.len().max(attachment.size.try_into().unwrap()), 0);
        Ok(bytes)
    }

    async fn history(
        &self,
        place: &Place,
        query: HistoryQuery<'_>,
    ) -> Result<Vec<(Line, Membership)>, String> {
        let mut lines = self.written_in(place)?;
        let end = lines.iter().position(|(line, _)| Some(&line.id) == query.before);
        lines.truncate(end.unwrap_or(lines.len()));
        Ok(lines.split_off(lines.len().saturating_sub(query.limit)))
    }

    async fn first_post(&self, thread: &Place) -> Result<Option<(Line, Membership)>, String> {
        Ok(self.written_in(thread)?.into_iter().next())
    }

    async fn open_thread(&self, _: &Place, message: &Id, _: &str) -> Result<Option<Id>, String> {
        self.refuses.lock().map_or(Ok(Some(thread_of(message))), |why| Err(why.into()))
    }

    async fn typing(&self, place: &Place) {
        self.seen.add(Seen::Typing(place.chat.clone()));
    }

    fn rates_in(&self, _: &Place) -> &'static [Rate] {
        *self.rates_in_chat.lock()
    }

    fn capabilities(&self) -> Capabilities {
        let nonce_memory = *self.nonce_memory.lock();
        let (rate, is_rate_strict) = self.rate.lock().unzip();
        Capabilities {
            rate,
            is_rate_strict: is_rate_strict == Some(true),
            has_voice_notes: true,
            typing_every: TYPING_EVERY,
            cosmetic_per_second: COSMETIC_PER_SECOND,
            unasked_gap: UNASKED_GAP,
            has_previews: true,
            has_history: self.history.lock().is_some(),
            group_edit_every: secs(3),
            long_answer_as_file: true,
            nonce_memory,
        }
    }
}
