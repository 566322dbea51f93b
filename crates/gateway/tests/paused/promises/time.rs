//! Promises 3, 6 and 7: work stops when it should, and not before.

use std::sync::Arc;
use std::time::Duration;

use turngate_gateway::event::{EndingKind, Event, Limit};
use turngate_gateway::journal::{Entry, SessionId};
use turngate_gateway::{DEFAULT_ALLOWANCE, SHUTDOWN_GRACE};

use super::{Run, SLACK};
use crate::world::{READ, SERVER, Seen, WRITE, secs};

/// A call at its server.
struct Call<'a> {
    tool: &'a str,
    query: &'a str,
    turn: &'a str,
    sent: usize,
    began: Duration,
    ended: Duration,
    cancelled: bool,
}

impl Run<'_> {
    fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.events.iter().enumerate().filter_map(|(sent, (began, seen))| {
            let Seen::Called { tool, query, turn } = seen else { return None };
            let (_, ended, how) = self.next(sent, |seen| match seen {
                Seen::CallReplied { query: it }
                | Seen::CallCancelled { query: it }
                | Seen::CallLost { query: it } => it == query,
                _ => false,
            });
            let cancelled = matches!(how, Seen::CallCancelled { .. });
            Some(Call { tool, query, turn, sent, began: *began, ended, cancelled })
        })
    }

    fn written_timeout(&self, tool: &str) -> Option<Duration> {
        let server = &self.settings.servers[SERVER];
        let own = server.tools.get(tool.trim_start_matches("kit__"));
        own.and_then(|rules| rules.timeout).or(server.rules.timeout)
    }

    /// The moments at which a shutdown cancelled what was left.
    fn ends_of_grace(&self) -> impl Iterator<Item = Duration> {
        self.events.iter().enumerate().filter_map(|(number, (at, seen))| {
            let end = matches!(seen, Seen::Shutdown).then_some(*at + SHUTDOWN_GRACE)?;
            (end <= self.next(number, |_| false).1).then_some(end)
        })
    }

    /// Whether work that began then should have been over by `ended`.
    fn outlived_a_stop(&self, session: &SessionId, began: Duration, ended: Duration) -> bool {
        let stops = self.messages.iter().filter(|it| it.session == *session && it.is_stop());
        let mut moments = stops.map(|stop| stop.at).chain(self.ends_of_grace());
        moments.any(|moment| began < moment && moment + SLACK < ended)
    }

    pub(super) fn cancelling_reaches_everything(&self) {
        for (number, (began, seen)) in self.events.iter().enumerate() {
            let Seen::Asked(request) = seen else { continue };

            let (closed, ended, _) = self.next(number, |seen| {
                matches!(seen, Seen::ModelDone(it) | Seen::ModelDropped(it) if Arc::ptr_eq(it, request))
            });
            let mut around =
                self.spells().filter(|(_, first, last)| *first < number && closed <= *last);
            let asker = around
                .find(|(it, ..)| request.wants_summary() || it.message.text == request.question());
            let (asker, ..) = asker.expect("promise 3: a request outlived its turn");
            let stopped =
                !request.wants_summary() && self.outlived_a_stop(&asker.session, *began, ended);
            assert!(!stopped, "promise 3: a request outlived a stop");
        }
        for Call { tool, query, turn, sent, began, ended, .. } in self.calls() {
            let session = &self.sessions[turn];
            assert!(
                !self.outlived_a_stop(session, began, ended),
                "promise 3: {query} outlived a stop"
            );
            let Some(asker) = self.messages.iter().find(|it| it.turn.to_string() == turn) else {
                continue;
            };
            // The one exception: a call that may write gets one more allowance.
            let overtime = self.written_timeout(tool).unwrap_or(DEFAULT_ALLOWANCE);
            let latest = self.end_of(asker.turn, sent).1
                + if tool == READ { SLACK } else { overtime + SLACK };
            assert!(ended <= latest, "promise 3: {query} outlived its turn");
        }
    }

    /// The model is asked at once, but for two seconds at start-up.
    pub(super) fn servers_delay_no_turn(&self) {
        if self.settings.turn.max_concurrent < self.messages.len() {
            return;
        }
        for (asker, first, last) in self.spells() {
            let booted = self.events[..first].iter().rfind(|(_, seen)| matches!(seen, Seen::Boot));
            let due = self.events[first].0.max(booted.unwrap().0 + secs(2)) + SLACK;
            let resumed =
                self.spells().any(|(it, earlier, _)| it.turn == asker.turn && earlier < first);
            let (_, requested, _) = self.next(first, |seen| match seen {
                Seen::Asked(it) => it.wants_summary() || it.question() == asker.message.text,
                _ => false,
            });
            assert!(
                resumed || requested.min(self.events[last].0) <= due,
                "promise 6: {} was kept waiting",
                asker.message.text
            );
        }
    }

    pub(super) fn turns_end_on_time_and_no_sooner(&self) {
        let (timeout, server) = (self.settings.turn.timeout, &self.settings.servers[SERVER]);
        let written =
            server.tools.values().chain([&server.rules]).filter_map(|rules| rules.timeout);
        let approvals = u32::from(self.needs_approval(WRITE))
            * u32::try_from(self.settings.turn.max_rounds).unwrap();
        let longest = timeout
            + self.settings.turn.approval_timeout * approvals
            + written.max().map_or(secs(0), |time| time + server.connect_timeout);
        for (asker, first, last) in self.spells() {
            let (text, took) =
                (&asker.message.text, self.events[last].0.abs_diff(self.events[first].0));
            assert!(took <= longest + SLACK, "promise 1: {text} took {took:?}");
            let dropped = |(_, seen): &(_, Seen)| match seen {
                Seen::ModelDropped(it) => !it.wants_summary() && it.question() == text,
                _ => false,
            };
            if let Seen::Recorded(_, Entry { event: Event::Ended { ending, limit, .. }, .. }) =
                &self.events[last].1
                && self.settings.model.idle_timeout.is_none()
                && *ending == EndingKind::Failed
                && !matches!(limit, Some(Limit::Episode(_)))
                && self.events[first..last].iter().any(dropped)
            {
                assert!(
                    took >= timeout,
                    "promise 7: the request for {text} was cut after {took:?}"
                );
            }
        }
        for call in self.calls().filter(|call| call.cancelled) {
            let Some(timeout) = self.written_timeout(call.tool) else { continue };
            let cut_short = call.ended < call.began + timeout;
            assert!(
                !cut_short || self.had_cause_to_cancel(&call),
                "promise 7: {} was cut short",
                call.query
            );
        }
    }

    /// Whether a person, a client, the episode's time or a shutdown ended work at that moment.
    fn had_cause_to_cancel(&self, call: &Call<'_>) -> bool {
        let session = &self.sessions[call.turn];
        let mut near = self.events.iter().filter(|(at, _)| at.abs_diff(call.ended) <= SLACK);
        self.ends_of_grace().any(|end| end == call.ended)
            || near.any(|(at, seen)| match seen {
                Seen::ClientLeft => true,
                // It died before it could record the cause.
                Seen::Killed => *at == call.ended,
                Seen::Recorded(of, entry) if of == session => match &entry.event {
                    Event::Received { message, .. } => matches!(&*message.text, "/stop" | "/new"),
                    Event::Ended { ending, .. } => *ending == EndingKind::Interrupted,
                    Event::EpisodeEnded(_) => true,
                    _ => false,
                },
                _ => false,
            })
    }
}
