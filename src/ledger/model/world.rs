//! An operator, the network, two watches and other writers, each moving at its own pace.

use std::time::{Duration, Instant};

use http::{HeaderMap, Method, StatusCode};

use super::{
    knowledge::Knowledge,
    server::{Change, NAMES, Op, Server, Stored},
    wire::{self, COLLECTION, Call},
};
use crate::{
    api::{
        Version,
        event::EventKind,
        list::ListEnd,
        media::Encoding::Json,
        object::{Origin, Shape, Shown},
        reply::Reply,
        resource::Resource,
        route::Route,
    },
    ledger::{holds::LANDING_TIME, *},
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

    /// Returns whether it was answered locally.
    fn send(&mut self, mut call: Call, caller: Caller) -> Result<bool, String> {
        if let Op::Put(spec, 0) = call.op {
            call.op = Op::Put(
                spec,
                self.server
                    .at(call.name, self.operator_watch)
                    .version
                    .max(1),
            );
        }
        let sent = call.send();
        let route = Route::parse(&sent.method, &sent.path, sent.query);
        let incoming = Incoming {
            method: &sent.method,
            path: &sent.path,
            route: &route,
            headers: &sent.headers,
            body: Some(&sent.body),
            caller,
        };
        let policy = Policy {
            cache_reads: true,
            ..Policy::default()
        };
        match self.ledger.decide(&policy.classify(incoming), self.now) {
            Verdict::Answer(answer) => {
                self.steps
                    .push(format!("{call:?} is answered with {:?}", answer.body()));
                self.answered
                    .push(format!("{:?}", call.op).split('(').next().unwrap().into());
                self.check(call, caller, &answer).map(|()| true)
            }
            Verdict::Forward(reason, ticket) => {
                self.steps
                    .push(format!("{call:?} is forwarded: {reason:?}"));
                self.flights.push(Flight {
                    call,
                    ticket: Some(ticket),
                    result: None,
                });
                Ok(false)
            }
        }
    }

    fn check(&self, call: Call, caller: Caller, answer: &Answer) -> Checked {
        let reaches = |other: Call| {
            other.op == Op::DeleteAll || other.name == call.name && other.op.is_write()
        };
        let is_young = |(other, at): &(Call, Instant)| *other == call && self.now - *at <= MAX_AGE;
        let promises = [
            (caller == Caller::Own, "another caller was answered"),
            (self.own_watch.is_some(), "no watch is running"),
            (
                !self.flights.iter().any(|flight| reaches(flight.call)),
                "a write is in flight",
            ),
            (
                self.unknown_until[call.name].is_none_or(|until| self.now >= until),
                "an outcome is unknown",
            ),
            (
                self.forwarded.iter().rev().any(is_young),
                "the request was not forwarded within the maximum age",
            ),
            (
                self.knowledge[call.name].admits(
                    &self.server,
                    call,
                    answer.head.code.as_u16(),
                    &answer.body(),
                ),
                "the answer was right at no moment that the proxy could believe in",
            ),
        ];
        promises
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, fault)| Err(fault.to_string()))
    }

    fn land(&mut self, index: usize) {
        let Some(flight) = self
            .flights
            .get_mut(index)
            .filter(|flight| flight.result.is_none())
        else {
            return;
        };
        let (code, shown) = self.server.execute(flight.call.name, flight.call.op);
        self.steps
            .push(format!("{:?} lands: {code} {shown:?}", flight.call));
        flight.result = Some((code, shown, self.server.version()));
        if flight.ticket.is_none() {
            self.flights.remove(index);
        }
    }

    fn reply(&mut self, index: usize) {
        let Some((code, shown, at)) = self.flights.get(index).and_then(|flight| flight.result)
        else {
            return;
        };
        let Flight { call, ticket, .. } = self.flights.remove(index);
        self.steps.push(format!("{call:?} gets its {code} of {at}"));
        let (ticket, body, headers) = (ticket.unwrap(), call.reply(code, shown), HeaderMap::new());
        let reply = Reply::new(
            StatusCode::from_u16(code).unwrap(),
            &headers,
            Some(body.as_bytes()),
        );
        let outcome = if self.ledger.needs_reply(&ticket) {
            Outcome::Replied(&reply)
        } else {
            Outcome::Unread(reply.code)
        };
        self.ledger.finish(ticket, outcome, self.now);
        self.forwarded.push((call, self.now));
        match (code, call.op) {
            (_, Op::DeleteAll) => self
                .knowledge
                .iter_mut()
                .for_each(|knowledge| knowledge.saw_absent(at)),
            (409, _) => self.knowledge[call.name].saw_present(at),
            (404, _) | (201, Op::DryRun(_)) | (_, Op::Delete) => {
                self.knowledge[call.name].saw_absent(at)
            }
            _ => self.knowledge[call.name].saw(at),
        }
    }

    fn lose(&mut self, index: usize) {
        let Some((ticket, flight)) = self
            .flights
            .get_mut(index)
            .and_then(|flight| Some((flight.ticket.take()?, flight)))
        else {
            return;
        };
        self.steps
            .push(format!("{:?} loses its reply", flight.call));
        self.ledger.finish(ticket, Outcome::Unknown, self.now);
        if flight.call.op.is_write() {
            self.unknown_until[flight.call.name] = Some(self.now + LANDING_TIME);
        }
        if flight.result.is_some() {
            self.flights.remove(index);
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

    fn advance_own_watch(&mut self) {
        let Some(version) = self.own_watch else {
            let form = self
                .has_status
                .then(|| Origin::new("v1", "").form(Json, Shape::Full));
            let coverage = Coverage {
                resource: self.resource.clone(),
                scope: Scope::default(),
                form,
            };
            self.ledger
                .watch_started(OWN, coverage, self.server.version(), self.now);
            self.steps
                .push(format!("the own watch starts at {}", self.server.version()));
            return self.own_watch = Some(self.server.version());
        };
        if let Some(&change) = self.server.log.get(version as usize) {
            self.deliver(
                change,
                change.after.state.is_none(),
                !self.has_status,
                Some(OWN),
            );
            self.ledger.watch_progressed(OWN, version + 1);
            self.own_watch = Some(version + 1);
        }
    }

    /// It has a label selector, so an object that loses its label seems deleted.
    fn advance_operator_watch(&mut self) {
        let Some(&change) = self.server.log.get(self.operator_watch as usize) else {
            return;
        };
        self.operator_watch += 1;
        let [was_selected, is_selected] = [change.before, change.after.state]
            .map(|state| state.is_some_and(|state| state.is_labelled));
        if was_selected || is_selected {
            self.deliver(change, !is_selected, self.operator_watches_metadata, None);
        }
    }

    fn deliver(
        &mut self,
        change: Change,
        is_deletion: bool,
        is_metadata: bool,
        watch: Option<WatchId>,
    ) {
        self.steps.push(format!(
            "watch {watch:?} shows {} at {}, deleted: {is_deletion}",
            change.name, change.after.version
        ));
        let (kind, state) = if is_deletion {
            (EventKind::Deleted, change.before)
        } else {
            (EventKind::Modified, change.after.state)
        };
        let text = wire::object(
            change.name,
            change.after.version,
            state.unwrap(),
            is_metadata,
        );
        let shown = Shown::read(text.as_bytes(), Json, &Origin::new("v1", "")).unwrap();
        self.ledger
            .saw_event(&self.resource, kind, &shown.objects()[0], watch);
        self.knowledge[change.name].saw(change.after.version);
    }

    /// It may come from a cache that is behind.
    fn list(&mut self) {
        let (at, has_selector) = (
            self.server
                .version()
                .saturating_sub(self.rng.u64(..3))
                .max(1),
            self.rng.bool(),
        );
        self.steps
            .push(format!("a list at {at}, with a selector: {has_selector}"));
        // The ledger can evaluate the first of these, and has to learn what the second leaves out.
        let selector = self
            .rng
            .choice(["labelSelector=mine%3Dtrue", "fieldSelector=mine%3Dtrue"]);
        let route = Route::parse(
            &Method::GET,
            COLLECTION,
            selector.filter(|_| has_selector).unwrap_or_default(),
        );
        let mut listing = self.ledger.begin_list(&route);
        for (name, knowledge) in self.knowledge.iter_mut().enumerate() {
            let stored = self.server.at(name, at);
            match stored
                .state
                .filter(|state| state.is_labelled || !has_selector)
            {
                Some(state) => {
                    let text = wire::object(name, stored.version, state, false);
                    let shown = Shown::read(text.as_bytes(), Json, &Origin::new("v1", "")).unwrap();
                    self.ledger.saw_item(&mut listing, &shown.objects()[0]);
                    knowledge.saw(at);
                }
                None if has_selector => knowledge.saw_unselected(at),
                None => knowledge.saw_absent(at),
            }
        }
        self.ledger.end_list(
            listing,
            &ListEnd {
                version: Some(at),
                ..ListEnd::default()
            },
        );
    }
}
