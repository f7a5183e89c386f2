//! Serving all of an operator's renewals of a watch from one upstream watch, a **stream**.
//!
//! # Why the operator can't tell
//!
//! 1. A watch joins only a stream of the same caller, path, selectors and `Accept`, and only one
//!    that has no other reader.
//! 2. It names a version that the stream began from or has delivered in order. The events after it
//!    in the stream are thus those that the apiserver would send. [`Log`] holds all that have come
//!    so far, or else the watch is forwarded.
//! 3. It gets those, and then the stream's bytes from where they end. So none is missed or repeated.
//! 4. It ends when it asked, between two events. Whatever else ends the stream ends it too.
//! 5. A new request would be authorised afresh, and might reach another apiserver. So no stream is
//!    joined after `--max-age`, a change of identity, or a failed check of its apiserver's health.
//! 6. A stream is trusted for `--verify-interval` after its right was last confirmed, and after its
//!    version last moved. Past that, or after any sign of a change, it is not joined, and a watch
//!    that has joined it is ended. The client's next one is forwarded.
//!
//! In observe mode nothing is kept open. A watch that has ended leaves its log, which shows
//! whether the next would have joined.

mod health;
mod log;
mod request;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use health::{AFTER_JOIN, Connection, Finding, Health};
use http::{HeaderMap, StatusCode};
pub use log::Log;
use request::Asked;

use super::{
    answer::{Answer, Head},
    effect::{Effect, Outbox, OwnReply, RequestId},
    key::ObjectKey,
    request::{Fingerprint, Incoming},
    settings::Settings,
    verify::Verifier,
};
use crate::api::{route::Verb, rules_review::Attributes};

/// A stream waits this long for its next reader. Clients come back within a second or two.
const LINGER: Duration = Duration::from_secs(30);
const MAX_STREAMS: usize = 1024;
/// Streams without a reader have no request's share of memory to live on.
const MAX_PARKED: usize = 128;
/// For each log. All together get one part in [`SHARE`] of `--max-memory`.
const LONGEST_LOG: usize = 64 * 1024;
const SHARE: usize = 16;
/// HTTP/1.1 has no pings, so a stream that has been silent for longer may be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

struct Stream {
    key: Fingerprint,
    scope: ObjectKey,
    /// When the request for it was sent.
    sent: Instant,
    head: Arc<Head>,
    log: Log,
    link: Connection,
    /// No watch that would last beyond this joins it.
    until: Instant,
    heard: Instant,
    /// Since when it has had no reader.
    parked: Option<Instant>,
    /// When its reader joined it. Its first reader has what it would have directly.
    joined: Option<Instant>,
}

impl Stream {
    /// Rule 6. `None` if it is not trusted at all.
    fn trusted_until(
        &self,
        verifier: &mut Verifier,
        settings: &Settings,
        now: Instant,
    ) -> Option<Instant> {
        let (resource, namespace) = (self.scope.resource(), self.scope.namespace());
        if verifier.invalidations.cover(resource, namespace, self.sent) {
            return None;
        }
        let may_hang_from = self.log.verified() + settings.verify_interval;
        if may_hang_from <= now {
            return None;
        }
        let watch = Attributes::of_collection(Verb::Watch, resource, namespace, self.scope.name());
        let allowed_until = verifier.rights.hold_until(&watch, self.sent, now)?;
        Some(allowed_until.min(may_hang_from))
    }
}

/// A watch that a stream serves.
pub struct Join {
    pub stream: RequestId,
    /// The events that it has missed. The stream goes on with the first byte after them.
    pub backlog: Answer,
    pub lasts: Duration,
}

/// A forwarded watch that starts a stream.
pub struct NewStream {
    asked: Asked,
    sent: Instant,
    verified: Instant,
    until: Instant,
    /// [`Renewals::identities`] when it was sent.
    identity: u64,
    /// It replaces the caller's. `None` in observe mode.
    pub query: Option<String>,
    /// It would have joined, but for observe mode.
    pub is_observed: bool,
}

pub struct Renewals {
    settings: Settings,
    streams: BTreeMap<RequestId, Stream>,
    health: Health,
    /// How often the proxy's identity has changed.
    identities: u64,
    rng: fastrand::Rng,
}

impl NewStream {
    /// When the driver must end the caller's watch, since the apiserver no longer will.
    pub fn lasts(&self) -> Option<Duration> {
        self.query.as_ref().map(|_| self.asked.lasts)
    }
}

impl Renewals {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            streams: BTreeMap::new(),
            health: Health::new(now),
            identities: 0,
            rng: fastrand::Rng::with_seed(settings.seed),
        }
    }

    /// `None` for a watch that is just relayed.
    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        verifier: &mut Verifier,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<Result<Join, NewStream>> {
        let Settings {
            max_age,
            observe_only,
            join_watches,
            health_interval,
            ..
        } = self.settings;
        if !join_watches || self.health.is_resting(health_interval, max_age, now) {
            return None;
        }
        let asked = Asked::read(incoming, &mut self.rng)?;
        let (mut sent, mut until, mut is_observed) = (now, now + max_age, false);
        let mut verified = now;
        match self.join(&asked, verifier, now) {
            Some(join) if !observe_only => return Some(Ok(join)),
            Some(join) => {
                // The new stream stands for the one that it would have joined.
                let joined = &self.streams[&join.stream];
                (sent, until, is_observed) = (joined.sent, joined.until, true);
                verified = joined.log.verified();
                self.end(join.stream, outbox);
            }
            None if !asked.fits_before(until, now) || self.streams.len() >= MAX_STREAMS => {
                return None;
            }
            None => {}
        }
        Some(Err(NewStream {
            query: (!observe_only).then(|| asked.upstream_query(incoming, max_age)),
            asked,
            sent,
            verified,
            until,
            identity: self.identities,
            is_observed,
        }))
    }

    fn join(&mut self, asked: &Asked, verifier: &mut Verifier, now: Instant) -> Option<Join> {
        let from = asked.from?;
        let shortest_turn = self.shortest_turn();
        for (id, stream) in &mut self.streams {
            let is_alive = stream.link.is_some() || now - stream.heard < LONGEST_SILENCE;
            let is_free = stream.parked.is_some() && stream.key == asked.key;
            if !(is_free && is_alive && asked.fits_before(stream.until, now)) {
                continue;
            }
            if stream.trusted_until(verifier, &self.settings, now) <= Some(now + shortest_turn) {
                continue;
            }
            let Some(missed) = stream.log.resume(from) else {
                continue;
            };
            let backlog = Answer::new(stream.head.clone(), missed.to_vec());
            stream.parked = None;
            stream.joined = Some(now);
            // A version that moves shows as much as a health check.
            let is_moving = stream.log.verified() > stream.sent
                && now - stream.log.verified() < self.settings.health_interval;
            if !self.settings.observe_only && !is_moving {
                self.health.joined(stream.link, now);
            }
            return Some(Join {
                stream: *id,
                backlog,
                lasts: asked.lasts,
            });
        }
        None
    }

    /// Rule 6 ends no watch sooner than this after its start.
    fn shortest_turn(&self) -> Duration {
        AFTER_JOIN.min(self.settings.verify_interval / 8)
    }

    /// The apiserver has accepted the watch.
    pub fn open(
        &mut self,
        opening: &NewStream,
        headers: &HeaderMap,
        link: Connection,
        outbox: &mut Outbox,
        now: Instant,
    ) -> RequestId {
        let (id, limit) = (outbox.next_call(), self.log_limit());
        self.streams
            .values_mut()
            .for_each(|it| it.log.shrink_to(limit));
        // One that was sent under an earlier identity serves only its own watch.
        let is_current = opening.identity == self.identities;
        let stream = Stream {
            key: opening.asked.key,
            scope: opening.asked.scope.clone(),
            sent: opening.sent,
            head: Head::new(StatusCode::OK, headers).into(),
            log: Log::new(opening.asked.from, limit, opening.verified),
            link,
            until: if is_current { opening.until } else { now },
            heard: now,
            parked: None,
            joined: None,
        };
        self.streams.insert(id, stream);
        id
    }

    /// For bytes that have just arrived.
    pub fn log(&mut self, id: RequestId, now: Instant) -> Option<&mut Log> {
        let stream = self.streams.get_mut(&id)?;
        stream.heard = now;
        Some(&mut stream.log)
    }

    /// Its reader has hung up, or has had its time.
    pub fn park(&mut self, id: RequestId, outbox: &mut Outbox, now: Instant) {
        match self.streams.get_mut(&id) {
            Some(stream) if now < stream.until => stream.parked = Some(now),
            _ => return self.end(id, outbox),
        }
        // The one that has waited longest is the least likely to be joined.
        let streams = self.streams.iter();
        let parked = streams.filter_map(|(id, stream)| Some((stream.parked?, *id)));
        if parked.clone().count() > MAX_PARKED
            && let Some((_, oldest)) = parked.min()
        {
            self.end(oldest, outbox);
        }
    }

    /// The upstream watch is over.
    pub fn closed(&mut self, id: RequestId, outbox: &mut Outbox, now: Instant) {
        match self.settings.observe_only {
            true => self.park(id, outbox, now),
            false => self.end(id, outbox),
        }
    }

    /// For a change of identity.
    pub fn end_all(&mut self, outbox: &mut Outbox) {
        self.identities += 1;
        self.end_where(outbox, |_| true);
    }

    pub fn tick(&mut self, verifier: &mut Verifier, outbox: &mut Outbox, now: Instant) {
        let (settings, shortest_turn) = (self.settings, self.shortest_turn());
        self.end_where(outbox, |stream| {
            // Asked of every stream, since that keeps its right confirmed for the next renewal.
            let is_trusted = stream.trusted_until(verifier, &settings, now) > Some(now);
            !is_trusted && stream.joined.is_some_and(|at| now - at >= shortest_turn)
        });
        self.end_where(outbox, |it| {
            it.parked.is_some_and(|since| now - since > LINGER)
        });
        let stream_on = |link| {
            let mut streams = self.streams.iter();
            streams.find_map(|(id, stream)| (stream.link == link).then_some(*id))
        };
        let interval = self.settings.health_interval;
        if let Some(link) = self.health.tick(stream_on, interval, outbox, now) {
            self.end_where(outbox, |stream| stream.link == link);
        }
    }

    pub fn has_made(&self, call: RequestId) -> bool {
        self.health.has_made(call)
    }

    pub fn take(&mut self, news: &OwnReply<'_>, outbox: &mut Outbox, now: Instant) {
        match self.health.take(news, outbox) {
            Some((link, Finding::Failing)) => self.end_where(outbox, |it| it.link == link),
            Some((link, Finding::Closing)) => {
                let streams = self.streams.values_mut().filter(|it| it.link == link);
                streams.for_each(|stream| stream.until = now);
            }
            Some((_, Finding::Healthy)) | None => {}
        }
    }

    pub fn bytes(&self) -> usize {
        self.streams.values().map(|stream| stream.log.bytes()).sum()
    }

    /// With one more stream than there is.
    fn log_limit(&self) -> usize {
        LONGEST_LOG.min(self.settings.max_bytes / SHARE / (self.streams.len() + 1))
    }

    fn end(&mut self, id: RequestId, outbox: &mut Outbox) {
        outbox
            .effects
            .extend(self.streams.remove(&id).map(|_| Effect::Cancel(id)));
    }

    fn end_where(&mut self, outbox: &mut Outbox, mut is_over: impl FnMut(&Stream) -> bool) {
        let ended = self.streams.extract_if(.., |_, stream| is_over(stream));
        outbox
            .effects
            .extend(ended.map(|(id, _)| Effect::Cancel(id)));
    }
}
