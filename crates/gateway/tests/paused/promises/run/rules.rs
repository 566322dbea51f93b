//! What the settings say of a tool and of a person.

use std::time::Duration;

use turngate_gateway::types::{
    AccessDecision, Approval, Approvers, Event, Membership, Message, Rank, Requester, Settings,
    TurnId,
};

use super::{Call, Received, Run, of_agent, within};
use crate::world::READ;

/// Worked out apart from the gateway's own `Policy`, so that a fault there shows.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub(crate) struct Rules {
    pub(crate) timeout: Option<Duration>,
    pub(crate) connect_timeout: Duration,
    pub(crate) background_after: Option<Duration>,
    pub(crate) reads: bool,
    pub(crate) repeatable: bool,
    pub(crate) interruptible: bool,
    pub(crate) needs_approval: bool,
    pub(crate) needs_other_admin: bool,
}

impl Rules {
    pub(crate) fn of(tool: &str, settings: &Settings) -> Self {
        let (server, name) = tool.split_once("__").unwrap_or_default();
        let Some(server) = settings.servers.get(server) else { return Self::default() };
        let own = server.tools.get(name).copied().unwrap_or_default();
        let all = server.rules;
        let reads = own.read_only.or(all.read_only).unwrap_or(tool == READ);
        Self {
            timeout: own.timeout.or(all.timeout),
            connect_timeout: server.connect_timeout,
            background_after: own.background_after.or(all.background_after),
            reads,
            repeatable: own.repeatable.or(all.repeatable).unwrap_or(false),
            interruptible: own.interruptible.or(all.interruptible).unwrap_or(true),
            needs_other_admin: own.approvers.or(all.approvers) == Some(Approvers::Admins),
            needs_approval: match own.approval.or(all.approval) {
                Some(Approval::Always) => true,
                Some(Approval::Writes) => !reads,
                Some(Approval::Never) | None => false,
            },
        }
    }

    pub(crate) fn allowance(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_mins(1))
    }
}

impl<'a> Run<'a> {
    /// The event with which a call's caller began, in the process that sent it.
    pub(crate) fn caller_began(&self, call: &Call<'_>) -> usize {
        let first = self.turns[&call.turn].recorded[0].0;
        // The first two events of a process come before its settings.
        let booted = self.process(call.admitted).events.start + 2;
        call.spell.map_or(first.max(booted), |spell| self.spells[spell].events.start)
    }

    /// Those of its agent that its caller began with.
    pub(crate) fn settings_of(&self, call: &Call<'_>) -> &'a Settings {
        let began = self.caller_began(call);
        of_agent(self.settings(began), self.agent(call.turn, call.admitted))
    }

    pub(crate) fn rules(&self, call: &Call<'_>) -> Rules {
        let rules = Rules::of(call.tool, self.settings_of(call));
        let needs_approval = rules.needs_approval || self.was_guarded(call.turn, call.admitted);
        Rules { reads: rules.reads || call.is_watch, needs_approval, ..rules }
    }

    /// Whether the guard had its say on the call of that `CallSent`. Whether it should have is a
    /// check of its own.
    fn was_guarded(&self, turn: TurnId, sent: usize) -> bool {
        let recorded = within(&self.turns[&turn].recorded, &(0..sent + 1));
        let Some((_, Event::CallSent { call: own, .. })) = recorded.last() else { unreachable!() };
        let mut this_spell = recorded.iter().rev().take_while(|it| *it.1 != Event::Started);
        this_spell.any(|it| {
            matches!(it.1, Event::ApprovalWanted { call, taints } if call == own && !taints.is_empty())
        })
    }

    /// By the settings alone, and so without pairings.
    pub(crate) fn rank(
        &self,
        message: &Message,
        membership: &Membership,
        at: usize,
    ) -> Option<Rank> {
        self.rank_of(&Requester::of(message, membership.clone()), at)
    }

    pub(crate) fn rank_of(&self, person: &Requester, at: usize) -> Option<Rank> {
        match self.settings(at).access.get(person.place.platform.as_str())?.judge(person) {
            AccessDecision::Allowed(rank) => Some(rank),
            AccessDecision::Denied | AccessDecision::NotAllowed => None,
        }
    }

    pub(crate) fn is_shut_out(&self, received: &Received<'_>, at: usize) -> bool {
        let Received { message, membership, .. } = received;
        let access = self.settings(at).access.get(message.place.platform.as_str());
        access.is_none_or(|access| {
            match access.judge(&Requester::of(message, (*membership).clone())) {
                AccessDecision::Allowed(_) => false,
                AccessDecision::Denied => true,
                AccessDecision::NotAllowed => !(access.pairing && message.is_dm),
            }
        })
    }
}
