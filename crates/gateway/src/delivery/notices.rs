//! What is said outside any session: to a stranger, or for a session that has failed. It gets one
//! attempt, and no room in the journal.

use std::sync::Arc;

use super::Platforms;
use super::pace::Load;
use crate::ports::Outgoing;
use crate::runtime::GatewayTasks;
use crate::types::{Id, Place, ReplyTo, random_number};

pub(crate) struct Notices {
    pub(crate) platforms: Arc<Platforms>,
    pub(crate) tasks: Arc<GatewayTasks>,
}

impl Notices {
    pub(crate) fn post(&self, place: Place, reply_to: Option<ReplyTo>, markdown: &str) {
        let platform = Arc::clone(self.platforms.of(&place));
        let parts = platform.render(markdown).unwrap_or_default();
        self.tasks.spawn(async move {
            for text in parts {
                let nonce = format!("{:013x}", random_number());
                let plain = Outgoing::plain(&place, &text, &nonce);
                let outgoing = Outgoing { reply_to: reply_to.as_ref(), ..plain };
                platform.send(outgoing, platform.paced_permit(&place, Load::Short).await).await;
            }
        });
    }

    /// Tells the platform that this message will get no answer of its own.
    pub(crate) fn dismiss(&self, place: Place, message: Id) {
        let platform = Arc::clone(self.platforms.of(&place));
        self.tasks.spawn(async move { platform.dismiss(&place, &message).await });
    }
}
