//! Finding what changes with no event and no sign: rights, admission, encryption keys and storage
//! versions.
//!
//! None of that goes unseen for longer than `--verify-interval`, except admission that picks out
//! single objects, which can take until `--max-age`. A kept reply that is younger than the interval
//! needs no more evidence. An older one needs both of these, each younger than the interval:
//!
//! | Evidence | One is needed for each | It finds |
//! |---|---|---|
//! | A rules review that allows the request | Namespace, and impersonated user | A revoked role, a dead token |
//! | A **spot check**: a write of the same sort that was forwarded, and got the reply of its proof | [`WriteGroup`] | A webhook, a policy, stale storage |
//!
//! A write that lacks a spot check is forwarded, and so becomes one. If it gets another reply than
//! its proof's, all proofs of its resource are invalidated.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;

use crate::{
    api::{
        ResourceVersion,
        id::Id,
        media::ContentType,
        reply::Reply,
        rules_review::{Attributes, Rules},
        values,
    },
    engine::types::{Head, Incoming},
};

/// A watch sends a bookmark once a minute, so the version in one can be this old.
const BOOKMARK_PERIOD: Duration = Duration::from_secs(61);

/// The reply to a SelfSubjectRulesReview of one namespace.
pub struct RulesReview {
    pub rules: Arc<Rules>,
    pub sent: Instant,
}

/// When the cluster is last known to have allowed `request`. `None` if it no longer does.
///
/// It did allow the one that was sent at `allowed`. `later_review` is from after that.
pub fn last_allowed(
    request: &Attributes<'_>,
    allowed: Instant,
    later_review: Option<&RulesReview>,
) -> Option<Instant> {
    let Some(review) = later_review else {
        return Some(allowed);
    };
    if review.rules.allow(request) {
        return Some(review.sent);
    }
    if review.rules.incomplete {
        // An authorizer that no review shows, such as a cloud's, may be the one that allows it. Then
        // only a forward can confirm the right.
        return Some(allowed);
    }
    None
}

/// The writes that admission can tell apart only by their objects. A webhook or a policy selects by
/// resource, API version, operation, namespace and user.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WriteGroup(Id);

impl WriteGroup {
    /// The group of a write.
    pub fn of(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        Self(Id::of((
            route.resource,
            route.version,
            route.subresource,
            route.verb,
            route.namespace,
            incoming.impersonation(),
        )))
    }
}

/// A proven write was forwarded, and got the reply of its proof.
#[derive(Clone, Copy)]
pub struct SpotCheck {
    pub sent: Instant,
    /// The version of its object. `None` for a create that fails, which never reaches storage.
    pub version: Option<ResourceVersion>,
}

impl SpotCheck {
    /// Whether the check says something about an object at `version`.
    ///
    /// An object that was written after a new key or webhook no longer shows that change, while an
    /// older one would. So a check covers only objects that are no older than its own.
    pub fn covers(&self, version: Option<ResourceVersion>) -> bool {
        self.version <= version
    }
}

/// What the proof of a forwarded request says that its reply will be.
pub struct ExpectedReply {
    pub head: Arc<Head>,
    pub raises_version: bool,
}

/// What a forward that changed nothing shows, when set against the proof that its request had.
pub enum Comparison {
    /// It is a spot check.
    AsExpected,
    /// It is as expected, but one that is written anew each time can't show that storage is stale.
    Uninformative,
    Surprise,
}

impl ExpectedReply {
    /// For a reply that has left the object's state as it was.
    pub fn compare(&self, reply: &Reply<'_>, raised_version: bool) -> Comparison {
        if !self.head.matches(reply) {
            return Comparison::Surprise;
        }
        if !raised_version {
            return Comparison::AsExpected;
        }
        if self.raises_version {
            return Comparison::Uninformative;
        }
        // The object was stored under another key or storage version, and has just been rewritten.
        Comparison::Surprise
    }
}

/// Whether a status says anything about the request. That of a busy or failing apiserver does not.
pub fn is_conclusive(code: StatusCode) -> bool {
    code != StatusCode::TOO_MANY_REQUESTS && !code.is_server_error()
}

/// Whether admission may have replaced a value that a write has sent.
///
/// A webhook may put today's password in place of a reference to it. That can change with no sign,
/// and for this object alone, so no spot check covers it. What can't be compared counts as
/// replaced.
pub fn may_be_filled_in(body: &[u8], media: ContentType, reply: &Reply<'_>) -> bool {
    let (Some(shown), Some(encoding)) = (reply.body(), reply.encoding()) else {
        return true;
    };
    values::are_all_kept(body, media, shown, encoding) != Ok(true)
}

/// When a watch whose version has just moved is last known to have heard from etcd. An apiserver
/// that has lost etcd goes on sending bookmarks, but their version stands still.
pub fn last_contact_with_etcd(is_bookmark: bool, now: Instant) -> Option<Instant> {
    if is_bookmark {
        return now.checked_sub(BOOKMARK_PERIOD);
    }
    Some(now)
}

/// How old evidence is when its refresh starts. That is a little early, so that no request finds a gap.
pub fn refresh_period(verify_interval: Duration) -> Duration {
    verify_interval - (verify_interval / 4).min(Duration::from_secs(15))
}
