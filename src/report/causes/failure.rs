//! Classifying the apiserver's error replies.
//!
//! An error's message can quote values from the object, so the message is searched and never kept.

use http::StatusCode;

use crate::{
    api::{media::BodyFormat, route::Verb, status::Status},
    report::exchange::Replied,
};

/// The apiserver's own reasons are shorter than this.
const MAX_REASON_BYTES: usize = 32;

/// An error reply, without its message.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: StatusCode,
    /// The `reason` in the `Status`, such as `Forbidden`, or else HTTP's phrase for the code.
    pub reason: Box<str>,
    pub kind: FailureKind,
}

/// What has stopped a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The cluster does not serve the resource, as when its CRD is not installed.
    NotServed,
    Rbac,
    /// A ResourceQuota.
    Quota,
    /// A ValidatingAdmissionPolicy, or Pod Security.
    AdmissionPolicy,
    /// An admission webhook denied the request, or could not be called.
    AdmissionWebhook,
    Other,
}

impl Failure {
    /// Classifies `reply`. Returns `None` for a success, and for an error that is a normal no-op:
    /// a get or a delete of an object that is absent, or a create of an object that exists.
    pub fn of(verb: Verb, reply: &Replied<'_>) -> Option<Self> {
        if !reply.is_error() {
            return None;
        }
        let status = reply.status();
        let kind = FailureKind::of(verb, reply, status.as_ref());
        let reason = status.as_ref().and_then(one_word_reason);
        let is_no_op = match (reply.code, verb) {
            (StatusCode::NOT_FOUND, Verb::Get | Verb::Delete) => kind == FailureKind::Other,
            (StatusCode::CONFLICT, Verb::Create) => matches!(reason, None | Some("AlreadyExists")),
            _ => false,
        };
        if is_no_op {
            return None;
        }
        let reason = reason.or(reply.code.canonical_reason()).unwrap_or_default();
        Some(Self {
            code: reply.code,
            reason: reason.into(),
            kind,
        })
    }
}

impl FailureKind {
    fn of(verb: Verb, reply: &Replied<'_>, status: Option<&Status>) -> Self {
        let mentions = |words| status.is_some_and(|status| status.mentions(words));
        if reply.code == StatusCode::NOT_FOUND && is_resource_not_found(verb, reply, status) {
            return Self::NotServed;
        }
        if mentions("admission webhook") || mentions("failed calling webhook") {
            return Self::AdmissionWebhook;
        }
        if mentions("ValidatingAdmissionPolicy") || mentions("violates PodSecurity") {
            return Self::AdmissionPolicy;
        }
        if reply.code == StatusCode::FORBIDDEN {
            if mentions("exceeded quota") || mentions("failed quota") {
                return Self::Quota;
            }
            // A read never reaches admission, so its 403 comes from the authorizer.
            if mentions("forbidden: User ") || !verb.is_write() {
                return Self::Rbac;
            }
        }
        Self::Other
    }
}

/// Whether a 404 is about the whole resource, and not about one object.
fn is_resource_not_found(verb: Verb, reply: &Replied<'_>, status: Option<&Status>) -> bool {
    let is_for_collection = matches!(verb, Verb::List | Verb::Watch);
    // The apiserver answers a path that it does not know in plain text.
    let is_plain_text = BodyFormat::of(reply.headers).is_none();
    is_for_collection || is_plain_text || status.is_some_and(Status::says_unserved)
}

/// The status's `reason`, if it is one short word like the apiserver's own. Other text is not shown.
fn one_word_reason(status: &Status) -> Option<&str> {
    let reason = status.reason();
    let is_one_word = (1..=MAX_REASON_BYTES).contains(&reason.len())
        && reason.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_one_word.then_some(reason)
}
