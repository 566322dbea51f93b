//! Telegram as a chat platform: teloxide's requests, in a polling loop of our own.
//!
//! This crate never confirms an update that the gateway has not accepted, never repeats a send that
//! may have arrived, never fetches a file from anywhere but `api_url`, and never lets the token
//! into an error's text.

mod addressing;
mod api;
mod callbacks;
mod content;
mod flood_waits;
mod forums;
mod incoming;
mod mention;
mod menu;
mod multipart;
mod outgoing;
mod pings;
mod polling;
pub mod probe;
mod target;
#[cfg(test)]
mod tests;
mod topics;
mod wire;

use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Intake, Rejected};
use url::Url;

use crate::api::Api;
pub use crate::api::SetupError;
use crate::flood_waits::FloodWaits;
use crate::forums::Forums;

/// The platform's key in the configuration file.
pub const NAME: &str = "telegram";

/// One bot. It receives through [`Telegram::listen`], and sends as a
/// [`turngate_gateway::ports::Chat`].
pub struct Telegram {
    /// Has a single connection of its own, so that giving up a poll always leads to a new one.
    polls: Api,
    sends: Api,
    flood_waits: Mutex<FloodWaits>,
    /// Apart from those of sends, so that refused typing holds up no answer.
    typing_waits: Mutex<FloodWaits>,
    forums: Forums,
}

impl Telegram {
    /// Connects to nothing.
    pub fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        Ok(Self {
            polls: Api::new(token, api_url)?,
            sends: Api::new(token, api_url)?,
            flood_waits: Mutex::default(),
            typing_waits: Mutex::default(),
            forums: Forums::default(),
        })
    }

    /// Hands messages to `intake` until `stop` is cancelled or Telegram refuses the token. Any
    /// other trouble is reported to `intake` and waited out.
    pub async fn listen(
        &self,
        intake: Arc<dyn Intake>,
        stop: CancellationToken,
    ) -> Result<(), Rejected> {
        let (answers, to_answer) = mpsc::channel(callbacks::MAX_WAITING_ANSWERS);
        let background = async {
            tokio::join!(
                menu::keep_current(&self.sends, intake.commands()),
                callbacks::answer_presses(&self.sends, to_answer)
            );
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            rejected = polling::run(&self.polls, &*intake, answers, &self.forums) => Err(rejected),
            never = background => never,
        }
    }
}
