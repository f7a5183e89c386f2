//! What a watch asks for, and what is asked of the apiserver in its place.

use std::time::{Duration, Instant};

use http::{Method, header};

use crate::{
    api::{
        ResourceVersion,
        media::accepts,
        route::{Query, Verb},
        selector::Selector,
        websocket,
    },
    engine::{
        key::ObjectKey,
        request::{Fingerprint, Incoming, fingerprint},
    },
};

/// They say when it ends. The apiserver ignores `timeout` on a watch, but a gateway may not.
const ENDING: [&str; 2] = ["timeout", "timeoutSeconds"];
const BEGINNING: [&str; 3] = [
    "resourceVersion",
    "resourceVersionMatch",
    "sendInitialEvents",
];
/// The apiserver ends a watch that names no timeout after this long, or up to twice that.
const USUAL_TIMEOUT: Duration = Duration::from_secs(1800);

/// A watch that could join a stream, or start one.
pub struct Asked {
    /// Shared by the watches that get the same events.
    pub key: Fingerprint,
    /// Its resource and namespace, and its one name if it selects by that.
    pub scope: ObjectKey,
    /// `None` when it may begin with every object, and so can join no stream.
    pub from: Option<ResourceVersion>,
    timeout: Option<Duration>,
    /// How long the caller's watch lasts.
    pub lasts: Duration,
}

impl Asked {
    pub fn read(incoming: &Incoming<'_>, rng: &mut fastrand::Rng) -> Option<Self> {
        let (query, headers) = (incoming.route.query, incoming.headers);
        let is_readable = ["cbor", "yaml", "as=Table"]
            .iter()
            .all(|it| !accepts(headers, it));
        if incoming.route.verb != Verb::Watch
            || incoming.method != Method::GET
            || !is_readable
            || headers.contains_key(header::UPGRADE)
                && websocket::plain_handshake(headers).is_none()
            || !query.is_plain()
        {
            return None;
        }
        let seconds = query
            .get("timeoutSeconds")
            .map_or(Ok(0), |it| it.parse::<u32>());
        let seconds = Some(seconds.ok()?).filter(|seconds| *seconds > 0);
        let timeout = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let named = query.get("resourceVersion");
        let named = named.and_then(|text| ResourceVersion::parse(text.as_bytes()).ok());
        let is_renewal = BEGINNING[1..].iter().all(|name| query.get(name).is_none());
        let selecting = query.without(&[&ENDING[..], &BEGINNING].concat());
        let selecting = Query(&selecting).canonical();
        let (route, selector) = (incoming.route, Selector::of(query));
        let name = selector.required_name().unwrap_or(route.name);
        Some(Self {
            scope: ObjectKey::new(route.resource, route.namespace, name),
            key: fingerprint(incoming, &selecting, &[header::ACCEPT], &[]),
            from: named.filter(|_| is_renewal),
            timeout,
            lasts: timeout.unwrap_or_else(|| USUAL_TIMEOUT.mul_f64(1.0 + rng.f64())),
        })
    }

    /// Whether a stream that may be joined until then has time for it. One that names no timeout
    /// takes any end as it comes, unless that is very soon.
    pub fn fits_before(&self, until: Instant, now: Instant) -> bool {
        now + self.timeout.unwrap_or(Duration::from_secs(5)) < until
    }

    /// The query of a stream that can be joined for `max_age`.
    pub fn upstream_query(&self, incoming: &Incoming<'_>, max_age: Duration) -> String {
        let seconds = max_age.max(self.lasts).as_secs() + 1;
        let rest = incoming.route.query.without(&ENDING);
        format!("{rest}&timeoutSeconds={seconds}")
    }
}
