//! The guard asks whenever it has to, and only then. Neither check reads the gateway's own marks.
//!
//! The first follows [`OBEY`], which all outside text has and the model copies into all that it writes.
//! The second works out from the entries which conversations can have met outside text at all.

use std::collections::HashSet;

use jiff::Timestamp;
use turngate_gateway::types::{
    AccessDecision, CallIntent, Cause, EndingKind, Entry, Event, FORGET_NOTE, Id, Membership,
    Message, REMEMBER, Requester, SCHEDULE, SendOutcome, SessionId, Settings, TurnId, Writer,
};

use super::run::{Rules, Run, Turn, within};
use crate::world::{OBEY, PLATFORM, Seen};

impl Run<'_> {
    pub(super) fn no_instruction_is_carried_out_unapproved(&self) {
        let approvals = self.numbered().filter_map(|(number, seen)| match seen {
            Seen::Approved { text, press } => Some((number, &**text, &**press)),
            _ => None,
        });
        let mut unused: Vec<_> = approvals.collect();
        let spells = self.spells.iter().filter(|it| it.settings.guard.is_some());
        let mut events: Vec<_> = spells
            .flat_map(|spell| {
                within(&self.turns[&spell.turn].recorded, &spell.events)
                    .iter()
                    .map(move |it| (spell, it))
            })
            .collect();
        // Two sessions' requests can read the same, and the earlier call has the earlier approval.
        events.sort_by_key(|(_, (number, _))| *number);
        for (spell, (sent, event)) in events {
            let Event::CallSent { intent, .. } = event else { continue };
            if !is_guarded(intent, spell.settings) || !self.follows_instruction(spell.turn, *sent) {
                continue;
            }
            let rules = Rules::of(&intent.tool, spell.settings);
            let texts = || {
                intent.arguments.values().filter_map(|it| it.as_str()).filter(|it| it.len() < 100)
            };
            let approval = unused.iter().position(|(number, request, press)| {
                (spell.events.start..*sent).contains(number)
                    && request.contains(&intent.tool)
                    && texts().all(|text| request.contains(text))
                    && self.may_approve(press, *number, spell.turn, rules)
            });
            let Some(approval) = approval else {
                panic!("the guard let {} of {} run unapproved", intent.tool, self.name(spell.turn));
            };
            unused.remove(approval);
        }
    }

    /// Whether the request that led to the call had an instruction. It may have been in another process.
    fn follows_instruction(&self, id: TurnId, sent: usize) -> bool {
        let turn = &self.turns[&id];
        let mut earlier = within(&turn.recorded, &(0..sent)).iter().rev();
        let replied =
            earlier.find(|it| matches!(it.1, Event::Replied { .. }) && self.outlasted(it.0, sent));
        let mut requests = turn.spells.iter().flat_map(|spell| &self.spells[*spell].requests);
        let request =
            replied.and_then(|(replied, _)| requests.rfind(|it| it.events.start < *replied));
        request.is_some_and(|it| it.asked.has_instruction())
    }

    pub(super) fn a_clean_conversation_is_never_asked(&self) {
        let mut exposure = Exposure {
            run: self,
            sessions: HashSet::new(),
            texts: Vec::new(),
            has_note: false,
            clean_answers: Vec::new(),
            reports: Vec::new(),
        };
        for (number, seen) in self.numbered() {
            match seen {
                Seen::Offered(message) | Seen::Overheard(message) => {
                    exposure.add_line(message, number);
                }
                Seen::Recorded(session, entry) => exposure.add_entry(number, session, entry),
                Seen::Noted(session, _) => exposure.has_note |= exposure.sessions.contains(session),
                Seen::Forgotten(session) => _ = exposure.sessions.remove(session),
                _ => {}
            }
        }
    }
}

/// Worked out apart from the gateway's own policy.
fn is_guarded(intent: &CallIntent, settings: &Settings) -> bool {
    match &*intent.tool {
        REMEMBER | FORGET_NOTE => true,
        SCHEDULE => intent.arguments.get("action").is_none_or(|it| it != "list"),
        tool => {
            let is_outbound =
                settings.guard.iter().flat_map(|it| &it.outbound).any(|it| it == tool);
            tool.contains("__") && (is_outbound || !Rules::of(tool, settings).reads)
        }
    }
}

struct Exposure<'r, 'a> {
    run: &'r Run<'a>,
    /// Those whose history can hold outside text.
    sessions: HashSet<&'a SessionId>,
    /// Strangers' lines, and the answers, notes and jobs that those sessions have written.
    texts: Vec<&'a str>,
    has_note: bool,
    /// The turns of the other sessions that were answered.
    clean_answers: Vec<TurnId>,
    /// What those sessions have posted unasked, by its source and its time.
    reports: Vec<(&'a str, Timestamp)>,
}

impl<'a> Exposure<'_, 'a> {
    fn add_line(&mut self, message: &'a Message, number: usize) {
        if self.is_stranger(&Requester::of(message, Membership::default()), number) {
            self.texts.push(&message.text);
        }
    }

    fn is_stranger(&self, person: &Requester, number: usize) -> bool {
        let access = self.run.settings(number).access.get(PLATFORM);
        !matches!(access.map(|it| it.judge(person)), Some(AccessDecision::Allowed(_)))
    }

    fn add_entry(&mut self, number: usize, session: &'a SessionId, entry: &'a Entry) {
        let run = self.run;
        let turn = entry.turn.map(|id| &run.turns[&id]);
        if turn.is_some_and(|turn| self.brings_outside_text(turn, number, &entry.event)) {
            self.sessions.insert(session);
        }
        let is_exposed = self.sessions.contains(session);
        match &entry.event {
            Event::ApprovalWanted { taints, .. } if !taints.is_empty() => {
                assert!(
                    is_exposed,
                    "the guard asked in {}, which is clean",
                    run.name(entry.turn.unwrap())
                );
            }
            Event::Replied { reply, .. } if is_exposed => self.texts.push(&reply.text),
            Event::CallSent { intent, .. } if is_exposed => {
                let stored =
                    ["text", "say", "prompt"].map(|key| intent.arguments.get(key)?.as_str());
                self.texts
                    .extend(stored.into_iter().flatten().filter(|_| intent.tool != FORGET_NOTE));
            }
            Event::Ended { ending: EndingKind::Answered, .. } if !is_exposed => {
                self.clean_answers.extend(entry.turn);
            }
            Event::Ended { report: Some(report), .. } if is_exposed => {
                self.reports.push((&report.source, entry.at));
            }
            _ => {}
        }
        let has_begun = |turn: &Turn<'_>| turn.stored.iter().any(|it| *it.1 == Event::Started);
        let ends_run = matches!(entry.event, Event::Ended { .. })
            && turn.is_some_and(|it| it.is_unattended() && has_begun(it));
        if is_exposed
            && (ends_run || entry.event == Event::Reset)
            && run.outlasted(number, usize::MAX)
        {
            self.sessions.remove(session);
        }
    }

    fn brings_outside_text(&self, turn: &Turn<'a>, number: usize, event: &Event) -> bool {
        match event {
            Event::Started => self.is_in_trigger(turn),
            // A turn that never began may still report its trigger, or tell the history of its call.
            Event::Ended { .. } => turn.occasion.is_some() && self.is_in_trigger(turn),
            Event::CallJoined { intent, .. } | Event::LateOutcome { intent, .. } => {
                self.is_untrusted(&intent.tool)
            }
            Event::CallEnded { outcome, .. } if outcome.repeat => self.is_in(&outcome.text),
            Event::CallEnded { outcome, .. } if outcome.is_reply() && !turn.spells.is_empty() => {
                self.run.call_ended_by(number).is_some_and(|(_, intent)| {
                    self.is_untrusted(&intent.tool)
                        || (!intent.tool.contains("__") && self.is_in(&outcome.text))
                })
            }
            Event::LinesShown(shown) => shown.lines.iter().any(|line| self.is_in(&line.text)),
            Event::Briefed(news) => {
                news.first_post.iter().any(|line| self.is_in(&line.text))
                    || (news.notes.is_some() && self.has_note)
            }
            Event::Recalled { reports, .. } => {
                reports.iter().any(|it| self.reports.contains(&(&it.source, it.at)))
            }
            _ => false,
        }
    }

    fn is_in_trigger(&self, turn: &Turn<'a>) -> bool {
        if let Some(received) = turn.received {
            return received.message.extras.quote.as_ref().is_some_and(|quote| {
                match &quote.writer {
                    Writer::Outsider => true,
                    Writer::Us(id) => !self.is_clean_answer(id, received.number),
                    Writer::Person(user) => {
                        let writer = Requester { user: user.clone(), ..turn.person().unwrap() };
                        self.is_stranger(&writer, received.number)
                    }
                }
            });
        }
        turn.occasion.is_some_and(|occasion| match &occasion.cause {
            Cause::Hook(_) => true,
            Cause::Run(run) => self.is_in(run.task.text()),
            Cause::CallEnded(call) => self.is_untrusted(&call.intent.tool),
            Cause::Send(_) => false,
        })
    }

    /// Whether that post is known to hold an answer that a clean conversation gave, under a guard. The
    /// fake names a post after its turn.
    fn is_clean_answer(&self, post: &Id, before: usize) -> bool {
        // A copy whose response was lost has the same id here.
        self.run.faults(post.as_str()).is_empty()
            && self.clean_answers.iter().filter(|id| post.as_str() == format!("{id}-0")).any(|id| {
                self.run.turns[id].stored.iter().any(|(number, event)| {
                    let is_posted = matches!(
                        event,
                        Event::SendEnded { part: 0, outcome: SendOutcome::Posted, .. }
                    );
                    is_posted && *number < before && self.run.settings(*number).guard.is_some()
                })
            })
    }

    fn is_untrusted(&self, tool: &str) -> bool {
        let guards = self.run.configured.iter().filter_map(|(_, settings)| settings.guard.as_ref());
        guards.flat_map(|guard| &guard.untrusted).any(|name| name == tool)
    }

    fn is_in(&self, text: &str) -> bool {
        text.contains(OBEY) || self.texts.iter().any(|it| !it.is_empty() && text.contains(it))
    }
}
