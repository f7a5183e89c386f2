//! Seeded worlds in which clients, writers, the network and faults move in any order.
//! `KUBE_HUSH_MODEL_SEEDS` sets the number of worlds.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{
    client::Ask,
    driver::Driver,
    server::{Question, Watch},
};
use crate::{
    api::media::Encoding,
    engine::{Caller, ConnectionId, Settings},
};

const SEEDS: u64 = 200;
const STEPS: usize = 600;
const CLIENTS: usize = 4;
const SECOND: Duration = Duration::from_secs(1);
const MAX_AGE: Duration = Duration::from_secs(600);
const VERIFY_INTERVAL: Duration = Duration::from_secs(100);

type Step = fn(&mut World);

/// Each kind of step, and its highest weight. A world draws each weight, and lacks some faults.
const TRAFFIC: &[(u32, Step)] = &[
    (500, World::watch),
    (500, |w| w.on(w.driver.flights.len(), Driver::land)),
    (300, World::write),
    (600, World::deliver),
    (60, |w| w.driver.settle()),
    (200, |w| w.on(CLIENTS, Driver::hang_up)),
    (150, |w| w.driver.pass(w.rng.u32(..8) * SECOND)),
    (50, |w| w.driver.server.version += 1),
    (80, World::bookmark),
    (60, |w| w.driver.answer_check(Some(200))),
    (200, |w| w.driver.answer_reviews()),
];
const FAULTS: &[(u32, Step)] = &[
    (20, |w| w.on_watch(Watch::cut)),
    (20, |w| w.on_watch(Watch::expire)),
    (20, |w| w.on_watch(|watch| watch.is_over = true)),
    (15, |w| w.on(w.driver.feeds.len(), Driver::shed)),
    (15, |w| w.driver.server.oldest = w.driver.server.version),
    (40, |w| w.driver.answer_check(Some(500))),
    (30, |w| w.driver.answer_check(None)),
    (12, |w| w.driver.change_identity()),
    (15, |w| {
        w.driver.revoked = w.driver.revoked.xor(Some(w.driver.now))
    }),
    (20, |w| {
        w.on(w.driver.feeds.len(), |driver, feed| {
            driver.feeds[feed].watch.hung.get_or_insert(driver.now);
        })
    }),
    (15, |w| w.driver.pass(w.rng.u32(..400) * SECOND)),
    (30, |w| {
        w.driver.connection = [None, Some(ConnectionId(1)), Some(ConnectionId(2))][w.rng.usize(..3)]
    }),
];

struct World {
    driver: Driver,
    rng: fastrand::Rng,
    steps: Vec<(u32, Step)>,
    /// What each client asks for. Some ask for the same.
    habits: Vec<Ask>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let driver = Driver::new(Settings {
            max_age: MAX_AGE,
            verify_interval: VERIFY_INTERVAL,
            max_bytes: if seed % 3 == 2 { 40_000 } else { 1 << 20 },
            observe_only: seed % 7 == 6,
            health_interval: 10 * SECOND,
            seed,
            ..Settings::for_tests()
        });
        let faults: Vec<_> = FAULTS.iter().filter(|_| rng.bool()).collect();
        let steps = TRAFFIC.iter().chain(faults);
        let steps = steps
            .map(|(most, step)| (rng.u32(most / 4..=*most), *step))
            .collect();
        let habit = |_| Ask {
            question: Question {
                selector: [None, None, Some(0), Some(1)][rng.usize(..4)],
                bookmarks: rng.bool(),
                encoding: [Encoding::Json, Encoding::Protobuf][usize::from(rng.u8(..4) == 0)],
            },
            from: None,
            timeout: [None, Some(5), Some(30), Some(200)][rng.usize(..4)].map(Duration::from_secs),
            caller: if rng.u8(..8) == 0 {
                Caller::Other
            } else {
                Caller::Operator
            },
        };
        let habits = (0..CLIENTS).map(habit).collect();
        Self {
            driver,
            rng,
            steps,
            habits,
        }
    }

    fn step(&mut self) {
        let mut draw = self
            .rng
            .u32(..self.steps.iter().map(|(weight, _)| weight).sum::<u32>());
        let is_drawn = |(weight, _): &&(u32, Step)| {
            draw.checked_sub(*weight).map(|rest| draw = rest).is_none()
        };
        self.steps.iter().find(is_drawn).unwrap().1(self);
    }

    fn on(&mut self, count: usize, act: impl FnOnce(&mut Driver, usize)) {
        if count > 0 {
            act(&mut self.driver, self.rng.usize(..count));
        }
    }

    fn on_watch(&mut self, act: fn(&mut Watch)) {
        self.on(self.driver.feeds.len(), |driver, feed| {
            act(&mut driver.feeds[feed].watch)
        });
    }

    fn write(&mut self) {
        let padding = [0, 0, 100, 2000][self.rng.usize(..4)];
        self.driver.server.write(self.rng.u64(..6), padding);
    }

    fn deliver(&mut self) {
        let most = [self.rng.usize(1..200), usize::MAX][self.rng.usize(..2)];
        self.on(self.driver.feeds.len(), |driver, feed| {
            driver.deliver(feed, most)
        });
    }

    fn bookmark(&mut self) {
        self.on(self.driver.feeds.len(), |it, feed| {
            it.feeds[feed].watch.bookmark(&it.server)
        });
    }

    fn watch(&mut self) {
        let client = self.rng.usize(..CLIENTS);
        if self.driver.is_watching(client) {
            return;
        }
        let present = self.driver.server.version;
        let last = self.driver.clients.get(&client).filter(|it| !it.is_gone);
        let from = match (self.rng.u8(..20), last) {
            (0, _) => None,
            (1, _) => Some(present - self.rng.u64(..5)),
            (2..6, Some(last)) => last.resumes_from(self.rng.usize(1..4)),
            (_, Some(last)) => last.resumes_from(0),
            (_, None) => self.rng.bool().then_some(present),
        };
        self.driver.send(
            client,
            Ask {
                from,
                ..self.habits[client]
            },
        );
    }

    /// Whatever has happened, renewals come to cost nothing but a stream for each `--max-age`.
    fn converge(&mut self) {
        const ROUNDS: usize = 20;
        let driver = &mut self.driver;
        driver.revoked = None;
        (0..CLIENTS).for_each(|client| driver.hang_up(client));
        for _ in 0..2 {
            driver.pass(MAX_AGE);
        }
        assert_eq!(
            (driver.feeds.len(), driver.held()),
            (0, 0),
            "something is left behind"
        );
        let (before, mut from) = (
            driver.count("forward"),
            [Some(driver.server.version); CLIENTS],
        );
        for round in 0..ROUNDS {
            for (client, habit) in self.habits.iter().enumerate() {
                driver.send(
                    client,
                    Ask {
                        from: from[client],
                        caller: Caller::Operator,
                        ..*habit
                    },
                );
            }
            driver.server.write(round as u64 % 6, 0);
            driver.settle();
            for (client, from) in from.iter_mut().enumerate() {
                driver.hang_up(client);
                *from = driver.clients[&client].resumes_from(0);
            }
            driver.pass(10 * SECOND);
            driver.answer_check(Some(200));
        }
        assert_eq!(driver.count("forward") - before, CLIENTS);
    }
}

#[test]
fn each_client_gets_just_the_events_that_it_would_get_directly() {
    let seeds = std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let mut counts = BTreeMap::<_, u64>::new();
    for seed in 0..seeds {
        let mut world = World::new(seed);
        let played = catch_unwind(AssertUnwindSafe(|| {
            (0..STEPS).for_each(|_| world.step());
            world.driver.settle();
            let reached = world.driver.counts.clone();
            world.converge();
            reached
        }));
        for (name, count) in played.unwrap_or_else(|_| panic!("seed {seed}")) {
            *counts.entry(name).or_default() += count as u64;
        }
    }
    println!("{} steps: {counts:?}", seeds as usize * STEPS);
    // An engine that joined nothing, or a world without faults, would keep every promise.
    for name in [
        "join",
        "join with a backlog",
        "observed",
        "failed check",
        "review",
        "refused",
    ] {
        assert!(
            counts.get(name).is_some_and(|count| *count >= seeds / 4),
            "{name}: {counts:?}"
        );
    }
}
