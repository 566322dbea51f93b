//! How far a slash command has come on its way to the journal.

use std::sync::Arc;

use parking_lot::Mutex;

/// A command waits in a queue, is offered to the gateway (again and again while the journal fails),
/// and is then taken. It never goes back. At shutdown the stage decides what its author is told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Waiting,
    /// The gateway may have stored it.
    Offered,
    Taken,
}

/// Clones share one stage.
#[derive(Clone, Debug, Default)]
pub(crate) struct Handover(Arc<Mutex<Stage>>);

impl Handover {
    pub(crate) fn stage(&self) -> Stage {
        *self.0.lock()
    }

    pub(crate) fn set(&self, stage: Stage) {
        *self.0.lock() = stage;
    }
}
