//! Every rule of the proxy, behind one door. It has no I/O, no clock and no tasks, so the proxy
//! and the model test drive the very same code. [`ledger`] has the safety argument.
//!
//! A driver moves bytes and carries out effects:
//!
//! 1. It gives each request to [`Engine::request`]. If that is to be forwarded, it gives the
//!    outcome to [`Engine::reply`], and each piece of a streamed reply to [`Engine::inspect`],
//!    **before** the caller gets it.
//! 2. After every call it carries out [`Engine::effects`], and reports what becomes of the engine's
//!    own requests to [`Engine::news`].
//! 3. It calls [`Engine::tick`] every [`TICK`], and [`Engine::identity`] before anything else.
//!
//! `now` never goes back, and keeps running while the process does not: that is how a pause shows.

mod answer;
mod cache;
mod coverage;
mod effect;
mod inspection;
mod key;
mod ledger;
mod planner;
mod reason;
mod request;
pub mod savings;
mod settings;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};

pub use answer::Answer;
pub use effect::{CallError, CallId, Effect, Get, LinkId, News, Notice, WatchEnding, WatchState};
pub use inspection::Inspection;
pub use key::ResourceKey;
pub use ledger::{Change, Mismatch, Outcome, Ticket, Usage, Verdict};
pub use reason::Reason;
pub use request::{Caller, Incoming, Policy};
pub use settings::Settings;

use crate::api::route::Route;
use key::Kinds;
use ledger::{Ledger, PAUSE, Void};
use planner::Planner;

pub const TICK: Duration = Duration::from_millis(250);

pub struct Engine {
    policy: Policy,
    ledger: Ledger,
    planner: Planner,
    identity: u64,
    last_call: Instant,
}

/// Why a request was forwarded, and why it changed its object again if it did.
pub struct Forwarded {
    pub reason: Reason,
    pub change: Option<Change>,
}

impl Engine {
    pub fn new(settings: Settings, policy: Policy, now: Instant) -> Self {
        let (ledger, planner) = (Ledger::new(settings, now), Planner::new(settings));
        Self {
            policy,
            ledger,
            planner,
            identity: 0,
            last_call: now,
        }
    }

    pub fn request(&mut self, incoming: Incoming<'_>, now: Instant) -> Verdict {
        self.step(now, |engine| {
            let (verdict, needs_check) =
                engine.ledger.decide(engine.policy.classify(incoming), now);
            if needs_check {
                engine.planner.tick(&mut engine.ledger, now);
            }
            verdict
        })
    }

    /// Whether the reply's body has to be read before it is relayed. Ask once its head is there.
    pub fn needs_reply(&self, ticket: &Ticket) -> bool {
        self.ledger.needs_reply(ticket)
    }

    pub fn reply(
        &mut self,
        ticket: Ticket,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        self.step(now, |engine| {
            let finished = engine.ledger.finish(ticket, outcome, now)?;
            let obstacle = finished
                .need
                .map(|need| engine.planner.provide(need, &mut engine.ledger, now));
            let obstacle = obstacle.filter(|_| finished.reason == Reason::NoWatch);
            Some(Forwarded {
                reason: obstacle.unwrap_or(finished.reason),
                change: finished.change,
            })
        })
    }

    /// For a reply that is relayed as a stream. `None` when its body is of no interest.
    pub fn begin_inspection(
        &mut self,
        route: &Route<'_>,
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Inspection> {
        self.step(now, |engine| {
            Inspection::begin(&mut engine.ledger, route, code, headers, now)
        })
    }

    pub fn inspect(&mut self, inspection: &mut Inspection, chunk: &[u8], now: Instant) {
        self.step(now, |engine| {
            inspection.inspect(&mut engine.ledger, chunk, now)
        });
    }

    /// Makes it hold less, and nothing by the second call. What goes unread costs its resource's
    /// proofs. Call it before the caller gets the last piece that was inspected.
    pub fn shed(&mut self, inspection: &mut Inspection, now: Instant) {
        self.step(now, |engine| inspection.shed(&mut engine.ledger, now));
    }

    /// The memory that is kept of the call's reply so far.
    pub fn held_by(&self, call: CallId) -> usize {
        self.planner.held_by(call)
    }

    pub fn news(&mut self, call: CallId, news: News<'_>, now: Instant) {
        self.step(now, |engine| {
            engine.planner.take(call, news, &mut engine.ledger, now)
        });
    }

    pub fn tick(&mut self, now: Instant) {
        self.step(now, |engine| {
            engine.ledger.expire(now);
            engine.planner.tick(&mut engine.ledger, now);
        });
    }

    /// `identity` starts at 0, and changes whenever who the proxy is upstream may have.
    pub fn identity(&mut self, identity: u64, now: Instant) {
        if std::mem::replace(&mut self.identity, identity) != identity {
            self.step(now, |engine| {
                engine.ledger.void(Kinds::All, Void::NewIdentity, now)
            });
        }
    }

    pub fn effects(&mut self) -> Vec<Effect> {
        self.planner.take_effects()
    }

    pub fn usage(&self) -> Usage {
        self.ledger.usage()
    }

    pub fn watches(&self, state: WatchState) -> usize {
        self.planner.count(state)
    }

    /// Every input passes through here, so none can overtake a pause, a dropped ticket or a void.
    fn step<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        let silence = now - std::mem::replace(&mut self.last_call, now);
        if silence > PAUSE {
            self.ledger.paused(now);
            self.planner.tell(Notice::Paused(silence));
        }
        self.ledger.finish_abandoned(now);
        self.pass_on_voids(now);
        let result = input(self);
        self.pass_on_voids(now);
        for mismatch in self.ledger.take_mismatches() {
            self.planner.tell(Notice::Mismatch(mismatch));
        }
        result
    }

    fn pass_on_voids(&mut self, now: Instant) {
        for (kinds, cause) in self.ledger.take_voids() {
            self.planner.void(&kinds, cause, &mut self.ledger, now);
        }
    }
}
