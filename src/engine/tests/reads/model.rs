//! Seeded worlds in which lists, writes, events, other writers and faults move in any order, with
//! and without the right to watch. `KUBE_HUSH_MODEL_SEEDS` sets the number of worlds.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use super::*;

const SEEDS: u64 = 150;
const STEPS: usize = 500;
const NAMES: usize = 4;
/// The apiserver picks this name, so the operator asks for it by no other.
const GENERATED: usize = NAMES;

type Step = fn(&mut World);

/// Each kind of step, and its highest weight. A world draws each weight, and lacks some faults.
const TRAFFIC: &[(u32, Step)] = &[
    (400, World::start_list),
    (400, |w| w.on_list(Rig::land_list)),
    (400, |w| w.on_list(Rig::reply_list)),
    (150, World::start_call),
    (300, |w| w.on_flight(Rig::land)),
    (300, |w| w.on_flight(Rig::reply)),
    (100, World::reconcile),
    (30, World::calm),
    (300, |w| w.on_call(Rig::advance)),
    (100, |w| w.rig.answer_calls()),
    (200, |w| _ = w.rig.relay_event(View::default())),
    (150, World::interfere),
    (30, World::relay_list),
    (100, |w| w.rig.pass(SECOND / 4)),
    (40, |w| w.rig.pass_with(2 * SECOND, Rig::answer_calls)),
    (100, |w| w.rig.server.skip_version()),
];
const FAULTS: &[(u32, Step)] = &[
    (10, |w| w.on_flight(Rig::lose)),
    (10, |w| w.rig.lists.flights.clear()),
    (20, |w| w.rig.relay_gone(w.rng.bool())),
    (15, |w| w.on_call(Rig::cut)),
    (15, |w| w.on_call(Rig::expire)),
    (15, |w| w.on_call(Rig::send_goaway)),
    (20, World::rest),
    (10, World::pause),
    (5, |w| {
        w.rig.etcd_lost = w.rig.etcd_lost.xor(Some(w.rig.now))
    }),
    (3, |w| w.rig.change_identity()),
    (10, |w| w.rig.may_watch ^= true),
    (20, World::touch_definition),
];

struct World {
    rig: Rig,
    rng: fastrand::Rng,
    steps: Vec<(u32, Step)>,
    /// What the operator keeps sending.
    lists: Vec<ListCall>,
    calls: Vec<Call>,
    /// The local answers, by their kind and by whether the proxy had a watch.
    answered: BTreeMap<(&'static str, bool), usize>,
}

impl World {
    fn new(seed: u64, is_telling: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let settings = Settings {
            max_age: 600 * SECOND,
            max_stale: (seed % 4 != 3).then_some(if rng.bool() { 10 } else { 100 } * SECOND),
            stale_reads: seed % 4 != 3,
            max_bytes: if seed % 9 == 8 { 16 << 10 } else { 1 << 20 },
            health_interval: 10 * SECOND,
            seed,
            ..settings()
        };
        let mut rig = Rig::new(if rng.bool() { BUILT_IN } else { CUSTOM }, settings);
        (rig.may_watch, rig.has_status, rig.is_telling) = (rng.u8(..3) > 0, rng.bool(), is_telling);
        (0..NAMES).for_each(|name| rig.interfere(name, Op::Create));
        rig.interfere(GENERATED, Op::Delete);
        let mut steps = TRAFFIC.to_vec();
        steps.extend(FAULTS.iter().filter(|_| rng.u8(..3) == 0));
        for (weight, _) in &mut steps {
            *weight = rng.u32(*weight / 4..=*weight);
        }
        Self {
            lists: (0..rng.u8(1..5)).map(|_| any_list(&mut rng)).collect(),
            calls: (0..rng.usize(1..4))
                .map(|name| steady_call(name, &mut rng))
                .collect(),
            answered: BTreeMap::new(),
            rig,
            rng,
            steps,
        }
    }

    fn step(&mut self) {
        let total: u32 = self.steps.iter().map(|(weight, _)| weight).sum();
        let mut draw = self.rng.u32(..total);
        let is_drawn = |(weight, _): &&(u32, Step)| {
            draw.checked_sub(*weight).map(|rest| draw = rest).is_none()
        };
        let (_, step) = self.steps.iter().find(is_drawn).unwrap();
        step(self);
    }

    fn on_list<T>(&mut self, act: fn(&mut Rig, usize) -> T) {
        let index = self.rng.usize(..self.rig.lists.flights.len().max(1));
        act(&mut self.rig, index);
    }

    fn on_flight<T>(&mut self, act: fn(&mut Rig, usize) -> T) {
        let index = self.rng.usize(..self.rig.flights.len().max(1));
        act(&mut self.rig, index);
    }

    fn on_call<T>(&mut self, act: fn(&mut Rig, usize) -> T) {
        let index = self.rng.usize(..self.rig.own.len().max(1));
        act(&mut self.rig, index);
    }

    fn count(&mut self, kind: &'static str, is_local: bool) {
        let is_watched = self.rig.own.iter().any(|call| call.is_open());
        *self.answered.entry((kind, is_watched)).or_default() += usize::from(is_local);
    }

    fn any_caller(&mut self) -> Caller {
        if self.rng.u8(..32) == 0 {
            Caller::Other
        } else {
            Caller::Operator
        }
    }

    fn start_list(&mut self) {
        let call = match self.rng.u8(..8) {
            0 => any_list(&mut self.rng),
            _ => *self.rng.choice(&self.lists).unwrap(),
        };
        let caller = self.any_caller();
        let is_local = self.rig.lists.flights.len() < 3 && self.rig.start_list(call, caller);
        self.count("list", is_local);
    }

    fn start_call(&mut self) {
        let (name, value) = (self.rng.usize(..NAMES), self.rng.u8(..2));
        let call = match self.rng.u8(..20) {
            0 => Call::new(GENERATED, Op::Generate),
            1 => Call::new(name, Op::DeleteAll),
            2 => Call::new(name, Op::Delete),
            3 => Call::new(name, Op::Apply(value)),
            4 => Call::new(name, Op::DryRun(value)),
            5..10 => Call::new(name, Op::Get),
            _ => *self.rng.choice(&self.calls).unwrap(),
        };
        let caller = self.any_caller();
        let is_local = self.rig.flights.len() < 2 && self.rig.start(call, caller);
        self.count(kind(call), is_local);
    }

    /// Sends all its habits, each with nothing in between. Returns whether all were local.
    fn pass(&mut self) -> bool {
        let mut is_quiet = true;
        for call in self.calls.clone() {
            let is_local = self.rig.send(call).is_none();
            self.count(kind(call), is_local);
            is_quiet &= is_local;
        }
        for call in self.lists.clone() {
            self.rig.server.skip_version();
            let is_local = self.rig.list(call).is_none();
            self.count("list", is_local);
            is_quiet &= is_local;
        }
        is_quiet
    }

    fn reconcile(&mut self) {
        self.pass();
    }

    /// Lets replays come about, for the faults to find.
    fn calm(&mut self) {
        for _ in 0..self.rng.u8(2..8) {
            self.pass();
            self.rig.pass_with(SECOND / 2, Rig::settle);
        }
    }

    fn interfere(&mut self) {
        let ops = [
            Op::Apply(self.rng.u8(..2)),
            Op::SetStatus(self.rng.u8(..2)),
            Op::Relabel,
            Op::Relabel,
            Op::Delete,
            Op::Create,
        ];
        let (name, op) = (self.rng.usize(..=GENERATED), self.rng.choice(ops).unwrap());
        self.rig.interfere(name, op);
    }

    /// One that may come from a cache that lags.
    fn relay_list(&mut self) {
        let queries = ["", "labelSelector=mine%3Dtrue", "fieldSelector=mine%3Dtrue"];
        let (query, scope) = (
            self.rng.choice(queries).unwrap(),
            self.rng.bool().then_some(0),
        );
        self.rig
            .relay_list(View::default(), scope, query, self.rng.usize(..3));
    }

    fn rest(&mut self) {
        let seconds = self.rng.choice([6, 6, 12, 12, 35, 71]).unwrap();
        self.rig.pass_with(seconds * SECOND, Rig::answer_calls);
    }

    fn pause(&mut self) {
        let time = self.rng.choice([2, 60]).unwrap() * SECOND;
        let name = self.rng.usize(..NAMES);
        self.rig.pause(time, |rig| rig.interfere(name, Op::Relabel));
        self.start_list();
        self.rig.keep_deadlines();
    }

    fn touch_definition(&mut self) {
        match self.rng.u8(..4) {
            _ if self.rig.group != CUSTOM => {}
            0 => self.rig.redefine(),
            1 => self.rig.relay_definition(),
            _ => self.rig.write_definition(self.rng.bool()),
        }
    }

    /// Ends every fault and lets everything arrive. Then all the habits must come to be local.
    fn converge(&mut self) {
        let rig = &mut self.rig;
        rig.etcd_lost = None;
        rig.finish_definition_write();
        rig.lists.flights.clear();
        while !rig.flights.is_empty() {
            rig.land(0);
            rig.reply(0);
        }
        rig.cut_own_calls();
        rig.pass_with(700 * SECOND, Rig::settle);
        (0..NAMES).for_each(|name| rig.interfere(name, Op::Create));
        // A 409 shows no version, so it can't tell that such a list merely does not select its object.
        if (self.lists.iter()).any(|list| matches!(list.selection, Selection::ByField(_))) {
            self.calls.retain(|call| call.op != Op::Create);
        }
        let is_quiet = |_| {
            self.rig.pass_with(SECOND / 2, Rig::settle);
            self.pass()
        };
        assert!((0..12).any(is_quiet), "some are still forwarded");
    }
}

fn kind(call: Call) -> &'static str {
    if call.op.is_write() { "write" } else { "read" }
}

fn any_list(rng: &mut fastrand::Rng) -> ListCall {
    let selections = [
        Selection::All,
        Selection::Labelled(rng.bool()),
        Selection::ByField(rng.bool()),
        Selection::ByField(rng.bool()),
    ];
    ListCall {
        namespace: rng.choice([None, Some(0), Some(0), Some(2)]).unwrap(),
        selection: rng.choice(selections).unwrap(),
        view: View {
            is_v2: rng.u8(..4) == 0,
            is_metadata: rng.u8(..4) == 0,
        },
    }
}

/// One that changes nothing when it is repeated.
fn steady_call(name: usize, rng: &mut fastrand::Rng) -> Call {
    let ops = [
        Op::Apply(0),
        Op::SetStatus(0),
        Op::SetExtra,
        Op::Create,
        Op::Delete,
        Op::Get,
    ];
    Call::new(name, rng.choice(ops).unwrap())
}

/// Plays a world. If it fails, plays it again aloud.
fn play(seed: u64, steps: usize, then: impl Fn(&mut World)) -> World {
    let run = |is_telling| {
        let mut world = World::new(seed, is_telling);
        let story = AssertUnwindSafe(|| {
            (0..steps).for_each(|_| world.step());
            then(&mut world);
        });
        catch_unwind(story).map(|()| world)
    };
    let world = run(false).or_else(|_| run(true));
    world.unwrap_or_else(|_| panic!("seed {seed}"))
}

fn seeds() -> u64 {
    std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
}

#[test]
fn no_replay_is_older_than_what_has_passed_through_or_than_max_stale() {
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in 0..seeds() {
        for (kind, count) in play(seed, STEPS, |_| {}).answered {
            *counts.entry(kind).or_default() += count;
        }
    }
    println!("answers by kind, and whether watched: {counts:?}");
    // An engine that forwarded everything would keep every promise.
    assert_eq!(counts.len(), 6);
    assert!(counts.values().all(|count| *count >= 100), "{counts:?}");
}

#[test]
fn every_habit_is_local_again_once_things_are_quiet() {
    for seed in 0..seeds() / 3 {
        let Settings {
            max_stale,
            max_bytes,
            ..
        } = World::new(seed, false).rig.settings;
        if max_stale.is_some() && max_bytes >= 1 << 20 {
            play(seed, STEPS / 2, World::converge);
        }
    }
}
