//! A turn has the right agent, and only what that agent has. A request's beginning is stable.

use turngate_gateway::types::{
    EpisodeLimits, Event, FORGET_NOTE, FailureKind, MAX_CALL_TURNS, PlaceKind, READ_CHAT,
    READ_SKILL, REMEMBER, SCHEDULE, SEARCH_HISTORY, Settings, Shrink, TurnId,
};
use wildmatch::WildMatch;

use super::run::{Call, Request, Run, Spell, Turn, of_agent, within};
use crate::world::{Seen, thread_of};

impl Run<'_> {
    pub(super) fn a_turn_has_what_its_agent_has(&self) {
        for (id, turn) in &self.turns {
            self.check_thread(*id, turn);
            for (number, event) in &turn.recorded {
                match event {
                    Event::Routed { agent } => {
                        assert_eq!(
                            agent,
                            self.route(*id, *number),
                            "the agent of {}",
                            self.name(*id)
                        );
                    }
                    // The operator wrote a watch, and a client has no agent.
                    Event::CallSent { intent, .. }
                        if turn.chat().is_some() && !turn.is_watching(*number) =>
                    {
                        let agent = of_agent(self.settings(*number), self.agent(*id, *number));
                        let tool = &intent.tool;
                        assert!(
                            has(agent, tool),
                            "{} called {tool}, which its agent lacks",
                            self.name(*id)
                        );
                    }
                    _ => {}
                }
            }
        }
        for Spell { turn, settings, requests, .. } in &self.spells {
            for Request { asked, .. } in requests.iter().filter(|it| !it.asked.wants_summary()) {
                let rest = asked.system.strip_prefix(settings.system_prompt.trim_start());
                let is_its_own = rest.is_some_and(|it| {
                    it.is_empty() || it.starts_with('\n') || it.starts_with("You")
                });
                assert!(is_its_own, "{} has another agent's prompt", self.name(*turn));
                let foreign = asked.offered.iter().find(|tool| !has(settings, tool));
                assert_eq!(foreign, None, "{} was offered what its agent lacks", self.name(*turn));
            }
        }
    }

    fn check_thread(&self, id: TurnId, turn: &Turn<'_>) {
        let Some((received, thread)) = turn.received.and_then(|it| Some((it, it.thread?))) else {
            return;
        };
        let mut files = self.settings_during(self.so_far(received.number));
        let is_asked_for = received.message.place_info.kind == PlaceKind::Channel
            && *thread == thread_of(&received.message.id)
            && files.any(|file| of_agent(file, turn.agent_under(file)).threads);
        assert!(is_asked_for, "{} has a thread without cause", self.name(id));
    }

    /// The system prompt and the tools change only for a cause.
    pub(super) fn a_requests_beginning_is_stable(&self) {
        for session in self.sessions.values() {
            let spells = session.spells.iter().map(|it| &self.spells[*it]);
            let requests =
                spells.flat_map(|spell| spell.requests.iter().map(move |it| (spell, it)));
            let mut requests: Vec<_> = requests.filter(|it| !it.1.asked.wants_summary()).collect();
            for pair in requests.windows(2) {
                let [(first, earlier), (second, later)] = [pair[0], pair[1]];
                let is_stable = earlier.asked.system == later.asked.system
                    || self.has_other_notes(first, later)
                    || self.has_other_tools(first, second, later);
                assert!(is_stable, "the system prompt of {} changed", self.name(second.turn));
            }
            requests.retain(|(spell, request)| !self.goes_without_tools(spell, request));
            for pair in requests.windows(2) {
                let [(first, earlier), (second, later)] = [pair[0], pair[1]];
                let is_stable = earlier.asked.offered == later.asked.offered
                    || self.has_other_tools(first, second, later);
                assert!(is_stable, "the tools of {} changed", self.name(second.turn));
            }
        }
    }

    /// The model has ignored a ban on calls, or the episode is over. One that has reached a limit
    /// gets its report only once no call is out.
    fn goes_without_tools(&self, spell: &Spell<'_>, request: &Request<'_>) -> bool {
        let ignored_a_ban = || {
            let mut earlier =
                spell.requests.iter().filter(|it| it.events.end < request.events.start);
            earlier.any(|Request { asked, .. }| {
                // A client reports a call that the provider has rejected as `NoAnswer`.
                let has_called = asked.script.get().is_some_and(|it| match &it.result {
                    Ok(reply) => !reply.calls.is_empty(),
                    Err(failure) => failure.kind == FailureKind::NoAnswer,
                });
                !asked.may_call && has_called
            })
        };
        let is_over = || {
            let recorded = &self.session_of(spell.turn).recorded;
            let before = within(recorded, &(0..request.events.start)).iter().rev();
            let mut episode = before.take_while(|it| {
                *it.1 != Event::Reset || !self.outlasted(it.0, request.events.start)
            });
            episode.any(|it| matches!(it.1, Event::EpisodeEnded(_)))
        };
        let may_be_over = || {
            let began = spell.events.start;
            let own = |call: &&Call<'_>| {
                self.turns[&call.turn].session == self.turns[&spell.turn].session
            };
            // A call is out until its result is stored.
            let meanwhile =
                within(&self.session_of(spell.turn).recorded, &(began..request.events.start));
            let is_anothers_end = |(number, event): &(usize, &Event)| {
                matches!(event, Event::CallEnded { .. })
                    && !matches!(self.seen(*number), Seen::Recorded(_, it) if it.turn == Some(spell.turn))
            };
            self.settings_during(spell.events.clone())
                .any(|it| it.episode != EpisodeLimits::default())
                && (meanwhile.iter().any(is_anothers_end)
                    || self
                        .calls
                        .iter()
                        .filter(own)
                        .any(|it| it.admitted < request.events.start && began < it.events.end)
                    || !self.follows_promptly(began, request.events.start))
        };
        request.asked.offered.is_empty() && (ignored_a_ban() || is_over() || may_be_over())
    }

    /// A reload, a new list of tools, or a turn of a shared conversation with other rights.
    fn has_other_tools(&self, first: &Spell<'_>, second: &Spell<'_>, later: &Request<'_>) -> bool {
        let between = first.events.start..later.events.start;
        let file = format!("{:?}", self.settings(between.start));
        let lists = self.events[..between.end].iter().enumerate().filter_map(|it| match it.1.1 {
            Seen::Discovered { listed, .. } => Some((it.0, listed)),
            _ => None,
        });
        let lists: Vec<_> = lists.collect();
        let rank = |spell: &Spell<'_>| {
            self.turns[&spell.turn].person().map(|it| self.rank_of(&it, between.end))
        };
        // The last of the turns that background calls start in a row is offered no tools.
        let is_last = |spell: &Spell<'_>| {
            let in_a_row = self.turns_in_a_row(spell.turn);
            in_a_row > 0 && in_a_row.max(self.reports_since_a_message(spell)) >= MAX_CALL_TURNS
        };
        first.agent != second.agent
            || rank(first) != rank(second)
            || is_last(first) != is_last(second)
            || lists.windows(2).any(|it| between.contains(&it[1].0) && it[0].1 != it[1].1)
            || self.settings_during(between.clone()).any(|it| format!("{it:?}") != file)
    }

    /// A reset, a summary or an erasure, or the loss of the entry that fixed the notes.
    fn has_other_notes(&self, first: &Spell<'_>, later: &Request<'_>) -> bool {
        let session = self.turns[&first.turn].session;
        let between = first.events.start..later.events.start;
        let is_rewritten =
            within(&self.sessions[session].recorded, &between).iter().any(|it| match it.1 {
                Event::Reset
                | Event::Shrunk(Shrink::Turns { .. } | Shrink::Refused { .. })
                | Event::Withdrawn => true,
                Event::Briefed(_) => !self.outlasted(it.0, between.end),
                _ => false,
            });
        let is_dm = self.turns[&first.turn].person().is_some_and(|it| it.is_dm);
        let memory = |name: &'_ str| name.split(|it| is_dm && it == '/').next().map(String::from);
        let is_erased = self.events[between.clone()].iter().any(|(_, seen)| match seen {
            Seen::Forgotten(erased) => memory(erased.as_str()) == memory(session.as_str()),
            Seen::NotesErased(erased) => memory(erased) == memory(session.as_str()),
            _ => false,
        });
        is_rewritten
            || is_erased
            || self.settings_during(between).any(|it| it.session.retention.is_some())
    }
}

fn has(agent: &Settings, tool: &str) -> bool {
    match tool {
        SCHEDULE => agent.schedules.is_some(),
        REMEMBER | FORGET_NOTE => agent.memory.notes,
        SEARCH_HISTORY => agent.memory.search,
        READ_CHAT => agent.channel_history.is_some(),
        READ_SKILL => !agent.skills.is_empty(),
        _ if !tool.contains("__") => true,
        _ => agent
            .tools
            .as_ref()
            .is_none_or(|it| it.iter().any(|it| WildMatch::new(it).matches(tool))),
    }
}
