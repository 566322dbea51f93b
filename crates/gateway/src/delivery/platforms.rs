//! The configured platforms. Whatever is posted goes to the one that its place names.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::Platform;
use crate::ports::{Capabilities, Chat, Outgoing, Sent};
use crate::types::{Attachment, Id, Place};

const OFF: &str = "its platform is off";

pub(crate) struct Platforms {
    by_name: BTreeMap<String, Arc<Platform>>,
    off: Arc<Platform>,
}

impl Platforms {
    pub(crate) fn new(chats: Vec<(String, Arc<dyn Chat>)>) -> Self {
        let by_name = chats.into_iter().map(|(name, chat)| (name, Platform::new(chat).into()));
        Self { by_name: by_name.collect(), off: Platform::new(Arc::new(Off)).into() }
    }

    /// If the place's platform is not configured, this is one that refuses everything.
    pub(crate) fn of(&self, place: &Place) -> &Arc<Platform> {
        self.named(&place.platform).unwrap_or(&self.off)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<Platform>> {
        self.by_name.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Arc<Platform>)> {
        self.by_name.iter()
    }
}

struct Off;

#[async_trait]
impl Chat for Off {
    /// The text is kept, so that the send fails and is logged as any other does.
    fn render(&self, markdown: &str) -> Vec<String> {
        vec![markdown.into()]
    }

    async fn send(&self, _: Outgoing<'_>) -> Sent {
        Sent::Never(OFF.into())
    }

    async fn edit(&self, _: &Place, _: &Id, _: &str) -> Sent {
        Sent::Never(OFF.into())
    }

    async fn delete(&self, _: &Place, _: &Id) -> Sent {
        Sent::Never(OFF.into())
    }

    async fn download(&self, _: &Attachment, _: usize) -> Result<Vec<u8>, String> {
        Err(OFF.into())
    }

    async fn typing(&self, _: &Place) {}

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }
}
