//! Seeded runs of the whole gateway among random people, models, tools, faults and restarts.
//!
//! `SEEDS=100000` runs more of them, and `SEED=17` replays one and prints what happened.

mod cast;

use std::collections::VecDeque;

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use turngate_gateway::chat::Message;
use turngate_gateway::journal::SessionId;

use crate::promises;
use crate::world::{CLIENT, Life, Seen, World, secs};
use cast::{Dice, PEOPLE};

const SEEDS: u64 = 2000;

#[test]
fn the_promises_hold() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("SEED") {
        return check(seed, true);
    }
    let seeds = number("SEEDS").unwrap_or(SEEDS);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for first in 0..threads as u64 {
            scope
                .spawn(move || (first..seeds).step_by(threads).for_each(|seed| check(seed, false)));
        }
    });
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| {
            let mut world = World::new();
            play(&mut world, seed);
            format!("{:?}", world.seen.all())
        });
        assert!(first == second, "seed {seed}");
    }
}

fn check(seed: u64, print: bool) {
    let mut world = World::new();
    let verdict = catch_unwind(AssertUnwindSafe(|| {
        play(&mut world, seed);
        promises::check(&world);
    }));
    if print {
        println!("{:?}", world.settings);
        for (at, seen) in world.seen.all() {
            println!("{at:>12?} {seen:?}");
        }
    }
    assert!(verdict.is_ok(), "replay it with: SEED={seed} cargo test the_promises_hold");
}

/// Up to three processes that end badly, then one that is left to finish.
fn play(world: &mut World, seed: u64) {
    fastrand::seed(seed);
    let mut dice = Dice::new(seed);
    dice.set_up(world);
    // A platform serves a message again until it has been acknowledged, and now and then after.
    let mut unconfirmed = VecDeque::new();
    for _ in 0..dice.rng.usize(0..=3) {
        let graceful = dice.one_in(3);
        if dice.one_in(2) {
            world.seen.kill_after(dice.rng.usize(1..80));
        }
        world.run_until_killed(async |life| {
            traffic(world, life, &mut dice, &mut unconfirmed).await;
            if graceful {
                life.shut_down().await;
            }
        });
        world.seen.stay_down(secs(dice.pick(&[1, 1, 1, 200, 5000])));
    }
    world.run(async |life| {
        traffic(world, life, &mut dice, &mut unconfirmed).await;
        life.settle().await;
        // A reset makes every session show its count.
        let sessions = PEOPLE.map(|person| SessionId::new(format!("fake:{person}")));
        for session in sessions.chain([SessionId::of_client(CLIENT)]) {
            life.gateway.reset(&session).await.unwrap();
        }
    });
}

async fn traffic(
    world: &World,
    life: &Life<'_>,
    dice: &mut Dice,
    unconfirmed: &mut VecDeque<Message>,
) {
    let calls: Vec<_> =
        (0..dice.rng.usize(0..4)).map(|_| (dice.call(), dice.pause(), dice.pause())).collect();
    let agent = join_all(calls.into_iter().map(async |((tool, arguments), start, patience)| {
        sleep(start).await;
        if timeout(patience * 4, life.call(tool, arguments)).await.is_err() {
            world.seen.add(Seen::ClientLeft);
        }
    }));
    let people = async {
        for _ in 0..dice.rng.usize(1..12) {
            unconfirmed.push_back(world.message(dice.rng.u64(PEOPLE), &dice.text()));
            while let Some(message) = unconfirmed.front() {
                life.hand_over(message.clone()).await;
                if !dice.one_in(10) {
                    unconfirmed.pop_front();
                }
            }
            sleep(dice.pause()).await;
            if !world.seen.cards().is_empty() {
                life.press(dice.rng.u64(PEOPLE), !dice.one_in(4));
            }
        }
    };
    futures::future::join(people, agent).await;
}
