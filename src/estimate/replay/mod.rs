//! Runs one process's requests through the proxy's engine, as if the process had had a sidecar.
//!
//! Start at [`Replay::step`]. It passes each request to [`objects`], [`reads`], [`leases`] or
//! [`watches`]. [`clock`] moves time forward, and [`own_requests`] carries out the engine's effects.
//!
//! Invariants:
//!
//! - The engine gets [`placeholders`] for bodies, which are equal where the real bodies were.
//! - The engine's own requests go to a fake [`apiserver`]. Each object there is brought up to the
//!   log's history just before each request on it, and the engine's own watches never lag.
//! - A local answer counts as a saving only if it agrees with the reply in the log.
//! - The engine's time never goes back, and no two inputs have the same time.

mod apiserver;
mod clock;
mod headers;
mod leases;
mod objects;
mod own_requests;
mod placeholders;
mod reads;
mod step;
mod watches;

use std::time::{Duration, Instant};

pub use apiserver::FakeApiserver;
use apiserver::OwnRequestCounts;
use bytes::Bytes;
use clock::Clock;
use headers::{HeaderSet, HeaderSets};
use http::StatusCode;
pub use step::Step;
use watches::OperatorWatches;

use super::read::Timestamp;
use crate::{
    api::{reply::Reply, route::Route},
    engine::{
        Class, Decision, Engine, InFlight, Incoming, Outcome, Policy, Settings, Waited,
        is_always_forwarded,
    },
};

/// What a sidecar would have done with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    /// It would have given a local answer, or joined a watch to a stream.
    Saved,
    Forwarded,
}

/// The engine's decision on a request, compared with the log.
enum CheckedDecision {
    Forward(InFlight),
    /// A local answer that agrees with the reply in the log.
    RightAnswer,
    /// A local answer that the log contradicts.
    WrongAnswer,
}

/// One simulated sidecar.
pub struct Replay<'r> {
    engine: Engine,
    apiserver: FakeApiserver<'r>,
    watches: OperatorWatches,
    headers: HeaderSets,
    clock: Clock,
    /// Whether any flag lets the engine answer reads, lists, discovery or Leases. If none does,
    /// those requests are not replayed.
    saves_reads_or_leases: bool,
}

impl<'r> Replay<'r> {
    /// Starts a sidecar for a process whose first request arrived at `start`.
    pub fn new(
        settings: Settings,
        policy: &Policy,
        apiserver: FakeApiserver<'r>,
        start: Timestamp,
    ) -> Self {
        let clock = Clock::starting_at(start);
        Self {
            engine: Engine::new(settings, policy.clone(), clock.now),
            apiserver,
            watches: OperatorWatches::default(),
            headers: HeaderSets::new(),
            clock,
            saves_reads_or_leases: policy.cache_reads
                || settings.cache_lists
                || settings.max_stale.is_some()
                || settings.stretch_leases.is_some(),
        }
    }

    /// Replays a request that arrived at `time`. Requests must come in order of time.
    pub fn step(&mut self, step: Step<'_>, time: Timestamp) -> Disposition {
        if !self.may_save(&step) {
            return Disposition::Forwarded;
        }
        self.run_until(self.clock.instant_of(time));
        let disposition = match step.class {
            Class::Watches => self.replay_watch(step),
            Class::Leases => self.replay_lease(step),
            Class::Lists => self.replay_list(step),
            Class::Writes | Class::Reads => self.replay_object_request(step),
            Class::Discovery | Class::Immutable | Class::Other => self.replay_discovery(step),
        };
        self.run_effects();
        disposition
    }

    /// Records that the process has made a list, after which its next watch may not be joined.
    pub fn observe_list(&mut self, route: &Route<'_>) {
        self.watches.observe_list(route);
    }

    /// Returns the own requests that the sidecar has made so far.
    pub fn own_requests(&self) -> &OwnRequestCounts {
        &self.apiserver.own_requests
    }

    /// Whether the request has any chance of being saved. The engine is not shown the others.
    fn may_save(&self, step: &Step<'_>) -> bool {
        match step.class {
            Class::Other => false,
            Class::Watches | Class::Immutable => true,
            // The next request on the object finds this change, as if someone else had made it.
            Class::Writes if step.transition.is_body_unique => false,
            Class::Writes => !is_always_forwarded(step.route.resource),
            Class::Reads | Class::Lists | Class::Discovery | Class::Leases => {
                self.saves_reads_or_leases
            }
        }
    }

    /// Gives the engine an input. Each gets a time of its own, since the engine orders them by time.
    fn call_engine<T>(&mut self, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        self.clock.now += Duration::from_nanos(1);
        input(&mut self.engine, self.clock.now)
    }

    /// Gives the engine a request, and checks any local answer against the log.
    fn decide(&mut self, step: Step<'_>, headers: HeaderSet, body: &Bytes) -> CheckedDecision {
        let header_sets = self.headers.clone();
        let headers = step.headers(header_sets.get(headers));
        let incoming = step.incoming(&headers, body);
        match self.decide_without_hold(incoming) {
            Decision::Forward(in_flight) => CheckedDecision::Forward(in_flight),
            // A write that only raised the version would not have done so had it been answered
            // locally. So only a change of content contradicts the answer.
            Decision::Answer(answer)
                if answer.head.code == step.code() && !step.transition.changes_content() =>
            {
                CheckedDecision::RightAnswer
            }
            Decision::Answer(_) | Decision::Hold(_) | Decision::Join(_) => {
                CheckedDecision::WrongAnswer
            }
        }
    }

    /// The fake apiserver's watches never lag, so a hold is released at once.
    fn decide_without_hold(&mut self, incoming: Incoming<'_>) -> Decision {
        match self.call_engine(|engine, now| engine.request(incoming, now)) {
            Decision::Hold(hold) => {
                self.call_engine(|engine, now| engine.release(hold, incoming, Waited::Drained, now))
            }
            decision => decision,
        }
    }

    /// Gives the engine the reply to a forward. `body` is called only if the engine reads the body.
    fn reply(
        &mut self,
        in_flight: InFlight,
        code: StatusCode,
        headers: HeaderSet,
        body: impl FnOnce(&FakeApiserver<'r>) -> Vec<u8>,
    ) {
        if !self.engine.needs_reply(&in_flight, code) {
            self.call_engine(|engine, now| engine.reply(in_flight, Outcome::Unread(code), now));
            return;
        }
        let body = body(&self.apiserver);
        let header_sets = self.headers.clone();
        let reply = Reply::new(code, header_sets.get(headers), Some(&body));
        self.call_engine(|engine, now| engine.reply(in_flight, Outcome::Replied(&reply), now));
    }

    /// Gives the engine the error that the log shows for a forward on the object `name`.
    fn reply_with_failure(&mut self, in_flight: InFlight, step: Step<'_>, name: &str) {
        self.reply(in_flight, step.code(), HeaderSet::Json, |_| {
            placeholders::failure(&step, name)
        });
    }
}
