//! A platform that splits text at `|`, and whose sends can be made to fail.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use turngate_gateway::chat::{Chat, Habits, Id, Outgoing, Place, Sent};

use super::{Seen, Transcript, secs};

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
}

impl FakeChat {
    pub(super) fn new(seen: &Transcript) -> Self {
        Self {
            seen: seen.clone(),
            faults: Mutex::default(),
            nonce_memory: Mutex::default(),
            nonces: Mutex::default(),
        }
    }

    /// What happens to the next sends to this person, one fault each.
    pub(crate) fn fail(&self, person: u64, faults: impl IntoIterator<Item = SendFault>) {
        self.faults.lock().entry(Id::new(person)).or_default().extend(faults);
    }

    fn post(&self, outgoing: Outgoing<'_>) {
        let (now, memory) = (self.seen.now(), *self.nonce_memory.lock());
        let mut nonces = self.nonces.lock();
        if nonces.get(outgoing.nonce).is_none_or(|first| now >= *first + memory) {
            nonces.insert(outgoing.nonce.into(), now);
            let (chat, text) = (outgoing.place.chat.clone(), outgoing.text.into());
            self.seen.add(Seen::Posted { chat, text, nonce: outgoing.nonce.into() });
        }
    }
}

#[async_trait]
impl Chat for FakeChat {
    fn render(&self, markdown: &str) -> Vec<String> {
        assert!(!markdown.contains("unrenderable"), "the renderer has a bug");
        markdown.split('|').map(String::from).collect()
    }

    async fn send(&self, outgoing: Outgoing<'_>) -> Sent {
        if !self.seen.is_alive() {
            return std::future::pending().await;
        }
        let fault = self.faults.lock().get_mut(&outgoing.place.chat).and_then(VecDeque::pop_front);
        if let Some(SendFault::Answer(sent)) = fault {
            return sent;
        }
        self.post(outgoing);
        match fault {
            Some(SendFault::LoseResponse) => Sent::Maybe("the connection closed".into()),
            Some(SendFault::Hang) => std::future::pending().await,
            _ => Sent::Yes,
        }
    }

    async fn typing(&self, place: &Place) {
        self.seen.add(Seen::Typing(place.chat.clone()));
    }

    fn habits(&self) -> Habits {
        let nonce_memory = *self.nonce_memory.lock();
        Habits { typing_every: secs(4), typing_per_second: 10, nonce_memory }
    }
}
