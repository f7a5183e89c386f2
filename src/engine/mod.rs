//! Every rule of the proxy, behind one door. It has no I/O, no clock and no tasks, so the proxy
//! and the model test drive the very same code. [`ledger`] has the safety argument for writes, with
//! [`lag`] and [`verify`] for what a watch shows late or never. [`renewals`], [`reads`] and
//! [`leases`] each open with their own.
//!
//! A driver moves bytes and carries out effects:
//!
//! 1. It gives each request to [`Engine::request`]. If that is to be forwarded, it gives the
//!    outcome to [`Engine::reply`], and each piece of a streamed reply to [`Engine::inspect`],
//!    **before** the caller gets it. If it is to be held, it waits, and asks [`Engine::release`].
//! 2. After every call it carries out [`Engine::effects`], and reports what becomes of the engine's
//!    own requests to [`Engine::own_reply`].
//! 3. It calls [`Engine::tick`] every [`TICK`], and [`Engine::identity`] and
//!    [`Engine::lost_connections`] before anything else.
//! 4. It calls [`Engine::stop`] when it is told to exit, and again after its last request.
//!
//! `now` never goes back, and keeps running while the process does not: that is how a pause shows.

// Pure code: `clippy.toml` lists the I/O, clocks and tasks that it may not use.
#![cfg_attr(
    not(test),
    deny(
        clippy::disallowed_macros,
        clippy::disallowed_methods,
        clippy::disallowed_types
    )
)]

mod answer;
mod cache;
mod class;
mod coverage;
mod deadlines;
mod dispatch;
mod effect;
mod inspection;
mod key;
mod lag;
mod leases;
mod ledger;
mod offer;
mod planner;
mod reads;
mod reason;
mod renewals;
mod request;
mod right;
mod settings;
#[cfg(test)]
mod tests;
mod verdict;
mod verify;

use std::time::{Duration, Instant};

pub use answer::Answer;
pub use cache::{Cache, Weighed};
pub use class::Class;
pub use effect::{
    ConnectionId, Effect, HEALTH_PATH, Notice, OwnReply, OwnRequest, OwnRequestError, RequestId,
    WatchEnding, WatchState,
};
use http::{HeaderMap, StatusCode};
pub use inspection::Inspection;
use key::Kinds;
pub use key::{ResourceKey, ScopeHash};
use lag::Wait;
pub use lag::{Hold, Waited};
use leases::Leases;
pub use leases::{HandBack, is_client_go, is_election, written};
pub use ledger::{Change, Mismatch, Outcome, Usage, suspects};
use ledger::{Ledger, PAUSE, Void};
use planner::Planner;
pub use reads::is_replayable;
use reads::{Documents, Lists};
pub use reason::Reason;
use renewals::Renewals;
pub use renewals::{Join, NewStream};
pub use request::{Caller, Incoming, Policy};
pub use right::MissingRight;
pub use settings::{QUIET_MAX_STALE, QUIET_STRETCH, Settings};
pub use verdict::{Decision, Forwarded, InFlight};

use crate::api::route::Route;

pub const TICK: Duration = Duration::from_millis(250);

pub struct Engine {
    policy: Policy,
    ledger: Ledger,
    planner: Planner,
    renewals: Renewals,
    documents: Documents,
    lists: Lists,
    leases: Leases,
    identity: u64,
    lost_connections: u64,
    /// Counts the inputs that can make a held answer wrong: all but those that are answered locally.
    inputs: u64,
    last_call: Instant,
}

impl Engine {
    pub fn new(settings: Settings, policy: Policy, now: Instant) -> Self {
        let mut ledger = Ledger::new(settings, policy.cache_reads, now);
        Self {
            policy,
            planner: Planner::new(settings),
            renewals: Renewals::new(settings, now),
            documents: Documents::new(settings, &mut ledger, now),
            lists: Lists::new(settings),
            leases: Leases::new(settings, &mut ledger),
            ledger,
            identity: 0,
            lost_connections: 0,
            inputs: 0,
            last_call: now,
        }
    }

    /// Whether the request should wait for a hand-back of its Lease that is in flight.
    pub fn awaits_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        self.leases.awaits_hand_back(incoming)
    }

    /// Whether a GET of the same path has to pass through the engine before this request does.
    pub fn needs_lease_read(&self, incoming: &Incoming<'_>, now: Instant) -> bool {
        self.leases.needs_lease_read(incoming, now)
            && self.policy.permits(incoming) != Err(Reason::Excluded)
    }

    pub fn request(&mut self, incoming: Incoming<'_>, now: Instant) -> Decision {
        self.run(now, |engine| engine.decide(incoming, Wait::NotYet, now))
    }

    /// Judges a held request again. It is not held a second time.
    pub fn release(
        &mut self,
        hold: Hold,
        incoming: Incoming<'_>,
        waited: Waited,
        now: Instant,
    ) -> Decision {
        self.run(now, |engine| {
            if waited == Waited::Lagging {
                return engine.decide(incoming, Wait::Failed, now);
            }
            if let Some((answer, inputs)) = hold.answer
                && inputs == engine.inputs
                && incoming.caller == Caller::Own
            {
                return Decision::Answer(answer);
            }
            engine.decide(incoming, Wait::Drained(hold.watch), now)
        })
    }

    /// Whether the reply's body has to be read before it is relayed. Ask once its head is there.
    pub fn needs_reply(&self, ticket: &InFlight, code: StatusCode) -> bool {
        self.wants_body(ticket, code)
    }

    pub fn reply(
        &mut self,
        ticket: InFlight,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        self.step(now, |engine| engine.conclude(ticket, outcome, now))
    }

    /// For the reply to a list or a watch. `None` when its body is of no interest.
    pub fn begin_inspection(
        &mut self,
        route: &Route<'_>,
        request: &HeaderMap,
        sent: Instant,
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Inspection> {
        self.step(now, |engine| {
            Inspection::begin(&mut engine.ledger, route, request, sent, code, headers, now)
        })
    }

    /// Makes the inspected watch a stream that later ones can join. Call it before the first piece.
    pub fn open_stream(
        &mut self,
        opening: &NewStream,
        inspection: &mut Inspection,
        headers: &HeaderMap,
        link: Option<ConnectionId>,
        now: Instant,
    ) -> RequestId {
        self.step(now, |engine| {
            let outbox = engine.planner.outbox();
            let stream = engine.renewals.open(opening, headers, link, outbox, now);
            inspection.stream = Some(stream);
            stream
        })
    }

    /// The stream's reader has gone. Keep inspecting it, until it is joined or cancelled.
    pub fn park(&mut self, stream: RequestId, now: Instant) {
        self.step(now, |engine| {
            engine.renewals.park(stream, engine.planner.outbox(), now)
        });
    }

    /// No more of the stream will be inspected.
    pub fn stream_closed(&mut self, stream: RequestId, now: Instant) {
        self.step(now, |engine| {
            engine.renewals.closed(stream, engine.planner.outbox(), now)
        });
    }

    pub fn inspect(&mut self, inspection: &mut Inspection, chunk: &[u8], now: Instant) {
        self.step(now, |engine| {
            let log = inspection
                .stream
                .and_then(|it| engine.renewals.log(it, now));
            inspection.inspect(&mut engine.ledger, log, chunk, now)
        });
    }

    /// Makes it hold less, and nothing by the second call. What goes unread costs its resource's
    /// proofs. Call it before the caller gets the last piece that was inspected.
    pub fn shed(&mut self, inspection: &mut Inspection, now: Instant) {
        self.step(now, |engine| {
            let log = inspection
                .stream
                .and_then(|it| engine.renewals.log(it, now));
            inspection.shed(&mut engine.ledger, log, now)
        });
    }

    /// The memory that is kept of the call's reply so far.
    pub fn bytes_buffered_for(&self, call: RequestId) -> usize {
        self.planner.bytes_buffered_for(call) + self.ledger.verifier.rights.bytes_buffered_for(call)
    }

    pub fn own_reply(&mut self, call: RequestId, news: OwnReply<'_>, now: Instant) {
        self.step(now, |engine| {
            let rights = &mut engine.ledger.verifier.rights;
            if matches!(news, OwnReply::Head { code, .. } if code == StatusCode::UNAUTHORIZED) {
                rights.doubt(None, now);
            }
            if rights.has_made(call) {
                rights.take(call, news, engine.planner.outbox());
            } else if engine.renewals.has_made(call) {
                engine.renewals.take(&news, engine.planner.outbox(), now);
            } else {
                engine.planner.take(call, news, &mut engine.ledger, now);
            }
        });
    }

    pub fn tick(&mut self, now: Instant) {
        self.step(now, |engine| {
            engine.ledger.expire(now);
            engine.planner.tick(&mut engine.ledger, now);
            let verifier = &mut engine.ledger.verifier;
            engine.renewals.tick(verifier, engine.planner.outbox(), now);
            verifier.rights.tick(engine.planner.outbox(), now);
            engine.leases.tick(engine.planner.outbox(), now);
            engine.documents.expire(now);
            engine.lists.expire(now);
            engine.lend(now);
        });
    }

    /// The proxy is about to exit. Requests are still taken, and its effects must be carried out.
    pub fn stop(&mut self, now: Instant) {
        self.step(now, |engine| {
            engine.leases.stop(engine.planner.outbox(), now)
        });
    }

    /// `is_done` says that the Lease is rid of the stretch. If not, it is tried again.
    pub fn tried_hand_back(&mut self, hand_back: &HandBack, is_done: bool, now: Instant) {
        self.step(now, |engine| {
            engine.leases.tried_hand_back(hand_back, is_done, now)
        });
    }

    /// Whether an exit now would leave a Lease stretched.
    pub fn has_stretched_leases(&self) -> bool {
        self.leases.has_stretched()
    }

    /// Whether the holder of a stretched Lease is due to renew it, and has not failed to yet. That
    /// lasts half the Lease's duration at most, after which it is handed back.
    pub fn expects_lease_renewal(&self) -> bool {
        self.leases.expect_renewal()
    }

    /// `identity` starts at 0, and changes whenever who the proxy is upstream may have.
    pub fn identity(&mut self, identity: u64, now: Instant) {
        if std::mem::replace(&mut self.identity, identity) != identity {
            self.step(now, |engine| {
                engine.ledger.void(Kinds::All, Void::NewIdentity, now)
            });
        }
    }

    /// `count` starts at 0, and rises when an upstream connection is lost. Another apiserver may
    /// answer next, with another encryption key or release.
    pub fn lost_connections(&mut self, count: u64, now: Instant) {
        if std::mem::replace(&mut self.lost_connections, count) != count {
            self.step(now, |engine| {
                engine.ledger.verifier.invalidations.invalidate_all(now)
            });
        }
    }

    pub fn effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.planner.outbox().effects)
    }

    pub fn usage(&self) -> Usage {
        let mut usage = self.ledger.usage();
        usage.evictions += self.documents.losses() + self.lists.losses();
        usage
    }

    pub fn watches(&self, state: WatchState) -> usize {
        self.planner.count(state)
    }

    /// The watches that requests have needed, and that RBAC refuses.
    pub fn missing_rights(&self) -> Vec<MissingRight> {
        self.planner.missing_rights()
    }

    /// For a driver whose time is simulated: the silence until `now` was no pause.
    pub fn skip_to(&mut self, now: Instant) {
        self.last_call = now;
    }

    /// For an input that may make a held answer wrong.
    fn step<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        self.inputs += 1;
        self.run(now, input)
    }

    /// Every input passes through here, so none can overtake a pause, a dropped ticket or a void.
    fn run<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        let silence = now - std::mem::replace(&mut self.last_call, now);
        if silence > PAUSE {
            self.inputs += 1;
            self.ledger.paused(now);
            self.planner.tell(Notice::Paused(silence));
        }
        self.ledger.finish_abandoned(now);
        self.pass_on(now);
        let bytes = |ledger: &Ledger| ledger.verifier.bytes() + ledger.shown.bytes();
        let bytes_before = bytes(&self.ledger);
        let result = input(self);
        self.pass_on(now);
        if bytes(&self.ledger) > bytes_before {
            self.ledger.trim(now);
        }
        if self.ledger.verifier.rights.is_urgent() {
            self.ledger.verifier.rights.tick(self.planner.outbox(), now);
        }
        for mismatch in self.ledger.take_mismatches() {
            self.planner.tell(Notice::Mismatch(mismatch));
        }
        result
    }

    fn pass_on(&mut self, now: Instant) {
        for (kinds, cause) in self.ledger.take_voids() {
            self.planner.void(&kinds, cause, &mut self.ledger, now);
            self.lists.void(&kinds, now);
            if cause == Void::NewIdentity {
                self.renewals.end_all(self.planner.outbox());
                self.documents.clear(now);
            }
            if cause != Void::Redefined {
                self.leases.end_answers();
            }
        }
        for sighting in self.ledger.sightings.take() {
            self.documents.saw(&sighting, now);
            self.lists.saw(&sighting, now);
            self.leases.saw(&sighting, now);
        }
    }

    /// All savings share `--max-memory`, and the ledger gets what the others leave.
    fn lend(&mut self, now: Instant) {
        let replays = self.documents.bytes() + self.lists.bytes();
        self.ledger
            .lend(replays + self.renewals.bytes() + self.leases.bytes(), now);
    }
}
