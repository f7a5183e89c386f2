//! The flags that are off, and about what each would save.

use std::time::{Duration, Instant};

use http::{StatusCode, header};

use crate::{
    api::route::Verb,
    engine::{
        Caller, Class, Incoming, Policy, QUIET_MAX_STALE, QUIET_STRETCH, Settings, is_client_go,
        is_election, is_replayable, written,
    },
};

/// A saving that rests on an own watch forwards about this many repeats while that starts.
const LEARNING: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    CacheReads,
    CacheLists,
    JoinWatches,
    MaxStale,
    StretchLeases,
}

/// Which flags are off.
#[derive(Clone, Copy)]
pub struct Remedies {
    settings: Settings,
    cache_reads: bool,
}

/// How one request's repeats would fare under its remedy, if nothing changed meanwhile.
#[derive(Default)]
pub struct Outlook {
    forwards: u64,
    last_forward: Option<Instant>,
}

impl Remedy {
    pub fn flag(self) -> &'static str {
        match self {
            Self::CacheReads => "--cache-reads",
            Self::CacheLists => "--cache-lists",
            Self::JoinWatches => "--join-watches",
            Self::MaxStale => "--max-stale 5m",
            Self::StretchLeases => "--stretch-leases 2m",
        }
    }

    pub fn needs_watch(self) -> bool {
        matches!(
            self,
            Self::CacheReads | Self::CacheLists | Self::StretchLeases
        )
    }
}

impl Remedies {
    pub fn new(settings: Settings, policy: &Policy) -> Self {
        Self {
            settings,
            cache_reads: policy.cache_reads,
        }
    }

    /// `None` if the class has no flag, or that is on.
    pub fn for_class(&self, class: Class) -> Option<Remedy> {
        let settings = &self.settings;
        let (remedy, is_on) = match class {
            Class::Reads => (Remedy::CacheReads, self.cache_reads),
            Class::Lists => (Remedy::CacheLists, settings.cache_lists),
            Class::Watches => (Remedy::JoinWatches, settings.join_watches),
            Class::Discovery => (Remedy::MaxStale, settings.max_stale.is_some()),
            Class::Leases => (Remedy::StretchLeases, settings.stretch_leases.is_some()),
            Class::Writes | Class::Immutable | Class::Other => return None,
        };
        (!is_on).then_some(remedy)
    }

    /// The flag that could answer the repeats of a request that got `code`.
    pub fn for_request(&self, request: &Incoming<'_>, code: StatusCode) -> Option<Remedy> {
        let route = request.route;
        let remedy = self.for_class(Class::of(route, request.path))?;
        let is_plain = route.is_plain();
        let names_no_version = || route.query.get("resourceVersion").is_none();
        let helps = match remedy {
            _ if request.caller != Caller::Own => false,
            Remedy::CacheReads => {
                is_plain && !route.resource.is_always_forwarded() && names_no_version()
            }
            Remedy::CacheLists => is_replayable(request),
            Remedy::StretchLeases => {
                let agent = request.headers.get(header::USER_AGENT);
                let is_standby =
                    route.verb == Verb::Get && agent.is_some_and(|it| is_client_go(it.as_bytes()));
                let is_leader = || written(request).is_some_and(|it| is_election(&it, request));
                code.is_success() && (is_standby || is_leader())
            }
            Remedy::JoinWatches | Remedy::MaxStale => true,
        };
        helps.then_some(remedy)
    }

    /// Counts a repeat, and says whether the remedy would have answered it.
    pub fn would_answer(&self, remedy: Remedy, outlook: &mut Outlook, now: Instant) -> bool {
        let lifetime: Duration = match remedy {
            Remedy::MaxStale => QUIET_MAX_STALE,
            Remedy::StretchLeases => QUIET_STRETCH,
            _ => self.settings.max_age,
        };
        let is_learnt = !remedy.needs_watch() || outlook.forwards >= LEARNING;
        let is_covered = is_learnt && outlook.last_forward.is_some_and(|at| now - at < lifetime);
        if !is_covered {
            (outlook.forwards, outlook.last_forward) = (outlook.forwards + 1, Some(now));
        }
        is_covered
    }
}
