//! The owners of all tasks, and the tree of tokens that ends them.
//!
//! A shutdown has three stages. Once *closing*, no trigger is taken and no turn starts. Once
//! *halted*, turns and waits stop, and their work is left for the next start; a send that is under
//! way goes on. Once *aborted*, whatever is left is dropped. Each session has a child of the last
//! two tokens, and each turn a child of its session's `halt`.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

/// How long running turns get to finish at shutdown.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// How much longer a send that is under way gets.
const LAST_SENDS: Duration = Duration::from_secs(1);

/// The sessions' own tasks, and the little work that belongs to no session.
pub(crate) struct GatewayTasks {
    closing: CancellationToken,
    halt: CancellationToken,
    pub(crate) abort: CancellationToken,
    tracker: TaskTracker,
}

impl GatewayTasks {
    pub(crate) fn new() -> Self {
        Self {
            closing: CancellationToken::new(),
            halt: CancellationToken::new(),
            abort: CancellationToken::new(),
            tracker: open_ended_tracker(),
        }
    }

    /// Runs a session's own task, which heeds the tokens of its [`SessionTasks`].
    pub(crate) fn spawn_session(&self, session: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(session);
    }

    /// Runs `work` until it ends or the gateway halts.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.halt.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn for_session(&self) -> SessionTasks {
        SessionTasks {
            halt: self.halt.child_token(),
            abort: self.abort.child_token(),
            tracker: open_ended_tracker(),
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    pub(crate) fn count(&self) -> usize {
        self.tracker.len()
    }

    pub(crate) async fn idle(&self) {
        self.tracker.wait().await;
    }

    pub(crate) async fn shut_down(&self) {
        self.closing.cancel();
        _ = timeout(SHUTDOWN_GRACE, self.idle()).await;
        self.halt.cancel();
        _ = timeout(LAST_SENDS, self.idle()).await;
        self.abort.cancel();
        self.idle().await;
    }
}

/// One session's turn and calls. Clones share them.
#[derive(Clone)]
pub(crate) struct SessionTasks {
    pub(crate) halt: CancellationToken,
    /// Cancelled at the end of a shutdown, and also when the session fails.
    pub(crate) abort: CancellationToken,
    tracker: TaskTracker,
}

impl SessionTasks {
    /// Runs `work` whose result nobody takes. A panic in it fails the session.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Unboxed, `work` would take its room again in each future that wraps it.
        let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
        let abort = self.abort.clone();
        self.tracker.spawn(async move {
            if let Some(Err(_panic)) = abort.run_until_cancelled(work).await {
                abort.cancel();
            }
        });
    }

    /// Runs `work` for as long as the handle lives. A panic in it goes to the handle.
    pub(crate) fn spawn_with_handle<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.tracker.spawn(work))
    }

    pub(crate) async fn idle(&self) {
        self.tracker.wait().await;
    }
}

/// A tracker whose `wait` returns whenever it is empty. Closing one does not stop it spawning.
fn open_ended_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}
