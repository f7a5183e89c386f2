//! The replies that no watch can back: discovery, schemas, and 404s for whole kinds.
//!
//! An operator repeats these to learn whether an API has arrived. So they end at any sign of one.

use std::time::{Duration, Instant};

use crate::{
    api::{
        id::Id,
        media::has_cache_directive,
        reply::Reply,
        resource::Resource,
        route::{Route, Verb},
    },
    engine::{
        rules::freshness::{self, Backing},
        types::{Class, Incoming, Settings},
    },
};

/// The resources whose objects change discovery.
pub const DEFINING: [Resource; 2] = [Resource::CRDS, Resource::API_SERVICES];
/// Discovery follows a CRD or an APIService a moment late, so nothing is kept for this long after one.
pub const SETTLING: Duration = Duration::from_secs(5);

/// What sort of reply may be kept for a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DocumentKind {
    /// It is the same for as long as its URL is.
    Immutable,
    /// Discovery, `/version`, or a schema whose URL has no hash.
    Discovery,
    /// The 404 which says that this resource is not served.
    Unserved(Endpoint),
}

/// A resource at one API version.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Endpoint {
    id: Id,
    is_built_in: bool,
}

impl Endpoint {
    /// The endpoint that a request goes to.
    pub fn of(route: &Route<'_>) -> Self {
        Self {
            id: Id::of((route.resource, route.version)),
            is_built_in: route.resource.is_built_in(),
        }
    }

    /// For how long discovery may trail the news that this endpoint has come or gone.
    pub fn settling(self) -> Duration {
        if self.is_built_in {
            Duration::ZERO
        } else {
            SETTLING
        }
    }
}

impl DocumentKind {
    /// `None` if the flags allow no reply to this request to be kept.
    pub fn of(incoming: &Incoming<'_>, settings: &Settings) -> Option<Self> {
        let route = incoming.route;
        let class = Class::of(route, incoming.path);
        if class == Class::Immutable {
            return Some(Self::Immutable);
        }
        let may_be_stale = settings.max_stale.is_some();
        if class == Class::Discovery && may_be_stale {
            return Some(Self::Discovery);
        }
        if !may_be_stale || !route.is_resource() || !route.subresource.is_empty() {
            return None;
        }
        match route.verb {
            Verb::Delete => Some(Self::Unserved(Endpoint::of(route))),
            // The preset answers no GET or list that no watch backs.
            Verb::Get | Verb::List if settings.stale_reads => {
                Some(Self::Unserved(Endpoint::of(route)))
            }
            _ => None,
        }
    }

    /// Whether the reply is of the sort that may be kept.
    pub fn matches(self, reply: &Reply<'_>) -> bool {
        match self {
            Self::Immutable => has_cache_directive(reply.headers, "immutable"),
            Self::Discovery => true,
            Self::Unserved(_) => {
                let is_plain_404 = |body: &[u8]| body.trim_ascii() == b"404 page not found";
                reply.raw.is_some_and(is_plain_404)
                    || reply.status().is_ok_and(|status| status.says_unserved())
            }
        }
    }

    /// For how long such a reply may be replayed.
    pub fn lifetime(self, settings: &Settings) -> Duration {
        match self {
            Self::Immutable => freshness::lifetime(Backing::Immutable, settings),
            Self::Discovery | Self::Unserved(_) => freshness::lifetime(Backing::Nothing, settings),
        }
    }
}

/// What is known when a kept document is asked for again.
pub struct Facts {
    pub kind: DocumentKind,
    /// When the request for the kept reply was sent.
    pub sent: Instant,
    /// A write to a CRD, an APIService or the request's own resource may still land.
    pub is_being_written: bool,
    /// There has been a sign since then that the served APIs have changed, or an invalidation.
    pub is_invalidated: bool,
    /// The operator has been shown a change since then.
    pub is_outdated: bool,
    /// When the operator was last shown a change of a CRD or an APIService.
    pub apis_changed: Option<Instant>,
    pub now: Instant,
}

/// Whether a kept document may be replayed. `is_allowed` is asked last, since asking schedules a
/// rules review.
pub fn may_replay(facts: &Facts, settings: &Settings, is_allowed: impl FnOnce() -> bool) -> bool {
    let age = facts.now - facts.sent;
    if age >= facts.kind.lifetime(settings) || facts.is_being_written {
        return false;
    }
    if facts.kind != DocumentKind::Immutable {
        if facts.is_invalidated || facts.is_outdated {
            return false;
        }
        // The operator may be polling for its new API, which takes 5 s with several apiservers and
        // can take minutes. This makes it wait at most half as long again.
        if let Some(changed) = facts.apis_changed
            && age >= (facts.sent - changed) / 2
        {
            return false;
        }
    }
    is_allowed()
}
