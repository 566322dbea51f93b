//! Tests against a Bot API server on loopback, and the stand-in for the gateway.

mod bot_api;
mod probe;

use std::collections::VecDeque;

use async_trait::async_trait;
use parking_lot::Mutex;
use turngate_gateway::chat::{CatchUp, Intake, Link, Message, NotAccepted, Standing};
use turngate_tests::Log;

#[derive(Default)]
pub(crate) struct Inbox {
    /// The messages that are not accepted, once for each time that they are listed.
    pub(crate) refusals: Mutex<VecDeque<&'static str>>,
    pub(crate) texts: Log<String>,
    pub(crate) links: Log<Link>,
}

#[async_trait]
impl Intake for Inbox {
    async fn receive(&self, message: Message, _: Standing) -> Result<(), NotAccepted> {
        if self.refusals.lock().pop_front_if(|text| *text == message.text).is_some() {
            return Err(NotAccepted("the disk is full".into()));
        }
        self.texts.push(message.text);
        Ok(())
    }

    fn hears(&self, _: &Message, _: &Standing) -> bool {
        true
    }

    fn press(&self, _: &Message, _: &Standing) -> &'static str {
        unreachable!("nobody presses")
    }

    fn suggest(&self, _: &Message, _: &Standing) -> Vec<String> {
        unreachable!("Telegram completes nothing")
    }

    fn report(&self, _: &str, link: Link) {
        self.links.push(link);
    }

    async fn catch_up(&self, _: &str) -> Result<CatchUp, NotAccepted> {
        unreachable!("Telegram keeps messages for us")
    }
}
