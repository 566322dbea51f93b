//! Seeded runs of the whole gateway among random people, models, tools, faults and restarts.
//!
//! `SEEDS=100000` runs more of them, `FIRST_SEED=5000` begins there, and `ALL_FAILURES=1` goes on
//! after a failure and lists them all. `SEED=17` replays one and prints what happened.

mod cast;
mod traffic;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::world::{World, secs};
use cast::Dice;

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
    let mut unconfirmed = traffic::Unconfirmed::new();
    for _ in 0..dice.rng.usize(0..=3) {
        let graceful = dice.one_in(3);
        if dice.one_in(2) {
            world.seen.kill_after(dice.rng.usize(1..80));
        }
        world.run_until_killed(async |life| {
            traffic::play(world, life, &mut dice, &mut unconfirmed).await;
            if graceful {
                life.shut_down().await;
            }
        });
        world.seen.stay_down(secs(dice.pick(&[1, 1, 1, 200, 5000])));
    }
    world.run(async |life| {
        traffic::play(world, life, &mut dice, &mut unconfirmed).await;
        life.settle().await;
        // A reset makes every session show its count.
        for session in traffic::sessions(world) {
            life.gateway.reset(&session).await.unwrap();
        }
    });
}
