//! Limits the rate of the lines that anyone can cause: those named [`NOT_ALLOWED`], and the libraries'.
//!
//! Each place in the code has its own share, and within it each `user`, so that one person's flood
//! does not hide the line that gives another's id. A share's window begins with its first line, and
//! its counts start again when the window ends. Every dropped line is counted in the next report.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Subscriber, warn};
use tracing_subscriber::layer::{Context, Layer};
use turngate_gateway::NOT_ALLOWED;

use super::is_ours;

pub(super) const WINDOW: Duration = Duration::from_mins(1);
// Each of these bounds is for one place in the code, in one window.
const MAX_LINES_PER_USER: usize = 3;
const MAX_USERS: usize = 100;
const MAX_LINES_WITHOUT_USER: usize = 60;

/// The layer that drops lines. Its clones share their counts.
#[derive(Clone, Default)]
pub(super) struct RateLimit(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    shares: HashMap<Identifier, Share>,
    /// The lines dropped since the last report.
    left_out: LeftOut,
}

#[derive(Default)]
struct LeftOut {
    not_allowed: u64,
    libraries: u64,
}

struct Share {
    began: Instant,
    lines: HashMap<Option<String>, usize>,
}

impl RateLimit {
    /// Says how many lines were left out, if any were.
    pub(super) fn report(&self) {
        let mut counts = self.0.lock();
        counts.shares.retain(|_, share| share.began.elapsed() < WINDOW);
        let LeftOut { not_allowed, libraries } = std::mem::take(&mut counts.left_out);
        drop(counts);
        if not_allowed > 0 {
            warn!(lines = not_allowed, "left out more lines of the kinds that strangers can cause");
        }
        if libraries > 0 {
            warn!(lines = libraries, "left out more lines from libraries");
        }
    }
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        let is_not_allowed = metadata.name() == NOT_ALLOWED;
        if is_ours(metadata) && !is_not_allowed {
            return true;
        }
        let user = user_of(event);
        let Counts { shares, left_out } = &mut *self.0.lock();
        let admitted = shares.entry(metadata.callsite()).or_insert_with(Share::new).admit(user);
        if !admitted {
            let count =
                if is_not_allowed { &mut left_out.not_allowed } else { &mut left_out.libraries };
            *count += 1;
        }
        admitted
    }
}

impl Share {
    fn new() -> Self {
        Self { began: Instant::now(), lines: HashMap::new() }
    }

    fn admit(&mut self, user: Option<String>) -> bool {
        if self.began.elapsed() >= WINDOW {
            *self = Self::new();
        }
        if self.lines.len() == MAX_USERS && !self.lines.contains_key(&user) {
            return false;
        }
        let max = if user.is_some() { MAX_LINES_PER_USER } else { MAX_LINES_WITHOUT_USER };
        let lines = self.lines.entry(user).or_default();
        *lines += 1;
        *lines <= max
    }
}

fn user_of(event: &Event<'_>) -> Option<String> {
    let mut user = None;
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        if field.name() == "user" {
            user = Some(format!("{value:?}"));
        }
    });
    user
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    /// Keeps the fields of each line.
    #[derive(Clone, Default)]
    struct Lines(Arc<Mutex<Vec<String>>>);

    impl<S: Subscriber> Layer<S> for Lines {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            let mut fields = Vec::new();
            event
                .record(&mut |_: &Field, value: &dyn fmt::Debug| fields.push(format!("{value:?}")));
            self.0.lock().push(fields.join(" "));
        }
    }

    #[test]
    fn each_window_has_a_bounded_share_for_each_kind_and_user_and_counts_the_rest() {
        let (limit, lines) = (RateLimit::default(), Lines::default());
        let _log = tracing::subscriber::set_default(
            tracing_subscriber::registry().with(limit.clone()).with(lines.clone()),
        );
        for _window in 0..2 {
            for user in std::iter::repeat_n(0, 1000).chain(1..1000) {
                warn!(name: NOT_ALLOWED, user, "ignored");
                warn!(name: NOT_ALLOWED, "unreadable");
                warn!(target: "hyper", "library");
                warn!("ordinary");
            }
            limit.report();
            let lines = std::mem::take(&mut *lines.0.lock());
            let count = |start| lines.iter().filter(|line| line.starts_with(start)).count();
            let counts = ["ignored 0", "ignored", "unreadable", "library", "ordinary"].map(count);
            assert_eq!(counts, [3, 102, 60, 60, 1999]);
            let [.., not_allowed, libraries] = &lines[..] else { panic!("no report") };
            assert!(not_allowed.ends_with(&format!(" {}", 2 * 1999 - 162)), "{not_allowed}");
            assert!(libraries.ends_with(&format!(" {}", 1999 - 60)), "{libraries}");
            limit.0.lock().shares.values_mut().for_each(|share| share.began -= WINDOW);
        }
        limit.report();
        assert!(lines.0.lock().is_empty() && limit.0.lock().shares.is_empty());
    }
}
