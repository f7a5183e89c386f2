//! The **streams**: upstream watches that stay open, so that the operator's renewals can join them.
//! `rules/watch_reuse.rs` says when one may.
//!
//! In observe mode nothing is kept open. A watch that has ended leaves its log, which shows whether
//! the next would have joined.

mod health;
mod log;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use health::{CheckSchedule, DueCheck};
use http::{HeaderMap, StatusCode};
pub use log::EventLog;

use super::{
    effect::Outbox,
    health::{CheckFor, Health, HealthCheck, HealthChecks},
    rules::{
        fingerprint::Fingerprint,
        watch_reuse::{self, SHORTEST_WATCH, StreamFacts, WatchRequest},
    },
    store::Store,
    types::{Answer, ConnectionId, Head, Identity, Incoming, ObjectKey, RequestId, Settings},
};
use crate::api::{impersonation::Impersonation, route::Verb, rules_review::Attributes};

/// A stream waits this long for its next reader. Clients come back within a second or two.
const LINGER: Duration = Duration::from_secs(30);
const MAX_STREAMS: usize = 1024;
/// Streams without a reader have no request's share of memory to live on.
const MAX_WITHOUT_READER: usize = 128;
/// For each log. All together get one part in [`SHARE`] of `--max-memory`.
const LONGEST_LOG: usize = 64 * 1024;
const SHARE: usize = 16;

struct Stream {
    key: Fingerprint,
    scope: ObjectKey,
    user: Impersonation,
    /// When the request for it was sent.
    sent: Instant,
    head: Arc<Head>,
    log: EventLog,
    /// `None` on HTTP/1.1.
    connection: Option<ConnectionId>,
    /// No watch that would last beyond this joins it.
    joinable_until: Instant,
    last_heard: Instant,
    /// Since when it has had no reader.
    reader_left: Option<Instant>,
    /// When its reader joined it. `None` for its first reader, who has what it would have directly.
    joined: Option<Instant>,
    /// In observe mode: the request is the caller's own, and only the log outlives it.
    is_simulated: bool,
}

impl Stream {
    fn trusted_until(&self, store: &mut Store, now: Instant) -> Option<Instant> {
        let resource = self.scope.resource();
        let namespace = self.scope.namespace();
        let allowed_until = || {
            let name = self.scope.name();
            let watch = Attributes::of_collection(Verb::Watch, resource, namespace, name);
            store
                .rights
                .allow_until(self.user.clone(), &watch, self.sent, now)
        };
        watch_reuse::trusted_until(
            store.invalidations.cover(resource, namespace, self.sent),
            self.log.last_moved(),
            allowed_until,
            store.settings.verify_interval,
            now,
        )
    }

    fn facts(&self) -> StreamFacts {
        StreamFacts {
            key: self.key,
            has_reader: self.reader_left.is_none(),
            joinable_until: self.joinable_until,
            last_heard_on_http1: self.connection.is_none().then_some(self.last_heard),
        }
    }
}

/// What is known of a watch when it comes.
pub struct WatchLookup {
    request: WatchRequest,
    /// The stream that has taken it as its reader, if one could.
    pub join: Option<Join>,
}

/// A watch that a stream serves.
pub struct Join {
    pub stream: RequestId,
    /// The events that it has missed. The stream goes on with the first byte after them.
    pub missed_events: Answer,
    /// When the driver must end the caller's watch.
    pub lasts: Duration,
}

/// A forwarded watch that starts a stream.
pub struct NewStream {
    request: WatchRequest,
    sent: Instant,
    last_moved: Instant,
    joinable_until: Instant,
    identity: Identity,
    /// It replaces the caller's query. `None` in observe mode.
    pub query: Option<String>,
    /// It would have joined a stream, but for observe mode.
    pub is_observed: bool,
}

impl NewStream {
    /// When the driver must end the caller's watch, since the apiserver no longer will.
    pub fn lasts(&self) -> Option<Duration> {
        self.query.is_some().then_some(self.request.lasts)
    }
}

/// The table of streams.
pub struct Streams {
    settings: Settings,
    streams: BTreeMap<RequestId, Stream>,
    schedule: CheckSchedule,
    rng: fastrand::Rng,
}

impl Streams {
    /// An empty table.
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            streams: BTreeMap::new(),
            schedule: CheckSchedule::new(now),
            rng: fastrand::Rng::with_seed(settings.seed),
        }
    }

    /// Joins the watch to a stream, if one can serve it. `None` for a watch that is just relayed.
    pub fn look_up(
        &mut self,
        incoming: &Incoming<'_>,
        store: &mut Store,
        now: Instant,
    ) -> Option<WatchLookup> {
        let settings = &self.settings;
        let is_paused =
            self.schedule
                .is_joining_paused(settings.health_interval, settings.max_age, now);
        if !settings.join_watches || is_paused {
            return None;
        }
        let request = WatchRequest::read(incoming, &mut self.rng)?;
        let join = self.join(&request, store, now);
        Some(WatchLookup { request, join })
    }

    fn join(&mut self, watch: &WatchRequest, store: &mut Store, now: Instant) -> Option<Join> {
        let from = watch.from?;
        let earliest_end = now + self.shortest_watch();
        for (id, stream) in &mut self.streams {
            if !watch_reuse::may_join(watch, &stream.facts(), now) {
                continue;
            }
            if stream.trusted_until(store, now) <= Some(earliest_end) {
                continue;
            }
            let Some(missed) = stream.log.resume(from) else {
                continue;
            };
            let missed_events = Answer::new(stream.head.clone(), missed.to_vec());
            stream.reader_left = None;
            stream.joined = Some(now);
            // A version that moves shows as much as a health check.
            let last_moved = stream.log.last_moved();
            let is_moving =
                last_moved > stream.sent && now - last_moved < self.settings.health_interval;
            if !is_moving && !stream.is_simulated {
                self.schedule.joined(stream.connection, now);
            }
            return Some(Join {
                stream: *id,
                missed_events,
                lasts: watch.lasts,
            });
        }
        None
    }

    /// A lack of trust ends no watch sooner than this after it has joined.
    fn shortest_watch(&self) -> Duration {
        SHORTEST_WATCH.min(self.settings.verify_interval / 8)
    }

    /// Starts a forward. `None` if it is to be relayed as it is, and start no stream.
    ///
    /// If the lookup has joined a stream, that is withheld, and the new stream stands for it.
    pub fn begin_forward(
        &mut self,
        lookup: WatchLookup,
        incoming: &Incoming<'_>,
        store: &Store,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<NewStream> {
        let max_age = self.settings.max_age;
        let mut new = NewStream {
            request: lookup.request,
            sent: now,
            last_moved: now,
            joinable_until: now + max_age,
            identity: store.identity,
            query: None,
            is_observed: false,
        };
        if let Some(join) = lookup.join
            && let Some(joined) = self.streams.get(&join.stream)
        {
            new.sent = joined.sent;
            new.last_moved = joined.log.last_moved();
            new.joinable_until = joined.joinable_until;
            new.is_observed = true;
            self.end(join.stream, outbox);
            return Some(new);
        }
        if !new.request.fits_before(new.joinable_until, now) || self.streams.len() >= MAX_STREAMS {
            return None;
        }
        if self.settings.may_edit_requests() {
            new.query = Some(new.request.upstream_query(incoming, max_age));
        }
        Some(new)
    }

    /// The apiserver has accepted the watch. Returns the id of its stream.
    pub fn open(
        &mut self,
        new: &NewStream,
        headers: &HeaderMap,
        connection: Option<ConnectionId>,
        store: &Store,
        outbox: &mut Outbox,
        now: Instant,
    ) -> RequestId {
        let log_limit = LONGEST_LOG.min(self.settings.max_bytes / SHARE / (self.streams.len() + 1));
        for stream in self.streams.values_mut() {
            stream.log.shrink_to(log_limit);
        }
        // One that was sent under an earlier identity serves only its own watch.
        let is_joinable = new.identity == store.identity;
        let stream = Stream {
            key: new.request.key,
            scope: new.request.scope.clone(),
            user: new.request.user.clone(),
            sent: new.sent,
            head: Head::new(StatusCode::OK, headers).into(),
            log: EventLog::new(new.request.from, log_limit, new.last_moved),
            connection,
            joinable_until: if is_joinable { new.joinable_until } else { now },
            last_heard: now,
            reader_left: None,
            joined: None,
            is_simulated: new.query.is_none(),
        };
        let id = outbox.new_id();
        self.streams.insert(id, stream);
        id
    }

    /// The stream's log, for bytes that have just arrived.
    pub fn log(&mut self, id: RequestId, now: Instant) -> Option<&mut EventLog> {
        let stream = self.streams.get_mut(&id)?;
        stream.last_heard = now;
        Some(&mut stream.log)
    }

    /// The stream's reader has hung up, or has had its time.
    pub fn reader_left(&mut self, id: RequestId, outbox: &mut Outbox, now: Instant) {
        match self.streams.get_mut(&id) {
            Some(stream) if now < stream.joinable_until => stream.reader_left = Some(now),
            _ => return self.end(id, outbox),
        }
        let streams = self.streams.iter();
        let without_reader = streams.filter_map(|(id, stream)| Some((stream.reader_left?, *id)));
        // The one that has waited longest is the least likely to be joined.
        if without_reader.clone().count() > MAX_WITHOUT_READER
            && let Some((_, oldest)) = without_reader.min()
        {
            self.end(oldest, outbox);
        }
    }

    /// The upstream watch is over.
    pub fn closed(&mut self, id: RequestId, outbox: &mut Outbox, now: Instant) {
        let stream = self.streams.get(&id);
        if stream.is_some_and(|stream| stream.is_simulated) {
            // An enforcing proxy would have kept it open.
            self.reader_left(id, outbox, now);
        } else {
            self.end(id, outbox);
        }
    }

    /// Ends every stream, since the proxy's identity has changed.
    pub fn end_all(&mut self, outbox: &mut Outbox) {
        self.end_where(outbox, |_| true);
    }

    /// Ends the streams that are no longer trusted or wanted, and starts a health check if one is due.
    pub fn tick(
        &mut self,
        store: &mut Store,
        checks: &mut HealthChecks,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let shortest_watch = self.shortest_watch();
        self.end_where(outbox, |stream| {
            // Asked of every stream, since that keeps its right confirmed for the next renewal.
            let is_trusted = stream.trusted_until(store, now) > Some(now);
            let may_be_ended = stream.joined.is_some_and(|at| now - at >= shortest_watch);
            !is_trusted && may_be_ended
        });
        self.end_where(outbox, |stream| {
            stream.reader_left.is_some_and(|at| now - at > LINGER)
        });
        if checks.under_way(CheckFor::Streams).next().is_none() {
            self.start_health_check(checks, outbox, now);
        }
    }

    fn start_health_check(&mut self, checks: &mut HealthChecks, outbox: &mut Outbox, now: Instant) {
        let interval = self.settings.health_interval;
        while let Some(DueCheck { connection }) = self.schedule.next_due(interval, now) {
            let streams = self.streams.iter();
            let on_connection = streams.filter(|(_, stream)| stream.connection == connection);
            let watches: Vec<_> = on_connection.map(|(id, _)| *id).collect();
            let Some(&beside) = watches.first() else {
                continue;
            };
            let check = HealthCheck {
                owner: CheckFor::Streams,
                connection,
                watches,
                sent: now,
            };
            checks.start(check, beside, outbox);
            return self.schedule.sent(now);
        }
    }

    /// Takes in the outcome of a health check.
    pub fn health_check_ended(
        &mut self,
        check: &HealthCheck,
        health: &Health,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        match health {
            Health::Passed => self.schedule.passed(),
            Health::Failed(_) => {
                self.schedule.failed();
                self.end_where(outbox, |stream| stream.connection == check.connection);
            }
            // Its streams can't be checked any more, so they serve only their present readers.
            Health::ConnectionClosing => {
                for stream in self.streams.values_mut() {
                    if stream.connection == check.connection {
                        stream.joinable_until = now;
                    }
                }
            }
        }
    }

    /// The memory that the logs take.
    pub fn bytes(&self) -> usize {
        self.streams.values().map(|stream| stream.log.bytes()).sum()
    }

    fn end(&mut self, id: RequestId, outbox: &mut Outbox) {
        if self.streams.remove(&id).is_some() {
            outbox.cancel(id);
        }
    }

    fn end_where(&mut self, outbox: &mut Outbox, mut is_over: impl FnMut(&Stream) -> bool) {
        for (id, _) in self.streams.extract_if(.., |_, stream| is_over(stream)) {
            outbox.cancel(id);
        }
    }
}
