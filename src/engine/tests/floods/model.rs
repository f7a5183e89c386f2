//! Seeded worlds in which loops, edits, cuts, renewals and restarts come in any order. The informer
//! must never be sent back to an older state, and must end with what is stored.
//! `KUBE_HUSH_MODEL_SEEDS` sets the number of worlds.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use fastrand::Rng;
use serde_json::json;

use super::world::{SECOND, World, calming};
use crate::engine::{Policy, flood_rules::hold::LONGEST_HOLD};

const SEEDS: u64 = 40;
const STEPS: usize = 200;

/// Returns how many events came late.
fn run(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let (mut settings, mut policy) = (calming(), Policy::default());
    if rng.bool() {
        policy
            .coalesce
            .push(("widgets".parse().unwrap(), 3 * SECOND));
    }
    let [is_tight, has_restarts, has_twin] = [(); 3].map(|()| rng.u8(..4) == 0);
    if is_tight {
        settings.max_bytes = 8 << 10;
    }
    let mut world = World::new(settings, policy, 4);
    if has_twin {
        world.open_twin();
    }
    let loops = |world: &mut World, name: &str| {
        if name < "2" && world.is_reading {
            world.stamp(name);
        }
    };
    for step in 0..STEPS {
        let name = rng.u8(..6).to_string();
        world.echo_comes_first = rng.bool();
        world.loses_next_410 = rng.bool();
        match rng.u8(..20) {
            0..=3 => drop(world.work(Duration::from_millis(rng.u64(1..600)), loops)),
            4..=9 => drop(world.store("user", &name, &json!({"spec": {"n": step}}))),
            10 if rng.u8(..4) == 0 => world.delete(&name),
            10 => world.bookmark(),
            11 => world.is_reading = !world.is_reading,
            12 => world.read(rng.usize(..4)),
            13 => world.cut_watch(),
            14 => world.end_watch(),
            15 => world.fail_to_resume(),
            16 if has_restarts && rng.u8(..4) == 0 => world.restart_proxy(),
            16 if has_restarts => world.restart_operator(),
            16 => world.pass(rng.u32(..4) * SECOND),
            17 if has_restarts => world.pass(SECOND),
            _ => world.resume(),
        }
        world.deliver();
    }
    world.is_reading = true;
    world.loses_next_410 = false;
    world.resume();
    world.pass(5 * SECOND);
    if world.cache != world.stored {
        world.pass(LONGEST_HOLD);
    }
    assert_eq!(world.cache, world.stored);
    assert!(is_tight || has_restarts || has_twin || world.relists == 0);
    world.late_events
}

#[test]
fn no_event_is_lost_and_no_client_is_sent_back() {
    let seeds =
        std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut late_events = 0;
    for seed in 0..seeds {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(seed)));
        late_events += outcome.unwrap_or_else(|_| panic!("with seed {seed}"));
    }
    assert!(
        late_events as u64 > seeds,
        "only {late_events} events came late"
    );
}
