//! Signs that the cluster would now treat a request differently, although its object is unchanged.
//!
//! Each sign counts at once. What the apiserver said before it is not repeated.
//!
//! | Sign | Until they are forwarded again, these are not answered |
//! |---|---|
//! | A 401 | All, unless a new rules review allows them |
//! | A 403 | The same, and all on its resource. If it was impersonated, only those of that user |
//! | A refusal by a webhook or a policy | All on its resource |
//! | A Role or RoleBinding that is new to the proxy or has changed | Those in its namespace, unless a new review allows them |
//! | The same of a ClusterRole or ClusterRoleBinding | All, unless a new review allows them |
//! | The same of a webhook or a policy | All |
//! | The same of a LimitRange, or of a Namespace's labels or deletion | Those in that namespace |
//! | A forward that contradicts a proof, or an own watch that ends early | All on its resource |
//! | A lost connection, after which another apiserver may answer | All |
//!
//! An operator applies the same Role, or is refused the same request, on every pass. Only the first
//! time is a sign, but for a 401. Stretched Leases, and OpenAPI replies that the apiserver marks
//! `immutable`, heed only the signs about rights.

use std::time::Duration;

use http::StatusCode;

use super::{
    evidence::Evidence,
    request::{Access, Subject},
};
use crate::{
    api::{id::Id, object::Object, reply::Reply, resource::Resource},
    engine::types::Caller,
};

/// How long after it is stored such an object may take effect. The authorizer and admission hear of
/// it through informers, and policies reload each second.
pub const SETTLING: Duration = Duration::from_secs(5);

/// The apiserver abandons a request after a minute, unless it is configured otherwise. So a write
/// that got a 5xx or no reply may be stored for this long afterwards.
pub const LANDING_TIME: Duration = Duration::from_secs(70);

/// What a sign invalidates.
pub enum Invalidation<'a> {
    /// What is known of the operator's rights in a namespace, or with `None` anywhere.
    Rights(Option<&'a str>),
    Namespace(&'a str),
    Everything,
}

/// What the objects of a resource decide about other requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Governs {
    Rights,
    Admission,
    /// Its labels select webhooks and Pod Security, and nothing is created in one that terminates.
    Namespace,
    AdmissionInItsNamespace,
}

/// What the reply to a request on such an object shows of it.
pub enum InReply<'e, 'o> {
    Nothing,
    Stored(&'e Object<'o>),
    Absent,
    MayHaveChanged,
}

/// How the cluster has refused a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The operator's token is dead.
    Unauthorized,
    /// The operator lacks a right.
    Forbidden,
    /// A webhook or a policy has denied a write, whoever sent it.
    ByAdmission,
}

impl Governs {
    /// `None` for a resource that decides nothing about others.
    pub fn of(resource: Resource<'_>) -> Option<Self> {
        match (resource.group, resource.plural) {
            ("rbac.authorization.k8s.io", _) => Some(Self::Rights),
            ("admissionregistration.k8s.io", _) => Some(Self::Admission),
            ("", "namespaces") => Some(Self::Namespace),
            ("", "limitranges") => Some(Self::AdmissionInItsNamespace),
            _ => None,
        }
    }

    /// A hash of the part of `object` that matters. `None` if that part is not shown.
    pub fn relevant_state(self, object: &Object<'_>) -> Option<Id> {
        let revision = object.revision().ok()?;
        Some(match self {
            Self::Admission => Id::of(object.generation().ok()?),
            Self::Namespace => Id::of((object.uid(), object.labels()?, revision.deleting)),
            // These have no generation.
            Self::Rights | Self::AdmissionInItsNamespace => Id::of(revision.version.get()),
        })
    }

    /// What a change of this object invalidates. An empty `namespace` or `name` may be any.
    pub fn invalidation<'a>(self, namespace: &'a str, name: &'a str) -> Invalidation<'a> {
        match self {
            Self::Rights if namespace.is_empty() => Invalidation::Rights(None),
            Self::Rights => Invalidation::Rights(Some(namespace)),
            Self::Namespace if !name.is_empty() => Invalidation::Namespace(name),
            Self::AdmissionInItsNamespace if !namespace.is_empty() => {
                Invalidation::Namespace(namespace)
            }
            Self::Admission | Self::Namespace | Self::AdmissionInItsNamespace => {
                Invalidation::Everything
            }
        }
    }
}

/// Reads the reply to a request on an object that [`Governs`] others.
pub fn in_reply<'e, 'o>(subject: &Subject, evidence: &'e Evidence<'o>) -> InReply<'e, 'o> {
    if subject.access == Access::DryRun {
        return InReply::Nothing;
    }
    match evidence {
        Evidence::Nothing | Evidence::Exists => InReply::Nothing,
        // A table's rows, and an object under a new name, are taken in one by one.
        Evidence::OtherObjects(_) if subject.access != Access::Write => InReply::Nothing,
        Evidence::Object(object, _) => InReply::Stored(object),
        Evidence::Absent { .. } => InReply::Absent,
        _ => InReply::MayHaveChanged,
    }
}

/// Whether a reply is a refusal. `failed_write` is the reply, if it is to a write and no success.
pub fn refusal(
    caller: Caller,
    code: StatusCode,
    failed_write: Option<&Reply<'_>>,
) -> Option<Refusal> {
    if caller == Caller::Operator && code == StatusCode::UNAUTHORIZED {
        return Some(Refusal::Unauthorized);
    }
    // Admission may deny with any code, so only the message tells.
    if let Some(reply) = failed_write
        && reply
            .status()
            .is_ok_and(|status| status.is_from_admission())
    {
        return Some(Refusal::ByAdmission);
    }
    if caller == Caller::Operator && code == StatusCode::FORBIDDEN {
        return Some(Refusal::Forbidden);
    }
    None
}
