//! Sorts a transcript in one pass.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use turngate_gateway::types::{
    Arguments, EndingKind, Entry, Event, Piece, Requester, SessionId, TurnId,
};

use super::failures::MAX_FAILURES;
use super::{
    Call, Fault, Process, Received, Request, Rules, Run, Spell, Turn, agent_for, of_agent, within,
};
use crate::promises::periods::{Period, covered};
use crate::world::{Action, Asked, Seen, Wait};

/// What is under way in the process that is being read.
#[derive(Default)]
struct Open<'a> {
    /// The number of the kill that ends it.
    end: usize,
    spells: HashMap<TurnId, usize>,
    /// Calls that have no outcome yet: their turn, their number in it, their `CallSent`, and their
    /// place in `Run::calls` once they have arrived.
    admitted: Vec<(TurnId, usize, usize, Option<usize>)>,
    waits: HashMap<usize, (&'a Wait, Option<usize>)>,
    /// Calls that a client has asked for, and its session has yet to take up.
    ordered: VecDeque<usize>,
}

impl<'a> Run<'a> {
    pub(crate) fn of(
        events: &'a [(Duration, Seen)],
        left: &'a [(String, String)],
        has_history: bool,
    ) -> Self {
        let left = left.iter().map(|(nonce, text)| (&**nonce, &**text)).collect();
        let mut run = Self { events, left, has_history, ..Self::default() };
        let mut open = Open::default();
        for (number, seen) in run.numbered() {
            run.add(number, seen, &mut open);
        }
        for spell in 0..run.spells.len() {
            run.spells[spell].approvals = run.approval_waits(&run.spells[spell]);
        }
        for call in 0..run.calls.len() {
            let Call { spell: Some(spell), form: Some(form), .. } = &run.calls[call] else {
                continue;
            };
            let wait = run.period(&(form.start..form.end.min(run.spells[*spell].events.end)));
            // A question can be refused by the platform, or answered, in no time.
            let turn = &run.turns[&run.calls[call].turn];
            let mut endings = within(&turn.recorded, form).iter();
            let ending = endings.rfind(|it| matches!(it.1, Event::Questioned { .. }));
            let open = form.start..ending.map_or(form.end, |it| it.0);
            let was_posted = run.events[open].iter().any(|(_, seen)| match seen {
                Seen::SendFailed { chat, action: Action::Post, .. } => Some(chat) == turn.chat(),
                Seen::ApprovalAsked { text, .. } => text.contains(run.calls[call].query),
                _ => false,
            });
            if !wait.is_empty() || was_posted {
                run.spells[*spell].approvals.push(wait);
            }
        }
        run
    }

    fn add(&mut self, number: usize, seen: &'a Seen, open: &mut Open<'a>) {
        match seen {
            Seen::Boot => {
                let mut later = self.events[number..].iter();
                let end = number + later.position(|it| matches!(it.1, Seen::Killed)).unwrap();
                self.processes.push(Process { events: number..end, shutdown: None });
                *open = Open { end, ..Open::default() };
            }
            Seen::Killed => {
                for (began, wait) in std::mem::take(&mut open.waits) {
                    self.add_wait(wait, began, number);
                }
            }
            Seen::Shutdown => self.processes.last_mut().unwrap().shutdown = Some(self.time(number)),
            Seen::Configured(settings) => self.configured.push((number, settings)),
            Seen::ClockSet(lead) => self.clock_leads.push((number, *lead)),
            Seen::ResetOrdered(id) => self.sessions.entry(id).or_default().stops.push(number),
            Seen::ForgetOrdered(id) => self.add_order_to_erase(id, number),
            Seen::Loaded { session, is_first_page: true, .. }
                if self.is_yet_to_be_erased(session, number) =>
            {
                self.add_order_to_erase(session, number);
            }
            Seen::Forgotten(id) => self.sessions.entry(id).or_default().forgotten.push(number),
            Seen::Recorded(session, entry) => self.add_recorded(number, session, entry, open),
            Seen::Stored(session, entry) => self.add_stored(number, session, entry),
            Seen::WorkBegan(turn) => self.add_spell(number, *turn, open),
            Seen::WorkEnded(turn) => {
                self.spells[open.spells.remove(turn).unwrap()].events.end = number;
            }
            Seen::WaitBegan(wait, turn) => {
                open.waits.insert(number, (wait, turn.map(|turn| open.spells[&turn])));
            }
            Seen::WaitEnded(began) => {
                self.add_wait(open.waits.remove(began).unwrap(), *began, number);
            }
            Seen::Asked(asked) => {
                let request = Request { asked, events: number..open.end };
                self.spell_of(asked, open).requests.push(request);
            }
            Seen::ModelDone(asked) | Seen::ModelDropped(asked) => {
                let request = self.spell_of(asked, open).requests.last_mut().unwrap();
                assert!(std::ptr::eq(request.asked, &raw const **asked), "two requests at once");
                request.events.end = number;
            }
            Seen::Called { tool, query, arguments, turn } => {
                let turn = TurnId(i64::from_str_radix(turn, 16).unwrap());
                self.add_call(number, turn, (tool, query, arguments), open);
            }
            Seen::CallReplied { call }
            | Seen::CallLost { call }
            | Seen::CallCancelled { call, .. } => {
                let call = self.call_of(*call);
                call.events.end = number;
                if let Some(form) = &mut call.form {
                    form.end = form.end.min(number);
                }
            }
            Seen::FormSent { call } => self.call_of(*call).form = Some(number..open.end),
            Seen::FormAnswered { call, .. } => {
                self.call_of(*call).form.as_mut().unwrap().end = number;
            }
            Seen::SendFailed { chat, nonce, action, fault } => {
                let fault = Fault { number, chat, action: *action, kind: fault };
                self.faults.entry(nonce).or_default().push(fault);
            }
            Seen::SessionFailed(id) => self.add_failure(number, id, open),
            Seen::Loaded { session, .. } => {
                self.sessions.entry(session).or_default().loads.push(number);
            }
            Seen::ClientCalled => open.ordered.push_back(number),
            Seen::ClientLeft(called) => _ = self.clients_left.insert(*called, number),
            Seen::Panicked => self.panics.push(number),
            _ => {}
        }
    }

    fn call_of(&mut self, called: usize) -> &mut Call<'a> {
        let call = self.calls.partition_point(|it| it.events.start < called);
        &mut self.calls[call]
    }

    fn add_failure(&mut self, number: usize, id: &'a SessionId, open: &mut Open<'_>) {
        let failures = &mut self.sessions.entry(id).or_default().failures;
        failures.push(number);
        // A call that has met one failure too many is turned away, and never becomes a turn.
        if id.as_str().starts_with("mcp:") {
            let met = |called: usize| failures.iter().filter(|it| **it > called).count();
            open.ordered.retain(|called| met(*called) <= MAX_FAILURES);
        }
    }

    fn add_recorded(
        &mut self,
        number: usize,
        id: &'a SessionId,
        entry: &'a Entry,
        open: &mut Open<'_>,
    ) {
        self.sessions.entry(id).or_default().recorded.push((number, &entry.event));
        if matches!(entry.event, Event::ForgetConfirmed(_)) {
            self.add_order_to_erase(id, number);
        }
        let Some(turn) = entry.turn else { return };
        let new = || Turn {
            session: id,
            received: None,
            occasion: match &entry.event {
                Event::Triggered(occasion) => Some(occasion),
                _ => None,
            },
            recorded: Vec::new(),
            stored: Vec::new(),
            spells: Vec::new(),
            ordered: if matches!(entry.event, Event::Requested { .. }) {
                open.ordered.pop_front()
            } else {
                None
            },
        };
        self.turns.entry(turn).or_insert_with(new).recorded.push((number, &entry.event));
        match &entry.event {
            Event::CallSent { call, .. } => open.admitted.push((turn, *call, number, None)),
            Event::Ended { ending, parts, .. } => self.add_ending(number, turn, *ending, parts),
            Event::LeftRunning { call, asker: Some(_), .. } => {
                let admitted = open.admitted.iter().find(|it| (it.0, it.1) == (turn, *call));
                self.calls[admitted.unwrap().3.unwrap()].backgrounded = Some(number);
            }
            Event::CallEnded { call, .. } => {
                let ended = open.admitted.extract_if(.., |it| (it.0, it.1) == (turn, *call));
                for arrived in ended.filter_map(|it| it.3) {
                    self.calls[arrived].outcome = Some(number);
                }
            }
            _ => {}
        }
    }

    fn add_stored(&mut self, number: usize, session: &SessionId, entry: &'a Entry) {
        let Some(id) = entry.turn else { return };
        let is_barred = self.is_barred(&entry.event, number);
        let turn = self.turns.get_mut(&id).unwrap();
        turn.stored.push((number, &entry.event));
        if let Event::Triggered(_) = entry.event {
            self.sessions.get_mut(session).unwrap().occasions.push(id);
        }
        if let Event::Received { message, membership, circumstances } = &entry.event {
            let (has_command, thread) = (circumstances.has_command, circumstances.thread.as_ref());
            let received = *turn.received.insert(Received {
                number,
                message,
                membership,
                has_command,
                is_barred,
                thread,
                replaces: circumstances.replaces,
            });
            let session = self.sessions.get_mut(session).unwrap();
            session.messages.push(id);
            session.stops.extend(received.is_stop().then_some(number));
        }
    }

    fn is_barred(&self, event: &Event, number: usize) -> bool {
        let Event::Received { message, membership, .. } = event else { return false };
        let Some(name) = message.text.strip_prefix('/') else { return false };
        let (file, person) = (self.settings(number), Requester::of(message, membership.clone()));
        let needed = of_agent(file, agent_for(file, &person)).commands.get(name);
        needed.is_some_and(|needed| self.rank_of(&person, number) < Some(*needed))
    }

    /// A `/forget yes` that was taken is an order to erase. Its reply can find no room.
    fn add_ending(&mut self, number: usize, turn: TurnId, ending: EndingKind, parts: &[Piece]) {
        let Turn { session, received, .. } = self.turns[&turn];
        let is_taken = ending == EndingKind::Refused
            || matches!(parts, [Piece::Text(reply)] if reply.starts_with("I am erasing"));
        if is_taken && received.is_some_and(|it| it.command() == Some("forget")) {
            self.add_order_to_erase(session, number);
        }
    }

    /// Whether the journal has a confirmed `/forget`, which a load takes up again.
    fn is_yet_to_be_erased(&self, id: &SessionId, number: usize) -> bool {
        let Some(session) = self.sessions.get(id) else { return false };
        let since = session.forgotten.last().copied().unwrap_or(0);
        within(&session.recorded, &(since..number)).iter().any(|(at, event)| {
            matches!(event, Event::ForgetConfirmed(_)) && self.outlasted(*at, number)
        })
    }

    fn add_order_to_erase(&mut self, id: &'a SessionId, number: usize) {
        let session = self.sessions.entry(id).or_default();
        session.stops.push(number);
        session.forgets.push(number);
    }

    fn add_spell(&mut self, number: usize, id: TurnId, open: &mut Open<'_>) {
        let (spell, agent) = (self.spells.len(), self.route(id, number));
        self.spells.push(Spell {
            turn: id,
            events: number..open.end,
            agent,
            settings: of_agent(self.settings(number), agent),
            requests: Vec::new(),
            waits: Vec::new(),
            approvals: Vec::new(),
        });
        assert!(open.spells.insert(id, spell).is_none(), "{} runs twice at once", self.name(id));
        let turn = self.turns.get_mut(&id).unwrap();
        turn.spells.push(spell);
        self.sessions.get_mut(turn.session).unwrap().spells.push(spell);
    }

    fn add_wait(&mut self, (wait, spell): (&'a Wait, Option<usize>), began: usize, ended: usize) {
        if *wait == Wait::Disk {
            self.disk_waits.push(self.period(&(began..ended)));
        } else if let Some(spell) = spell {
            self.spells[spell].waits.push((wait, began..ended));
        }
    }

    fn spell_of(&mut self, asked: &Asked, open: &Open<'_>) -> &mut Spell<'a> {
        let spell = asked.turn.and_then(|turn| open.spells.get(&turn));
        &mut self.spells[*spell.expect("promise 3: a request is outside any turn")]
    }

    fn add_call(
        &mut self,
        number: usize,
        turn: TurnId,
        (tool, query, arguments): (&'a str, &'a str, &'a Arguments),
        open: &mut Open<'_>,
    ) {
        let events = number..open.end;
        let mut call = Call {
            turn,
            tool,
            query,
            arguments,
            events,
            admitted: 0,
            outcome: None,
            spell: None,
            backgrounded: None,
            form: None,
            is_watch: self.turns[&turn].is_watching(number),
        };
        let announces = |number| match self.seen(number) {
            Seen::Recorded(_, Entry { event: Event::CallSent { intent, .. }, .. }) => {
                call.is(intent)
            }
            _ => false,
        };
        let mut waiting = open.admitted.iter_mut().filter(|it| it.0 == turn && it.3.is_none());
        let intent = waiting.find(|it| announces(it.2));
        let intent = intent.unwrap_or_else(|| panic!("promise 5: {query:?} has no intent"));
        intent.3 = Some(self.calls.len());
        call.admitted = intent.2;
        call.spell = self.turns[&turn].spells.last().copied();
        self.calls.push(call);
    }

    /// The waits that were decided, and the one that was open when the spell was cut off.
    fn approval_waits(&self, spell: &Spell<'_>) -> Vec<Period> {
        let Period { start: began, end: ended } = self.period(&spell.events);
        let mut waits = Vec::new();
        let mut since = began;
        let mut undecided = HashMap::new();
        let mut calls = 0;
        let turn = &self.turns[&spell.turn];
        let booted = self.process(spell.events.start).events.start;
        let earlier = within(&turn.stored, &(0..booted));
        for (number, event) in
            earlier.iter().chain(within(&turn.recorded, &(booted..spell.events.end)))
        {
            let at = self.time(*number);
            match event {
                Event::Replied { reply, .. } => {
                    let needed = |name: &str| Rules::of(name, spell.settings).needs_approval;
                    let names = reply.calls.iter().map(|call| call.clone().unwrapped().name);
                    let numbered = (calls..).zip(names);
                    undecided = numbered.filter(|(_, name)| needed(name)).collect();
                    calls += reply.calls.len();
                    since = since.max(at);
                }
                Event::Delayed { .. } => since = since.max(at),
                Event::ApprovalWanted { call, taints }
                    if *number > spell.events.start && !taints.is_empty() =>
                {
                    undecided.insert(*call, String::new());
                }
                // A watch's read comes first, and has a number too.
                Event::CallEnded { call, .. } if *call >= calls => calls = call + 1,
                Event::CallSent { call, .. }
                | Event::CallJoined { call, .. }
                | Event::CallEnded { call, .. } => _ = undecided.remove(call),
                Event::Decided { took, .. } if *number > spell.events.start => {
                    waits.push(at.saturating_sub((*took).into())..at);
                    since = at;
                }
                _ => {}
            }
        }
        if !undecided.is_empty() {
            // A resumed turn waits for the disk before it asks.
            let stalled = covered(&(since..ended), self.disk_waits());
            waits.push(since..ended.min(since + stalled + spell.settings.turn.approval_timeout));
        }
        waits
    }
}
