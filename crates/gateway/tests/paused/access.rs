//! Who is allowed.

use std::collections::BTreeSet;

use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Access, Allow, Id, Membership, People, Places, Rule};

use crate::world::{ALICE, BOB, PLATFORM, World, pass};

const GROUP: u64 = 50;
const CATEGORY: u64 = 60;
const GUILD: u64 = 70;
const ROLE: u64 = 80;

fn ids(ids: &[u64]) -> BTreeSet<Id> {
    ids.iter().map(Id::new).collect()
}

fn people(users: &[u64], roles: &[u64]) -> People {
    People { users: ids(users), roles: ids(roles) }
}

fn places(chats: &[u64], guilds: &[u64]) -> Places {
    Places { chats: ids(chats), guilds: ids(guilds) }
}

fn rule(people: impl Into<Option<People>>, places: impl Into<Option<Places>>) -> Access {
    let rule = Rule { people: people.into(), places: places.into() };
    Access { allow: Allow::Rules(vec![rule]), ..Access::default() }
}

/// Whether Alice, who has `ROLE`, is answered in a DM and in the group.
fn allowed(access: Access) -> [bool; 2] {
    let mut world = World::new();
    world.settings.access.insert(PLATFORM.into(), access);
    world.run(async |life| {
        life.say("in private").await;
        let mut message = world.message(ALICE, "in public");
        (message.is_dm, message.place.chat) = (false, Id::new(GROUP));
        let (roles, parents) = (vec![Id::new(ROLE)], vec![Id::new(CATEGORY)]);
        let membership =
            Membership { roles, parents, guild: Some(Id::new(GUILD)), ..Membership::default() };
        life.gateway.receive(message, membership).await.unwrap();
    });
    let posts = world.seen.posts();
    assert_eq!(world.seen.requests().len(), posts.len());
    ["private", "public"].map(|place| posts.iter().any(|post| post.contains(place)))
}

#[test]
fn nobody_is_allowed_until_access_is_stated() {
    assert_eq!(allowed(Access::default()), [false, false]);
    assert_eq!(allowed(rule(None, None)), [false, false]);
    assert_eq!(allowed(rule(people(&[], &[]), places(&[GROUP], &[]))), [false, false]);
    assert_eq!(allowed(rule(people(&[BOB], &[]), None)), [false, false]);
}

#[test]
fn a_named_user_may_always_write_in_private() {
    assert_eq!(allowed(rule(people(&[ALICE], &[]), None)), [true, true]);
    assert_eq!(allowed(rule(people(&[ALICE], &[]), places(&[], &[]))), [true, false]);
    assert_eq!(allowed(rule(people(&[ALICE], &[]), places(&[GUILD], &[GROUP]))), [true, false]);
}

#[test]
fn roles_and_places_open_no_dms() {
    assert_eq!(allowed(rule(people(&[], &[ROLE]), None)), [false, true]);
    for places in [places(&[GROUP, ALICE], &[]), places(&[CATEGORY], &[]), places(&[], &[GUILD])] {
        assert_eq!(allowed(rule(None, places)), [false, true]);
    }
}

#[test]
fn deny_beats_allow_but_not_admins() {
    let denied =
        Access { allow: Allow::Everyone, deny: people(&[ALICE], &[]), ..Access::default() };
    assert_eq!(allowed(denied.clone()), [false, false]);
    assert_eq!(allowed(Access { deny: people(&[], &[ROLE]), ..denied.clone() }), [true, false]);
    assert_eq!(allowed(Access { admins: people(&[ALICE], &[]), ..denied }), [true, true]);
}

#[test]
fn a_turn_does_not_resume_for_someone_who_has_been_banned() {
    let mut world = World::new();
    world.model.script(|asked| asked.answer().taking(10));
    world.run_until_killed(async |life| {
        life.say("hi").await;
        pass(1).await;
    });
    world.settings.access.insert(PLATFORM.into(), Access::default());
    world.run(async |_| {});
    assert_eq!((world.seen.requests().len(), world.seen.posts().len()), (1, 0));
}

#[test]
fn a_turn_that_was_withdrawn_just_before_a_crash_does_not_resume_when_the_ban_is_lifted() {
    let mut world = World::new();
    world.model.script(|asked| asked.answer().taking(10));
    world.run_until_killed(async |life| {
        life.say("hi").await;
        pass(1).await;
    });
    let open = world.settings.access.insert(PLATFORM.into(), Access::default()).unwrap();
    world.seen.kill_after(1);
    world.run(async |_| {});
    world.settings.access.insert(PLATFORM.into(), open);
    world.run(async |_| {});
    assert_eq!((world.seen.requests().len(), world.seen.posts().len()), (1, 0));
}
