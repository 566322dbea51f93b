//! The time limits that serenity's shard runner lacks.
//!
//! The runner resumes a broken session by itself: at once, without end, with no time limit and
//! without telling anyone. But each attempt begins by locking the gateway's URL. So the watchdog
//! holds that lock, and learns of an attempt by finding that someone was waiting for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::text::HumanDuration;

use crate::rest::HANDSHAKE_LIMIT;

const TICK: Duration = Duration::from_millis(250);
/// After this many failures in a row the session is given up.
const RESUME_ATTEMPTS: u32 = 3;
const BETWEEN_RESUMES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
/// A resume this long after the last one starts the waits afresh.
const RESET_BACKOFF_AFTER: Duration = Duration::from_mins(1);

/// Whether one connection has a session, and whether its thread still runs.
#[derive(Default)]
pub(crate) struct Liveness {
    /// True from READY or RESUMED until the next attempt to resume.
    pub(crate) live: watch::Sender<bool>,
    progressed: AtomicBool,
}

impl Liveness {
    /// Shows that the connection's thread is not caught in a loop.
    pub(crate) fn note_progress(&self) {
        self.progressed.store(true, Ordering::Relaxed);
    }

    /// Whether the thread has made progress since the last call.
    pub(crate) fn take_progress(&self) -> bool {
        self.progressed.swap(false, Ordering::Relaxed)
    }
}

/// Paces attempts to resume, and returns the reason once the connection should be given up. It must
/// be polled before the runner is.
///
/// The session is either live, or waiting for READY or RESUMED. Each attempt to resume ends the
/// first state, and only the event handler starts it again. `attempts` counts the resumes since the
/// session was last live, and `waited` the time since the latest. The URL's lock is held
/// throughout, except to let one attempt pass.
pub(crate) async fn watch(url: &Mutex<String>, liveness: &Liveness) -> String {
    let mut held = url.lock().await;
    let mut pace = BETWEEN_RESUMES;
    let mut next_resume = Instant::now();
    let mut attempts = 0;
    // Counted in ticks, so that time in which this thread could not run is not held against Discord.
    let mut waited = Duration::ZERO;
    loop {
        liveness.note_progress();
        sleep(TICK).await;
        if *liveness.live.borrow() {
            attempts = 0;
        } else {
            waited += TICK;
            if waited >= HANDSHAKE_LIMIT {
                return format!(
                    "Discord's gateway was silent for {}",
                    HumanDuration(HANDSHAKE_LIMIT)
                );
            }
        }
        if Instant::now() < next_resume {
            continue;
        }

        // The lock is fair: once released, it belongs to whoever was waiting.
        drop(held);
        if let Ok(again) = url.try_lock() {
            held = again;
            continue;
        }
        if attempts == RESUME_ATTEMPTS {
            return format!("Discord closed {RESUME_ATTEMPTS} attempts to resume the session");
        }
        if next_resume.elapsed() >= RESET_BACKOFF_AFTER {
            pace.reset();
        }
        liveness.live.send_replace(false);
        attempts += 1;
        waited = Duration::ZERO;
        next_resume = Instant::now() + pace.next_wait();
        held = url.lock().await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    /// Watches a runner that is live, then loses its session `losses` times over and gets it back
    /// or not. Gives the verdict of the first hour, and the number of attempts to resume.
    async fn watched(losses: u32, recovers: bool) -> (Option<String>, u32) {
        let (url, liveness) = (Mutex::default(), Liveness::default());
        liveness.live.send_replace(true);
        let mut attempts = 0;
        let runner = async {
            while attempts < losses {
                drop(url.lock().await);
                attempts += 1;
                liveness.live.send_modify(|live| *live |= recovers);
            }
            pending::<()>().await;
        };
        let verdict = tokio::select! {
            biased;
            verdict = watch(&url, &liveness) => Some(verdict),
            () = sleep(Duration::from_hours(1)) => None,
            () = runner => None,
        };
        (verdict, attempts)
    }

    #[tokio::test(start_paused = true)]
    async fn a_session_that_lives_or_resumes_is_left_alone() {
        assert_eq!(watched(0, true).await, (None, 0));
        assert_eq!(watched(10, true).await, (None, 10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_resume_is_given_up() {
        let (verdict, _) = watched(1, false).await;
        assert_eq!(verdict.unwrap(), "Discord's gateway was silent for 15s");
    }

    #[tokio::test(start_paused = true)]
    async fn resumes_that_keep_failing_are_given_up() {
        let (verdict, attempts) = watched(u32::MAX, false).await;
        assert!(verdict.is_some());
        assert_eq!(attempts, RESUME_ATTEMPTS);
    }

    #[tokio::test(start_paused = true)]
    async fn resumes_that_never_last_are_slowed_down() {
        let (_, attempts) = watched(u32::MAX, true).await;
        assert!((600..1000).contains(&attempts), "{attempts} in an hour");
    }
}
