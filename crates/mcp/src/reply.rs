//! A server's reply, on its way past rmcp to whoever made the request.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::buffer::Allocation;

/// Where a caller finds its reply, once rmcp has passed on the placeholder. The request carries a
/// weak reference in its extensions, so a reply that nobody waits for is not kept.
pub(crate) struct ReplySlot {
    pub(crate) kind: RequestKind,
    reply: Mutex<Option<Reply>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RequestKind {
    Call,
    Listing,
}

pub(crate) struct Reply {
    pub(crate) text: String,
    /// Where in `text` the result or the error lies.
    pub(crate) body: Range<usize>,
    pub(crate) is_error: bool,
    pub(crate) allocation: Allocation,
}

impl ReplySlot {
    pub(crate) fn new(kind: RequestKind) -> Arc<Self> {
        Arc::new(Self { kind, reply: Mutex::default() })
    }

    pub(crate) fn put(&self, reply: Reply) {
        *self.reply.lock() = Some(reply);
    }
    pub(crate) fn take(&self) -> Option<Reply> {
        self.reply.lock().take()
    }
}

impl Reply {
    pub(crate) fn body(&self) -> &str {
        &self.text[self.body.clone()]
    }
}
