//! The requests that are failing, and when each may be tried again. `rules/floods/retry.rs` has the rules.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};

use super::{
    finding::{Calming, Flood, FloodKind, RATE_WINDOW},
    rate::Rate,
};
use crate::{
    api::{
        impersonation::Impersonation,
        route::{Route, Verb},
    },
    engine::{
        rules::floods::retry::{LONGEST_DELAY, Retries},
        store::{Cache, Weighed},
        types::{ObjectKey, ScopeHash},
    },
};

const BUDGET_BYTES: usize = 512 << 10;

/// What two tries of one request have in common. The body is left out, as it often holds a time.
#[derive(Clone)]
pub struct RequestKey {
    /// Its name is empty for a collection, and for a create whose name the apiserver picks.
    pub object: ObjectKey,
    pub verb: Verb,
    hash: ScopeHash,
}

impl RequestKey {
    /// `name` is that in the path, or in the body of a create.
    pub fn new(route: &Route<'_>, name: &str, headers: &HeaderMap) -> Self {
        let object = ObjectKey::new(route.resource, route.namespace, name);
        let selectors = route.query.selectors();
        let user = Impersonation::of(headers);
        Self {
            hash: ScopeHash::of((&object, route.verb, route.subresource, selectors, user)),
            object,
            verb: route.verb,
        }
    }
}

struct Failing {
    request: RequestKey,
    retries: Retries,
    rate: Rate,
    last_failure: Instant,
    /// When the next try may be forwarded.
    next_try: Instant,
}

impl Weighed for Failing {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.request.object.as_str().len()
    }
}

/// The requests whose last try has failed.
pub struct Storms(Cache<ScopeHash, Failing>);

impl Storms {
    pub fn new() -> Self {
        Self(Cache::new(BUDGET_BYTES))
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    /// How long a try that comes now has to wait. This books its turn.
    pub fn delay(&mut self, request: &RequestKey, now: Instant) -> Duration {
        let Some(failing) = self.0.touch(&request.hash) else {
            return Duration::ZERO;
        };
        let Some(spacing) = failing.retries.spacing() else {
            return Duration::ZERO;
        };
        let delay = (failing.next_try - now).min(LONGEST_DELAY);
        failing.next_try = now + delay + spacing;
        delay
    }

    pub fn failed(&mut self, request: &RequestKey, code: StatusCode, now: Instant) {
        if let Some(failing) = self.0.touch(&request.hash) {
            failing.retries.add(code, now - failing.last_failure);
            failing.rate.add(1.0, now);
            failing.last_failure = now;
            return;
        }
        let failing = Failing {
            request: request.clone(),
            retries: Retries::new(code),
            rate: Rate::new(RATE_WINDOW, now),
            last_failure: now,
            next_try: now,
        };
        self.0.put(request.hash, failing);
    }

    pub fn succeeded(&mut self, request: &RequestKey) {
        self.0.remove(&request.hash);
    }

    pub fn expire(&mut self, now: Instant) {
        let is_over = |failing: &Failing| now - failing.last_failure > RATE_WINDOW;
        self.0.trim(BUDGET_BYTES, is_over);
    }

    /// Adds the retry storms to `floods`. `calming` says what is done about each.
    pub fn find(
        &self,
        floods: &mut Vec<Flood>,
        calming: impl Fn(&RequestKey) -> Calming,
        now: Instant,
    ) {
        for (_, failing) in self.0.iter() {
            if failing.retries.spacing().is_none() {
                continue;
            }
            let request = &failing.request;
            let per_second = failing.rate.per_second(now);
            let kind = FloodKind::RetryStorm;
            floods.push(Flood {
                code: Some(failing.retries.code),
                ..Flood::new(
                    kind,
                    &request.object,
                    request.verb,
                    per_second,
                    calming(request),
                )
            });
        }
    }
}
