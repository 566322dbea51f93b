//! Waits between attempts.

use std::time::Duration;

/// A wait that doubles up to a cap, less up to a quarter so that crowds drift apart.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    next: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, next: first }
    }

    pub fn next_wait(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.cap);
        wait.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
