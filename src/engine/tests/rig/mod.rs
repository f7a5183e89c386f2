//! A driver with a model apiserver, a network and a clock, each of which moves only when told to.
//! It checks every local answer against the apiserver's whole history, and panics on a wrong one.

mod definition;
mod knowledge;
mod lag;
mod lists;
mod oracle;
mod outside;
mod own;
mod relayed;
mod requests;
mod server;
mod wire;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use definition::Definition;
use knowledge::Knowledge;
use lag::Held;
use lists::Lists;
pub use lists::{ListCall, Selection};
use outside::Outside;
pub use outside::Picks;
use own::OwnCall;
use requests::Flight;
use server::Moment;
pub use server::{HISTORIES, Op, Server};
pub use wire::{Call, DEFINITIONS, Sent, View, event};

use crate::engine::{Effect, Engine, Notice, Policy, Settings, rules::sync::PAUSE};

pub const CUSTOM: &str = "example.com";
pub const BUILT_IN: &str = "apps";

/// Notes a step, for the story of a failure.
macro_rules! note {
    ($rig:expr, $($line:tt)*) => {
        if $rig.is_telling {
            println!($($line)*);
        }
    };
}
use note;

pub struct Rig {
    pub engine: Engine,
    pub settings: Settings,
    pub server: Server,
    pub now: Instant,
    /// A built-in kind's watch can resume, and a custom one's CRD can change.
    pub group: &'static str,
    pub has_status: bool,
    pub speaks_http1: bool,
    /// Whether RBAC allows a watch to start. One that is open outlives the right.
    pub may_watch: bool,
    was_refused: bool,
    pub is_telling: bool,
    /// Whether a pong comes behind every event so far. If not, the watch cache itself lags.
    pub pings_drain: bool,
    pub held: Vec<Held>,
    pub flights: Vec<Flight>,
    pub lists: Lists,
    pub own: Vec<OwnCall>,
    /// The targets of all the engine's own requests so far.
    pub asked: Vec<String>,
    pub notices: Vec<Notice>,
    /// Since when the apiserver behind the own requests has been cut off from etcd.
    pub etcd_lost: Option<Instant>,
    definition: Definition,
    pub outside: Outside,
    lost_connections: u64,
    pub identity: u64,
    /// The version that the operator's own watch has reached.
    relayed: u64,
    /// When the last change was made that its watch has shown and that someone else made.
    shown: Moment,
    /// The versions that someone else has written.
    foreign: Vec<u64>,
    seen: BTreeMap<usize, Seen>,
    /// The version, the time of sending and the moment of the engine's last lists.
    listed: Vec<(u64, Instant, Moment)>,
    /// The moments that had been reached by some times.
    timeline: Vec<(Instant, Moment)>,
}

/// When a request was sent, as whom, and under which generation of the CRD it landed.
#[derive(Clone, Copy)]
struct Circumstances {
    sent: Instant,
    identity: u64,
    generation: u64,
}

/// What the oracle keeps of one object.
#[derive(Default)]
struct Seen {
    knowledge: Knowledge,
    unknown_until: Option<Instant>,
    /// When the last write whose reply was lost landed.
    lost_write: Moment,
    /// The requests that the apiserver has answered.
    forwarded: Vec<(Call, Circumstances)>,
    /// The last change that the proxy had no hand in, or lost sight of.
    foreign_change: Moment,
    /// In observe mode, the forwards that such a change could have proved wrong.
    doubtful: usize,
}

impl Rig {
    pub fn new(group: &'static str, settings: Settings) -> Self {
        let (now, policy) = (
            Instant::now(),
            Policy {
                cache_reads: true,
                ..Policy::default()
            },
        );
        Self {
            engine: Engine::new(settings, policy, now),
            settings,
            server: Server::new(),
            now,
            group,
            has_status: true,
            speaks_http1: false,
            may_watch: true,
            was_refused: false,
            is_telling: true,
            pings_drain: false,
            held: Vec::new(),
            flights: Vec::new(),
            lists: Lists::default(),
            own: Vec::new(),
            asked: Vec::new(),
            notices: Vec::new(),
            etcd_lost: None,
            definition: Definition::default(),
            outside: Outside::default(),
            lost_connections: 0,
            identity: 0,
            relayed: 0,
            shown: 0,
            foreign: Vec::new(),
            seen: BTreeMap::new(),
            listed: Vec::new(),
            timeline: Vec::new(),
        }
    }

    fn enter<T>(&mut self, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        self.now += Duration::from_micros(1);
        self.engine.identity(self.identity, self.now);
        self.engine
            .lost_connections(self.lost_connections, self.now);
        let result = input(&mut self.engine, self.now);
        for effect in self.engine.effects() {
            note!(self, "    {effect:?}");
            match effect {
                Effect::Send(call) => self.accept(call),
                Effect::Cancel(id) => self.own.retain(|call| call.id != id),
                Effect::HandBack(_) => unreachable!("there is no Lease"),
                Effect::Tell(notice) => {
                    self.check_notice(&notice);
                    self.notices.push(notice);
                }
            }
        }
        let bytes = self.engine.usage().bytes;
        assert!(
            bytes <= self.settings.max_bytes,
            "the store holds {bytes} bytes"
        );
        result
    }

    /// Lets time pass with the engine ticking, and calls `meanwhile` after each tick.
    pub fn pass_with(&mut self, time: Duration, meanwhile: impl Fn(&mut Self)) {
        note!(self, "{time:?} pass");
        let end = self.now + time;
        while self.now < end {
            self.timeline.push((self.now, self.server.moment));
            self.now = end.min(self.now + PAUSE * 9 / 10);
            self.keep_deadlines();
            self.enter(Engine::tick);
            meanwhile(self);
        }
    }

    pub fn pass(&mut self, time: Duration) {
        self.pass_with(time, |_| {});
    }

    /// The process stands still, and the cluster does not.
    pub fn pause(&mut self, time: Duration, meanwhile: impl FnOnce(&mut Self)) {
        note!(self, "a pause of {time:?}");
        self.timeline.push((self.now, self.server.moment));
        self.now += time;
        self.forget_late_flights();
        meanwhile(self);
        let moment = self.server.moment;
        self.streams().for_each(|stream| stream.owed = moment);
    }

    /// A moment that had been reached by `time`.
    fn moment_at(&self, time: Instant) -> Moment {
        let entry = self.timeline.iter().rfind(|(own, _)| *own <= time);
        entry.map_or(0, |(_, moment)| *moment)
    }

    /// What the apiserver does on time, whatever the network does.
    pub fn keep_deadlines(&mut self) {
        self.forget_late_flights();
        self.keep_definition_deadlines();
    }

    /// Somebody else writes, past the proxy.
    pub fn interfere(&mut self, name: usize, op: Op) {
        let before = self.server.version;
        let result = self.server.execute(name, op);
        self.foreign.extend(before + 1..=self.server.version);
        note!(self, "another writer: {op:?} on {name} gives {result:?}");
        self.seen.entry(name).or_default().foreign_change = self.server.moment;
    }

    pub fn change_identity(&mut self) {
        note!(self, "the identity changes");
        self.identity += 1;
    }

    /// The apiserver restarts on an etcd that lacks the last changes.
    pub fn restore(&mut self, changes: usize) {
        self.server.restore(changes);
        note!(self, "etcd is restored to {}", self.server.version);
        (self.relayed, self.listed) = (self.server.version, Vec::new());
        self.foreign.clear();
        self.blame_all();
        self.cut_own_calls();
    }

    fn blame_all(&mut self) {
        self.server.moment += 1;
        for name in self.server.names() {
            self.seen.entry(name).or_default().foreign_change = self.server.moment;
        }
    }
}
