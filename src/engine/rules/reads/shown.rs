//! No local read is older than a change that the operator has been shown.
//!
//! A controller reads live just when it distrusts its cache: told that a claim is being deleted, it
//! lists the pods that may use it. The proxy's watch of pods can lag like the controller's own. So
//! once the operator has been shown someone else's change, to any object in any namespace, a kept
//! read is answered only if it was sent after that. It was a consistent read, so this holds however
//! far a watch lags.
//!
//! This file says what a reply shows. It is a **shown change** if that differs from what the
//! operator was last shown of the same thing.

use http::StatusCode;

use crate::{
    api::{ResourceVersion, id::Id, lease::Lease, media::Encoding, resource::Resource},
    engine::rules::{
        eligibility::is_always_forwarded,
        evidence::Evidence,
        request::{Access, Subject},
    },
};

/// What the operator is shown of an object, a list or a document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShownState {
    At(ResourceVersion),
    Absent,
    /// A create has failed, which shows no version.
    Exists,
    /// A hash of a list's items, or of a refusal's code.
    Summary(Id),
    /// A hash of a document, of a Lease without its renewals, or of an object that has no version.
    Content(Id),
}

impl ShownState {
    /// Whether the same state again can be a change. An absence or a list can: it may tell that an
    /// object which another request has shown in between is gone.
    pub fn may_return(self) -> bool {
        matches!(self, Self::Absent | Self::Exists | Self::Summary(_))
    }
}

/// What a reply shows the operator.
pub enum Showing {
    Nothing,
    /// This state of its object.
    Object(ShownState),
    /// This outcome of the request, which says no more about the object.
    Outcome(ShownState),
    /// The result of the operator's own write, on a state that it knew. That is no change to it.
    OwnWrite(ResourceVersion),
    /// Something that the proxy can't read. It counts as a change.
    Unknown,
}

/// The reply to a request on one object.
pub struct ObjectReply<'a> {
    pub subject: &'a Subject,
    pub evidence: &'a Evidence<'a>,
    pub code: StatusCode,
    pub body: Option<&'a [u8]>,
    /// The request is a write that succeeds only on the version that the operator has seen.
    pub names_version: bool,
}

/// Whether a change of the resource counts. Events and reviews are no state that a controller acts on.
pub fn counts(resource: Resource<'_>) -> bool {
    !is_always_forwarded(resource) || resource == Resource::LEASES
}

/// What a reply shows. `last` is what the operator was last shown of its object.
pub fn in_reply(reply: &ObjectReply<'_>, last: Option<ShownState>) -> Showing {
    let code = reply.code;
    let access = reply.subject.access;
    match reply.evidence {
        Evidence::Object(_, revision) => in_object(reply, revision.version, last),
        Evidence::Absent { .. } => Showing::Object(ShownState::Absent),
        Evidence::Exists if matches!(last, Some(ShownState::At(_))) => Showing::Nothing,
        Evidence::Exists => Showing::Object(ShownState::Exists),
        // A 403 can come from a quota or a terminating namespace, which are state.
        Evidence::Nothing if code != StatusCode::FORBIDDEN => Showing::Nothing,
        _ if code == StatusCode::CREATED && access == Access::DryRun => {
            Showing::Object(ShownState::Absent)
        }
        _ if code.is_client_error() && code != StatusCode::CONFLICT => {
            Showing::Outcome(ShownState::Summary(Id::of(code)))
        }
        Evidence::Deleted(objects) if objects.is_empty() => Showing::Outcome(ShownState::Absent),
        _ if access == Access::Read && reply.body.is_some() => {
            Showing::Outcome(ShownState::Content(Id::of(reply.body)))
        }
        _ => Showing::Unknown,
    }
}

fn in_object(
    reply: &ObjectReply<'_>,
    version: ResourceVersion,
    last: Option<ShownState>,
) -> Showing {
    let is_own = if reply.code == StatusCode::CREATED {
        // A create where the operator has seen another object shows that someone deleted that.
        match last {
            Some(ShownState::At(seen)) => seen == version,
            Some(ShownState::Exists) => false,
            _ => true,
        }
    } else {
        // Any other write may have landed on someone else's change.
        reply.names_version
    };
    if is_own {
        Showing::OwnWrite(version)
    } else {
        Showing::Object(ShownState::At(version))
    }
}

/// What a reply or an event shows of a Lease. A renewal tells of nothing else. A new holder does,
/// since the last may have changed anything.
pub fn in_lease(code: StatusCode, body: Option<(&[u8], Encoding)>) -> Showing {
    match code {
        StatusCode::OK => {
            if let Some((body, encoding)) = body
                && let Ok(lease) = Lease::read(body, encoding)
            {
                return Showing::Object(ShownState::Content(lease.tenure_id()));
            }
            Showing::Object(ShownState::Exists)
        }
        StatusCode::NOT_FOUND => Showing::Object(ShownState::Absent),
        StatusCode::CREATED | StatusCode::CONFLICT => Showing::Unknown,
        _ => Showing::Nothing,
    }
}
