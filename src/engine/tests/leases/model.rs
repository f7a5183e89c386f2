//! Seeded elections. `KUBE_HUSH_MODEL_SEEDS` sets how many the first test plays.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{
    LEASE, RETRY,
    candidate::{LONGEST_POLL, Release},
    server::{Server, seconds},
    world::{Counts, TIMEOUT, World},
};
use crate::engine::TICK;

const SEEDS: u64 = 120;
/// Only a leader of the last is stretched.
const RELEASES: [Release; 4] = [Release::Old, Release::Reading, Release::New, Release::New];
const FOR_EVER: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Annotation,
    WatchCut,
    WatchLag,
    NewIdentity,
    SidecarStop,
    SidecarKill,
    Pause,
    CutOff,
    Fading,
    Crash,
    Resignation,
    Seizure,
    Deletion,
    CutOffAndDeletion,
    Restore,
}

/// Directly, none of these ends a leadership.
const MILD: &[Fault] = &[
    Fault::Annotation,
    Fault::WatchCut,
    Fault::WatchLag,
    Fault::NewIdentity,
    Fault::SidecarStop,
    Fault::SidecarKill,
];
/// Most second leaders would need a leader that is cut off, so that comes oftener.
const HARSH: &[Fault] = &[
    Fault::Pause,
    Fault::CutOff,
    Fault::Fading,
    Fault::Fading,
    Fault::Crash,
    Fault::Resignation,
    Fault::Seizure,
    Fault::Deletion,
    Fault::CutOffAndDeletion,
    Fault::Restore,
];

/// Tells the end of the story if `script` fails.
fn play(seed: u64, script: impl FnOnce(&mut World)) -> Counts {
    let stretch = Duration::from_millis([5_000, 12_500, 20_000, 40_000][seed as usize % 4]);
    let mut world = World::new(seed, stretch);
    if catch_unwind(AssertUnwindSafe(|| script(&mut world))).is_err() {
        let story = &world.story[world.story.len().saturating_sub(60)..];
        panic!("seed {seed}, at {:?}:\n{}", world.now, story.join("\n"));
    }
    world.counts
}

impl World {
    fn draw_release(&mut self) -> Release {
        self.rng.choice(RELEASES).unwrap()
    }

    /// Two pods with the sidecar, and a third candidate that has its own, none, or the first's.
    fn populate(&mut self, may_be_unguarded: bool) {
        let [first, second, third] = [(); 3].map(|()| self.draw_release());
        self.add_pod(true, first);
        self.add_pod(true, second);
        match self.rng.u8(0..4) {
            0 => self.add_candidate(0, third),
            1 | 2 if may_be_unguarded || third != Release::Old => self.add_pod(false, third),
            _ => self.add_pod(true, third),
        }
    }

    fn suffer(&mut self, faults: &[Fault], time: Duration) {
        let end = self.now + time;
        while self.now < end {
            let rest = Duration::from_secs(30).mul_f64(self.rng.f64());
            self.pass(rest);
            let anyone = self.rng.usize(..self.candidates.len());
            let index = self.leader().filter(|_| self.rng.bool()).unwrap_or(anyone);
            let fault = *self.rng.choice(faults).unwrap();
            self.befall(index, fault);
        }
    }

    fn befall(&mut self, index: usize, fault: Fault) {
        let pod = self.candidates[index].0;
        let long = (self.stretch + LEASE * 2).mul_f64(self.rng.f64());
        self.note(format!("{fault:?} for {index} in pod {pod}, {long:?}"));
        match fault {
            Fault::Annotation => self.server.annotate(),
            Fault::WatchCut => self.cut_watches(pod),
            Fault::WatchLag => self.pods[pod].lagging = self.now + long,
            Fault::NewIdentity => self.change_identity(pod),
            Fault::SidecarStop => self.restart_sidecar(pod, true),
            Fault::SidecarKill => self.restart_sidecar(pod, false),
            Fault::Pause => self.pods[pod].paused = self.now + long / 2,
            Fault::CutOff => self.pods[pod].cut_off = self.now + long * 2,
            Fault::Fading => self.pods[pod].fading = Some(self.stretch + LEASE * 2),
            Fault::Crash => self.restart_candidate(index, long / 4),
            Fault::Resignation => self.resign(index),
            Fault::Seizure => self.step_in(Server::seize),
            Fault::Deletion => self.step_in(Server::delete),
            Fault::CutOffAndDeletion => {
                self.pods[pod].cut_off = self.now + long * 2;
                self.pass(long / 2);
                self.step_in(Server::delete);
            }
            Fault::Restore => self.restore(RETRY + TICK * 2 + long / 4),
        }
    }

    /// How long it takes until `index` no longer leads, and another does.
    fn time_to_succeed(&mut self, index: usize) -> Duration {
        let start = self.now;
        while self.leader().is_none_or(|leader| leader == index) {
            assert!(self.now - start < FOR_EVER, "nobody takes over");
            self.step();
        }
        self.now - start
    }
}

#[test]
fn there_is_no_second_leader_whatever_the_order_of_events() {
    let seeds = std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let worlds = (0..seeds).map(|seed| {
        play(seed, |world| {
            world.populate(true);
            world.trouble = world.rng.choice([0.0, 0.1, 0.2, 0.3]).unwrap();
            if world.rng.u8(0..5) == 0 {
                world.pods[1].sidecar.as_mut().unwrap().may_watch = false;
            }
            world.suffer(&[MILD, HARSH].concat(), Duration::from_mins(4));
        })
    });
    let worlds: Vec<_> = worlds.collect();
    let total = |count: fn(&Counts) -> usize| worlds.iter().map(count).sum::<usize>();
    let totals = [
        ("answers", total(|it| it.answers)),
        ("refusals", total(|it| it.refusals)),
        ("hand-backs", total(|it| it.hand_backs)),
        ("takeovers", total(|it| it.takeovers)),
        ("restores", total(|it| it.restores)),
        ("exits", total(|it| it.exits)),
    ];
    println!("{seeds} worlds: {totals:?}");
    // An engine that forwarded everything, or a world without faults, would have no second leader.
    assert!(totals.iter().all(|(_, total)| *total >= 10), "{totals:?}");
}

#[test]
fn no_leader_is_lost_that_would_stay_directly() {
    let mut answers = 0;
    for seed in 0..SEEDS / 12 {
        let counts = play(seed, |world| {
            world.populate(false);
            world.suffer(MILD, Duration::from_mins(4));
        });
        assert_eq!((counts.exits, counts.takeovers), (0, 0), "seed {seed}");
        answers += counts.answers;
    }
    assert!(answers > 0);
}

#[test]
fn once_things_are_quiet_each_pod_sends_one_request_in_a_stretch() {
    const STRETCHES: u32 = 3;
    for seed in 0..SEEDS / 15 {
        play(seed, |world| {
            for _ in 0..2 {
                world.add_pod(true, Release::New);
            }
            world.trouble = 0.2;
            world.suffer(&[MILD, HARSH].concat(), Duration::from_mins(1));
            world.trouble = 0.0;
            for pod in &mut world.pods {
                (pod.paused, pod.lagging, pod.cut_off, pod.fading) = Default::default();
            }
            world.pass(world.stretch + LEASE * 4);
            let (before, leader) = (world.server.requests, world.leader().unwrap());
            world.pass(world.stretch * STRETCHES);
            assert_eq!(world.leader(), Some(leader));
            let requests = world.server.requests - before;
            assert!(requests <= 2 * (STRETCHES as usize + 1), "{requests}");
        });
    }
}

/// Ends a leader whose Lease is stretched, and holds the next one's wait against `limit`.
fn check_succession(end: fn(&mut World, usize), limit: fn(Duration) -> Duration) {
    for seed in 0..SEEDS / 6 {
        play(seed, |world| {
            for _ in 0..2 {
                world.add_pod(true, Release::New);
            }
            let time = LEASE + world.stretch.mul_f64(world.rng.f64());
            world.pass(time);
            assert!(seconds(world.server.stored()) > LEASE.as_secs());
            let leader = world.leader().unwrap();
            world.restart_candidate(leader, FOR_EVER);
            end(world, leader);
            let wait = world.time_to_succeed(leader);
            assert!(wait <= limit(world.stretch), "{wait:?}");
        });
    }
}

/// A standby polls once to see the last write, and once more to see it run out.
fn directly() -> Duration {
    LEASE + 2 * (LONGEST_POLL + TICK)
}

#[test]
fn a_rollout_hands_over_within_the_time_that_it_takes_directly() {
    check_succession(
        |world, pod| world.restart_sidecar(pod, true),
        |_| directly(),
    );
}

#[test]
fn a_crashed_operator_is_succeeded_within_twice_its_lease() {
    check_succession(|_, _| {}, |_| LEASE * 2);
}

#[test]
fn a_lost_pod_takes_at_most_the_stretch_longer() {
    check_succession(
        |world, pod| world.pods[pod].cut_off = FOR_EVER,
        |stretch| directly() + Duration::from_secs_f64(stretch.as_secs_f64().ceil()),
    );
}

#[test]
fn after_an_outage_there_is_a_leader_almost_as_soon_as_directly() {
    for seed in 0..SEEDS / 6 {
        play(seed, |world| {
            world.add_pod(true, Release::New);
            world.add_pod(true, Release::New);
            let time = LEASE + world.stretch.mul_f64(world.rng.f64());
            world.pass(time);
            let leader = world.leader().unwrap();
            world.etcd_away = world.now + Duration::from_secs(20);
            while world.leader().is_some() {
                world.step();
            }
            world.restart_candidate(leader, FOR_EVER);
            world.pass(world.etcd_away - world.now);
            // Directly, the standby's last request has to time out, and then it polls once.
            let wait = world.time_to_succeed(leader);
            assert!(wait <= TIMEOUT + LONGEST_POLL + RETRY + TICK, "{wait:?}");
        });
    }
}
