//! Seeded worlds in which an operator, the network, other writers and faults move in any order.
//! The rig checks each answer. `KUBE_HUSH_MODEL_SEEDS` sets the number of worlds.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::rig::{BUILT_IN, CUSTOM, Call, HISTORIES, Op, Picks, Rig, View};
use crate::engine::{Caller, Notice, Settings, Waited, WatchEnding};

const SEEDS: u64 = 250;
const STEPS: usize = 1000;
const NAMES: usize = 4;
/// A store that must evict. One record may take a sixteenth of it, and a dry run's has 320 bytes.
const SMALL: usize = 5400;
const SECOND: Duration = Duration::from_secs(1);
const VERIFY_INTERVAL: Duration = Duration::from_secs(30);

type Step = fn(&mut World);

/// Each kind of step, and its highest weight. A world draws each weight, and lacks some faults.
const TRAFFIC: &[(u32, Step)] = &[
    (700, World::send),
    (300, World::exchange),
    (400, World::release),
    (4, World::idle),
    (25, World::calm),
    (25, World::incident),
    (800, |w| w.on_flight(Rig::land)),
    (800, |w| w.on_flight(Rig::reply)),
    (500, |w| w.on_call(Rig::advance)),
    (150, |w| w.rig.answer_calls()),
    (300, |w| _ = w.rig.relay_event(w.informer)),
    (120, World::interfere),
    (40, World::list),
    (150, |w| w.rig.pass(SECOND / 4)),
    (60, |w| w.rig.pass_with(2 * SECOND, Rig::answer_calls)),
    (30, |w| w.rig.server.skip_version()),
    (10, |w| w.on_call(Rig::bookmark)),
];
const FAULTS: &[(u32, Step)] = &[
    (4, |w| w.on_flight(Rig::lose)),
    (15, |w| w.on_call(Rig::cut)),
    (15, |w| w.on_call(Rig::expire)),
    (20, |w| w.on_call(Rig::send_goaway)),
    (10, |w| w.rig.pass(3 * SECOND)),
    (15, World::rest),
    (12, World::pause),
    (8, World::lose_or_regain_etcd),
    (8, World::restore),
    (3, |w| w.rig.change_identity()),
    (30, World::touch_definition),
    (10, World::add_tenant),
    (60, |w| w.on_call(Rig::begin_event)),
    (6, |w| w.rig.hang_watches()),
    (10, |w| w.rig.rotate_key()),
    (10, |w| {
        w.rig
            .write_under_old_key(w.rng.usize(..w.names), w.rng.u8(..3))
    }),
    (6, |w| w.rig.lose_connection()),
    (10, World::touch_role),
    (10, World::touch_policy),
    (6, |w| w.rig.change_password()),
];

struct World {
    rig: Rig,
    rng: fastrand::Rng,
    steps: Vec<(u32, Step)>,
    faults: Vec<Step>,
    /// What the operator keeps sending, and how its informer sees objects.
    habits: Vec<Call>,
    informer: View,
    /// How many objects it has. More than two lie in several namespaces.
    names: usize,
    restores: u64,
    answered: Vec<Op>,
}

impl World {
    fn new(seed: u64, is_telling: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let settings = Settings {
            max_age: 600 * SECOND,
            verify_interval: VERIFY_INTERVAL,
            max_bytes: if seed % 8 == 7 { SMALL } else { 1 << 20 },
            observe_only: seed % 7 == 6,
            health_interval: 10 * SECOND,
            seed,
            ..Settings::for_tests()
        };
        let mut rig = Rig::new(if rng.bool() { BUILT_IN } else { CUSTOM }, settings);
        (rig.has_status, rig.speaks_http1, rig.is_telling) =
            (rng.u8(..3) > 0, rng.u8(..4) == 0, is_telling);
        rig.pings_drain = rng.u8(..3) == 0;
        rig.outside.has_other_authorizer = rng.u8(..4) == 0;
        let mut steps = TRAFFIC.to_vec();
        steps.extend(FAULTS.iter().filter(|_| rng.u8(..3) == 0));
        let faults = steps[TRAFFIC.len()..]
            .iter()
            .map(|(_, fault)| *fault)
            .collect();
        steps
            .iter_mut()
            .for_each(|(weight, _)| *weight = rng.u32(*weight / 4..=*weight));
        let names = rng.choice([1, 2, 3, 3, NAMES]).unwrap();
        let (habits, informer, answered) = Default::default();
        let mut world = Self {
            rig,
            rng,
            steps,
            faults,
            habits,
            informer,
            names,
            restores: 0,
            answered,
        };
        (0..NAMES).for_each(|name| world.rig.interfere(name, Op::Create));
        world.informer = world.any_view();
        world.habits = (0..names + world.rng.usize(..3))
            .map(|at| world.any_call(at % names))
            .collect();
        // One check speaks for another only where their requests are alike.
        if seed % 3 == 2 {
            let example = world.habits[0];
            world.habits = (0..names).map(|name| Call { name, ..example }).collect();
        }
        if seed % 5 == 4 {
            world.restore_after_first_pass();
        }
        world
    }

    fn step(&mut self) {
        let mut draw = self
            .rng
            .u32(..self.steps.iter().map(|(weight, _)| weight).sum::<u32>());
        let is_drawn = |(weight, _): &&(u32, Step)| {
            draw.checked_sub(*weight).map(|rest| draw = rest).is_none()
        };
        let (_, step) = self.steps.iter().find(is_drawn).unwrap();
        step(self);
    }

    fn on_flight<T>(&mut self, act: fn(&mut Rig, usize) -> T) {
        let index = self.rng.usize(..self.rig.flights.len().max(1));
        act(&mut self.rig, index);
    }

    fn on_call<T>(&mut self, act: fn(&mut Rig, usize) -> T) {
        let index = self.rng.usize(..self.rig.own.len().max(1));
        act(&mut self.rig, index);
    }

    fn send(&mut self) {
        let name = self.rng.usize(..self.names);
        let call = if self.rng.u8(..16) == 0 {
            self.any_call(name)
        } else {
            *self.rng.choice(&self.habits).unwrap()
        };
        let caller = if self.rng.u8(..32) == 0 {
            Caller::Other
        } else {
            Caller::Operator
        };
        if self.rig.flights.len() + self.rig.held.len() < 3 && self.rig.begin(call, caller) {
            self.answered.push(call.op);
        }
    }

    fn release(&mut self) {
        if self.rig.held.is_empty() {
            return;
        }
        let index = self.rng.usize(..self.rig.held.len());
        let op = self.rig.held[index].call.op;
        let waited = match self.rng.u8(..16) {
            0 => Waited::Lagging,
            _ => Waited::Drained,
        };
        if self.rig.release(index, waited) {
            self.answered.push(op);
        }
    }

    /// A whole exchange, with nothing in between.
    fn exchange(&mut self) {
        let call = *self.rng.choice(&self.habits).unwrap();
        self.complete(call);
    }

    fn complete(&mut self, call: Call) {
        if self.rig.send(call).is_none() {
            self.answered.push(call.op);
        }
    }

    fn reconcile(&mut self) {
        self.habits
            .clone()
            .into_iter()
            .for_each(|call| self.complete(call));
    }

    /// Lets proofs come about, for the faults to find.
    fn calm(&mut self) {
        for _ in 0..self.rng.u8(1..4) {
            self.reconcile();
            self.rig.pass_with(SECOND / 2, Rig::settle);
        }
    }

    /// The operator keeps its pace past the verify interval, and one fault comes meanwhile.
    fn idle(&mut self) {
        self.calm();
        let fault = self.rng.choice(self.faults.clone());
        let [fault_at, change_at, status_at] = [4, 24, 8].map(|most| self.rng.u8(..most));
        for round in 0..12 {
            self.rig.pass_with(VERIFY_INTERVAL / 7, Rig::settle);
            if round == fault_at {
                fault.unwrap_or(Self::interfere)(self);
            }
            if round == change_at {
                self.interfere();
            }
            if round == status_at {
                self.rig
                    .interfere(self.rng.usize(..self.names), Op::SetStatus(3));
            }
            self.reconcile();
        }
    }

    fn touch_role(&mut self) {
        self.rig.set_revoked(!self.rig.outside.is_revoked());
        if self.rng.u8(..4) == 0 {
            self.rig.relay_binding();
        }
    }

    fn touch_policy(&mut self) {
        if self.rig.outside.has_policy() {
            return self.rig.remove_policy();
        }
        let picks = self.rng.choice([Picks::Namespace, Picks::Object]).unwrap();
        self.rig
            .deny(*self.rng.choice(&self.habits).unwrap(), picks);
        if self.rng.u8(..4) == 0 {
            self.rig.relay_policy();
        }
    }

    /// Faults and changes come together, and then calls are answered while no event arrives.
    fn incident(&mut self) {
        for _ in 0..self.rng.u8(2..6) {
            let fault = self
                .rng
                .choice(self.faults.clone())
                .filter(|_| self.rng.u8(..3) > 0);
            fault.unwrap_or(Self::interfere)(self);
        }
        for seconds in [0, 1, 6] {
            self.rig.pass_with(seconds * SECOND, Rig::answer_calls);
            self.reconcile();
        }
    }

    /// The operator gets another object, which may widen its watches.
    fn add_tenant(&mut self) {
        if self.names < NAMES {
            let call = self.any_call(self.names);
            self.names += 1;
            self.habits.push(call);
            self.complete(call);
        }
    }

    fn any_view(&mut self) -> View {
        View {
            is_v2: self.rng.u8(..3) == 0,
            is_metadata: self.rng.u8(..4) == 0,
        }
    }

    fn any_call(&mut self, name: usize) -> Call {
        let value = u8::from(self.rng.u8(..4) == 0);
        let op = match self.rng.u8(..30) {
            0..3 => Op::Apply(value),
            3..6 => Op::Bump(value),
            6..8 => Op::Settle(value),
            8..10 => Op::Append,
            10..12 => Op::Put(value, 0),
            12..14 => Op::SetStatus(value),
            14..16 => Op::SetPhase(value),
            16..18 => Op::DryRun(value),
            18..21 => Op::Create,
            21..23 => Op::SetExtra,
            23..25 => Op::Delete,
            25 if value == 1 => Op::DeleteAll,
            26..28 => Op::Refer,
            _ => Op::Get,
        };
        let (mut call, view) = (Call::new(name, op), self.any_view());
        call.view = View {
            is_v2: call.view.is_v2 || view.is_v2,
            ..view
        };
        call
    }

    fn interfere(&mut self) {
        if self.rng.bool() {
            return self.undo_habit();
        }
        let (apply, status) = (Op::Apply(self.rng.u8(..2)), Op::SetStatus(self.rng.u8(..3)));
        let phase = Op::SetPhase(self.rng.u8(..3));
        let ops = [
            apply,
            apply,
            Op::Bump(0),
            Op::Trim,
            Op::Trim,
            Op::Relabel,
            Op::Delete,
            Op::Create,
            Op::Create,
            status,
            status,
            phase,
        ];
        let op = if self.rng.u8(..60) == 0 {
            Op::BeginDeletion
        } else {
            self.rng.choice(ops).unwrap()
        };
        self.rig.interfere(self.rng.usize(..self.names), op);
    }

    /// A rival wants the opposite of what the operator does.
    fn undo_habit(&mut self) {
        let Call { name, op, .. } = *self.rng.choice(&self.habits).unwrap();
        let opposite = match op {
            Op::SetStatus(value) => Op::SetStatus(value + 1),
            Op::SetPhase(value) => Op::SetPhase(value + 1),
            Op::Append => Op::Trim,
            Op::Create => Op::Delete,
            Op::Delete | Op::DeleteAll => Op::Create,
            _ => Op::Apply(2),
        };
        self.rig.interfere(name, opposite);
    }

    fn list(&mut self) {
        // The engine can evaluate the second of these, and has to learn what the third leaves out.
        let query = self
            .rng
            .choice(["", "labelSelector=mine%3Dtrue", "fieldSelector=mine%3Dtrue"]);
        let (view, scope) = (self.any_view(), self.rng.bool().then_some(0));
        self.rig
            .relay_list(view, scope, query.unwrap(), self.rng.usize(..3));
    }

    fn rest(&mut self) {
        let seconds = self.rng.choice([6, 6, 12, 12, 71, 71, 320]).unwrap();
        self.rig.pass_with(seconds * SECOND, Rig::answer_calls);
    }

    /// The repair may well be the first thing that is read afterwards.
    fn pause(&mut self) {
        let time = self.rng.choice([2, 60]).unwrap() * SECOND;
        let name = self.rng.usize(..self.names);
        self.rig.pause(time, |rig| rig.interfere(name, Op::Trim));
        self.send();
        self.release();
        self.rig.keep_deadlines();
    }

    fn lose_or_regain_etcd(&mut self) {
        self.rig.etcd_lost = self.rig.etcd_lost.xor(Some(self.rig.now));
    }

    fn restore(&mut self) {
        self.restores += 1;
        if self.restores < HISTORIES {
            self.rig.restore(self.rng.usize(1..20));
            (0..self.rng.choice([0, 100]).unwrap()).for_each(|_| self.rig.server.skip_version());
        }
    }

    /// No watch runs yet that could notice it.
    fn restore_after_first_pass(&mut self) {
        (0..1000).for_each(|_| self.rig.server.skip_version());
        (0..self.names).for_each(|name| self.rig.interfere(name, Op::Delete));
        self.reconcile();
        self.restores += 1;
        self.rig.restore(self.rig.server.log.len() - NAMES);
    }

    fn touch_definition(&mut self) {
        match self.rng.u8(..8) {
            _ if self.rig.group != CUSTOM => {}
            0 => self.rig.redefine(),
            1 => self.rig.relay_definition(),
            2 | 3 => {
                self.rig.redefine();
                self.rig.put_definition_in_force();
            }
            4 => self.rig.write_definition(self.rng.bool()),
            _ => {
                self.rig.write_definition(false);
                self.rig.write_definition(self.rng.u8(..3) == 0);
                self.rig.finish_definition_write();
            }
        }
    }

    /// Ends every fault and lets everything arrive. Then one request is repeated with nothing in between.
    fn converge(&mut self) {
        let mut call = self.habits[0];
        // Without whole objects from anywhere, a raised version cannot be told from a change.
        call.view.is_metadata &= !matches!(call.op, Op::Bump(_));
        if matches!(call.op, Op::Append | Op::DeleteAll | Op::Put(..)) {
            call.op = Op::Get;
        }
        let rig = &mut self.rig;
        rig.etcd_lost = None;
        rig.set_revoked(false);
        rig.remove_policy();
        rig.held.clear();
        rig.finish_definition_write();
        while !rig.flights.is_empty() {
            rig.land(0);
            rig.reply(0);
        }
        rig.cut_own_calls();
        rig.pass_with(700 * SECOND, Rig::settle);
        [Op::Delete, Op::Create]
            .into_iter()
            .for_each(|op| rig.interfere(call.name, op));
        // The first of these may change the object, and the next two start the watch.
        for _ in 0..3 {
            rig.send(call);
            rig.pass_with(SECOND, Rig::settle);
        }
        let is_local = |_| rig.send(call).inspect(|_| rig.settle()).is_none();
        let is_local = (0..4).any(is_local);
        let usage = rig.engine.usage();
        assert!(is_local, "{call:?} is still forwarded: {usage:?}");
    }
}

/// Plays a world. If it fails, plays it again aloud.
fn play(seed: u64, steps: usize, then: impl Fn(&mut World)) -> World {
    let run = |is_telling| {
        let mut world = World::new(seed, is_telling);
        for step in 0..steps {
            catch_unwind(AssertUnwindSafe(|| world.step())).map_err(|_| step)?;
        }
        catch_unwind(AssertUnwindSafe(|| then(&mut world))).map_err(|_| steps)?;
        Ok::<_, usize>(world)
    };
    run(false)
        .or_else(|_| run(true))
        .unwrap_or_else(|step| panic!("seed {seed}, step {step}"))
}

fn seeds() -> u64 {
    std::env::var("KUBE_HUSH_MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
}

#[test]
fn no_answer_is_wrong_whatever_the_order_of_events() {
    let seeds = seeds();
    let mut counts = BTreeMap::<String, usize>::new();
    let mut count = |name: String| {
        *counts
            .entry(name.split(['(', ' ']).next().unwrap().into())
            .or_default() += 1
    };
    for seed in 0..seeds {
        let World { rig, answered, .. } = play(seed, STEPS, |_| {});
        answered.iter().for_each(|op| count(format!("{op:?}")));
        for notice in &rig.notices {
            count(match notice {
                Notice::StreamEnded(WatchEnding::Planned) => "Handover".into(),
                notice => format!("{notice:?}"),
            });
        }
        let relists = rig
            .asked
            .iter()
            .filter(|target| target.contains("limit=") && !target.ends_with("limit=1"));
        relists.for_each(|_| count("Relist".into()));
        (0..rig.engine.usage().evictions).for_each(|_| count("Eviction".into()));
    }
    println!("{} steps: {counts:?}", seeds as usize * STEPS);
    // An engine that forwarded everything, or a world without faults, would keep every promise.
    let answers =
        "Apply Bump Create Delete DryRun Get Put Refer SetExtra SetPhase SetStatus Settle";
    let events = "Eviction Handover Mismatch Paused ProofsDropped Relist Unhealthy";
    for name in answers.split(' ').chain(events.split(' ')) {
        assert!(
            counts
                .get(name)
                .is_some_and(|count| *count as u64 >= seeds / 10),
            "{name}: {counts:?}"
        );
    }
}

#[test]
fn a_repeat_is_local_again_once_things_are_quiet() {
    for seed in (0..seeds() / 4).filter(|seed| !World::new(*seed, false).rig.settings.observe_only)
    {
        play(seed, STEPS / 2, World::converge);
    }
}
