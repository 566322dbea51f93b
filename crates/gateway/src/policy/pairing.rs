//! Letting a stranger in by a code, which they get in a DM and the operator enters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tracing::info;

use crate::ports::{Journal, Unreadable};
use crate::types::{PairedUser, Place, Requester};
use crate::util::text::shorten;

pub(crate) const CODE_LIFE: Duration = Duration::from_mins(15);
const CODE_LENGTH: usize = 8;
/// The alphabet leaves out the characters that look like one another.
const ALPHABET: &[u8] = b"ABCDEFGHJKMNPQRSTUVWXYZ23456789";
/// Strangers beyond this many at once get no reply.
const MAX_WAITING: usize = 32;
const REMIND_AFTER: Duration = Duration::from_mins(5);
const NAME_CHARS: usize = 64;

pub(crate) struct Pairing {
    journal: Arc<dyn Journal>,
    paired: Mutex<Vec<PairedUser>>,
    /// The strangers who have a code, by that code.
    waiting: Mutex<BTreeMap<String, Stranger>>,
}

struct Stranger {
    person: PairedUser,
    place: Place,
    issued: Instant,
    told: Instant,
}

impl Pairing {
    pub(crate) fn new(journal: Arc<dyn Journal>) -> Self {
        Self { journal, paired: Mutex::default(), waiting: Mutex::default() }
    }

    pub(crate) async fn load(&self) -> Result<(), Unreadable> {
        let paired = self.journal.paired().await?;
        *self.paired.lock() = paired;
        Ok(())
    }

    pub(crate) fn admits(&self, requester: &Requester) -> bool {
        requester.is_dm && self.paired.lock().iter().any(|person| person.is(requester))
    }

    /// The code to tell this stranger, unless that would be too often.
    pub(crate) fn code_for(&self, requester: &Requester) -> Option<String> {
        let mut waiting = self.unexpired();
        let now = Instant::now();
        if let Some((code, known)) = waiting.iter_mut().find(|(_, it)| it.person.is(requester)) {
            if now < known.told + REMIND_AFTER {
                return None;
            }
            known.told = now;
            return Some(code.clone());
        }
        if waiting.len() >= MAX_WAITING {
            return None;
        }
        let letter = |_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]);
        let code: String = (0..CODE_LENGTH).map(letter).collect();
        let place = requester.place.clone();
        let person = PairedUser {
            platform: place.platform.to_string(),
            user: requester.user.clone(),
            name: shorten(&requester.name, NAME_CHARS).into(),
        };
        waiting.insert(code.clone(), Stranger { person, place, issued: now, told: now });
        Some(code)
    }

    /// Lets in whoever was given `code`, and returns them with the place where they wrote.
    pub(crate) async fn pair(&self, code: &str) -> Option<(PairedUser, Place)> {
        let code = code.trim().to_ascii_uppercase();
        let Stranger { person, place, .. } = self.unexpired().remove(&code)?;
        self.journal.set_paired(&person, true).await;
        self.paired.lock().push(person.clone());
        info!(platform = person.platform, user = %person.user, "paired");
        Some((person, place))
    }

    pub(crate) async fn revoke(&self, who: &str) -> Vec<PairedUser> {
        let named = |it: &mut PairedUser| {
            it.user.as_str() == who || format!("{}:{}", it.platform, it.user) == who
        };
        let revoked: Vec<_> = self.paired.lock().extract_if(.., named).collect();
        for person in &revoked {
            self.journal.set_paired(person, false).await;
        }
        revoked
    }

    pub(crate) fn paired(&self) -> Vec<PairedUser> {
        self.paired.lock().clone()
    }

    /// The strangers who wait, each after their code.
    pub(crate) fn waiting(&self) -> Vec<(String, PairedUser)> {
        self.unexpired().iter().map(|(code, it)| (code.clone(), it.person.clone())).collect()
    }

    fn unexpired(&self) -> MutexGuard<'_, BTreeMap<String, Stranger>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|_, stranger| stranger.issued.elapsed() < CODE_LIFE);
        waiting
    }
}
