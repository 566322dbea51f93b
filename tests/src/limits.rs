//! A platform's published limits, for a fake to keep.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A bucket's name, and how many requests it takes within what time.
pub(crate) type Limit = (String, usize, Duration);

/// Refuses nothing until it is turned on.
#[derive(Default)]
pub struct Limits(Mutex<Option<State>>);

#[derive(Default)]
struct State {
    taken: HashMap<String, VecDeque<Instant>>,
    requests: u32,
    refusals: u32,
}

impl Limits {
    pub fn turn_on(&self) {
        *self.0.lock() = Some(State::default());
    }

    /// How many requests there have been since, and how many of them were refused.
    pub fn counts(&self) -> (u32, u32) {
        self.0.lock().as_ref().map_or((0, 0), |it| (it.requests, it.refusals))
    }

    /// A refusal gives the position of the limit that is met, and the wait.
    pub(crate) fn admit(&self, limits: &[Limit]) -> Result<(), (usize, Duration)> {
        let mut state = self.0.lock();
        let Some(state) = state.as_mut() else { return Ok(()) };
        state.requests += 1;
        for (position, (name, most, per)) in limits.iter().enumerate() {
            let taken = state.taken.entry(name.clone()).or_default();
            taken.retain(|at| at.elapsed() < *per);
            if taken.len() >= *most {
                state.refusals += 1;
                return Err((position, per.saturating_sub(taken[0].elapsed())));
            }
        }
        for (name, ..) in limits {
            state.taken.entry(name.clone()).or_default().push_back(Instant::now());
        }
        Ok(())
    }
}
