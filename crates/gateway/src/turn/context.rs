//! Keeping a request within the model's context.

use super::Turn;
use crate::event::Event;

/// Low for English and about right for code and CJK, so estimates err on the safe side.
const BYTES_PER_TOKEN: usize = 3;

pub(super) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

impl Turn<'_> {
    pub(super) fn request_bytes(&self) -> usize {
        self.fixed_bytes() + self.session.read(|state| state.history.bytes())
    }

    fn fixed_bytes(&self) -> usize {
        self.settings.system_prompt.len() + self.catalogue.prompt_bytes()
    }

    /// Drops the oldest turns once the request would fill 80% of the context. It frees half of the
    /// room at a time, so that the prefix, and with it the provider's cache, rarely changes.
    pub(super) fn make_room(&self) {
        let window = self.settings.model.context_tokens.saturating_mul(BYTES_PER_TOKEN);
        let usable = window / 5 * 4;

        // Even where the tools seem to fill the window, only the model can say that they do.
        let room = usable.saturating_sub(self.fixed_bytes()).max(usable / 4);
        if self.session.read(|state| state.history.bytes()) > room {
            self.trim_to(room / 2, true);
        }
    }

    /// Halves a history that the model found too long. False if only this turn is left.
    pub(super) fn shrink_history(&self) -> bool {
        let half = self.session.read(|state| state.history.bytes()) / 2;
        self.trim_to(half, true) || self.trim_to(half, false)
    }

    fn trim_to(&self, bytes: usize, whole: bool) -> bool {
        let cut = self.session.read(|state| state.history.cut_to_fit(bytes, whole));
        cut.inspect(|&keep_from| self.session.record(self.id, Event::Trimmed { keep_from }))
            .is_some()
    }
}
