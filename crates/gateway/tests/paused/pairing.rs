//! Letting a stranger in by a code.

use std::sync::Arc;

use turngate_store::Store;

use crate::world::{PLATFORM, World, pass};

const STRANGER: u64 = 5000;

fn open_to_pairing() -> World {
    let mut world = World::new();
    world.settings.access.get_mut(PLATFORM).unwrap().pairing = true;
    world.journal.write_to(Arc::new(Store::in_memory().unwrap()));
    world
}

#[test]
fn a_code_lets_its_owner_in_until_that_is_revoked() {
    let world = open_to_pairing();
    world.run(async |life| {
        for _ in 0..10 {
            life.hand_over(world.message(STRANGER, "let me in")).await;
        }
        life.settle().await;
        let (code, _) = life.gateway.pairings().1.remove(0);
        assert!(world.seen.only_post().contains(&code));
        assert!(life.gateway.pair(&code.to_lowercase()).await.is_some());
        assert!(life.gateway.pair(&code).await.is_none());
    });
    world.run(async |life| {
        let mut in_group = world.message(STRANGER, "in a group");
        in_group.is_dm = false;
        life.hand_over(in_group).await;
        life.hand_over(world.message(STRANGER, "paired")).await;
        life.settle().await;
        assert_eq!(life.gateway.revoke("fake:5000").await.len(), 1);
    });
    world.run(async |life| life.hand_over(world.message(STRANGER, "revoked")).await);
    assert!(matches!(&world.seen.requests()[..], [only] if only.said() == ["paired"]));
}

#[test]
fn a_platform_that_a_reload_removes_hears_not_even_the_paired() {
    let world = open_to_pairing();
    world.run(async |life| {
        life.hand_over(world.message(STRANGER, "let me in")).await;
        life.gateway.pair(&life.gateway.pairings().1[0].0).await.unwrap();
        life.reload(|settings| settings.access.clear());
        life.hand_over(world.message(STRANGER, "paired")).await;
    });
    assert!(world.seen.requests().is_empty());
}

#[test]
fn codes_expire_and_a_crowd_gets_few() {
    let world = open_to_pairing();
    world.run(async |life| {
        for stranger in STRANGER..STRANGER + 500 {
            life.hand_over(world.message(stranger, "let me in")).await;
        }
        let (code, _) = life.gateway.pairings().1.remove(0);
        pass(15 * 60).await;
        assert!(life.gateway.pair(&code).await.is_none());
    });
    assert_eq!((world.seen.posts().len(), world.seen.requests().len()), (32, 0));
}
