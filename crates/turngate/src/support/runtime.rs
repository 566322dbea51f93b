//! The async runtime of every command that waits.

use anyhow::Result;

/// Runs `work` on one thread, which is enough for a program that mostly waits.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of the terminal or a name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
