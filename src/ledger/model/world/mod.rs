//! An operator, the network, two watches and other writers, each moving at its own pace.

mod requests;
mod streams;

use std::time::{Duration, Instant};

use super::{
    knowledge::Knowledge,
    server::{NAMES, Op, Server, Stored},
    wire::Call,
};
use crate::{
    api::{Version, resource::Resource},
    ledger::{Caller, Ledger, ResourceKey, Settings, Ticket, WatchId, holds::LANDING_TIME},
};

const MAX_AGE: Duration = Duration::from_secs(3600);
const OWN: WatchId = WatchId(1);

type Checked = Result<(), String>;

struct Flight {
    call: Call,
    /// `None` once the proxy has given up on it. It can still land.
    ticket: Option<Ticket>,
    /// The reply, and the moment that it was made.
    result: Option<(u16, Stored, Version)>,
}

pub struct World {
    rng: fastrand::Rng,
    now: Instant,
    server: Server,
    ledger: Ledger,
    max_bytes: usize,
    resource: ResourceKey,
    has_status: bool,
    operator_watches_metadata: bool,
    /// What the operator keeps sending, and how often each kind of step comes up.
    habits: Vec<Call>,
    weights: [u32; 10],
    flights: Vec<Flight>,
    /// How far each watch has come. The proxy's own may be down.
    own_watch: Option<Version>,
    operator_watch: Version,
    knowledge: [Knowledge; NAMES],
    unknown_until: [Option<Instant>; NAMES],
    forwarded: Vec<(Call, Instant)>,
    steps: Vec<String>,
    pub answered: Vec<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let max_bytes = if seed % 8 == 7 { 4096 } else { 1 << 20 };
        let mut world = Self {
            now: Instant::now(),
            server: Server::default(),
            ledger: Ledger::new(Settings {
                max_age: MAX_AGE,
                max_bytes,
                observe_only: false,
                seed,
            }),
            max_bytes,
            resource: ResourceKey::new(Resource {
                group: "test",
                plural: "things",
            }),
            has_status: rng.bool(),
            operator_watches_metadata: rng.u8(..4) == 0,
            habits: Vec::new(),
            weights: [60, 100, 100, 2, 60, 60, 12, 6, 2, 1].map(|most| rng.u32(most / 8..=most)),
            flights: Vec::new(),
            own_watch: None,
            operator_watch: 0,
            knowledge: Default::default(),
            unknown_until: Default::default(),
            forwarded: Vec::new(),
            steps: Vec::new(),
            answered: Vec::new(),
            rng,
        };
        world.server.execute(0, Op::Create);
        world.habits = (0..world.rng.usize(1..5))
            .map(|_| world.any_call())
            .collect();
        world
    }

    pub fn recent_steps(&self) -> String {
        self.steps[self.steps.len().saturating_sub(60)..].join("\n")
    }

    pub fn step(&mut self) -> Checked {
        let mut ticket = self.rng.u32(..self.weights.iter().sum::<u32>());
        let kind = self.weights.iter().position(|weight| {
            ticket
                .checked_sub(*weight)
                .map(|rest| ticket = rest)
                .is_none()
        });
        let flight = self.rng.usize(..self.flights.len().max(1));
        match kind.unwrap() {
            0 if self.flights.len() < 3 => {
                let call = if self.rng.u8(..16) == 0 {
                    self.any_call()
                } else {
                    *self.rng.choice(&self.habits).unwrap()
                };
                let caller = if self.rng.u8(..32) == 0 {
                    Caller::Other
                } else {
                    Caller::Own
                };
                self.send(call, caller)?;
            }
            0 | 1 => self.land(flight),
            2 => self.reply(flight),
            3 => self.lose(flight),
            4 => self.advance_own_watch(),
            5 => self.advance_operator_watch(),
            6 => self.interfere(),
            7 => self.list(),
            8 => self.pass_time(
                self.rng
                    .clone()
                    .choice([LANDING_TIME, LANDING_TIME, MAX_AGE / 2])
                    .unwrap(),
            ),
            _ => {
                self.steps.push("the own watch breaks".into());
                self.own_watch = None;
                self.ledger.watch_lost(OWN);
            }
        }
        let bytes = self.ledger.usage().bytes;
        if bytes > self.max_bytes && self.flights.is_empty() {
            Err(format!("the ledger holds {bytes} bytes"))
        } else {
            Ok(())
        }
    }

    /// Lets everything arrive, then repeats one request with nothing in between.
    pub fn converge(&mut self) -> Checked {
        let mut call = self.habits[0];
        // Without whole objects from anywhere, a raised version cannot be told from a change.
        call.wants_metadata &= self.has_status;
        if matches!(call.op, Op::Append | Op::DeleteAll) || self.max_bytes < 1 << 20 {
            call = Call {
                op: Op::Get,
                ..call
            };
        }
        self.pass_time(LANDING_TIME);
        self.drain();
        self.server.execute(call.name, Op::Delete);
        self.server.execute(call.name, Op::Create);
        self.drain();
        if let Op::Put(spec, _) = call.op {
            call.op = Op::Put(
                spec,
                self.server.execute(call.name, Op::Apply(spec)).1.version,
            );
        }
        for _ in 0..=4 {
            if self.send(call, Caller::Own)? {
                return Ok(());
            }
            self.drain();
        }
        Err(format!("{call:?} is still forwarded"))
    }

    fn drain(&mut self) {
        while !self.flights.is_empty() {
            self.land(0);
            self.reply(0);
        }
        while self.own_watch != Some(self.server.version()) {
            self.advance_own_watch();
        }
    }

    fn any_call(&mut self) -> Call {
        let (name, value) = (
            usize::from(self.rng.u8(..4) == 0),
            u8::from(self.rng.u8(..4) == 0),
        );
        let op = match self.rng.u8(..22) {
            0..3 => Op::Apply(value),
            3..6 => Op::Bump(value),
            6..8 => Op::Settle(value),
            8..10 => Op::Append,
            10..12 => Op::Put(value, 0),
            12..14 => Op::SetStatus(value),
            14..16 => Op::DryRun(value),
            16..18 => Op::Create,
            18 => Op::Delete,
            19 if value == 1 => Op::DeleteAll,
            _ => Op::Get,
        };
        Call {
            name,
            op,
            wants_metadata: self.rng.u8(..4) == 0,
        }
    }

    fn pass_time(&mut self, time: Duration) {
        self.steps.push(format!("{time:?} pass"));
        self.flights.retain(|flight| flight.ticket.is_some());
        self.now += time;
    }

    fn interfere(&mut self) {
        let (name, value) = (usize::from(self.rng.u8(..4) == 0), self.rng.u8(..2));
        let status = Op::SetStatus(self.rng.u8(..3));
        let ops = [
            Op::Apply(value),
            Op::Apply(value),
            Op::Bump(0),
            Op::Trim,
            Op::Trim,
            Op::Relabel,
            Op::Delete,
            Op::Create,
            status,
            status,
        ];
        let op = if self.rng.u8(..40) == 0 {
            Op::BeginDeletion
        } else {
            self.rng.choice(ops).unwrap()
        };
        let result = self.server.execute(name, op);
        self.steps
            .push(format!("another writer: {op:?} on {name} gives {result:?}"));
    }
}
