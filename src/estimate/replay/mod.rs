//! Driving the proxy's engine with one process's requests, as if it had had a sidecar.
//!
//! The engine gets stand-ins for the bodies ([`wire`]), which are equal where the real ones were.
//! Its own requests go to an imagined apiserver ([`cluster`]), whose objects catch up with the
//! log's history just before each request on them.

mod cluster;
mod leases;
mod objects;
mod watches;
mod wire;

use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::Cluster;
pub use cluster::Own;
use foldhash::HashMap;
use http::{HeaderMap, StatusCode};
use watches::Watches;

use super::{history::Passage, read::Timestamp, request::Request, rights::Rights};
use crate::{
    api::{reply::Reply, route::Route},
    engine::{
        Caller, Class, Decision, Engine, InFlight, Incoming, Outcome, Policy, Settings, Waited,
    },
};

/// The engine's timers are seconds to hours long, and a real tick would take most of the time.
const TICK: Duration = Duration::from_secs(10);

/// Real ones come each minute. Any period well within the health interval has the same effect.
const BOOKMARK_PERIOD: Duration = Duration::from_secs(120);

/// A request, as one history has it.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub request: &'a Request<'a>,
    pub path: &'a str,
    pub route: &'a Route<'a>,
    pub class: Class,
    pub passage: Passage,
    /// Where the log does not say, assume what saves most.
    pub is_hopeful: bool,
}

pub struct Replay<'r> {
    engine: Engine,
    cluster: Cluster<'r>,
    watches: Watches,
    headers: wire::Headers,
    /// No flag lets it answer reads of any kind, so they can be left out.
    is_plain: bool,
    /// When the first request came, in the log and for the engine.
    start: (Timestamp, Instant),
    now: Instant,
    next_tick: Instant,
    next_bookmark: Instant,
}

impl<'r> Replay<'r> {
    pub fn new(
        (settings, policy): &(Settings, Policy),
        rights: &'r Rights,
        account: u32,
        start: Timestamp,
    ) -> Self {
        let now = Instant::now();
        Self {
            engine: Engine::new(*settings, policy.clone(), now),
            cluster: Cluster::new(rights, account),
            watches: Watches::default(),
            headers: wire::Headers::new(),
            is_plain: !policy.cache_reads
                && !settings.cache_lists
                && settings.max_stale.or(settings.stretch_leases).is_none(),
            start: (start, now),
            now,
            next_tick: now + TICK,
            next_bookmark: now + BOOKMARK_PERIOD,
        }
    }

    /// Returns whether the sidecar would have answered it.
    pub fn take(&mut self, step: Step<'_>, time: Timestamp) -> bool {
        let is_answerable = match step.class {
            Class::Other => false,
            Class::Watches | Class::Immutable => true,
            // The next request on its object finds the change, as if it were someone else's.
            Class::Writes if step.passage.is_unique => false,
            Class::Writes => !step.route.resource.is_always_forwarded(),
            Class::Reads | Class::Lists | Class::Discovery | Class::Leases => !self.is_plain,
        };
        if !is_answerable {
            return false;
        }
        self.wait_until(self.instant(time));
        let is_saved = match step.class {
            Class::Watches => self.watch(step),
            Class::Leases => self.lease(step),
            Class::Lists => self.list(step),
            Class::Writes | Class::Reads => self.object(step),
            Class::Discovery | Class::Immutable | Class::Other => self.document(step),
        };
        self.serve_own();
        is_saved
    }

    pub fn note_list(&mut self, route: &Route<'_>) {
        self.watches.listed(route);
    }

    pub fn own(&self) -> Own {
        self.cluster.own
    }

    /// The sidecar's rules reviews, by namespace.
    pub fn reviews(&self) -> &HashMap<u64, u64> {
        &self.cluster.reviews
    }

    fn instant(&self, time: Timestamp) -> Instant {
        self.start.1 + time.since(self.start.0)
    }

    fn wait_until(&mut self, then: Instant) {
        while self.next_tick <= then {
            // With no call of its own under way, only the last tick can matter.
            if self.cluster.is_idle() && self.watches.are_idle() {
                self.next_tick = then;
            }
            self.skip_to(self.next_tick);
            if self.next_bookmark <= self.now {
                self.bookmark_own_watches();
                self.bookmark_streams();
                self.next_bookmark = self.now + BOOKMARK_PERIOD;
            }
            self.enter(Engine::tick);
            self.serve_own();
            self.next_tick += TICK;
        }
        self.skip_to(then);
    }

    fn skip_to(&mut self, then: Instant) {
        while let Some((at, stream)) = self.watches.next_end(then) {
            self.now = self.now.max(at.min(then));
            self.engine.skip_to(self.now);
            self.enter(|engine, now| engine.park(stream, now));
        }
        self.now = self.now.max(then);
        self.engine.skip_to(self.now);
    }

    /// No two inputs come at the same time, since the engine orders them by it.
    fn enter<T>(&mut self, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        self.now += Duration::from_nanos(1);
        input(&mut self.engine, self.now)
    }

    /// The imagined apiserver's watches never lag, so a held answer is released at once.
    fn request(&mut self, incoming: Incoming<'_>) -> Decision {
        let verdict = self.enter(|engine, now| engine.request(incoming, now));
        let Decision::Hold(hold) = verdict else {
            return verdict;
        };
        self.enter(|engine, now| engine.release(hold, incoming, Waited::Drained, now))
    }

    /// Gives a forward its reply.
    fn reply(
        &mut self,
        ticket: InFlight,
        code: StatusCode,
        kind: wire::Kind,
        body: impl FnOnce(&mut Self) -> Vec<u8>,
    ) {
        if !self.engine.needs_reply(&ticket, code) {
            self.enter(|engine, now| engine.reply(ticket, Outcome::Unread(code), now));
            return;
        }
        let (body, headers) = (body(self), self.headers.clone());
        let reply = Reply::new(code, headers.of(kind), Some(&body));
        self.enter(|engine, now| engine.reply(ticket, Outcome::Replied(&reply), now));
    }
}

impl<'a> Step<'a> {
    fn incoming(&self, headers: &'a HeaderMap, body: &'a Bytes) -> Incoming<'a> {
        Incoming {
            method: self.request.method(),
            path: self.path,
            route: self.route,
            headers,
            body: Some(body),
            caller: match self.request.facts.is_impersonating {
                true => Caller::Other,
                false => Caller::Own,
            },
        }
    }

    fn code(&self) -> StatusCode {
        // Without a reply the outcome is unknown, as it is after this code.
        StatusCode::from_u16(self.request.facts.code).unwrap_or(StatusCode::BAD_GATEWAY)
    }
}
