//! Seeded runs of the whole gateway among random people, models, tools, faults and restarts.
//!
//! `SEEDS=100000` runs more of them, `FIRST_SEED=5000` begins there, and `ALL_FAILURES=1` goes on
//! after a failure and lists them all. `SEED=17` replays one and prints what happened.

mod cast;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use turngate_gateway::chat::Message;
use turngate_gateway::journal::SessionId;

use crate::world::{CLIENT, Life, SERVER, World, secs};
use cast::{Dice, PEOPLE};

const SEEDS: u64 = 2000;

#[test]
fn the_promises_hold() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("SEED") {
        return check(seed, true).unwrap();
    }
    let first = number("FIRST_SEED").unwrap_or(0);
    let end = first + number("SEEDS").unwrap_or(SEEDS);
    let goes_on = number("ALL_FAILURES").is_some();
    let next = AtomicU64::new(first);
    let failures = Mutex::new(Vec::new());
    let work = || {
        while goes_on || failures.lock().is_empty() {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= end {
                return;
            }
            if let Err(cause) = check(seed, false) {
                failures.lock().push((seed, cause));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut failures = failures.into_inner();
    failures.sort();
    let lines: Vec<_> =
        failures.iter().map(|(seed, cause)| format!("SEED={seed}: {cause}")).collect();
    assert!(
        lines.is_empty(),
        "replay with `SEED=… cargo test the_promises_hold`:\n{}",
        lines.join("\n")
    );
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

/// A failure gives the first line of its cause.
fn check(seed: u64, print: bool) -> Result<(), String> {
    let played = catch_unwind(AssertUnwindSafe(|| {
        let mut world = World::new();
        let played = catch_unwind(AssertUnwindSafe(|| play(&mut world, seed)));
        if print {
            for (number, (at, seen)) in world.seen.all().iter().enumerate() {
                println!("{number:>5} {at:>12?} {seen:?}");
            }
        }
        played.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }));
    played.map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        cause.lines().next().unwrap_or_default().into()
    })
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
        _ = timeout(patience * 4, life.call(tool, arguments)).await;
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
            // A written timeout holds the deadline while its call waits for the disk.
            let tools = &world.settings.servers[SERVER].tools;
            if dice.one_in(10) && tools.values().all(|rules| rules.timeout.is_none()) {
                world.journal.stall(dice.pause() * 4);
            }
            sleep(dice.pause()).await;
            if !world.seen.cards().is_empty() {
                life.press(dice.rng.u64(PEOPLE), !dice.one_in(4));
            }
        }
    };
    futures::future::join(people, agent).await;
}
