//! Everything that the proxy decides. **To check that it is safe, read [`rules`].**
//!
//! The engine has no I/O, no clock and no tasks. So the proxy, `estimate` and the model tests all
//! drive the very same code.
//!
//! # Driving it
//!
//! 1. Wait for [`Floods::delay`], and give the request to [`Engine::request`].
//!    If it is to be held, wait, and ask
//!    [`Engine::release`]. If it is to be forwarded, give the outcome to [`Engine::reply`], and each
//!    piece of a streamed reply to [`Engine::inspect`], **before** the caller gets it.
//! 2. After every call, carry out [`Engine::effects`]. Give the replies to the engine's own requests
//!    to [`Engine::own_reply`].
//! 3. Call [`Engine::tick`] every [`TICK`], and [`Engine::identity`] and
//!    [`Engine::lost_connections`] before anything else.
//! 4. Call [`Engine::stop`] when told to exit, and again after the last request.
//!
//! `now` never goes back, and keeps running while the process does not. That is how a pause shows.
//!
//! # Its parts
//!
//! Each imports only from those above it.
//!
//! | Part | Job |
//! |---|---|
//! | `types/` | Plain data |
//! | `rules/` | Every decision on which safety rests |
//! | `effect.rs`, `health.rs` | The engine's own requests |
//! | `store/` | The tables that the savings share |
//! | `intake/` | Carries what passes through to those tables |
//! | `watches/` | Runs the own watches |
//! | `objects/`, `reads/`, `watch_reuse/`, `leases/` | One saving each |
//! | `floods/` | Names floods, and slows them |
//! | `inspection.rs`, `decision.rs`, `dispatch.rs` | Put a request and its reply before the savings |
//!
//! # Adding a saving
//!
//! A **saving** is one way to spare the apiserver requests: no-op writes, kept reads, joined watches
//! or stretched Leases. For a new one, follow `--cache-lists`:
//!
//! 1. Its conditions go into `rules/`, as in `rules/reads/list.rs`, with any new `Reason`.
//! 2. Its table goes into a module of its own, as in `reads/lists.rs`, and becomes a field of [`Engine`].
//! 3. `dispatch.rs` asks it about each request (`try_list`), whether it needs the reply's body
//!    (`needs_body`), and gives it the reply (`conclude_list`). What it remembers in between goes
//!    into `Notes`, in `decision.rs`.
//! 4. `tell_savings` tells it of each object that passes through, and when all that is known of a
//!    resource is void. **Without that it would serve stale replies.**
//!    `tick` lets it expire things, and `share_memory` and `usage` count its memory.
//! 5. If it answers reads, `Store::new` must know, so that it records which changes the operator has
//!    seen. `estimate/replay/mod.rs` has a like condition.
//! 6. Its flag goes into `types/settings.rs` and `cli/flags.rs`. `report/remedy.rs` and
//!    `report/causes/wording.rs` advise that flag, and `estimate/replay/` says what it would save.

// Pure code: `clippy.toml` lists the I/O, clocks and tasks that it may not use.
#![cfg_attr(
    not(test),
    deny(
        clippy::disallowed_macros,
        clippy::disallowed_methods,
        clippy::disallowed_types
    )
)]

mod decision;
mod dispatch;
mod effect;
mod floods;
mod health;
mod inspection;
mod intake;
mod leases;
mod objects;
mod reads;
mod rules;
mod store;
#[cfg(test)]
mod tests;
mod types;
mod watch_reuse;
mod watches;

use std::time::{Duration, Instant};

pub use decision::{Decision, Forwarded, Hold, InFlight, Waited};
use effect::Outbox;
pub use effect::{
    Effect, HEALTH_PATH, Mismatch, Notice, OwnReply, OwnRequest, OwnRequestError, WatchEnding,
    WatchState,
};
pub use floods::{
    CalmCounts, Calming, Flood, FloodKind, Floods, Rate, Resume, ThinnedWatch, WatchKey,
};
use health::{CheckFor, HealthChecks};
use http::{HeaderMap, StatusCode};
pub use inspection::Inspection;
pub use intake::governs_other_requests;
use leases::Leases;
use objects::AbandonedForwards;
pub use objects::Outcome;
use reads::{Documents, Lists};
pub use rules::floods as flood_rules;
pub use rules::leases::guard::is_conclusive_read;
pub use rules::{
    caller::{CallerClass, CallerFacts, CallerToken, classify_caller, replaced_token_grace},
    eligibility::{Policy, is_always_forwarded},
    invalidation::SETTLING,
    leases::{
        election::{is_client_go, is_election},
        hand_back::HandBack,
        request::written,
        stretch::allows_local_renewal,
    },
    reads::list::is_replayable,
};
use rules::{
    lag::{self, Wait},
    sync::PAUSE,
};
pub use store::{Cache, Change, Usage, Weighed, suspects};
use store::{ResetCause, Store};
pub use types::{
    Answer, Caller, Class, ConnectionId, Incoming, MissingRight, QUIET_MAX_STALE, Reason,
    RequestId, ScopeHash, Settings, USUAL_STRETCH,
};
use types::{Identity, ResourceSet};
use watch_reuse::Streams;
pub use watch_reuse::{Join, NewStream};
use watches::Watches;

use crate::api::route::Route;

/// How often [`Engine::tick`] is to be called.
pub const TICK: Duration = Duration::from_millis(250);

/// The state of all savings. The module's comment says in which order to call it.
pub struct Engine {
    policy: Policy,
    store: Store,
    watches: Watches,
    streams: Streams,
    documents: Documents,
    lists: Lists,
    leases: Leases,
    floods: Floods,
    health_checks: HealthChecks,
    outbox: Outbox,
    abandoned: AbandonedForwards,
    lost_connections: u64,
    /// Counts the inputs that can make a held answer wrong: all but requests that are answered locally.
    inputs: u64,
    last_call: Instant,
}

impl Engine {
    /// An engine that knows nothing yet, and so forwards everything.
    pub fn new(settings: Settings, policy: Policy, now: Instant) -> Self {
        let mut store = Store::new(settings, policy.cache_reads, now);
        Self {
            floods: Floods::new(settings, policy.clone()),
            policy,
            watches: Watches::new(settings.seed),
            streams: Streams::new(settings, now),
            documents: Documents::new(&mut store),
            lists: Lists::new(settings),
            leases: Leases::new(&mut store),
            store,
            health_checks: HealthChecks::default(),
            outbox: Outbox::default(),
            abandoned: AbandonedForwards::default(),
            lost_connections: 0,
            inputs: 0,
            last_call: now,
        }
    }

    /// Whether the request should first wait, since the proxy is just then restoring its Lease's duration.
    pub fn awaits_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        self.leases.awaits_hand_back(incoming)
    }

    /// Whether a GET of the same Lease has to pass through the engine before this request does.
    pub fn needs_lease_read(&self, incoming: &Incoming<'_>, now: Instant) -> bool {
        self.leases.needs_read(incoming, now)
            && self.policy.permits(incoming) != Err(Reason::Excluded)
    }

    /// For the delays and held events that slow floods. No answer depends on those.
    pub fn floods(&mut self) -> &mut Floods {
        &mut self.floods
    }

    /// Decides what to do with a request.
    pub fn request(&mut self, incoming: Incoming<'_>, now: Instant) -> Decision {
        self.run(now, |engine| engine.decide(incoming, Wait::NotYet, now))
    }

    /// Decides again about a request that was held. It is not held a second time.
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
            if let Some(held) = hold.held
                && lag::still_stands(held.inputs, engine.inputs, incoming.caller)
            {
                return Decision::Answer(held.answer);
            }
            engine.decide(incoming, Wait::Drained(hold.watch), now)
        })
    }

    /// Whether the reply's body has to be read before it is relayed. Ask once its head is there.
    pub fn needs_reply(&self, forward: &InFlight, code: StatusCode) -> bool {
        self.needs_body(forward, code)
    }

    /// Takes in the outcome of a forward.
    pub fn reply(
        &mut self,
        forward: InFlight,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        self.take_input(now, |engine| engine.conclude(forward, outcome, now))
    }

    /// For the reply to a list or a watch, which was `sent` then. `None` when its body is of no interest.
    pub fn begin_inspection(
        &mut self,
        route: &Route<'_>,
        request: &HeaderMap,
        sent: Instant,
        code: StatusCode,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Inspection> {
        self.take_input(now, |engine| {
            Inspection::begin(&mut engine.store, route, request, sent, code, headers, now)
        })
    }

    /// Makes the inspected watch a stream that later ones can join. Call it before the first piece.
    pub fn open_stream(
        &mut self,
        new: &NewStream,
        inspection: &mut Inspection,
        headers: &HeaderMap,
        connection: Option<ConnectionId>,
        now: Instant,
    ) -> RequestId {
        self.take_input(now, |engine| {
            let Self { store, outbox, .. } = engine;
            let id = engine
                .streams
                .open(new, headers, connection, store, outbox, now);
            inspection.stream = Some(id);
            id
        })
    }

    /// The stream's reader has gone. Keep inspecting it, until it is joined or cancelled.
    pub fn park(&mut self, stream: RequestId, now: Instant) {
        self.take_input(now, |engine| {
            engine.streams.reader_left(stream, &mut engine.outbox, now);
        });
    }

    /// No more of the stream will be inspected.
    pub fn stream_closed(&mut self, stream: RequestId, now: Instant) {
        self.take_input(now, |engine| {
            engine.streams.closed(stream, &mut engine.outbox, now);
        });
    }

    /// Takes in the next piece of a list or a watch.
    pub fn inspect(&mut self, inspection: &mut Inspection, chunk: &[u8], now: Instant) {
        self.take_input(now, |engine| {
            let log = inspection.stream.and_then(|id| engine.streams.log(id, now));
            inspection.inspect(&mut engine.store, &mut engine.floods, log, chunk, now);
        });
    }

    /// Makes the inspection hold less memory, and none by the second call. What goes unread costs its
    /// resource's proofs. Call it before the caller gets the last piece that was inspected.
    pub fn shed(&mut self, inspection: &mut Inspection, now: Instant) {
        self.take_input(now, |engine| {
            let log = inspection.stream.and_then(|id| engine.streams.log(id, now));
            inspection.shed(&mut engine.store, log, now);
        });
    }

    /// The memory that is kept of an own request's reply so far.
    pub fn bytes_buffered_for(&self, id: RequestId) -> usize {
        self.watches.bytes_buffered_for(id) + self.store.rights.bytes_buffered_for(id)
    }

    /// Takes in the next part of the reply to an own request.
    pub fn own_reply(&mut self, id: RequestId, reply: OwnReply<'_>, now: Instant) {
        self.take_input(now, |engine| engine.route_own_reply(id, reply, now));
    }

    fn route_own_reply(&mut self, id: RequestId, reply: OwnReply<'_>, now: Instant) {
        let Self { store, outbox, .. } = self;
        // Own requests go out with the operator's credentials, so this is a sign of a dead token.
        if matches!(reply, OwnReply::Head { code, .. } if code == StatusCode::UNAUTHORIZED) {
            store.rights.doubt(None, now);
        }
        if store.rights.has_sent(id) {
            return store.rights.take_reply(id, reply, outbox);
        }
        let Some((check, health)) = self.health_checks.take_reply(id, &reply, outbox) else {
            return self.watches.take_reply(id, reply, store, outbox, now);
        };
        match check.owner {
            CheckFor::OwnWatches => {
                self.watches
                    .health_check_ended(&check, health, store, outbox, now);
            }
            CheckFor::Streams => self
                .streams
                .health_check_ended(&check, &health, outbox, now),
        }
    }

    /// Does all that time alone makes due.
    pub fn tick(&mut self, now: Instant) {
        self.take_input(now, |engine| {
            engine.store.expire(now);
            for id in engine.health_checks.overdue(now) {
                engine.route_own_reply(id, OwnReply::Failed(OwnRequestError::Incomplete), now);
            }
            engine.tick_watches(now);
            let Self { store, outbox, .. } = engine;
            engine
                .streams
                .tick(store, &mut engine.health_checks, outbox, now);
            store.rights.tick(outbox, now);
            engine.leases.tick(outbox, now);
            engine.floods.tick(now);
            engine.documents.expire(now);
            engine.lists.expire(now);
            engine.share_memory(now);
        });
    }

    fn tick_watches(&mut self, now: Instant) {
        let checks = &mut self.health_checks;
        self.watches
            .tick(&mut self.store, checks, &mut self.outbox, now);
    }

    /// The proxy is about to exit. Requests are still taken, and effects must still be carried out.
    pub fn stop(&mut self, now: Instant) {
        self.take_input(now, |engine| engine.leases.stop(&mut engine.outbox, now));
    }

    /// A try at a hand-back has ended. `is_done` says that the Lease is rid of the stretch. If it is
    /// not, the hand-back is tried again.
    pub fn tried_hand_back(&mut self, hand_back: &HandBack, is_done: bool, now: Instant) {
        self.take_input(now, |engine| {
            engine.leases.tried_hand_back(hand_back, is_done, now);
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
        if self.store.identity == Identity(identity) {
            return;
        }
        self.store.identity = Identity(identity);
        self.take_input(now, |engine| {
            let store = &mut engine.store;
            store.reset(ResourceSet::All, ResetCause::NewIdentity, now);
        });
    }

    /// `count` starts at 0, and rises when an upstream connection is lost. Another apiserver may
    /// answer next, with another encryption key or release.
    pub fn lost_connections(&mut self, count: u64, now: Instant) {
        if self.lost_connections == count {
            return;
        }
        self.lost_connections = count;
        self.take_input(now, |engine| {
            let invalidations = &mut engine.store.invalidations;
            invalidations.invalidate(ScopeHash::EVERYTHING, now);
        });
    }

    /// What the driver has to do, in order.
    pub fn effects(&mut self) -> Vec<Effect> {
        self.outbox.take()
    }

    /// The floods that are going on, one for each object.
    pub fn find_floods(&self) -> Vec<Flood> {
        self.floods.find(self.last_call)
    }

    /// How much `--calm` has slowed so far, or in observe mode would have.
    pub fn calm_counts(&self) -> CalmCounts {
        self.floods.counts
    }

    /// How many withheld answers have been compared with the apiserver's, in observe mode.
    pub fn compared_answers(&self) -> u64 {
        self.store.observer.compared()
    }

    /// How full the engine's tables are.
    pub fn usage(&self) -> Usage {
        let mut usage = self.store.usage();
        usage.evictions += self.documents.losses() + self.lists.losses();
        usage
    }

    /// How many own watches are in this state.
    pub fn watches(&self, state: WatchState) -> usize {
        self.watches.count(state)
    }

    /// The watches that requests have needed, and that RBAC refuses.
    pub fn missing_rights(&self) -> Vec<MissingRight> {
        self.watches.missing_rights()
    }

    /// For a driver whose time is simulated: the silence until `now` was no pause.
    pub fn skip_to(&mut self, now: Instant) {
        self.last_call = now;
    }

    /// Like [`Self::run`], for an input that may make a held answer wrong.
    fn take_input<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        self.inputs += 1;
        self.run(now, input)
    }

    /// Every input passes through here. So none can overtake a pause, a dropped forward or a reset,
    /// and every saving has heard of an input by the time that the driver acts on it.
    fn run<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        self.notice_pause(now);
        objects::finish_abandoned(&mut self.store, &self.abandoned, now);
        self.tell_savings(now);
        let bytes_before = self.store.small_tables_bytes();

        let result = input(self);

        self.tell_savings(now);
        if self.store.small_tables_bytes() > bytes_before {
            self.store.trim(now);
        }
        if self.store.rights.is_urgent() {
            self.store.rights.tick(&mut self.outbox, now);
        }
        for mismatch in self.store.observer.take_mismatches() {
            self.outbox.tell(Notice::Mismatch(mismatch));
        }
        result
    }

    fn notice_pause(&mut self, now: Instant) {
        let silence = now - self.last_call;
        self.last_call = now;
        if silence > PAUSE {
            self.inputs += 1;
            self.store.watches.paused(now);
            self.outbox.tell(Notice::Paused(silence));
        }
    }

    /// Passes the store's resets and observations on to those that keep state outside it.
    fn tell_savings(&mut self, now: Instant) {
        for (resources, cause) in self.store.take_resets() {
            let Self { store, outbox, .. } = self;
            self.watches.reset(&resources, cause, store, outbox, now);
            self.lists.reset(&resources);
            if cause == ResetCause::NewIdentity {
                self.streams.end_all(outbox);
                self.documents.clear();
            }
            // What is kept of Leases was asked for as somebody else, or may be from before a restore.
            if cause != ResetCause::Redefined {
                self.leases.end_answers();
            }
        }
        for observation in self.store.observations.take() {
            self.documents.observe(&observation, &mut self.store, now);
            self.lists.observe(&observation);
            self.leases.observe(&observation);
        }
    }

    /// All savings share `--max-memory`, and the tracked objects get what the others leave.
    fn share_memory(&mut self, now: Instant) {
        let bytes = self.documents.bytes()
            + self.lists.bytes()
            + self.streams.bytes()
            + self.leases.bytes()
            + self.floods.bytes();
        self.store.set_other_savings_bytes(bytes, now);
    }
}
