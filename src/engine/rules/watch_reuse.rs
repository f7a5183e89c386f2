//! When the renewal of a watch may be served from an upstream watch that is still open, a **stream**.
//!
//! The operator can't tell, because:
//!
//! 1. A watch joins only a stream of the same caller, path, selectors and `Accept`, and only one
//!    that has no other reader.
//! 2. It names a version that the stream began from or has delivered in order. The events after it
//!    in the stream are thus those that the apiserver would send. The stream's log holds all that
//!    have come so far, or else the watch is forwarded.
//! 3. It gets those, and then the stream's bytes from where they end. So none is missed or repeated.
//! 4. It ends when it asked, between two events. Whatever else ends the stream ends it too.
//! 5. A new request would be authorised afresh, and might reach another apiserver. So no stream is
//!    joined after `--max-age`, a change of identity, or a failed check of its apiserver's health.
//! 6. A stream is trusted for `--verify-interval` after its right was last confirmed, and after its
//!    version last moved. Past that, or after an invalidation, it is not joined, and a watch that
//!    has joined it is ended. The client's next watch is forwarded.

use std::time::{Duration, Instant};

use http::{Method, header};

use super::fingerprint::{Fingerprint, fingerprint};
use crate::{
    api::{
        ResourceVersion,
        impersonation::Impersonation,
        media::accepts,
        route::{Query, Verb},
        selector::Selector,
        websocket,
    },
    engine::types::{Incoming, ObjectKey},
};

/// The parameters that say when a watch ends. The apiserver ignores `timeout` on a watch, but a
/// gateway may not.
const ENDING: [&str; 2] = ["timeout", "timeoutSeconds"];
/// With either of these, a watch may begin with every object, whatever version it names.
const INITIAL_EVENTS: [&str; 2] = ["resourceVersionMatch", "sendInitialEvents"];
/// The apiserver ends a watch that names no timeout after this long, or up to twice that.
const USUAL_TIMEOUT: Duration = Duration::from_secs(1800);
/// A watch that names no timeout takes any end as it comes, unless that is sooner than this.
const SHORTEST_OPEN_ENDED: Duration = Duration::from_secs(5);
/// HTTP/1.1 has no pings, so a stream on it that has been silent for longer may be dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// Clients list everything again after a watch that ends empty within 2 s. So a health check waits
/// this long after the join that called for it, and so does rule 6.
pub const SHORTEST_WATCH: Duration = Duration::from_secs(3);

/// A watch that could join a stream, or start one.
pub struct WatchRequest {
    /// Shared by the watches that get the same events.
    pub key: Fingerprint,
    /// Its resource and namespace, and its one name if it selects by that.
    pub scope: ObjectKey,
    pub user: Impersonation,
    /// `None` when it may begin with every object, and so can join no stream.
    pub from: Option<ResourceVersion>,
    timeout: Option<Duration>,
    /// How long the caller's watch lasts.
    pub lasts: Duration,
}

impl WatchRequest {
    /// `None` for a request that is just relayed.
    pub fn read(incoming: &Incoming<'_>, rng: &mut fastrand::Rng) -> Option<Self> {
        if !can_be_split_into_events(incoming) {
            return None;
        }
        let route = incoming.route;
        let query = route.query;
        let timeout = match query.get("timeoutSeconds").map(|text| text.parse::<u32>()) {
            None | Some(Ok(0)) => None,
            Some(Ok(seconds)) => Some(Duration::from_secs(seconds.into())),
            // Let the apiserver refuse it.
            Some(Err(_)) => return None,
        };
        let mut from = None;
        if INITIAL_EVENTS.iter().all(|name| query.get(name).is_none())
            && let Some(version) = query.get("resourceVersion")
        {
            from = ResourceVersion::parse(version.as_bytes()).ok();
        }
        let selecting =
            query.without(&[&ENDING[..], &INITIAL_EVENTS, &["resourceVersion"]].concat());
        let selecting = Query(&selecting).canonical();
        let selector = Selector::of(query);
        let name = selector.required_name().unwrap_or(route.name);
        Some(Self {
            key: fingerprint(incoming, &selecting, &[header::ACCEPT], &[]),
            scope: ObjectKey::new(route.resource, route.namespace, name),
            user: incoming.impersonation(),
            from,
            timeout,
            lasts: timeout.unwrap_or_else(|| USUAL_TIMEOUT.mul_f64(1.0 + rng.f64())),
        })
    }

    /// Whether a stream that may be joined `until` then has time for this watch.
    pub fn fits_before(&self, until: Instant, now: Instant) -> bool {
        now + self.timeout.unwrap_or(SHORTEST_OPEN_ENDED) < until
    }

    /// The query of a stream that can be joined for `max_age`.
    pub fn upstream_query(&self, incoming: &Incoming<'_>, max_age: Duration) -> String {
        let seconds = max_age.max(self.lasts).as_secs() + 1;
        let rest = incoming.route.query.without(&ENDING);
        format!("{rest}&timeoutSeconds={seconds}")
    }
}

fn can_be_split_into_events(incoming: &Incoming<'_>) -> bool {
    let headers = incoming.headers;
    let is_unreadable = ["cbor", "yaml", "as=Table"]
        .iter()
        .any(|form| accepts(headers, form));
    let is_other_upgrade =
        headers.contains_key(header::UPGRADE) && websocket::plain_handshake(headers).is_none();
    incoming.route.verb == Verb::Watch
        && incoming.method == Method::GET
        && incoming.route.query.is_unambiguous()
        && !is_unreadable
        && !is_other_upgrade
}

/// What is known of a stream when a watch comes.
pub struct StreamFacts {
    pub key: Fingerprint,
    pub has_reader: bool,
    /// No watch that would last beyond this joins it.
    pub joinable_until: Instant,
    /// When its last bytes came, if it is on HTTP/1.1.
    pub last_heard_on_http1: Option<Instant>,
}

/// Rules 1 and 5. Rule 6 and the log have their say afterwards.
pub fn may_join(watch: &WatchRequest, stream: &StreamFacts, now: Instant) -> bool {
    let may_be_dead = stream
        .last_heard_on_http1
        .is_some_and(|heard| now - heard >= LONGEST_SILENCE);
    stream.key == watch.key
        && !stream.has_reader
        && !may_be_dead
        && watch.fits_before(stream.joinable_until, now)
}

/// Rule 6: until when a stream is trusted. `None` if it is not trusted at all.
///
/// `allowed_until` gives the end of the evidence for its right. It is asked last, since asking
/// schedules a rules review.
pub fn trusted_until(
    is_invalidated: bool,
    last_moved: Instant,
    allowed_until: impl FnOnce() -> Option<Instant>,
    verify_interval: Duration,
    now: Instant,
) -> Option<Instant> {
    let may_hang_from = last_moved + verify_interval;
    if is_invalidated || may_hang_from <= now {
        return None;
    }
    Some(allowed_until()?.min(may_hang_from))
}
