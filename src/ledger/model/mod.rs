//! Drives the ledger against a model of the apiserver, with events in any order, and checks
//! every local answer against the model's whole history.

mod knowledge;
mod server;
mod wire;
mod world;

use std::collections::BTreeMap;

use world::World;

const SEEDS: u64 = 400;
const STEPS: usize = 750;

#[test]
fn no_answer_is_wrong_whatever_the_order_of_events() {
    let mut answered = BTreeMap::<String, usize>::new();
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        for step in 0..STEPS {
            if let Err(fault) = world.step() {
                panic!(
                    "seed {seed}, step {step}: {fault}\n{}",
                    world.recent_steps()
                );
            }
        }
        world
            .answered
            .drain(..)
            .for_each(|kind| *answered.entry(kind).or_default() += 1);
    }
    // A ledger that forwarded everything would keep every promise.
    for kind in [
        "Apply",
        "Bump",
        "Create",
        "Delete",
        "DryRun",
        "Get",
        "Put",
        "SetStatus",
        "Settle",
    ] {
        assert!(
            answered.get(kind).is_some_and(|count| *count >= 100),
            "{kind}: {answered:?}"
        );
    }
}

#[test]
fn a_repeat_is_local_after_four_sends_once_things_are_quiet() {
    for seed in 0..SEEDS {
        let mut world = World::new(seed);
        for _ in 0..STEPS / 5 {
            world.step().unwrap();
        }
        if let Err(fault) = world.converge() {
            panic!("seed {seed}: {fault}\n{}", world.recent_steps());
        }
    }
}
