//! Previews and approvals.

use turngate_gateway::event::{Event, Fate};

use super::Run;
use crate::world::{Seen, secs};

impl Run<'_> {
    pub(super) fn previews_and_cards_leave_no_stump(&self) {
        for (_, entry) in self.stored() {
            let Event::PlacardUp { id, .. } = &entry.event else { continue };
            let became_the_ending = self.stored().any(|(_, later)| {
                later.turn == entry.turn
                    && matches!(later.event, Event::SendEnded { fate: Fate::Edited, .. })
            });
            let is_left = self.left.iter().any(|(nonce, _)| nonce == id.as_str());
            assert_eq!(is_left, became_the_ending, "the stump {id}");
        }
        for (asker, first, last) in self.spells() {
            let own = format!("{}-p", asker.turn);
            let posts = self
                .events
                .iter()
                .filter(|(_, seen)| matches!(seen, Seen::Previewed { nonce, .. } if *nonce == own));
            assert!(posts.count() <= 1, "two previews of {}", asker.message.text);
            let mut changed = self.events[first].0;
            for (at, seen) in &self.events[first..last] {
                if matches!(seen, Seen::Previewed { nonce, .. } | Seen::Edited { nonce, .. } if *nonce == own)
                {
                    assert!(*at >= changed + secs(1), "a preview changed too soon, at {at:?}");
                    changed = *at;
                }
            }
        }
    }

    pub(super) fn nothing_runs_unapproved(&self) {
        let mut approved = Vec::new();
        for (_, seen) in &self.events {
            match seen {
                Seen::Approved { text } => approved.push(text),
                Seen::Boot => approved.clear(),
                Seen::Called { tool, query, .. } if self.needs_approval(tool) => {
                    assert!(
                        approved.iter().any(|card| card.contains(query)),
                        "{query} ran unapproved"
                    );
                }
                _ => {}
            }
        }
    }
}
