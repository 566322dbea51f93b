//! Letting a stranger in by a code, which they get in a DM and the operator enters.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use crate::gateway::{Gateway, Shared};
use crate::ports::Unreadable;
use crate::types::{Message, Person, Place};
use crate::util::text::{HumanDuration, shorten};

const CODE_LIFE: Duration = Duration::from_mins(15);
const CODE_LENGTH: usize = 8;
/// Without the characters that look like one another.
const ALPHABET: &[u8] = b"ABCDEFGHJKMNPQRSTUVWXYZ23456789";
/// Strangers beyond this many at once get no reply.
const MAX_WAITING: usize = 32;
const REMIND_AFTER: Duration = Duration::from_mins(5);
const NAME_CHARS: usize = 64;

#[derive(Default)]
pub(crate) struct Pairing {
    pub(crate) paired: Vec<Person>,
    /// By code.
    waiting: BTreeMap<String, Stranger>,
}

struct Stranger {
    person: Person,
    place: Place,
    issued: Instant,
    told: Instant,
}

impl Pairing {
    pub(crate) fn admits(&self, message: &Message) -> bool {
        message.is_dm && self.paired.iter().any(|person| person.wrote(message))
    }

    fn unexpired(&mut self) -> &mut BTreeMap<String, Stranger> {
        self.waiting.retain(|_, stranger| stranger.issued.elapsed() < CODE_LIFE);
        &mut self.waiting
    }

    /// The code to tell this stranger, unless that would be too often.
    fn code_for(&mut self, message: &Message) -> Option<String> {
        let (waiting, now) = (self.unexpired(), Instant::now());
        if let Some((code, known)) = waiting.iter_mut().find(|(_, it)| it.person.wrote(message)) {
            let due = now >= known.told + REMIND_AFTER;
            return due.then(|| code.clone()).inspect(|_| known.told = now);
        }
        if waiting.len() >= MAX_WAITING {
            return None;
        }
        let letter = |_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]);
        let code: String = (0..CODE_LENGTH).map(letter).collect();
        let (place, name) =
            (message.place.clone(), shorten(&message.author_name, NAME_CHARS).into());
        let person =
            Person { platform: place.platform.clone(), user: message.author.clone(), name };
        waiting.insert(code.clone(), Stranger { person, place, issued: now, told: now });
        Some(code)
    }
}

impl Shared {
    pub(crate) fn offer_pairing(&self, message: &Message) {
        let Some(code) = self.pairing.lock().code_for(message) else { return };
        let text = format!(
            "I do not know you yet. Ask my operator to run `turngate pair {code}`. \
             A code lasts {} from when it is first given.",
            HumanDuration(CODE_LIFE)
        );
        // A stranger gets no room in the journal.
        self.say_once(&message.place, None, &text);
    }
}

impl Gateway {
    pub(crate) async fn load_pairings(&self) -> Result<(), Unreadable> {
        let paired = self.0.journal.paired().await?;
        self.0.pairing.lock().paired = paired;
        Ok(())
    }

    /// Lets in whoever was given `code`. None if nobody was, or it has expired.
    pub async fn pair(&self, code: &str) -> Option<Person> {
        let code = code.trim().to_ascii_uppercase();
        let Stranger { person, place, .. } = self.0.pairing.lock().unexpired().remove(&code)?;
        self.0.journal.set_paired(&person, true).await;
        self.0.pairing.lock().paired.push(person.clone());
        info!(platform = person.platform, user = %person.user, "paired");
        self.0.say_once(&place, None, "You are in. What can I do for you?");
        Some(person)
    }

    /// Those who are paired, and those who wait with their codes.
    pub fn pairings(&self) -> (Vec<Person>, Vec<(String, Person)>) {
        let mut pairing = self.0.pairing.lock();
        let waiting =
            pairing.unexpired().iter().map(|(code, it)| (code.clone(), it.person.clone()));
        let waiting = waiting.collect();
        (pairing.paired.clone(), waiting)
    }

    /// `who` is an id, or `<platform>:<id>`. Returns whom that named.
    pub async fn revoke(&self, who: &str) -> Vec<Person> {
        let named = |it: &mut Person| {
            it.user.as_str() == who || format!("{}:{}", it.platform, it.user) == who
        };
        let revoked: Vec<_> = self.0.pairing.lock().paired.extract_if(.., named).collect();
        for person in &revoked {
            self.0.journal.set_paired(person, false).await;
        }
        revoked
    }
}
