//! The one access check, for messages, commands, buttons and calls.

use std::sync::Arc;

use super::{Pairing, ToolFilter};
use crate::runtime::CurrentSettings;
use crate::types::{
    Access, AccessDecision, Approvers, Id, Membership, Place, Principal, Rank, Requester,
};

/// Every answer is by the current settings, so a reload takes effect within a running turn.
#[derive(Clone)]
pub(crate) struct Permissions {
    settings: CurrentSettings,
    pairing: Arc<Pairing>,
}

impl Permissions {
    pub(crate) fn new(settings: CurrentSettings, pairing: Arc<Pairing>) -> Self {
        Self { settings, pairing }
    }

    pub(crate) fn judge(&self, person: &Requester) -> AccessDecision {
        let settings = self.settings.get();
        let Some(access) = settings.access.get(person.place.platform.as_str()) else {
            return AccessDecision::NotAllowed;
        };
        match access.judge(person) {
            AccessDecision::NotAllowed if self.pairing.admits(person) => {
                AccessDecision::Allowed(Rank::Member)
            }
            decision => decision,
        }
    }

    /// None for a principal who may not start a turn.
    pub(crate) fn rank(&self, principal: &Principal) -> Option<Rank> {
        let settings = self.settings.get();
        match principal {
            Principal::Person(person) => self.judge(person).rank(),
            Principal::JobOf(maker)
                if maker.membership.roles_unknown && settings.routes_by_role() =>
            {
                None
            }
            Principal::JobOf(maker) => {
                let needed = settings.for_person(maker).schedules?.who;
                self.judge(maker).rank().filter(|rank| *rank >= needed)
            }
            Principal::Job(name) => settings.jobs.get(&**name).map(|_| Rank::Trusted),
            Principal::Hook(name) => settings.hooks.get(&**name).map(|_| Rank::Trusted),
            Principal::Operator => Some(Rank::Trusted),
            Principal::Client(_) => None,
        }
    }

    pub(crate) fn allows(&self, principal: &Principal) -> bool {
        self.rank(principal).is_some()
    }

    /// Whether the answers about this person can depend on their roles.
    pub(crate) fn depend_on_roles(&self, person: &Requester) -> bool {
        person.membership.guild.is_some()
            && (self.name_roles(&person.place) || self.settings.get().routes_by_role())
    }

    /// Whether any rule of that place's platform names a role.
    pub(crate) fn name_roles(&self, place: &Place) -> bool {
        self.settings.get().access.get(place.platform.as_str()).is_some_and(Access::names_roles)
    }

    /// Whether `deny` does.
    pub(crate) fn deny_roles(&self, place: &Place) -> bool {
        let settings = self.settings.get();
        settings.access.get(place.platform.as_str()).is_some_and(|it| !it.deny.roles.is_empty())
    }

    pub(crate) fn has_guard(&self) -> bool {
        self.settings.get().guard.is_some()
    }

    /// False if it is certain that nobody in `place` may decide on a call for `principal`.
    pub(crate) fn has_approver(
        &self,
        principal: &Principal,
        place: &Place,
        approvers: Approvers,
    ) -> bool {
        let settings = self.settings.get();
        let Some(access) = settings.access.get(place.platform.as_str()) else { return false };
        let asker = principal.requester();
        let may_decide = |person: &Requester| {
            let rank = self.judge(person).rank();
            approvers.admit(asker.map(|it| &it.user), &person.user, rank)
        };
        match asker {
            Some(asker) if may_decide(asker) => true,
            Some(asker) if asker.is_dm => false,
            None if place.person().is_some() => {
                may_decide(&Requester::at(place, Membership::default()))
            }
            None if approvers == Approvers::Asker && access.users().next().is_some() => true,
            _ => {
                let is_other = |admin: &Id| asker.is_none_or(|asker| asker.user != *admin);
                !access.admins.roles.is_empty() || access.admins.users.iter().any(is_other)
            }
        }
    }

    pub(crate) fn tool_filter<'a>(&self, principal: &'a Principal) -> ToolFilter<'a> {
        match principal {
            Principal::Person(person) => {
                ToolFilter::Person { rank: self.rank(principal), is_dm: person.is_dm }
            }
            Principal::Client(name) => ToolFilter::Client(name),
            _ => ToolFilter::Unattended(self.rank(principal), principal),
        }
    }
}
