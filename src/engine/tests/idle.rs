//! Seeded worlds in which an operator keeps a steady pace, while the cluster changes with no event.
//!
//! In the worlds of [`super::model`], few proofs live for a whole verify interval. Here most do, and
//! several objects get the same write in any order, so that one spot check has others to speak for.
//! The rig checks each answer against its bound.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::rig::{BUILT_IN, Call, Op, Picks, Rig};
use crate::engine::{Reason, Settings};

const SEEDS: u64 = 200;
const PASSES: usize = 60;
const VERIFY_INTERVAL: Duration = Duration::from_secs(30);
const PACE: Duration = Duration::from_secs(4);
/// All but object 2 lie in one namespace.
const NAMES: [usize; 5] = [0, 1, 2, 4, 5];

struct World {
    rig: Rig,
    rng: fastrand::Rng,
    calls: Vec<Call>,
    /// The reason for each forward, and `None` for each local answer.
    outcomes: Vec<Option<Reason>>,
}

impl World {
    fn new(seed: u64, is_telling: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let settings = Settings {
            max_age: 5 * VERIFY_INTERVAL,
            verify_interval: VERIFY_INTERVAL,
            seed,
            ..Settings::for_tests()
        };
        let mut rig = Rig::new(BUILT_IN, settings);
        rig.is_telling = is_telling;
        rig.outside.has_other_authorizer = rng.u8(..4) == 0;
        let ops = [Op::Apply(0), Op::Apply(0), Op::Refer, Op::DryRun(0)];
        let usual = rng.choice(ops).unwrap();
        let mut calls = Vec::new();
        for name in NAMES {
            rig.interfere(name, Op::Create);
            let op = match rng.u8(..5) {
                0 => rng.choice(ops).unwrap(),
                _ => usual,
            };
            calls.push(Call::new(name, op));
        }
        Self {
            rig,
            rng,
            calls,
            outcomes: Vec::new(),
        }
    }

    fn pass(&mut self) {
        self.rig.pass_with(PACE, Rig::settle);
        if self.rng.u8(..4) == 0 {
            self.change_something();
        }
        self.rng.shuffle(&mut self.calls);
        for call in &self.calls {
            self.outcomes.push(self.rig.send(*call));
            self.rig.settle();
        }
    }

    fn change_something(&mut self) {
        let call = *self.rng.choice(&self.calls).unwrap();
        let (rig, status) = (&mut self.rig, self.rng.u8(..100));
        match self.rng.u8(..16) {
            0..3 => rig.rotate_key(),
            3..5 => rig.write_under_old_key(call.name, status),
            5..8 => rig.interfere(call.name, Op::SetStatus(status)),
            8 => rig.interfere(call.name, Op::Apply(1)),
            9 => rig.change_password(),
            10 => rig.hang_watches(),
            11 => rig.deny(call, Picks::Namespace),
            12 => rig.deny(call, Picks::Object),
            13 => rig.set_revoked(true),
            _ => {
                rig.set_revoked(false);
                rig.remove_policy();
            }
        }
    }
}

#[test]
fn no_change_goes_unseen_past_its_bound_while_the_operator_idles() {
    let seeds =
        std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut outcomes = Vec::new();
    for seed in 0..seeds {
        let play = |is_telling| {
            let mut world = World::new(seed, is_telling);
            catch_unwind(AssertUnwindSafe(|| (0..PASSES).for_each(|_| world.pass())))
                .map(|()| world.outcomes)
        };
        // A world that fails is played again aloud.
        let played = play(false).or_else(|_| play(true));
        outcomes.extend(played.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    // An engine that forwarded everything, or never had to verify, would keep every bound.
    let count = |wanted| outcomes.iter().filter(|it| **it == wanted).count();
    assert!(count(None) > outcomes.len() / 3, "{}", count(None));
    assert!(count(Some(Reason::Verifying)) >= seeds as usize);
}
