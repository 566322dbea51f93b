//! Seeded runs of the whole gateway among random people, models, tools, jobs, hooks, faults and restarts.
//!
//! `SEEDS=100000` runs more of them, `FIRST_SEED=5000` begins there, and `ALL_FAILURES=1` goes on
//! after a failure and lists them all. `SEED=17` replays one and prints what happened. With
//! `ALL_ON=1`, every seed has notes, search, channel history, jobs and the guard.

mod cast;
mod community;
mod traffic;
mod unasked;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::promises::Check;
use crate::world::{Seen, World, secs};
use cast::Dice;

const SEEDS: u64 = 2000;
const PADDING: usize = 1 << 20;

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
    let checked = catch_unwind(|| {
        let mut world = World::new();
        // Every load then seems costly, and so every checkpoint leaves a snapshot.
        let snapshots_always = seed.is_multiple_of(4);
        *world.journal.page_padding.lock() = if snapshots_always { PADDING } else { 0 };
        let played = catch_unwind(AssertUnwindSafe(|| play(&mut world, seed)));
        if print {
            for (number, (at, seen)) in world.seen.all().iter().enumerate() {
                println!("{number:>5} {at:>12?} {seen:?}");
            }
        }
        played.unwrap_or_else(|panic| resume_unwind(panic));
        if snapshots_always {
            compare_with_full_replays(&world, seed);
        }
    });
    checked.map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        cause.lines().next().unwrap_or_default().into()
    })
}

/// A snapshot is only a shortcut: without any, the seed gives the same entries and requests.
fn compare_with_full_replays(world: &World, seed: u64) {
    let mut twin = World::new();
    *twin.journal.page_padding.lock() = PADDING;
    *twin.journal.ignores_snapshots.lock() = true;
    twin.waive(Check::Loads, "its journal withholds the snapshots that keep a load small");
    play(&mut twin, seed);
    let [folded, replayed] = [world, &twin].map(|world| {
        world.seen.pick(|at, seen| match seen {
            Seen::Recorded(_, entry) => Some((at, Some(entry.clone()), Vec::new())),
            Seen::Asked(asked) => Some((at, None, asked.history.clone())),
            _ => None,
        })
    });
    for (folded, replayed) in folded.iter().zip(&replayed) {
        assert_eq!(folded, replayed, "promise 8: a snapshot differs from a replay");
    }
    assert_eq!(folded.len(), replayed.len(), "promise 8: a snapshot differs from a replay");
}

/// Up to three processes that end badly, then one that is left to finish.
fn play(world: &mut World, seed: u64) {
    fastrand::seed(seed);
    let mut dice = Dice::new(seed, std::env::var_os("ALL_ON").is_some());
    dice.set_up(world);
    // Half of the seeds load a session whenever it wakes, and some have room for two idle ones.
    world.idle_state_bytes = match seed % 8 {
        1 => 32 << 10,
        3 | 5 | 7 => world.idle_state_bytes,
        _ => 0,
    };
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
        if dice.one_in(2) {
            world.journal.clear_faults();
        }
        world.seen.stay_down(secs(dice.pick(&[1, 1, 1, 200, 5000])));
        if dice.one_in(12) {
            dice.jump_clock(world);
        }
    }
    world.run(async |life| {
        traffic::play(world, life, &mut dice, &mut unconfirmed).await;
        life.stop_scheduler().await;
        life.settle().await;
        world.journal.clear_faults();
        if *world.journal.page_padding.lock() > 0 {
            traffic::retry_everywhere(world, life).await;
        }
        // A reset makes every session show its count.
        for session in traffic::sessions(world) {
            life.gateway.reset(&session).await.unwrap();
        }
    });
}
