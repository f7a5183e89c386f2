//! Which flag would answer a repeated request locally, and about how many repeats it would answer.

use std::time::{Duration, Instant};

use http::{StatusCode, header};

use crate::{
    api::route::Verb,
    engine::{
        Caller, Class, Incoming, Policy, QUIET_MAX_STALE, Settings, USUAL_STRETCH,
        is_always_forwarded, is_client_go, is_election, is_replayable, written,
    },
};

/// A flag that needs an own watch forwards about this many repeats while the watch starts.
const FORWARDS_WHILE_WATCH_STARTS: u64 = 3;

/// A flag that the report can advise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    CacheReads,
    CacheLists,
    JoinWatches,
    MaxStale,
    StretchLeases,
}

impl Remedy {
    /// The flag as a user would type it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::CacheReads => "--cache-reads",
            Self::CacheLists => "--cache-lists",
            Self::JoinWatches => "--join-watches",
            Self::MaxStale => "--max-stale 5m",
            Self::StretchLeases => "--stretch-leases 2m",
        }
    }

    /// Whether the flag saves nothing unless the proxy may watch the resource.
    pub fn needs_watch(self) -> bool {
        matches!(
            self,
            Self::CacheReads | Self::CacheLists | Self::StretchLeases
        )
    }
}

/// Knows which flags are off, and so which of them can be advised.
#[derive(Clone, Copy)]
pub struct Remedies {
    settings: Settings,
    cache_reads: bool,
}

impl Remedies {
    /// Takes the settings and the policy that the engine runs with.
    pub fn new(settings: Settings, policy: &Policy) -> Self {
        Self {
            settings,
            cache_reads: policy.cache_reads,
        }
    }

    /// The flag that saves requests of `class`. `None` if there is no such flag, or it is on already.
    pub fn for_class(&self, class: Class) -> Option<Remedy> {
        let settings = &self.settings;
        match class {
            Class::Reads if !self.cache_reads => Some(Remedy::CacheReads),
            Class::Lists if !settings.cache_lists => Some(Remedy::CacheLists),
            Class::Watches if !settings.join_watches => Some(Remedy::JoinWatches),
            Class::Discovery if settings.max_stale.is_none() => Some(Remedy::MaxStale),
            Class::Leases if settings.stretch_leases.is_none() => Some(Remedy::StretchLeases),
            _ => None,
        }
    }

    /// The flag that is off and could answer repeats of `request`, whose reply had `code`.
    pub fn for_request(&self, request: &Incoming<'_>, code: StatusCode) -> Option<Remedy> {
        if request.caller != Caller::Operator {
            // No flag gives another identity a local answer.
            return None;
        }
        let remedy = self.for_class(Class::of(request.route, request.path))?;
        let applies = match remedy {
            Remedy::CacheReads => is_cacheable_read(request),
            Remedy::CacheLists => is_replayable(request),
            Remedy::StretchLeases => {
                code.is_success()
                    && !request.impersonation().is_some()
                    && (is_read_by_standby(request) || is_renewal_by_leader(request))
            }
            Remedy::JoinWatches | Remedy::MaxStale => true,
        };
        applies.then_some(remedy)
    }

    /// For how long after a forward the flag would answer repeats, if nothing changed.
    pub fn answer_lifetime(&self, remedy: Remedy) -> Duration {
        match remedy {
            Remedy::MaxStale => QUIET_MAX_STALE,
            Remedy::StretchLeases => USUAL_STRETCH,
            Remedy::CacheReads | Remedy::CacheLists | Remedy::JoinWatches => self.settings.max_age,
        }
    }
}

fn is_cacheable_read(request: &Incoming<'_>) -> bool {
    let route = request.route;
    route.is_on_object_status_or_scale()
        && !is_always_forwarded(route.resource)
        && route.query.get("resourceVersion").is_none()
}

fn is_read_by_standby(lease_request: &Incoming<'_>) -> bool {
    let user_agent = lease_request.headers.get(header::USER_AGENT);
    lease_request.route.verb == Verb::Get
        && user_agent.is_some_and(|user_agent| is_client_go(user_agent.as_bytes()))
}

fn is_renewal_by_leader(lease_request: &Incoming<'_>) -> bool {
    written(lease_request).is_some_and(|lease| is_election(&lease, lease_request))
}

/// Simulates a flag on the repeats of one request, on the assumption that nothing changes.
#[derive(Default)]
pub struct RemedySimulation {
    /// How many repeats would have been forwarded even with the flag.
    forwards: u64,
    last_forward: Option<Instant>,
}

impl RemedySimulation {
    /// Takes the next repeat, and says whether `remedy` would have answered it locally.
    ///
    /// `lifetime` is the remedy's [`Remedies::answer_lifetime`].
    pub fn would_answer(&mut self, remedy: Remedy, lifetime: Duration, now: Instant) -> bool {
        let awaits_watch = remedy.needs_watch() && self.forwards < FORWARDS_WHILE_WATCH_STARTS;
        let has_fresh_answer = self.last_forward.is_some_and(|at| now - at < lifetime);
        if has_fresh_answer && !awaits_watch {
            return true;
        }
        self.forwards += 1;
        self.last_forward = Some(now);
        false
    }
}
