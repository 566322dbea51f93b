//! Erasing, in steps that are bounded by what they write. Each step is one commit, and finds its
//! own place, so anything may come between two of them, a crash included.

pub(crate) mod cleanup;
mod copies;
pub(crate) mod forget;
pub(crate) mod notes;
pub(crate) mod retention;
mod step;

use rusqlite::Result;
use tokio::time::sleep;
use turngate_gateway::ports::Unreadable;

use self::step::{Erased, Step};
use crate::database::Database;
use crate::wal::READER_PAUSE;
use crate::{Store, wal};

/// With [`READER_PAUSE`], the wait for a reader comes to five seconds.
const MAX_READER_PAUSES: usize = 20;

#[derive(Debug, thiserror::Error)]
enum EraseError {
    #[error("another program is reading the journal, which keeps the erased text in its log")]
    Reader,
    #[error("{}; free a few megabytes, or check the disk under data_dir", .0.0)]
    Disk(#[from] Unreadable),
}

enum Progress {
    /// More may be left.
    Erased(Erased),
    Done,
    BlockedByReader,
}

/// Takes `step` until it is done.
async fn erase_in_steps(
    store: &Store,
    step: impl FnOnce(&mut Database) -> Result<Progress> + Clone + Send + 'static,
) -> Result<Erased, EraseError> {
    let mut all = Erased::default();
    let mut pauses = 0;
    loop {
        let mut progress = store.step(step.clone()).await?;
        if matches!(progress, Progress::BlockedByReader) {
            // The reader may be our own, with more searches waiting behind it.
            let _paused = store.second.pause().await;
            progress = store.step(step.clone()).await?;
        }
        match progress {
            Progress::Done => return Ok(all),
            Progress::Erased(Erased { events, newest }) => {
                all = Erased { events: all.events + events, newest: all.newest.max(newest) };
                pauses = 0;
            }
            Progress::BlockedByReader if pauses == MAX_READER_PAUSES => {
                return Err(EraseError::Reader);
            }
            Progress::BlockedByReader => {
                pauses += 1;
                sleep(READER_PAUSE).await;
            }
        }
    }
}

impl Progress {
    fn done_if(cleared: bool) -> Self {
        if cleared { Self::Done } else { Self::BlockedByReader }
    }
}

/// One step, of the discarded files and then of what `work` erases.
fn erase_some(
    database: &mut Database,
    mut work: impl FnMut(&mut Step<'_>) -> Result<()>,
) -> Result<Progress> {
    database.with_reserve(|Database { connection, intact, .. }, allowed| {
        if !wal::keep_short(connection)? {
            return Ok(Progress::BlockedByReader);
        }
        let db = connection.transaction()?;
        let mut step = Step { db: &db, intact, allowed, written: 0, erased: Erased::default() };
        if step.discarded_files()? {
            work(&mut step)?;
        }
        let Step { written, erased, .. } = step;
        db.commit()?;
        Ok(if written == 0 { Progress::Done } else { Progress::Erased(erased) })
    })
}

/// Ends every erasure, also one that has failed. False if a reader is in the way.
fn clear_log(database: &mut Database) -> Result<bool> {
    let cleared = database.with_reserve(|db, _| wal::truncate(&db.connection))?;
    database.fill_reserve();
    Ok(cleared)
}
