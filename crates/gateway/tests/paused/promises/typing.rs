//! Promise 2: typing is renewed while a turn works, as far as the platform allows, and no longer.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Event, Id};

use super::SLACK;
use super::periods::{Period, gaps, length};
use super::run::Run;
use crate::world::{COSMETIC_PER_SECOND, Seen, SendFault, TYPING_EVERY, secs};

/// How long the platform shows it.
const TYPING_LASTS: Duration = Duration::from_secs(5);
const SENDS_IN_FLIGHT: usize = 32;

impl Run<'_> {
    pub(super) fn typing_lasts_as_long_as_the_turn(&self) {
        let typing = self.typing_by_chat();
        let forbidden = self.when_the_platform_takes_no_typing();
        for spell in &self.spells {
            let turn = &self.turns[&spell.turn];
            let Some(chat) = turn.chat().filter(|_| !turn.is_unattended()) else { continue };
            let times = typing.get(chat).map_or(&[][..], Vec::as_slice);
            let whole = self.period(&spell.events);
            let times = &times[times.partition_point(|at| *at + TYPING_LASTS < whole.start)..];
            let times = times.iter().take_while(|at| **at <= whole.end);
            let shown = times.map(|at| *at..*at + TYPING_LASTS);
            let excused = spell.approvals.iter().chain(&forbidden).cloned();
            let lapse =
                gaps(&whole, shown.chain(excused)).into_iter().find(|it| length(it) > SLACK);
            assert_eq!(lapse, None, "promise 2: typing lapsed in {}", self.name(spell.turn));
        }
    }

    /// Also checks that each had an open turn in its chat, for which a person waited.
    fn typing_by_chat(&self) -> HashMap<&Id, Vec<Duration>> {
        let mut typing: HashMap<_, Vec<_>> = HashMap::new();
        let mut open: HashMap<&Id, HashSet<_>> = HashMap::new();
        let mut unstored_endings = HashSet::new();
        for (number, seen) in self.numbered() {
            match seen {
                Seen::Recorded(_, entry) if matches!(entry.event, Event::Ended { .. }) => {
                    unstored_endings.insert(entry.turn);
                }
                Seen::Recorded(_, entry) | Seen::Stored(_, entry) => {
                    let Some(turn) = entry.turn.map(|turn| &self.turns[&turn]) else { continue };
                    let Some(chat) = turn.chat().filter(|_| !turn.is_unattended()) else {
                        continue;
                    };
                    let open = open.entry(chat).or_default();
                    match entry.event {
                        Event::Received { .. } | Event::Triggered(_) => _ = open.insert(entry.turn),
                        Event::Ended { .. } => _ = open.remove(&entry.turn),
                        _ => {}
                    }
                }
                // A trigger or an ending that was not stored never was.
                Seen::Boot => {
                    unstored_endings.clear();
                    for open in open.values_mut() {
                        open.retain(|turn| !self.turns[&turn.unwrap()].stored.is_empty());
                    }
                }
                Seen::Typing(chat) => {
                    let working = open.get(chat).is_some_and(|it| !it.is_subset(&unstored_endings));
                    assert!(working, "promise 2: typing in {chat} after its turn");
                    typing.entry(chat).or_default().push(self.time(number));
                }
                _ => {}
            }
        }
        typing
    }

    /// While it has asked for a wait in all chats, or has had its fill, and until the next renewal.
    /// Typing gives way while as many posts are under way as may be.
    fn when_all_sends_wait_for_the_disk(&self) -> impl Iterator<Item = Period> {
        self.disk_waits().filter_map(|wait| {
            let is_sending = |seen: &Seen| matches!(seen, Seen::Recorded(_, it) if matches!(it.event, Event::Sending { .. }));
            let later = &self.events[self.events.partition_point(|(at, _)| *at < wait.start)..];
            let during = later.iter().take_while(|(at, _)| *at < wait.end);
            let (full, _) = during.filter(|(_, seen)| is_sending(seen)).nth(SENDS_IN_FLIGHT - 1)?;
            Some(*full..wait.end + TYPING_EVERY)
        })
    }

    fn when_the_platform_takes_no_typing(&self) -> Vec<Period> {
        let mut periods = Vec::new();
        let mut cosmetic = Vec::new();
        let mut counted = HashSet::new();
        for (at, seen) in self.events {
            match seen {
                Seen::SendFailed {
                    fault: SendFault::Answer(Sent::Wait { time, everywhere: true }),
                    ..
                } => periods.push(*at..*at + *time + TYPING_EVERY),
                // A preview counts before it waits for the disk.
                Seen::Recorded(_, entry) if entry.event == Event::PreviewBegun => {
                    counted.extend(entry.turn.map(|turn| format!("{turn}-p")));
                    cosmetic.push(*at);
                }
                Seen::Previewed { nonce, .. } if counted.remove(nonce) => {}
                Seen::Typing(_) | Seen::Previewed { .. } | Seen::Edited { .. } => {
                    cosmetic.push(*at);
                }
                _ => {}
            }
        }
        periods.extend(self.when_all_sends_wait_for_the_disk());
        for full in cosmetic.windows(COSMETIC_PER_SECOND as usize) {
            let (first, last) = (full[0], full[full.len() - 1]);
            if last < first + secs(1) {
                periods.push(last..first + secs(2) + TYPING_EVERY);
            }
        }
        periods
    }
}
