//! One line on stderr that says what is still awaited, if stderr is a terminal.

use std::cell::RefCell;

use indicatif::{ProgressBar, ProgressStyle};
use turngate_gateway::util::text::printable;

use crate::support::output;

/// Dropping this clears the line.
pub(super) struct Progress {
    bar: ProgressBar,
    awaited: RefCell<Vec<String>>,
}

impl Progress {
    pub(super) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} waiting for {wide_msg}");
        let bar = output::spinner().with_style(style.expect("a valid template"));
        Self { bar, awaited: RefCell::default() }
    }

    pub(super) async fn follow<T>(&self, name: &str, work: impl Future<Output = T>) -> T {
        self.change(|awaited| awaited.push(name.into()));
        let outcome = work.await;
        self.change(|awaited| awaited.retain(|other| other != name));
        outcome
    }

    fn change(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut awaited = self.awaited.borrow_mut();
        change(&mut awaited);
        self.bar.set_message(printable(&awaited.join(", "), &[]));
    }
}
